"""One reference from several regions: NUTS in each, and their masses by bridge sampling."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from pmbayes.base.arrays import Bools, Floats, Ints, evenly
from pmbayes.base.errors import SamplerError
from pmbayes.checking.engine import Chain, Engine, Settings
from pmbayes.checking.reference import health
from pmbayes.checking.reference.health import Problem
from pmbayes.checking.reference.pilots import NEGLIGIBLE, Features, Region
from pmbayes.checking.reference.run import Reference, Search
from pmbayes.stats import bridge
from pmbayes.stats.chains import resampled

_SURPLUS = 1.3  # draws that a mode's run makes for each that its rough weight calls for
_LEAST_SHARE = 0.1  # of the draws, that even the lightest mode's run makes
_LEAST_ESS = 400  # within each mode
_LEAST_DRAWS = 100  # below which a mode cannot be weighed at all
_LARGEST_ERROR = 0.1  # of a log mass; past it, the estimate of the error is itself in doubt
REMEDY = (
    "If the modes are a symmetry, remove it by a constraint; or order the components with --sort. "
    "You can give a reference of your own with --reference FILE"
)
# From draws (chain, draw, column) and the least ESS that they need, to their problems.
HealthCheck = Callable[[Floats, float], Iterable[Problem]]


@dataclass(frozen=True, eq=False)
class _ModeDraws:
    """One mode's draws end to end, its log mass, and the share of draws that lie near another."""

    p: Floats
    diverging: Bools
    log_mass: float
    error: float
    overlap: float


