"""A PyMC model as a function of one unconstrained vector, in the order of its free variables."""

from typing import Any

import numpy as np
from scipy.optimize import least_squares

from pmbayes.backends.pymc.program import Program, compiled, density_at
from pmbayes.base.arrays import Floats
from pmbayes.base.compat import quiet


class Flat:
    """Each function is compiled when it is first called.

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
        """With each angle between −π and π."""
        turns = np.where(self._angles, np.rint(vectors / (2 * np.pi)), 0)
        return vectors - 2 * np.pi * turns

    def joined(self, point: dict[str, Any]) -> Floats:
        """One of PyMC's points as a vector."""
        parts = [np.ravel(point[value.name]) for value in self._model.value_vars]
        return np.concatenate(parts).astype(float)

    def point(self, vector: Floats) -> dict[str, Any]:
        """The inverse of `joined`."""
        point, first = {}, 0
        for value in self._model.value_vars:
            like = self._start[value.name]
            point[value.name] = vector[first : first + like.size].reshape(like.shape)
            point[value.name], first = point[value.name].astype(like.dtype), first + like.size
        return point

    def of_one_vector(self, outputs: list[Any]) -> tuple[list[Any], Any]:
        """Symbolic `outputs` of the model's value variables as functions of one, and that one."""
        from pymc.pytensorf import join_nonshared_inputs

        return join_nonshared_inputs(self._start, outputs, self._model.value_vars)

    def log_density(self, vectors: Floats) -> Floats:
        """At each row, with the Jacobian."""
        model = self._model
        function = self._program.once("flat", lambda: compiled(model.value_vars, model.logp()))
        with quiet():
            return np.array([density_at(function, *self.point(row).values()) for row in vectors])

    def constrained(self, vectors: Floats) -> Floats:
        """The program's variables at each row."""

        def make() -> Any:
            model = self._model
            held = model.replace_rvs_by_values([model[name] for name in self._program.names])
            return compiled(model.value_vars, held, mode=self._mode)

        function = self._program.once("constrained", make)
        with quiet():
            rows = (function(*self.point(vector).values()) for vector in vectors)
            return np.array([np.concatenate(row, axis=None) for row in rows], dtype=float)

    def unconstrained(self, values: list[Any]) -> Floats:
        """The vector for a value of each free variable. It is not finite outside the support."""

        def make() -> Any:
            model, outputs = self._model, []
            for free in model.free_RVs:
                transform = model.rvs_to_transforms[free]
                outputs.append(transform.forward(free, *free.owner.inputs) if transform else free)
            return compiled(model.free_RVs, outputs, mode="FAST_COMPILE")

        with quiet():
            parts = self._program.once("unconstrained", make)(*values)
        return np.concatenate(parts, axis=None).astype(float)

    def reaches(self, values: list[Any]) -> bool:
        """Whether the transforms can give these values, of a program that keeps its free variables.

        An `ordered` transform, for one, narrows the support though no density says so.
        """
        vector, row = self.unconstrained(values), np.concatenate(values, axis=None)
        if not np.isfinite(vector).all() or (len(vector) == len(row) and not self._angles.any()):
            return bool(np.isfinite(vector).all())
        # These transforms take any value, and bring it back changed if it broke a constraint.
        return np.allclose(self.constrained(vector[None])[0], row, rtol=1e-6, atol=1e-7)

    def nearest(self, row: Floats, vector: Floats) -> Floats:
        """From `vector`, one at which the variables come close to the numbers in `row`."""
        known, smooth, vector = np.isfinite(row), ~self.discrete, vector.copy()

        def misses(coordinates: Floats) -> Floats:
            vector[smooth] = coordinates
            return np.nan_to_num((self.constrained(vector[None])[0] - row)[known])

        if smooth.any():
            misses(least_squares(misses, vector[smooth], max_nfev=50).x)
        return vector
