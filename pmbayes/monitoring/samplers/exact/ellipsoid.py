"""The ellipsoid envelope, for posteriors that are nearly Gaussian. docs/exact.md derives it.

At distance r from the mode, measured by the curvature there, the log density has fallen by at
least r²/(2 + 4κr/3), which is r²/2 for small κ. An outcome that the data press against
zero is drawn apart, from the exponential that its slope there gives.
"""

import math

import numpy as np
from scipy.special import gammaln, logsumexp

from pmbayes.base.arrays import Floats
from pmbayes.monitoring.samplers.centre import find_centre, whitening
from pmbayes.monitoring.samplers.evidence import Evidence
from pmbayes.monitoring.samplers.exact.blocks import BLOCK, keep, mix
from pmbayes.monitoring.samplers.kernel import kernel
from pmbayes.monitoring.samplers.rejection import Envelope

_PIECES = 16
CHANCE, START, SPAN, SLOPE, HEIGHT = range(5)  # the rows of a hull


@kernel
def fill(
    centre: Floats,
    directions: Floats,
    offsets: Floats,
    hull: Floats,
    powers: Floats,
    lift: float,
    precision: float,
    rng: np.random.Generator,
    out: Floats,
    most: int,
) -> tuple[int, int, int]:
    """Propose a uniform direction, and a radius from under the hull; accept on the ratio.

    Each row of `directions` holds the change in p, then the relative change in each aₖ·p. The
    first ones each leave a face, from which the centre lies `offsets` away.
    """
    size, faces = len(centre), len(offsets)
    moves, changes = directions[:, :size].copy(), directions[:, size:].copy()
    steps, p = np.empty((size - 1, BLOCK)), np.empty((size, BLOCK))
    ratios, sums = np.empty((len(powers), BLOCK)), np.empty((2, BLOCK))
    slack, scale, least = np.empty(BLOCK), np.empty(BLOCK), np.empty(BLOCK)
    filled = proposals = outside = 0
    while filled < len(out) and proposals < most:
        p[:], ratios[:], scale[:], least[:] = 0.0, 1.0, 0.0, np.inf
        for k in range(faces, size - 1):
            for b in range(BLOCK):
                steps[k, b] = normal = rng.standard_normal()
                scale[b] += normal * normal
        for b in range(BLOCK):
            piece, pick = 0, rng.random()
            for k in range(hull.shape[1] - 1):
                piece += pick >= hull[CHANCE, k]
            rise = math.log1p(hull[SPAN, piece] * rng.random())
            radius = hull[START, piece] + rise / hull[SLOPE, piece]
            scale[b] = radius / math.sqrt(scale[b])
            slack[b] = (size - 2 - faces) * math.log(radius) - hull[HEIGHT, piece] - rise - lift
        for k in range(size - 1):
            if k >= faces:
                for b in range(BLOCK):
                    steps[k, b] *= scale[b]
                continue
            for b in range(BLOCK):
                away = rng.standard_exponential()
                steps[k, b] = away - offsets[k]
                slack[b] += away
        mix(moves, steps, p)
        mix(changes, steps, ratios)
        for j in range(size):
            middle = centre[j]
            for b in range(BLOCK):
                slack[b] -= precision * p[j, b] * (middle + p[j, b] / 2)
                p[j, b] += middle
                least[b] = p[j, b] if p[j, b] < least[b] else least[b]
        kept, tried, missed = keep(
            p, least, slack, powers, ratios, sums, rng, out[filled:], most - proposals
        )
        filled, proposals, outside = filled + kept, proposals + tried, outside + missed
    return filled, proposals, outside


def build(evidence: Evidence) -> Envelope | None:
    """The envelope, or None if the density is not log-concave or is flat in some direction."""
    rows, powers = evidence.powers
    size, precision = evidence.size, evidence.prior.precision
    if (powers < 0).any():
        return None
    centre = find_centre(rows, np.where(powers > 0, powers, 0.01 / size), precision)
    rows, powers = rows[powers > 0], powers[powers > 0]
    if precision == 0 and np.linalg.matrix_rank(np.vstack([rows, np.ones(size)])) < size:
        return None
    directions, log_volume = whitening(rows, powers, precision, centre)
    chance = rows @ centre
    kappa = max(_skewness(directions @ rows.T / chance, powers), 1e-3)
    gradient = (powers / chance) @ rows - precision * centre
    # The tangent plane at the centre is lift − Σ rateⱼ·pⱼ on the simplex, with no rate negative.
    lift, rates = float(gradient.max() - gradient @ centre), gradient.max() - gradient
    steepness = rates * np.linalg.norm(directions, axis=0)
    faces = np.argsort(-steepness)[: min(int((steepness > 0.6).sum()), size - 2)]
    if len(faces):
        rotation, triangle = np.linalg.qr(directions[:, faces], mode="complete")
        leave = triangle[: len(faces)] * rates[faces]
        directions = rotation.T @ directions
        directions[: len(faces)] = np.linalg.inv(leave) @ directions[: len(faces)]
        log_volume -= np.linalg.slogdet(leave)[1]
    dimension = size - 1 - len(faces)
    hull, log_area = _hull(dimension, kappa)
    log_sphere = math.log(2) + dimension / 2 * math.log(math.pi) - gammaln(dimension / 2)
    peak = powers @ np.log(chance) - precision / 2 * centre @ centre
    moves = np.hstack([directions, directions @ rows.T / chance])
    tables = (centre, moves, (centre * rates)[faces], hull, powers, lift, precision)
    cost = 50 + 6 * size + 6 * len(powers) + size * (size + len(powers)) / 3
    log_mass = float(peak + lift + log_volume + log_sphere + log_area)
    return Envelope("ellipsoid", fill, tables, log_mass, cost)


def _skewness(changes: Floats, powers: Floats) -> float:
    """A bound on Σ powerₖ·uₖ³ over unit vectors x, where u = x·changes.

    One is the largest uₖ, as Σ powerₖ·uₖ² ≤ 1. Another is the norm of the unfolded tensor.
    """
    largest = float(np.linalg.norm(changes, axis=0).max(initial=0))
    if len(powers) > 2000:
        return largest
    weighted = changes * powers
    unfolded = weighted @ (changes.T @ changes) ** 2 @ weighted.T
    return min(largest, math.sqrt(max(np.linalg.eigvalsh(unfolded)[-1], 0)))


def _hull(dimension: int, kappa: float) -> tuple[Floats, float]:
    """Tangents above the radius's concave log density, and the log of the area under them."""
    damping, mode = 2 * kappa / 3, math.sqrt(dimension)
    for _ in range(10):
        mode = math.sqrt(dimension * (1 + damping * mode) ** 2 / (1 + damping * mode / 2))
    spread = 1 / math.sqrt(dimension / mode**2 + 1 / (1 + damping * mode) ** 3)
    knots = np.linspace(max(mode - 3.5 * spread, 0), mode + 3.5 * spread, _PIECES + 1)
    touch = (knots[1:] + knots[:-1]) / 2
    start = np.append(0.0, knots[1:-1])
    value = (dimension - 1) * np.log(touch) - touch**2 / (2 + 2 * damping * touch)
    slope = (dimension - 1) / touch - touch * (1 + damping * touch / 2) / (1 + damping * touch) ** 2
    slope[slope == 0] = 1e-30
    height = value + slope * (start - touch)
    span = np.expm1(slope * np.diff(start, append=np.inf))
    log_areas = height + np.log(span / slope)
    log_area = float(logsumexp(log_areas))
    return np.array([np.cumsum(np.exp(log_areas - log_area)), start, span, slope, height]), log_area
