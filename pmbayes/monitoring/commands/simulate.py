"""`simulate`: the regret of policies over many trials."""

import math
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pmbayes.base import limits
from pmbayes.base.arrays import Floats, Ints
from pmbayes.base.errors import InputError, SamplerError
from pmbayes.base.inputs import PathLike
from pmbayes.base.progress import Progress, silent
from pmbayes.base.records import Hidden, Omitted
from pmbayes.io import checkpoint as checkpoints, files, netcdf
from pmbayes.monitoring.about import AboutGame
from pmbayes.monitoring.bandit import results
from pmbayes.monitoring.bandit.board import MEASURES, REGRET
from pmbayes.monitoring.bandit.plan import Plan
from pmbayes.monitoring.bandit.policies import Policies
from pmbayes.monitoring.bandit.results import Difference, Line, PolicyResult
from pmbayes.monitoring.bandit.trial import Finished, marks_for, play_trials
from pmbayes.monitoring.bandit.truths import TruthSpec
from pmbayes.monitoring.games import AnyGame
from pmbayes.monitoring.games.catalogue import is_pricing
from pmbayes.monitoring.posteriors import Posterior, Prior
from pmbayes.monitoring.pricing.demand import Choice
from pmbayes.results import Report, Result
from pmbayes.results.calls import recorded

if TYPE_CHECKING:
    import xarray


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Simulation(Result):
    """What `simulate` returns.

    Attributes
    ----------
    policies : dict from each name to its final `regret`, `regret_se`, `regret_median`, ...
    differences : for each two policies, the `difference` in regret and its `difference_se`
    failures : the message of each policy that failed, and so is not among the `policies`
    truth, gaps : those of all trials, or None if each trial has its own row of `truths`
    earnings, earnings_without_testing : after a price log, of each policy and of today's best price
    gain_se : for each policy, the standard error of the difference between those two
    """

    truth: Floats | None
    gaps: Floats | None
    truth_kind: str
    truths: Omitted[Floats | None]
    horizon: int
    trials: int
    policies: dict[str, PolicyResult]
    differences: list[Difference]
    failures: dict[str, str]
    lower_bound: Omitted[float | None]
    earnings: Omitted[dict[str, float] | None]
    earnings_without_testing: Omitted[float | None]
    gain_se: Omitted[dict[str, float] | None]
    curves: Hidden[Floats]  # running totals (policy, trial, measure, mark)
    marks: Hidden[Ints]  # the rounds at which they were recorded

    @property
    def exit_status(self) -> int:
        """3 if a policy failed."""
        return 3 if self.failures else 0

    @property
    def data(self) -> "xarray.Dataset":
        """Running totals as an `xarray.Dataset` over policy, trial and round."""
        import xarray

        coordinates = {
            "policy": np.array(list(self.policies), dtype=object),
            "trial": np.arange(self.trials),
            "round": self.marks,
        }
        totals = {
            name: (tuple(coordinates), self.curves[:, :, k]) for k, name in enumerate(MEASURES)
        }
        about = {"pmbayes_format_version": files.FORMAT_VERSION, "game": self.about.game}
        return xarray.Dataset(totals, coordinates, {**about, "seed": self.seed})

    def lines(self) -> dict[str, Line]:
        """What the figures show of each policy."""
        pairs = zip(self.policies, self.curves, strict=True)
        return {name: Line.of(curves, self.marks) for name, curves in pairs}

    def _attachments(self) -> dict[str, files.Content]:
        def write_table(path: Path) -> None:
            with path.open("w", encoding="utf-8", newline="") as file:
                for k in range(len(self.policies)):
                    for start in range(0, self.trials, 500):  # a block at a time, for memory's sake
                        block = self.data.isel(policy=[k], trial=slice(start, start + 500))
                        table = block.to_dataframe().reset_index()
                        file.write(files.to_csv(table, header=not file.tell()))

        return {
            "trials.nc": partial(netcdf.write, groups={"/": self.data}),
            "trials.csv": write_table,
        }

    def _report(self) -> Report:
        from pmbayes.monitoring.reports import simulate

        return simulate


@recorded
def simulate(
    game: AnyGame | Posterior,
    truth: TruthSpec = None,
    policies: Policies = ("exact",),
    *,
    horizon: int = 10_000,
    trials: int | None = None,
    warmup: int | None = None,
    prior: str | Prior | None = None,
    lower_bound: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    checkpoint: PathLike | None = None,
    budget: int | None = None,
    seed: int | None = None,
    progress: Progress = silent,
) -> Simulation:
    """Play each policy for `horizon` rounds, `trials` times.

    A policy that fails is left out, with a warning. If all fail, this raises `SamplerError`.

    Parameters
    ----------
    game : a game, or a `Posterior` whose data every trial starts from
    truth : M probabilities, a bandit's arms' means, "prior", or a table or file with one a row
        The pricing games of 2 to 7 prices default to the paper's Table 2, and a `Posterior` to a
        draw from it for each trial. `trials` is 100 by default, or a table's rows.
    policies : a list or dict of names, sampler functions, `Policy` classes and ("ids", function)
    warmup : int, optional
        Forced plays of each action, within the horizon. By default 10 times the number of symbols
        for `tspm`, `tspm:R` and `gaussian`, and none for the rest.
    lower_bound : bool
        Whether to work out C, and draw C ln t beside the regrets. It needs one truth.
    jobs : int, optional
        Threads; all cores by default. The results depend neither on this nor on `scheduler`.
    scheduler : str, optional
        The address of a Dask scheduler to run the trials on.
    checkpoint : path, optional
        A file that keeps finished trials. The same call with the same `seed` resumes from it.
    budget : int, optional
        The most proposals that a rejection sampler may spend on a round.
    """
    if checkpoint is not None and seed is None:
        raise InputError("a checkpoint needs a seed, or no later run could resume from it")
    seed = limits.seed(seed)
    if isinstance(game, Posterior):
        game.require_one_reading(falling=True)
    plan = Plan(game, truth, policies, horizon, trials, warmup, prior, lower_bound, budget, seed)
    return run(plan, jobs, scheduler, checkpoint, progress)


