"""Leave-one-out for observations that come in kinds, with a count of each.

Observations of one kind have the same likelihood. So PSIS runs on one column for each kind,
which leaves out one observation, and the results are weighted by the counts.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from pmbayes.arrays import Floats
from pmbayes.compat import psis_loo
from pmbayes.errors import describe

PARETO_K = 0.7  # above this PSIS is unreliable
BLOCKS = 100  # the most columns of log-likelihood that are saved


def leave_one_out(chance: Floats, efficiency: float) -> tuple[float, float, str]:
    """One observation's log density and k-hat, from its (chain, draw) chance, and any failure.

    `efficiency` is the draws' ESS over their number. Where PSIS fails, the plain importance
    estimate stands in, with an infinite k-hat.
    """
    log_chance = np.log(chance)
    if np.ptp(log_chance) < 1e-9:  # as for a price that always sells: nothing to smooth
        return float(log_chance.mean()), np.nan, ""
    try:
        (elpd,), (k,) = psis_loo(log_chance[..., None], efficiency)
    except (ValueError, ArithmeticError, IndexError) as error:
        failure = describe(error)
    else:
        if np.isfinite(elpd):
            return float(elpd), np.inf if np.isnan(k) else float(k), ""
        failure = "it gave no number"
    return float(np.log(chance.min()) - np.log((chance.min() / chance).mean())), np.inf, failure


def total(pointwise: Floats, counts: Floats) -> tuple[float, float]:
    """The sum over all observations, and its standard error."""
    mean = np.average(pointwise, weights=counts)
    return float(counts @ pointwise), float(np.sqrt(counts @ (pointwise - mean) ** 2))


def stacking(pointwise: Floats, counts: Floats) -> Floats:
    """The weights on (model, kind) log densities whose mixture predicts best (Yao et al. 2018)."""
    densities, size = softmax(pointwise[:, counts > 0], axis=0), len(pointwise)
    shares = counts[counts > 0] / counts.sum()

    def loss(weights: Floats) -> tuple[float, Floats]:
        mixed = np.maximum(weights @ densities, 1e-300)
        return -shares @ np.log(mixed), -densities @ (shares / mixed)

    whole = {"type": "eq", "fun": lambda weights: weights.sum() - 1}
    options = {"ftol": 1e-15, "maxiter": 1000}
    solution = minimize(
        loss,
        np.full(size, 1 / size),
        jac=True,
        bounds=[(0, 1)] * size,
        constraints=whole,
        options=options,
    ).x.clip(0)
    return solution / solution.sum()


def blocks(counts: Floats) -> Floats:
    """The observations dealt at random into at most `BLOCKS` equal blocks, as (kind, block) counts.

    The same counts are always dealt alike, so that models of one log can be compared by block.
    """
    rng, left = np.random.default_rng(0), counts.astype(np.int64)
    if left.sum() <= BLOCKS:
        return np.repeat(np.eye(len(left)), left, axis=1)
    dealt = []
    for rest in range(BLOCKS, 0, -1):
        if left.sum() < 10**9:
            hand = rng.multivariate_hypergeometric(left, int(left.sum()) // rest)
        else:  # past NumPy's limit for that; the sizes then vary by under a thousandth
            hand = rng.binomial(left, 1 / rest)
        dealt.append(hand)
        left = left - hand
    return np.transpose(dealt).astype(float)
