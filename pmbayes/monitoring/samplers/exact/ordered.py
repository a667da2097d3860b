"""The ordered envelope, for threshold feedback. docs/exact.md derives it.

The cumulative sums θ are independent Betas, conditioned on their order. Each is bounded by its
maximum on the cells of one grid, and the cells form a Markov chain that can be drawn exactly.
"""

import math

import numpy as np

from pmbayes.base.arrays import Floats, Ints
from pmbayes.monitoring.samplers.centre import typical_point
from pmbayes.monitoring.samplers.evidence import Evidence, Thresholds
from pmbayes.monitoring.samplers.kernel import kernel
from pmbayes.monitoring.samplers.rejection import Envelope

_ENTRIES = 10_000_000  # levels times cells; each entry takes 40 bytes
_BLOCK = 64  # proposals whose searches run side by side
TOP, DROP, MASS, REACH, KEPT = range(5)  # the planes of a table; see `forward`


@kernel
def level_at(below: float, above: float, tilt: float, theta: float) -> float:
    """The log of θ^below · (1 − θ)^above · exp(tilt·θ), which is concave."""
    value = tilt * theta
    if below > 0:
        value += below * math.log(theta)
    if above > 0:
        value += above * math.log(1 - theta)
    return value


@kernel
def level_mode(below: float, above: float, tilt: float) -> float:
    """Where `level_at` peaks."""
    linear = below + above - tilt
    root = math.sqrt(max(linear**2 + 4 * tilt * below, 0.0))
    if linear > 0:
        return min(2 * below / (linear + root), 1.0)
    return min((root - linear) / (2 * tilt), 1.0) if tilt > 0 else 0.5


@kernel
def forward(levels: Floats, edges: Floats) -> Floats:
    """Bound each level on each cell, and filter forward in logs.

    For level k and cell c the planes hold: TOP, the level's maximum on the cell; DROP, how far
    below that it can lie; MASS, the envelope's log mass with θₖ in this cell or before; REACH,
    the same with this cell counting half, as it must when θₖ₊₁ shares it; KEPT, the share of MASS
    that lies in earlier cells.
    """
    cells = len(edges) - 1
    table = np.empty((5, len(levels), cells))
    logs = np.empty((3, cells))
    for c in range(cells):
        logs[0, c] = math.log(edges[c + 1])
        logs[1, c] = math.log(1 - edges[c + 1])
        logs[2, c] = math.log(edges[c + 1] - edges[c])
    for k in range(len(levels)):
        below, above, tilt = levels[k, 0], levels[k, 1], levels[k, 2]
        mode = level_mode(below, above, tilt)
        left = level_at(below, above, tilt, 0.0)
        scale, total, mass = -math.inf, 0.0, -math.inf
        for c in range(cells):
            right = tilt * edges[c + 1] + below * logs[0, c]
            right += above * logs[1, c] if above > 0 else 0.0
            top = max(left, right)
            if edges[c] < mode < edges[c + 1]:
                top = max(top, level_at(below, above, tilt, mode))
            table[TOP, k, c], table[DROP, k, c] = top, top - min(left, right)
            left = right
            weight = top + logs[2, c] + (table[REACH, k - 1, c] if k else 0.0)
            if weight < mass - 40:  # too small to change a float
                reach, kept = mass, 1.0
            elif weight > mass + 40:
                scale, total, mass = weight, 1.0, weight
                reach, kept = weight - math.log(2.0), 0.0
            else:
                if total > 1e100:
                    scale, total = mass, 1.0
                part = math.exp(weight - scale)
                reach = scale + math.log(total + part / 2)
                kept = total / (total + part)
                total += part
                mass = scale + math.log(total)
            table[MASS, k, c], table[REACH, k, c], table[KEPT, k, c] = mass, reach, kept
    return table


@kernel
def looseness(table: Floats) -> Floats:
    """About how much each cell takes from the log acceptance rate, by a backward pass."""
    _, levels, cells = table.shape
    loss, visits, shared, later = np.zeros((4, cells))
    for k in range(levels - 1, -1, -1):
        flow = 1.0 if k == levels - 1 else 0.0  # the chance of coming from a later cell
        for c in range(cells - 1, -1, -1):
            if flow + later[c] < 1e-12:
                later[c] = 0.0
                continue
            kept = table[KEPT, k, c]
            stays = later[c] * (1 - kept) / (1 + kept)
            here = flow * (1 - kept) + stays
            flow = flow * kept + later[c] - stays
            later[c] = here
            loss[c] += here * min(table[DROP, k, c] / 2, 4.0)
            visits[c] += here
            shared[c] += stays
    for c in range(cells):
        if visits[c] > 0:  # two levels in one cell cost nothing, but three do
            loss[c] += 0.4 * shared[c] ** 2 / visits[c]
    return loss


