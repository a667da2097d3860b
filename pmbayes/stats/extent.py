"""Where a set of draws has been, and whether other draws lie there too."""

from collections.abc import Sequence

import numpy as np
import scipy

from pmbayes.base.arrays import Bools, Floats, Ints, evenly
from pmbayes.stats.ess import effective_size
from pmbayes.stats.joint import whitening

_KEPT = 4_000  # draws that describe an extent: half to fit it, and half to set its limits
_BLOCK = 100  # the distances of this many draws fit in the cache
_BEYOND = 0.002  # the share of its own draws beyond each limit; their maximum would be too noisy
_FAR = 3.0  # correct draws seldom get to this many times a limit
_OUTLYING_SHARE = 0.015  # correct draws pass one of the limits about a third as often as this
_SLOW = 25  # with more draws to an effective draw, chains cross a valley too seldom
_VALLEY = 0.2  # a valley's depth, as floor over lower side: that of two normals 4.3 sd apart
_STRETCH = 50  # the mean of this many draws shows in which part a chain is
_SHOWN = 2  # the most variables that say where a mode is
_LEAST_SIDE = 100  # the fewest draws on either side of a valley


class Extent:
    """The extent of draws (draw, column), by three measures that catch different gaps.

    They are the most extreme column, the Mahalanobis radius, and the distance to the nearest draw.
    With the log density as a column, a narrow mode inside a broad one lies outside it.
    """

    def __init__(self, draws: Floats) -> None:
        draws = evenly(draws, _KEPT)
        fitted, held_out = np.array_split(draws, 2)
        low, self._centre, high = np.quantile(draws, [0.16, 0.5, 0.84], axis=0)
        scale = np.where(high > low, (high - low) / 2, draws.std(axis=0))
        size = np.abs(self._centre)
        self._scale = np.where(scale > 1e-12 * size, scale, 1e-6 * np.maximum(size, 1))
        z = self._standard(fitted)
        self._low, self._high = np.minimum(z.min(axis=0), -0.5), np.maximum(z.max(axis=0), 0.5)
        self._mean, self._whiten = z.mean(axis=0), _whitening(z)
        self._known, self._held_out = self.whitened(fitted), self.whitened(held_out)
        measures = self._measures(held_out)
        self._least_radius = measures[:, 1].min()
        # Discrete draws may all coincide, so no limit is under 1.
        self._limits = np.maximum(np.quantile(measures, 1 - _BEYOND, axis=0), 1.0)

    def whitened(self, draws: Floats) -> Floats:
        """Coordinates in which its own draws are uncorrelated, and have short tails."""
        return (self._standard(draws) - self._mean) @ self._whiten

    def distance(self, draws: Floats) -> Floats:
        """How far out each draw lies. Above 1 is outside."""
        measures = self._measures(draws)
        hollow = self._least_radius / np.maximum(measures[:, 1], 1e-9)  # as inside a ring
        return np.maximum((measures / self._limits).max(axis=1), np.minimum(hollow, _FAR))

    def contains(self, chain: Floats) -> bool:
        """Whether most of a chain's second half lies inside.

        In many dimensions the radius hides an offset, so it also looks in the direction in which
        the first half lies.
        """
        early, late = np.array_split(evenly(chain, _KEPT // 10), 2)
        direction = self.whitened(early).mean(axis=0)
        beyond = self.whitened(late) @ direction > (self._held_out @ direction).max() + 1e-9
        return bool(((self.distance(late) > 1) | beyond).mean() < 0.5)

    def _standard(self, draws: Floats) -> Floats:
        """Standard scores, drawn in to their logarithms beyond about 3, to tame heavy tails."""
        return 3 * np.arcsinh(((draws - self._centre) / self._scale).clip(-1e100, 1e100) / 3)

    def _measures(self, draws: Floats) -> Floats:
        z, white = self._standard(draws), self.whitened(draws)
        extreme = np.maximum(z / self._high, z / self._low).max(axis=1)
        squares, known = (white**2).sum(axis=1), self._known.astype(np.float32)
        offsets = (known**2).sum(axis=1) / 2
        blocks = np.array_split(white.astype(np.float32), 1 + len(white) // _BLOCK)
        closest = np.concatenate([(block @ known.T - offsets).argmax(axis=1) for block in blocks])
        nearest = ((white - self._known[closest]) ** 2).sum(axis=1)
        return np.column_stack([extreme, np.sqrt(squares), np.sqrt(nearest)])


def outlying_draws(extents: list[Extent], draws: Floats) -> Ints:
    """The draws outside all `extents`, furthest first; none if chance could explain them."""
    distance = np.full(len(draws), np.inf)
    for extent in extents:
        far = distance > 1
        distance[far] = np.minimum(distance[far], extent.distance(draws[far]))
    outside = np.flatnonzero(distance > 1)
    if len(outside) < _OUTLYING_SHARE * len(draws) and not distance.max() > _FAR:
        return outside[:0]
    return outside[np.argsort(distance[outside])[::-1]]


def split_at_valleys(chains: Floats, most: int) -> list[Bools]:
    """Masks of up to `most` parts of (chain, draw, column), between which chains seldom move."""
    parts: list[Bools] = [np.ones(chains.shape[:2], dtype=bool)]
    finished: list[Bools] = []
    while parts:
        part = parts.pop()
        side = _across_a_valley(chains[part]) if len(parts) + len(finished) + 2 <= most else None
        if side is None:
            finished.append(part)
            continue
        upper = np.zeros_like(part)
        upper[part] = side
        parts += [upper, part & ~upper]
    return finished


def describe_location(names: Sequence[str], mode: Floats, modes: Sequence[Floats]) -> str:
    """Say where one mode's draws (draw, column) lie, in the columns that separate the `modes`."""
    means, sds = (np.array([f(draws, axis=0) for draws in modes]) for f in (np.mean, np.std))
    apart = np.nan_to_num(np.ptp(means, axis=0) / (sds.mean(axis=0) + 1e-300))
    shown = [k for k in np.argsort(-apart, kind="stable")[:_SHOWN] if apart[k] >= apart.max() / 2]
    return ", ".join(f"{names[k]} = {mode[:, k].mean():.3g}" for k in sorted(shown))


def _across_a_valley(draws: Floats) -> Bools | None:
    """The draws on one side of a valley along the direction in which they move most slowly."""
    if len(draws) < 4 * _LEAST_SIDE:
        return None
    whole = (draws == np.rint(draws)).all(axis=0) & (np.ptp(draws, axis=0) > 0)
    # The gap between two neighbouring whole numbers is no valley.
    draws = draws + whole * np.random.default_rng(0).uniform(-0.5, 0.5, draws.shape)
    z = (draws - draws.mean(axis=0)) / (draws.std(axis=0) + 1e-12 * np.abs(draws[0]) + 1e-300)
    whiten = _whitening(evenly(z, 5 * _KEPT))
    stretches = z[: len(z) // _STRETCH * _STRETCH].reshape(-1, _STRETCH, z.shape[1])
    slowest = np.linalg.svd(stretches.mean(axis=1) @ whiten, full_matrices=False)[2][0]
    position = z @ (whiten @ slowest)
    counts, edges = np.histogram(position, 100, tuple(np.quantile(position, [0.001, 0.999])))
    height = scipy.ndimage.uniform_filter1d(counts.astype(float), 3)
    left, right = np.maximum.accumulate(height), np.maximum.accumulate(height[::-1])[::-1]
    lower_side = np.minimum(left, right)
    depth = np.where(lower_side > _LEAST_SIDE / 5, (height + 1) / (lower_side + 1), 1)
    deepest = np.flatnonzero(depth == depth.min())
    side = position > edges[deepest[len(deepest) // 2] + 1]
    if depth.min() > _VALLEY or min(side.sum(), (~side).sum()) < _LEAST_SIDE:
        return None
    return side if effective_size(side[None].astype(float)) < len(side) / _SLOW else None


def _whitening(z: Floats) -> Floats:
    """A whitening matrix that raises the smallest variances, which are noise with few draws."""
    return whitening(z, np.full(z.shape[1], min(z.shape[1] / len(z), 1) + 1e-4))
