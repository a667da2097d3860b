"""`simulate`: the regret of policies over many trials."""

from contextlib import closing
from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from pmbayes import limits
from pmbayes.arrays import Floats
from pmbayes.bandit import experiment
from pmbayes.bandit import policies as catalogue
from pmbayes.bandit.trial import FALLBACKS, MEASURES, OUTSIDE, REGRET, REJECTIONS, marks_for
from pmbayes.errors import InputError
from pmbayes.games import AnyGame, Game
from pmbayes.games.geometry import Geometry
from pmbayes.io import checkpoint as checkpoints
from pmbayes.io import files
from pmbayes.jobs.common import Outcome, Progress, by_name, cores, identity, require, silent
from pmbayes.names import digest
from pmbayes.records import Hidden
from pmbayes.targets import Prior
from pmbayes.targets.protocol import About


class PolicyResult(TypedDict):
    """One policy's final regret, and its rejections a round."""

    regret: float
    regret_se: float
    rejections: float
    rejections_outside_simplex: float
    rejections_are_lower_bound: bool
    fallback_rounds: int
    warmup: int
    note: str


@dataclass(frozen=True, eq=False)
class Line:
    """A policy's mean regret with its error, and its rejections a round in each window."""

    round: Floats
    regret: Floats
    error: Floats
    window: Floats
    rejections: Floats


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Simulation(Outcome):
    """What `simulate` returns.

    Attributes
    ----------
    policies : dict from each name to its final `regret`, `regret_se`, `rejections` a round, ...
    """

    truth: Floats
    gaps: Floats
    horizon: int
    trials: int
    policies: dict[str, PolicyResult]
    curves: Hidden[Floats]  # (policy, trial, measure, mark)

    @property
    def data(self) -> Any:
        """Running totals as an `xarray.Dataset` over policy, trial and round."""
        import xarray

        coordinates = {
            "policy": np.array(list(self.policies), dtype=object),
            "trial": np.arange(self.trials),
            "round": marks_for(self.horizon),
        }
        totals = {
            name: (tuple(coordinates), self.curves[:, :, k]) for k, name in enumerate(MEASURES)
        }
        about = {"pmbayes_format_version": files.FORMAT_VERSION, "game": self.about.game}
        return xarray.Dataset(totals, coordinates, {**about, "seed": self.seed})

    def lines(self) -> dict[str, Line]:
        """What the figures show of each policy."""
        rounds = marks_for(self.horizon).astype(float)
        apart = np.unique(np.searchsorted(rounds, np.linspace(0, rounds[-1], 101)[1:]))
        lines = {}
        for name, curves in zip(self.policies, self.curves, strict=True):
            regret = curves[:, REGRET]
            added = np.diff(curves[:, REJECTIONS, apart].mean(axis=0), prepend=0)
            rate = added / np.diff(rounds[apart], prepend=0)
            lines[name] = Line(
                rounds, regret.mean(axis=0), np.nan_to_num(_error(regret)), rounds[apart], rate
            )
        return lines


