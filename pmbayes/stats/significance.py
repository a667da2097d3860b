"""Two-sample tests that take their Monte Carlo error from each side's ESS."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln, ndtri, stdtr, stdtrit

from pmbayes.base.arrays import Floats

FALSE_ALARMS = 0.002  # the chance that a correct sampler fails any test of one verdict
EQUIVALENCE = 0.05  # the level of each test that rules a discrepancy out


class Estimate(NamedTuple):
    """The mean of a series, with the series' variance and ESS.

    The three are floats for one series, or arrays for several.
    """

    value: Any
    variance: Any
    ess: Any

    def with_ess(self, ess: Floats | float) -> "Estimate":
        """The same estimate with another ESS, of at least 1."""
        return Estimate(self.value, self.variance, np.maximum(ess, 1))


def _freedom(first: Estimate, second: Estimate) -> Floats:
    """The degrees of freedom. An ESS is itself an estimate, from about a tenth as many batches."""
    return np.maximum(np.minimum(first.ess, second.ess) / 10, 3)


def difference_p(first: Estimate, second: Estimate) -> float:
    """The two-sided p-value for equal means.

    A skewed series looks too precise when its mean happens to be low, and the other side's
    variance is too small when it happens to be high. So each side takes the larger variance.
    """
    variance = np.maximum(first.variance, second.variance)
    t = (first.value - second.value) / np.sqrt(variance * (1 / first.ess + 1 / second.ess))
    return float(2 * stdtr(_freedom(first, second), -np.abs(t)))


def counts_p(first: Estimate, second: Estimate) -> Floats:
    """Two-sided p-values for equal shares: Fisher's exact test on effective counts.

    The hypergeometric law is log-concave, so a tail is at most the geometric series that starts
    as it does. That is under a tenth too much for a p-value below 0.002.
    """
    n, m = np.rint(first.ess), np.rint(second.ess)
    a, b = np.rint(first.value * n), np.rint(second.value * m)
    more = a * m > b * n
    a, b = np.where(more, a, n - a), np.where(more, b, m - b)  # so that the upper tail is wanted

    def log_choose(size: Floats, chosen: Floats) -> Floats:
        return gammaln(size + 1) - gammaln(chosen + 1) - gammaln(size - chosen + 1)

    ratio = (n - a) * b / ((a + 1) * (m - b + 1))
    tail = np.exp(log_choose(n, a) + log_choose(m, b) - log_choose(n + m, a + b)) / (1 - ratio)
    return 2 * stdtr(_freedom(first, second), ndtri(tail.clip(0, 0.5)))


def critical(first: Estimate, second: Estimate) -> float:
    """The number of standard errors that an equivalence test adds to a difference."""
    return float(stdtrit(_freedom(first, second), 1 - EQUIVALENCE))
