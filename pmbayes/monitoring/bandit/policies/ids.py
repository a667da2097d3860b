"""Information-directed sampling, after Russo and Van Roy (2014).

It plays the mixture of two actions with the least (regret)² / (information), with two changes:

- Information about "action c is best" counts by what the greedy action would lose if it were. It
  is then about the regret a round that one play removes.
- An action that would repay its cost within √(1000·t) rounds is played at once, where the mixture
  would put it off. That is when a wrong action has looked best for long.
"""

import math

import numpy as np

from pmbayes.base.arrays import Floats
from pmbayes.monitoring.bandit.board import ROUND, Board, only
from pmbayes.monitoring.bandit.policies.base import Generator
from pmbayes.monitoring.bandit.policies.particles import (
    REPLANS,
    Particles,
    Reweighting,
    expected,
    follow,
    weighted,
)
from pmbayes.monitoring.samplers.kernel import kernel

_PAYBACK = 1000
_ROUNDING = 1e-12  # of the greedy action's regret: information that is only rounding


@kernel
def information(pool: Particles, greedy: int) -> Floats:
    """For each action, Σ over c of E[greedy's regret; c is best] · KL(feedback | c ‖ feedback)."""
    actions, weights, bounds = len(pool.regrets), pool.weights, pool.bounds
    mass, stake, joint, gains = np.zeros((4, actions))
    for c in range(actions):
        draws = slice(bounds[c], bounds[c + 1])
        mass[c] = weights[draws].sum()
        stake[c] = weighted(weights[draws], pool.regrets[greedy, draws])
    for action in range(actions):
        for row in range(pool.starts[action], pool.starts[action + 1]):
            for c in range(actions):
                draws = slice(bounds[c], bounds[c + 1])
                joint[c] = weighted(weights[draws], pool.chances[row, draws]) if mass[c] else 0.0
            chance = joint.sum()
            for c in range(actions):
                if stake[c] > 0 and joint[c] > 0:
                    given = joint[c] / mass[c]
                    gains[action] += stake[c] * (given * math.log(given / chance) - given + chance)
    return gains


@kernel
def best_mixture(regrets: Floats, gains: Floats) -> Floats:
    """The chances π with the least (π·regrets)² / (π·gains). With no gain, the least regret."""
    first = second = int(regrets.argmin())
    share, least = 0.0, math.inf
    for i in range(len(gains)):
        for j in range(len(gains)):
            more_regret, more_gain = regrets[j] - regrets[i], gains[j] - gains[i]
            if i == j or (more_regret > 0 and more_gain > 0):
                x = 0.0
                if i != j:
                    x = min(max(regrets[i] / more_regret - 2 * gains[i] / more_gain, 0), 1)
                ratio = (regrets[i] + x * more_regret) ** 2 / (gains[i] + x * more_gain)
                if ratio < least:  # never, with no gain
                    first, second, share = i, j, x
                    least = ratio
    chances = np.zeros(len(gains))
    chances[second] = share
    chances[first] += 1 - share
    return chances


@kernel
def _mixture(pool: Particles, rounds: float) -> Floats:
    regrets = expected(pool.weights, pool.regrets)
    greedy = int(regrets.argmin())
    gains = information(pool, greedy)
    urgent = int((regrets - math.sqrt(_PAYBACK * (rounds + 1)) * gains).argmin())
    if urgent != greedy:
        return only(urgent, len(regrets))
    return best_mixture(regrets, gains * (gains > _ROUNDING * regrets[greedy]))


@kernel
def _play(board: Board, pool: Particles, rng: Generator, world: Generator, end: int) -> bool:
    while board.clock[ROUND] < end:
        if not follow(board, pool, _mixture(pool, board.plays.sum()), REPLANS, rng, world, end):
            return False
    return True


class Ids(Reweighting):
    """Information-directed sampling, for any finite game."""

    def mixture(self, pool: Particles) -> Floats:
        return _mixture(pool, self.belief.plays.sum())

    def play(
        self, board: Board, pool: Particles, rng: Generator, world: Generator, end: int
    ) -> bool:
        return _play(board, pool, rng, world, end)
