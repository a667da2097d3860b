"""Two-sample tests that take their Monte Carlo error from each side's ESS."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln, ndtri, stdtr, stdtrit

from pmbayes.base.arrays import Floats

FALSE_ALARMS = 0.002  # the chance that a correct sampler fails any test of one verdict
EQUIVALENCE = 0.05  # the level of each test that rules a discrepancy out


class Estimate(NamedTuple):
    """The mean of a series, with the series' variance and ESS. Or arrays of them."""

    value: Any
    variance: Any
    ess: Any

    def worth(self, ess: Any) -> "Estimate":
        """The same with another ESS, of at least 1."""
        return Estimate(self.value, self.variance, np.maximum(ess, 1))


def freedom(first: Estimate, second: Estimate) -> Floats:
    """Degrees of freedom. An ESS is itself an estimate, from about a tenth as many batches."""
    return np.maximum(np.minimum(first.ess, second.ess) / 10, 3)


def score(first: Estimate, second: Estimate) -> Floats:
    """The difference of the means, in standard errors.

    A skewed series looks too precise when its mean happens to be low, and the other side's
    variance is too small when it happens to be high. So each side takes the larger variance.
    """
    variance = np.maximum(first.variance, second.variance)
    return (first.value - second.value) / np.sqrt(variance * (1 / first.ess + 1 / second.ess))


def difference_p(first: Estimate, second: Estimate) -> float:
    """The two-sided p-value for equal means."""
    return float(2 * stdtr(freedom(first, second), -np.abs(score(first, second))))


def counts_p(first: Estimate, second: Estimate) -> Floats:
    """Two-sided p-values for equal shares: Fisher's exact test on effective counts.

    The hypergeometric law is log-concave, so a tail is at most the geometric series that starts
    as it does. That is under a tenth too much for a p-value below 0.002.
    """
    n, m = np.rint(first.ess), np.rint(second.ess)
    a, b = np.rint(first.value * n), np.rint(second.value * m)
    more = a * m > b * n
    a, b = np.where(more, a, n - a), np.where(more, b, m - b)  # so that the upper tail is wanted

    def ways(size: Floats, chosen: Floats) -> Floats:
        return gammaln(size + 1) - gammaln(chosen + 1) - gammaln(size - chosen + 1)

    ratio = (n - a) * b / ((a + 1) * (m - b + 1))
    tail = np.exp(ways(n, a) + ways(m, b) - ways(n + m, a + b)) / (1 - ratio)
    return 2 * stdtr(freedom(first, second), ndtri(tail.clip(0, 0.5)))


def critical(first: Estimate, second: Estimate) -> float:
    """The standard errors that an equivalence test adds to a difference."""
    return float(stdtrit(freedom(first, second), 1 - EQUIVALENCE))
