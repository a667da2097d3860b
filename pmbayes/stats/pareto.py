"""Pareto k-hat (Vehtari et al. 2024). It equals ArviZ's, which takes a second to import."""

import math

import numpy as np
from scipy.special import exprel, softmax

from pmbayes.base.arrays import Floats

_LEAST_TAIL = 5  # the fewest ratios to which a tail is fitted
_PRIOR_SHAPE, _PRIOR_COUNT = 0.5, 10  # the estimate is pulled to this, as if by so many ratios
_MOST_MISSED = 100  # one resampled draw stands for at most this many, so that none dominates


def k_hat(log_ratios: Floats) -> float | None:
    """The shape of the ratios' upper tail. None if it is too short, or holds one value only."""
    return _of_tail(np.sort(log_ratios, axis=None)[-_tail_length(log_ratios.size) - 1 :])


def k_hat_resampled(log_ratios: Floats, draws: int) -> float | None:
    """As `k_hat`, from the distinct ratios among `draws` that were resampled by them.

    Resampling favours large ratios, so their own tail is too heavy. A draw with ratio r is picked
    about Poisson(c r) times, and the number of repeats gives c. Each that was picked then stands
    for one over its chance of that (Horvitz and Thompson), which restores the original tail.
    """
    from scipy.optimize import brentq

    falling = np.sort(log_ratios)[::-1]
    ratios = np.exp(falling - falling[0])
    rate = brentq(lambda c: (1 / exprel(-c * ratios)).sum() - draws, 0, draws)
    stands_for = 1 / np.maximum(-np.expm1(-rate * ratios), 1 / _MOST_MISSED)
    ranks = np.cumsum(stands_for) - (stands_for - 1) / 2
    length = min(_tail_length(stands_for.sum()), int(ranks[len(ranks) // 2]))
    return _of_tail(np.interp(np.arange(length + 1, 0, -1), ranks, falling))


def _tail_length(size: float) -> int:
    return int(min(size / 5, 3 * math.sqrt(size)))


def _of_tail(largest: Floats) -> float | None:
    """k-hat from sorted log ratios: the largest that is not in the tail, and then the tail."""
    length = len(largest) - 1
    if length < _LEAST_TAIL or largest[1] == largest[-1]:
        return None
    ratios = np.exp(largest - largest[-1])
    shape = _shape(ratios[1:] - ratios[0])
    return (length * shape + _PRIOR_COUNT * _PRIOR_SHAPE) / (length + _PRIOR_COUNT)


def _shape(tail: Floats) -> float:
    """The generalised Pareto shape of sorted values (Zhang and Stephens 2009), or NaN for ties.

    Given θ = −shape/scale, the likeliest shape has a closed form. So θ is averaged over quantiles
    of its prior, weighted by that profile likelihood.
    """
    quartile = tail[int(len(tail) / 4 + 0.5) - 1]
    if quartile <= tail[0]:
        return math.nan
    count = 30 + math.isqrt(len(tail))
    levels = (np.arange(count) + 0.5) / count
    thetas = 1 / tail[-1] + (1 - levels**-0.5) / (3 * quartile)
    shapes = np.log1p(-np.outer(thetas, tail)).mean(axis=1)
    theta = thetas @ softmax(len(tail) * (np.log(-thetas / shapes) - shapes - 1))
    return float(np.log1p(-theta * tail).mean())
