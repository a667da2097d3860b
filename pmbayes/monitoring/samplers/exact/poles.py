"""The poles envelope, for threshold feedback under any Dirichlet prior. See docs/exact.md.

With θ the cumulative sums, u = −log(1 − θ) is a rising random walk whose steps hold the prior's
poles. Each level has a grid of its own, and its likelihood is bounded on each cell.
"""

import math

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import gammaln, xlogy

from pmbayes.base.arrays import Floats, Ints
from pmbayes.monitoring.samplers.evidence import Evidence, Thresholds
from pmbayes.monitoring.samplers.exact import steps
from pmbayes.monitoring.samplers.exact.gamma import TINY, log_gamma
from pmbayes.monitoring.samplers.exact.steps import NEAR, far_bound, near_masses, rising, span
from pmbayes.monitoring.samplers.kernel import kernel
from pmbayes.monitoring.samplers.rejection import Envelope

ALPHA, TILT, BELOW, RATE = range(4)  # the columns of `levels`
EDGE, TOP, HEIGHT, NEARBY = range(4)  # the rows of `cells`
_PAIRS = 8_000_000  # of cells in neighbouring levels, at 8 bytes each
_LEVELS = 150  # with counts; past these, no grid that fits is fine enough
_PAIR_COST, _STEP_COST = 40.0, 120.0  # nanoseconds
_FIRST = np.array([0.4, 0.8, 1.3, 2, 3, 5, *8 * 4.0 ** np.arange(20)])  # edges, in a level's sd


@kernel
def fill(
    levels: Floats,
    starts: Ints,
    cells: Floats,
    chances: Floats,
    groups: Ints,
    order: Ints,
    alphas: Floats,
    rng: np.random.Generator,
    out: Floats,
    most: int,
) -> tuple[int, int, int]:
    """Walk up the levels, and give up as soon as the ratio to the bound is too small.

    `starts` has where each level begins in `cells`, and then in `chances`. Level 0 is the point 0.
    """
    count, edges = len(levels), cells[EDGE]
    gaps, shares = np.empty(count + 1), np.empty(len(order))
    filled = proposals = 0
    while filled < len(out) and proposals < most:
        proposals += 1
        slack, u, a = rng.standard_exponential(), 0.0, 0
        for k in range(count):
            alpha, tilt, beta = levels[k, ALPHA], levels[k, TILT], min(levels[k, ALPHA], 1.0)
            source = starts[0, k] + a
            first = starts[0, k + 1]
            width = starts[0, k + 2] - starts[0, k + 1]
            low, high, row = edges[source], edges[source + 1], starts[1, k] + a * width
            reach = NEAR * (high - low)
            b = int(np.searchsorted(chances[row : row + width - 1], rng.random(), "right")) - 1
            if b < 0:
                power, gamma = near_masses(beta, tilt, reach)
                if gamma < power:
                    d = math.exp(log_gamma(rng, beta)) / tilt
                else:
                    d = reach * math.exp(-rng.standard_exponential() / beta)
                    slack -= tilt * d
                b = int(np.searchsorted(edges[first : first + width], u + d, "right")) - 1
                if d > reach or b == width - 1:
                    slack = -1.0
                    break
                slack += cells[HEIGHT, first + b] - cells[NEARBY, source] - rising(alpha, reach)
            else:
                left, right = edges[first + b], edges[first + b + 1]
                start, end = max(reach, left - u), right - u
                if not end > start:
                    slack = -1.0
                    break
                share = span(beta, start, min(right - left, end - start))
                d = end * math.exp(math.log1p(-share * rng.random()) / beta)
                slack += beta * math.log(end) + math.log(share / beta) - tilt * d
                slack -= far_bound(alpha, tilt, low, high, left, right)
            gaps[k], u, a = math.exp(-u) * -math.expm1(-d), u + d, b
            slack += rising(alpha, d) - levels[k, RATE] * u - cells[TOP, first + b]
            if levels[k, BELOW] > 0:
                slack += levels[k, BELOW] * math.log(-math.expm1(-u))
            if not slack > 0:
                break
        if not slack > 0:
            continue
        gaps[count] = math.exp(-u)
        for k in range(count + 1):  # outcomes that no count tells apart share a gap by their prior
            peak, total = -math.inf, 0.0
            for j in range(groups[k], groups[k + 1]):
                shares[j] = log_gamma(rng, alphas[j]) if groups[k + 1] - groups[k] > 1 else 0.0
                peak = max(peak, shares[j])
            for j in range(groups[k], groups[k + 1]):
                shares[j] = math.exp(shares[j] - peak)
                total += shares[j]
            for j in range(groups[k], groups[k + 1]):
                out[filled, order[j]] = max(gaps[k] * shares[j] / total, TINY)
        filled += 1
    return filled, proposals, 0


