"""Some quantities of a model as a function of its unconstrained point, with Jacobian and inverse.

Only values are used, as Stan gives no derivatives of its transformed parameters.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pmbayes.base import variables
from pmbayes.base.arrays import Bools, Floats, Ints
from pmbayes.checking.equivalence.side import Side
from pmbayes.checking.equivalence.terms import Term

_STEP = 1e-4  # of a difference quotient: truncation then errs by 1e-9, and rounding by 1e-12
_EPSILON = np.finfo(float).eps
_BATCH_VALUES = 2_000_000  # in the Jacobians that are held at once
_JACOBIANS, _BRIEF = 15, 3  # the most that one solution takes, and a brief one
_STEPS = 8  # with each Jacobian
_DAMPINGS = (1.0, 0.3, 0.1, 1e-2, 1e-3, 1e-4)  # shares of a step that are tried in turn
_CONVERGED, _SOLVED = 1e-13, 1e-9  # relative residuals: to stop at, and to accept
_NULL = 1e-6  # a singular value of a Jacobian with unit rows that counts as 0


class Slopes(NamedTuple):
    """Jacobians (point, quantity, coordinate), and the size of two errors in each entry."""

    jacobian: Floats
    rounding: Floats
    curvature: Floats  # the forward difference quotient less the backward one


class QuantityMap:
    """The `terms` of one model side by side, or those of them that are `kept`.

    The `logged` are taken on the log scale, where most transforms are linear and so quick to solve.
    """

    def __init__(
        self,
        side: Side,
        terms: Sequence[Term],
        kept: Bools | None = None,
        logged: Bools | None = None,
    ) -> None:
        self._form, self._terms, self._kept, self._logged = side.fast_form, terms, kept, logged
        self._variables = [x for x in side.held if any(term.variable == x for term in terms)]
        self._columns = variables.columns(side.held, self._variables)
        self._scale = np.nanstd(self.of_values(side.examples), axis=0)

    def __call__(self, points: Floats) -> Floats:
        rows = self._form.constrain(points.reshape(-1, self._form.dim), self._columns)
        parts = variables.split(self._variables, rows)
        values = self.of_values({x.name: part.reshape(len(rows), x.size) for x, part in parts})
        return values.reshape(*points.shape[:-1], values.shape[-1])

    def of_values(self, values: dict[str, Floats]) -> Floats:
        """The map's columns, from variables as `Side.values` gives them."""
        columns = np.hstack([term.of(values) for term in self._terms])
        if self._logged is not None:
            columns[:, self._logged] = np.log(columns[:, self._logged])
        return columns if self._kept is None else columns[:, self._kept]

    def batches(self, count: int) -> Iterator[slice]:
        """Slices of so many points, whose Jacobians fit in memory together."""
        size = max(_BATCH_VALUES // (self._form.dim * max(len(self._columns), 1)), 1)
        return (slice(first, first + size) for first in range(0, count, size))

    def slopes(self, points: Floats, values: Floats) -> Slopes:
        """The Jacobians by central differences, at `points` where the map has these `values`."""
        forward, backward = (self._quotients(points, values, sign) for sign in (1, -1))
        rounding = (
            _EPSILON * (np.abs(values) + self._scale)[..., None] / self._steps(points)[:, None]
        )
        return Slopes((forward + backward) / 2, rounding, np.abs(forward - backward))

    def solve(
        self,
        targets: Floats,
        starts: Floats,
        *,
        onto_many: bool = False,
        brief: Bools | None = None,
    ) -> Floats:
        """For each target, a point at which the map gives it; NaN if none was found.

        With `onto_many`, the map need not determine the point, and one near the start is taken.
        Less is spent on the targets that are marked as `brief`.
        """
        points, budgets = starts.copy(), np.full(len(starts), _JACOBIANS)
        if brief is not None:
            budgets[brief] = _BRIEF
        for batch in self.batches(len(points)):
            points[batch] = self._newton(targets[batch], points[batch], budgets[batch], onto_many)
        return points

    def left_inverse(self, jacobian: Floats, values: Floats, ridge: float = 1e-14) -> Floats:
        """Least squares with each quantity scaled by its gradient, as a matrix for each point."""
        lengths = np.linalg.norm(jacobian, axis=-1) + _SOLVED * (np.abs(values) + self._scale)
        weights = np.nan_to_num(1 / lengths, posinf=0)[..., None]
        scaled = np.nan_to_num(weights * jacobian, posinf=0, neginf=0)
        normal = scaled.mT @ scaled + ridge * np.eye(self._form.dim)
        return np.linalg.solve(normal, (weights * scaled).mT)

    def _newton(self, targets: Floats, points: Floats, budgets: Ints, onto_many: bool) -> Floats:
        values, size = self(points), np.abs(targets) + self._scale
        active = np.isfinite(values - targets).all(axis=1)
        for spent in range(_JACOBIANS):
            active &= (spent < budgets) & (np.abs(values - targets) > _CONVERGED * size).any(axis=1)
            if not len(rows := np.flatnonzero(active)):
                break
            if onto_many:  # one-sided differences would blur which directions change nothing
                jacobian = self.slopes(points[rows], values[rows]).jacobian
            else:
                jacobian = self._quotients(points[rows], values[rows], 1)
            inverse = self.left_inverse(jacobian, values[rows], 1e-10 if onto_many else 1e-14)
            for step in range(_STEPS):
                moved = self._damped_step(inverse, targets, points, values, rows)
                if not step:
                    active[rows[~moved]] = False
                far = (np.abs(values - targets) > _CONVERGED * size).any(axis=1)[rows]
                rows, inverse = rows[moved & far], inverse[moved & far]
        solved = (np.abs(values - targets) <= _SOLVED * size).all(axis=1)
        return np.where(solved[:, None], points, np.nan)

    def _damped_step(
        self, inverse: Floats, targets: Floats, points: Floats, values: Floats, rows: Ints
    ) -> Bools:
        """Move these `rows` of `points` and `values` in place, and say which of them moved.

        A step is taken if the next one would be shorter, which does not depend on the quantities'
        scales (Deuflhard's natural monotonicity test).
        """
        steps, waiting = times(inverse, targets[rows] - values[rows]), np.ones(len(rows), bool)
        for damping in _DAMPINGS:
            if not waiting.any():
                break
            trying = rows[waiting]
            there = self(moved := points[trying] + damping * steps[waiting])
            following = np.linalg.norm(times(inverse[waiting], targets[trying] - there), axis=1)
            shorter = following < (1 - damping / 4) * np.linalg.norm(steps[waiting], axis=1)
            points[trying[shorter]], values[trying[shorter]] = moved[shorter], there[shorter]
            waiting[waiting] = ~shorter
        return ~waiting

    def _quotients(self, points: Floats, values: Floats, sign: int) -> Floats:
        steps = sign * self._steps(points)
        moved = self(points[:, None] + steps[..., None] * np.eye(self._form.dim))
        return ((moved - values[:, None]) / steps[..., None]).mT

    def _steps(self, points: Floats) -> Floats:
        """A step for each coordinate, which a float can add to it exactly."""
        steps = np.where(self._form.discrete, 1, _STEP * (1 + np.abs(points) / 100))
        return (points + steps) - points


def times(matrices: Floats, vectors: Floats) -> Floats:
    """Each matrix times its vector."""
    return (matrices @ vectors[..., None])[..., 0]


class Span:
    """The directions in which some terms of a model change, at one arbitrary point."""

    def __init__(self, side: Side) -> None:
        self._side = side
        computed = np.isfinite(np.hstack(list(side.examples.values()))).all(axis=1)
        self._point = side.form.unconstrain(side.example_rows[[computed.argmax()]])
        self._gradients: dict[tuple[str, bytes], Floats] = {}

    def added_by(self, term: Term, basis: Floats) -> Floats:
        """Orthonormal rows for the directions that change `term`, and are not in `basis`."""
        gradients = self.gradients(term)
        _, sizes, directions = np.linalg.svd(gradients - gradients @ basis.T @ basis, False)
        return directions[sizes > _NULL]

    def gradients(self, term: Term) -> Floats:
        """The gradient of each entry that is not constant, with length 1."""
        key = term.label, term.entries.tobytes()
        if key not in self._gradients:
            function = QuantityMap(self._side, [term])
            values = function(self._point)
            (jacobian,) = np.nan_to_num(function.slopes(self._point, values).jacobian)
            lengths = np.linalg.norm(jacobian, axis=1)
            varies = lengths > _SOLVED * np.abs(values[0])
            self._gradients[key] = jacobian[varies] / lengths[varies, None]
        return self._gradients[key]
