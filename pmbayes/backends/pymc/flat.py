"""A PyMC model as a function of one unconstrained vector, in the order of its free variables."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import scipy

from pmbayes.backends.pymc.program import Program, compiled, plain
from pmbayes.base import variables
from pmbayes.base.arrays import Floats, Ints
from pmbayes.base.compat import quiet
from pmbayes.base.errors import InputError
from pmbayes.base.variables import Variable
from pmbayes.checking.density import FlatDensity, Unconstrained

# A discrete variable indexes beyond an array, or a matrix has no Cholesky factor.
_CANNOT_COMPUTE = (IndexError, ValueError, ArithmeticError)


class Flat:
    """Converts between a model's variables and one vector. Each function compiles on first use.

    Attributes
    ----------
    start : the model's initial point
    discrete : which coordinates are whole numbers
    """

    def __init__(self, program: Program, mode: str | None = None) -> None:
        self._program, self._model, self._mode = program, program.model, mode
        self._start = program.once("start", lambda: self._model.initial_point(0))
        self.start = self.joined(self._start)
        model, values = self._model, self._model.value_vars
        sizes = [self._start[value.name].size for value in values]
        self.discrete = np.repeat([value in model.discrete_value_vars for value in values], sizes)
        kinds = [getattr(model.rvs_to_transforms[free], "name", "") for free in model.free_RVs]
        self._angles = np.repeat([kind == "circular" for kind in kinds], sizes)

    def wrapped(self, vectors: Floats) -> Floats:
        """`vectors` with each angle between −π and π."""
        turns = np.where(self._angles, np.rint(vectors / (2 * np.pi)), 0)
        return vectors - 2 * np.pi * turns

    def joined(self, point: dict[str, np.ndarray]) -> Floats:
        """One of PyMC's points as a vector."""
        parts = [np.ravel(point[value.name]) for value in self._model.value_vars]
        return np.concatenate(parts).astype(float)

    def point(self, vector: Floats) -> dict[str, np.ndarray]:
        """The inverse of `joined`."""
        point, first = {}, 0
        for value in self._model.value_vars:
            like = self._start[value.name]
            part = vector[first : first + like.size]
            point[value.name] = part.reshape(like.shape).astype(like.dtype)
            first += like.size
        return point

    def of_one_vector(self, outputs: list[Any]) -> tuple[list[Any], Any]:
        """Symbolic `outputs` of the value variables as functions of one vector; and that."""
        from pymc.pytensorf import join_nonshared_inputs

        return join_nonshared_inputs(self._start, outputs, self._model.value_vars)

    def log_density(self, vectors: Floats) -> Floats:
        """The log density of each row, with the Jacobian."""
        return self._at_each("flat", lambda: [self._model.logp()], vectors, -np.inf)[:, 0]

    def with_gradient(self, vectors: Floats) -> tuple[Floats, Floats]:
        """The log density of each row, and its gradient. It is always compiled to be fast."""
        function = self._program.once("with gradient", self._compiled_with_gradient)
        values, gradients = np.full(len(vectors), -np.inf), np.zeros(vectors.shape)
        with np.errstate(all="ignore"):
            for k, row in enumerate(
                np.ascontiguousarray(vectors, function.maker.inputs[0].variable.dtype)
            ):
                try:
                    values[k], gradients[k] = function(row)
                except _CANNOT_COMPUTE:
                    continue
        return np.fmax(values, -np.inf), gradients  # PyMC's samplers reject a NaN too

    def _compiled_with_gradient(self) -> Any:
        import pytensor
        import pytensor.tensor as pt
        from pymc.pytensorf import rewrite_pregrad

        model, slopes = self._model, []
        logp = rewrite_pregrad(model.logp())
        found = pytensor.grad(logp, model.continuous_value_vars, disconnected_inputs="ignore")
        by_value = dict(zip(model.continuous_value_vars, found, strict=True))
        for value in model.value_vars:
            zeros = np.zeros(self._start[value.name].size)
            slopes.append(plain(by_value[value]).ravel() if value in by_value else zeros)
        outputs, vector = self.of_one_vector([logp, pt.concatenate(slopes)])
        function = compiled([vector], outputs, trust_input=True)
        function(self.start.astype(vector.dtype))  # Numba compiles, and may warn, at the first call
        return function

    def constrained(self, vectors: Floats) -> Floats:
        """The program's variables at each row."""
        named = [self._model[name] for name in self._program.names]
        outputs = partial(self._model.replace_rvs_by_values, named)
        return self._at_each("constrained", outputs, vectors, np.nan)

    def _at_each(
        self, key: str, outputs: Callable[[], list[Any]], vectors: Floats, failed: float
    ) -> Floats:
        """Symbolic `outputs` side by side at each row, and `failed` where they give an error."""

        def make() -> tuple[Any, int]:
            import pytensor.tensor as pt

            parts, vector = self.of_one_vector([plain(output) for output in outputs()])
            joined = pt.concatenate([part.ravel().astype("float64") for part in parts])
            function = compiled([vector], joined, mode=self._mode, trust_input=True)
            return function, len(function(self.start.astype(vector.dtype)))

        function, width = self._program.once(key, make)
        table = np.full((len(vectors), width), failed)
        with quiet():
            for k, row in enumerate(np.array(vectors, function.maker.inputs[0].variable.dtype)):
                try:
                    table[k] = function(row)
                except _CANNOT_COMPUTE:
                    continue
        return table

    def unconstrained(self, values: list[np.ndarray]) -> Floats:
        """The vector for a value of each free variable. It is not finite outside the support."""

        def make() -> Any:
            model, outputs = self._model, []
            for free in model.free_RVs:
                transform = model.rvs_to_transforms[free]
                outputs.append(transform.forward(free, *free.owner.inputs) if transform else free)
            return compiled(model.free_RVs, outputs, mode="FAST_COMPILE")

        with np.errstate(all="ignore"):
            parts = self._program.once("unconstrained", make)(*values)
        return np.concatenate(parts, axis=None).astype(float)

    def from_prior(self, count: int, rng: np.random.Generator) -> list[Floats]:
        """The vectors of `count` draws from the prior, which must be at least two."""
        import pymc as pm

        with quiet():
            drawn = pm.draw(self._model.free_RVs, count, random_seed=rng, mode="FAST_COMPILE")
        return [self.unconstrained(list(values)) for values in zip(*drawn, strict=True)]

    def located(self, values: list[np.ndarray]) -> Floats:
        """As `unconstrained`, but NaN unless the transforms can give these values.

        An `ordered` transform, for one, narrows the support though no density says so. The program
        must keep its free variables first.
        """
        nowhere, row = np.full(len(self.start), np.nan), np.concatenate(values, axis=None)
        try:
            vector = self.unconstrained(values)
        except _CANNOT_COMPUTE:
            return nowhere
        if not np.isfinite(vector).all():
            return nowhere
        if len(vector) == len(row) and not self._angles.any():
            return vector
        # These transforms take any value, and bring it back changed if it broke a constraint.
        again = self.constrained(vector[None])[0, : len(row)]
        return vector if np.allclose(again, row, rtol=1e-6, atol=1e-7) else nowhere

    def nearest(self, row: Floats, vector: Floats) -> Floats:
        """Search from `vector` for one at which the variables are close to the numbers in `row`."""
        known, continuous, vector = np.isfinite(row), ~self.discrete, vector.copy()

        def residuals(coordinates: Floats) -> Floats:
            vector[continuous] = coordinates
            return np.nan_to_num((self.constrained(vector[None])[0] - row)[known])

        if continuous.any():
            residuals(scipy.optimize.least_squares(residuals, vector[continuous], max_nfev=50).x)
        return vector


