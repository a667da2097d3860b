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
_BOXES = (2.0,) * 6 + (8.0,) * 4 + (30.0, 100.0)  # half-widths of boxes, with one start in each
_FROM_PRIOR, _PERTURBED = 10, 10  # starts of each kind in a batch
_SCREENED, _SCREENED_VALUES = 20_000, 100_000  # points, and points times coordinates
_LEAST_DISTANCE, _DENSEST = 5.0, 4  # of those points, in sd; and the starts of each kind
_MOST_BATCHES, _MOST_EXAMINED = 48, 96  # batches of pilot chains, and chains that are run further
_PATIENCE, _PATIENCE_IF_SLOW = 20, 2  # batches without a new mode that end a multimodal search
_RUGGED = 4  # new minor modes in a batch, that call for another batch
_MOST_VALUES = 512  # of discrete variables that never moved, each of which takes a pilot chain
_NEAR_VALUES = 6  # whole numbers on either side of such a variable's own that are tried
_PILOT = Settings(draws=30, tune=60, target_accept=0.8, low_rank=False)
_FURTHER = replace(_PILOT, tune=150)
_RESTARTS, _CLIMBERS = 2, 6  # for chains whose density still rises, and how many of them go on
_LONGER = Settings(draws=600, tune=400, chains=2)
_BRIEF = Settings(draws=100, tune=40, chains=12, low_rank=False)  # for a mode that is soon left
_KEPT = 2_000  # draws of a long run's region
_SLACK = 15.0  # nats: ln 10⁴, and room for the error of a pilot chain's rough mass

Features = Callable[[Chain], Floats]  # gives the coordinates in which a chain's draws are compared


@dataclass(eq=False)
class Region:
    """A part of the posterior in which chains stay for long.

    Attributes
    ----------
    positions, p : some of its draws, as starts and as the target's variables
    points : unconstrained draws, from the `chains` that weighed it; None until it is weighed
    log_mass, error : the estimate from those points, and its standard error
    """

    extent: Extent
    positions: Floats
    p: Floats
    points: Floats | None = None
    log_mass: float = math.nan
    error: float = math.inf
    chains: list[Chain] = field(default_factory=list)


