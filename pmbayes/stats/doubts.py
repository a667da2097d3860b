"""Signs that rule out a match, though they are too weak or too indirect to prove a fault."""

import math

import numpy as np
from scipy.special import ndtri

from pmbayes.base.arrays import Floats
from pmbayes.stats.ess import effective_size
from pmbayes.stats.findings import QuantityTest

_CHANCE = 0.004  # the chance that correct draws raise a doubt of one kind, on any quantity
_OFF = 100  # times a constant's resolution: a few rare values of a count move a mean by less
_TOP = 50  # a tail is fitted to this many of the reference's largest values


def of(test: QuantityTest, reference: Floats, shift: float, count: int) -> str:
    """A sentence about one of `count` quantities, or "". `shift` is the tolerance on a mean."""
    scale, mean, level = test.scale, test.series.mean(), _CHANCE / count
    if scale.constant and abs(mean - scale.median) > _OFF * scale.resolution:
        return f"{test.name} is always {scale.median:.6g}, yet the draws' mean is {mean:.6g}."
    return _far_out(test, reference, level) or _drift(test, shift, level)


def _far_out(test: QuantityTest, true: Floats, level: float) -> str:
    """A value that not even a power-law tail, fitted to the reference's, would reach.

    Tests on ranks and counts cannot see a few such draws, which yet ruin a mean. The chance is
    that under Hill's estimate, with its error.
    """
    name, scale, series, median = test.name, test.scale, test.series, test.scale.median
    for sign, extreme in ((1, np.max), (-1, np.min)):
        ours, limit = extreme(series), extreme(true)
        if scale.constant or not sign * (ours - median) > 2 * sign * (limit - median) > 0:
            continue
        top = np.unique(sign * (true - median))[-_TOP - 1 :]
        if len(top := top[top > 0]) < 10:
            continue
        beyond = math.log(sign * (ours - median) / top[0]) / np.log(top / top[0]).sum()
        if 2 * series.size * len(top) / true.size * (1 + beyond) ** (1 - len(top)) < level:
            return (
                f"{name} reaches {ours:.4g}, where the reference stops at {limit:.4g}. Is that "
                "warm-up, or a bound that is not kept?"
            )
    return ""


def _drift(test: QuantityTest, shift: float, level: float) -> str:
    """Chains that start and end more than `shift` apart, which cancels when they are pooled."""
    z, time = test.scale.standard(test.series), np.linspace(-0.5, 0.5, test.series.shape[1])
    slope = (z @ time).mean() / (time @ time)
    error, limit = z.std() / time.std(), -ndtri(level / 2)
    if not abs(slope) > max(2 * shift, limit * error / z.size**0.5):
        return ""
    if not abs(slope) > limit * error / effective_size(z - slope * time) ** 0.5:
        return ""
    return (
        f"{test.name} drifts by {abs(slope):.2f} sd from the first draws to the last. Run the "
        "chains until they are stationary."
    )
