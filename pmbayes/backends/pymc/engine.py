"""NUTS on a PyMC model: through nutpie, or beside PyMC's own steps for discrete variables."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from pmbayes.backends.pymc import nutpie_runs
from pmbayes.backends.pymc.flat import Flat
from pmbayes.backends.pymc.program import Program
from pmbayes.base import variables
from pmbayes.base.arrays import Bools, Floats
from pmbayes.base.compat import quiet, start_chain
from pmbayes.base.errors import InputError, SamplerError, describe
from pmbayes.base.limits import cores
from pmbayes.base.progress import muted
from pmbayes.checking.engine import PILOT_DEPTH, Chain, Engine, Settings, Start
from pmbayes.checking.target import HasNuts

_PYTHON_COST = 8  # of a gradient in PyMC's own NUTS, against one in nutpie
_TRIES = 20  # points of a box, among which one with a finite density is sought
_SETTLING_STEPS = 40  # first steps, in which only the continuous variables move


def engine_for(
    target: HasNuts,
    program: Program,
    data: Mapping[str, object],
    expand: Callable[[Floats], Floats] = np.asarray,
) -> Engine:
    """NUTS on a model, with these values of its `pm.Data`. A `Program` compiles once.

    `expand` turns draws of the program's variables into the target's.
    """
    kind = _Compound if program.model.discrete_value_vars else Nutpie
    return kind(target, program, data, expand)


class _PyMCEngine(Engine):
    """What both engines share. Their positions are PyMC's unconstrained coordinates."""

    name = "pymc"

    def __init__(
        self,
        target: HasNuts,
        program: Program,
        data: Mapping[str, object],
        expand: Callable[[Floats], Floats] = np.asarray,
    ) -> None:
        self._variables, self._wraps_angles = target.variables, not target.one_mode
        self._program, self._data, self._expand = program, data, expand
        self._prepare(target)

    def _prepare(self, target: HasNuts) -> None:
        """Compile whatever must not count as time spent sampling."""

    @cached_property
    def _flat(self) -> Flat:
        import pymc as pm

        pm.set_data(self._data, model=self._program.model)
        return Flat(self._program)

    def discrete(self, width: int) -> Bools:
        return self._flat.discrete

    def locate(self, rows: Floats, like: Floats) -> list[Floats]:
        free = [variable.name for variable in self._program.model.free_RVs]

        def by_name(row: Floats) -> dict[str, Floats]:
            return {variable.name: part for variable, part in variables.split(self._variables, row)}

        positions = []
        for row in rows:
            known, filled = by_name(row), by_name(np.where(np.isnan(row), like, row))
            position = self._flat.start
            if filled.keys() >= set(free):
                position = self._flat.unconstrained([filled[name] for name in free])
            # A row may hold only what is computed from the free variables, such as p under a prior.
            if any(name not in known or np.isnan(known[name]).any() for name in free):
                position = self._flat.nearest(row, position)
            positions.append(position)
        return positions

    def from_prior(self, count: int, rng: np.random.Generator) -> list[Floats]:
        try:
            return self._flat.from_prior(count + 1, rng)[1:]
        except Exception:  # an improper prior, or one of the user's that has only a density
            return []

    def _within_one_turn(self, points: Floats, density: Floats) -> Floats:
        """`density`, but −inf where an angle lies beyond ±π, since its density repeats."""
        return np.where((self._flat.wrapped(points) == points).all(axis=1), density, -np.inf)

    def _position(self, start: Floats | float, rng: np.random.Generator) -> Floats | None:
        """The position for a start, unless the density is not finite there."""
        if isinstance(start, np.ndarray):
            tries = start[None]
        else:
            tries = rng.uniform(-start, start, (_TRIES, len(self._flat.start)))
            tries = np.where(self._flat.discrete, self._flat.start, tries)
        return next(filter(self._can_start, self._flat.wrapped(tries)), None)

    def _can_start(self, position: Floats) -> bool:
        return bool(np.isfinite([*position, *self.log_density(position[None])]).all())


