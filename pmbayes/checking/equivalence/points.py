"""Where two densities are compared: pairs of points that differ in one variable, or in all."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pmbayes.base import variables
from pmbayes.base.arrays import Floats, Ints, evenly
from pmbayes.base.variables import Variable

ALL = -1  # the `Moves.variable` of a move that changes every variable
_PATHS, _STEPS = (12, 64), 600  # the fewest and most paths, and the steps in all that they aim at
_SINGLE_MOVES = 200  # of one variable, to a likely value or to one of the models' constants
_OFFSET = 1e-9  # from a constant, which may be a bound that only one model includes
_SPREADS = (-10, -3, 3, 10)  # multiples of the step from the centre to the furthest draw
_FACTORS = (-1e4, -1, 10, 1e4)  # multiples of a value, to pass a wide uniform prior's bounds


class Moves(NamedTuple):
    """Rows of points, and for each move the rows of its `start` and `end`, and its `variable`."""

    points: Floats
    start: Ints
    end: Ints
    variable: Ints


class Space:
    """The free variables of a model, with the constraints that the `known` points show."""

    def __init__(self, free: Sequence[Variable], known: Floats) -> None:
        self.variables, self._known = free, known
        self.columns = [variables.columns(free, [variable]) for variable in free]
        self._integer = (known == np.rint(known)).all(axis=0)
        self._positive = (known > 0).all(axis=0)
        parts = [values for _, values in variables.split(free, known)]
        self._on_sphere = [x.ndim > 1 and np.allclose((x**2).sum(axis=-1), 1) for x in parts]
        self._constrained = [_has_equality_constraint(x) for x in parts]

    def moves(
        self,
        centre: int,
        counts: tuple[int, int],
        constants: Floats,
        effort: float,
        rng: np.random.Generator,
    ) -> Moves:
        """Move from row `centre` to each known point, of which `counts` are near and likely.

        Some are also reached one variable at a time. Each variable is also moved alone: beyond the
        near draws, to likely values, and to the `constants`. `effort` scales the number of moves.
        """
        points, known = list(self._known), self._known
        near, likely, _ = np.split(known, np.cumsum(counts))
        moves = [(centre, end, ALL) for end in range(len(known))]

        def move(start: int, variable: int, values: Floats) -> int:
            points.append(self._with(points[start], variable, values))
            moves.append((start, len(points) - 1, variable))
            return len(points) - 1

        paths = max(round(effort * np.clip(_STEPS / len(self.variables), *_PATHS)), 4)
        for goal in (*evenly(near, paths // 3 + 1), *evenly(known[len(near) :], paths * 2 // 3)):
            start = centre
            for variable in rng.permutation(len(self.variables)):
                start = move(start, variable, goal[self.columns[variable]])
        singles = max(round(effort * _SINGLE_MOVES / len(self.variables)), 4)
        for variable, columns in enumerate(self.columns):
            for values in (
                *self._beyond(variable, known[centre], near),
                *evenly(likely[:, columns], singles),
                *self._at_constants(variable, evenly(constants, max(2 * singles, 16)), rng),
            ):
                move(centre, variable, values)
        return Moves(np.array(points), *np.transpose(moves))

    def pushed(self, near: Floats) -> Floats:
        """The first of the posterior draws `near`, with one variable at a time far beyond them."""
        rows = [
            self._with(near[0], variable, values)
            for variable in range(len(self.variables))
            for values in self._beyond(variable, near[0], near)
        ]
        return np.reshape(rows, (-1, near.shape[1]))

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

    def _at_constants(self, variable: int, constants: Floats, rng: np.random.Generator) -> Floats:
        """Values with every entry just beside a constant, where a narrow spike may be."""
        columns = self.columns[variable]
        if self._constrained[variable] or self._integer[columns].any():
            return np.empty((0, len(columns)))
        offsets = _OFFSET * np.sort(rng.uniform(0.5, 1, len(columns)))
        return constants[:, None] + offsets * (1 + np.abs(constants[:, None]))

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
