"""CBP (Bartók, Zolghadr and Szepesvári 2012) and RandCBP (Heuillet, Ahmad and Durand 2024).

Both bound each pair of neighbours' difference in loss. The pairs whose sign is sure cut the
simplex, and the action with the widest error is played among those that still matter there.
"""

import math
from typing import NamedTuple

import numpy as np

from pmbayes.base.arrays import Floats, Ints
from pmbayes.monitoring.bandit.board import ROUND, Board, pick, slice_end, step
from pmbayes.monitoring.bandit.policies.base import Generator, Policy
from pmbayes.monitoring.games import Game, Geometry
from pmbayes.monitoring.samplers.kernel import kernel

_ALPHA = 1.01
_POINTS, _TOP = 5, 1e-6  # RandCBP's K, and the chance of the top point; its σ is 1
_OUT, _OBSERVER, _CANDIDATE = range(3)


class _Tables(NamedTuple):
    observers: Floats  # (pair, row): v
    norms: Floats  # (pair, action): ‖v‖∞
    weights: Floats  # of each action: W
    codes: Ints  # of each pair: random numbers that hash a pattern of signs


@kernel
def _signs(board: Board, tables: _Tables, random: bool, rng: Generator, signs: Ints) -> None:
    """For each pair (i, j): 1 if i surely loses more, −1 if less, else 0."""
    top, chances = math.sqrt(_ALPHA * math.log(board.clock[ROUND] + 1)), np.zeros(_POINTS)
    if random:
        for k in range(_POINTS - 1):
            chances[k] = math.exp(-((top * k / (_POINTS - 1)) ** 2) / 2)
        chances *= (1 - _TOP) / chances.sum()
        chances[-1] = _TOP
    for pair in range(len(signs)):
        difference, width = 0.0, 0.0
        for action in range(len(board.plays)):
            if tables.norms[pair, action] > 0:
                plays = board.plays[action]
                width += tables.norms[pair, action] / math.sqrt(plays)
                for row in range(board.starts[action], board.starts[action + 1]):
                    difference += tables.observers[pair, row] * board.sums[row] / plays
        width *= top * pick(chances, rng) / (_POINTS - 1) if random else top
        signs[pair] = int(np.sign(difference)) if abs(difference) > width + 1e-12 else 0


@kernel
def _play(
    board: Board,
    tables: _Tables,
    random: bool,
    keys: Ints,
    roles: Ints,
    signs: Ints,
    pending: bool,
    rng: Generator,
    world: Generator,
    until: int,
) -> bool:
    """Play while `keys` holds each round's pattern of `signs`. True if one is left pending."""
    while board.clock[ROUND] < until:
        if not pending:
            _signs(board, tables, random, rng, signs)
        key, pending = (signs * tables.codes).sum(), False
        slot = np.searchsorted(keys, key)
        if slot == len(keys) or keys[slot] != key:
            return True
        time = board.clock[ROUND] + 1
        rare, best, widest = (time**2 * _ALPHA * math.log(time)) ** (1 / 3), 0, -1.0
        for action in range(len(board.plays)):
            role, weight, plays = roles[slot, action], tables.weights[action], board.plays[action]
            if role == _CANDIDATE or (role == _OBSERVER and plays <= weight ** (2 / 3) * rare):
                width = (weight**2 + 1e-20) / plays  # of two that tell nothing, the less played
                if width > widest:
                    best, widest = action, width
        step(board, best, world)
    return False


class Cbp(Policy):
    """CBP, for any game that is not hopeless. Pareto-optimal losses are scaled to [0, 1]."""

    def __init__(self, game: Game, *, random: bool = False) -> None:
        self._random, self._geometry = random, Geometry(game)
        geometry, every = self._geometry, list(range(len(game.actions)))
        geometry.refuse_hopeless("randcbp" if random else "cbp")
        self._pareto, self._near = geometry.having("pareto"), geometry.neighbours
        self._pairs = np.array(list(self._near), dtype=int).reshape(-1, 2)
        self._observers = [
            near if geometry.link(*pair, near) is not None else every
            for pair, near in self._near.items()
        ]
        vectors = np.zeros((len(self._pairs), len(game.signal)))
        for v, pair, actions in zip(vectors, self._near, self._observers, strict=True):
            v[np.isin(game.pairs[:, 0], actions)] = geometry.link(*pair, actions)
        vectors /= np.ptp(game.loss[self._pareto]) or 1.0
        vectors[np.abs(vectors) < 1e-12] = 0
        starts = np.searchsorted(game.pairs[:, 0], every)
        norms = np.maximum.reduceat(np.abs(vectors), starts, axis=1)
        codes = np.random.default_rng(0).integers(2**62, size=len(vectors))
        self.tables = _Tables(vectors, norms, norms.max(axis=0, initial=0), codes)
        # Facts about the game, which all runs share: points already found, and patterns seen.
        self._witnesses: dict[tuple[int, ...], list[Floats]] = {}
        self._known: dict[int, Ints] = {}

    def begin(self, horizon: int) -> None:
        self._keys, self._roles = np.empty(0, np.int64), np.empty((0, len(self.belief.plays)), int)
        self._signs, self._pending = np.zeros(len(self._pairs), np.int64), False

    def advance(self, board: Board, rng: Generator, world: Generator, until: int) -> None:
        if not board.plays.all():
            step(board, int(board.plays.argmin()), world)
            return
        if self._pending:
            key = int((self._signs * self.tables.codes).sum())
            if key not in self._known:
                self._known[key] = self.roles(self._signs)
            slot = np.searchsorted(self._keys, key)
            self._keys = np.insert(self._keys, slot, key)
            self._roles = np.insert(self._roles, slot, self._known[key], axis=0)
        until = slice_end(board, until, 100 + 5 * self.tables.norms.size)
        state = self._keys, self._roles, self._signs, self._pending
        self._pending = _play(board, self.tables, self._random, *state, rng, world, until)

    def roles(self, signs: Ints) -> Ints:
        """Each action's part where these signs hold. If they hold nowhere, all is still open."""
        beats = np.where(signs[:, None] < 0, self._pairs, self._pairs[:, ::-1])[signs != 0]
        loss = self._geometry.game.loss
        advantages = loss[beats[:, 1]] - loss[beats[:, 0]]

        def possible(*ties: int) -> bool:
            witnesses = self._witnesses.setdefault(ties, [])
            clear = 1e-8 * np.abs(advantages).max(axis=1)
            if any((advantages @ p > clear).all() for p in witnesses[::-1]):
                return True
            if (p := self._geometry.possible(ties, map(tuple, beats))) is not None:
                witnesses.append(p)
            return p is not None

        roles = np.full(len(loss), _OUT)
        left = [i for i in self._pareto if i not in beats[:, 1] and possible(i)]
        if not left:
            return self.roles(np.zeros_like(signs))
        for (pair, near), observers in zip(self._near.items(), self._observers, strict=True):
            if set(pair) <= set(left) and possible(*pair):
                roles[observers] = np.maximum(roles[observers], _OBSERVER)
                roles[near] = _CANDIDATE
        roles[left] = _CANDIDATE
        return roles
