"""Quantities that show what marginals hide: learnt on half of the chains, to test on the others.

Each is a function of a draw that owes nothing to the half that it is tested on. So the usual
tests apply, with errors from the ESS, and no permutations are needed.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from pmbayes.arrays import Floats, Ints
from pmbayes.stats.ess import identities

_MOST = 20_000  # draws a side for learning, and again for testing
_WIDEST = 400  # columns whose covariance is taken apart
_TRIPLED = 50  # columns among which every three are searched
_WAVES, _PRODUCTS, _REGIONS = 96, 24, 100
_CLEAR = 10  # times its rounding, for a direction to count as varying


@dataclass(frozen=True)
class Learnt:
    """A function from standardised draws (..., column) to one number each."""

    name: str
    values: Callable[[Floats], Floats]
    kind: str  # "contrast", "distance", or "score", whose mean is higher if it is wrong
    resolution: float = 0.0


def halves(z: Floats, rng: np.random.Generator, *, by_value: bool) -> tuple[Floats, Floats]:
    """Two sets of whole chains, so that what one run repeats is not both learnt and tested.

    If `by_value` and both sets hold the same draws, as after resampling one set of particles,
    each distinct draw goes to one of them at random.
    """
    z = _thinned(z)
    first, second = np.array_split(z, 2, axis=0 if len(z) > 1 else 1)
    if by_value and overlap(second, first) and (dealt := _dealt([z], rng)):
        return dealt[0]
    return first, second


def both_halves(
    sides: Sequence[Floats], rng: np.random.Generator, *, by_value: bool
) -> list[tuple[Floats, Floats]]:
    """The `halves` of two sides. Draws that they share, as a part does with the whole, go alike."""
    ours, true = map(_thinned, sides)
    if by_value and overlap(ours, true) and (dealt := _dealt([ours, true], rng)):
        return dealt
    return [halves(z, rng, by_value=by_value) for z in sides]


def _thinned(z: Floats) -> Floats:
    return z[:, :: max(1, min(z[..., 0].size // (2 * _MOST), z.shape[1] // 10))]


def overlap(some: Floats, others: Floats) -> bool:
    """Whether over 1% of `some` draws are among the `others`."""
    return bool(np.isin(identities(some), identities(others)).mean() > 0.01)


def _dealt(sides: Sequence[Floats], rng: np.random.Generator) -> list[tuple[Floats, Floats]]:
    """Halves with each distinct draw in one, the same on all sides; none if too few differ."""
    rows = [identities(z) for z in sides]
    distinct = np.unique(np.concatenate(rows, axis=None))
    first = rng.permutation(len(distinct)) % 2 == 0
    learnt = [first[np.searchsorted(distinct, one)] for one in rows]
    if min(min(one.sum(), (~one).sum()) for one in learnt) < 10:
        return []
    return [(z[one][None], z[~one][None]) for z, one in zip(sides, learnt, strict=True)]


def learn(
    draws: Floats, reference: Floats, names: Sequence[str], noise: Floats, rng: np.random.Generator
) -> Iterator[Learnt]:
    """What best separates two sets of standardised draws, whose columns are rounded by `noise`."""
    ours, true = (side.reshape(-1, side.shape[-1]) for side in (draws, reference))
    pairs, weights, oddness = _odd_products(ours, true)
    chosen = np.sort(np.argsort(-oddness)[: max(2, min(_WIDEST, len(ours) // 8, len(true) // 8))])
    ours, true = ours[:, chosen], true[:, chosen]
    centre, blur = true.mean(axis=0), 1e-5 + _CLEAR * noise[chosen]
    whiten = _whitening(true, blur)
    white = (ours - centre) @ whiten
    rounding = blur[:, None] * whiten
    axes = np.linalg.eigh(np.atleast_2d(np.cov(white.T)) + rounding.T @ rounding)[1]
    total = np.linalg.solve(whiten, np.ones(len(chosen)))
    shaped = _misshapen(white, (true - centre) @ whiten, total)
    for axis in (white.mean(axis=0), axes[:, 0], axes[:, -1], shaped):
        direction = np.zeros(len(names))
        direction[chosen] = whiten @ axis
        direction /= np.abs(direction).max() or 1.0
        resolution = float(np.linalg.norm(direction[chosen] * blur))
        yield Learnt(_contrast(direction, names), direction.__rmatmul__, "contrast", resolution)

    def whitened(z: Floats) -> Floats:
        return ((z[..., chosen] - centre) @ whiten).clip(-1e6, 1e6).astype(np.float32)

    def radius(z: Floats) -> Floats:
        return np.linalg.norm(whitened(z), axis=-1).astype(float)

    def products(z: Floats) -> Floats:
        left, right = (_feature(z[..., one % len(names)], one >= len(names)) for one in pairs)
        return (left * right) @ weights

    yield Learnt("the distance from the centre", radius, "distance", 1e-3)
    first, second = (names[one[0] % len(names)] for one in pairs)
    yield Learnt(f"how {first} and {second} vary together", products, "score")
    if len(chosen) > 2:
        yield _odd_triple(ours[:, :_TRIPLED], true[:, :_TRIPLED], chosen, names)
    # It would magnify a direction in which only rounding varies. The contrasts see to those.
    clear = ((true - centre) @ whiten).var(axis=0) > 0.5
    if clear.sum() > 3:
        some = (whitened(z)[..., clear][..., -_TRIPLED:] for z in (draws, reference))
        k, form = _odd_spread(ours[:, :_TRIPLED], true[:, :_TRIPLED], *some)
        yield Learnt(
            f"how {names[chosen[k]]} sets the others' spread",
            lambda z: (
                z[..., chosen[k]].clip(-3, 3) * form(whitened(z)[..., clear][..., -_TRIPLED:])
            ),
            "score",
        )
    if clear.any():
        discriminant = _discriminant(
            whitened(draws)[..., clear], whitened(reference)[..., clear], rng
        )
        yield Learnt("a classifier", lambda z: discriminant(whitened(z)[..., clear]), "score")


def regions(reference: Floats, noise: Floats, rng: np.random.Generator) -> Callable[[Floats], Ints]:
    """A partition of the space into cells of about equal mass, around some of the reference."""
    flat = reference.reshape(-1, reference.shape[-1])[:, :_WIDEST]
    whiten = _whitening(flat[:: 1 + len(flat) // _MOST], 1e-5 + _CLEAR * noise[:_WIDEST])
    # Far in a random few directions, for in many no point is nearer than another.
    whiten = whiten[:, rng.permutation(whiten.shape[1])[:8]]
    centres = (flat[rng.integers(len(flat), size=_REGIONS)] @ whiten).astype(np.float32)

    def cells(z: Floats) -> Ints:
        white = (z[..., :_WIDEST] @ whiten).clip(-1e6, 1e6).astype(np.float32)
        return np.array([(one @ centres.T - (centres**2).sum(1) / 2).argmax(1) for one in white])

    return cells


def _misshapen(ours: Floats, true: Floats, total: Floats) -> Floats:
    """The direction in whitened draws whose shape differs most, by projection pursuit.

    It is one of the reference's principal axes, the columns' `total`, or where a few steps of
    the power method lead on the difference of third or of fourth moments.
    """
    sides: list[Any] = [
        z[:: 1 + len(z) // 10_000].clip(-8, 8).astype(np.float32) for z in (ours, true)
    ]

    def gap(moment: Callable[[Floats], Floats]) -> Floats:
        return np.subtract(moment(sides[0]) / len(sides[0]), moment(sides[1]) / len(sides[1]))

    def unit(directions: Floats) -> Floats:
        return (directions / (np.linalg.norm(directions, axis=0) + 1e-30)).astype(np.float32)

    def wide(z: Floats) -> Floats:
        return z * ((z**2).sum(axis=1, keepdims=True) - z.shape[1])

    ends = np.eye(len(total))[:, [0, -1]]
    fourth = np.linalg.eigh(gap(lambda z: wide(z).T @ z))[1]
    starts = unit(np.column_stack([total, ends, gap(lambda z: wide(z).sum(axis=0))]))
    # In many dimensions, noise spreads the wanted direction over several outer eigenvectors.
    outer = min(1 + len(total) // 6, 6)
    low, high = fourth[:, :outer], fourth[:, -outer:]
    signs = np.array(list(product([1, -1], repeat=outer))[: min(2 ** (outer - 1), 8)]).T
    mixed = unit(np.hstack([starts, low[:, :1], high[:, -1:], low @ signs, high[:, ::-1] @ signs]))
    found = [starts]
    for bend, w in ((np.square, starts), (lambda y: y * (y * y - 3), mixed)):
        for _ in range(2 + 2 * outer):
            w = unit(gap(lambda z: z.T @ bend(z @ w)))  # noqa: B023 (it is called at once)
        found.append(w)
    candidates = np.hstack(found)
    first, second = (np.sort(candidates.T @ z.T) for z in sides)
    levels = (np.arange(50) + 0.5) / 50
    apart = (
        first[:, (levels * first.shape[1]).astype(int)]
        - second[:, (levels * second.shape[1]).astype(int)]
    )
    varies = second.std(axis=1) > 0.5
    return candidates[:, ((apart**2).sum(axis=1) * varies).argmax()].astype(float)


def _whitening(z: Floats, blur: Floats) -> Floats:
    """A direction that varies by less than `blur`, as the sum of a simplex does, stays small."""
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(z.T)) + np.diag(blur**2))
    return axes / np.sqrt(np.maximum(variances, 1e-10))


def _feature(z: Floats, folded: np.ndarray | bool) -> Floats:
    """A value, or how far out it lies, with about mean 0 and sd 1 if it is normal."""
    near = z.clip(-4, 4)
    return np.where(folded, (np.abs(near) - 0.8) / 0.6, near)


def _odd_products(ours: Floats, true: Floats) -> tuple[Ints, Floats, Floats]:
    """The pairs of features whose correlation differs most, their weights, and each column's worst.

    All pairs are searched, a block at a time, so memory grows only with the number of columns.
    """
    size, sides = ours.shape[1], []
    for z in (ours, true):
        z = z[:: 1 + len(z) // (_MOST if size <= 100 else 5000)].astype(np.float32)
        features = np.hstack([_feature(z, False), _feature(z, True)])
        features -= features.mean(axis=0)
        sides.append(features / (np.linalg.norm(features, axis=0) + 1e-30))
    partner, gap = np.empty(2 * size, dtype=int), np.empty(2 * size)
    for rows in np.array_split(np.arange(2 * size), 1 + size // 128):
        first, second = (np.arctanh((one[:, rows].T @ one).clip(-0.999, 0.999)) for one in sides)
        gaps = np.where(rows[:, None] % size == np.arange(2 * size) % size, 0, first - second)
        partner[rows] = np.abs(gaps).argmax(axis=1)
        gap[rows] = gaps[np.arange(len(rows)), partner[rows]]
    worst = np.argsort(-np.abs(gap))[:_PRODUCTS]
    weights = gap[worst] ** 3 / (np.abs(gap).max() ** 3 or 1.0)  # the plainest lead
    return np.array([worst, partner[worst]]), weights, np.abs(gap).reshape(2, -1).max(axis=0)


def _odd_triple(ours: Floats, true: Floats, columns: Ints, names: Sequence[str]) -> Learnt:
    """The product of three columns whose mean differs most, which no pair of them need show."""
    moments = []
    for z in (ours, true):
        z = np.ascontiguousarray(z[:: 1 + len(z) // 4000].T.clip(-2, 2), dtype=np.float32)
        moments.append(np.array([(z * one) @ z.T for one in z]) / z.shape[1])
    i, j, k = np.indices(moments[0].shape, sparse=True)
    gaps = (moments[0] - moments[1]) * ((i < j) & (j < k))
    worst = np.unravel_index(np.abs(gaps).argmax(), gaps.shape)
    three, sign = columns[list(worst)], float(np.sign(gaps[worst]))
    name = "how {}, {} and {} vary together".format(*(names[one] for one in three))
    return Learnt(name, lambda z: sign * z[..., three].clip(-2, 2).prod(axis=-1), "score")


def _odd_spread(
    ours: Floats, true: Floats, *whitened: Floats
) -> tuple[int, Callable[[Floats], Floats]]:
    """The column with which the covariance of `whitened` draws changes most wrongly, and how.

    A scale that is saved with another draw's path shows only in this sum of many weak triples.
    """
    moments = []
    for z, white in zip((ours, true), whitened, strict=True):
        step = 1 + len(z) // 10_001
        white = white.reshape(len(z), -1)[::step].clip(-4, 4)
        columns = z[::step].T.clip(-3, 3).astype(np.float32)
        columns -= columns.mean(axis=1, keepdims=True)
        moments.append(np.array([(white.T * one) @ white for one in columns]) / len(white))
    gaps = moments[0] - moments[1]
    # Most entries are noise alone, so those of the usual size are shrunk.
    noise = np.median(gaps**2, axis=(1, 2), keepdims=True) * 2.2 + 1e-30
    k = int((gaps**2 / noise).sum(axis=(1, 2)).argmax())
    weights = gaps[k] ** 3 / (gaps[k] ** 2 + 4 * noise[k])

    def form(white: Floats) -> Floats:
        near = white.clip(-4, 4)
        return ((near @ weights) * near).sum(axis=-1).astype(float) - np.trace(weights)

    return k, form


def _discriminant(
    ours: Floats, true: Floats, rng: np.random.Generator
) -> Callable[[Floats], Floats]:
    """A ridge-regularised linear discriminant on random Fourier features of whitened draws."""
    size = ours.shape[-1]
    scales = rng.choice([0.7, 1.4, 2.8], _WAVES) / size**0.5
    waves = (rng.standard_normal((size, _WAVES)) * scales).astype(np.float32)
    phases = rng.uniform(0, 2 * np.pi, _WAVES).astype(np.float32)

    def features(white: Floats) -> Floats:
        return 2 * np.cos(white.reshape(-1, size) @ waves + phases)

    theirs = features(true)
    centre = theirs.mean(axis=0)
    theirs -= centre
    covariance = theirs.T @ theirs / len(theirs) + 0.3 * np.eye(_WAVES)
    weights = np.linalg.solve(covariance, features(ours).mean(axis=0) - centre).astype(np.float32)
    return lambda white: (features(white) @ weights).astype(float).reshape(white.shape[:-1])


def _contrast(direction: Floats, names: Sequence[str]) -> str:
    """The name of a combination of standardised columns, by its largest terms."""
    largest = [k for k in np.argsort(-np.abs(direction))[:4] if abs(direction[k]) > 0.1]
    terms = " ".join(f"{direction[k]:+.1f} {names[k]}" for k in largest[:3])
    return f"the contrast ({terms}{' ...' * (len(largest) > 3)})"
