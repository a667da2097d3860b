"""The gamma envelope, for any game. docs/exact.md derives it.

M rows form a basis, and are drawn as they are: as independent Gammas. The other rows are bounded
together by the inequality of arithmetic and geometric means.
"""

import math

import numpy as np
from scipy.linalg import qr
from scipy.special import gammaln, xlogy

from pmbayes.arrays import Floats
from pmbayes.samplers.centre import find_centre, typical_point
from pmbayes.samplers.evidence import Evidence
from pmbayes.samplers.kernel import kernel
from pmbayes.samplers.rejection import Envelope

_NUDGE = 1e-3  # the weight that keeps the centre off a face whose outcome is not in the basis
TINY = 1e-300  # stands for a probability that underflows, as it can when α is near 0


@kernel
def fill(
    shapes: Floats,
    mixing: Floats,
    rows: Floats,
    powers: Floats,
    reference: float,
    precision: float,
    rng: np.random.Generator,
    out: Floats,
    most: int,
) -> tuple[int, int, int]:
    """Propose x = Σ gₖ·mixingₖ from Gammas g, and accept p = x/Σx.

    The ratio is ∏ (rowₗ·p)^powerₗ · (Σg / (reference·Σx))^Σshapes. The rows are scaled so that
    the factors' weighted arithmetic mean is at most 1; so then is their geometric mean.
    """
    size, order = len(shapes), shapes.sum()
    x, chance = np.empty(size), np.empty(len(powers))
    filled = proposals = outside = 0
    while filled < len(out) and proposals < most:
        proposals += 1
        drawn = 0.0
        for j in range(size):
            x[j] = 0.0
        for k in range(size):
            variate = max(rng.standard_gamma(shapes[k]), TINY)
            drawn += variate
            for j in range(size):
                x[j] += variate * mixing[k, j]
        total, least = 0.0, math.inf
        for j in range(size):
            total, least = total + x[j], min(least, x[j])
        if least <= 0:
            outside += 1
            continue
        slack = rng.standard_exponential() + order * math.log(drawn / (reference * total))
        slack += precision / (2 * size)
        for row in range(len(powers)):
            chance[row] = 0.0
        for j in range(size):
            p = out[filled, j] = x[j] / total
            slack -= precision / 2 * p * p
            for row in range(len(powers)):
                chance[row] += rows[j, row] * p
        for row in range(len(powers)):
            slack += powers[row] * math.log(chance[row])
        if slack > 0:
            filled += 1
    return filled, proposals, outside


def build(evidence: Evidence) -> Envelope | None:
    """The envelope, or None if rounding leaves it without positive rates."""
    rows, powers = evidence.powers
    size, precision = evidence.size, evidence.prior.precision
    point, weights = typical_point(rows, powers, 0.0)
    scores = np.sqrt(weights) / (rows @ point)
    forced = np.flatnonzero(powers < 0)  # a negative power has no tangent above it
    free = np.setdiff1d(np.arange(size), forced)
    pivots = (
        qr((rows[:, free] * scores[:, None]).T, mode="r", pivoting=True)[1] if len(free) else []
    )
    basis = np.zeros(len(rows), dtype=bool)
    basis[forced] = basis[pivots[: len(free)]] = True

    weights = np.where(basis, powers + 1, np.where(powers > 0, powers, _NUDGE))
    point = find_centre(rows, weights, 0.0)
    slopes = (weights / (rows @ point) / weights.sum())[~basis]
    inverse = np.linalg.inv(rows[basis])
    rates = inverse.T @ (1 - slopes @ rows[~basis])
    if not (rates > 0).all():
        return None

    shapes, others, total = powers[basis] + 1, powers[~basis], powers.sum() + size
    counted = others > 0
    scales = slopes[counted] * total / others[counted]
    reference = shapes.sum() / total
    log_mass = (
        (gammaln(shapes) - shapes * np.log(rates)).sum()
        - gammaln(shapes.sum())
        - np.linalg.slogdet(rows[basis])[1]
        - xlogy(others[counted], scales).sum()
        + shapes.sum() * math.log(reference)
        - precision / (2 * size)
    )
    tables = (
        shapes,
        np.ascontiguousarray((inverse / rates).T),
        np.ascontiguousarray((rows[~basis][counted] * scales[:, None]).T),
        others[counted],
        float(reference),
        precision,
    )
    cost = 20 + 20 * size + 6 * counted.sum() + size * len(rows) / 3
    return Envelope("gamma", fill, tables, float(log_mass), float(cost))
