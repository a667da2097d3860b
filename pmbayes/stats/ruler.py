"""One quantity: a ruler that is cut from the reference's draws, and what it reads on any draws."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.special import ndtri

from pmbayes.arrays import Floats, Ints
from pmbayes.stats.ess import batches, checked, effective_size, scatter
from pmbayes.stats.significance import Estimate

_FAR = np.array([0, 0.0003, 0.001, 0.003])
LEVELS = np.concatenate([_FAR, np.arange(1, 100) / 100, 1 - _FAR[::-1]])  # of the cuts
TAILS = np.array([0, 1, 2, 3, 4, 6, 13, 53, 93, 100, 102, 103, 104, 105, 106])  # among `LEVELS`
_POOLED = [4, 13, 53, 93, 102]  # 1%, 10%, 50%, 90% and 99%
_FEW = 100  # events, below which a share has no ESS of its own
_LUMPY = 30  # the kurtosis of normal scores past which a few ties make up the quantity


@dataclass(frozen=True, eq=False)
class Reading:
    """A series on a ruler's standard scale, and its shares of the ruler's intervals."""

    mean: Estimate
    spread: Estimate
    shares: Estimate
    shapes: Estimate  # the skew and the kurtosis of its normal scores; empty with few values
    quantiles: Floats  # at `LEVELS`
    draws: int
    scatter: tuple[float, float]

    def discounted(self, run_error: float, least: float) -> "Reading":
        """With every ESS divided by `run_error`. Those that are not known become `least`."""
        return replace(
            self,
            mean=self.mean.worth(np.nan_to_num(self.mean.ess / run_error, nan=least)),
            spread=self.spread.worth(np.nan_to_num(self.spread.ess / run_error, nan=least)),
            shares=discounted(self.shares, self.draws, run_error, least),
            shapes=self.shapes.worth(np.fmin(self.shapes.ess / run_error, least)),
        )


def discounted(shares: Estimate, draws: int, run_error: float, least: float) -> Estimate:
    """The shares with their ESS divided by `run_error`, and for rare ones at most `least`."""
    rare = (np.minimum(shares.value, 1 - shares.value) * draws < _FEW) | np.isnan(shares.ess)
    ess = shares.ess / run_error
    return shares.worth(np.where(rare, np.fmin(ess, least), ess))


class Ruler:
    """The reference's scale and quantiles for one quantity.

    Attributes
    ----------
    constant : bool
        The reference varies by no more than `resolution`, so only shares are compared.
    heavy : bool
        The reference cannot estimate a variance well. The standard scale is then the normal
        score of a value's rank in the reference, and otherwise the value in posterior sd.
    lumpy : bool
        Nearly all the mass is in ties, so a mean is no nearer to normal than a count is.
    low, high : int arrays
        Interval i holds the values above cut `low[i] - 1`, up to cut `high[i] - 1`. The first
        are the shares up to each level of `TAILS`.
    """

    def __init__(self, reference: Floats, resolution: float = 0.0) -> None:
        ordered = np.sort(reference, axis=None)
        self.quantiles = _quantiles(ordered)
        median, reach = abs(self.quantiles[53]), ordered[-1] - ordered[0]
        self.resolution = max(resolution, 1e-12 * median)
        # What is left of a sum that should be 0 takes few values, unlike a truly tiny quantity.
        residue = reach < 1e-12 and (np.diff(ordered) > 0).mean() < 0.05
        self.constant = self.lumpy = bool(reach <= 2 * self.resolution or residue)
        if self.constant:
            self.resolution = max(self.resolution, 1e-5 * max(median, 1))
        self._centre, self.sd = ordered.mean(), ordered.std() or 1.0
        self.heavy = False
        if not self.constant and _kurtosis(ordered) > 1 + np.clip(ordered.size / 800, 4, 20):
            self._knots = np.unique(self.quantiles)
            ranks = sum(np.searchsorted(ordered, self._knots, side) for side in ("left", "right"))
            self._scores = ndtri(ranks / 2 / ordered.size).clip(-3.5, 3.5)
            scores = np.interp(ordered, self._knots, self._scores)
            self._scores = (self._scores - scores.mean()) / scores.std()
            self.heavy, self.lumpy = True, _kurtosis(scores) > _LUMPY
            self.sd = (self.quantiles[87] - self.quantiles[19]) / 2 or self.sd  # 84% and 16%
        self.cuts = self.cuts_at(np.arange(len(LEVELS)))
        self._levels = np.searchsorted(self.cuts, self.quantiles + self.resolution, "right") + 1
        self._levels[0] = 1
        low, high = _bins(len(self.cuts))
        self.low, self.high = np.append(0 * TAILS, low), np.append(self._levels[TAILS], high)
        below = np.searchsorted(ordered, self.cuts, "right") / ordered.size
        self._bends = _bends(np.diff(below, prepend=0, append=1))

    def cuts_at(self, levels: Ints) -> Floats:
        """Cuts above those of `LEVELS`, and below too where there is a tie or the least value.

        Each stands clear of its quantile, so that rounding cannot split a tie.
        """
        tied = np.append(True, np.diff(self.quantiles) <= self.resolution)[levels]
        at = self.quantiles[levels]
        below = np.nextafter(at[tied] - self.resolution, -np.inf)
        return np.union1d(np.nextafter(at + self.resolution, np.inf), below)

    def standard(self, series: Floats) -> Floats:
        """`series` on the scale where the reference has mean 0 and sd 1."""
        if self.heavy:
            return np.interp(series, self._knots, self._scores)
        return ((series - self._centre) / self.sd).clip(-1e30, 1e30) * (not self.constant)

    def read(self, series: Floats, most: float) -> Reading:
        """The reading of a (chain, draw) series that is worth at `most` so many draws."""
        z = self.standard(series)
        squares = (z - z.mean()) ** 2
        mean, spread = (
            Estimate(one.mean(), one.var() + 1e-20, np.minimum(effective_size(one), most))
            for one in (z, squares)
        )
        cells = np.searchsorted(self.cuts, series)
        found = shares(cells, self.low, self.high, np.fmin(mean.ess, spread.ess))
        related = np.concatenate([[z, squares], cells < self._levels[_POOLED, None, None]])
        ess = np.array([mean.ess, spread.ess, spread.ess, *[mean.ess] * 3, spread.ess])
        quantiles = _quantiles(np.sort(series, axis=None))
        shapes = self._shapes(cells, np.fmin(mean.ess, spread.ess))
        return Reading(mean, spread, found, shapes, quantiles, series.size, scatter(related, ess))

    def _shapes(self, cells: Ints, ess: float) -> Estimate:
        table = _batch_shares(cells, self._bends.shape[1])
        means = self._bends @ table.T
        variance = (self._bends**2 @ table.mean(axis=0) - means.mean(axis=1) ** 2).clip(1e-20)
        relative = means.var(axis=1, ddof=1) / means.shape[1] / variance
        sizes = checked(np.full(len(means), ess), relative, means.shape[1])
        return Estimate(means.mean(axis=1), variance, sizes)


def shares(cells: Ints, low: Ints, high: Ints, ess: float) -> Estimate:
    """The share of (chain, draw) `cells` from each `low` up to its `high`.

    Each has the ESS `ess`, or less where the draws stick there, as its batch means show.
    """
    width = int(high.max()) + 2
    running = _batch_shares(cells + 1, width).cumsum(axis=1)
    total = np.bincount(cells.ravel() + 1, minlength=width).cumsum() / cells.size
    share = total[high] - total[low]
    variance = share * (1 - share)
    error = (running[:, high] - running[:, low]).var(axis=0, ddof=1) / len(running)
    relative = error / np.maximum(variance, 1 / cells.size / 2)
    return Estimate(share, variance, checked(np.full(len(share), ess), relative, len(running)))


def _batch_shares(cells: Ints, width: int) -> Floats:
    """Each batch's share of each of `width` cells."""
    rows = batches(cells)
    codes = rows + width * np.arange(len(rows))[:, None]
    return np.bincount(codes.ravel(), minlength=width * len(rows)).reshape(-1, width) / len(rows.T)


