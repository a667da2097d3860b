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
from pmbayes.monitoring.bandit.board import ROUND, Board
from pmbayes.monitoring.bandit.policies.base import Generator
from pmbayes.monitoring.bandit.policies.cloud import (
    PLANS,
    Cloud,
    Weighing,
    expected,
    follow,
    weighted,
)
from pmbayes.monitoring.samplers.kernel import kernel

_PAYBACK = 1000
_NOTHING = 1e-12  # of the greedy action's regret: information that is only rounding


@kernel
def information(cloud: Cloud, greedy: int) -> Floats:
    """For each action, Σ over c of E[greedy's regret; c is best] · KL(feedback | c ‖ feedback)."""
    actions, weights, bounds = len(cloud.regrets), cloud.weights, cloud.bounds
    mass, stake, joint, gains = np.zeros((4, actions))
    for c in range(actions):
        own = slice(bounds[c], bounds[c + 1])
        mass[c], stake[c] = weights[own].sum(), weighted(weights[own], cloud.regrets[greedy, own])
    for action in range(actions):
        for row in range(cloud.starts[action], cloud.starts[action + 1]):
            for c in range(actions):
                own = slice(bounds[c], bounds[c + 1])
                joint[c] = weighted(weights[own], cloud.chances[row, own]) if mass[c] else 0.0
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
            dearer, wiser = regrets[j] - regrets[i], gains[j] - gains[i]
            if i == j or (dearer > 0 and wiser > 0):
                x = 0.0 if i == j else min(max(regrets[i] / dearer - 2 * gains[i] / wiser, 0), 1)
                ratio = (regrets[i] + x * dearer) ** 2 / (gains[i] + x * wiser)
                if ratio < least:  # never, with no gain
                    first, second, share = i, j, x
                    least = ratio
    chances = np.zeros(len(gains))
    chances[second] = share
    chances[first] += 1 - share
    return chances


@kernel
def _mixture(cloud: Cloud, rounds: float) -> Floats:
    regrets = expected(cloud.weights, cloud.regrets)
    greedy = int(regrets.argmin())
    gains = information(cloud, greedy)
    urgent = (regrets - math.sqrt(_PAYBACK * (rounds + 1)) * gains).argmin()
    if urgent != greedy:
        return 1.0 * (np.arange(len(regrets)) == urgent)
    return best_mixture(regrets, gains * (gains > _NOTHING * regrets[greedy]))


@kernel
def _play(board: Board, cloud: Cloud, rng: Generator, world: Generator, end: int) -> bool:
    while board.clock[ROUND] < end:
        if not follow(board, cloud, _mixture(cloud, board.plays.sum()), PLANS, rng, world, end):
            return False
    return True


class Ids(Weighing):
    """For any finite game."""

    def mixture(self, cloud: Cloud) -> Floats:
        return _mixture(cloud, self.belief.plays.sum())

    def play(self, board: Board, cloud: Cloud, rng: Generator, world: Generator, end: int) -> bool:
        return _play(board, cloud, rng, world, end)
