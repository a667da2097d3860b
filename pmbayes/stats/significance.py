"""Two-sample tests that take their Monte Carlo error from each side's ESS."""

from typing import Any, NamedTuple

import numpy as np
from scipy import stats
from scipy.special import ndtri, stdtr, stdtrit

from pmbayes.arrays import Floats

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

    To save time, the normal approximation settles the plain cases: within 3 standard errors,
    which is given 1, and beyond 9 where the counts are large.
    """
    pooled = (first.value * first.ess + second.value * second.ess) / (first.ess + second.ess)
    variance = pooled * (1 - pooled) * (1 / first.ess + 1 / second.ess)
    z = np.abs(first.value - second.value) / np.sqrt(variance + 1e-300)
    expected = np.minimum(pooled, 1 - pooled) * np.minimum(first.ess, second.ess)
    odd, plain = (z > 3) & ((z < 9) | (expected < 50)), (z >= 9) & (expected >= 50)
    chances = np.where(plain, 2 * stdtr(freedom(first, second), -z), 1.0)
    if odd.any():
        sizes = [np.rint(side.ess[odd]).astype(int) for side in (first, second)]
        hits = [
            np.rint(side.value[odd] * n) for side, n in zip((first, second), sizes, strict=True)
        ]
        law = sum(sizes), sum(hits), sizes[0]
        tails = stats.hypergeom.cdf(hits[0], *law), stats.hypergeom.sf(hits[0] - 1, *law)
        chances[odd] = 2 * stdtr(
            freedom(first, second)[odd], ndtri(np.minimum(*tails).clip(0, 0.5))
        )
    return chances


def critical(first: Estimate, second: Estimate) -> float:
    """The standard errors that an equivalence test adds to a difference."""
    return float(stdtrit(freedom(first, second), 1 - EQUIVALENCE))
