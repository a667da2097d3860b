"""Demand at each price as if every price had met the same strata, such as days.

Each price's shares of sales are averaged over the strata by traffic. Where a stratum lacks a
price, or has too few offers of it, the rest of that cell comes from the Poisson model
`demand = level of the stratum × factor of the price`. The result is a share and an effective
number of offers at each price, which a constant mix leaves as they are in the log.

Averaging a posterior for each stratum would not do: the prior, and the rule that demand falls,
bias each thin stratum alike, which does not average out.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import softmax

from pmbayes.base.arrays import Bools, Floats, Ints

_HEAVIEST = 5  # times its price's mean weight that an offer may get; the model fills in the rest
_SMOOTHING = 0.05  # sales added at each price, which keep the model's logarithms finite
_STEPS = 100  # the most for either iteration; Newton's takes about five


@dataclass(frozen=True, eq=False)
class Standardised:
    """The `share` that sells and the effective `offers` at each price.

    `weights` holds the relative weight of an offer, by stratum and price. A price that is not
    `compared`, since it never stood beside the others, has no offers.
    """

    share: Floats
    offers: Floats
    weights: Floats
    compared: Bools


def families(offered: Bools) -> Ints:
    """A label for each price, equal for prices that a chain of shared strata links."""
    by_stratum = offered.astype(float)
    return connected_components(by_stratum.T @ by_stratum > 0, directed=False)[1]


def standardise(sales: Floats, offers: Floats) -> Standardised:
    """Standardise counts by stratum and price, for the family of prices with the most offers."""
    family = families(offers > 0)
    compared = family == np.bincount(family, offers.sum(axis=0)).argmax()
    cells = np.ix_(offers[:, compared].any(axis=1), compared)
    share, effective = np.zeros((2, len(family)))
    weights = np.zeros_like(offers)
    share[compared], effective[compared], weights[cells] = _linked(sales[cells], offers[cells])
    return Standardised(share, effective, weights, compared)


def _linked(sales: Floats, offers: Floats) -> tuple[Floats, Floats, Floats]:
    """The shares, effective offers and weights of prices that are all of one family."""
    traffic = offers.sum(axis=1, keepdims=True) / offers.sum()
    weights = np.minimum(traffic / offers.clip(1e-300), _HEAVIEST / offers.sum(axis=0))
    weights *= offers > 0
    lacking = (traffic - weights * offers).clip(0)  # the part of each cell that the model fills
    rate = _fitted(sales + _SMOOTHING * offers / offers.sum(axis=0), offers)
    share = (weights * sales + lacking * rate.clip(max=1)).sum(axis=0)
    mean = (traffic * rate).sum(axis=0)
    relative = _covariance(rate * offers, weights, lacking * rate) / np.outer(mean, mean)
    effective = np.minimum(1 / (mean * _quasi_variances(relative)), offers.sum(axis=0))
    return share.clip(0, 1), effective, weights


def _fitted(sales: Floats, offers: Floats) -> Floats:
    """The model's demand in every cell, by Newton's method with the strata's levels solved for."""
    factors = np.log(sales.sum(axis=0) / offers.sum(axis=0))
    of_strata = sales.sum(axis=1, keepdims=True)
    with np.errstate(divide="ignore"):
        exposure = np.log(offers)
    for _ in range(_STEPS):
        expected = of_strata * softmax(exposure + factors, axis=1)
        step = _inverse_information(expected) @ (sales - expected).sum(axis=0)
        factors += step / max(1, np.abs(step).max())
        if np.abs(step).max() < 1e-8:
            break
    return of_strata * np.exp(factors) / (offers @ np.exp(factors))[:, None]


def _inverse_information(expected: Floats) -> Floats:
    """The covariance of the prices' log factors, of which the first is fixed at 0."""
    shares = expected / expected.sum(axis=1, keepdims=True)
    information = np.diag(expected.sum(axis=0)) - expected.T @ shares
    inverse = np.zeros_like(information)
    ridge = 1e-12 * expected.sum() * np.eye(len(information) - 1)  # against rounding
    inverse[1:, 1:] = np.linalg.inv(information[1:, 1:] + ridge)
    return inverse


def _covariance(expected: Floats, weights: Floats, filled: Floats) -> Floats:
    """The covariance of the prices' shares by the delta method, for Poisson sales in each cell.

    A share is a weighted sum of sales, plus the `filled` part. That part moves with the strata's
    total sales and with the prices' factors, which are uncorrelated with each other.
    """
    totals = expected.sum(axis=1, keepdims=True)
    shares, direct = expected / totals, weights * expected
    by_factors = np.diag(filled.sum(axis=0)) - filled.T @ shares
    with_factors = np.diag(direct.sum(axis=0)) - direct.T @ shares
    through_factors = _inverse_information(expected) @ by_factors.T
    cross = direct.T @ (filled / totals) + with_factors @ through_factors
    of_filled = filled.T @ (filled / totals) + by_factors @ through_factors
    return np.diag((weights * direct).sum(axis=0)) + of_filled + cross + cross.T


def _quasi_variances(covariance: Floats) -> Floats:
    """Variances of independent estimates whose differences would vary as these do.

    Error that all prices share cannot change which is best, and must not blur their comparison.
    Independent estimates keep their own variances.
    """
    variances = covariance.diagonal().copy()
    if len(variances) == 1:
        return variances
    differences = (variances + variances[:, None] - 2 * covariance).clip(1e-300)
    others = ~np.eye(len(variances), dtype=bool)
    for _ in range(_STEPS):
        sums = variances + variances[:, None]
        parts = others * variances[:, None] / sums
        variances *= np.exp((parts * np.log(differences / sums)).sum(axis=1) / parts.sum(axis=1))
    return variances
