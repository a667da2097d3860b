"""A reference, and the search for a healthy one."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pmbayes.arrays import Bools, Floats
from pmbayes.reference import health
from pmbayes.reference.compat import energy_fraction

_ATTEMPTS = 4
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
    """NUTS draws of one posterior, with the checks that they passed or failed.

    Attributes
    ----------
    p : (chain, draw, outcome) array
    energy, diverging : (chain, draw) arrays
    engine : "pymc" or "stan"
    seconds : float
        Time spent sampling and tuning, without compiling.
    fingerprint : str
        That of the posterior, so that a saved reference is never used for another.
    """

    p: Floats
    energy: Floats
    diverging: Bools
    engine: str
    settings: Settings
    seconds: float
    gradients: int
    attempts: int = 1
    fingerprint: str = ""

    @cached_property
    def statistics(self) -> health.ChainStatistics:
        """ArviZ's diagnostics for each outcome."""
        return health.ChainStatistics.of(self.p)

    @cached_property
    def efmi(self) -> float:
        """The least E-FMI of the chains."""
        return float(energy_fraction(self.energy).min())

    @property
    def problems(self) -> list[str]:
        """What keeps this reference from being healthy."""
        return health.problems(self.statistics, len(self.p), int(self.diverging.sum()), self.efmi)

    @property
    def healthy(self) -> bool:
        """Whether verdicts may rest on it."""
        return not self.problems


Engine = Callable[[Settings, int], Reference]


def until_healthy(
    engine: Engine,
    size: int,
    rng: np.random.Generator,
    say: Callable[[str], None] = lambda message: None,
) -> Reference:
    """Run NUTS, tuning harder or drawing more while that may help and the budget allows."""
    most = min(_MOST_DRAWS, _MOST_VALUES // size)
    settings, left = Settings(draws=min(Settings.draws, most)), _WORK / (20 + size + size**2 / 50)
    for attempt in range(1, _ATTEMPTS + 1):
        run = replace(engine(settings, int(rng.integers(2**31))), attempts=attempt)
        if run.healthy:
            break
        left -= run.gradients
        harder, growth = settings, 1.0
        if (
            run.diverging.any()
            or not run.efmi >= health.EFMI
            or not run.statistics.rhat.max() < 1.05
        ):
            accept = round(1 - (1 - settings.target_accept) / 4, 4)
            harder, growth = replace(settings, target_accept=accept, tune=2 * settings.tune), 1.5
        if run.statistics.ess < health.ESS or harder == settings:
            more = max(1.3 * health.ESS / max(1.0, run.statistics.ess), 1.5)
            harder = replace(harder, draws=min(math.ceil(more * settings.draws), most))
        if harder == settings or growth * run.gradients * harder.draws / settings.draws > left:
            break
        if attempt < _ATTEMPTS:
            say(f"{'; '.join(run.problems)}: trying harder")
        settings = harder
    return run
