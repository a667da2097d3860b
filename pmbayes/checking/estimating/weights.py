"""Importance weights that correct a sampler whose own density is known (Vehtari et al. 2024)."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, softmax

from pmbayes.base.arrays import Floats
from pmbayes.checking.diagnosis import approximate
from pmbayes.checking.target import HasDensity, Target
from pmbayes.io.draws.trace import Trace
from pmbayes.stats import pareto

_LEAST_ESS = 100  # of the weights, for a standard error to mean anything
_CONSTANT = 1e-6  # log ratios that vary less belong to an exact sampler


def log_ratios(target: Target, trace: Trace) -> Floats | None:
    """The log of the posterior over the sampler's own density at each draw, if that is known."""
    if "own_log_density" in trace.stats and isinstance(target, HasDensity):
        free = target.free_draws(trace.variables, trace.draws)
        density = None if free is None else target.log_density(free)
        return None if density is None else density - trace.stats["own_log_density"]
    if not trace.approximation or trace.resampled or approximate.why_no_ratios(trace):
        return None
    if any(run.weights is None for run in approximate.importance(trace)):  # repeats show that too
        return None
    density, own = trace.stats["log_density"], trace.stats["log_approx"]
    # Stan writes 0 for the density at a draw that the model rejects.
    ratios = np.where(np.isfinite(density) & (density != 0), density - own, -np.inf)
    return ratios - logsumexp(ratios, axis=1, keepdims=True)  # each run lacks its own constant


@dataclass(frozen=True, eq=False)
class Weights:
    """A sampler's importance weights.

    Attributes
    ----------
    smoothed : (chain, draw), with mean 1; None if no estimate could trust them
    limit : the largest Pareto k that so many draws can bear
    """

    log_ratios: Floats
    pareto_k: float
    limit: float
    smoothed: Floats | None

    @classmethod
    def of(cls, ratios: Floats | None) -> "Weights | None":
        """The weights for these log `ratios`, unless there are none or they are all equal."""
        if ratios is None or np.isnan(ratios).any() or not np.isfinite(ratios.max()):
            return None
        if ratios.max() - ratios.min() < _CONSTANT:
            return None
        limit = min(1 - 1 / math.log10(max(ratios.size, 11)), approximate.PARETO_K)
        shape = _tail_shape(ratios)
        if shape > limit or 1 / (softmax(ratios) ** 2).sum() < _LEAST_ESS:
            return cls(ratios, shape, limit, None)
        smoothed, possible = ratios.copy(), np.isfinite(ratios)
        smoothed[possible] = pareto.smoothed(ratios[possible])
        return cls(ratios, shape, limit, ratios.size * softmax(smoothed))

    def shapes(self, series: Floats, *, is_event: bool) -> Floats:
        """Pareto k for each statistic of a quantity: of the weights, or of its terms if greater.

        The terms of a mean are the weights times the deviations, and of an sd times their squares.
        A quantile's and a probability's are no larger than the weights.
        """
        if is_event:
            return np.array([self.pareto_k])
        with np.errstate(divide="ignore"):
            distance = np.log(np.abs(series - np.average(series, weights=self.smoothed)))
        moments = [_tail_shape(self.log_ratios + power * distance) for power in (1, 2)]
        return np.maximum([*moments, -np.inf, -np.inf, -np.inf], self.pareto_k)


def _tail_shape(log_terms: Floats) -> float:
    """Pareto k; or −inf if the largest terms are tied, so that there is no tail."""
    with np.errstate(all="ignore"):
        shape = pareto.k_hat(log_terms)
    return -np.inf if shape is None or math.isnan(shape) else shape
