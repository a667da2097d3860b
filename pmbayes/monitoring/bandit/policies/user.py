"""A user's own policy class, run in Python a round at a time."""

from collections.abc import Callable
from numbers import Integral
from typing import Any, Protocol

import numpy as np

from pmbayes.base.errors import SamplerError, raised
from pmbayes.monitoring.bandit.board import ROUND, Board, step
from pmbayes.monitoring.bandit.policies import base
from pmbayes.monitoring.bandit.policies.base import Generator


class Policy(Protocol):
    """A user's policy. Pass the class: each trial calls `MyPolicy(game, horizon)`."""

    def choose(self, rng: np.random.Generator) -> int:
        """The index of the action to play."""

    def observe(self, action: int, feedback: Any) -> None:
        """Learn what `action` showed: an index into `game.symbols`, or a linear game's vector."""


class UserPolicy(base.Policy):
    """Runs a user's class, which sees its actions and their feedback and nothing else."""

    compiled = False

    def __init__(self, build: Callable[..., Policy]) -> None:
        self._build = build

    def begin(self, horizon: int) -> None:
        self._instance = _call_user(self._build, self.belief.game, horizon)

    def warm_up(self, board: Board, world: Generator, until: int) -> None:
        self._play(board, int(board.clock[ROUND]) % len(board.loss), world)

    def advance(self, board: Board, rng: Generator, world: Generator, until: int) -> None:
        action, actions = _call_user(self._instance.choose, rng), len(board.loss)
        if not isinstance(action, Integral) or not 0 <= int(action) < actions:
            raise SamplerError(f"choose gave {action!r}, not an index from 0 to {actions - 1}")
        self._play(board, int(action), world)

    def _play(self, board: Board, action: int, world: Generator) -> None:
        row = step(board, action, world)
        shown = board.shown[board.starts[action] : board.starts[action + 1]].copy()
        feedback = shown if board.linear else int(self.belief.game.pairs[row, 1])
        _call_user(self._instance.observe, action, feedback)


def _call_user(function: Callable[..., Any], *arguments: object) -> Any:
    try:
        return function(*arguments)
    except (Exception, SystemExit) as error:
        raise raised("the policy", error) from error
