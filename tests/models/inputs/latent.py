import numpy as np
import pymc as pm

Y = np.array([-1.1, 0.2, 2.4, 0.9, 9.0])
C = np.array([-1.0, 1.0, 3.0])


def build():
    with pm.Model() as m:
        z = pm.Categorical("z", p=np.ones(3) / 3, shape=5)
        shift = pm.Normal("shift", 0, 0.5)
        pm.Normal("y", shift + pm.math.constant(C)[z], 1, observed=Y)
    return m


def exact(model, draws, rng):
    g = np.linspace(-4, 5, 9001)
    L = np.exp(-0.5 * (Y[None, :, None] - g[:, None, None] - C) ** 2)
    c = np.cumsum(np.exp(-2 * g**2) * L.sum(2).prod(1))
    s = np.interp(rng.random(draws), c / c[-1], g + 5e-4)
    P = np.exp(-0.5 * (Y[None, :, None] - s[:, None, None] - C) ** 2)
    P = (P / P.sum(2, keepdims=True)).cumsum(2)
    return {"shift": s, "z": (rng.random((draws, 5, 1)) > P).sum(2)}


def one_based(model, draws, rng):
    d = exact(model, draws, rng)
    return {"shift": d["shift"], "z": d["z"] + 1}


def marginal(model, draws, rng):
    return {"shift": exact(model, draws, rng)["shift"]}
