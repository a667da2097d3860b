"""Makes a reference by NUTS, over all the modes that pilot chains find."""

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pmbayes.base import variables
from pmbayes.base.arrays import Floats, evenly
from pmbayes.base.compat import quiet
from pmbayes.base.errors import SamplerError
from pmbayes.base.progress import Announce
from pmbayes.checking.engine import LIBRARIES, Chain, Settings
from pmbayes.checking.marginal import Marginal
from pmbayes.checking.reference.health import Problem, of_chains
from pmbayes.checking.reference.modes import REMEDY, Modes
from pmbayes.checking.reference.pilots import NEGLIGIBLE, PilotSearch
from pmbayes.checking.reference.retry import continues, until_healthy
from pmbayes.checking.reference.run import Reference, Search
from pmbayes.checking.selection import Selection
from pmbayes.checking.target import HasNuts
from pmbayes.stats.convergence import ChainStatistics

_SHORT = 1_000  # draws a chain in a slow engine's first run, which only begins the search
_SWITCHING = 1e-3  # the largest share of a mode's draws that may have their labels switched


class ModeSearch:
    """Makes references for one target, whose health covers the free and selected variables."""

    def __init__(
        self,
        target: HasNuts,
        library: str,
        selection: Selection,
        rng: np.random.Generator,
        announce: Announce,
    ) -> None:
        announce(f"Compiling the {LIBRARIES.get(library, library)} model")
        self._target, self._selection, self._rng, self._announce = target, selection, rng, announce
        self._monitored = selection.monitored(target.variables)
        self._names = tuple(variables.names(target.variables))
        self.engine = target.engine(library)
        self._pilots: PilotSearch | None = None
        self._at_least = 0
        self._last: tuple[Settings, list[Chain]] | None = None  # of a target with one mode

    def reference(self, at_least: int = 0) -> Reference:
        """Make as healthy a reference as the budget allows, with `at_least` so many draws."""
        self._announce("Sampling with NUTS")
        self._at_least = at_least
        return until_healthy(self._attempt, self._target, self._rng, self._announce, at_least)

    def new_pilots(self, low_rank: bool) -> PilotSearch:
        """Begin a search, which later references of this object will rest on."""
        self._announce("Searching for other modes")
        self._pilots = PilotSearch(self.engine, self._features, low_rank, self._rng.spawn(1)[0])
        return self._pilots

    def in_order(self, p: Floats) -> Floats:
        """Draws with their components sorted, if that was asked for."""
        return self._selection.in_order(self._target.variables, p)

    def _features(self, chain: Chain) -> Floats:
        free = self._target.free_columns
        position = self.in_order(chain.p)[:, free] if self._selection.order else chain.position
        return np.column_stack([position, chain.log_density])

    @quiet()  # pilot chains go where numbers overflow
    def _attempt(self, settings: Settings, seed: int) -> Reference:
        start = time.perf_counter()
        run = self._sample(settings, seed)
        p, seconds = self.in_order(run.p), time.perf_counter() - start
        return replace(run, p=p, seconds=seconds, monitored=self._monitored, names=self._names)

    def _sample(self, settings: Settings, seed: int) -> Reference:
        if self._target.one_mode:
            run = Reference.of(self._of_one_mode(settings, seed), self.engine.name, settings)
            return replace(run, is_marginal=isinstance(self._target, Marginal))
        pilots, chains = (self._pilots, []) if self._pilots else self._search(settings, seed)
        regions, failure = pilots.important(), pilots.unfinished
        if len(regions) > 1 and not failure:
            try:
                return self._weighed(pilots, settings)
            except SamplerError as error:
                failure = f"its {len(regions)} modes cannot be weighed: {error}"
        starts = list(evenly(regions[0].positions, settings.chains))
        if not (chains := chains or self.engine.run(starts, settings, seed)):
            raise SamplerError("NUTS could not start from its own draws")
        problems = (Problem(failure, REMEDY, final=True),) if failure else ()
        search = Search(problems=problems, notes=_left_out(len(pilots.regions) - len(regions)))
        return replace(Reference.of(chains, self.engine.name, settings), search=search)

    def _of_one_mode(self, settings: Settings, seed: int) -> list[Chain]:
        """The chains of an attempt. Those that are continued start warm, and so tune for less."""
        chains: list[Chain] = []
        if self._last and continues(self._target, self._at_least, self._last[0], settings):
            last, earlier = self._last
            rest = replace(settings, draws=settings.draws - last.draws, tune=settings.tune // 2)
            later = self.engine.run([chain.position[-1] for chain in earlier], rest, seed)
            if len(later) == len(earlier):  # NUTS cannot start where a gradient underflows
                chains = list(map(Chain.followed_by, earlier, later))
        chains = chains or self.engine.run([None] * settings.chains, settings, seed)
        self._last = (settings, chains) if self._at_least else None
        return chains

    def _search(self, settings: Settings, seed: int) -> tuple[PilotSearch, list[Chain]]:
        """Run NUTS and then search for modes. The chains are returned only if they can be kept."""
        first = replace(settings, draws=_SHORT, tune=_SHORT // 2) if self.engine.slow else settings
        chains = self.engine.run([None] * settings.chains, first, seed)
        pilots = self.new_pilots(settings.low_rank)
        pilots.begin_with_run(chains)
        began_in = list(pilots.regions)
        pilots.disperse()
        can_keep = pilots.unfinished or (len(began_in) == 1 and pilots.important() == began_in)
        return pilots, chains if can_keep and first is settings else []

    def _weighed(self, pilots: PilotSearch, settings: Settings) -> Reference:
        regions = pilots.important()
        self._announce(f"Sampling and weighing {len(regions)} modes")
        modes = Modes(self.engine, regions, self._features, self._rng)
        runs = modes.run(settings)
        if any(self._switches_labels(run) for run in runs):
            raise SamplerError("their components change places within a chain")
        runs = [[replace(chain, p=self.in_order(chain.p)) for chain in run] for run in runs]
        joined = modes.joined(runs, settings, self._check_mode)
        assert joined.search is not None
        notes = _left_out(len(pilots.regions) - len(joined.search.weights))
        return replace(joined, search=replace(joined.search, notes=notes))

    def _check_mode(self, p: Floats, least_ess: float) -> Iterator[Problem]:
        """Check the chains of one mode, whose components are already sorted if that was asked."""
        p, names = p[..., self._monitored], [self._names[k] for k in self._monitored]
        statistics, sorted_by = ChainStatistics.of(p), self._selection.sorted_by
        if (statistics.ess_bulk > 0).any():  # a mode of discrete variables may be a single point
            yield from of_chains(p, statistics, names, least_ess, sorted_by=sorted_by)

    def _switches_labels(self, run: list[Chain]) -> bool:
        """Whether a run covers several labellings of its mode, and so would get the mass of all."""
        if self._selection.order is None or not run:
            return False
        p = np.concatenate([chain.p for chain in run])
        ranks = self._selection.order.ranks(self._target.variables, p)
        counts = np.unique(ranks, axis=0, return_counts=True)[1]
        return bool(counts.max() < (1 - _SWITCHING) * len(p))


def _left_out(count: int) -> tuple[str, ...]:
    if not count:
        return ()
    return (f"Modes that hold under {NEGLIGIBLE:.2%} of the mass each were left out: {count}.",)
