"""Exact draws without rejection, for threshold feedback under any Dirichlet prior.

Given which outcome lay behind each "below" observation, p is a stick broken by independent Betas.
The running total of those allocations is a Markov chain, which is filtered forward and drawn
backward. docs/exact.md derives it.
"""

import math

import numpy as np
from scipy.special import gammaln

from pmbayes.base import limits
from pmbayes.base.arrays import Floats, Ints
from pmbayes.monitoring.samplers.evidence import Evidence, Thresholds
from pmbayes.monitoring.samplers.exact.gamma import TINY, log_gamma
from pmbayes.monitoring.samplers.kernel import kernel
from pmbayes.monitoring.samplers.rejection import Envelope

_RANGE = 200.0  # of logs that one scale may hold


@kernel
def fill(
    table: Floats,
    floors: Ints,
    shapes: Floats,
    order: Ints,
    rng: np.random.Generator,
    out: Floats,
    most: int,
) -> tuple[int, int, int]:
    """Draw the running totals backward, and break the stick from its far end.

    For level j, `table` holds the log weight of the total before it, the log weight of each
    increase, and the log of their convolution. `shapes` holds the Betas' parameters before
    any allocation.
    """
    levels, total = table.shape[1], table.shape[2] - 1
    breaks = np.empty((levels, 2))
    count = min(len(out), most)
    for row in range(count):
        after = total
        for j in range(levels - 1, -1, -1):
            before, left = after if j else 0, rng.random()
            while before > floors[j]:
                left -= math.exp(
                    table[0, j, before] + table[1, j, after - before] - table[2, j, after]
                )
                if left <= 0:
                    break
                before -= 1
            odds = log_gamma(rng, shapes[j, 0] + after - before)
            odds -= log_gamma(rng, shapes[j, 1] + total - after)
            breaks[j, 0], breaks[j, 1] = 1 / (1 + math.exp(-odds)), 1 / (1 + math.exp(odds))
            after = before
        stick = 1.0
        for j in range(levels):
            out[row, order[j]] = max(stick * breaks[j, 0], TINY)
            stick *= breaks[j, 1]
        out[row, order[levels]] = max(stick, TINY)
    return count, count, 0


def build(evidence: Evidence, thresholds: Thresholds, most_work: float) -> Envelope | None:
    """The sampler, or None if setting it up may take over `most_work` multiplications."""
    order, below, above = thresholds.order, thresholds.below, thresholds.above
    if above.sum() < below.sum():
        order, below, above = order[::-1].copy(), above[::-1], below[::-1]
    alpha, total = evidence.prior.alpha[order], int(below.sum())
    too_steep = gammaln(alpha.max() + total) - gammaln(total + 1) - gammaln(alpha.max()) > _RANGE
    if len(below) * total**2 > most_work or len(below) * total > limits.ALLOCATIONS or too_steep:
        return None

    floors = np.append(0, np.cumsum(below)).astype(np.int64)
    rest = np.cumsum((alpha[1:] + above)[::-1])[::-1]
    table = np.full((3, len(below), total + 1), -np.inf)
    message = np.where(np.arange(total + 1) == 0, 0.0, -np.inf)
    for j, floor in enumerate(floors[:-1]):
        steps = np.arange(total + 1 - floor)
        log_factorial, later = gammaln(steps + 1), rest[j] + steps[::-1]
        before = table[0, j, floor:] = message[floor:] - log_factorial - gammaln(alpha[j] + later)
        increase = gammaln(alpha[j] + steps) - log_factorial - gammaln(alpha[j])
        table[1, j, : len(steps)] = increase
        both = table[2, j, floor:] = _log_convolve(before, increase)
        message[floor:] = both + log_factorial + gammaln(later) + gammaln(alpha[j])
    tables = (table, floors, np.column_stack([alpha[:-1], rest]), order)
    return Envelope("allocation", fill, tables, float(message[-1]), 90.0 * len(below) + 7 * total)


def _log_convolve(log_values: Floats, log_weights: Floats) -> Floats:
    """The first len(log_values) terms of the convolution, in logs.

    The weights vary slowly but the values do not, so each stretch of terms is scaled by the
    largest value so far. What underflows then is too small to change the sum.
    """
    weights, peaks = np.exp(log_weights), np.maximum.accumulate(log_values)
    result, start = np.empty(len(weights)), 0
    while start < len(result):
        stop = min(int(np.searchsorted(peaks, peaks[start] + _RANGE)), start + 1024)
        scale = peaks[stop - 1]
        alive = np.flatnonzero(log_values[:stop] > scale - 3 * _RANGE)
        first, last = alive[0], alive[-1]
        values = np.exp(np.maximum(log_values[first : last + 1] - scale, -3 * _RANGE))
        lags = np.arange(start - last, stop - first)
        window = np.where(lags >= 0, weights[np.maximum(lags, 0)], 0.0)
        result[start:stop] = scale + np.log(np.convolve(window, values, mode="valid"))
        start = stop
    return result
