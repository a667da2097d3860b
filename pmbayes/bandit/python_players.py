"""Policies that run in Python, a round at a time: any sampler, and a user's own policy."""

from collections.abc import Callable
from numbers import Integral
from typing import Any, Protocol

import numpy as np

from pmbayes.bandit.trial import OUTSIDE, Player, Trial, act, step
from pmbayes.errors import SamplerError, raised
from pmbayes.samplers.protocol import Sampler
from pmbayes.targets.posterior import on_simplex


class Policy(Protocol):
    """A user's policy. Pass the class: each trial calls `MyPolicy(game, horizon)`."""

    def choose(self, rng: np.random.Generator) -> int:
        """The index of the action to play."""

    def observe(self, action: int, feedback: Any) -> None:
        """Learn what `action` showed: an index into `game.symbols`, or a linear game's vector."""


class SamplerPlayer(Player):
    """Thompson sampling on a sampler that is called afresh each round.

    A draw off the simplex is played as it is, as BPM-TS does with its own, and counted.
    """

    def __init__(self, trial: Trial, sampler: Sampler) -> None:
        super().__init__(trial)
        self._sampler = sampler

    def advance(self, until: int) -> None:
        trial = self.trial
        p = np.ascontiguousarray(self._sampler.one(trial.posterior(), trial.rng))
        self.board.totals[OUTSIDE] += not (self.board.linear or on_simplex(p))
        act(self.board, p, trial.rng, trial.world)


class PolicyPlayer(Player):
    """Runs a `Policy`, which sees its actions and their feedback and nothing else."""

    def __init__(self, trial: Trial, build: Callable[..., Policy]) -> None:
        super().__init__(trial)
        self._policy = _guarded(build, trial.game, trial.horizon)

    def warm_up(self, until: int) -> None:
        self._play(self.trial.round % len(self.board.loss))

    def advance(self, until: int) -> None:
        action, actions = _guarded(self._policy.choose, self.trial.rng), len(self.board.loss)
        if not isinstance(action, Integral) or not 0 <= int(action) < actions:
            raise SamplerError(f"choose gave {action!r}, not an index from 0 to {actions - 1}")
        self._play(int(action))

    def _play(self, action: int) -> None:
        board = self.board
        step(board, action, self.trial.world)
        rows = slice(board.starts[action], board.starts[action + 1])
        shown = board.shown[rows].copy()
        feedback = shown if board.linear else int(self.trial.game.pairs[rows][shown.argmax(), 1])
        _guarded(self._policy.observe, action, feedback)


def _guarded(function: Callable[..., Any], *arguments: object) -> Any:
    try:
        return function(*arguments)
    except (Exception, SystemExit) as error:
        raise raised("the policy", error) from error
