"""Leave-one-out for observations that come in kinds, with a count of each.

Observations of one kind have the same likelihood. So PSIS runs on one column for each kind,
which leaves out one observation, and the results are weighted by the counts.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

from pmbayes.base.arrays import Floats
from pmbayes.base.compat import psis_loo
from pmbayes.base.errors import describe

PARETO_K = 0.7  # above this PSIS is unreliable


def leave_one_out(log_chance: Floats, efficiency: float) -> tuple[Floats, Floats, str]:
    """Each column's log density and k-hat, from (chain, draw, column), and any failure.

    `efficiency` is the draws' ESS over their number. Where PSIS fails, the plain importance
    estimate stands in, with an infinite k-hat.
    """
    plain = np.log(log_chance[..., 0].size) - logsumexp(-log_chance, axis=(0, 1))
    varies = np.ptp(log_chance, axis=(0, 1)) >= 1e-9  # a price that always sells needs no smoothing
    elpd, k, failure = plain.copy(), np.full(len(plain), np.nan), "it gave no number"
    try:
        if varies.any():
            elpd[varies], k[varies] = psis_loo(log_chance[..., varies], efficiency)
    except (ValueError, ArithmeticError, IndexError) as error:
        if len(plain) > 1:  # find the columns at fault by halving
            halves = [leave_one_out(x, efficiency) for x in np.array_split(log_chance, 2, axis=-1)]
            elpds, ks, failures = zip(*halves, strict=True)
            return np.concatenate(elpds), np.concatenate(ks), max(failures)
        elpd[:], failure = np.nan, describe(error)
    failed = ~np.isfinite(elpd)
    k[varies & (failed | np.isnan(k))] = np.inf
    return np.where(failed, plain, elpd), k, failure if failed.any() else ""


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

    start, bounds = np.full(size, 1 / size), [(0, 1)] * size
    sum_to_one = {"type": "eq", "fun": lambda weights: weights.sum() - 1}
    options = {"ftol": 1e-15, "maxiter": 1000}
    fit = minimize(loss, start, jac=True, bounds=bounds, constraints=sum_to_one, options=options)
    weights = fit.x.clip(0)
    return weights / weights.sum()
