"""Normal data with two missing values, which PyMC imputes."""

import numpy as np
import pymc as pm

Y = np.array([0.4, np.nan, 1.9, 1.1, np.nan, 0.2, 1.5])


def build():
    with pm.Model() as m:
        mu = pm.Normal("mu", 0, 2)
        pm.Normal("y", mu, 1, observed=Y)
    return m


def _mu(y, draws, rng):
    p = 1 / 4 + len(y)
    return rng.normal(y.sum() / p, p**-0.5, draws)


def exact(model, draws, rng):
    mu = _mu(np.asarray(model.rvs_to_values[model["y_observed"]].eval()), draws, rng)
    return {"mu": mu, "y_unobserved": rng.normal(mu[:, None], 1, (draws, 2))}


def plugin(model, draws, rng):
    """Wrong: imputes around the posterior mean of mu."""
    mu = _mu(np.asarray(model.rvs_to_values[model["y_observed"]].eval()), draws, rng)
    return {"mu": mu, "y_unobserved": rng.normal(mu.mean(), 1, (draws, 2))}


def by_manual(model, draws, rng):
    """Exact, reading the data as docs/models.md says."""
    mu = _mu(model["y_observed"].get_value(), draws, rng)
    return {"mu": mu, "y_unobserved": rng.normal(mu[:, None], 1, (draws, 2))}
