"""Zimmert and Lattimore's (2019) Thompson sampling, as §4 of the TSPM paper describes it.

It plays each action with its chance of having the least total loss over all T rounds.
"""

import numpy as np

from pmbayes.base.arrays import Floats
from pmbayes.monitoring.bandit.board import ROUND, Board, best_action, only, pick
from pmbayes.monitoring.bandit.policies.base import Generator
from pmbayes.monitoring.bandit.policies.particles import REPLANS, Particles, Reweighting, follow
from pmbayes.monitoring.samplers.kernel import kernel


@kernel
def outcomes(p: Floats, signal: Floats, seen: Floats, left: int, rng: Generator) -> Floats:
    """A draw of each outcome's count, given p, how often each row was `seen`, and rounds `left`."""
    counts = np.zeros(len(p))
    for row in range(len(seen) + 1):
        rounds, chances = (int(seen[row]), signal[row] * p) if row < len(seen) else (left, p)
        for outcome, mass in enumerate(np.cumsum(chances[::-1])[::-1]):
            if rounds and chances[outcome]:
                drawn = rng.binomial(rounds, chances[outcome] / mass)
                counts[outcome], rounds = counts[outcome] + drawn, rounds - drawn
    return counts


@kernel
def _play(
    board: Board,
    pool: Particles,
    run: tuple[Floats, int],
    rng: Generator,
    world: Generator,
    end: int,
) -> bool:
    before, horizon = run
    for played in range(board.clock[ROUND], end):
        draw = pool.p[:, pick(pool.weights, rng)]
        p = np.maximum(draw, 1e-100)  # a user's draw may be off the simplex
        counts = outcomes(p, board.signal, board.sums - before, horizon - played, rng)
        mixture = only(best_action(board.loss, counts, rng), len(board.loss))
        if not follow(board, pool, mixture, REPLANS, rng, world, played + 1):
            return False
    return True


class Hindsight(Reweighting):
    """Data from before the run inform p, but are none of its rounds."""

    thompson = True

    def begin(self, horizon: int) -> None:
        super().begin(horizon)
        self._before = self.belief.sums.copy()

    def play(
        self, board: Board, pool: Particles, rng: Generator, world: Generator, end: int
    ) -> bool:
        return _play(board, pool, (self._before, self.horizon), rng, world, end)
