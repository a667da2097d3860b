"""The gamma envelope, for any game. docs/exact.md derives it.

M rows form a basis, and are drawn as they are: as independent Gammas. The other rows are bounded
together by the inequality of arithmetic and geometric means.
"""

import math

import numpy as np
from scipy.linalg import qr
from scipy.special import gammaln, xlogy

from pmbayes.base.arrays import Floats
from pmbayes.monitoring.samplers.centre import find_centre, typical_point
from pmbayes.monitoring.samplers.evidence import Evidence
from pmbayes.monitoring.samplers.exact.blocks import BLOCK, keep, mix
from pmbayes.monitoring.samplers.kernel import kernel, leaf
from pmbayes.monitoring.samplers.rejection import Envelope

_NUDGE = 1e-3  # the weight that keeps the centre off a face whose outcome is not in the basis
_LEAST_SHAPES = 0.05  # all the Gammas underflow at once with a chance of 1e-300 to this power
TINY = 1e-300  # stands for a probability that underflows, as it can when α is near 0


@leaf
def log_gamma(rng: np.random.Generator, shape: float) -> float:
    """The log of a Gamma variate, which for a small shape would itself underflow."""
    if shape >= 1:
        return math.log(rng.standard_gamma(shape))
    return math.log(rng.standard_gamma(shape + 1)) - rng.standard_exponential() / shape


@leaf
def fill_gammas(shape: float, rng: np.random.Generator, out: Floats) -> None:
    """Gamma variates of one shape, by Marsaglia and Tsang (2000), with the set-up done once."""
    if shape == 1:
        for b in range(len(out)):
            out[b] = rng.standard_exponential()
        return
    if shape < 1:
        for b in range(len(out)):
            out[b] = max(rng.standard_gamma(shape), TINY)
        return
    mode = shape - 1 / 3
    width, filled = 1 / math.sqrt(9 * mode), 0
    while filled < len(out):  # at least 95% are kept, at any shape
        normal = rng.standard_normal()
        step = width * normal
        if step <= -1:
            continue
        cube, level = (1 + step) ** 3, rng.standard_exponential()
        # The log ratio is 3·mode times the terms of log(1 + step) from the fourth power on.
        if level * min(1 + step, 1.0) > 0.75 * mode * step**4 or (
            -level < normal**2 / 2 + mode * (1 - cube + math.log(cube))
        ):
            out[filled] = mode * cube
            filled += 1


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
    size, last, exponents = len(shapes), len(powers), np.append(powers, shapes.sum())
    variates, x = np.empty((size, BLOCK)), np.empty((size, BLOCK))
    factors, sums = np.empty((last + 1, BLOCK)), np.empty((2, BLOCK))
    scale, least, slack = np.empty(BLOCK), np.empty(BLOCK), np.empty(BLOCK)
    filled = proposals = outside = 0
    while filled < len(out) and proposals < most:
        x[:], factors[:], scale[:], least[:], slack[:] = 0.0, 0.0, 0.0, np.inf, 0.0
        for k in range(size):
            fill_gammas(shapes[k], rng, variates[k])
        mix(mixing, variates, x)
        for j in range(size):
            for b in range(BLOCK):
                scale[b] += x[j, b]
                least[b] = x[j, b] if x[j, b] < least[b] else least[b]
        for b in range(BLOCK):
            scale[b] = 1 / scale[b]
        for j in range(size):
            for b in range(BLOCK):
                x[j, b] *= scale[b]
                slack[b] += x[j, b] * x[j, b]
                factors[last, b] += variates[j, b] * scale[b] * (1 / reference)
        mix(rows, x, factors)
        for b in range(BLOCK):
            slack[b] = precision / 2 * (1 / size - slack[b])
        kept, tried, missed = keep(
            x, least, slack, exponents, factors, sums, rng, out[filled:], most - proposals
        )
        filled, proposals, outside = filled + kept, proposals + tried, outside + missed
    return filled, proposals, outside


def build(evidence: Evidence) -> Envelope | None:
    """The envelope, or None if rounding leaves it without positive rates or usable Gammas."""
    rows, powers = evidence.powers
    size, precision = evidence.size, evidence.prior.precision
    point, weights = typical_point(rows, powers, 0.0)
    importance = np.sqrt(weights) / (rows @ point)
    forced = np.flatnonzero(powers < 0)  # a negative power has no tangent above it
    free = np.setdiff1d(np.arange(size), forced)
    pivots = (
        qr((rows[:, free] * importance[:, None]).T, mode="r", pivoting=True)[1] if len(free) else []
    )
    basis = np.zeros(len(rows), dtype=bool)
    basis[forced] = basis[pivots[: len(free)]] = True

    weights = np.where(basis, powers + 1, np.where(powers > 0, powers, _NUDGE))
    point = find_centre(rows, weights, 0.0)
    slopes = (weights / (rows @ point) / weights.sum())[~basis]
    inverse = np.linalg.inv(rows[basis])
    singles = np.flatnonzero(basis[:size])
    inverse[singles] = np.eye(size)[: len(singles)]  # rounding here would swamp a tiny outcome
    rates = inverse.T @ (1 - slopes @ rows[~basis])
    shapes, others, total = powers[basis] + 1, powers[~basis], powers.sum() + size
    if not (rates > 0).all() or shapes.sum() < _LEAST_SHAPES:
        return None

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
