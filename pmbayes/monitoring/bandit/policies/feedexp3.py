"""FeedExp3 (Piccolboni and Schindelhauer 2001), on differences of losses."""

import math

import numpy as np

from pmbayes.base.arrays import Floats, Ints
from pmbayes.base.errors import InputError
from pmbayes.monitoring.bandit.board import ROUND, Board, pick, slice_end, step
from pmbayes.monitoring.bandit.policies.base import Generator, Policy
from pmbayes.monitoring.games import Game, Geometry
from pmbayes.monitoring.samplers.kernel import kernel


@kernel
def _play(
    board: Board,
    pareto: Ints,
    links: Floats,
    estimates: Floats,
    rate: float,
    exploration: float,
    rng: Generator,
    world: Generator,
    until: int,
) -> None:
    actions = len(board.loss)
    chance = np.empty(actions)
    while board.clock[ROUND] < until:
        least, total = estimates.min(), 0.0
        chance[:] = 0.0
        for k in range(len(pareto)):
            chance[pareto[k]] = math.exp(rate * (least - estimates[k]))
            total += chance[pareto[k]]
        for i in range(actions):
            chance[i] = (1 - exploration) * chance[i] / total + exploration / actions
        action = pick(chance, rng)
        row = step(board, action, world)
        for k in range(len(pareto)):
            estimates[k] += links[k, row] / chance[action]


class FeedExp3(Policy):
    """`links` holds, for each Pareto-optimal action, the z with Lᵢ − L_ref = Sᵀz.

    Those actions' losses are scaled to [0, 1].
    """

    def __init__(self, game: Game, *tuning: float) -> None:
        if tuning and tuning[1] > 1:
            raise InputError("feedexp3 takes a GAMMA up to 1")
        geometry = Geometry(game)
        geometry.refuse_hopeless("feedexp3")
        pareto, every = geometry.having("pareto"), range(len(game.actions))
        links = np.array([geometry.link(i, pareto[0], every) for i in pareto])
        self.pareto, self.links = np.array(pareto), links / (np.ptp(game.loss[pareto]) or 1.0)
        self._tuning = tuning

    def begin(self, horizon: int) -> None:
        actions = len(self.belief.plays)
        ratio = math.log(actions) / horizon
        self._tuning = self._tuning or (ratio**0.5, min(1.0, actions**0.5 * ratio**0.25))
        self.estimates = np.zeros(len(self.pareto))

    def warm_up(self, board: Board, world: Generator, until: int) -> None:
        before = board.sums.copy()
        super().warm_up(board, world, until)
        self.estimates += len(board.loss) * self.links @ (board.sums - before)  # each had 1/N

    def advance(self, board: Board, rng: Generator, world: Generator, until: int) -> None:
        until = slice_end(board, until, 30 * len(board.loss))
        rate, exploration = self._tuning
        _play(board, self.pareto, self.links, self.estimates, rate, exploration, rng, world, until)
