"""One quantity's scale and quantiles in the reference, and summaries of draws on that scale."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.special import ndtri

from pmbayes.base.arrays import Floats, Ints
from pmbayes.stats.ess import batch_limited, batches, between_chains, effective_size
from pmbayes.stats.significance import Estimate

_FAR = np.array([0, 0.0003, 0.001, 0.003])
LEVELS = np.concatenate([_FAR, np.arange(1, 100) / 100, 1 - _FAR[::-1]])  # of the quantiles


def _at(*levels: float) -> Ints:
    """The indices of some of the `LEVELS`."""
    return np.abs(np.subtract.outer(levels, LEVELS)).argmin(axis=1)


TAILS = _at(*_FAR, 0.01, 0.03, 0.1, 0.5, 0.9, 0.97, 0.99, *(1 - _FAR[::-1]))
_BY_CHAIN = _at(0.01, 0.1, 0.5, 0.9, 0.99)  # the shares below these are compared between chains
_GRID = _at(0.01, 0.05, 0.12, 0.25, 0.38, 0.5, 0.62, 0.75, 0.88, 0.95, 0.99)
GRID_CELLS = 2 * len(_GRID) + 1  # the most that a grid has, with a cut on both sides of each tie
_FEW = 100  # with fewer events than this, a share's own ESS cannot be estimated
_LUMPY = 30  # the kurtosis of normal scores past which a few ties make up the quantity
_USUAL, _SPARSE_VALUES = 0.85, 6  # a sparse count's share at one value, and its most values
_LARGEST_SCORE = 3.5  # normal scores are clipped here, about where the reference's draws end
_SINGLE = 1e-6  # the relative error that a few operations in single precision leave in a constant
_RESIDUE_VALUES = 50  # the most distinct values that such rounding errors take
_CONSTANT = 1e-5  # the relative error within which draws must keep a constant


@dataclass(frozen=True, eq=False)
class Summary:
    """The marginal summary of one side's draws of a quantity, on the reference's standard scale."""

    mean: Estimate
    spread: Estimate  # the variance
    shares: Estimate  # of the draws, in each of the scale's intervals
    shapes: Estimate  # the skew and the kurtosis of the normal scores; empty with few values
    quantiles: Floats  # at `LEVELS`, in the quantity's own units
    draws: int
    between_chains: tuple[float, float]  # as `ess.between_chains` gives it

    def with_ess(self, ess: float) -> "Summary":
        """The same summary with this ESS for every estimate."""
        parts = (self.mean, self.spread, self.shares, self.shapes)
        mean, spread, shares, shapes = (x.with_ess(np.full_like(x.value, ess)) for x in parts)
        return replace(self, mean=mean, spread=spread, shares=shares, shapes=shapes)

    def discounted(self, design_effect: float, least: float) -> "Summary":
        """Divide every ESS by the design effect. One that is poorly known is at most `least`."""
        mean, spread, shares, shapes = self.mean, self.spread, self.shares, self.shapes
        is_rare = np.minimum(shares.value, 1 - shares.value) * self.draws < _FEW
        cap = np.where(is_rare | np.isnan(shares.ess), least, np.inf)
        return replace(
            self,
            mean=mean.with_ess(np.nan_to_num(mean.ess / design_effect, nan=least)),
            spread=spread.with_ess(np.nan_to_num(spread.ess / design_effect, nan=least)),
            shares=shares.with_ess(np.fmin(shares.ess / design_effect, cap)),
            shapes=shapes.with_ess(np.fmin(shapes.ess / design_effect, least)),
        )

    def effects(self, true: "Summary") -> tuple[float, float]:
        """The shift from the reference in posterior sd, and the log of the ratio of the sds."""
        shift = (self.mean.value - true.mean.value) / np.sqrt(true.spread.value)
        return float(shift), float(np.log(max(self.spread.value / true.spread.value, 1e-300)) / 2)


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
    sparse : bool
        It is nearly always one value, as a rare count is. Its sd then says little that its mean
        does not, and takes far more draws to pin down.
    repeats, has_atom : bool
        One value holds at least about 1%, or about 5%, of the reference.
    grid : array
        A few cuts, for tables of two columns.
    low, high : int arrays
        Interval i holds the values above cut `low[i] - 1`, up to cut `high[i] - 1`. The first
        are the shares up to each level of `TAILS`.
    """

    def __init__(self, reference: Floats, resolution: float = 0.0) -> None:
        ordered = np.sort(reference, axis=None)
        self.quantiles = _quantiles(ordered)
        self.median = float(self.quantiles[_at(0.5)[0]])
        self.resolution = max(resolution, 1e-12 * abs(self.median))
        self.mean, self.sd = ordered.mean(), ordered.std() or 1.0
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
        # For each of the `LEVELS`, the number of cells up to the cut above its quantile.
        above = np.searchsorted(self.cuts, self.quantiles + self.resolution, "right") + 1
        self._levels = np.append(1, above[1:].clip(max=len(self.cuts)))
        low, high = _bins(len(self.cuts))
        self.low, self.high = np.append(0 * TAILS, low), np.append(self._levels[TAILS], high)
        below = np.searchsorted(ordered, self.cuts, "right") / ordered.size
        self._polynomials = _orthogonal_polynomials(np.diff(below, prepend=0, append=1))
        self.grid = self._cuts_at(_GRID)
        percentiles = self.quantiles[len(_FAR) : -len(_FAR)]
        self.repeats = bool((np.diff(percentiles) <= 2 * self.resolution).any())
        self.has_atom = bool((np.diff(percentiles[::5]) == 0).any())
        is_usual = (percentiles == self.median).mean() >= _USUAL
        self.sparse = bool(self.lumpy or (is_usual and len(set(self.quantiles)) <= _SPARSE_VALUES))

    def standard(self, series: Floats) -> Floats:
        """`series` on the scale where the reference has mean 0 and sd 1."""
        if self.constant:
            return np.zeros(series.shape)
        if self.heavy:
            return np.interp(series, self._knots, self._scores)
        return ((series - self.mean) / self.sd).clip(-1e30, 1e30)

    def summarise(self, series: Floats, most: float) -> Summary:
        """Summarise a (chain, draw) series, whose ESS can be at `most` this."""
        z = self.standard(series)
        squares = (z - z.mean()) ** 2
        mean, spread = (
            Estimate(x.mean(), x.var() + 1e-20, np.minimum(effective_size(x), most))
            for x in (z, squares)
        )
        cells, least = np.searchsorted(self.cuts, series), np.fmin(mean.ess, spread.ess)
        related = np.concatenate([[z, squares], cells < self._levels[_BY_CHAIN, None, None]])
        # The outer shares move as the spread does, and the inner ones as the mean.
        sizes = np.array([mean.ess, spread.ess, spread.ess, *[mean.ess] * 3, spread.ess])
        # How a few rare events fall among the chains says nothing of an error that runs share.
        is_rare = self.lumpy and np.count_nonzero(np.diff(series)) < 2 * _FEW
        by_chain = (np.nan, np.nan) if is_rare else between_chains(related, sizes)
        shares, shapes = self._shares(cells, least), self._shapes(cells, least)
        quantiles = _quantiles(np.sort(series, axis=None))
        return Summary(mean, spread, shares, shapes, quantiles, series.size, by_chain)

    def _is_constant(self, ordered: Floats) -> bool:
        """Whether only rounding varies it. That takes few values, unlike a truly tiny spread."""
        span, values = ordered[-1] - ordered[0], 1 + np.count_nonzero(np.diff(ordered))
        near_zero = span < 1e-12 and values < 0.05 * len(ordered)
        in_single = span < _SINGLE * abs(self.median) and span < 1 and values <= _RESIDUE_VALUES
        return bool(span <= 2 * self.resolution or near_zero or in_single)

    def _use_normal_scores(self, ordered: Floats) -> None:
        self._knots = np.unique(self.quantiles)
        ranks = sum(np.searchsorted(ordered, self._knots, side) for side in ("left", "right"))
        self._scores = ndtri(ranks / 2 / ordered.size).clip(-_LARGEST_SCORE, _LARGEST_SCORE)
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
        """Each interval's share, with this `ess`, or less if batch means show that draws stick."""
        width = int(self.high.max()) + 2
        running = _batch_shares(cells + 1, width).cumsum(axis=1)
        total = np.bincount(cells.ravel() + 1, minlength=width).cumsum() / cells.size
        share = total[self.high] - total[self.low]
        variance = share * (1 - share)
        error = (running[:, self.high] - running[:, self.low]).var(axis=0, ddof=1) / len(running)
        relative = error / np.maximum(variance, 1 / cells.size / 2)
        return Estimate(share, variance, batch_limited(ess, relative, len(running)))

    def _shapes(self, cells: Ints, ess: float) -> Estimate:
        table = _batch_shares(cells, self._polynomials.shape[1])
        means = self._polynomials @ table.T
        squares = self._polynomials**2 @ table.mean(axis=0)
        variance = (squares - means.mean(axis=1) ** 2).clip(1e-20)
        relative = means.var(axis=1, ddof=1) / means.shape[1] / variance
        return Estimate(means.mean(axis=1), variance, batch_limited(ess, relative, means.shape[1]))


def _batch_shares(cells: Ints, width: int) -> Floats:
    """Each batch's share of each of `width` cells."""
    rows = batches(cells)
    codes = rows + width * np.arange(len(rows))[:, None]
    return np.bincount(codes.ravel(), minlength=width * len(rows)).reshape(-1, width) / len(rows.T)


def _orthogonal_polynomials(masses: Floats) -> Floats:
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
