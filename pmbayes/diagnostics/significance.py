"""Two-sample tests that take their Monte Carlo error from each side's ESS."""

import numpy as np
from scipy import stats

from pmbayes.arrays import Floats
from pmbayes.diagnostics.moments import Estimates

FALSE_ALARMS = 0.002  # the chance that a correct sampler fails any test of one verdict
EQUIVALENCE = 0.05  # the level of each test that rules a discrepancy out


def freedom(first: Estimates, second: Estimates) -> Floats:
    """Degrees of freedom. An ESS is itself an estimate, from about a tenth as many batches."""
    return np.maximum(np.minimum(first.ess, second.ess) / 10, 3)


def difference_p(first: Estimates, second: Estimates) -> Floats:
    """The two-sided p-value for equal means.

    A skewed series looks too precise when its mean happens to be low, and the other side's
    variance is too small when it happens to be high. So each side takes the larger variance.
    """
    variance = np.maximum(first.variance, second.variance)
    error = np.sqrt(variance * (1 / first.ess + 1 / second.ess))
    return 2 * stats.t.sf(np.abs(first.value - second.value) / error, freedom(first, second))


def counts_p(first: Estimates, second: Estimates) -> Floats:
    """The two-sided p-value for equal shares: Fisher's exact test on effective counts."""
    sizes = [np.rint(side.ess).astype(int) for side in (first, second)]
    hits = [
        np.rint(side.value * n).astype(int) for side, n in zip((first, second), sizes, strict=True)
    ]
    law = stats.hypergeom(sum(sizes), sum(hits), sizes[0])
    one_sided = np.minimum(np.minimum(law.cdf(hits[0]), law.sf(hits[0] - 1)), 0.5)
    return 2 * stats.t.sf(stats.norm.isf(one_sided), freedom(first, second))


def margin(first: Estimates, second: Estimates, scales: tuple[Floats, Floats]) -> Floats:
    """The half-width that an equivalence test adds to a difference of means over their scales."""
    variance = sum(
        side.variance / side.ess / scale**2
        for side, scale in zip((first, second), scales, strict=True)
    )
    return stats.t.isf(EQUIVALENCE, freedom(first, second)) * np.sqrt(variance)
