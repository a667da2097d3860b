"""The search for the regions of a posterior that hold mass. docs/reference.md has the method."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import softmax

from pmbayes.base.arrays import Floats, evenly
from pmbayes.checking.engine import Chain, Engine, Settings, Start
from pmbayes.stats import bridge
from pmbayes.stats.extent import Extent, split_at_valleys

NEGLIGIBLE = 1e-4  # of the mass
MOST_MODES = 32
_BOXES = (2.0,) * 6 + (8.0,) * 4 + (30.0, 100.0)  # half-widths, a scout each
_FROM_PRIOR, _KICKED = 10, 10  # scouts in a wave
_SCREENED, _SCREENED_VALUES = 20_000, 100_000  # points, and points times coordinates
_AFAR, _DENSEST = 5.0, 4  # those points' least distance in sd, and how many of a kind get a scout
_MOST_WAVES, _MOST_PILOTS = 48, 96
_QUIET, _QUIET_IF_SLOW = (
    20,
    2,
)  # waves without a find that end the search, once it has several modes
_RUGGED = 4  # new minor modes in a wave, that call for another
_MOST_VALUES = 512  # of discrete variables that never moved, each of which takes a scout
_NEAR_VALUES = 6  # whole numbers on either side of such a variable's own that are tried
_SCOUT = Settings(draws=30, tune=60, target_accept=0.8, low_rank=False)
_FURTHER = replace(_SCOUT, tune=150)
_LEGS, _CLIMBERS = 2, 6  # further legs for scouts that are still climbing, and how many go on
_PILOT = Settings(draws=600, tune=400, chains=2)
_BRIEF = Settings(
    draws=100, tune=40, chains=12, low_rank=False
)  # for a mode that chains soon leave
_KEPT = 2_000  # draws of a long run's region
_SLACK = 15.0  # nats: ln 10⁴, and room for the error of a scout's rough mass


@dataclass(eq=False)
class Region:
    """A part of the posterior in which chains stay for long.

    Attributes
    ----------
    places, p : some of its draws, as starts and as the target's variables
    points : unconstrained draws, from a pilot run; None until there is need
    log_mass, error : from those
    """

    extent: Extent
    positions: Floats
    p: Floats
    points: Floats | None = None
    log_mass: float = math.nan
    error: float = math.inf
    walks: list[Chain] = field(default_factory=list)


class PilotSearch:
    """Finds `regions`. `features` gives the coordinates in which a walk's draws are compared.

    Attributes
    ----------
    unfinished : why more regions are likely to exist, if they are
    """

    def __init__(
        self,
        engine: Engine,
        features: Callable[[Chain], Floats],
        low_rank: bool,
        rng: np.random.Generator,
    ) -> None:
        self.regions: list[Region] = []
        self.unfinished = ""
        self._engine, self._features, self._rng = engine, features, rng
        self._pilot = replace(_PILOT, low_rank=low_rank)
        self._pilots = 0
        self._best: Chain | None = None  # the settled chain of the most mass
        self._minor: list[Floats] = []  # mean and sd of each negligible mode that a scout sat in

    def adopt(self, walks: Sequence[Chain]) -> None:
        """Begin with the regions of a long run."""
        features = np.array([self._features(chain) for chain in walks])
        positions = np.concatenate([chain.position for chain in walks])
        p = np.concatenate([chain.p for chain in walks])
        for part in split_at_valleys(features, MOST_MODES):
            kept = evenly(np.flatnonzero(part), _KEPT)
            self.regions.append(Region(Extent(features[part]), positions[kept], p[kept]))
        starts = [region.positions[-1] for region in self.regions]
        self._calibrate(self._walks(starts, replace(_SCOUT, draws=_PILOT.draws), quick=True))

    def settle(self, positions: Sequence[Floats]) -> None:
        """Begin with the regions in which these places lie."""
        for position in positions:
            self._calibrate(walks := self._walks([position] * self._pilot.chains, self._pilot))
            self._claim(walks)

    def follow(self, leads: Sequence[Floats]) -> None:
        """Send a scout from each of these places."""
        self._wave(list(leads))

    def disperse(self) -> None:
        """Send waves of scouts from afar, until they stop finding modes."""
        if self._best is None:
            self.unfinished = "scouts could not start even from its own draws"
            return
        self._wave(self._other_values())
        self._wave(self._screened(self._best))
        quiet = 0
        for _ in range(_MOST_WAVES):
            before, minor = len(self.important()), len(self._minor)
            self._wave(self._dispersed())
            modes = len(self.important())
            # Where scouts keep finding minor modes, a major one may lie among those not yet found.
            quiet = 0 if modes > before or len(self._minor) >= minor + _RUGGED else quiet + 1
            enough = _QUIET_IF_SLOW if self._engine.slow else _QUIET
            if quiet >= (enough if modes > 1 else 1) or self.unfinished:
                return
        if modes > before:
            self.unfinished = "the scouts were still finding modes when their budget ran out"

    def important(self) -> list[Region]:
        """The regions that may hold more than a `NEGLIGIBLE` share, the heaviest first."""
        if len(self.regions) < 2:
            return self.regions
        for region in self.regions:
            if region.points is None:
                starts = evenly(region.positions, self._pilot.chains)
                self._weigh(region, self._walks(list(starts), self._pilot))
        masses = np.array([region.log_mass for region in self.regions])
        errors = np.array([region.error for region in self.regions]).clip(max=_SLACK / 3)
        most = softmax(masses) * np.exp(3 * errors)
        return [self.regions[k] for k in np.argsort(-masses) if not most[k] < NEGLIGIBLE]

    def _walks(self, starts: list[Start], settings: Settings, quick: bool = False) -> list[Chain]:
        seed = int(self._rng.integers(2**31))
        return self._engine.run(starts, settings, seed, quick=quick) if starts else []

    def _wave(self, starts: list[Start]) -> None:
        walks = self._walks(starts, _SCOUT, quick=True)
        for leg in range(_LEGS + 1):
            climbing = []
            for chain in sorted(walks, key=lambda chain: -self._rough_mass(chain)):
                if self._is_known(chain) or self.unfinished:
                    continue
                if self._is_promising(chain):
                    self._examine(chain)
                elif _is_climbing(chain):
                    climbing.append(chain.position[-1])
                else:
                    self._note_minor(chain)
            walks = self._walks(climbing[:_CLIMBERS] if leg < _LEGS else [], _FURTHER, quick=True)

    def _is_known(self, chain: Chain) -> bool:
        return any(region.extent.contains(self._features(chain)) for region in self.regions)

    def _is_promising(self, chain: Chain) -> bool:
        slack = _SLACK + chain.position.shape[1] / 4  # so few draws misjudge each coordinate's sd
        if self._best is None or chain.log_density.mean() > self._best.log_density.mean():
            return True
        return self._rough_mass(chain) > self._rough_mass(self._best) - slack

    def _examine(self, scout: Chain) -> None:
        """Run longer chains from where a scout ended. If they stay away too, that is a region."""
        self._pilots += 1
        for settings in (self._pilot, _BRIEF):
            starts = evenly(scout.position[::-1], settings.chains)
            if self._claim(self._walks(list(starts), settings), staying=settings.chains // 6 + 1):
                break
        if len(self.important()) > MOST_MODES:
            self.unfinished = f"it has over {MOST_MODES} modes"
        elif self._pilots >= _MOST_PILOTS:
            self.unfinished = "too many scouts stayed away from its known modes to follow them all"

    def _claim(self, walks: list[Chain], staying: int = 1) -> bool:
        """Make a region of the walks that lie in none, if at least `staying` do."""
        walks = [chain for chain in walks if not self._is_known(chain)]
        if len(walks) < staying:
            return False
        features = np.concatenate([self._features(chain) for chain in walks])
        part = max(split_at_valleys(features[None], 2), key=np.count_nonzero)[0]
        positions = np.concatenate([chain.position for chain in walks])[part]
        p = np.concatenate([chain.p for chain in walks])[part]
        self.regions.append(region := Region(Extent(features[part]), positions, p))
        self._weigh(region, walks)
        self._calibrate(walks)
        return True

    def _weigh(self, region: Region, walks: list[Chain]) -> None:
        """Roughly, from those draws of `walks` that lie in it."""
        inside = [region.extent.distance(self._features(chain)) <= 1 for chain in walks]
        if sum(mask.sum() for mask in inside) < _BRIEF.draws:
            walks = self._walks(list(evenly(region.positions, _BRIEF.chains)), _BRIEF)
            inside = [region.extent.distance(self._features(chain)) <= 1 for chain in walks]
        pairs = list(zip(walks, inside, strict=True))
        region.points = np.concatenate(
            [chain.points[mask] for chain, mask in pairs] or [np.empty(0)]
        )
        region.walks = walks
        if len(region.points) < _BRIEF.draws:
            region.log_mass = -math.inf
            self.unfinished = "chains do not stay in one of its regions for long enough to weigh it"
            return
        discrete = self._engine.discrete(region.points.shape[1])
        region.log_mass, region.error = bridge.log_mass(
            region.points, self._engine.log_density, discrete, self._rng
        )

    def _calibrate(self, walks: Sequence[Chain]) -> None:
        """Scouts are held against the best that a settled chain shows."""
        every = [chain for chain in (self._best, *walks) if chain is not None]
        self._best = max(every, key=self._rough_mass, default=None)

    def _rough_mass(self, chain: Chain) -> float:
        """The mean log density plus a normal's entropy, less a constant."""
        points = chain.points[:, ~self._engine.discrete(chain.points.shape[1])]
        with np.errstate(all="ignore"):
            volume = np.log(points.std(axis=0)).sum()
            if len(points) > 5 * points.shape[1] > 5 and np.isfinite(volume):
                volume += np.linalg.slogdet(np.corrcoef(points.T))[1] / 2
            return float(np.nan_to_num(chain.log_density.mean() + volume, nan=-np.inf))

    def _note_minor(self, chain: Chain) -> None:
        """Remember where a scout settled, unless another did before, or it is merely stuck."""
        mean, sd = chain.points.mean(axis=0), chain.points.std(axis=0)
        usual = 1 + 3 * math.sqrt(len(mean) / 2)  # a settled chain's log density has sd √(d/2)
        if 0.1 < chain.log_density.std() < usual and all(
            (np.abs(mean - other) > 2 * (sd + spread)).any() for other, spread in self._minor
        ):
            self._minor.append(np.array([mean, sd]))

    def _dispersed(self) -> list[Start]:
        prior = self._engine.from_prior(_FROM_PRIOR, self._rng) or _BOXES[:_FROM_PRIOR]
        starts: list[Start] = [*prior, *_BOXES, *self._kicked()]
        centres = np.array([region.positions[-1] for region in self.important()])
        if len(centres) > 1 and not self._engine.slow:  # others may lie as far apart as these do
            reach = 2 * centres.std(axis=0) * self._rng.standard_normal((_KICKED, centres.shape[1]))
            starts += list(self._rng.choice(centres, _KICKED) + reach)
        return starts

    def _kicked(self) -> Iterator[Floats]:
        """Draws of known modes, moved by 5 to 1,000 sd or mirrored, in one coordinate or all."""
        rng, regions = self._rng, self.important()
        for number in range(_KICKED):
            positions = regions[rng.integers(len(regions))].positions
            position, size = rng.choice(positions), positions.shape[1]
            moved = np.arange(size) == rng.integers(size) if number % 2 else np.ones(size, bool)
            moved &= ~self._engine.discrete(size)
            signs = rng.choice([-1, 1], size if number % 4 else 1)
            step = signs * positions.std(axis=0) * 10 ** rng.uniform(0.7, 3)
            yield np.where(moved, position + step if number > 1 else -position, position)

    def _screened(self, best: Chain) -> list[Start]:
        """Of many points on rays from the best chain, the densest, and those where density rises.

        A narrow mode draws no scout in, and a far one lies beyond every box.
        """
        rng, known = self._rng, best.points
        size, smooth = known.shape[1], ~self._engine.discrete(known.shape[1])
        count = min(_SCREENED, _SCREENED_VALUES // size)
        one_axis = np.arange(size) == rng.integers(size, size=(count, 1))
        moved = (one_axis | (rng.random((count, 1)) < 0.5)) & smooth
        origins = np.where(moved, known.mean(axis=0), rng.choice(known, count))
        rays = np.where(moved, rng.standard_normal((count, size)), 0)
        rays *= known.std(axis=0) / (np.linalg.norm(rays, axis=1, keepdims=True) + 1e-300)
        lengths = _AFAR * np.exp(rng.exponential(1.3, (count, 1)))  # a tenth are beyond 100 sd
        points, further = origins + lengths * rays, (origins + 1.1 * lengths * rays)[: count // 5]
        density = self._engine.log_density(np.vstack([points, further]), thorough=False)
        # A point further out stands for more space.
        worth = np.nan_to_num(density[:count] + 2 * np.log(lengths[:, 0]), nan=-np.inf)
        rising = np.flatnonzero(density[count:] > density[: len(further)] + 1)
        chosen = [*np.argsort(-worth)[:_DENSEST], *rising[:_DENSEST]]
        return list(self._engine.positions(points[chosen], best))

    def _other_values(self) -> list[Start]:
        """For each discrete coordinate that never moved, starts at other values near its own."""
        positions = np.concatenate([region.positions for region in self.important()])
        still = self._engine.discrete(positions.shape[1]) & (np.ptp(positions, axis=0) == 0)
        steps = [sign * size for size in range(1, _NEAR_VALUES + 1) for sign in (1, -1)]
        units = np.eye(len(still))[still]
        tries = np.array(
            [self._rng.choice(positions) + step * unit for unit in units for step in steps]
        )
        starts = list(tries[np.isfinite(self._engine.log_density(tries))]) if len(tries) else []
        if len(starts) > _MOST_VALUES:
            self.unfinished = f"{still.sum():,} discrete values never move, too many to try others"
            return []
        return starts


def _is_climbing(chain: Chain) -> bool:
    early, late = np.array_split(chain.log_density, 2)
    return bool(late.mean() - early.mean() > 1 + 2 * np.diff(chain.log_density).std())
