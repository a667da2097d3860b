"""Algorithm 1 on the paper's sampler."""

import numpy as np

from pmbayes.base.arrays import Floats
from pmbayes.base.errors import BudgetError, SamplerError
from pmbayes.monitoring.bandit.board import (
    FALLBACKS,
    OUTSIDE,
    REJECTIONS,
    ROUND,
    Board,
    absorb,
    act,
)
from pmbayes.monitoring.bandit.policies.base import Generator
from pmbayes.monitoring.bandit.policies.thompson import Thompson
from pmbayes.monitoring.posteriors import Posterior
from pmbayes.monitoring.samplers import exact, rejection
from pmbayes.monitoring.samplers.kernel import kernel
from pmbayes.monitoring.samplers.tspm import SINGULAR, fill, prepare, proposal_cost

ROUND_BUDGET = 100_000  # proposals in one round at R = 1, after which `exact` draws instead


@kernel
def _play(
    board: Board,
    precision: Floats,
    shift: Floats,
    threshold: float,
    budget: int,
    spent: int,
    work: int,
    rng: np.random.Generator,
    world: np.random.Generator,
    until: int,
) -> int:
    """Play for about `work` proposals.

    Returns those spent on a round that is still open, or -1 if the proposal is singular.
    """
    size = len(shift)
    factor, mean, out = np.empty((size - 1, size - 1)), np.empty(size - 1), np.empty((1, size))
    weights = np.ones(len(board.signal))
    while board.clock[ROUND] < until and work > 0 and spent < budget:
        if not prepare(precision, shift, factor, mean):
            return -1
        most = min(work, budget - spent)
        filled, proposals, outside = fill(
            factor, mean, board.signal, board.starts, board.sums, threshold, rng, out, most
        )
        board.totals[REJECTIONS] += proposals - filled
        board.totals[OUTSIDE] += outside
        work, spent = work - proposals - size, spent + proposals
        if filled:
            absorb(board, act(board, out[0], rng, world), weights, precision, shift)
            spent = 0
    return spent


class TspmThompson(Thompson):
    """TSPM at any R, on the kernel that `validate` judges."""

    compiled = True

    def __init__(self, size: int, threshold: float, budget: int | None) -> None:
        cost = proposal_cost(size)
        usual = ROUND_BUDGET if threshold == 1 else rejection.default_budget(cost, 1)
        self._threshold, self._budget = threshold, budget or usual
        self._work, self._spent = rejection.slice_size(cost), 0

    def advance(self, board: Board, rng: Generator, world: Generator, until: int) -> None:
        belief = self.belief
        gaussian = belief.natural_parameters(np.ones(len(board.sums)), belief.prior.precision)
        limits = self._budget, self._spent, self._work
        self._spent = _play(board, *gaussian, self._threshold, *limits, rng, world, until)
        if self._spent < 0:
            raise SamplerError(SINGULAR)
        if self._spent < self._budget:
            return
        if self._threshold < 1:  # nothing else draws from min(G, F/R)
            raise BudgetError(
                f"no proposal was accepted in {self._budget:,} (acceptance rate under "
                f"{3 / self._budget:.1g}). Use exact; or a longer --warmup or a larger --budget."
            )
        posterior = belief.posterior()
        assert isinstance(posterior, Posterior)
        board.totals[FALLBACKS] += 1
        self._spent = 0
        act(board, exact.sample(posterior, 1, rng).p[0], rng, world)
