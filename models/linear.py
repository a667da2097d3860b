"""The posterior of a linear game. The mean of n readings of a row is N(row · p, 1/n)."""

import numpy as np
import pymc as pm

from pmbayes.monitoring.games import LinearGame
from pmbayes.monitoring.posteriors import LinearPosterior


def build(game: LinearGame) -> pm.Model:
    """The whole model, waiting for its data."""
    rows = len(game.signal)
    with pm.Model(coords={"outcome": game.outcomes}) as whole:
        plays, mean = pm.Data("plays", np.zeros(rows)), pm.Data("mean", np.zeros(rows))
        p = pm.Normal("p", 0.0, tau=pm.Data("precision", np.array(1.0)), dims="outcome")
        # A row that was never read has all but no precision.
        expected, weight = pm.math.dot(np.array(game.signal), p), pm.math.maximum(plays, 1e-200)
        pm.Normal("likelihood", expected, tau=weight, observed=mean)
    return whole


def data(posterior: LinearPosterior) -> dict[str, np.ndarray]:
    """The values of the model's `pm.Data` for one posterior."""
    return {
        "plays": np.array(posterior.plays),
        "mean": posterior.sums / np.maximum(posterior.plays, 1),
        "precision": np.array(posterior.prior.precision),
    }
