"""How the points of two models correspond. Both densities are given at rows of the first."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pmbayes.base import variables
from pmbayes.base.arrays import Floats, Ints
from pmbayes.checking.equivalence.side import Side
from pmbayes.checking.equivalence.terms import Pair, Term

MASS = 15.0  # a point counts as having mass if it is within these nats of a posterior draw


class NotComparable(Exception):
    """The log densities cannot be compared. The message is a clause that says why."""


class Densities(NamedTuple):
    """Both log densities at some rows.

    Attributes
    ----------
    values : (row, side). NaN is outside the declared constraints, and −inf is otherwise rejected.
    errors : how far the method itself may have moved the difference; inf where it found none
    """

    values: Floats
    errors: Floats


@dataclass(frozen=True)
class Edge:
    """Some `values`, in words, that only the side `allowed_by` allows."""

    allowed_by: int
    values: str


class Correspondence(ABC):
    """Two models, and the `pairs` of terms that must agree at corresponding points.

    Attributes
    ----------
    method : its name in a result
    effort : the share of the usual number of points that can be afforded
    """

    method: str
    effort = 1.0

    def __init__(self, sides: tuple[Side, Side], pairs: Sequence[Pair]) -> None:
        self.sides, self.pairs = sides, list(pairs)

    @property
    def derived_pairs(self) -> list[Pair]:
        """The pairs that need not agree merely because the points correspond."""
        return [pair for pair in self.pairs if not all(term.is_free for term in pair.terms)]

    @abstractmethod
    def densities(self, rows: Floats) -> Densities:
        """Both log densities, on a scale where a higher one means more mass nearby."""

    @abstractmethod
    def across(self, side: int, rows: Floats) -> Floats:
        """For rows of this side, those of the other; NaN where there are none."""

    def check(self, side: int, draws: Floats, rows: Floats) -> dict[str, Edge]:
        """Raise `NotComparable` unless the method holds at this side's `draws` and other `rows`.

        Returns, by variable, the edges of the other's support that `densities` cannot show.
        """
        return {}


class SameVariables(Correspondence):
    """Two models whose free variables are the same, in some order."""

    method = "log densities"

    def __init__(self, sides: tuple[Side, Side], pairs: Sequence[Pair]) -> None:
        super().__init__(sides, pairs)
        free = [pair for pair in pairs if all(term.is_free for term in pair.terms)]
        self._columns = [
            np.concatenate([np.empty(0, int), *(free_columns(side, x.terms[k]) for x in free)])
            for k, side in enumerate(sides)
        ]
        self._positive = (sides[0].example_rows > 0).all(axis=0) & ~_whole(sides[0].example_rows)

    @property
    def holds(self) -> bool:
        """Whether all free scalars are paired, but for the zeros of a triangular matrix."""
        return not any(
            np.delete(side.example_rows, columns, axis=1).any() or side.model.adds_jacobians
            for side, columns in zip(self.sides, self._columns, strict=True)
        )

    def densities(self, rows: Floats) -> Densities:
        first, second = (side.model for side in self.sides)
        values = [first.density_anywhere(rows), second.density_anywhere(self.across(0, rows))]
        # A density may grow without bound toward 0, where there is little room for mass.
        room = np.log(np.abs(rows[:, self._positive]).clip(1e-300)).sum(axis=1, keepdims=True)
        return Densities(np.column_stack(values) + room, np.zeros(len(rows)))

    def across(self, side: int, rows: Floats) -> Floats:
        other = np.zeros((len(rows), self.sides[1 - side].width))
        other[:, self._columns[1 - side]] = rows[:, self._columns[side]]
        return other


def free_columns(side: Side, term: Term) -> Ints:
    """The columns of a free term in the side's rows."""
    return variables.columns(side.free, [term.variable])[term.entries.ravel()]


def _whole(rows: Floats) -> np.ndarray:
    return (rows == np.rint(rows)).all(axis=0)