class Nutpie(_PyMCEngine):
    """nutpie's NUTS, for a model whose variables are all continuous."""

    def _prepare(self, target: HasNuts) -> None:
        with quiet():
            nutpie_runs.load_nutpie()
            import pandas

            from pmbayes.backends.pymc.wrappers import compiled_for_nuts

        program = self._program
        try:
            compiled = program.once("nuts", lambda: compiled_for_nuts(program.model, program.names))
        except Exception as error:
            problem = f"{target.name} could not be compiled for NUTS: {describe(error)}"
            raise InputError(problem) from error
        # nutpie's labels are never used, and it refuses some, such as dates.
        ranges = {dim: pandas.RangeIndex(len(x)) for dim, x in (compiled.coords or {}).items()}
        self._compiled = replace(compiled.with_data(**self._data), _coords=ranges)

    def _with_gradient(self, position: Floats) -> tuple[float, Floats]:
        return self._compiled.logp_func(position)

    def _started_at(self, position: Floats) -> Any:
        return replace(self._compiled, initial_point_func=lambda _: position.copy())

    def log_density(self, points: Floats) -> Floats:
        points = points.reshape(-1, len(self._flat.start))
        with quiet():
            density = np.array([float(self._with_gradient(point)[0]) for point in points])
        return self._within_one_turn(points, density)

    def _can_start(self, position: Floats) -> bool:
        """nutpie needs a gradient that is neither infinite nor lost to underflow."""
        with quiet():
            density, gradient = self._with_gradient(position)
            return bool(np.isfinite([density, *gradient**2, *gradient**-2.0]).all())

    def run(
        self, starts: Sequence[Start], settings: Settings, seed: int, *, quick: bool = False
    ) -> list[Chain]:
        if all(start is None for start in starts):
            with quiet():
                return self._sample(self._compiled, len(starts), settings, seed)
        rng = np.random.default_rng(seed)
        positions = [self._position(start, rng) for start in starts if start is not None]
        depth = {"maxdepth": PILOT_DEPTH} if quick else {}

        def chain(position: Floats, chain_seed: int) -> list[Chain]:
            try:
                return self._sample(self._started_at(position), 1, settings, chain_seed, **depth)
            except SamplerError:  # it ran into a gradient that is not finite
                return []

        usable = [position for position in positions if position is not None]
        with quiet(), muted() if quick else nullcontext(), ThreadPoolExecutor(cores()) as pool:
            runs = pool.map(chain, usable, rng.integers(2**31, size=len(usable)).tolist())
            return [chain for run in runs for chain in run]

    def _sample(
        self, compiled: Any, chains: int, settings: Settings, seed: int, **options: Any
    ) -> list[Chain]:
        runs = nutpie_runs.sample(
            compiled, chains, settings, seed, store_unconstrained=True, **options
        )
        return list(map(self._chain, runs))

    def _chain(self, run: nutpie_runs.Run) -> Chain:
        p = np.hstack([run.column(name) for name in self._program.names]).astype(float)
        position = run.statistic("unconstrained_draw")
        position = self._flat.wrapped(position) if self._wraps_angles else position
        return run.chain(self._expand(p), position)


class _Compound(_PyMCEngine):
    """The steps that `pm.sample` would choose, driven from here so that they compile once."""

    slow = True

    def log_density(self, points: Floats) -> Floats:
        return self._within_one_turn(points, self._flat.log_density(points))

    def run(
        self, starts: Sequence[Start], settings: Settings, seed: int, *, quick: bool = False
    ) -> list[Chain]:
        rng = np.random.default_rng(seed)
        positions = [self._dispersed(rng) if x is None else self._position(x, rng) for x in starts]
        usable = [position for position in positions if position is not None]
        try:
            with quiet():
                return [self._chain(position, settings, rng) for position in usable]
        except Exception as error:
            raise SamplerError(f"PyMC could not run: {describe(error)}") from error

    def _dispersed(self, rng: np.random.Generator) -> Floats:
        """The initial point with jitter, and with discrete variables from their prior."""
        flat = self._flat
        jittered = flat.start + rng.uniform(-1, 1, len(flat.start))
        for drawn in [*self.from_prior(_TRIES, rng), flat.start]:
            position = self._position(np.where(flat.discrete, drawn, jittered), rng)
            if position is not None:
                return position
        return flat.start

    def _steps(self, target_accept: float) -> tuple[Any, Any]:
        """NUTS for the continuous variables, if there are any; and all steps together."""
        import pymc as pm
        from pymc.sampling.mcmc import assign_step_methods, instantiate_steppers

        with self._program.model as model:
            continuous = model.continuous_value_vars
            nuts = pm.NUTS(continuous, target_accept=target_accept) if continuous else None
            steps = instantiate_steppers(model, *assign_step_methods(model, nuts))
        return nuts, pm.CompoundStep(steps if isinstance(steps, list) else [steps])

    def _chain(self, position: Floats, settings: Settings, rng: np.random.Generator) -> Chain:
        flat, accept = self._flat, settings.target_accept
        nuts, steps = self._program.once(f"steps {accept}", lambda: self._steps(accept))
        start_chain(steps, rng.spawn(1)[0], settings.tune, settings.draws)
        point, positions, stats = flat.point(position), [], []
        for _ in range(_SETTLING_STEPS if nuts else 0):
            point = nuts.step(point)[0]
        for _ in range(settings.tune):
            point = steps.step(point)[0]
        steps.stop_tuning()
        for _ in range(settings.draws):
            point, reported = steps.step(point)
            positions.append(flat.joined(point))
            if nuts:  # it comes first
                stats.append([reported[0][key] for key in ("energy", "diverging", "tree_size")])
        points = flat.wrapped(np.array(positions))
        energy, diverging, sizes = np.transpose(stats or [[0, 0, 1]] * len(points))
        return Chain(
            p=self._expand(flat.constrained(points)),
            position=points,
            unconstrained=points,
            log_density=flat.log_density(points),
            energy=energy if nuts else None,
            diverging=diverging > 0,
            gradients=_PYTHON_COST * int(sizes.sum()),
        )
