"""Thompson sampling on a Markov chain that carries on from round to round."""

import numpy as np

from pmbayes.arrays import Floats, Ints
from pmbayes.bandit.trial import ROUND, Board, Player, Trial, act
from pmbayes.games import Game
from pmbayes.samplers.evidence import Evidence, layout
from pmbayes.samplers.kernel import kernel
from pmbayes.samplers.mcmc import BURN_IN, SWEEPS, draw_cost, sweep, tune
from pmbayes.samplers.rejection import slice_size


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


class McmcPlayer(Player):
    """The directions are tuned again each time that the rounds have grown by a quarter."""

    sweeps = SWEEPS

    def __init__(self, trial: Trial) -> None:
        super().__init__(trial)
        assert isinstance(trial.game, Game)
        self._game, self._layout = trial.game, layout(trial.game)
        self._members = np.ascontiguousarray(self._layout.rows.T)
        self._retune_at = 0

    def advance(self, until: int) -> None:
        trial, rows = self.trial, self._layout.rows
        evidence = Evidence(self._game, self.board.sums, trial.prior)
        target = self._members, evidence.all_powers(), trial.prior.precision
        if trial.round >= self._retune_at:
            start, directions = tune(evidence)
            self._moves = directions @ rows.T
            if self._retune_at == 0:
                self._p = start
                sweep(*target, self._moves, trial.rng, self._p, BURN_IN)
            self._retune_at = 5 + trial.round * 5 // 4
        until = min(until, self._retune_at, trial.round + slice_size(draw_cost(rows)))
        chain = (*target, self._moves, self._layout.merged, self._p, self.sweeps)
        _play(self.board, *chain, trial.rng, trial.world, until)
