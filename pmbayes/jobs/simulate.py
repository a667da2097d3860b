"""`simulate`: the regret of policies over many trials."""

import math
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pmbayes import limits
from pmbayes.arrays import Floats, Ints
from pmbayes.bandit import experiment, policies as catalogue, results
from pmbayes.bandit.belief import prior_of
from pmbayes.bandit.board import MEASURES, REGRET
from pmbayes.bandit.results import Difference, Line, PolicyResult
from pmbayes.bandit.trial import marks_for
from pmbayes.bandit.truths import Truths
from pmbayes.calls import recorded
from pmbayes.cluster import on_cluster
from pmbayes.errors import InputError, SamplerError
from pmbayes.games import AnyGame, Game
from pmbayes.games.catalogue import is_pricing
from pmbayes.games.geometry import Geometry
from pmbayes.games.lower_bound import lower_bound as bound_at
from pmbayes.io import checkpoint as checkpoints, files, netcdf
from pmbayes.names import digest
from pmbayes.records import Hidden, Omitted
from pmbayes.reference.drawing import beyond_exact, draw
from pmbayes.results import Result
from pmbayes.running import Progress, by_name, identity, require, saying, silent
from pmbayes.targets import Posterior, Prior
from pmbayes.targets.protocol import About


class _Usual(int):
    """A default that can be told from the same number when it is asked for."""


