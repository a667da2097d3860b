"""A reference, and the search for a healthy one."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pmbayes.arrays import Bools, Floats, Ints, frozen
from pmbayes.compat import energy_fraction
from pmbayes.games import AnyGame
from pmbayes.records import Merged, Omitted
from pmbayes.reference import health
from pmbayes.stats.chains import LEAST_LENGTH, untangled
from pmbayes.stats.convergence import ChainStatistics

EXACT, GIVEN = "exact", "given"  # the engines that are not NUTS
_DENSE = 150  # columns
_ATTEMPTS = 4
_SHORT = 2_500  # draws a chain
_WORK = 2e9  # of all attempts: gradient evaluations times their rough cost, some two minutes
_MOST_DRAWS, _MOST_VALUES = 100_000, 5_000_000  # a chain: draws, and draws times outcomes


@dataclass(frozen=True)
class Settings:
    """How hard NUTS tries."""

    draws: int = 15_000
    tune: int = 1_500
    target_accept: float = 0.95
    chains: int = health.CHAINS
    low_rank: bool = True


@dataclass(frozen=True, eq=False)
class Reference:
    """Draws of one posterior, with the checks that they passed or failed.

    Attributes
    ----------
    p : (chain, draw, column) array, read-only
    energy, diverging : (chain, draw) arrays
    engine : "pymc", "stan", "exact" or "given"
    seconds : float
        Time spent sampling and tuning, without compiling.
    fingerprint : str
        That of the posterior, so that a saved reference is never used for another.
    gated : the columns that its health covers; by default all
    reused : whether it came from the cache
    """

    p: Floats
    energy: Floats | None
    diverging: Bools
    engine: str
    settings: Settings
    seconds: float
    gradients: int
    attempts: int = 1
    fingerprint: str = ""
    gated: Ints | None = None
    reused: bool = False

    def __post_init__(self) -> None:
        frozen(self.p)

    @cached_property
    def statistics(self) -> ChainStatistics:
        """ArviZ's diagnostics for each column."""
        return ChainStatistics.of(self.p)

    @property
    def gated_statistics(self) -> ChainStatistics:
        """Those that its health rests on."""
        return self.statistics if self.gated is None else self.statistics.only(self.gated)

    @property
    def efmi(self) -> float | None:
        """The least E-FMI of the chains, if they come from NUTS."""
        return None if self.energy is None else float(energy_fraction(self.energy).min())

    @cached_property
    def problems(self) -> list[str]:
        """What keeps this reference from being healthy."""
        least, statistics = health.ESS, self.gated_statistics
        found = []
        if self.engine == GIVEN:
            least = health.GIVEN_ESS
            if (
                self.p.shape[1] >= LEAST_LENGTH
                and np.isfinite(statistics.mean).all()
                and (tangle := untangled(self.p)[1])
            ):
                found.append(tangle[0].lower() + tangle[1:].partition(". ")[0])
        return (
            health.problems(statistics, len(self.p), int(self.diverging.sum()), self.efmi, least)
            + found
        )

    @property
    def healthy(self) -> bool:
        """Whether verdicts may rest on it."""
        return not self.problems


@dataclass(frozen=True, eq=False)
class ReferenceSummary:
    """A reference, as a report gives it."""

    healthy: bool
    problems: list[str]
    engine: str
    statistics: Merged[ChainStatistics]
    efmi: float | None
    divergences: int
    settings: Settings
    attempts: int
    seconds: float
    ess_per_second: float
    reused: bool
    prob_best: Omitted[Floats | None] = None

    @classmethod
    def of(cls, run: Reference, game: AnyGame | None) -> "ReferenceSummary":
        """With each action's chance of being best, if there is a game."""
        return cls(
            run.healthy,
            run.problems,
            run.engine,
            run.statistics,
            run.efmi,
            int(run.diverging.sum()),
            run.settings,
            run.attempts,
            run.seconds,
            float(np.fmin.reduce(run.gated_statistics.ess_bulk)) / run.seconds,
            run.reused,
            game.prob_best(run.p) if game else None,
        )


Engine = Callable[[Settings, int], Reference]


def until_healthy(
    engine: Engine,
    size: int,
    rng: np.random.Generator,
    say: Callable[[str], None] = lambda message: None,
    *,
    work: int = 0,
    at_least: int = 0,
    low_rank: bool = True,
) -> Reference:
    """Run NUTS, tuning harder or drawing more while that may help and the budget allows.

    A draw has `size` columns, and a gradient takes in `work` more numbers. If `at_least` so
    many draws are wanted, it starts with a short run, which shows how long a healthy one must be.
    """
    wanted = math.ceil(at_least / health.CHAINS)
    most = max(min(_MOST_DRAWS, _MOST_VALUES // size), wanted)
    # A game's outcomes are tied together. In a model of that size, a dense metric is not learnt.
    settings = Settings(
        draws=max(min(_SHORT if wanted else Settings.draws, most), wanted),
        low_rank=low_rank and (size <= _DENSE or not work),
    )
    left = _WORK / (size + (100 + work / 10 if work else 20 + size**2 / 50))
    for attempt in range(1, _ATTEMPTS + 1):
        run = replace(engine(settings, int(rng.integers(2**31))), attempts=attempt)
        if run.healthy:
            break
        left, statistics = left - run.gradients, run.gated_statistics
        harder, growth = settings, 1.0
        if (
            run.diverging.any()
            or not (run.efmi is None or run.efmi >= health.EFMI)
            or not statistics.rhat_of_varying < 1.05
        ):
            accept = round(1 - (1 - settings.target_accept) / 4, 4)
            harder, growth = replace(settings, target_accept=accept, tune=2 * settings.tune), 1.5
        # More draws would only bring more divergences, so those are cured first.
        if (statistics.ess < health.ESS and not run.diverging.any()) or harder == settings:
            more = max(1.3 * health.ESS / max(1.0, statistics.ess), 1.5)
            harder = replace(harder, draws=min(math.ceil(more * settings.draws), most))
        if harder == settings or growth * run.gradients * harder.draws / settings.draws > left:
            break
        if attempt < _ATTEMPTS:
            say(f"{'; '.join(run.problems)}: trying harder")
        settings = harder
    return run
