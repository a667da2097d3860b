"""Where two densities are compared: pairs of points that differ in one variable, or in all."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pmbayes.base import variables
from pmbayes.base.arrays import Floats, Ints, evenly
from pmbayes.base.variables import Variable

ALL = -1  # the `Moves.variable` of a move that changes every variable
_PATHS, _STEPS = (12, 64), 1_000  # the fewest and most paths, and the steps in all that they aim at
_SPREADS = (-10, -3, 3, 10)  # multiples of the step from the centre to the furthest draw
_FACTORS = (-1e4, -1, 10, 1e4)  # multiples of a value, to pass a wide uniform prior's bounds


class Moves(NamedTuple):
    """Rows of points, and for each move the rows of its `start` and `end`, and its `variable`."""

    points: Floats
    start: Ints
    end: Ints
    variable: Ints


class Space:
    """The free variables of both models, with the constraints that the `known` points show."""

    def __init__(self, free: Sequence[Variable], known: Floats) -> None:
        self.variables, self._known = free, known
        self.columns = [variables.columns(free, [variable]) for variable in free]
        self._integer = (known == np.rint(known)).all(axis=0)
        self._positive = (known > 0).all(axis=0)
        parts = [values for _, values in variables.split(free, known)]
        self._on_sphere = [x.ndim > 1 and np.allclose((x**2).sum(axis=-1), 1) for x in parts]
        self._constrained = [_has_equality_constraint(x) for x in parts]

    def moves(self, centre: int, near: int, rng: np.random.Generator) -> Moves:
        """Move from row `centre` to each known point. The first `near` are posterior draws.

        Some are also reached one variable at a time, and each variable is pushed beyond them.
        """
        points, known = list(self._known), self._known
        moves = [(centre, end, ALL) for end in range(len(known))]
        paths = int(np.clip(_STEPS // len(self.variables), *_PATHS))
        for goal in (*evenly(known[:near], paths // 3), *evenly(known[near:], paths - paths // 3)):
            start = centre
            for variable in rng.permutation(len(self.variables)):
                points.append(self._with(points[start], variable, goal[self.columns[variable]]))
                moves.append((start, len(points) - 1, variable))
                start = len(points) - 1
        for variable in range(len(self.variables)):
            for values in self._beyond(variable, known[centre], known[:near]):
                points.append(self._with(known[centre], variable, values))
                moves.append((centre, len(points) - 1, variable))
        return Moves(np.array(points), *np.transpose(moves))

    def between(self, start: Floats, end: Floats, shares: Floats) -> Floats:
        """Points on the way from `start` to `end`. All constraints but a norm's are convex."""
        rows = start + shares[:, None] * (end - start)
        for (variable, values), columns, on_sphere in zip(
            variables.split(self.variables, rows), self.columns, self._on_sphere, strict=True
        ):
            if on_sphere:
                unit = values / np.linalg.norm(values, axis=-1, keepdims=True)
                rows[:, columns] = unit.reshape(len(rows), variable.size)
        return np.where(self._integer, np.rint(rows), rows)

    def beside(self, point: Floats, towards: Floats, shares: Floats) -> Floats:
        """As `between`, but no positive number changes by more than that share of itself.

        Discrete variables stay as they are, so a density is smooth along these points.
        """
        step = np.where(self._integer, 0, towards - point)
        for columns in self.columns:
            positive = columns[self._positive[columns] & (point[columns] > 0)]
            step[columns] /= np.abs(step[positive] / point[positive]).max(initial=1)
        return self.between(point, point + step, shares)

    def _with(self, point: Floats, variable: int, values: Floats) -> Floats:
        changed = point.copy()
        changed[self.columns[variable]] = values
        return changed

    def _beyond(self, variable: int, centre: Floats, near: Floats) -> Iterator[Floats]:
        """Values that neither model proposed, which one of them may allow."""
        columns = self.columns[variable]
        value, draws = centre[columns], near[:, columns]
        if self._integer[columns].all():
            for extreme in (self._known[:, columns].min() - 1, self._known[:, columns].max() + 1):
                yield np.full(len(value), extreme)
        elif not self._constrained[variable]:
            furthest = draws[np.abs(draws - value).sum(axis=1).argmax()]
            yield from (value + spread * (furthest - value) for spread in _SPREADS)
            yield from (factor * value for factor in _FACTORS)


def _has_equality_constraint(values: Floats) -> bool:
    """Whether an equation binds the entries of a variable, as in a simplex or a Cholesky factor.

    Stan does not check all of those, so it would seem to allow a point that breaks one.
    """
    if values[0].size == 1:
        return False
    with np.errstate(over="ignore"):
        squares = (values**2).sum(axis=-1)
    fixed = [values, squares, *(values.sum(axis=k) for k in range(1, values.ndim))]
    if values.ndim > 2 and values.shape[-1] == values.shape[-2]:
        fixed.append(np.abs(values - values.swapaxes(-1, -2)).sum(axis=(-1, -2)))
    return any(np.isclose(x, x[0], rtol=1e-9, atol=1e-9).all(axis=0).any() for x in fixed)
