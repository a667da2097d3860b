"""What a compiled round reads and writes, and the kernels that all policies share."""

import math
from typing import NamedTuple

import numpy as np

from pmbayes.base.arrays import Floats, Ints
from pmbayes.monitoring.games.decision import TIE
from pmbayes.monitoring.samplers.kernel import kernel, leaf
from pmbayes.monitoring.samplers.rejection import slice_size

ROUND, MARK = range(2)  # the entries of `clock`
REGRET, REJECTIONS, OUTSIDE, FALLBACKS = range(4)  # the entries of `totals`
MEASURES = ("regret", "rejections", "outside", "fallbacks")


class Board(NamedTuple):
    """All that a compiled round reads and writes. Only `step` reads `means` and `gaps`."""

    loss: Floats  # above the least under each outcome
    signal: Floats
    starts: Ints  # of each action's rows of `signal`
    linear: bool
    means: Floats  # of each row under the truth
    gaps: Floats
    plays: Floats  # the belief's own
    sums: Floats  # the belief's own
    shown: Floats  # by each row when its action was last played
    draw: Floats  # the latest draw that was acted on
    clock: Ints
    totals: Floats
    marks: Ints  # the rounds at which `totals` is copied to `curves`
    curves: Floats


def slice_end(board: Board, until: int, cost: float) -> int:
    """The round at which a kernel returns to Python, if a round takes `cost` nanoseconds."""
    return min(until, board.clock[ROUND] + slice_size(cost))


@leaf
def step(board: Board, action: int, world: np.random.Generator) -> int:
    """Play `action`, and record what it shows. In a finite game, returns the row that was seen."""
    first, stop = board.starts[action], board.starts[action + 1]
    seen = first
    if board.linear:
        for row in range(first, stop):
            board.shown[row] = board.means[row] + world.standard_normal()
            board.sums[row] += board.shown[row]
    else:
        left = world.random()
        for row in range(first, stop):
            board.shown[row] = 0.0
            if left >= 0 and board.means[row] > 0:
                seen = row
            left -= board.means[row]
        board.shown[seen] = 1.0
        board.sums[seen] += 1
    board.plays[action] += 1
    board.totals[REGRET] += board.gaps[action]
    board.clock[ROUND] += 1
    if board.clock[ROUND] == board.marks[board.clock[MARK]]:
        for measure in range(len(board.totals)):
            board.curves[measure, board.clock[MARK]] = board.totals[measure]
        board.clock[MARK] += 1
    return seen


@leaf
def best_action(loss: Floats, p: Floats, rng: np.random.Generator) -> int:
    """The action of least expected loss. Ties are broken at random."""
    best, least, ties = 0, math.inf, 1
    for action in range(len(loss)):
        expected = 0.0
        for j in range(len(p)):
            expected += loss[action, j] * p[j]
        tie = TIE * abs(expected)
        if expected < least - tie:
            best, least, ties = action, expected, 1
        elif expected <= least + tie:
            ties += 1
            if ties * rng.random() < 1:
                best = action
    return best


@leaf
def pick(chances: Floats, rng: np.random.Generator) -> int:
    """An index, with these chances."""
    left, picked = rng.random(), 0
    for index in range(len(chances)):
        if left >= 0 and chances[index] > 0:
            picked = index
        left -= chances[index]
    return picked


@leaf
def act(board: Board, p: Floats, rng: np.random.Generator, world: np.random.Generator) -> int:
    """Lines 5 and 6 of Algorithm 1: play the action that is best under the draw `p`."""
    for j in range(len(p)):
        board.draw[j] = p[j]
    action = best_action(board.loss, p, rng)
    step(board, action, world)
    return action


@leaf
def absorb(board: Board, action: int, weights: Floats, precision: Floats, shift: Floats) -> None:
    """Add the round just played to B and b: SᵀWS and SᵀWy, with one weight a row."""
    for row in range(board.starts[action], board.starts[action + 1]):
        for i in range(len(shift)):
            entry = weights[row] * board.signal[row, i]
            if entry != 0:
                shift[i] += entry * board.shown[row]
                for j in range(len(shift)):
                    precision[i, j] += entry * board.signal[row, j]


@leaf
def play_in_turn(board: Board, world: np.random.Generator, until: int) -> None:
    """The warm-up: every action in turn."""
    while board.clock[ROUND] < until:
        step(board, board.clock[ROUND] % len(board.loss), world)


@kernel
def only(action: int, actions: int) -> Floats:
    """The chances that pick `action` for certain."""
    return (np.arange(actions) == action).astype(np.float64)
