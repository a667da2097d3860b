"""One quantity: a ruler that is cut from the reference's draws, and what it reads on any draws."""

from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
from scipy.special import ndtri

from pmbayes.base.arrays import Floats, Ints
from pmbayes.stats.ess import batches, checked, effective_size, scatter
from pmbayes.stats.significance import Estimate

_FAR = np.array([0, 0.0003, 0.001, 0.003])
LEVELS = np.concatenate([_FAR, np.arange(1, 100) / 100, 1 - _FAR[::-1]])  # of the cuts


def _at(*levels: float) -> Ints:
    """The indices of some of the `LEVELS`."""
    return np.abs(np.subtract.outer(levels, LEVELS)).argmin(axis=1)


TAILS = _at(*_FAR, 0.01, 0.03, 0.1, 0.5, 0.9, 0.97, 0.99, *(1 - _FAR[::-1]))
_POOLED = _at(0.01, 0.1, 0.5, 0.9, 0.99)  # whose shares show how whole chains scatter
_GRID = _at(0.01, 0.05, 0.12, 0.25, 0.38, 0.5, 0.62, 0.75, 0.88, 0.95, 0.99)
GRID_CELLS = 2 * len(_GRID) + 1  # the most that a grid has, with a cut on both sides of each tie
_FEW = 100  # events, below which a share has no ESS of its own
_LUMPY = 30  # the kurtosis of normal scores past which a few ties make up the quantity
_USUAL, _SPARSE_VALUES = 0.85, 6  # a sparse count's share at one value, and its most values
_SCORE_REACH = 3.5  # normal scores stop there, about where the reference's draws do
_SINGLE = 1e-6  # relative: what a few operations in single precision leave of a constant
_RESIDUE_VALUES = 50  # the most distinct values that such rounding errors take
_CONSTANT = 1e-5  # relative: how closely draws must keep a constant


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

    def worth(self, ess: float) -> "Reading":
        """With this ESS throughout."""
        parts = {name: getattr(self, name) for name in ("mean", "spread", "shares", "shapes")}
        return replace(self, **{name: x.worth(0 * x.value + ess) for name, x in parts.items()})

    def discounted(self, excess: float, least: float) -> "Reading":
        """With every ESS divided by `excess`. Those that are not well known become `least`."""
        shares = self.shares
        rare = (np.minimum(shares.value, 1 - shares.value) * self.draws < _FEW) | np.isnan(
            shares.ess
        )
        return replace(
            self,
            mean=self.mean.worth(np.nan_to_num(self.mean.ess / excess, nan=least)),
            spread=self.spread.worth(np.nan_to_num(self.spread.ess / excess, nan=least)),
            shares=shares.worth(np.fmin(shares.ess / excess, np.where(rare, least, np.inf))),
            shapes=self.shapes.worth(np.fmin(self.shapes.ess / excess, least)),
        )


