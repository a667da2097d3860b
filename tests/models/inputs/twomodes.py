"""A tight prior that the data contradict, under a heavy-tailed likelihood: two modes."""

import numpy as np
import pymc as pm

Y = 20 + np.linspace(-0.4, 0.4, 36)


def build():
    with pm.Model() as m:
        level = pm.Normal("level", 0, 1)
        pm.StudentT("y", nu=1, mu=level, sigma=0.3, observed=Y)
    return m


def density(x):
    return -(x**2) / 2 - np.log1p(((Y[:, None] - x) / 0.3) ** 2).sum(0)


def grid(model, draws, rng):
    """Exact, by inverting the CDF on a fine grid over both modes."""
    x = np.linspace(-10, 30, 200001)
    lp = density(x)
    c = np.cumsum(np.exp(lp - lp.max()))
    return {"level": np.interp(rng.random(draws), c / c[-1], x + 1e-4)}
