"""Steps on a block of proposals side by side, which the compiler turns into vector instructions."""

import math

import numpy as np

from pmbayes.base.arrays import Floats
from pmbayes.monitoring.samplers.kernel import leaf

BLOCK = 64


@leaf
def mix(weights: Floats, sources: Floats, out: Floats) -> None:
    """Add weightsᵀ·sources to `out`. Both have a column a proposal."""
    for k in range(weights.shape[0]):
        for j in range(weights.shape[1]):
            weight = weights[k, j]
            if weight != 0:
                for b in range(BLOCK):
                    out[j, b] += weight * sources[k, b]


@leaf
def rough_logs(powers: Floats, values: Floats, sums: Floats) -> None:
    """Put about Σ powerₖ·log(valueₖ) in sums[0], and the most that it can be off in sums[1].

    With t = (value − 1)/(value + 1), the log is 2(t + t³/3 + t⁵/5 + ...), and the terms from t⁷ on
    are at most a geometric series. It needs positive values, and powers of 0 or more.
    """
    for b in range(BLOCK):
        sums[0, b] = sums[1, b] = 0.0
    for k in range(len(powers)):
        twice = 2 * powers[k]
        for b in range(BLOCK):
            t = (values[k, b] - 1) / (values[k, b] + 1)
            square = t * t
            sums[0, b] += twice * t * (1 + square * (1 / 3 + square * 0.2))
            sums[1, b] += twice / 7 * abs(t) * square * square * square / (1 - square)


@leaf
def passes(slack: float, powers: Floats, values: Floats, sums: Floats, b: int) -> bool:
    """Whether slack + Σ powerₖ·log(valueₖ) is positive. Logs are taken only for a close call."""
    if abs(slack + sums[0, b]) > sums[1, b]:
        return slack + sums[0, b] > 0
    for k in range(len(powers)):
        slack += powers[k] * math.log(values[k, b])
    return slack > 0


@leaf
def keep(
    p: Floats,
    least: Floats,
    slack: Floats,
    powers: Floats,
    values: Floats,
    sums: Floats,
    rng: np.random.Generator,
    out: Floats,
    most: int,
) -> tuple[int, int, int]:
    """Copy to `out` those of `p` that are accepted, on the ratio exp(slack)·∏ valueₖ^powerₖ.

    Returns how many were kept, tried, and outside the simplex, as their `least` entries show.
    """
    rough_logs(powers, values, sums)
    kept = tried = outside = 0
    while kept < len(out) and tried < min(BLOCK, most):
        if not least[tried] > 0:
            outside += 1
        elif passes(slack[tried] + rng.standard_exponential(), powers, values, sums, tried):
            for j in range(len(p)):
                out[kept, j] = p[j, tried]
            kept += 1
        tried += 1
    return kept, tried, outside