def build(evidence: Evidence, thresholds: Thresholds, draws: int) -> tuple[Envelope, float] | None:
    """The envelope and about its log acceptance rate, or None for no levels or too many."""
    seen = np.flatnonzero(thresholds.below + thresholds.above)
    alphas = evidence.prior.alpha[thresholds.order]
    if not 0 < len(seen) <= _LEVELS:
        return None
    groups = np.concatenate([[0], seen + 1, [evidence.size]])
    merged = np.add.reduceat(alphas, groups[:-1])
    levels, grids = _start(merged, thresholds.below[seen], thresholds.above[seen] + merged[1:])
    cost = _STEP_COST * len(seen)
    pairs = 0
    for _ in range(30):  # any grids give a true bound
        before = pairs
        cells, chances, ahead = _filter(levels, grids)
        losses = _looseness(levels, grids, cells, chances, ahead)
        total, pairs = sum(map(np.sum, losses)), sum(part.size for part in chances)
        tries = math.exp(min(total * (1 + len(seen) / 100), 50))  # with many levels it is too low
        gain = draws * cost * (tries - tries**0.5)
        if gain < 4 * _PAIR_COST * pairs or pairs > 0.6 * _PAIRS or pairs < 1.05 * before:
            break
        roots = sum(np.sqrt(part).sum() for part in losses)
        room = (math.sqrt(_PAIRS / pairs) - 1) * sum(map(len, grids)) / roots
        fineness = min(2 * roots / total, room)
        grids[1:] = [_split(*part, fineness) for part in zip(grids[1:], losses, strict=True)]
    starts = np.cumsum([[0, *map(len, grids)], [0, *(part.size for part in chances), 0]], axis=1)
    flat = np.concatenate([part.ravel() for part in chances])
    tables = (levels, starts, np.hstack(cells), flat, groups, thresholds.order, alphas)
    log_mass = float(ahead[0][0] + gammaln(alphas).sum() - gammaln(merged).sum())
    return Envelope("poles", fill, tables, log_mass, cost), -total


def _start(merged: Floats, below: Floats, rate: Floats) -> tuple[Floats, list[Floats]]:
    """The levels, tilted to peak where the data fit best in their order, and first grids there."""
    fit = isotonic_regression(below / (below + rate), weights=below + rate)
    sizes = np.diff(fit.blocks)
    lower, upper = (np.repeat(np.add.reduceat(x, fit.blocks[:-1]), sizes) for x in (below, rate))
    slopes = below * upper / np.maximum(lower, 1e-300) - rate
    tilts = np.append(np.cumsum(-slopes[::-1])[::-1].clip(0), 0)
    tilts[tilts < 1e-12 * (below + rate).sum()] = 0
    levels = np.column_stack([merged[:-1], tilts[:-1], below, rate + np.diff(tilts)])
    # 1 − θ is at least a Beta of the last α against all else, whose mass beyond this is no float.
    end = math.log(below.sum() + merged.sum() + 1) + 750 / min(merged[-1], 1)
    sds = np.sqrt((lower + 1) / (lower + upper + 1) / upper)
    offsets = np.concatenate([-_FIRST[::-1], [0], _FIRST])
    grids = np.log1p(lower / upper)[:, None] + sds[:, None] * offsets
    return levels, [np.zeros(2), *(np.unique([0, *part.clip(0, end), end]) for part in grids)]


def _level(level: Floats, u: Floats) -> Floats:
    return xlogy(level[BELOW], -np.expm1(-u)) - level[RATE] * u


def _filter(levels: Floats, grids: list[Floats]) -> tuple[list[Floats], list[Floats], list[Floats]]:
    """For each grid: its rows of `cells`, its steps' chances, and the log mass ahead of it."""
    cells = [np.pad(grid[None], ((0, 3), (0, 0))) for grid in grids]
    chances, ahead = [], [np.zeros(len(grids[-1]) - 1)]
    for k in reversed(range(len(levels))):
        level, grid, table = levels[k], grids[k + 1], cells[k + 1]
        mode = math.log1p(level[BELOW] / level[RATE]) if level[RATE] > 0 else math.inf
        table[TOP, :-1] = _level(level, np.clip(mode, grid[:-1], grid[1:]))  # it is concave
        table[HEIGHT, :-1] = heights = table[TOP, :-1] + ahead[-1]
        mass, cells[k][NEARBY, :-1], chance = steps.backward(
            level[ALPHA], level[TILT], grids[k], grid, heights
        )
        chances.append(chance)
        ahead.append(mass)
    return cells, chances[::-1], ahead[::-1]


def _looseness(
    levels: Floats,
    grids: list[Floats],
    cells: list[Floats],
    chances: list[Floats],
    ahead: list[Floats],
) -> list[Floats]:
    """About how much each cell of each level takes from the log acceptance rate."""
    visits, losses = np.ones(1), []
    for k, level in enumerate(levels):
        grid = grids[k + 1]
        visits, loss = steps.forward(level[ALPHA], level[TILT], grids[k], grid, chances[k], visits)
        drop = cells[k + 1][TOP, :-1] - _level(level, (grid[:-1] + grid[1:]) / 2)
        rises = np.abs(np.diff(ahead[k + 1], prepend=ahead[k + 1][0], append=ahead[k + 1][-1]))
        losses.append(loss + visits * np.minimum(drop.clip(0) + (rises[:-1] + rises[1:]) / 2, 4))
    return losses


def _split(grid: Floats, loss: Floats, fineness: float) -> Floats:
    parts = (np.sqrt(loss) * fineness + 0.7).clip(1, 6).astype(int)
    ends = np.append(0, np.cumsum(parts))
    return np.unique(np.interp(np.arange(ends[-1] + 1), ends, grid))