class PilotSearch:
    """Finds the `regions` of a posterior by running pilot chains, which are short runs of NUTS.

    Attributes
    ----------
    unfinished : why more regions are likely to exist, if they are
    """

    def __init__(
        self, engine: Engine, features: Features, low_rank: bool, rng: np.random.Generator
    ) -> None:
        self.regions: list[Region] = []
        self.unfinished = ""
        self._engine, self._features, self._rng = engine, features, rng
        self._longer = replace(_LONGER, low_rank=low_rank)
        self._examined = 0
        self._best: Chain | None = None  # the settled chain of the most mass
        self._minor: list[Floats] = []  # mean and sd of each negligible mode that a chain ended in

    def begin_with_run(self, chains: Sequence[Chain]) -> None:
        """Begin with the regions of a long run."""
        features = np.array([self._features(chain) for chain in chains])
        positions = np.concatenate([chain.position for chain in chains])
        p = np.concatenate([chain.p for chain in chains])
        for part in split_at_valleys(features, MOST_MODES):
            kept = evenly(np.flatnonzero(part), _KEPT)
            self.regions.append(Region(Extent(features[part]), positions[kept], p[kept]))
        starts = [region.positions[-1] for region in self.regions]
        self._update_best(self._run(starts, replace(_PILOT, draws=_LONGER.draws), quick=True))

    def begin_at(self, positions: Sequence[Floats]) -> None:
        """Begin with the regions in which these positions lie."""
        for position in positions:
            self._update_best(chains := self._run([position] * self._longer.chains, self._longer))
            self._add_region(chains)

    def disperse(self) -> None:
        """Run batches of pilot chains from dispersed starts, until they stop finding modes."""
        if self._best is None:
            self.unfinished = "pilot chains could not start even from its own draws"
            return
        self.run_batch(self._other_values())
        self.run_batch(self._screened(self._best))
        fruitless = 0
        for _ in range(_MOST_BATCHES):
            before, minor = len(self.important()), len(self._minor)
            self.run_batch(self._dispersed())
            modes = len(self.important())
            # Where new minor modes keep turning up, a major one may be among those not yet found.
            found_more = modes > before or len(self._minor) >= minor + _RUGGED
            fruitless = 0 if found_more else fruitless + 1
            enough = _PATIENCE_IF_SLOW if self._engine.slow else _PATIENCE
            if fruitless >= (enough if modes > 1 else 1) or self.unfinished:
                return
        if modes > before:
            self.unfinished = "the search was still finding modes when its budget ran out"

    def important(self) -> list[Region]:
        """The regions that may hold more than a `NEGLIGIBLE` share, the heaviest first."""
        if len(self.regions) < 2:
            return self.regions
        for region in self.regions:
            if region.points is None:
                self._weigh(region, self._run_among(region.positions, self._longer))
        masses = np.array([region.log_mass for region in self.regions])
        errors = np.array([region.error for region in self.regions]).clip(max=_SLACK / 3)
        most = softmax(masses) * np.exp(3 * errors)
        return [self.regions[k] for k in np.argsort(-masses) if not most[k] < NEGLIGIBLE]

    def _run(self, starts: Sequence[Start], settings: Settings, quick: bool = False) -> list[Chain]:
        seed = int(self._rng.integers(2**31))
        return self._engine.run(starts, settings, seed, quick=quick) if starts else []

    def _run_among(self, positions: Floats, settings: Settings) -> list[Chain]:
        return self._run(list(evenly(positions, settings.chains)), settings)

    def run_batch(self, starts: Sequence[Start]) -> None:
        """Run a pilot chain from each start, and examine those that end outside every region."""
        chains = self._run(starts, _PILOT, quick=True)
        for restart in range(_RESTARTS + 1):
            climbing = []
            for chain in sorted(chains, key=lambda chain: -self._rough_mass(chain)):
                if self._is_known(chain) or self.unfinished:
                    continue
                if self._is_promising(chain):
                    self._examine(chain)
                elif _is_climbing(chain):
                    climbing.append(chain.position[-1])
                else:
                    self._note_minor(chain)
            starts = climbing[:_CLIMBERS] if restart < _RESTARTS else []
            chains = self._run(starts, _FURTHER, quick=True)

    def _is_known(self, chain: Chain) -> bool:
        return any(region.extent.contains(self._features(chain)) for region in self.regions)

    def _is_promising(self, chain: Chain) -> bool:
        slack = _SLACK + chain.position.shape[1] / 4  # so few draws misjudge each coordinate's sd
        if self._best is None or chain.log_density.mean() > self._best.log_density.mean():
            return True
        return self._rough_mass(chain) > self._rough_mass(self._best) - slack

    def _examine(self, pilot: Chain) -> None:
        """Run longer chains from where a pilot chain ended. If they stay, that is a region."""
        self._examined += 1
        for settings in (self._longer, _BRIEF):
            chains = self._run_among(pilot.position[::-1], settings)
            if self._add_region(chains, staying=settings.chains // 6 + 1):
                break
        if len(self.important()) > MOST_MODES:
            self.unfinished = f"it has over {MOST_MODES} modes"
        elif self._examined >= _MOST_EXAMINED:
            self.unfinished = "too many pilot chains ended outside its known modes to follow up"

    def _add_region(self, chains: list[Chain], staying: int = 1) -> bool:
        """Make a region of the chains that lie in none, if at least `staying` do."""
        chains = [chain for chain in chains if not self._is_known(chain)]
        if len(chains) < staying:
            return False
        features = np.concatenate([self._features(chain) for chain in chains])
        part = max(split_at_valleys(features[None], 2), key=np.count_nonzero)[0]
        positions = np.concatenate([chain.position for chain in chains])[part]
        p = np.concatenate([chain.p for chain in chains])[part]
        self.regions.append(region := Region(Extent(features[part]), positions, p))
        self._weigh(region, chains)
        self._update_best(chains)
        return True

    def _weigh(self, region: Region, chains: list[Chain]) -> None:
        """Estimate a region's mass roughly, from those draws of `chains` that lie in it."""
        inside = [region.extent.distance(self._features(chain)) <= 1 for chain in chains]
        if sum(mask.sum() for mask in inside) < _BRIEF.draws:
            chains = self._run_among(region.positions, _BRIEF)
            inside = [region.extent.distance(self._features(chain)) <= 1 for chain in chains]
        points = [chain.points[mask] for chain, mask in zip(chains, inside, strict=True)]
        region.points, region.chains = np.concatenate(points or [np.empty(0)]), chains
        if len(region.points) < _BRIEF.draws:
            region.log_mass = -math.inf
            self.unfinished = "chains do not stay in one of its regions for long enough to weigh it"
            return
        discrete = self._engine.discrete(region.points.shape[1])
        region.log_mass, region.error = bridge.log_mass(
            region.points, self._engine.log_density, discrete, self._rng
        )

    def _update_best(self, chains: Sequence[Chain]) -> None:
        """Keep the settled chain of the most mass, which pilot chains are compared with."""
        every = [chain for chain in (self._best, *chains) if chain is not None]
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
        """Remember where a chain settled, unless another did before, or it is merely stuck."""
        mean, sd = chain.points.mean(axis=0), chain.points.std(axis=0)
        usual = 1 + 3 * math.sqrt(len(mean) / 2)  # a settled chain's log density has sd √(d/2)
        if 0.1 < chain.log_density.std() < usual and all(
            (np.abs(mean - other) > 2 * (sd + spread)).any() for other, spread in self._minor
        ):
            self._minor.append(np.array([mean, sd]))

    def _dispersed(self) -> list[Start]:
        prior = self._engine.from_prior(_FROM_PRIOR, self._rng) or _BOXES[:_FROM_PRIOR]
        starts: list[Start] = [*prior, *_BOXES, *self._perturbed()]
        centres = np.array([region.positions[-1] for region in self.important()])
        if len(centres) > 1 and not self._engine.slow:  # others may lie as far apart as these do
            noise = self._rng.standard_normal((_PERTURBED, centres.shape[1]))
            starts += list(self._rng.choice(centres, _PERTURBED) + 2 * centres.std(axis=0) * noise)
        return starts

    def _perturbed(self) -> Iterator[Floats]:
        """Draws of known modes, moved by 5 to 1,000 sd or mirrored, in one coordinate or all."""
        rng, regions = self._rng, self.important()
        for number in range(_PERTURBED):
            positions = regions[rng.integers(len(regions))].positions
            position, size = rng.choice(positions), positions.shape[1]
            moved = np.arange(size) == rng.integers(size) if number % 2 else np.ones(size, bool)
            moved &= ~self._engine.discrete(size)
            signs = rng.choice([-1, 1], size if number % 4 else 1)
            step = signs * positions.std(axis=0) * 10 ** rng.uniform(0.7, 3)
            yield np.where(moved, position + step if number > 1 else -position, position)

    def _screened(self, best: Chain) -> list[Start]:
        """Start on rays from the best chain: at the densest points, and where the density rises.

        A narrow mode attracts no pilot chain, and a far one lies beyond every box.
        """
        rng, known = self._rng, best.points
        size, smooth = known.shape[1], ~self._engine.discrete(known.shape[1])
        count = min(_SCREENED, _SCREENED_VALUES // size)
        one_axis = np.arange(size) == rng.integers(size, size=(count, 1))
        moved = (one_axis | (rng.random((count, 1)) < 0.5)) & smooth
        origins = np.where(moved, known.mean(axis=0), rng.choice(known, count))
        rays = np.where(moved, rng.standard_normal((count, size)), 0)
        rays *= known.std(axis=0) / (np.linalg.norm(rays, axis=1, keepdims=True) + 1e-300)
        lengths = _LEAST_DISTANCE * np.exp(rng.exponential(1.3, (count, 1)))  # a tenth pass 100 sd
        points, further = origins + lengths * rays, (origins + 1.1 * lengths * rays)[: count // 5]
        density = self._engine.log_density(np.vstack([points, further]))
        # A point further out stands for more space.
        log_mass = np.nan_to_num(density[:count] + 2 * np.log(lengths[:, 0]), nan=-np.inf)
        rising = np.flatnonzero(density[count:] > density[: len(further)] + 1)
        chosen = [*np.argsort(-log_mass)[:_DENSEST], *rising[:_DENSEST]]
        return list(self._engine.positions(points[chosen]))

    def _other_values(self) -> list[Start]:
        """For each discrete coordinate that never moved, starts at other values near its own."""
        positions = np.concatenate([region.positions for region in self.important()])
        still = self._engine.discrete(positions.shape[1]) & (np.ptp(positions, axis=0) == 0)
        steps = [sign * size for size in range(1, _NEAR_VALUES + 1) for sign in (1, -1)]
        units = np.eye(len(still))[still]
        tries = np.array([self._rng.choice(positions) + x * unit for unit in units for x in steps])
        starts = list(tries[np.isfinite(self._engine.log_density(tries))]) if len(tries) else []
        if len(starts) > _MOST_VALUES:
            self.unfinished = f"{still.sum():,} discrete values never move, too many to try others"
            return []
        return starts


def _is_climbing(chain: Chain) -> bool:
    early, late = np.array_split(chain.log_density, 2)
    return bool(late.mean() - early.mean() > 1 + 2 * np.diff(chain.log_density).std())