USUAL_TRIALS = _Usual(100)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Simulation(Result):
    """What `simulate` returns.

    Attributes
    ----------
    policies : dict from each name to its final `regret`, `regret_se`, `regret_median`, ...
    differences : for each two policies, the `difference` in regret and its `difference_se`
    failures : the message of each policy that failed, and so is not among the `policies`
    truth, gaps : those of all trials, or None if each trial has its own row of `truths`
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
    curves: Hidden[Floats]  # (policy, trial, measure, mark)
    marks: Hidden[Ints]

    @property
    def exit_status(self) -> int:
        """3 if a policy failed."""
        return 3 if self.failures else 0

    @property
    def data(self) -> Any:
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


@recorded
def simulate(
    game: AnyGame | Posterior,
    truth: Any = None,
    policies: Any = ("exact",),
    *,
    horizon: int = 10_000,
    trials: int = USUAL_TRIALS,
    warmup: int | None = None,
    prior: str | None = None,
    lower_bound: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    checkpoint: files.PathLike | None = None,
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
        draw from it for each trial. With a table, `trials` defaults to its rows.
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
    options = horizon, trials, warmup, prior, lower_bound, budget
    plan = Plan(game, truth, policies, *options, limits.seed(seed))
    return plan.run(jobs, scheduler, checkpoint, progress)


class Plan:
    """A simulation whose arguments are checked, before anything is played."""

    def __init__(
        self,
        game: AnyGame | Posterior,
        truth: Any,
        policies: Any,
        horizon: int,
        trials: int,
        warmup: int | None,
        prior: str | None,
        lower_bound: bool,
        budget: int | None,
        seed: int,
    ) -> None:
        require(game, AnyGame | Posterior, "simulate", "a Game or a Posterior")
        if isinstance(game, Posterior):
            belief = Prior.parse(game.prior if prior is None else prior, len(game.game.outcomes))
            start: Any = Posterior(game.game, game.counts, belief)
            self._game: AnyGame = game.game.playable
        else:
            start = prior_of(game, Prior.parse(prior, len(game.outcomes)))
            self._game = game.playable if isinstance(game, Game) else game

        def exact_draws(size: int) -> Floats:
            return draw(start, "exact", size, 1, seed, None).chains.given.p[0]

        horizon = limits.whole("horizon", horizon, 1, limits.HORIZON)
        self.trials = limits.whole("trials", trials, 1, limits.TRIALS)
        self._specs, self._budget = by_name(policies, "policy"), budget
        self._warnings = [*game.warnings] if isinstance(game, Posterior) else []
        if beyond_exact(start, seed):
            self._specs = dict(map(_on_a_chain, self._specs.items()))
            self._warnings.append(
                "exact cannot reach these overlapping intervals, so truths are drawn by NUTS, and "
                "the policies draw with mcmc. Neither is exact."
            )
        limits.whole("the number of policies", len(self._specs), 1, limits.POLICIES)
        self._truths = truths = Truths.of(truth, start, self.trials, seed, exact_draws)
        self._setting = experiment.Setting(start, truths.rows, horizon, seed)
        self.policies = {
            name: catalogue.resolve(spec, start, warmup, budget)
            for name, spec in self._specs.items()
        }
        self._warnings += _warnings(self._game, self.policies, horizon)
        if trials is USUAL_TRIALS and len(truths.rows) > 1:
            self.trials = len(truths.rows)
        if self.trials % len(truths.rows):
            self._warnings.append(
                f"{self.trials:,} trials take the {len(truths.rows):,} truths in turn, so some "
                "count for less than others, or not at all."
            )
        self.failures: dict[str, str] = {}
        self._bound = None
        if lower_bound:
            if len(truths.rows) > 1 or not isinstance(self._game, Game):
                raise InputError("the lower bound is that of one truth in a finite game")
            self._bound = bound_at(self._game, truths.rows[0])

    def run(
        self,
        jobs: int | None,
        scheduler: str | None,
        checkpoint: files.PathLike | None,
        progress: Progress,
        values: int = limits.CURVE_VALUES,
    ) -> Simulation:
        """Play it. Of each trial it keeps as many rounds as fit in so many `values`."""
        jobs = limits.whole("jobs", limits.cores() if jobs is None else jobs, 1, limits.JOBS)
        marks = marks_for(self._setting.horizon)
        shape = len(self.policies), self.trials, len(MEASURES)
        stride = math.ceil(len(marks) / max(values // math.prod(shape), 1))
        kept = np.arange(len(marks))[::-stride][::-1]
        curves, played, errors = np.empty((*shape, len(kept))), list[str](), []
        with checkpoints.opened(checkpoint) as store:
            for name in self.policies:
                key = "" if checkpoint is None else self._key(name)
                try:
                    with closing(self._trials(name, store, key, jobs, scheduler, progress)) as run:
                        for index, trial in run:
                            curves[len(played), index] = trial[:, kept]
                    played.append(name)
                except SamplerError as error:  # its other trials would flatter it, so none count
                    errors.append(error)
                    self.failures[name] = str(error)
        if not played:
            raise type(errors[0])("; ".join(self.failures.values())) from errors[0].__cause__
        return self._result(played, curves[: len(played)], marks[kept])

    def _trials(
        self,
        name: str,
        store: checkpoints.Checkpoint,
        key: str,
        jobs: int,
        scheduler: str | None,
        progress: Progress,
    ) -> experiment.Finished:
        """One policy's: those that the checkpoint holds under `key`, and then the rest."""
        left = set(range(self.trials))
        for index, trial in store.finished(key):
            if index in left:
                left.remove(index)
                yield index, trial.reshape(len(MEASURES), -1)
        progress(f"Playing {name}", self.trials - len(left), self.trials)
        policy = self.policies[name]
        if scheduler is None or not left:
            running = experiment.on_threads(self._setting, policy, sorted(left), jobs)
        else:
            play = partial(self._setting.play, policy)
            running = on_cluster(play, sorted(left), scheduler, saying(progress))
        with closing(running):
            for done, (index, trial) in enumerate(running, self.trials - len(left) + 1):
                if key:
                    store.add(key, index, trial)
                progress(f"Playing {name}", done, self.trials)
                yield index, trial

    def _key(self, name: str) -> str:
        """A digest of all that a policy's trials depend on, a user's code included."""
        setting, start, rows = self._setting, self._setting.start, self._truths.rows.tolist()
        truth = {"fixed": rows[0], "prior": "prior"}.get(self._truths.kind, rows)
        numbers = [truth, setting.horizon, setting.seed, self.policies[name].warmup, self._budget]
        kind, rest = catalogue.parts(self._specs[name])
        data = [start.fingerprint] if start.observations else []
        code = catalogue.spelled(kind, identity(rest))
        return digest([start.game.to_dict(), str(start.prior), code, numbers, *data])

    def _result(self, played: list[str], curves: Floats, marks: Ints) -> Simulation:
        game, setting, start = self._game, self._setting, self._setting.start
        totals = dict(zip(played, curves[..., -1], strict=True))
        summaries = {
            name: results.summary(totals[name], setting.horizon, self.policies[name])
            for name in played
        }
        truths = self._truths.rows[np.arange(self.trials) % len(self._truths.rows)]
        fixed = len(self._truths.rows) == 1
        earnings, untested = None, None
        if self._truths.mean is not None and is_pricing(game):
            gains = -setting.horizon * game.expected_loss(truths)
            now = game.gaps(self._truths.mean).argmin()
            most, untested = gains.max(axis=1).mean(), float(gains[:, now].mean())
            earnings = {name: float(most - summaries[name]["regret"]) for name in summaries}
        failed = [f"No result for {message}" for message in self.failures.values()]
        after = _after(summaries, self.policies, self.trials * marks[-1])
        return Simulation(
            about=About.of(game, start.prior, start.observations or None),
            seed=setting.seed,
            warnings=[*failed, *self._warnings, *after],
            truth=truths[0] if fixed else None,
            gaps=game.gaps(truths[0]) if fixed else None,
            truth_kind=self._truths.kind,
            truths=None if fixed else truths,
            horizon=setting.horizon,
            trials=self.trials,
            policies=summaries,
            differences=results.differences({name: totals[name][:, REGRET] for name in totals}),
            failures=self.failures,
            lower_bound=self._bound,
            earnings=earnings,
            earnings_without_testing=untested,
            curves=curves,
            marks=marks,
        )


