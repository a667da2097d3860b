"""The usual diagnostics of a set of chains."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import ndtri

from pmbayes.base.arrays import Bools, Floats
from pmbayes.base.tasks import in_parallel
from pmbayes.stats import mixing
from pmbayes.stats.chains import joined
from pmbayes.stats.ess import distinct_size

_FEW_CHAINS = 8  # with no more chains, an ESS of 1,000 leaves R-hat too little noise to matter
_BLOCK = 50_000  # this many numbers are worked on at once, so that they stay in the cache
_ROUNDING = 1e-13  # a smaller sd, relative to the mean, is a constant's
_CHANCE = 4.0  # this many standard errors are put down to noise


@dataclass(frozen=True, eq=False)
class ChainStatistics:
    """For each column: mean, sd, the mean's Monte Carlo error, R-hat, and bulk and tail ESS.

    The last four are NaN for a constant.
    """

    mean: Floats
    sd: Floats
    mcse: Floats
    rhat: Floats
    ess_bulk: Floats
    ess_tail: Floats

    @classmethod
    def of(cls, p: Floats, least_chains: int = 1) -> "ChainStatistics":
        """Diagnose draws (chain, draw, column). R-hat cuts them into at least `least_chains`."""
        p = joined(p)
        pieces = math.ceil(least_chains / len(p))
        step = max(_BLOCK // p[..., 0].size, 1)
        blocks = (p[..., k : k + step] for k in range(0, p.shape[-1], step))
        with np.errstate(all="ignore"):
            tables = list(in_parallel(partial(_measured, block, pieces) for block in blocks))
        return cls(*np.hstack(tables))

    @classmethod
    def of_moments(cls, p: Floats) -> "ChainStatistics":
        """Only the mean and sd, for draws that are no chains."""
        table, step = np.full((6, p.shape[-1]), np.nan), max(_BLOCK // p[..., 0].size, 1)
        with np.errstate(all="ignore"):
            for k in range(0, p.shape[-1], step):
                block = p[..., k : k + step]
                table[:2, k : k + step] = block.mean(axis=(0, 1)), block.std(axis=(0, 1))
        return cls(*table)

    @property
    def is_constant(self) -> Bools:
        """The columns that are finite, and vary by no more than rounding."""
        return self.sd <= _ROUNDING * np.abs(self.mean)

    @property
    def ess(self) -> float:
        """The least bulk or tail ESS of the columns that vary; NaN if none does."""
        return float(np.fmin.reduce(np.minimum(self.ess_bulk, self.ess_tail)))

    @property
    def rhat_of_varying(self) -> float:
        """The largest R-hat of the columns that vary; NaN if any of theirs is, or none does."""
        varying = self.rhat[self.ess_bulk > 0]
        return float(varying.max()) if len(varying) else np.nan

    def at_most(self, most: float, draws: int) -> "ChainStatistics":
        """Cap every ESS at `most`, if that is under `draws`, and widen the errors to match."""
        if most >= draws:
            return self
        bulk, tail = np.minimum(self.ess_bulk, most), np.minimum(self.ess_tail, most)
        mcse = np.maximum(self.mcse, self.sd / most**0.5)
        return replace(self, mcse=mcse, ess_bulk=bulk, ess_tail=tail)

    def only(self, columns: np.ndarray) -> "ChainStatistics":
        """The statistics of some columns."""
        return ChainStatistics(*(series[columns] for series in vars(self).values()))

    def among(self, columns: np.ndarray, width: int) -> "ChainStatistics":
        """These statistics as the `columns` of a wider table, whose other columns are NaN."""
        table = np.full((6, width), np.nan)
        table[:, columns] = list(vars(self).values())
        return ChainStatistics(*table)


def distinct_draws(p: Floats) -> float:
    """The ESS that repeated draws allow. Whole numbers repeat by nature, so they all count."""
    rows = p.reshape(-1, p.shape[-1])
    is_continuous = ((x != np.rint(x)).any() and (x != x[0]).any() for x in rows.T)
    return distinct_size(p) if any(is_continuous) else float(len(rows))


def steady_rhat(p: Floats, rhat: Floats, limit: float) -> Floats:
    """R-hat for many short chains, whose means differ by chance; otherwise `rhat` as it is.

    Like nested R-hat (Margossian et al. 2024), it counts only the variance between chains that
    lasts: here, the covariance of each chain's first quarter with its last, and their common drift.
    """
    if len(p) <= _FEW_CHAINS or p.shape[1] < 2:
        return rhat
    steady, quarter = rhat.copy(), max(p.shape[1] // 4, 1)
    was_joined = len(joined(p)) < len(p)
    for k in np.flatnonzero((rhat > limit) | (was_joined & np.isfinite(rhat))):
        lasting = 0.0
        for values in (p[..., k], np.abs(p[..., k] - np.median(p[..., k]))):
            z = ndtri((mixing.ranks(values.ravel()) - 0.5) / values.size).reshape(values.shape)
            z = (z - z.mean()) / (z.std() or 1)
            first, last = z[:, :quarter].mean(axis=1), z[:, -quarter:].mean(axis=1)
            noise = _CHANCE / len(p) ** 0.5
            shared = np.cov(first, last)[0, 1] - noise * first.std() * last.std()
            drift = abs((first - last).mean()) - noise * (first - last).std()
            lasting = max(lasting, max(shared, 0) + max(drift, 0) ** 2 / 4)
        # A few chains that sit apart show as much in the plain R-hat of four groups of chains.
        groups = p[: len(p) // 4 * 4, :, k].reshape(4, -1)
        steady[k] = max((1 + lasting) ** 0.5, float(mixing.rhat(groups)))
    return steady


def _measured(p: Floats, pieces: int) -> Floats:
    """The six statistics of a few columns, a row each."""
    series = np.ascontiguousarray(np.moveaxis(p, -1, 0), dtype=float)
    table = np.full((6, len(series)), np.nan)
    mean, sd = table[:2] = series.mean(axis=(1, 2)), series.std(axis=(1, 2))
    varies = sd > _ROUNDING * np.abs(mean)
    if not varies.any() or p.shape[1] < mixing.LEAST_DRAWS:
        return table
    series, sd = series[varies], sd[varies]
    split = mixing.split_chains(series)
    bulk, length = mixing.rank_normalised(split), p.shape[1] // pieces
    parts = series[..., : length * pieces].reshape(len(series), pieces * len(p), length)
    for_mean = mixing.ess(split / sd[:, None, None])
    table[2:, varies] = [
        series.std(axis=(1, 2), ddof=1) / np.sqrt(for_mean),
        mixing.rhat(parts, bulk if pieces == 1 else None),
        mixing.ess(bulk),
        mixing.tail_ess(series),
    ]
    return table
