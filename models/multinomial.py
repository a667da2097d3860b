"""The exact posterior over the simplex: the ground truth that samplers are judged against.

    from pmbayes.models import multinomial
    with multinomial.posterior_model(posterior):
        idata = pm.sample()

It is built from the feedback matrix and the counts, and shares no code with the samplers.
The prior and the counts are `pm.Data`, so one compilation serves every log of a game.
"""

import numpy as np
import pymc as pm

from pmbayes.games import Game
from pmbayes.targets import Posterior


def model(game: Game) -> pm.Model:
    """p under either prior: flat, times ∏ pⱼ^(αⱼ − 1) · exp(−λ‖p‖²/2)."""
    flat = np.ones(len(game.outcomes))
    with pm.Model(coords={"outcome": game.outcomes}) as prior:
        alpha, precision = pm.Data("alpha", flat), pm.Data("precision", np.array(0.0))
        p = pm.Dirichlet("p", flat, dims="outcome")
        pm.Potential("prior", pm.math.sum((alpha - 1) * pm.math.log(p) - precision * p**2 / 2))
    return prior


def add_likelihood(prior: pm.Model, game: Game) -> pm.Model:
    """Add the counts to any model that defines `p`. Each action's counts are multinomial."""
    action, _, shows = signal_rows(game)
    with prior:
        counts = pm.Data("counts", np.zeros(len(action)))
        # The floor keeps 0 · log 0 at 0 when a parametric model's tail underflows.
        chance = pm.math.maximum(pm.math.dot(shows, prior["p"]), 1e-300)
        pm.Potential("likelihood", pm.math.sum(counts * pm.math.log(chance)))
    return prior


def signal_rows(game: Game) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each action and symbol that can occur, and the outcomes under which it does."""
    pairs = [(i, y) for i, row in enumerate(game.feedback) for y in np.unique(row)]
    action, symbol = np.array(pairs).T
    return action, symbol, (game.feedback[action] == symbol[:, None]).astype(float)


def build(game: Game) -> pm.Model:
    """The whole model, waiting for its data."""
    return add_likelihood(model(game), game)


def data(posterior: Posterior) -> dict[str, np.ndarray]:
    """The values of the model's `pm.Data` for one posterior."""
    action, symbol, _ = signal_rows(posterior.game)
    return {
        "counts": posterior.counts[action, symbol].astype(float),
        "alpha": np.array(posterior.prior.alpha),
        "precision": np.array(posterior.prior.precision),
    }


def posterior_model(posterior: Posterior) -> pm.Model:
    """The model with its data, to sample or extend."""
    whole = build(posterior.game)
    pm.set_data(data(posterior), model=whole)
    return whole
