"""Thompson sampling on an untruncated Gaussian: BPM-TS, and TSPM-Gaussian in a linear game."""

import numpy as np

from pmbayes.base.arrays import Floats
from pmbayes.base.errors import SamplerError
from pmbayes.monitoring.bandit.belief import Belief
from pmbayes.monitoring.bandit.board import ROUND, Board, absorb, act, slice_end
from pmbayes.monitoring.bandit.policies.base import Generator, Policy
from pmbayes.monitoring.games import Game
from pmbayes.monitoring.samplers.kernel import kernel
from pmbayes.monitoring.samplers.normal import fill
from pmbayes.monitoring.samplers.tspm import SINGULAR


@kernel
def _play(
    board: Board,
    weights: Floats,
    precision: Floats,
    shift: Floats,
    rng: Generator,
    world: Generator,
    until: int,
) -> bool:
    out = np.empty((1, len(shift)))
    while board.clock[ROUND] < until:
        if not fill(precision, shift, rng, out):
            return False
        absorb(board, act(board, out[0], rng, world), weights, precision, shift)
    return True


class NormalThompson(Policy):
    """Thompson sampling under the prior N(`mean`, I/`precision`), with weighted signal rows."""

    thompson = True

    def __init__(self, weights: Floats, mean: float, precision: float) -> None:
        self._weights, self._mean, self._precision = weights, mean, precision

    def natural_parameters(self, belief: Belief) -> tuple[Floats, Floats]:
        """The Gaussian's precision, and that times its mean."""
        precision, shift = belief.natural_parameters(self._weights, self._precision)
        return precision, shift + self._precision * self._mean

    def advance(self, board: Board, rng: Generator, world: Generator, until: int) -> None:
        precision, shift = self.natural_parameters(self.belief)
        until = slice_end(board, until, 100 + len(shift) ** 3 / 3)
        if not _play(board, self._weights, precision, shift, rng, world, until):
            raise SamplerError(SINGULAR)


def bpm_ts(game: Game, variance: float = 1.0) -> NormalThompson:
    """BPM-TS (Appendix D). Without its empty rows SSᵀ is diagonal, and holds each row's size."""
    return NormalThompson(1 / game.signal.sum(axis=1), 1 / len(game.outcomes), 1 / variance)
