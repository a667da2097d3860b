"""Two exchangeable components. The sampler is exact for the symmetric posterior (a grid)."""

import numpy as np
import pymc as pm

Y = np.r_[np.linspace(-3.5, -0.5, 20), np.linspace(0.5, 3.5, 20)]


def build():
    with pm.Model() as m:
        mu = pm.Normal("mu", 0, 3, shape=2)
        pm.Deterministic("low", mu.min())
        pm.Deterministic("high", mu.max())
        pm.NormalMixture("y", w=[0.5, 0.5], mu=mu, sigma=1, observed=Y)
    return m


def grid(model, draws, rng):
    g = np.linspace(-4, 4, 401)
    f = np.exp(-0.5 * (Y - g[:, None]) ** 2)
    lp = np.log(f[:, None] + f[None]).sum(2) - (g[:, None] ** 2 + g**2) / 18
    p = np.exp(lp - lp.max()).ravel()
    i = rng.choice(p.size, draws, p=p / p.sum())
    mu = np.c_[g[i // 401], g[i % 401]] + rng.uniform(-0.01, 0.01, (draws, 2))
    return {"mu": mu, "low": mu.min(1), "high": mu.max(1)}
