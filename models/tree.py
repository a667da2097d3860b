"""The exact posterior again, in coordinates that NUTS finds easy. It is what `validate` runs.

The outcomes are split in two by the signal row with most counts, and each part likewise. Under a
Dirichlet prior the share that goes left at each split is an independent Beta, and p is the product
of the shares along a path. So the directions that the data pin down most lie along axes. In the
shares' logits, the Betas' density with its Jacobian is ∏ pⱼ^αⱼ. Under α < 1 the logits are
`stretch`ed.

The tests hold it to `multinomial` and `gaussian`, which are the ones to read first. One compiled
model serves both, for every game with as many outcomes.
"""

import numpy as np
import pymc as pm

from pmbayes.base.arrays import Floats
from pmbayes.monitoring.posteriors import Posterior
from pmbayes.monitoring.posteriors.tree import paths, stretch

from . import gaussian, multinomial


def build(size: int) -> pm.Model:
    """The model of `size` outcomes, waiting for its data."""
    with pm.Model() as model:
        # One array, since nutpie's time to compile grows with the number of `pm.Data`.
        table = pm.Data("table", np.zeros((2 * size, size + 3)))
        turns = table[: 2 * size - 2, :size]
        prior = table[2 * size - 2]
        rows = table[2 * size - 1 :]
        alpha, precision, stretched = prior[:size], prior[size], prior[size + 1]
        shows, counts, plays, seen = rows[:, :size], rows[:, -3], rows[:, -2], rows[:, -1]

        x = pm.Flat("x", shape=size - 1)
        logit = 2 * pm.math.sinh(stretched * x / 2) + (1 - stretched) * x
        jacobian = pm.math.log(pm.math.cosh(stretched * x / 2)).sum()
        log_shares = -pm.math.log1pexp(pm.math.concatenate([-logit, logit]))
        log_p = (turns * log_shares[:, None]).sum(axis=0)
        p = pm.math.exp(log_p)
        chance = (shows * p).sum(axis=1) + 1e-300
        fit = counts * pm.math.log(chance) - plays * (seen - chance) ** 2 / 2
        log_prior = (alpha * log_p - precision * p**2 / 2).sum() + jacobian
        pm.Potential("density", log_prior + fit.sum())
    return model


def data(posterior: Posterior, *, proposal: bool = False) -> dict[str, Floats]:
    """The model's `pm.Data` for a posterior, or for the density of its Gaussian `proposal`."""
    shows, prior = multinomial.signal_rows(posterior.game)[2], posterior.prior
    weights = np.zeros((len(shows), 3))
    if proposal:
        values = gaussian.data(posterior)
        weights[:, 1], weights[:, 2] = values["plays"], values["seen"]
    else:
        weights[:, 0] = multinomial.data(posterior)["counts"]
    used = weights.any(axis=1) & ~shows.all(axis=1)
    used[0] = True  # so that there is one
    parts = [
        np.pad(paths(posterior), ((0, 0), (0, 3))),
        np.append(prior.alpha, [prior.precision, stretch(posterior), 0]),
        np.hstack([shows, weights])[used],
    ]
    return {"table": np.vstack(parts)}