class ReferenceScale:
    """The reference's scale and quantiles for one quantity.

    Attributes
    ----------
    constant : bool
        The reference varies by no more than rounding, so only shares are compared.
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
        self.median = float(self.quantiles[_at(0.5)[0]])
        self.resolution = max(resolution, 1e-12 * abs(self.median))
        self._centre, self.sd = ordered.mean(), ordered.std() or 1.0
        self.constant = self.lumpy = self._is_constant(ordered)
        # A variance is known to about √((kurtosis − 1) / draws), so more draws bear heavier tails.
        bearable = 1 + np.clip(ordered.size / 800, 4, 20)
        self.heavy = not self.constant and _kurtosis(ordered) > bearable
        if self.constant:
            size = abs(self.median) if abs(self.median) > 1e-12 else 1  # 0 has no scale of its own
            self.resolution = max(self.resolution, _CONSTANT * size)
        elif self.heavy:
            self._use_normal_scores(ordered)
        self.cuts = self._cuts_at(np.arange(len(LEVELS)))
        self._levels = np.searchsorted(self.cuts, self.quantiles + self.resolution, "right") + 1
        self._levels = self._levels.clip(max=len(self.cuts))
        self._levels[0] = 1
        low, high = _bins(len(self.cuts))
        self.low, self.high = np.append(0 * TAILS, low), np.append(self._levels[TAILS], high)
        below = np.searchsorted(ordered, self.cuts, "right") / ordered.size
        self._bends = _bends(np.diff(below, prepend=0, append=1))

    @cached_property
    def grid(self) -> Floats:
        """A few cuts, for tables of two columns."""
        return self._cuts_at(_GRID)

    @cached_property
    def repeats(self) -> bool:
        """Whether one value holds about 1% of the reference, or more."""
        return bool((np.diff(self._percentiles) <= 2 * self.resolution).any())

    @cached_property
    def sparse(self) -> bool:
        """Whether it is nearly always one value, as a rare indicator or a rare count is.

        Its sd then says little that its mean does not, and takes far more draws to pin down.
        """
        usual = (self._percentiles == self.median).mean() >= _USUAL
        return bool(self.lumpy or (usual and len(np.unique(self.quantiles)) <= _SPARSE_VALUES))

    @cached_property
    def has_atom(self) -> bool:
        """Whether one value holds about 5% of the reference, or more."""
        return bool((np.diff(self._percentiles[::5]) == 0).any())

    def standard(self, series: Floats) -> Floats:
        """`series` on the scale where the reference has mean 0 and sd 1."""
        if self.constant:
            return np.zeros(series.shape)
        if self.heavy:
            return np.interp(series, self._knots, self._scores)
        return ((series - self._centre) / self.sd).clip(-1e30, 1e30)

    def read(self, series: Floats, most: float) -> Reading:
        """The reading of a (chain, draw) series that is worth at `most` so many draws."""
        z = self.standard(series)
        squares = (z - z.mean()) ** 2
        mean, spread = (
            Estimate(x.mean(), x.var() + 1e-20, np.minimum(effective_size(x), most))
            for x in (z, squares)
        )
        cells, least = np.searchsorted(self.cuts, series), np.fmin(mean.ess, spread.ess)
        related = np.concatenate([[z, squares], cells < self._levels[_POOLED, None, None]])
        # The outer shares move as the spread does, and the inner ones as the mean.
        sizes = np.array([mean.ess, spread.ess, spread.ess, *[mean.ess] * 3, spread.ess])
        # How a few rare events fall among the chains says nothing of an error that runs share.
        is_rare = self.lumpy and np.count_nonzero(np.diff(series)) < 2 * _FEW
        return Reading(
            mean=mean,
            spread=spread,
            shares=self._shares(cells, least),
            shapes=self._shapes(cells, least),
            quantiles=_quantiles(np.sort(series, axis=None)),
            draws=series.size,
            scatter=(np.nan, np.nan) if is_rare else scatter(related, sizes),
        )

    @property
    def _percentiles(self) -> Floats:
        return self.quantiles[len(_FAR) : -len(_FAR)]

    def _is_constant(self, ordered: Floats) -> bool:
        """What rounding leaves of a constant takes few values, unlike a truly tiny spread."""
        reach, values = ordered[-1] - ordered[0], 1 + np.count_nonzero(np.diff(ordered))
        near_zero = reach < 1e-12 and values < 0.05 * len(ordered)
        in_single = reach < _SINGLE * abs(self.median) and reach < 1 and values <= _RESIDUE_VALUES
        return bool(reach <= 2 * self.resolution or near_zero or in_single)

    def _use_normal_scores(self, ordered: Floats) -> None:
        self._knots = np.unique(self.quantiles)
        ranks = sum(np.searchsorted(ordered, self._knots, side) for side in ("left", "right"))
        self._scores = ndtri(ranks / 2 / ordered.size).clip(-_SCORE_REACH, _SCORE_REACH)
        scores = np.interp(ordered, self._knots, self._scores)
        self._scores = (self._scores - scores.mean()) / scores.std()
        self.lumpy = _kurtosis(scores) > _LUMPY
        self.sd = np.ptp(self.quantiles[_at(0.16, 0.84)]) / 2 or self.sd

    def _cuts_at(self, levels: Ints) -> Floats:
        """Cuts above those of `LEVELS`, and below too where there is a tie or the least value.

        Each stands clear of its quantile, so that rounding cannot split a tie.
        """
        tied = np.append(True, np.diff(self.quantiles) <= self.resolution)[levels]
        at = self.quantiles[levels]
        if self.constant:
            at = np.full(len(at), self.median)
        below = np.nextafter(at[tied] - self.resolution, -np.inf)
        return np.union1d(np.nextafter(at + self.resolution, np.inf), below)

    def _shares(self, cells: Ints, ess: float) -> Estimate:
        """Of each interval, with this `ess`, or less where batch means show that draws stick."""
        width = int(self.high.max()) + 2
        running = _batch_shares(cells + 1, width).cumsum(axis=1)
        total = np.bincount(cells.ravel() + 1, minlength=width).cumsum() / cells.size
        share = total[self.high] - total[self.low]
        variance = share * (1 - share)
        error = (running[:, self.high] - running[:, self.low]).var(axis=0, ddof=1) / len(running)
        relative = error / np.maximum(variance, 1 / cells.size / 2)
        return Estimate(share, variance, checked(np.full(len(share), ess), relative, len(running)))

    def _shapes(self, cells: Ints, ess: float) -> Estimate:
        table = _batch_shares(cells, self._bends.shape[1])
        means = self._bends @ table.T
        variance = (self._bends**2 @ table.mean(axis=0) - means.mean(axis=1) ** 2).clip(1e-20)
        relative = means.var(axis=1, ddof=1) / means.shape[1] / variance
        sizes = checked(np.full(len(means), ess), relative, means.shape[1])
        return Estimate(means.mean(axis=1), variance, sizes)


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
