"""The density G that the paper's Gaussian proposal claims to draw from (its equation 2).

It is the exact model with each action's multinomial replaced by exp(−n‖q − Sp‖²/2), where q is
the action's observed frequencies.
"""

import numpy as np
import pymc as pm

from pmbayes.monitoring.games import Game
from pmbayes.monitoring.posteriors import Posterior

from . import multinomial


def build(game: Game) -> pm.Model:
    """The whole model, waiting for its data."""
    action, _, shows = multinomial.signal_rows(game)
    with multinomial.model(game) as whole:
        plays = pm.Data("plays", np.zeros(len(action)))
        seen = pm.Data("seen", np.zeros(len(action)))
        misfit = seen - pm.math.dot(shows, whole["p"])
        pm.Potential("likelihood", -pm.math.sum(plays * misfit**2) / 2)
    return whole


def data(posterior: Posterior) -> dict[str, np.ndarray]:
    """The values of the model's `pm.Data` for one posterior."""
    values = multinomial.data(posterior)
    action, _, _ = multinomial.signal_rows(posterior.game)
    plays = posterior.counts.sum(axis=1)[action].astype(float)
    seen = values.pop("counts") / np.maximum(plays, 1)
    return {**values, "plays": plays, "seen": seen}
