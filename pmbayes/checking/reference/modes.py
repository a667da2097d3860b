"""One reference from several regions: NUTS in each, and their masses by bridge sampling."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from pmbayes.base.arrays import Bools, Floats, Ints, evenly
from pmbayes.base.errors import SamplerError
from pmbayes.checking.engine import Chain, Engine, Settings
from pmbayes.checking.reference import health
from pmbayes.checking.reference.health import Problem
from pmbayes.checking.reference.pilots import NEGLIGIBLE, Region
from pmbayes.checking.reference.run import Reference, Search
from pmbayes.stats import bridge
from pmbayes.stats.chains import resampled
from pmbayes.stats.convergence import ChainStatistics

_SURPLUS = 1.3  # draws that a mode's run makes for each that its rough weight calls for
_LEAST_SHARE = 0.1  # of the draws, that even the lightest mode's run makes
_LEAST_ESS = 400  # within each mode
_LEAST_DRAWS = 100  # below which a mode cannot be weighed at all
_LARGEST_ERROR = 0.1  # of a log mass; past it, the estimate of the error is itself in doubt
REMEDY = (
    "If the modes are a symmetry, remove it by a constraint; or order the components with --sort. "
    "You can give a reference of your own with --reference FILE"
)


@dataclass(frozen=True, eq=False)
class _Pool:
    """The draws of one mode, end to end; its mass; and the share that others might claim."""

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
        self, engine: Engine, regions: Sequence[Region], features: Callable[[Chain], Floats]
    ) -> None:
        self._engine, self._regions, self._features = engine, regions, features
        points = [region.points for region in regions if region.points is not None]
        self._discrete = engine.discrete(points[0].shape[1])
        self._proposals = [bridge.Proposal(some, self._discrete) for some in points]
        self._rough = softmax([region.log_mass for region in regions])

    def run(self, settings: Settings, rng: np.random.Generator) -> list[list[Chain]]:
        """Each region's chains, as long as its weight calls for."""
        runs = []
        for region, weight in zip(self._regions, self._rough, strict=True):
            draws = math.ceil(settings.draws * max(_SURPLUS * weight, _LEAST_SHARE))
            starts = list(evenly(region.positions, settings.chains))
            own = replace(settings, draws=draws)
            runs.append(self._engine.run(starts, own, int(rng.integers(2**31))))
        return runs

    def joined(
        self,
        runs: list[list[Chain]],
        settings: Settings,
        judged: tuple[Ints, Sequence[str]],
        rng: np.random.Generator,
    ) -> Reference:
        """The draws of `runs` in the modes' proportions, mixed at random, but each mode's in order.

        `judged` holds the columns that health covers, and their names.
        """
        pools = sorted(self._pools(runs, rng), key=lambda pool: -pool.log_mass)
        shares = softmax([pool.log_mass for pool in pools])
        pools = [pool for pool, share in zip(pools, shares, strict=True) if share >= NEGLIGIBLE]
        weights = softmax([pool.log_mass for pool in pools])
        enough = min((len(pool.p) - 1) / w for pool, w in zip(pools, weights, strict=True))
        shape = settings.chains, min(settings.draws, int(enough) // settings.chains)
        labels = rng.permutation(resampled(weights, rng, math.prod(shape))).reshape(shape)
        p, diverging = np.empty((*shape, pools[0].p.shape[1])), np.empty(shape, dtype=bool)
        for k, pool in enumerate(pools):
            kept = evenly(np.arange(len(pool.p)), int((labels == k).sum()))
            p[labels == k] = pool.p[kept]
            if len(kept):  # thinning must hide no divergence
                diverging[labels == k] = np.logical_or.reduceat(pool.diverging, kept)
        errors, overlaps = zip(*((pool.error, pool.overlap) for pool in pools), strict=True)
        search = Search(tuple(weights.tolist()), errors, overlaps=overlaps)
        problems = [*_unweighed(search), *_within(pools, runs, *judged)]
        gradients = sum(chain.gradients for run in runs for chain in run)
        mixed = Reference.given(p, diverging, self._engine.name)
        mixed = replace(mixed, settings=replace(settings, draws=shape[1]), gradients=gradients)
        return replace(mixed, search=replace(search, problems=tuple(problems)), labels=labels)

    def _chances(self, points: Floats) -> Floats:
        """That each point belongs to each region, as (region, point)."""
        heights = [proposal.log_density(points) for proposal in self._proposals]
        return softmax(np.log(self._rough + 1e-300)[:, None] + heights, axis=0)

    def _cells(self, points: Floats) -> Ints:
        return self._chances(points).argmax(axis=0)

    def _pools(self, runs: list[list[Chain]], rng: np.random.Generator) -> Iterator[_Pool]:
        every = [chain for run in runs for chain in run]
        for k, (region, run) in enumerate(zip(self._regions, runs, strict=True)):
            walks, masks = run, [self._cells(chain.points) == k for chain in run]
            if np.mean(masks or 0) < 0.5:  # its chains left, so others' will have come in
                walks = [*region.walks, *every]
                masks = [self._cells(chain.points) == k for chain in walks]
            inside = np.concatenate(masks)
            if inside.sum() < _LEAST_DRAWS:
                raise SamplerError("chains leave one of them too soon")

            def density(points: Floats, cell: int = k) -> Floats:
                values, within = np.full(len(points), -np.inf), self._cells(points) == cell
                if within.any():
                    values[within] = self._engine.log_density(points[within])
                return values

            points = np.concatenate([chain.points for chain in walks])
            log_mass, error = bridge.log_mass(points[inside], density, self._discrete, rng)
            if walks is run and not self._crosses(run, k):
                # A border cuts off some of a curved mode. Those draws show how much, and stay.
                cut = 1 - inside.mean()
                log_mass -= math.log1p(-cut)
                error = math.hypot(error, math.sqrt(cut * _LEAST_DRAWS / len(inside)))
                inside[:] = True
            p = np.concatenate([chain.p for chain in walks])[inside]
            diverging = np.concatenate([chain.diverging for chain in walks])[inside]
            overlap = 1 - self._chances(evenly(points[inside], 2_000)).max(axis=0).mean()
            yield _Pool(p, diverging, log_mass, error, float(overlap))

    def _crosses(self, run: list[Chain], own: int) -> bool:
        """Whether any draw lies in another region, and not merely in its cell."""
        for chain in run:
            cells, features = self._cells(chain.points), self._features(chain)
            for k in set(cells.tolist()) - {own}:
                if (self._regions[k].extent.distance(features[cells == k]) <= 1).any():
                    return True
        return False


def _unweighed(search: Search) -> Iterator[Problem]:
    if not (search.ess >= health.GIVEN_ESS and max(search.errors) <= _LARGEST_ERROR):
        text = f"its modes cannot be weighed: the mass of one may be {max(search.errors):.0%} off"
        yield Problem(text, REMEDY)


def _within(
    pools: list[_Pool], runs: list[list[Chain]], columns: Ints, names: Sequence[str]
) -> Iterator[Problem]:
    """What mixing the modes would hide: chains that disagree within one, and a low E-FMI."""
    for number, pool in enumerate(pools, 1):
        length = len(pool.p) // health.CHAINS
        p = pool.p[: health.CHAINS * length, columns].reshape(health.CHAINS, length, -1)
        statistics = ChainStatistics.of(p)
        if (statistics.ess_bulk > 0).any():  # a mode of discrete variables may be a single point
            least = min(_LEAST_ESS, len(pool.p) / 10)
            for problem in health.of_chains(p, statistics, names, least):
                yield replace(problem, text=f"within mode {number}, {problem.text}")
    for run in filter(None, runs):
        own = Reference.of(run, "", Settings())
        yield from health.of_nuts(own.p, (), own.diverging & False, own.energy)
