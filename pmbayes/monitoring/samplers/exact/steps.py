"""One step of the `poles` envelope: from a cell of one level to the cells of the next.

A step of length d has the density (1 − e^−d)^(α−1) · e^(−λd). That is d^(β−1), for β = min(α, 1),
times a factor that rises and one that falls. The power is integrated, and the factors are bounded
at the ends. A step is *near* if it is under `NEAR` widths of the cell that it leaves.
"""

import math

import numpy as np

from pmbayes.base.arrays import Floats
from pmbayes.monitoring.samplers.kernel import kernel, leaf

NEAR = 1.5
_NEGLIGIBLE = 50.0  # in logs: a term so far under another changes no float


@leaf
def rising(alpha: float, d: float) -> float:
    """The log of the factor that rises."""
    if alpha < 1:
        return (1 - alpha) * math.log(d / -math.expm1(-d)) if d > 0 else 0.0
    return (alpha - 1) * math.log(-math.expm1(-d)) if alpha > 1 else 0.0


@leaf
def span(beta: float, start: float, length: float) -> float:
    """1 − (start / end)^β: the share of the power's integral to the end that is past `start`."""
    return -math.expm1(-beta * math.log1p(length / start)) if start > 0 else 1.0


@leaf
def far_bound(
    alpha: float, tilt: float, low: float, high: float, left: float, right: float
) -> float:
    """The log of the most mass that far steps from (low, high) can put in (left, right).

    The power falls, so its integral is largest over the nearest stretch that is as long as any.
    """
    beta, start = min(alpha, 1.0), max(NEAR * (high - low), left - high)
    length = min(right - left, right - low - start)
    if not length > 0:
        return -math.inf
    power = beta * math.log(start + length) + math.log(span(beta, start, length) / beta)
    return power + rising(alpha, right - low) - tilt * start


@leaf
def near_masses(beta: float, tilt: float, reach: float) -> tuple[float, float]:
    """The log masses of two bounds on near steps: the power up to `reach`, and a whole Gamma."""
    gamma = math.lgamma(beta) - beta * math.log(tilt) if tilt > 0 else math.inf
    return beta * math.log(reach) - math.log(beta), gamma


@kernel
def backward(
    alpha: float, tilt: float, sources: Floats, edges: Floats, heights: Floats
) -> tuple[Floats, Floats, Floats]:
    """Bound the mass that lies ahead of each cell of `sources`, given the next level's `heights`.

    Returns the bound's log, the most height within a near step, and the running chances of a near
    step and then of a far one to each cell.
    """
    count, cells = len(sources) - 1, len(heights)
    ahead, nearby = np.empty(count), np.empty(count)
    chances, first = np.empty((count, cells + 1)), 0
    for a in range(count):
        low, high, row = sources[a], sources[a + 1], chances[a]
        reach, highest = NEAR * (high - low), -math.inf
        while first < cells - 1 and edges[first + 1] <= low:
            first += 1
        for b in range(first, cells):
            if edges[b] <= high + reach:
                highest = max(highest, heights[b])
        power, gamma = near_masses(min(alpha, 1.0), tilt, reach)
        peak = row[0] = highest + min(power, gamma) + rising(alpha, reach)
        for b in range(cells):
            row[b + 1] = -math.inf
            if b >= first:
                row[b + 1] = heights[b] + far_bound(alpha, tilt, low, high, edges[b], edges[b + 1])
                peak = max(peak, row[b + 1])
        total = 0.0
        for b in range(cells + 1):
            if row[b] > peak - _NEGLIGIBLE:
                total += math.exp(row[b] - peak)
            row[b] = total
        for b in range(cells + 1):
            row[b] /= total
        ahead[a], nearby[a] = peak + math.log(total), highest
    return ahead, nearby, chances


@kernel
def forward(
    alpha: float, tilt: float, sources: Floats, edges: Floats, chances: Floats, visits: Floats
) -> tuple[Floats, Floats]:
    """About how often each next cell is visited, and what its width costs the steps into it."""
    cells = len(edges) - 1
    arrived, loss, b = np.zeros(cells), np.zeros(cells), 0
    for a in range(len(visits)):
        if visits[a] < 1e-9:
            continue
        low, high = sources[a], sources[a + 1]
        while b < cells - 1 and edges[b + 1] <= low:
            b += 1
        for c in range(b, cells):
            width, flow = edges[c + 1] - edges[c], visits[a] * (chances[a, c + 1] - chances[a, c])
            if flow > 1e-9:
                longest = edges[c + 1] - low
                drop = rising(alpha, longest) - rising(alpha, longest - width / 2)
                loss[c] += flow * min(tilt * width / 2 + (drop if drop >= 0 else 1.0), 4.0)
            if edges[c] < high:
                shared = min(high, edges[c + 1]) - max(low, edges[c])
                flow += visits[a] * chances[a, 0] * shared / (high - low)
            arrived[c] += flow
    return arrived, loss
