"""The Laplace approximation in softmax coordinates, where the mode is never on a face."""

import numpy as np
from scipy.special import log_softmax

from pmbayes.checking.sampler import Draws
from pmbayes.monitoring.posteriors import Posterior
from pmbayes.monitoring.samplers.centre import typical_point, whitening
from pmbayes.monitoring.samplers.evidence import Evidence
from pmbayes.monitoring.samplers.exact.gamma import TINY


def sample(posterior: Posterior, draws: int, rng: np.random.Generator) -> Draws:
    """Logistic-normal draws, with their density.

    The softmax's Jacobian, ∏ pⱼ, adds 1 to each outcome's power. At the mode the gradient
    vanishes, so the curvature carries over to log p by the chain rule alone.
    """
    rows, powers = Evidence.of(posterior).powers
    mode, weights = typical_point(rows, powers, posterior.prior.precision)
    directions, _ = whitening(rows, weights, posterior.prior.precision, mode)
    normal = rng.standard_normal((draws, len(directions)))
    log_p = log_softmax(np.log(mode) + normal @ (directions / mode), axis=1)
    log_density = -(normal**2).sum(axis=1) / 2 - log_p.sum(axis=1)
    return Draws(np.maximum(np.exp(log_p), TINY), log_density, method="softmax coordinates")