def run(
    plan: Plan,
    jobs: int | None,
    scheduler: str | None,
    checkpoint: PathLike | None,
    progress: Progress,
    values: int = limits.CURVE_VALUES,
) -> Simulation:
    """Play every trial. The curves are thinned until together they hold at most `values`."""
    threads = limits.whole("jobs", limits.cores() if jobs is None else jobs, 1, limits.JOBS)
    marks = marks_for(plan.setting.horizon)
    shape = len(plan.policies), plan.trials, len(MEASURES)
    stride = math.ceil(len(marks) / max(values // math.prod(shape), 1))
    kept = np.arange(len(marks))[::-stride][::-1]

    def trials_of(name: str, store: checkpoints.Checkpoint) -> Finished:
        """Yield a policy's trials: those that the checkpoint holds, and then the rest."""
        key, left = "" if checkpoint is None else plan.key(name), set(range(plan.trials))
        for index, trial in store.finished(key):
            if index in left:
                left.remove(index)
                yield index, trial.reshape(len(MEASURES), -1)
        progress(f"Playing {name}", plan.trials - len(left), plan.trials)
        policy = plan.policies[name]
        fresh = play_trials(plan.setting, policy, sorted(left), threads, scheduler, progress)
        with closing(fresh):
            for done, (index, trial) in enumerate(fresh, plan.trials - len(left) + 1):
                if key:
                    store.add(key, index, trial)
                progress(f"Playing {name}", done, plan.trials)
                yield index, trial

    curves, played, errors = np.empty((*shape, len(kept))), list[str](), []
    with checkpoints.opened(checkpoint) as store:
        for name in plan.policies:
            try:
                with closing(trials_of(name, store)) as finished:
                    for index, trial in finished:
                        curves[len(played), index] = trial[:, kept]
                played.append(name)
            except SamplerError as error:  # its other trials would flatter it, so none count
                errors.append(error)
                plan.failures[name] = str(error)
    if not played:
        raise type(errors[0])("; ".join(plan.failures.values())) from errors[0].__cause__
    return _result(plan, played, curves[: len(played)], marks[kept])


def _result(plan: Plan, played: list[str], curves: Floats, marks: Ints) -> Simulation:
    game, setting, start, log = plan.game, plan.setting, plan.setting.start, plan.price_log
    totals = dict(zip(played, curves[..., -1], strict=True))
    summaries = {
        name: results.summary(totals[name], setting.horizon, plan.policies[name]) for name in played
    }
    regrets = {name: totals[name][:, REGRET] for name in played}
    truths = setting.truths[np.arange(plan.trials) % len(setting.truths)]
    fixed = len(setting.truths) == 1
    earnings, untested, gain_se = None, None, None
    if plan.truths.mean is not None and is_pricing(game):
        gains = -setting.horizon * game.expected_loss(truths)
        supported = None if log is None else Choice.of(log, plan.truths.mean[None]).best
        now = game.gaps(plan.truths.mean).argmin() if supported is None else supported
        most, untested = gains.max(axis=1).mean(), float(gains[:, now].mean())
        earnings = {name: float(most - summaries[name]["regret"]) for name in summaries}
        at_stake = gains.max(axis=1) - gains[:, now]
        gain_se = {name: float(results.error(at_stake - regrets[name])) for name in played}
    failed = [f"No result for {message}" for message in plan.failures.values()]
    about = AboutGame.of(game, start.prior, start.observations or None)
    return Simulation(
        about=replace(about, read=log.read if log else None),
        seed=setting.seed,
        warnings=[*failed, *plan.warnings, *_warnings_from_play(plan, summaries)],
        truth=truths[0] if fixed else None,
        gaps=game.gaps(truths[0]) if fixed else None,
        truth_kind=plan.truths.kind,
        truths=None if fixed else truths,
        horizon=setting.horizon,
        trials=plan.trials,
        policies=summaries,
        differences=results.differences(regrets),
        failures=plan.failures,
        lower_bound=plan.lower_bound,
        earnings=earnings,
        earnings_without_testing=untested,
        gain_se=gain_se,
        curves=curves,
        marks=marks,
    )


def _warnings_from_play(plan: Plan, summaries: dict[str, PolicyResult]) -> list[str]:
    warnings, rounds = [], plan.trials * plan.setting.horizon
    for name, summary in summaries.items():
        if not plan.policies[name].compiled and (share := summary["rejections_outside_simplex"]):
            warnings.append(
                f"{name} gave a draw off the simplex in {share:.1%} of rounds, so it does not draw "
                "from the posterior. Those draws were used unchanged."
            )
        if summary["fallback_rounds"]:
            warnings.append(
                f"{name} ran out of proposals in {summary['fallback_rounds']:,} of {rounds:,} "
                "rounds. Those draws came from exact, which has the same distribution, so its "
                "rejections are a lower bound."
            )
        if summary["note"]:
            warnings.append(f"{name}: {summary['note']}")
    return warnings
