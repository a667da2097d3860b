"""PM-DMED (Komiyama, Honda and Nakagawa 2015): explore just as much as the lower bound asks."""

import math

import numpy as np

from pmbayes.base.arrays import Floats
from pmbayes.monitoring.bandit.board import ROUND, Board, slice_end, step
from pmbayes.monitoring.bandit.policies.base import Generator, Policy
from pmbayes.monitoring.games import Game, Geometry
from pmbayes.monitoring.games.lower_bound import Rivals
from pmbayes.monitoring.samplers.centre import likeliest
from pmbayes.monitoring.samplers.kernel import leaf

_GROWTH = 1.3  # of any action's plays, at which p is estimated again
_TOLERANCE = 0.1  # of the rates
_SMOOTHING = 0.05  # counts of each outcome, which keep the estimate unique and inside the simplex


@leaf
def _play(
    board: Board, best: int, rates: Floats, stale: Floats, turn: int, world: Generator, until: int
) -> int:
    """Go round the actions, and play the best and those that lag. Returns whose turn is next."""
    while board.clock[ROUND] < until:
        action, turn = turn, (turn + 1) % len(rates)
        log_time = math.log(board.clock[ROUND] + 2)
        if action == best or board.plays[action] < max(log_time**0.5, rates[action] * log_time):
            step(board, action, world)
            if board.plays[action] >= stale[action]:
                break
    return turn


class Dmed(Policy):
    """PM-DMED, for any game that is not hopeless."""

    compiled = False  # its time goes to the lower bound, in NumPy

    def __init__(self, game: Game) -> None:
        Geometry(game).refuse_hopeless("pm-dmed")
        self._game = game

    def begin(self, horizon: int) -> None:
        self._turn, self._expires, self._stale = 0, 0, np.zeros(len(self.belief.plays))

    def advance(self, board: Board, rng: Generator, world: Generator, until: int) -> None:
        played = int(board.clock[ROUND])
        if played >= self._expires or (board.plays >= self._stale).any():
            self._plan(board.plays, played)
        until = slice_end(board, min(until, self._expires), 20 * len(board.loss))
        self._turn = _play(board, self._best, self._rates, self._stale, self._turn, world, until)

    def _plan(self, plays: Floats, played: int) -> None:
        evidence = self.belief.evidence()
        p = likeliest(evidence.game.signal, evidence.pair_counts, _SMOOTHING)
        gaps = self._game.gaps(p)
        self._best, self._stale, self._expires = int(gaps.argmin()), _GROWTH * plays + 2, 2**62
        # Of actions that tie, all but the first are made slightly worse. Duplicates always tie.
        loss = self._game.loss.copy()
        loss[np.flatnonzero(gaps == 0)[1:]] += 1e-3 * np.ptp(loss[gaps == 0]) or 1.0
        game = self._game if (gaps == 0).sum() == 1 else Game(loss, self._game.feedback.tolist())
        rivals = Rivals(game, p)
        known = (rivals.closest(plays, _TOLERANCE) @ plays).min(initial=40)
        if known > math.log(played + 2):  # all rivals are ruled out, until ln t reaches that
            self._rates, self._expires = np.zeros_like(plays), int(math.exp(known)) + 1
        else:
            self._rates = rivals.rates(_TOLERANCE)
