"""A reference: the draws that verdicts rest on, with their modes and their health."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pmbayes.base.arrays import Bools, Floats, Ints, frozen
from pmbayes.base.errors import without_flags
from pmbayes.checking.engine import Chain, Settings
from pmbayes.checking.reference import health
from pmbayes.checking.reference.health import Problem
from pmbayes.stats import extent
from pmbayes.stats.convergence import ChainStatistics
from pmbayes.stats.mixing import energy_fraction

GIVEN = "given"  # the engine of draws that were made elsewhere
_REPORTED = (
    *("healthy", "problems", "remedy", "engine", "source", "modes", "searched", "notes", "efmi"),
    *("divergences", "settings", "attempts", "seconds", "ess_per_second", "reused", "diagnosis"),
)
_NUTS_PROBLEMS = ("chains_apart", "ess", "divergences", "efmi")  # that another sampler may lack
_GIVE_YOUR_OWN = " Or give a reference of your own with --reference FILE."


@dataclass(frozen=True)
class Search:
    """What the search for other modes found.

    Attributes
    ----------
    weights, errors : each mode's share of the mass, and the standard error of its log mass
    problems : why the modes cannot be trusted, if they cannot
    notes : sentences for the report
    overlaps : the share of each mode's draws that lie where it meets another
    """

    weights: tuple[float, ...] = (1.0,)
    errors: tuple[float, ...] = (0.0,)
    problems: tuple[Problem, ...] = ()
    notes: tuple[str, ...] = ()
    overlaps: tuple[float, ...] = (0.0,)

    @property
    def ess(self) -> float:
        """The number of independent draws whose error covers the weights', for any quantity.

        If mode k has mean mₖ, the weights add Σ wₖ²σₖ²(mₖ − m)² to the variance of the mean m.
        That is at most the largest wₖσₖ² times the quantity's variance.
        """
        largest = max(w * error**2 for w, error in zip(self.weights, self.errors, strict=True))
        return 1 / largest if largest else math.inf

    @property
    def weight_errors(self) -> Floats:
        """The standard error of each weight, with the doubt about where its border lies."""
        weights = np.array(self.weights)
        slopes = np.diag(weights) - np.outer(weights, weights)  # by each log mass
        return np.sqrt(slopes**2 @ np.square(self.errors) + (weights * self.overlaps) ** 2)


@dataclass(frozen=True, eq=False)
class Mode:
    """A mode's share of the mass, with the standard error, and its mean of each column."""

    weight: float
    weight_se: float
    mean: Floats


