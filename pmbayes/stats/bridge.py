"""The mass of one region of a density, by bridge sampling (Meng and Wong 1996).

The method and its error (Frühwirth-Schnatter 2004) are checked against known masses in the tests.
"""

import math
from collections.abc import Callable

import numpy as np
import scipy
from scipy.special import expit, gammaln

from pmbayes.base.arrays import Bools, Floats, evenly
from pmbayes.stats.ess import effective_size

_FREEDOMS = (3.0, 6.0, 15.0, 50.0, 500.0)  # of the t, from heavy tails to nearly normal
_MOST = 10_000  # draws in each half
_UNSEEN = 1e-6  # the probability of a discrete value that the draws never took

LogDensity = Callable[[Floats], Floats]


class Proposal:
    """A Student t fitted to draws (draw, coordinate), times each `discrete` one's frequencies."""

    def __init__(self, draws: Floats, discrete: Bools) -> None:
        self._discrete, smooth = discrete, draws[:, ~discrete]
        self._tables = [np.unique(column, return_counts=True) for column in draws[:, discrete].T]
        count, self._size = smooth.shape
        self._mean = smooth.mean(axis=0)
        covariance = (smooth - self._mean).T @ (smooth - self._mean) / count
        ridge = min(self._size / count, 1) ** 2 + 1e-10  # few draws overstate correlations
        covariance += np.diag(ridge * np.diag(covariance) + 1e-200)
        self._factor = np.linalg.cholesky(covariance)
        squares = self._squares(draws)
        self._freedom = max(_FREEDOMS, key=lambda freedom: self._log_t(squares, freedom).sum())

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        points = np.empty((count, len(self._discrete)))
        stretch = np.sqrt((self._freedom - 2) / rng.chisquare(self._freedom, (count, 1)))
        normal = rng.standard_normal((count, self._size))
        points[:, ~self._discrete] = self._mean + stretch * normal @ self._factor.T
        for k, (values, counts) in zip(np.flatnonzero(self._discrete), self._tables, strict=True):
            points[:, k] = rng.choice(values, count, p=counts / counts.sum())
        return points

    def log_density(self, points: Floats) -> Floats:
        """The log density. It is normalised, but for the small probability of unseen values."""
        total = self._log_t(self._squares(points), self._freedom)
        for column, (values, counts) in zip(points[:, self._discrete].T, self._tables, strict=True):
            index = np.searchsorted(values, column).clip(max=len(values) - 1)
            frequency = counts[index] / counts.sum()
            total += np.log(np.where(values[index] == column, frequency, _UNSEEN))
        return total

    def _squares(self, points: Floats) -> Floats:
        offsets = points[:, ~self._discrete] - self._mean
        return (scipy.linalg.solve_triangular(self._factor, offsets.T, lower=True) ** 2).sum(axis=0)

    def _log_t(self, squares: Floats, freedom: float) -> Floats:
        """The log density of a t with the draws' covariance, at squared Mahalanobis distances."""
        power = (freedom + self._size) / 2
        volume = np.log(np.diag(self._factor)).sum()
        volume += self._size / 2 * math.log((freedom - 2) * math.pi)
        height = gammaln(power) - gammaln(freedom / 2) - volume
        return height - power * np.log1p(squares / (freedom - 2))


def log_mass(
    draws: Floats, log_density: LogDensity, discrete: Bools, rng: np.random.Generator
) -> tuple[float, float]:
    """The log of the integral of a density from `draws` of it, and the standard error.

    Half of the draws fit the proposal. The bridge runs between that and the other half.
    """
    fitted, bridged = (evenly(half, _MOST) for half in np.array_split(draws, 2))
    proposal = Proposal(fitted, discrete)
    target, proposed = (
        np.nan_to_num(log_density(points) - proposal.log_density(points), nan=-1e100, neginf=-1e100)
        for points in (bridged, proposal.draw(len(bridged), rng))
    )

    def imbalance(estimate: float) -> float:
        return float(expit(estimate - target).sum() - expit(proposed - estimate).sum())

    finite = np.concatenate([target, proposed[proposed > -1e100]])
    estimate = scipy.optimize.brentq(imbalance, finite.min() - 50, finite.max() + 50, maxiter=1000)
    first, second = expit(estimate - target), expit(proposed - estimate)
    if not first.sum() > 1:  # the two sets do not overlap
        return estimate, math.inf
    size = np.fmin(effective_size(first[None]), len(first))
    variance = first.var() / first.mean() ** 2 / size
    variance += second.var() / second.mean() ** 2 / len(second)
    return estimate, math.sqrt(variance)
