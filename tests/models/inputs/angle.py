"""A direction whose posterior straddles the cut at pi. Conjugate, so the draws are exact."""

import numpy as np
import pymc as pm

Y = np.array([2.9, -3.0, 3.1, -2.7, 2.6, 3.0, -3.1, 2.8])


def build():
    with pm.Model() as m:
        theta = pm.VonMises("theta", mu=0, kappa=0.5)
        pm.VonMises("y", mu=theta, kappa=4, observed=Y)
    return m


def exact(model, draws, rng):
    z = 0.5 + 4 * np.exp(1j * Y).sum()
    return {"theta": rng.vonmises(np.angle(z), abs(z), draws)}


def zero_to_two_pi(model, draws, rng):
    return {"theta": exact(model, draws, rng)["theta"] % (2 * np.pi)}
