"""What every game has, whatever it shows: named actions and outcomes, and a loss matrix."""

from collections.abc import Iterable, Sized
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from pmbayes.base import limits
from pmbayes.base.arrays import Floats, frozen
from pmbayes.base.errors import InputError
from pmbayes.base.names import distinct, label

TIE = 1e-13  # two expected losses this close, relative to their own terms, differ only by rounding


class Decision:
    """The base of `Game` and `LinearGame`.

    Attributes
    ----------
    loss : (N, M) array
        The paper's L: the loss of each action under each outcome.
    """

    def __init__(
        self,
        loss: ArrayLike,
        actions: Iterable[object] | None,
        outcomes: Iterable[object] | None,
        name: str,
    ) -> None:
        self.loss = frozen(numbers("loss", rectangle("loss", loss)))
        self.actions = distinct("actions", actions, self.loss.shape[0])
        self.outcomes = distinct("outcomes", outcomes, self.loss.shape[1])
        self.name = label(name)
        self.source = ""
        self.default_truth: tuple[float, ...] | None = None

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__} {self.name!r}: "
            f"{len(self.actions)} actions, {len(self.outcomes)} outcomes>"
        )

    @property
    def playable(self) -> Self:
        """The game that a policy plays. A `Game` leaves out its `past` actions."""
        return self

    @property
    def tie(self) -> float:
        """A difference in loss that is mere rounding, on the scale of the safest action."""
        return TIE * float(relative_loss(self.loss).max(axis=1).min())

    def expected_loss(self, p: ArrayLike) -> Floats:
        """Each action's expected loss, along the last axis."""
        return np.asarray(p, dtype=float) @ self.loss.T

    def best(self, p: ArrayLike) -> Floats:
        """For each p, 1 for the best action and 0 for the rest. Ties are split evenly."""
        tied = self.gaps(p) == 0
        return tied / tied.sum(axis=-1, keepdims=True)

    def prob_best(self, draws: ArrayLike) -> Floats:
        """Each action's chance of being best over `draws`, of shape (..., M)."""
        flat = np.asarray(draws).reshape(-1, len(self.outcomes))
        blocks = np.array_split(flat, 1 + len(flat) // 20_000)
        return np.sum([self.best(block).sum(axis=0) for block in blocks], axis=0) / len(flat)

    def gaps(self, truth: ArrayLike) -> Floats:
        """The paper's Δ: each action's expected loss above the best one's."""
        p, above = np.asarray(truth, dtype=float), relative_loss(self.loss)
        rounding = TIE * above + np.where(above > 0, 2 * np.spacing(np.abs(self.loss)), 0.0)
        losses, slack = p @ above.T, np.abs(p) @ rounding.T
        best = losses.argmin(axis=-1, keepdims=True)
        gaps = losses - np.take_along_axis(losses, best, -1)
        return np.where(gaps > slack + np.take_along_axis(slack, best, -1), gaps, 0.0)

    def check_truth(self, truth: ArrayLike | None) -> Floats:
        """`truth` as one finite number an outcome; the game's own if it is None."""
        if truth is None and self.default_truth is None:
            raise InputError(
                f"{self.name} has no default truth; give one value for each of its "
                f"{len(self.outcomes)} outcomes (--truth P1,P2,...)"
            )
        values = numbers("truth", self.default_truth if truth is None else truth)
        if values.shape != (len(self.outcomes),):
            raise InputError(
                f"truth has {values.size} values, but the game has {len(self.outcomes)} outcomes"
            )
        return values


def relative_loss(loss: Floats) -> Floats:
    """Each loss above the least under its outcome. It ranks actions alike, and keeps its digits."""
    return loss - loss.min(axis=0)


def rectangle(name: str, matrix: Any) -> Any:
    """`matrix`, if it is a list of equally long rows within the size limits."""
    if hasattr(matrix, "to_numpy"):
        matrix = matrix.to_numpy()
    if not _is_list(matrix) or len(matrix) == 0 or not all(_is_list(row) for row in matrix):
        raise InputError(f"{name} must be a matrix: one row an action, one column an outcome")
    limits.whole("the number of actions", len(matrix), 1, limits.ACTIONS)
    for index, row in enumerate(matrix):
        if len(row) != len(matrix[0]):
            raise InputError(
                f"{name} is ragged: row {index + 1} has {len(row)} entries "
                f"and row 1 has {len(matrix[0])}"
            )
    limits.whole("the number of outcomes", len(matrix[0]), 2, limits.OUTCOMES)
    return matrix


def numbers(name: str, values: Any) -> Floats:
    """A fresh float array of `values`, all finite."""
    try:
        array = np.array(values, dtype=float, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(
            f"{name} must hold numbers only, in rows of one length ({error})"
        ) from None
    bad = np.argwhere(~(np.abs(np.atleast_1d(array)) <= limits.LOSS))
    if len(bad):
        position = ", ".join(str(index + 1) for index in bad[0])
        raise InputError(
            f"{name} has {np.atleast_1d(array)[tuple(bad[0])]} at position {position}; "
            f"entries must be finite and within ±{limits.LOSS:g}"
        )
    return array


def _is_list(value: object) -> bool:
    return (
        isinstance(value, Sized)
        and not isinstance(value, str | dict)
        and (getattr(value, "ndim", 1) > 0)
    )
