"""Pareto k-hat and smoothing (Vehtari et al. 2024), as ArviZ's, which takes a second to import."""

import math
from typing import NamedTuple

import numpy as np
import scipy
from scipy.special import exprel, softmax

from pmbayes.base.arrays import Floats

_LEAST_TAIL = 5  # the fewest ratios to which a tail is fitted
_PRIOR_SHAPE, _PRIOR_COUNT = 0.5, 10  # the estimate is pulled to this, as if by so many ratios
_MOST_MISSED = 100  # one resampled draw stands for at most this many, so that none dominates


def k_hat(log_ratios: Floats) -> float | None:
    """The shape of the ratios' upper tail. None if it is too short, or holds one value only."""
    return _of_tail(np.sort(log_ratios, axis=None)[-_tail_length(log_ratios.size) - 1 :])


def smoothed(log_ratios: Floats) -> Floats:
    """Finite log ratios in one row, whose upper tail is replaced by the quantiles of its fit."""
    order = np.argsort(log_ratios)[-_tail_length(len(log_ratios)) - 1 :]
    largest, result = log_ratios[order], log_ratios.copy()
    if (fit := _fit(largest)) is None or math.isnan(fit.shape):
        return result
    exponentials = -np.log1p(-(np.arange(len(order) - 1) + 0.5) / (len(order) - 1))
    excess = fit.scale * exponentials * exprel(fit.shape * exponentials)
    result[order[1:]] = largest[-1] + np.log(np.exp(largest[0] - largest[-1]) + excess).clip(max=0)
    return result


def k_hat_resampled(log_ratios: Floats, draws: int) -> float | None:
    """As `k_hat`, from the distinct ratios among `draws` that were resampled by them.

    Resampling favours large ratios, so their own tail is too heavy. A draw with ratio r is picked
    about Poisson(c r) times, and the number of repeats gives c. Each that was picked then stands
    for one over its chance of that (Horvitz and Thompson), which restores the original tail.
    """
    falling = np.sort(log_ratios)[::-1]
    ratios = np.exp(falling - falling[0])
    rate = scipy.optimize.brentq(lambda c: (1 / exprel(-c * ratios)).sum() - draws, 0, draws)
    stands_for = 1 / np.maximum(-np.expm1(-rate * ratios), 1 / _MOST_MISSED)
    ranks = np.cumsum(stands_for) - (stands_for - 1) / 2
    length = min(_tail_length(stands_for.sum()), int(ranks[len(ranks) // 2]))
    return _of_tail(np.interp(np.arange(length + 1, 0, -1), ranks, falling))


def _tail_length(size: float) -> int:
    return int(min(size / 5, 3 * math.sqrt(size)))


class _Fit(NamedTuple):
    """A generalised Pareto distribution, of ratios whose largest is 1."""

    shape: float
    scale: float


def _of_tail(largest: Floats) -> float | None:
    return None if (fit := _fit(largest)) is None else fit.shape


def _fit(largest: Floats) -> _Fit | None:
    """The fit to sorted log ratios: the largest that is not in the tail, and then the tail."""
    length = len(largest) - 1
    if length < _LEAST_TAIL or largest[1] == largest[-1]:
        return None
    ratios = np.exp(largest - largest[-1])
    shape, scale = _estimate(ratios[1:] - ratios[0])
    return _Fit((length * shape + _PRIOR_COUNT * _PRIOR_SHAPE) / (length + _PRIOR_COUNT), scale)


def _estimate(tail: Floats) -> _Fit:
    """The estimate of Zhang and Stephens (2009) from sorted values, or NaN for ties.

    Given θ = −shape/scale, the likeliest shape has a closed form. So θ is averaged over quantiles
    of its prior, weighted by that profile likelihood.
    """
    quartile = tail[int(len(tail) / 4 + 0.5) - 1]
    if quartile <= tail[0]:
        return _Fit(math.nan, math.nan)
    count = 30 + math.isqrt(len(tail))
    levels = (np.arange(count) + 0.5) / count
    thetas = 1 / tail[-1] + (1 - levels**-0.5) / (3 * quartile)
    shapes = np.log1p(-np.outer(thetas, tail)).mean(axis=1)
    theta = thetas @ softmax(len(tail) * (np.log(-thetas / shapes) - shapes - 1))
    shape = float(np.log1p(-theta * tail).mean())
    return _Fit(shape, -shape / theta)
