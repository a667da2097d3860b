"""Thompson sampling on exact draws, with one envelope for many rounds.

Exact draws from an earlier posterior are proposals for the present one. Each is accepted with the
likelihood of the counts that the envelope lacks, over the most that this likelihood could be.
The envelope is built on a little less than the counts at hand: what is held back keeps that
likelihood peaked where the posterior is, so the rate stays high as rounds go by.
"""

import numpy as np

from pmbayes.base.arrays import Floats
from pmbayes.monitoring.bandit.board import OUTSIDE, REJECTIONS, ROUND, Board, act
from pmbayes.monitoring.bandit.policies.base import Generator
from pmbayes.monitoring.bandit.policies.thompson import Thompson
from pmbayes.monitoring.samplers import exact, rejection
from pmbayes.monitoring.samplers.kernel import leaf
from pmbayes.monitoring.samplers.tspm import log_ratio

_BATCH_TIME = 1.5e5  # nanoseconds of proposals from a fresh envelope: about what building one takes
_GROWTH = 8  # a batch grows to this many times that, while the envelope lasts
_DRAWS = 5000  # that an envelope is expected to serve
_STALE = 0.45  # rebuild when fewer than this share of a batch were played


@leaf
def _play(
    board: Board,
    lacking: Floats,
    batch: Floats,
    proposals_each: float,
    outside_each: float,
    rng: np.random.Generator,
    world: np.random.Generator,
    until: int,
) -> int:
    """Play on those draws of `batch` that are accepted. Returns how many were used up."""
    used = 0
    while used < len(batch) and board.clock[ROUND] < until:
        p, level = batch[used], -rng.standard_exponential()
        used += 1
        board.totals[REJECTIONS] += proposals_each
        board.totals[OUTSIDE] += outside_each
        if level < log_ratio(board.signal, board.starts, lacking, p, level, 0.0):
            board.totals[REJECTIONS] -= 1
            action = act(board, p, rng, world)
            for row in range(board.starts[action], board.starts[action + 1]):
                lacking[row] += board.shown[row]
    return used


class ExactThompson(Thompson):
    """When to rebuild depends only on rounds and rejections already past, so it biases no draw."""

    compiled = True

    def __init__(self, budget: int | None) -> None:
        self._budget = budget

    def begin(self, horizon: int) -> None:
        size = len(self.belief.game.outcomes)
        # `allocation`, which serves α ≠ 1, needs whole counts.
        flat = (self.belief.prior.alpha == 1).all()
        self._share = 1 - 0.25 / size if size <= 20 and flat else 1.0
        self._batch, self._each = np.empty((0, size)), (1.0, 0.0)
        self._drawn, self._began, self._growth = 0, -1, 0

    def advance(self, board: Board, rng: Generator, world: Generator, until: int) -> None:
        if not len(self._batch):
            self._draw_batch(board, rng)
        used = _play(board, self._lacking, self._batch, *self._each, rng, world, until)
        self._batch = self._batch[used:]

    def _draw_batch(self, board: Board, rng: Generator) -> None:
        size, played = self._batch.shape[1], board.clock[ROUND] - self._began
        stuck = played == 0 and self._growth == 1
        if self._growth == 0 or played <= _STALE * self._drawn:
            self._rebuild(1.0 if stuck else self._share)
        else:
            self._growth = min(2 * self._growth, _GROWTH)
        envelope = self._envelope
        if stuck:  # an envelope on all the counts: its first draw is sure to be played
            chain = rejection.run(envelope, (1, size), rng, self._budget, "exact", exact.ADVICE)
            self._batch, proposals, outside = chain.p, chain.proposals or 1, chain.outside or 0
        else:
            most = self._growth * max(int(_BATCH_TIME / envelope.cost), 10 * size)
            out = np.empty((most, size))
            filled, proposals, outside = envelope.fill(*envelope.tables, rng, out, most)
            self._batch = out[:filled]
        self._drawn, self._began = len(self._batch), int(board.clock[ROUND])
        if self._drawn:
            self._each = proposals / self._drawn, outside / self._drawn
        else:
            board.totals[[REJECTIONS, OUTSIDE]] += proposals, outside

    def _rebuild(self, share: float) -> None:
        built_on = share * self.belief.sums
        self._lacking = self.belief.sums - built_on
        self._envelope, self._growth = exact.choose(self.belief.evidence(built_on), _DRAWS), 1
