"""Random play: the baseline that learns nothing."""

from pmbayes.monitoring.bandit.board import ROUND, Board, slice_end, step
from pmbayes.monitoring.bandit.policies.base import Generator, Policy
from pmbayes.monitoring.samplers.kernel import leaf


@leaf
def _play(board: Board, rng: Generator, world: Generator, until: int) -> None:
    while board.clock[ROUND] < until:
        step(board, int(len(board.loss) * rng.random()), world)


class Uniform(Policy):
    """Plays every action with the same chance."""

    def advance(self, board: Board, rng: Generator, world: Generator, until: int) -> None:
        _play(board, rng, world, slice_end(board, until, 50))
