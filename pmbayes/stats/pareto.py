"""Pareto k-hat (Vehtari et al. 2024). It equals ArviZ's, which takes a second to import."""

import math

import numpy as np
from scipy.special import softmax

from pmbayes.arrays import Floats

_LEAST_TAIL = 5  # ratios
_PRIOR_SHAPE, _PRIOR_WORTH = 0.5, 10  # the estimate is pulled to this, as if by so many ratios


def k_hat(log_ratios: Floats) -> float | None:
    """The shape of the ratios' upper tail. None if it is too short, or holds one value only."""
    length = int(min(log_ratios.size / 5, 3 * math.sqrt(log_ratios.size)))
    largest = np.sort(log_ratios, axis=None)[-length - 1 :]
    if length < _LEAST_TAIL or largest[1] == largest[-1]:
        return None
    ratios = np.exp(largest - largest[-1])
    shape = _shape(ratios[1:] - ratios[0])
    return (length * shape + _PRIOR_WORTH * _PRIOR_SHAPE) / (length + _PRIOR_WORTH)


def _shape(excess: Floats) -> float:
    """Of a generalised Pareto law, from sorted values, by Zhang and Stephens (2009). NaN for ties.

    Given θ = −shape/scale, the likeliest shape has a closed form. So θ is averaged over quantiles
    of its prior, weighted by that profile likelihood.
    """
    quartile = excess[int(len(excess) / 4 + 0.5) - 1]
    if quartile <= excess[0]:
        return math.nan
    count = 30 + math.isqrt(len(excess))
    levels = (np.arange(count) + 0.5) / count
    thetas = 1 / excess[-1] + (1 - levels**-0.5) / (3 * quartile)
    shapes = np.log1p(-np.outer(thetas, excess)).mean(axis=1)
    theta = thetas @ softmax(len(excess) * (np.log(-thetas / shapes) - shapes - 1))
    return float(np.log1p(-theta * excess).mean())
