"""An upper confidence index that knows how many rounds are left, in the spirit of Lai (1987).

An action is worth a play if it tells enough about a *rival*, itself or another, that may yet beat
the greedy action. Its index is how much better the greedy action could be before that ends.

What the greedy action shows is learnt at no cost. So that part of a rival's gap is no reason to
explore: it has an index of its own, which exploring must exceed.
"""

import math

import numpy as np

from pmbayes.base.arrays import Floats
from pmbayes.monitoring.bandit.board import ROUND, Board, only
from pmbayes.monitoring.bandit.policies.base import Generator
from pmbayes.monitoring.bandit.policies.particles import Particles, Reweighting, expected, follow
from pmbayes.monitoring.samplers.kernel import kernel, summing

# No nearby values of these four do better on the games that docs/regret.md lists for tuning.
_SCALE, _POWER = 0.45, 0.8  # of rounds left over plays so far, in what learning is worth
_LEARNING = 0.2  # the share of the rounds left in which a gap must be learnt to be of use
_SKEW = 0.4 / 6  # of the Cornish–Fisher term, whose full 1/6 overshoots on bounded gaps

_REPLANS = 16  # for `follow`: a quarter of the usual, since an index costs more than a mixture
_FAR = 8  # standard deviations, beyond which a normal tail is worth nothing in any horizon
_HALVINGS = 14  # of that range, which leave an index exact to 1/2000 of a standard deviation
_ROUNDING = 1e-24  # the variance of a chance that is certain, or that follows from others


@kernel
def _index(
    gap: float, cost: float, variance: float, skew: float, learnable: float, least: float
) -> float:
    """The λ at which cost + λ = saving · sd · exp(−(gap + λ)² / 2sd²), or `least` if that is more.

    The right side is what a play saves later, as in Chernoff's sequential test of a normal mean.
    `learnable` is the variance that one play removes from the gap, times the rounds left.
    """
    if not (variance > 0 and learnable > 0):
        return least
    share = 1 / (1 + variance / (_LEARNING * learnable))  # of the variance, that is learnt in time
    saving = _SCALE * (learnable / (share * variance)) ** _POWER
    stretch = math.exp(-_SKEW * skew * share * math.sqrt(2 * math.log1p(saving)))
    sd = stretch * math.sqrt(share * variance)

    def repays(index: float) -> bool:
        return cost + index < saving * sd * math.exp(-(((gap + index) / sd) ** 2) / 2)

    if not repays(least):
        return least
    stride = _FAR * sd
    for _ in range(_HALVINGS):
        stride /= 2
        if repays(least + stride):
            least += stride
    return least


@summing
def _moment(weights: Floats, first: Floats, second: Floats) -> float:
    total = 0.0
    for k in range(len(weights)):
        total += weights[k] * first[k] * second[k]
    return total


@kernel
def variance_removed(pool: Particles, means: Floats, centred: Floats, action: int) -> float:
    """The variance that one play of `action` removes from the quantity `centred`.

    It is the sum over symbols of (its covariance with their chance)² / (their mean chance).
    """
    last = pool.starts[action + 1] - 1
    removed = total = 0.0
    for row in range(pool.starts[action], last):
        covariance = _moment(pool.weights, centred, pool.chances[row])
        removed += covariance**2 / (means[row] + _ROUNDING)
        total += covariance
    return removed + total**2 / (means[last] + _ROUNDING)  # an action's covariances sum to 0


@kernel
def _project_out(values: Floats, basis: Floats, weights: Floats) -> float:
    """Leave in `values` their residual on an orthogonal `basis`. Returns the variance taken."""
    taken = 0.0
    for direction in basis:
        covariance = _moment(weights, values, direction)
        slope = covariance / (_moment(weights, direction, direction) + _ROUNDING)
        for k in range(len(values)):
            values[k] -= slope * direction[k]
        taken += slope * covariance
    return taken


@kernel
def _mixture(pool: Particles, left: int) -> Floats:
    """All chance on the action with the highest index, when `left` rounds follow this one."""
    weights = pool.weights
    regrets, means = expected(weights, pool.regrets), expected(weights, pool.chances)
    chosen = greedy = int(regrets.argmin())
    first, last = pool.starts[greedy], pool.starts[greedy + 1] - 1
    free = pool.chances[first:last].copy()
    for row in range(len(free)):
        free[row] -= means[first + row]
        _project_out(free[row], free[:row], weights)
    gaps, residual, highest = regrets - regrets[greedy], np.empty(len(weights)), 0.0
    for rival, gap in enumerate(gaps):
        for k in range(len(residual)):
            residual[k] = pool.regrets[rival, k] - pool.regrets[greedy, k] - gap
        learnable = left * variance_removed(pool, means, residual, greedy)
        free_index = _index(0.0, 0.0, _project_out(residual, free, weights), 0.0, learnable, 0.0)
        variance = _moment(weights, residual, residual)
        skew = _moment(weights, residual, residual * residual) / variance**1.5
        top = _index(gap + free_index, free_index, variance, min(skew, 0), left * variance, highest)
        if top == highest:
            continue  # not even an action that told all, for nothing, would lead
        for action, cost in enumerate(gaps):
            learnable = left * variance_removed(pool, means, residual, action)
            index = _index(gap + free_index, cost + free_index, variance, skew, learnable, highest)
            if index > highest:
                chosen, highest = action, index
    return only(chosen, len(gaps))


@kernel
def _play(
    board: Board, pool: Particles, horizon: int, rng: Generator, world: Generator, end: int
) -> bool:
    while board.clock[ROUND] < end:
        mixture = _mixture(pool, horizon - board.clock[ROUND] - 1)
        if not follow(board, pool, mixture, _REPLANS, rng, world, end):
            return False
    return True


class HorizonUcb(Reweighting):
    """The policy horizon-ucb, for any finite game."""

    draws = 1024  # it takes three moments from them, where `ids` needs their tails

    def mixture(self, pool: Particles) -> Floats:
        return _mixture(pool, self.horizon - 1)

    def play(
        self, board: Board, pool: Particles, rng: Generator, world: Generator, end: int
    ) -> bool:
        return _play(board, pool, self.horizon, rng, world, end)
