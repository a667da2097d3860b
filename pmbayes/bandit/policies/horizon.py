"""An upper confidence index that knows how many rounds are left, in the spirit of Lai (1987).

An action is worth a play if it tells enough about a *rival*, itself or another, that may yet beat
the greedy action. Its index is how much better the greedy action could be before that ends.

What the greedy action shows is learnt at no cost. So that part of a rival's gap is no reason to
explore: it has an index of its own, which exploring must exceed.
"""

import math

import numpy as np

from pmbayes.arrays import Floats
from pmbayes.bandit.board import ROUND, Board
from pmbayes.bandit.policies.base import Generator
from pmbayes.bandit.policies.cloud import Cloud, Weighing, expected, follow, weighted
from pmbayes.samplers.kernel import kernel

# These four were tuned together, on the games that docs/policies.md lists for it.
_SCALE, _POWER = 0.42, 0.8  # of rounds left over plays so far, in what learning is worth
_LEARNING = 0.2  # the share of the rounds left in which a gap must be learnt to be of use
_SKEW = 0.4 / 6  # of the Cornish–Fisher term, whose full 1/6 overshoots on bounded gaps

_FAR = 8  # standard deviations, beyond which a normal tail is worth nothing in any horizon
_HALVINGS = 14  # of that range, which leave an index exact to 1/2000 of a standard deviation
_ROUNDING = 1e-24  # the variance of a chance that is certain, or that follows from others


@kernel
def _index(gap: float, cost: float, variance: float, skew: float, learnable: float) -> float:
    """The λ ≥ 0 at which cost + λ = worth · sd · exp(−(gap + λ)² / 2sd²), or 0 if there is none.

    The right side is what a play saves later, as in Chernoff's sequential test of a normal mean.
    `learnable` is the variance that one play removes from the gap, times the rounds left.
    """
    if not (variance > 0 and learnable > 0):
        return 0.0
    share = 1 / (1 + variance / (_LEARNING * learnable))  # of the variance, that is learnt in time
    worth = _SCALE * (learnable / (share * variance)) ** _POWER
    stretch = math.exp(-_SKEW * skew * share * math.sqrt(2 * math.log1p(worth)))
    sd = stretch * math.sqrt(share * variance)
    index, stride = 0.0, _FAR * sd
    for _ in range(_HALVINGS):
        stride /= 2
        trial = index + stride
        if cost + trial < worth * sd * math.exp(-(((gap + trial) / sd) ** 2) / 2):
            index = trial
    return index


@kernel
def variance_removed(cloud: Cloud, means: Floats, moment: Floats, action: int) -> float:
    """By one play, Σ over symbols of cov(x, chance)² / E[chance]. `moment` is weights · (x − Ex)."""
    last = cloud.starts[action + 1] - 1
    removed = total = 0.0
    for row in range(cloud.starts[action], last):
        covariance = weighted(moment, cloud.chances[row])
        removed, total = removed + covariance**2 / means[row], total + covariance
    return removed + total**2 / means[last]  # an action's covariances sum to 0


@kernel
def _shown_by(cloud: Cloud, means: Floats, action: int) -> Floats:
    """The chances of its symbols, centred and orthonormal under the weights."""
    rows = slice(cloud.starts[action], cloud.starts[action + 1] - 1)
    basis = cloud.chances[rows] - means[rows].reshape(-1, 1)
    for k, direction in enumerate(basis):
        _take_out(direction, basis[:k], cloud.weights)
        variance = weighted(cloud.weights, direction**2)
        direction *= variance**-0.5 if variance > _ROUNDING else 0.0
    return basis


@kernel
def _take_out(values: Floats, basis: Floats, weights: Floats) -> float:
    """Leave in `values` their residual on an orthonormal `basis`. Returns the variance taken."""
    taken = 0.0
    for direction in basis:
        slope = weighted(weights * values, direction)
        values -= slope * direction
        taken += slope**2
    return taken


@kernel
def _mixture(cloud: Cloud, left: int) -> Floats:
    """All on the action with the highest index, when `left` rounds follow this one."""
    weights = cloud.weights
    regrets, means = expected(weights, cloud.regrets), expected(weights, cloud.chances)
    chosen = greedy = int(regrets.argmin())
    gaps, free, highest = regrets - regrets[greedy], _shown_by(cloud, means, greedy), 0.0
    for rival in range(len(gaps)):
        doubt = cloud.regrets[rival] - cloud.regrets[greedy] - gaps[rival]
        learnable = left * variance_removed(cloud, means, weights * doubt, greedy)
        bar = _index(0.0, 0.0, _take_out(doubt, free, weights), 0.0, learnable)
        moment = weights * doubt
        variance = weighted(moment, doubt)
        if gaps[rival] + bar >= _FAR * math.sqrt(variance):
            continue
        skew = weighted(moment, doubt**2) / variance**1.5
        for action in range(len(gaps)):
            learnable = left * variance_removed(cloud, means, moment, action)
            index = _index(gaps[rival] + bar, gaps[action] + bar, variance, skew, learnable)
            if index > highest:
                chosen, highest = action, index
    return 1.0 * (np.arange(len(gaps)) == chosen)


@kernel
def _play(
    board: Board, cloud: Cloud, horizon: int, rng: Generator, world: Generator, end: int
) -> bool:
    while board.clock[ROUND] < end:
        mixture = _mixture(cloud, horizon - board.clock[ROUND] - 1)
        if not follow(board, cloud, mixture, rng, world, end):
            return False
    return True


class HorizonUcb(Weighing):
    """For any finite game."""

    draws = 1024  # it takes three moments from them, where `ids` needs their tails

    def mixture(self, cloud: Cloud) -> Floats:
        return _mixture(cloud, self.horizon - 1)

    def play(self, board: Board, cloud: Cloud, rng: Generator, world: Generator, end: int) -> bool:
        return _play(board, cloud, self.horizon, rng, world, end)
