"""Policies that act on many draws, which they reweight by each round's feedback until stale."""

from typing import NamedTuple

import numpy as np

from pmbayes.base.arrays import Floats, Ints
from pmbayes.monitoring.bandit.board import OUTSIDE, ROUND, Board, pick, slice_end, step
from pmbayes.monitoring.bandit.policies.base import Generator, Policy
from pmbayes.monitoring.games import Game, relative_loss
from pmbayes.monitoring.posteriors import on_simplex
from pmbayes.monitoring.samplers.kernel import kernel, leaf, summing
from pmbayes.monitoring.samplers.tspm import row_starts

_LIFE = 10  # a set of draws serves for a tenth of the observations so far, or 20 rounds
REPLANS = 64  # for `follow`, where a policy has no reason for another number


class Particles(NamedTuple):
    """Weighted posterior draws, sorted by their best action. Draws run along the last axis."""

    starts: Ints  # of each action's rows of `chances`
    bounds: Ints  # of the draws under which each action is best
    p: Floats
    chances: Floats  # of each row of the signal
    regrets: Floats  # of each action
    weights: Floats  # they sum to 1


@summing
def weighted(weights: Floats, values: Floats) -> float:
    """Σ weights · values."""
    total = 0.0
    for k in range(len(weights)):
        total += weights[k] * values[k]
    return total


@kernel
def expected(weights: Floats, rows: Floats) -> Floats:
    """The weighted mean of each row."""
    return np.array([weighted(weights, row) for row in rows])


@leaf
def follow(
    board: Board,
    pool: Particles,
    mix: Floats,
    replans: int,
    rng: Generator,
    world: Generator,
    end: int,
) -> bool:
    """Play from the chances `mix`, reweighting the draws. Returns False once their ESS has halved.

    It stops for a new `mix` when the actions' plays have grown by one part in `replans`.
    """
    weights, change = pool.weights, 0.0
    while board.clock[ROUND] < end and change < 1:
        action = pick(mix, rng)
        chances = pool.chances[step(board, action, world)]
        scale = 1 / weighted(weights, chances)
        for k in range(len(weights)):
            weights[k] *= chances[k] * scale
        change += replans / board.plays[action]
    return weighted(weights, weights) * len(weights) < 2


class Reweighting(Policy):
    """A subclass defines `play`, a kernel that calls `follow`, and for an `Agent`, `mixture`."""

    draws = 2048

    def __init__(self, game: Game) -> None:
        self._loss, self._starts = relative_loss(game.loss), row_starts(game.pairs)

    def mixture(self, pool: Particles) -> Floats:
        """Each action's chance of being played next."""
        raise NotImplementedError

    def play(
        self, board: Board, pool: Particles, rng: Generator, world: Generator, end: int
    ) -> bool:
        """Play up to round `end`, or return False where `follow` does."""
        raise NotImplementedError

    def begin(self, horizon: int) -> None:
        self.horizon, self._expires = horizon, 0

    def choose(self, rng: Generator, count: int) -> list[int]:
        mixture = self.mixture(self.particles(self.belief.draws(self.draws, rng)))
        return [pick(mixture, rng) for _ in range(count)]

    def advance(self, board: Board, rng: Generator, world: Generator, until: int) -> None:
        played = int(board.clock[ROUND])
        if played >= self._expires:
            p = self.belief.draws(self.draws, rng)
            seen = played + self.belief.start.observations
            self._pool, self._expires = self.particles(p), played + max(20, seen // _LIFE)
            self._outside = 0.0 if on_simplex(p) else np.mean([not on_simplex(draw) for draw in p])
        end = slice_end(board, min(until, self._expires), self.draws * len(board.signal) / 10)
        if not self.play(board, self._pool, rng, world, end):
            self._expires = 0
        board.totals[OUTSIDE] += self._outside * (board.clock[ROUND] - played)

    def particles(self, p: Floats) -> Particles:
        """The draws `p`, with equal weights."""
        best = (p @ self._loss.T).argmin(axis=1)
        p = p[np.argsort(best.astype(np.int16), kind="stable")].T
        losses = self._loss @ p
        return Particles(
            self._starts,
            np.append(0, np.bincount(best, minlength=len(losses)).cumsum()),
            p,
            (self.belief.game.signal @ p).clip(1e-100, 1),
            losses - losses.min(axis=0),
            np.full(len(best), 1 / len(best)),
        )
