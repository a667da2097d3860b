"""A reference by NUTS: over all the modes that scouts find, from afar or from the judged draws."""

import time
from dataclasses import replace

import numpy as np

from pmbayes.base import variables
from pmbayes.base.arrays import Floats, Ints, evenly
from pmbayes.base.compat import quiet
from pmbayes.base.errors import SamplerError
from pmbayes.base.progress import Announce
from pmbayes.checking.engine import LIBRARIES, Chain, Settings
from pmbayes.checking.reference.health import Problem
from pmbayes.checking.reference.modes import REMEDY, Modes
from pmbayes.checking.reference.pilots import NEGLIGIBLE, PilotSearch
from pmbayes.checking.reference.run import Reference, Search, until_healthy
from pmbayes.checking.selection import Selection
from pmbayes.checking.target import HasNuts

_SHORT = 1_000  # draws a chain of a slow engine, before it is known where its long run belongs
_SWITCHING = 1e-3  # the share of a mode's draws under other labels that its weight can bear


class ModeSearch:
    """Makes references for one target, whose health covers the `monitored` columns."""

    def __init__(
        self,
        target: HasNuts,
        library: str,
        selection: Selection,
        monitored: Ints,
        rng: np.random.Generator,
        announce: Announce,
    ) -> None:
        announce(f"Compiling the {LIBRARIES.get(library, library)} model")
        self._target, self._selection, self._monitored = target, selection, monitored
        self._rng, self._announce = rng, announce
        self._names = tuple(variables.names(target.variables))
        self.engine = target.engine(library)
        self.scouts: PilotSearch | None = None

    def reference(self, at_least: int = 0) -> Reference:
        """As healthy a one as the budget allows, with `at_least` so many draws."""
        self._announce("Sampling with NUTS")
        target = self._target
        return until_healthy(
            self._attempt,
            target.width,
            self._rng,
            self._announce,
            data_size=target.data_size,
            at_least=at_least,
            low_rank=target.low_rank,
        )

    def new_pilots(self, low_rank: bool) -> PilotSearch:
        """Begin a search, which later references of this object will rest on."""
        self._announce("Searching for other modes")
        self.scouts = PilotSearch(self.engine, self._features, low_rank, self._rng.spawn(1)[0])
        return self.scouts

    def in_order(self, p: Floats) -> Floats:
        """Draws with their components sorted, if that was asked for."""
        return self._selection.in_order(self._target.variables, p)

    def _features(self, chain: Chain) -> Floats:
        free = variables.free_columns(self._target.variables)
        position = (
            chain.position if self._selection.order is None else self.in_order(chain.p)[:, free]
        )
        return np.column_stack([position, chain.log_density])

    def _attempt(self, settings: Settings, seed: int) -> Reference:
        start = time.perf_counter()
        with quiet():  # scouts go where numbers overflow
            run = self._sample(settings, seed)
        return replace(
            run,
            p=self.in_order(run.p),
            seconds=time.perf_counter() - start,
            monitored=self._monitored,
            names=self._names,
        )

    def _sample(self, settings: Settings, seed: int) -> Reference:
        walks = None
        if self.scouts is None:
            if self._target.one_mode:
                walks = self.engine.run([None] * settings.chains, settings, seed)
                return Reference.of(walks, self.engine.name, settings)
            walks = self._search(settings, seed)
        assert self.scouts is not None
        regions, failure = self.scouts.important(), self.scouts.unfinished
        if len(regions) > 1 and not failure:
            try:
                return self._weighed(self.scouts, settings)
            except SamplerError as error:
                failure = f"its {len(regions)} modes cannot be weighed: {error}"
        starts = list(evenly(regions[0].positions, settings.chains))
        if not (walks := walks or self.engine.run(starts, settings, seed)):
            raise SamplerError("NUTS could not start from its own draws")
        run = Reference.of(walks, self.engine.name, settings)
        problems = (Problem(failure, REMEDY, final=True),) if failure else ()
        notes = _left_out(len(self.scouts.regions) - len(regions))
        return replace(run, search=Search(problems=problems, notes=notes))

    def _search(self, settings: Settings, seed: int) -> list[Chain] | None:
        """Run NUTS and then the scouts. Returns the run, unless it must be made anew."""
        first = replace(settings, draws=_SHORT, tune=_SHORT // 2) if self.engine.slow else settings
        walks = self.engine.run([None] * settings.chains, first, seed)
        scouts = self.new_pilots(settings.low_rank)
        scouts.adopt(walks)
        began_in = list(scouts.regions)
        scouts.disperse()
        stands = scouts.unfinished or (len(began_in) == 1 and scouts.important() == began_in)
        return walks if stands and first is settings else None

    def _weighed(self, scouts: PilotSearch, settings: Settings) -> Reference:
        regions = scouts.important()
        self._announce(f"Sampling and weighing {len(regions)} modes")
        modes = Modes(self.engine, regions, self._features)
        runs = modes.run(settings, self._rng)
        if any(self._switches_labels(run) for run in runs):
            raise SamplerError("their components change places within a chain")
        runs = [[replace(chain, p=self.in_order(chain.p)) for chain in run] for run in runs]
        names = [self._names[k] for k in self._monitored]
        joined = modes.joined(runs, settings, (self._monitored, names), self._rng)
        assert joined.search is not None
        notes = _left_out(len(scouts.regions) - len(joined.search.weights))
        return replace(joined, search=replace(joined.search, notes=notes))

    def _switches_labels(self, run: list[Chain]) -> bool:
        """A run that covers several labellings of its mode would be given the mass of them all."""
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
