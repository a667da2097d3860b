"""The paper's baselines, and TSPM-Gaussian for linear games, which shares BPM-TS's loop."""

import math

import numpy as np

from pmbayes.arrays import Floats, Ints
from pmbayes.bandit.trial import ROUND, Board, Player, Trial, absorb, act, step
from pmbayes.errors import InputError, SamplerError
from pmbayes.games import Game
from pmbayes.games.geometry import Geometry
from pmbayes.samplers.kernel import kernel, leaf
from pmbayes.samplers.normal import fill
from pmbayes.samplers.rejection import slice_size
from pmbayes.samplers.tspm import SINGULAR


@leaf
def _play_random(
    board: Board, rng: np.random.Generator, world: np.random.Generator, until: int
) -> None:
    while board.clock[ROUND] < until:
        step(board, int(len(board.loss) * rng.random()), world)


class RandomPlayer(Player):
    """Every action with the same chance."""

    def advance(self, until: int) -> None:
        trial = self.trial
        _play_random(self.board, trial.rng, trial.world, min(until, trial.round + slice_size(50)))


@kernel
def _play_normal(
    board: Board,
    weights: Floats,
    precision: Floats,
    shift: Floats,
    rng: np.random.Generator,
    world: np.random.Generator,
    until: int,
) -> bool:
    out = np.empty((1, len(shift)))
    while board.clock[ROUND] < until:
        if not fill(precision, shift, rng, out):
            return False
        absorb(board, act(board, out[0], rng, world), weights, precision, shift)
    return True


class NormalPlayer(Player):
    """Thompson sampling on an untruncated Gaussian, with prior N(`mean`, I/`precision`)."""

    def __init__(self, trial: Trial, weights: Floats, mean: float, precision: float) -> None:
        super().__init__(trial)
        self._weights, self._mean, self._precision = weights, mean, precision

    def advance(self, until: int) -> None:
        trial = self.trial
        precision, shift = trial.natural_parameters(self._weights, self._precision)
        shift += self._precision * self._mean
        until = min(until, trial.round + slice_size(100 + len(shift) ** 3 / 3))
        if not _play_normal(
            self.board, self._weights, precision, shift, trial.rng, trial.world, until
        ):
            raise SamplerError(SINGULAR)


def linear_thompson(trial: Trial) -> Player:
    """TSPM-Gaussian in a linear game."""
    return NormalPlayer(trial, np.ones(len(trial.game.signal)), 0.0, trial.prior.precision)


def bpm_ts(trial: Trial, variance: float) -> Player:
    """BPM-TS (Appendix D). Without its empty rows SSᵀ is diagonal, and holds each row's size."""
    signal = trial.game.signal
    return NormalPlayer(trial, 1 / signal.sum(axis=1), 1 / signal.shape[1], 1 / variance)


@kernel
def _play_feedexp3(
    board: Board,
    pareto: Ints,
    links: Floats,
    estimates: Floats,
    rate: float,
    exploration: float,
    rng: np.random.Generator,
    world: np.random.Generator,
    until: int,
) -> None:
    actions = len(board.loss)
    chance = np.empty(actions)
    while board.clock[ROUND] < until:
        least, total = estimates.min(), 0.0
        chance[:] = 0.0
        for k in range(len(pareto)):
            chance[pareto[k]] = math.exp(rate * (least - estimates[k]))
            total += chance[pareto[k]]
        left, action = rng.random(), 0
        for i in range(actions):
            chance[i] = (1 - exploration) * chance[i] / total + exploration / actions
            if left >= 0:
                action = i
            left -= chance[i]
        step(board, action, world)
        for row in range(board.starts[action], board.starts[action + 1]):
            for k in range(len(pareto)):
                estimates[k] += links[k, row] * board.shown[row] / chance[action]


def feedexp3_links(game: Game) -> tuple[Ints, Floats]:
    """The Pareto-optimal actions, and for each the z with Lᵢ − L_ref = Sᵀz on losses in [0, 1]."""
    geometry = Geometry(game)
    if pair := geometry.globally_hidden():
        first, second = (game.actions[i] for i in pair)
        raise InputError(
            f'feedexp3 cannot play a hopeless game: no feedback tells "{first}" from "{second}"'
        )
    pareto, every = geometry.having("pareto"), range(len(game.actions))
    links = np.array([geometry.link(i, pareto[0], every) for i in pareto])
    return np.array(pareto), links / (np.ptp(game.loss) or 1.0)


class FeedExp3Player(Player):
    """FeedExp3 (Piccolboni and Schindelhauer 2001), on differences of losses."""

    def __init__(self, trial: Trial, pareto: Ints, links: Floats, tuning: list[float]) -> None:
        super().__init__(trial)
        actions = len(trial.game.actions)
        ratio = math.log(actions) / trial.horizon
        usual: list[float] = [ratio**0.5, min(1.0, actions**0.5 * ratio**0.25)]
        self._rate, self._exploration = tuning or usual
        self._pareto, self._links, self._estimates = pareto, links, np.zeros(len(pareto))

    def warm_up(self, until: int) -> None:
        super().warm_up(until)
        self._estimates = len(self.board.loss) * self._links @ self.board.sums  # each had 1/N

    def advance(self, until: int) -> None:
        trial = self.trial
        until = min(until, trial.round + slice_size(30 * len(self.board.loss)))
        state = self._pareto, self._links, self._estimates, self._rate, self._exploration
        _play_feedexp3(self.board, *state, trial.rng, trial.world, until)
