"""One set of chains, reduced to the estimates that a verdict compares, each with its ESS."""

from dataclasses import dataclass

import numpy as np

from pmbayes.arrays import Floats
from pmbayes.diagnostics.ess import distinct_size, effective_size, run_error, scatter

LEVELS = (0.01, 0.1, 0.5, 0.9, 0.99)  # the reference's quantiles at which shares are compared
_FEW = 100  # events, below which an indicator's own ESS cannot be trusted


@dataclass(frozen=True, eq=False)
class Estimates:
    """Means of several series, with each series' variance and ESS."""

    value: Floats
    variance: Floats
    ess: Floats


@dataclass(frozen=True, eq=False)
class Moments:
    """For each quantity its mean, variance and shares below the cuts; and chances of being best."""

    mean: Estimates
    spread: Estimates
    shares: Estimates  # (quantity, level)
    best: Estimates
    ess: float  # the least, over means and variances
    run_error: float  # what every ESS was divided by, because whole chains disagree

    @classmethod
    def of(cls, p: Floats, values: Floats, cuts: Floats, best: Floats) -> "Moments":
        """`values` is (quantity, chain, draw), `cuts` (quantity, level), `best` like `p`."""
        most = distinct_size(p)
        rows, scatters = [], []
        for series, levels in zip(values, cuts, strict=True):
            below = series <= levels[:, None, None]
            related = np.concatenate([[series, (series - series.mean()) ** 2], below])
            rows.append(_describe(related, most))
            scatters.append(scatter(related, rows[-1][2]))
        table = np.array(rows).transpose(1, 0, 2)  # (statistic, quantity, series)
        chances = np.hstack([_describe(series[None], most) for series in np.moveaxis(best, -1, 0)])
        excess = run_error(*np.transpose(scatters))
        for ess in (table[2], chances[2]):
            ess[...] = np.maximum(ess / excess, 1)
        least = float(np.fmin.reduce(table[2, :, :2], axis=None))
        table[2, :, :2] = np.nan_to_num(table[2, :, :2], nan=least)
        return cls(
            Estimates(*table[:, :, 0]),
            Estimates(*table[:, :, 1]),
            _events(table[:, :, 2:], values[0].size, least),
            _events(chances, values[0].size, least),
            least,
            excess,
        )


def _describe(series: Floats, most: float) -> Floats:
    ess = np.minimum(effective_size(series), most)
    return np.array([series.mean(axis=(1, 2)), series.var(axis=(1, 2)), ess])


def _events(table: Floats, draws: int, least: float) -> Estimates:
    share, variance, ess = table
    rare = (np.minimum(share, 1 - share) * draws < _FEW) | np.isnan(ess)
    return Estimates(share, variance, np.where(rare, np.fmin(ess, least), ess))
