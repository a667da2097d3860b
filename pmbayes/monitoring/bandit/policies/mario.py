"""Mario sampling (Lattimore and Szepesvári 2019), for easy games.

Thompson sampling's chances flow down a tree toward the greedy action, until no action is played
less than one beyond it. Then every comparison that is in doubt gets enough feedback.
"""

import numpy as np

from pmbayes.base.arrays import Floats, Ints
from pmbayes.base.errors import InputError
from pmbayes.monitoring.bandit.board import ROUND, Board
from pmbayes.monitoring.bandit.policies.base import Generator
from pmbayes.monitoring.bandit.policies.particles import (
    REPLANS,
    Particles,
    Reweighting,
    expected,
    follow,
)
from pmbayes.monitoring.games import Game, Geometry
from pmbayes.monitoring.samplers.kernel import kernel


@kernel
def parents(regrets: Floats, pairs: Ints, paths: Ints) -> Ints:
    """Each action's next step toward the greedy one, or −1. `paths` join the `pairs`."""
    chosen, toward = np.full(len(regrets), -1), np.full(len(regrets), -1)
    for k in range(len(pairs)):
        i, j = pairs[k]
        least = regrets[i if chosen[i] < 0 else pairs[chosen[i], 1]]
        if regrets[j] < least:
            chosen[i] = k
    for k in chosen[chosen >= 0]:
        for step in range(paths.shape[1] - 1):
            if paths[k, step + 1] >= 0:
                toward[paths[k, step]] = paths[k, step + 1]
    return toward


@kernel
def transfer(mass: Floats, parent: Ints) -> None:
    """From the deepest up, average each action with its largest descendants that exceed it."""
    below = np.zeros((len(mass), len(mass)), np.bool_)
    for action in range(len(mass)):
        above = parent[action]
        while above >= 0:
            below[above, action], above = True, parent[above]
    for action in np.argsort(-below.sum(axis=0)):
        others = np.flatnonzero(below[action])
        others, level, count = others[np.argsort(-mass[others])], mass[action], 0
        while count < len(others) and mass[others[count]] > level:
            level += (mass[others[count]] - level) / (count + 2)
            count += 1
        mass[action], mass[others[:count]] = level, level


@kernel
def _mixture(pool: Particles, pairs: Ints, paths: Ints) -> Floats:
    mass = np.empty(len(pool.regrets))
    for action in range(len(mass)):
        mass[action] = pool.weights[pool.bounds[action] : pool.bounds[action + 1]].sum()
    transfer(mass, parents(expected(pool.weights, pool.regrets), pairs, paths))
    return mass


@kernel
def _play(
    board: Board,
    pool: Particles,
    pairs: Ints,
    paths: Ints,
    rng: Generator,
    world: Generator,
    end: int,
) -> bool:
    while board.clock[ROUND] < end:
        if not follow(board, pool, _mixture(pool, pairs, paths), REPLANS, rng, world, end):
            return False
    return True


class Mario(Reweighting):
    """Mario sampling. The path between two neighbours runs through their neighbourhood."""

    def __init__(self, game: Game) -> None:
        super().__init__(game)
        geometry = Geometry(game)
        kind, pair = geometry.classify()
        if pair:
            first, second = (game.actions[i] for i in pair)
            raise InputError(
                f'mario plays easy games only. This one is {kind}, by the pair "{first}" and '
                f'"{second}"' + ("; use ids" if kind == "hard" else "")
            )
        # A draw counts for the first of equal actions, and the others follow it on every path.
        copies = {i for group in geometry.duplicates for i in group[1:]}
        paths = {}
        for (a, b), near in geometry.neighbours.items():
            if {a, b} & copies:
                continue
            for i, j in ((a, b), (b, a)):
                direction = game.loss[j] - game.loss[i]
                along = (game.loss[near] - game.loss[i]) @ direction / (direction @ direction)
                paths[i, j] = np.take(near, np.argsort(along.round(9), kind="stable"))
        self.pairs = np.array(list(paths), dtype=np.int64).reshape(-1, 2)
        self.paths = np.full((len(paths), len(game.actions)), -1)
        for row, path in zip(self.paths, paths.values(), strict=True):
            row[: len(path)] = path

    def mixture(self, pool: Particles) -> Floats:
        return _mixture(pool, self.pairs, self.paths)

    def play(
        self, board: Board, pool: Particles, rng: Generator, world: Generator, end: int
    ) -> bool:
        return _play(board, pool, self.pairs, self.paths, rng, world, end)