def simulate(
    game: AnyGame,
    truth: ArrayLike | None = None,
    policies: Any = ("exact",),
    *,
    horizon: int = 10_000,
    trials: int = 100,
    warmup: int | None = None,
    prior: str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    checkpoint: files.PathLike | None = None,
    budget: int | None = None,
    seed: int | None = None,
    progress: Progress = silent,
) -> Simulation:
    """Play each policy for `horizon` rounds, `trials` times.

    Parameters
    ----------
    truth : M probabilities, optional
        The pricing games of 2 to 7 prices default to the paper's Table 2.
    policies : a list or dict of names, sampler functions and `Policy` classes
    warmup : int, optional
        Forced plays of each action, within the horizon. By default 10 times the number of symbols
        for `tspm`, `tspm:R` and `gaussian`, and none for the rest.
    jobs : int, optional
        Threads; all cores by default. The results depend neither on this nor on `scheduler`.
    scheduler : str, optional
        The address of a Dask scheduler to run the trials on.
    checkpoint : path, optional
        A file that keeps finished trials. The same call with the same `seed` resumes from it.
    budget : int, optional
        The most proposals that a rejection sampler may spend on a round.
    """
    require(game, AnyGame, "simulate", "a Game")
    if checkpoint is not None and seed is None:
        raise InputError("a checkpoint needs a seed, or no later run could resume from it")
    setting = experiment.Setting(
        game,
        Prior.parse(prior, len(game.outcomes)),
        game.check_truth(truth),
        limits.whole("horizon", horizon, 1, limits.HORIZON),
        limits.seed(seed),
    )
    trials = limits.whole("trials", trials, 1, limits.TRIALS)
    jobs = limits.whole("jobs", cores() if jobs is None else jobs, 1, limits.JOBS)
    specs = by_name(policies, "policy")
    limits.whole("the number of policies", len(specs), 1, limits.POLICIES)
    ready = {
        name: catalogue.resolve(spec, game, setting.prior, warmup, budget)
        for name, spec in specs.items()
    }
    warnings = _warnings(game, ready, setting.horizon)

    curves = np.empty((len(ready), trials, len(MEASURES), len(marks_for(setting.horizon))))
    with checkpoints.opened(checkpoint) as store:
        for place, (name, strategy) in enumerate(ready.items()):
            key = "" if checkpoint is None else _key(setting, specs[name], strategy.warmup, budget)
            done = {
                k: one.reshape(curves.shape[2:])
                for k, one in store.finished(key).items()
                if k < trials
            }
            left = [k for k in range(trials) if k not in done]
            progress(f"Playing {name}", len(done), trials)
            running = (
                experiment.on_threads(setting, strategy, left, jobs)
                if scheduler is None
                else experiment.on_cluster(setting, strategy, left, scheduler)
            )
            with closing(running):
                for index, one in running:
                    done[index] = one
                    if key:
                        store.add(key, index, one)
                    progress(f"Playing {name}", len(done), trials)
            curves[place] = [done[k] for k in range(trials)]
    summaries = {
        name: _summary(totals, setting.horizon, ready[name])
        for name, totals in zip(ready, curves[..., -1], strict=True)
    }
    for name, summary in summaries.items():
        if not ready[name].compiled and (share := summary["rejections_outside_simplex"]):
            warnings.append(
                f"{name} gave a draw off the simplex in {share:.1%} of rounds, which was played as "
                "it was. It does not draw from the posterior."
            )
        if summary["fallback_rounds"]:
            warnings.append(
                f"{name} ran out of proposals in {summary['fallback_rounds']:,} of "
                f"{trials * setting.horizon:,} rounds. Those draws came from exact, which has the "
                "same distribution, so its rejections are a lower bound."
            )
        if summary["note"]:
            warnings.append(f"{name}: {summary['note']}")
    return Simulation(
        about=About.of(game, setting.prior),
        seed=setting.seed,
        warnings=warnings,
        truth=setting.truth,
        gaps=game.gaps(setting.truth),
        horizon=setting.horizon,
        trials=trials,
        policies=summaries,
        curves=curves,
    )


def _error(values: Floats) -> Floats:
    """The standard error of the mean along the first axis; NaN for one trial."""
    if len(values) == 1:
        return np.full(values.shape[1:], np.nan)
    return values.std(axis=0, ddof=1) / len(values) ** 0.5


def _summary(totals: Floats, horizon: int, strategy: catalogue.Strategy) -> PolicyResult:
    fallbacks = int(totals[:, FALLBACKS].sum())
    return {
        "regret": float(totals[:, REGRET].mean()),
        "regret_se": float(_error(totals[:, REGRET])),
        "rejections": float(totals[:, REJECTIONS].mean() / horizon),
        "rejections_outside_simplex": float(totals[:, OUTSIDE].mean() / horizon),
        "rejections_are_lower_bound": fallbacks > 0,
        "fallback_rounds": fallbacks,
        "warmup": strategy.warmup,
        "note": strategy.note,
    }


def _key(setting: experiment.Setting, spec: Any, warmup: int, budget: int | None) -> str:
    """A digest of all that a policy's trials depend on, a user's code included."""
    numbers = [setting.truth.tolist(), setting.horizon, setting.seed, warmup, budget]
    return digest([setting.game.to_dict(), str(setting.prior), identity(spec), numbers])


def _warnings(game: AnyGame, ready: dict[str, catalogue.Strategy], horizon: int) -> list[str]:
    warnings = [
        f"The warm-up of {name} takes the whole horizon; set a shorter --warmup."
        for name, strategy in ready.items()
        if strategy.warmup * len(game.actions) >= horizon
    ]
    if not isinstance(game, Game) or not any(strategy.thompson for strategy in ready.values()):
        return warnings
    if len(game.actions) > limits.GEOMETRY_ACTIONS:
        return [
            *warnings,
            "The game has too many actions to check that Thompson sampling suits it.",
        ]
    if pair := Geometry(game).thompson_trap():
        first, second = (game.actions[i] for i in pair)
        warnings.append(
            f'Thompson sampling may have linear regret here: "{first}" and "{second}" are '
            "neighbours, but those two alone do not show their difference in loss, and it never "
            "plays an action only to learn."
        )
    return warnings
