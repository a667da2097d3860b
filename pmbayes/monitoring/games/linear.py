"""The linear setting of the paper's Section 4."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pmbayes.base import limits
from pmbayes.base.arrays import frozen
from pmbayes.base.errors import InputError
from pmbayes.monitoring.games.decision import Decision, numbers


class LinearGame(Decision):
    """A game over any p in R^M: action i costs `loss[i] @ p` and shows `signals[i] @ p` + noise.

    The noise is standard normal, and independent in each row of the signal matrix.

    Parameters
    ----------
    loss : (N, M) matrix
    signals : N real matrices of M columns
        The paper's S. They may differ in their number of rows.

    Attributes
    ----------
    signal : (C, M) array
        The rows of all signal matrices.
    pairs : (C, 2) int array
        The action of each row, and its index in that action's matrix.
    """

    def __init__(
        self,
        loss: ArrayLike,
        signals: Sequence[ArrayLike],
        *,
        actions: Iterable[object] | None = None,
        outcomes: Iterable[object] | None = None,
        name: str = "linear game",
    ) -> None:
        super().__init__(loss, actions, outcomes, name)
        size = len(self.outcomes)
        matrices = [np.atleast_2d(numbers("signals", matrix)) for matrix in signals]
        if len(matrices) != len(self.actions) or any(
            matrix.shape[1:] != (size,) or len(matrix) == 0 for matrix in matrices
        ):
            raise InputError(f"signals must be {len(self.actions)} matrices of {size} columns")
        limits.whole(
            "signal rows times outcomes", sum(map(len, matrices)) * size, 1, limits.SIGNAL_ENTRIES
        )
        self.signal = frozen(np.vstack(matrices))
        self.pairs = frozen(
            np.array([(i, row) for i, matrix in enumerate(matrices) for row in range(len(matrix))])
        )

    def to_dict(self) -> dict[str, Any]:
        """The game as plain lists, under the names of this class's arguments."""
        return {
            "name": self.name,
            "actions": list(self.actions),
            "outcomes": list(self.outcomes),
            "loss": self.loss.tolist(),
            "signals": [
                self.signal[self.pairs[:, 0] == i].tolist() for i in range(len(self.actions))
            ],
        }