def _on_a_chain(named: tuple[str, Any]) -> tuple[str, Any]:
    kind, rest = catalogue.parts(named[1])
    if not isinstance(rest, str) or rest.strip().lower() != "exact":
        return named
    spec = catalogue.spelled(kind, "mcmc")
    return spec if named[0] == named[1] else named[0], spec


def _warnings(game: AnyGame, ready: dict[str, catalogue.Policy], horizon: int) -> list[str]:
    warnings = [
        f"The warm-up of {name} takes the whole horizon; set a shorter --warmup."
        for name, policy in ready.items()
        if policy.warmup * len(game.actions) >= horizon
    ]
    if not isinstance(game, Game):
        return warnings
    thompson = any(policy.thompson for policy in ready.values())
    if len(game.actions) > limits.GEOMETRY_ACTIONS:
        unchecked = "The game has too many actions to check that Thompson sampling suits it."
        return [*warnings, unchecked] if thompson else warnings
    geometry = Geometry(game)
    warnings += geometry.doubts()
    if pair := geometry.globally_hidden():
        first, second = (game.actions[i] for i in pair)
        warnings.append(
            f'The game is hopeless: no feedback tells "{first}" from "{second}", so every policy '
            "may have linear regret."
        )
    elif thompson and (pair := geometry.thompson_trap()):
        first, second = (game.actions[i] for i in pair)
        warnings.append(
            f'Thompson sampling may have linear regret here: "{first}" and "{second}" are '
            "neighbours, but those two alone do not show their difference in loss, and it never "
            "plays an action only to learn. The policies ids and horizon-ucb do."
        )
    return warnings


def _after(
    summaries: dict[str, PolicyResult], ready: dict[str, catalogue.Policy], rounds: int
) -> list[str]:
    warnings = []
    for name, summary in summaries.items():
        if not ready[name].compiled and (share := summary["rejections_outside_simplex"]):
            warnings.append(
                f"{name} gave a draw off the simplex in {share:.1%} of rounds, which was played as "
                "it was. It does not draw from the posterior."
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