@dataclass(frozen=True, eq=False)
class Reference:
    """Draws of one posterior, with the checks that they passed or failed.

    Attributes
    ----------
    p : (chain, draw, column) array, read-only
    energy, diverging : (chain, draw) arrays
    engine : "pymc", "stan", "exact" or "given"; or for a large model, "nutpie"
    seconds : float
        Time spent sampling, tuning and searching, without compiling.
    fingerprint, checksum : str
        Digests of the posterior, so that a saved reference is never used for another.
    monitored : the columns that its health covers; by default all
    reused : whether it came from the cache
    names : the name of each column
    sorted_by : the variables whose components were put in order
    search : what the search for modes found; None if there was none
    labels : (chain, draw) array
        With several modes, the one that each draw is from.
    source : the name of the user's own reference, if it is one
    trusted : whether the user vouches that it is exact, so that no modes are searched for
    is_marginal : whether it holds only a few variables of a large model, and so needs a lower ESS
    prob_best : for a game, each action's chance of being best
    """

    p: Floats
    energy: Floats | None
    diverging: Bools
    engine: str
    settings: Settings
    seconds: float = math.nan
    gradients: int = 0
    attempts: int = 1
    fingerprint: str = ""
    monitored: Ints | None = None
    reused: bool = False
    checksum: str = ""
    names: tuple[str, ...] = ()
    sorted_by: tuple[str, ...] = ()
    search: Search | None = None
    labels: Ints | None = None
    source: str = ""
    trusted: bool = False
    is_marginal: bool = False
    prob_best: Floats | None = None

    def __post_init__(self) -> None:
        frozen(self.p)

    @classmethod
    def of(cls, chains: Sequence[Chain], engine: str, settings: Settings) -> "Reference":
        """The reference that one run of NUTS gives."""
        energies = [chain.energy for chain in chains if chain.energy is not None]
        return cls(
            p=np.array([chain.p for chain in chains]),
            energy=np.array(energies) if energies else None,
            diverging=np.array([chain.diverging for chain in chains]),
            engine=engine,
            settings=settings,
            gradients=sum(chain.gradients for chain in chains),
        )

    @classmethod
    def given(cls, p: Floats, diverging: Bools | None = None, engine: str = GIVEN) -> "Reference":
        """A reference from draws that are not one run of NUTS."""
        settings = Settings(p.shape[1], 0, math.nan, len(p), False)
        diverging = np.zeros(p.shape[:2], bool) if diverging is None else diverging
        return cls(p, None, diverging, engine, settings)

    @cached_property
    def statistics(self) -> ChainStatistics:
        """ArviZ's diagnostics for each column. Too few given chains are split for R-hat."""
        return ChainStatistics.of(self.p, health.CHAINS if self.engine == GIVEN else 1)

    @property
    def monitored_statistics(self) -> ChainStatistics:
        """The `statistics` of the `monitored` columns."""
        return self.statistics if self.monitored is None else self.statistics.only(self.monitored)

    @property
    def least_ess(self) -> int:
        """The ESS that it needs to be healthy."""
        return health.GIVEN_ESS if self.engine == GIVEN or self.is_marginal else health.ESS

    @property
    def efmi(self) -> float | None:
        """The least E-FMI of the chains, if they come from NUTS."""
        return None if self.energy is None else float(energy_fraction(self.energy).min())

    @cached_property
    def modes(self) -> list[Mode]:
        """One for each mode, the heaviest first."""
        if self.search is None or self.labels is None:
            return [Mode(1.0, 0.0, self.statistics.mean)]
        means = [self.p[self.labels == k].mean(axis=0) for k in range(len(self.search.weights))]
        return list(map(Mode, self.search.weights, self.search.weight_errors.tolist(), means))

    @cached_property
    def whereabouts(self) -> list[str]:
        """A phrase for where each of several modes lies."""
        each = [self.p[self.labels == k] for k in range(len(self.modes))]
        return [extent.describe_location(self.names, draws, each) for draws in each]

    @cached_property
    def diagnosis(self) -> list[Problem]:
        """The `problems`, each with its kind, variables and remedy, as `diagnose` gives them."""
        monitored = np.arange(self.p.shape[-1]) if self.monitored is None else self.monitored
        p = self.p if len(monitored) == self.p.shape[-1] else self.p[..., monitored]
        names = [self.names[k] if self.names else f"column {k + 1}" for k in monitored]
        problems = list(self.search.problems) if self.search else []
        if self.engine != GIVEN and len(p) < health.CHAINS:
            text = f"{len(p)} chains, fewer than {health.CHAINS}"
            problems.append(Problem(text, "Run more", "layout"))
        problems += health.of_divergences(p, names, self.diverging)
        problems += health.of_energy(p, names, self.energy)
        statistics, least = self.monitored_statistics, self.least_ess
        found = list(health.of_chains(p, statistics, names, least, sorted_by=self.sorted_by))
        if self.engine == GIVEN:
            far = list(health.of_transients(p, names, found))
            found = [*health.explained_by(far, found), *health.of_layout(p)]
        distinct = {problem.text: problem for problem in [*problems, *found]}.values()
        used = [flag for flag, x in (("--sort", self.sorted_by), ("--reference", self.source)) if x]
        return [replace(x, remedy=without_flags(x.remedy, used).rstrip(".")) for x in distinct]

    @property
    def problems(self) -> list[str]:
        """What keeps this reference from being healthy."""
        return [problem.text for problem in self.diagnosis]

    @property
    def remedy(self) -> str:
        """What to do about the first of the `problems`."""
        if not self.diagnosis:
            return ""
        first = self.diagnosis[0]
        is_ours = self.engine != GIVEN and not self.source
        alternative = _GIVE_YOUR_OWN if is_ours and first.kind in _NUTS_PROBLEMS else ""
        return f"{first.remedy}.{alternative}"

    @property
    def healthy(self) -> bool:
        """Whether verdicts may rest on it."""
        return not self.diagnosis

    @property
    def searched(self) -> bool:
        """Whether pilot chains looked for other modes."""
        return self.search is not None

    @property
    def notes(self) -> list[str]:
        """Sentences on what the search found, beyond the `modes`."""
        return list(self.search.notes) if self.search else []

    @property
    def divergences(self) -> int:
        """How many transitions diverged."""
        return int(self.diverging.sum())

    @property
    def ess_per_second(self) -> float:
        """The least bulk ESS, divided by `seconds`."""
        return float(np.fmin.reduce(self.monitored_statistics.ess_bulk)) / self.seconds

    def __getattr__(self, name: str) -> Any:
        """`mean`, `rhat` and the rest of its `statistics`, which are JSON keys too."""
        if name not in ChainStatistics.__dataclass_fields__:
            raise AttributeError(f"Reference has no attribute {name!r}")
        return getattr(self.statistics, name)

    def json_keys(self) -> dict[str, Any]:
        """The keys and values that a report's JSON holds."""
        keys = [*_REPORTED, *ChainStatistics.__dataclass_fields__]
        if self.prob_best is not None:
            keys.append("prob_best")
        return {key: getattr(self, key) for key in keys}

    def changed(self, **changes: Any) -> "Reference":
        """A copy with the same draws, which keeps their `statistics`: those take seconds."""
        copy = replace(self, **changes)
        vars(copy)["statistics"] = self.statistics
        return copy
