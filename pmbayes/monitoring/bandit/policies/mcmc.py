"""Thompson sampling on a Markov chain that carries on from round to round."""

import numpy as np

from pmbayes.base.arrays import Floats, Ints
from pmbayes.monitoring.bandit.board import ROUND, Board, act
from pmbayes.monitoring.bandit.policies.base import Generator
from pmbayes.monitoring.bandit.policies.thompson import Thompson
from pmbayes.monitoring.samplers.evidence import layout
from pmbayes.monitoring.samplers.kernel import kernel
from pmbayes.monitoring.samplers.mcmc import BURN_IN, SWEEPS, draw_cost, sweep, tune
from pmbayes.monitoring.samplers.rejection import slice_size


@kernel
def _play(
    board: Board,
    members: Floats,
    powers: Floats,
    precision: float,
    moves: Floats,
    merged: Ints,
    p: Floats,
    sweeps: int,
    rng: np.random.Generator,
    world: np.random.Generator,
    until: int,
) -> None:
    while board.clock[ROUND] < until:
        sweep(members, powers, precision, moves, rng, p, sweeps)
        action = act(board, p, rng, world)
        for row in range(board.starts[action], board.starts[action + 1]):
            if merged[row] < len(powers):
                powers[merged[row]] += board.shown[row]


class McmcThompson(Thompson):
    """Thompson sampling on one chain, which is retuned whenever the rounds grow by a quarter."""

    compiled, sweeps = True, SWEEPS

    def begin(self, horizon: int) -> None:
        self._layout = layout(self.belief.evidence().game)
        self._members = np.ascontiguousarray(self._layout.rows.T)
        self._retune_at = 0

    def advance(self, board: Board, rng: Generator, world: Generator, until: int) -> None:
        evidence, rows, played = self.belief.evidence(), self._layout.rows, board.clock[ROUND]
        target = self._members, evidence.all_powers(), evidence.prior.precision
        if played >= self._retune_at:
            start, directions = tune(evidence)
            self._moves = directions @ rows.T
            if self._retune_at == 0:
                self._p = start
                sweep(*target, self._moves, rng, self._p, BURN_IN)
            self._retune_at = 5 + played * 5 // 4
        until = min(until, self._retune_at, played + slice_size(draw_cost(rows)))
        chain = (*target, self._moves, self._layout.merged, self._p, self.sweeps)
        _play(board, *chain, rng, world, until)