@kernel
def refine(levels: Floats, draws: int, most: int) -> tuple[Floats, Floats, float]:
    """Split cells where the bound is loose, until more would cost more than `draws` would gain.

    Returns the edges, their table and the remaining looseness. Any edges give a true bound.
    """
    cells = 16 + len(levels)
    edges = np.empty(cells + 1)
    for c in range(cells + 1):
        edges[c] = c / cells
    passes = 0
    while True:
        table = forward(levels, edges)
        loss = looseness(table)
        cells, total, roots = len(loss), 0.0, 0.0
        for c in range(cells):
            total += loss[c]
            roots += math.sqrt(loss[c])
        goal = min(max(1.6 * math.log1p(roots / math.sqrt(draws + 1)), 0.02), 2.0)
        passes += 1
        if total <= 1.4 * goal or cells > 0.9 * most or passes == 100:
            return edges, table, total
        fineness = min(roots / goal, (most - cells) / roots)
        finer = np.empty(8 * cells + 1)
        finer[0], count = 0.0, 0
        for c in range(cells):
            width = edges[c + 1] - edges[c]
            parts = int(min(math.sqrt(loss[c]) * fineness + 0.7, 8.0)) if width > 1e-14 else 1
            for part in range(1, parts):
                count += 1
                finer[count] = edges[c] + width * part / parts
            count += 1
            finer[count] = edges[c + 1]
        if count == cells:
            return edges, table, total
        edges = finer[: count + 1]


@kernel
def fill(
    levels: Floats,
    edges: Floats,
    table: Floats,
    order: Ints,
    prior: Floats,
    precision: float,
    rng: np.random.Generator,
    out: Floats,
    most: int,
) -> tuple[int, int, int]:
    """Draw cells backward, points within them, and accept on the ratio to the bound.

    `prior` holds, in `order`, the point at which the log prior is bounded by its tangent, and
    α − 1. A run of j levels in one cell has 1/j! of its cube in order, and the table gave it
    2^(1−j); so the points are sorted, and the difference joins the ratio.
    """
    count, cells = len(levels), len(edges) - 1
    chosen = np.empty((count, _BLOCK), dtype=np.uint64)
    target, theta = np.empty(_BLOCK), np.empty(count + 2)
    theta[0], theta[count + 1] = 0.0, 1.0
    one = np.uint64(1)  # unsigned indices spare the inner loops a test for wrapping around
    filled = proposals = 0
    while filled < len(out) and proposals < most:
        block = min(_BLOCK, len(out) - filled, most - proposals)
        proposals += block
        for k in range(count - 1, -1, -1):
            for b in range(block):
                last = k == count - 1
                ceiling = table[MASS, k, cells - 1] if last else table[REACH, k, chosen[k + 1, b]]
                target[b] = ceiling - rng.standard_exponential()
                chosen[k, b] = 0
            span = cells
            while span > 1:
                half = np.uint64(span // 2)
                for b in range(block):
                    beyond = table[MASS, k, chosen[k, b] + half - one] < target[b]
                    chosen[k, b] += half * np.uint64(beyond)
                span -= span // 2
            if k < count - 1:
                for b in range(block):
                    chosen[k, b] = min(chosen[k, b], chosen[k + 1, b])
        for b in range(block):
            slack, drop, run = rng.standard_exponential(), 0.0, 0
            for k in range(count):
                c = chosen[k, b]
                point = edges[c] + (edges[c + one] - edges[c]) * rng.random()
                drop += table[DROP, k, c]
                run = run + 1 if k and c == chosen[k - 1, b] else 1
                if run > 2:
                    slack -= math.log(run / 2)
                slot = k + 1
                while slot > 1 and theta[slot - 1] > point:
                    theta[slot] = theta[slot - 1]
                    slot -= 1
                theta[slot] = point
            for j in range(count + 1):
                p = theta[j + 1] - theta[j]
                out[filled, order[j]] = p
                slack -= precision / 2 * (p - prior[0, j]) ** 2 if p > 0 else math.inf
                if prior[1, j] > 0:
                    slack += prior[1, j] * (math.log(p / prior[0, j]) + 1 - p / prior[0, j])
            if 0 < slack < drop:  # only now does the ratio itself need computing
                for k in range(count):
                    slack += level_at(levels[k, 0], levels[k, 1], levels[k, 2], theta[k + 1])
                    slack -= table[TOP, k, chosen[k, b]]
            if slack > 0:
                filled += 1
    return filled, proposals, 0


def build(evidence: Evidence, thresholds: Thresholds, draws: int) -> tuple[Envelope, bool]:
    """The envelope for a log-concave prior, and whether it is tight enough to seek no other."""
    size, prior, order = evidence.size, evidence.prior, thresholds.order
    nearly_flat = prior.precision <= 1 and prior.alpha.max() == 1
    levels, tangent = np.zeros((size - 1, 3)), np.zeros((2, size))
    levels[:, 0], levels[:, 1] = thresholds.below, thresholds.above
    if nearly_flat:
        tangent[0], height = 1 / size, -prior.precision / size / 2
    else:  # a tangent plane is linear in θ, so it only tilts each level
        point, _ = typical_point(*evidence.powers, prior.precision)
        slope = prior.gradient(point)
        levels[:, 2] = -np.diff(slope[order])
        tangent[0], tangent[1] = point[order], prior.alpha[order] - 1
        height = float(prior.log_density(point) + slope[order[-1]] - slope @ point)
    edges, table, loss = refine(levels, draws, min(_ENTRIES // size, 100_000))
    tables = (levels, edges, table, order, tangent, prior.precision)
    envelope = Envelope("ordered", fill, tables, height + table[MASS, -1, -1], 25.0 * size)
    return envelope, nearly_flat and loss < 3
