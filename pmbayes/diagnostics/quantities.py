"""The continuous quantities on which draws are compared."""

import numpy as np

from pmbayes.arrays import Floats
from pmbayes.games.decision import Decision
from pmbayes.targets import AnyPosterior

LOG_LIKELIHOOD = "the log-likelihood"


def names(game: Decision) -> list[str]:
    """Each p[j], each action's expected loss, and the log-likelihood."""
    return [
        *(f"p[{outcome}]" for outcome in game.outcomes),
        *(f"the expected loss of action {action}" for action in game.actions),
        LOG_LIKELIHOOD,
    ]


def values(posterior: AnyPosterior, p: Floats) -> Floats:
    """The quantities of draws (..., M), along a new first axis."""
    parts = [p, posterior.game.expected_loss(p), posterior.log_likelihood(p)[..., None]]
    return np.concatenate([np.moveaxis(part, -1, 0) for part in parts])


def rounding(posterior: AnyPosterior) -> Floats:
    """For each quantity, a size below which differences may be rounding alone."""
    game = posterior.game
    losses = np.abs(game.loss).max(axis=1)
    return 1e-14 * np.array([*np.zeros(len(game.outcomes)), *losses, posterior.observations])
