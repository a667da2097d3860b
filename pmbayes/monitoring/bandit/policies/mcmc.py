"""Thompson sampling on a Markov chain that carries on from round to round."""

import numpy as np

from pmbayes.base.arrays import Floats, Ints
from pmbayes.monitoring.bandit.board import ROUND, Board, act, slice_end
from pmbayes.monitoring.bandit.policies.base import Generator
from pmbayes.monitoring.bandit.policies.thompson import Thompson
from pmbayes.monitoring.samplers.evidence import layout
from pmbayes.monitoring.samplers.kernel import kernel
from pmbayes.monitoring.samplers.mcmc import BURN_IN, SWEEPS, Tables, draw_cost, sweep, tune


@kernel
def _play(
    board: Board,
    target: Tables,
    merged: Ints,
    p: Floats,
    sweeps: int,
    rng: Generator,
    world: Generator,
    until: int,
) -> None:
    while board.clock[ROUND] < until:
        sweep(target, rng, p, sweeps)
        action = act(board, p, rng, world)
        for row in range(board.starts[action], board.starts[action + 1]):
            if merged[row] < len(target.powers):
                target.powers[merged[row]] += board.shown[row]


class McmcThompson(Thompson):
    """Thompson sampling on one chain, which is retuned whenever the rounds grow by a quarter."""

    compiled, sweeps = True, SWEEPS

    def begin(self, horizon: int) -> None:
        self._layout = layout(self.belief.evidence().game)
        self._members = np.ascontiguousarray(self._layout.rows.T)
        self._retune_at = 0
        self._p: Floats | None = None

    def advance(self, board: Board, rng: Generator, world: Generator, until: int) -> None:
        evidence, rows, played = self.belief.evidence(), self._layout.rows, board.clock[ROUND]
        if played >= self._retune_at:
            start, directions = tune(evidence)
            self._moves, self._retune_at = directions @ rows.T, 5 + played * 5 // 4
        target = Tables(self._members, evidence.all_powers(), evidence.prior.precision, self._moves)
        if self._p is None:
            self._p = start
            sweep(target, rng, self._p, BURN_IN)
        until = slice_end(board, min(until, self._retune_at), draw_cost(rows))
        _play(board, target, self._layout.merged, self._p, self.sweeps, rng, world, until)