class Modes:
    """Runs NUTS in each of the `regions`, which split the unconstrained space into cells.

    A chain's draws within a cell are a chain of the posterior within that cell. So it does no
    harm if chains now and then pass from one region to another.
    """

    def __init__(
        self, engine: Engine, regions: list[Region], features: Features, rng: np.random.Generator
    ) -> None:
        self._engine, self._regions, self._features, self._rng = engine, regions, features, rng
        points = [region.points for region in regions if region.points is not None]
        self._discrete = engine.discrete(points[0].shape[1])
        self._proposals = [bridge.Proposal(some, self._discrete) for some in points]
        self._rough = softmax([region.log_mass for region in regions])

    def run(self, settings: Settings) -> list[list[Chain]]:
        """Each region's chains, as long as its weight calls for."""
        runs = []
        for region, weight in zip(self._regions, self._rough, strict=True):
            draws = math.ceil(settings.draws * max(_SURPLUS * weight, _LEAST_SHARE))
            starts = list(evenly(region.positions, settings.chains))
            seed = int(self._rng.integers(2**31))
            runs.append(self._engine.run(starts, replace(settings, draws=draws), seed))
        return runs

    def joined(self, runs: list[list[Chain]], settings: Settings, check: HealthCheck) -> Reference:
        """The draws of `runs` in the modes' proportions, mixed at random, but each mode's in order.

        Each mode's draws must pass the `check` on their own.
        """
        modes = sorted(self._draws_by_mode(runs), key=lambda mode: -mode.log_mass)
        shares = softmax([mode.log_mass for mode in modes])
        modes = [mode for mode, share in zip(modes, shares, strict=True) if share >= NEGLIGIBLE]
        weights = softmax([mode.log_mass for mode in modes])
        enough = min((len(mode.p) - 1) / w for mode, w in zip(modes, weights, strict=True))
        shape = settings.chains, min(settings.draws, int(enough) // settings.chains)
        labels = resampled(weights, self._rng, math.prod(shape))
        labels = self._rng.permutation(labels).reshape(shape)
        p, diverging = np.empty((*shape, modes[0].p.shape[1])), np.empty(shape, dtype=bool)
        for k, mode in enumerate(modes):
            kept = evenly(np.arange(len(mode.p)), int((labels == k).sum()))
            p[labels == k] = mode.p[kept]
            if len(kept):  # thinning must hide no divergence
                diverging[labels == k] = np.logical_or.reduceat(mode.diverging, kept)
        errors, overlaps = zip(*((mode.error, mode.overlap) for mode in modes), strict=True)
        search = Search(tuple(weights.tolist()), errors, overlaps=overlaps)
        problems = list(_problems_within(modes, runs, check))
        if not (search.ess >= health.GIVEN_ESS and max(errors) <= _LARGEST_ERROR):
            text = f"its modes cannot be weighed: the mass of one may be {max(errors):.0%} off"
            problems.insert(0, Problem(text, REMEDY))
        gradients = sum(chain.gradients for run in runs for chain in run)
        mixed = Reference.given(p, diverging, self._engine.name)
        mixed = replace(mixed, settings=replace(settings, draws=shape[1]), gradients=gradients)
        return replace(mixed, search=replace(search, problems=tuple(problems)), labels=labels)

    def _chances(self, points: Floats) -> Floats:
        """The probability that each point belongs to each region, as (region, point)."""
        log_densities = [proposal.log_density(points) for proposal in self._proposals]
        return softmax(np.log(self._rough + 1e-300)[:, None] + log_densities, axis=0)

    def _cells(self, points: Floats) -> Ints:
        return self._chances(points).argmax(axis=0)

    def _draws_by_mode(self, runs: list[list[Chain]]) -> Iterator[_ModeDraws]:
        every = [chain for run in runs for chain in run]
        for k, (region, run) in enumerate(zip(self._regions, runs, strict=True)):
            chains, masks = run, [self._cells(chain.points) == k for chain in run]
            if np.mean(masks or 0) < 0.5:  # its chains left, so others' will have come in
                chains = [*region.chains, *every]
                masks = [self._cells(chain.points) == k for chain in chains]
            inside = np.concatenate(masks)
            if inside.sum() < _LEAST_DRAWS:
                raise SamplerError("chains leave one of them too soon")

            def density(points: Floats, cell: int = k) -> Floats:
                values, within = np.full(len(points), -np.inf), self._cells(points) == cell
                if within.any():
                    values[within] = self._engine.log_density(points[within])
                return values

            points = np.concatenate([chain.points for chain in chains])
            log_mass, error = bridge.log_mass(points[inside], density, self._discrete, self._rng)
            if chains is run and not self._crosses(run, k):
                # A border cuts off some of a curved mode. Those draws show how much, and stay.
                cut = 1 - inside.mean()
                log_mass -= math.log1p(-cut)
                error = math.hypot(error, math.sqrt(cut * _LEAST_DRAWS / len(inside)))
                inside[:] = True
            p = np.concatenate([chain.p for chain in chains])[inside]
            diverging = np.concatenate([chain.diverging for chain in chains])[inside]
            overlap = 1 - self._chances(evenly(points[inside], 2_000)).max(axis=0).mean()
            yield _ModeDraws(p, diverging, log_mass, error, float(overlap))

    def _crosses(self, run: list[Chain], index: int) -> bool:
        """Whether any draw lies in another region, and not merely in its cell."""
        for chain in run:
            cells, features = self._cells(chain.points), self._features(chain)
            for k in set(cells.tolist()) - {index}:
                if (self._regions[k].extent.distance(features[cells == k]) <= 1).any():
                    return True
        return False


def _problems_within(
    modes: list[_ModeDraws], runs: list[list[Chain]], check: HealthCheck
) -> Iterator[Problem]:
    """Find what mixing the modes would hide: chains that disagree within one, and a low E-FMI."""
    for number, mode in enumerate(modes, 1):
        length = len(mode.p) // health.CHAINS
        p = mode.p[: health.CHAINS * length].reshape(health.CHAINS, length, -1)
        for problem in check(p, min(_LEAST_ESS, len(mode.p) / 10)):
            yield replace(problem, text=f"within mode {number}, {problem.text}")
    for run in filter(None, runs):
        whole = Reference.of(run, "", Settings())
        yield from health.of_energy(whole.p, (), whole.energy)