class PyMCUnconstrained(Unconstrained):
    """The `Unconstrained` form of a `flat` that holds the `free` variables first."""

    def __init__(self, flat: Flat, free: Sequence[Variable]) -> None:
        self._flat, self._free = flat, free
        self.dim, self.discrete = len(flat.start), flat.discrete

    def log_density(self, points: Floats) -> Floats:
        return np.fmax(self._flat.log_density(points), -np.inf)

    def with_gradient(self, points: Floats) -> tuple[Floats, Floats]:
        return self._flat.with_gradient(points)

    def constrain(self, points: Floats, columns: Ints | None = None) -> Floats:
        rows = self._flat.constrained(points)
        return rows if columns is None else rows[:, columns]

    def unconstrain(self, rows: Floats) -> Floats:
        points = np.full((len(rows), self.dim), np.nan)
        parts = [values for _, values in variables.split(self._free, rows)]
        for k in np.flatnonzero(np.isfinite(rows).all(axis=1)):
            points[k] = self._flat.located([part[k] for part in parts])
        return points


class PyMCDensity(FlatDensity):
    """The model's log density of that vector. It follows later changes of the `pm.Data`."""

    point_cost, start_cost = 5.0, 50.0

    def __init__(self, program: Program, kept: Sequence[Variable]) -> None:
        if discrete := program.model.discrete_value_vars:
            raise InputError(
                f"an unconstrained density cannot have the discrete variable {discrete[0].name}"
            )
        self._flat, self._variables = Flat(program), kept
        self.dim = len(self._flat.start)

    def _evaluate(self, rows: Floats, *, gradient: bool) -> tuple[Floats, Any]:
        return self._flat.with_gradient(rows)

    def _proposed(self, rng: np.random.Generator) -> Floats:
        return self._flat.start + rng.uniform(-1, 1, self.dim)  # as `pm.sample` jitters

    def _constrained(self, rows: Floats) -> Floats:
        return self._flat.constrained(rows)

    def _unconstrained(self, p: Floats) -> Floats:
        parts = [values for _, values in variables.split(variables.free(self._variables), p)]
        return np.array([self._flat.unconstrained(list(x)) for x in zip(*parts, strict=True)])
