"""Thompson sampling on any sampler. The built-in samplers have compiled loops of their own."""

from pmbayes.monitoring.bandit.board import OUTSIDE, Board, act, best_action
from pmbayes.monitoring.bandit.policies.base import Generator, Policy
from pmbayes.monitoring.games import relative_loss
from pmbayes.monitoring.posteriors import on_simplex


class Thompson(Policy):
    """Play what is best under one draw. One off the simplex is played as it is, and counted."""

    thompson, compiled = True, False

    def choose(self, rng: Generator, count: int) -> list[int]:
        loss = relative_loss(self.belief.game.loss)
        return [best_action(loss, p, rng) for p in self.belief.draws(count, rng)]

    def advance(self, board: Board, rng: Generator, world: Generator, until: int) -> None:
        (p,) = self.belief.draws(1, rng)
        board.totals[OUTSIDE] += not (board.linear or on_simplex(p))
        act(board, p, rng, world)
