"""One run of a game: the world that draws outcomes, and the record of what was played."""

import math
from typing import NamedTuple

import numpy as np

from pmbayes.arrays import Floats, Ints, frozen
from pmbayes.games import AnyGame, Game
from pmbayes.samplers.kernel import leaf
from pmbayes.samplers.tspm import row_starts
from pmbayes.targets import AnyPosterior, LinearPosterior, Posterior, Prior

ROUND, MARK = range(2)  # the entries of `clock`
REGRET, REJECTIONS, OUTSIDE, FALLBACKS = range(4)  # the entries of `totals`
MEASURES = ("regret", "rejections", "outside", "fallbacks")


class Board(NamedTuple):
    """All that a compiled round reads and writes. Only `step` reads `means` and `gaps`."""

    loss: Floats
    tie: float
    signal: Floats
    starts: Ints  # of each action's rows of `signal`
    linear: bool
    means: Floats  # of each row under the truth
    gaps: Floats
    plays: Floats  # of each action
    sums: Floats  # of what each row has shown; in a finite game, its count
    shown: Floats  # by each row when its action was last played
    draw: Floats  # the latest draw that was acted on
    clock: Ints
    totals: Floats
    marks: Ints  # the rounds at which `totals` is copied to `curves`
    curves: Floats


@leaf
def step(board: Board, action: int, world: np.random.Generator) -> None:
    """Play `action`, and record what it shows. A symbol is drawn directly, with its chance."""
    first, stop = board.starts[action], board.starts[action + 1]
    if board.linear:
        for row in range(first, stop):
            board.shown[row] = board.means[row] + world.standard_normal()
            board.sums[row] += board.shown[row]
    else:
        left, seen = world.random(), first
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


@leaf
def best_action(loss: Floats, tie: float, p: Floats, rng: np.random.Generator) -> int:
    """The action of least expected loss. Ties are broken at random."""
    best, least, ties = 0, math.inf, 1
    for action in range(len(loss)):
        expected = 0.0
        for j in range(len(p)):
            expected += loss[action, j] * p[j]
        if expected < least - tie:
            best, least, ties = action, expected, 1
        elif expected <= least + tie:
            ties += 1
            if ties * rng.random() < 1:
                best = action
    return best


@leaf
def act(board: Board, p: Floats, rng: np.random.Generator, world: np.random.Generator) -> int:
    """Lines 5 and 6 of Algorithm 1: play the action that is best under the draw `p`."""
    for j in range(len(p)):
        board.draw[j] = p[j]
    action = best_action(board.loss, board.tie, p, rng)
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


def marks_for(horizon: int) -> Ints:
    """At most 240 rounds, spread evenly and in logs, so that memory does not grow with T."""
    spread = np.append(np.linspace(0, horizon, 201)[1:], np.geomspace(1, horizon, 40))
    return np.unique(np.maximum(np.rint(spread), 1).astype(np.int64))


class Trial:
    """A board, with one generator for the world and one for the policy."""

    def __init__(
        self, game: AnyGame, prior: Prior, truth: Floats, horizon: int, seed: np.random.SeedSequence
    ) -> None:
        self.game, self.prior, self.horizon = game, prior, horizon
        self.world, self.rng = map(np.random.default_rng, seed.spawn(2))
        marks, rows = marks_for(horizon), len(game.signal)
        self.board = Board(
            loss=game.loss,
            tie=game.tie,
            signal=game.signal,
            starts=row_starts(game.pairs),
            linear=not isinstance(game, Game),
            means=game.signal @ truth,
            gaps=game.gaps(truth),
            plays=np.zeros(len(game.actions)),
            sums=np.zeros(rows),
            shown=np.zeros(rows),
            draw=np.full(len(truth), np.nan),
            clock=np.zeros(2, dtype=np.int64),
            totals=np.zeros(len(MEASURES)),
            marks=np.append(marks, -1),
            curves=np.zeros((len(MEASURES), len(marks))),
        )

    @property
    def round(self) -> int:
        """The number of rounds played."""
        return int(self.board.clock[ROUND])

    def natural_parameters(self, weights: Floats, precision: float) -> tuple[Floats, Floats]:
        """B and b from all rounds so far, as `absorb` would have summed them."""
        signal, plays = self.game.signal, self.board.plays[self.game.pairs[:, 0]]
        prior = precision * np.eye(signal.shape[1])
        return prior + (signal.T * weights * plays) @ signal, signal.T @ (weights * self.board.sums)

    def counts(self) -> Floats:
        """In a finite game, how often each action has shown each symbol."""
        assert isinstance(self.game, Game)
        counts = np.zeros(self.game.shows.shape)
        counts[self.game.shows] = self.board.sums
        return counts

    def posterior(self) -> AnyPosterior:
        """The posterior after the rounds so far."""
        if isinstance(self.game, Game):
            return Posterior(self.game, self.counts(), self.prior)
        posterior = LinearPosterior(self.game, (), self.prior)
        posterior.plays = frozen(self.board.plays[self.game.pairs[:, 0]])
        posterior.sums = frozen(self.board.sums.copy())
        return posterior


class Player:
    """A policy within one trial."""

    def __init__(self, trial: Trial) -> None:
        self.trial, self.board = trial, trial.board

    def advance(self, until: int) -> None:
        """Work toward round `until` for a moment, and return so that Ctrl-C can be answered."""
        raise NotImplementedError

    def warm_up(self, until: int) -> None:
        """As `advance`, for the forced rounds before it."""
        play_in_turn(self.board, self.trial.world, min(until, self.trial.round + 1_000_000))
