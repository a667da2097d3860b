"""Draws from an untruncated Gaussian: TSPM-Gaussian in a linear game, where it is exact."""

import numpy as np

from pmbayes.base.arrays import Floats
from pmbayes.base.errors import SamplerError
from pmbayes.checking.sampler import Draws
from pmbayes.monitoring.posteriors import LinearPosterior
from pmbayes.monitoring.samplers.kernel import cholesky, kernel, solve
from pmbayes.monitoring.samplers.tspm import SINGULAR


@kernel
def fill(precision: Floats, shift: Floats, rng: np.random.Generator, out: Floats) -> bool:
    """Fill `out` from N(B⁻¹b, B⁻¹), as B⁻¹(b + Lz) with B = LLᵀ. False if B is singular."""
    factor = precision.copy()
    if not cholesky(factor):
        return False
    for p in out:
        for i in range(len(p)):
            p[i] = shift[i]
        for k in range(len(p)):
            normal = rng.standard_normal()
            for i in range(k, len(p)):
                p[i] += factor[i, k] * normal
        solve(factor, p)
    return True


def sample(posterior: LinearPosterior, draws: int, rng: np.random.Generator) -> Draws:
    """Independent draws from the posterior of a linear game."""
    signal = posterior.game.signal
    out = np.empty((draws, signal.shape[1]))
    precision = posterior.prior.precision * np.eye(signal.shape[1])
    precision += (signal.T * posterior.plays) @ signal
    if not fill(precision, signal.T @ posterior.sums, rng, out):
        raise SamplerError(SINGULAR)
    return Draws(out, proposals=draws, method="Gaussian")
