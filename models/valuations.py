"""Two-parameter models of what buyers would pay, for games whose outcomes have `edges`.

They are also examples of a user's model: a function of the game that defines `p`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm

from pmbayes.base.errors import InputError
from pmbayes.monitoring.games import Game


def lognormal(game: Game) -> pm.Model:
    """The log of a valuation is normal."""
    return _location_scale(game, pm.math.invprobit)


def loglogistic(game: Game) -> pm.Model:
    """The log of a valuation is logistic."""
    return _location_scale(game, pm.math.invlogit)


def _location_scale(game: Game, cdf: Callable[[Any], Any]) -> pm.Model:
    """The priors are wide on the scale of the edges, so the unit of money does not matter."""
    if game.edges is None or game.edges[0] <= 0:
        raise InputError("a model of valuations needs a game whose edges are all above 0")
    log_edges = np.log(game.edges)
    span = np.ptp(log_edges) or 1.0
    with pm.Model(coords={"outcome": game.outcomes}) as model:
        location = pm.Normal("location", log_edges.mean(), 2 * span)
        scale = pm.LogNormal("scale", np.log(span / 2), 1.0)
        below = pm.math.concatenate([[0.0], cdf((log_edges - location) / scale), [1.0]])
        pm.Deterministic("p", below[1:] - below[:-1], dims="outcome")
    return model