def _bends(masses: Floats) -> Floats:
    """Neyman's smooth test: the cubic and the quartic in each cell's normal score.

    They are orthogonal to the lower powers under the reference's `masses`.
    """
    if (masses > 0).sum() < 20:
        return np.empty((0, len(masses)))
    powers = np.vander(ndtri((masses.cumsum() - masses / 2).clip(5e-4, 1 - 5e-4)), 5, True)
    triangle = np.linalg.qr(powers * np.sqrt(masses)[:, None], mode="r")
    return np.linalg.solve(triangle.T, powers.T)[3:] * np.sign(np.diag(triangle))[3:, None]


@cache
def _bins(cuts: int) -> tuple[Ints, Ints]:
    """Runs of 1, 2, 4, ... 32 cells between the cuts, each overlapping the next by half."""
    runs = [
        (start, start + width)
        for width in (1, 2, 4, 8, 16, 32)
        for start in range(1, cuts + 1 - width, max(width // 2, 1))
    ]
    low, high = np.array(runs, dtype=int).reshape(-1, 2).T
    return low, high


def _quantiles(ordered: Floats) -> Floats:
    return ordered[np.rint(LEVELS * (len(ordered) - 1)).astype(int)]


def _kurtosis(values: Floats) -> float:
    squares = ((values - values.mean()) / np.ptp(values)) ** 2
    return float((squares**2).mean() / squares.mean() ** 2)
