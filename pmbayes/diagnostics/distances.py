"""How far draws lie from the posterior, and what that does to decisions."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax
from scipy.stats import wasserstein_distance

from pmbayes.arrays import Floats
from pmbayes.reference.compat import psis_loo
from pmbayes.targets import AnyPosterior


@dataclass(frozen=True)
class Distances:
    """Estimates from finite draws, so a correct sampler's are small rather than zero.

    Attributes
    ----------
    wasserstein : float
        The largest 1-Wasserstein distance among the marginals of p, in posterior sd.
    total_variation : float
        Between the chances with which Thompson sampling would play each action.
    extra_loss : float
        The posterior expected loss of one round played on these draws, less that of one played
        on the posterior's. Too little exploration makes it negative.
    pareto_k, importance_ess : float or None
        Of the ratios of the posterior to the sampler's own density, if it gave one.
    """

    wasserstein: float
    total_variation: float
    extra_loss: float
    pareto_k: float | None = None
    importance_ess: float | None = None


def measure(
    posterior: AnyPosterior, p: Floats, reference: Floats, log_density: Floats | None
) -> Distances:
    """The distances of draws (chain, draw, M) from the reference's."""
    game = posterior.game
    ours, true = (side.reshape(-1, side.shape[-1]) for side in (p, reference))
    gaps = [wasserstein_distance(a, b) / b.std() for a, b in zip(ours.T, true.T, strict=True)]
    moved = game.prob_best(ours) - game.prob_best(true)
    extra = float(moved @ game.gaps(true.mean(axis=0)))
    weights = () if log_density is None else importance(posterior.log_density(p) - log_density)
    return Distances(float(max(gaps)), float(np.abs(moved).sum() / 2), extra, *weights)


def importance(log_ratios: Floats) -> tuple[float | None, float | None]:
    """Pareto k-hat (Vehtari et al. 2024) and Kish's ESS of (chain, draw) log importance ratios."""
    if not np.isfinite(log_ratios).all():
        return math.inf, None
    ess = float(1 / (softmax(log_ratios) ** 2).sum())
    if np.ptp(log_ratios) < 1e-6:  # the densities are proportional, and there is no tail to fit
        return None, ess
    # Leave-one-out smooths the ratios 1/likelihood, so it is given their inverse.
    return float(psis_loo(log_ratios.max() - log_ratios[..., None])[1][0]), ess
