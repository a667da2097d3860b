"""What a policy is: a way to turn a belief into an action."""

import copy
from typing import Self

import numpy as np

from pmbayes.monitoring.bandit.belief import Belief
from pmbayes.monitoring.bandit.board import ROUND, Board, play_in_turn, step
from pmbayes.monitoring.samplers.registry import GameSampler

Generator = np.random.Generator


class Policy:
    """A new policy needs only `choose`. For speed, it may replace `advance` with a kernel.

    `__init__` works out what depends on the game alone, and `begin` sets up one run.
    """

    belief: Belief  # set by `on`
    name = ""
    sampler: GameSampler | None = None  # the sampler that its belief draws with
    warmup = 0  # forced plays of each action
    compiled = True  # whether it runs in a kernel, and so gains from several threads
    thompson = False  # whether, like Thompson sampling, it never plays only to learn
    note = ""  # how its play may differ from the draws that `validate` judges

    def on(self, belief: Belief, horizon: int) -> Self:
        """A copy that is ready to act on `belief`."""
        ready = copy.copy(self)
        ready.belief = belief
        ready.begin(horizon)
        return ready

    def begin(self, horizon: int) -> None:
        """Set up a run's own state."""

    def choose(self, rng: Generator, count: int) -> list[int]:
        """`count` actions, each chosen as if it were the next."""
        raise NotImplementedError

    def advance(self, board: Board, rng: Generator, world: Generator, until: int) -> None:
        """Work toward round `until` for a moment, and return so that Ctrl-C can be answered."""
        step(board, self.choose(rng, 1)[0], world)

    def warm_up(self, board: Board, world: Generator, until: int) -> None:
        """Play the forced rounds that come first. Like `advance`, it returns after a moment."""
        play_in_turn(board, world, min(until, board.clock[ROUND] + 1_000_000))
