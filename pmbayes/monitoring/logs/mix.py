"""Tests of whether the mix of prices, and demand, change with the values of a column."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from pmbayes.base.arrays import Bools, Floats, Ints
from pmbayes.monitoring.logs.rows import first_rows, group_ids

_RUNS = 6  # neighbouring values are also pooled into so many runs, where a slow drift shows better
_DRIFTS = 0.25  # the share of a mix's χ², beyond chance, that a trend explains in a drift


@dataclass(frozen=True, eq=False)
class CrossTable:
    """The `count` of first offers in each cell of stratum, value, price and whether it sold."""

    stratum: Ints
    value: Ints
    price: Ints
    sold: Ints
    count: Floats

    @classmethod
    def of(cls, stratum: Ints, value: Ints, price: Ints, sold: Ints, count: Floats) -> "CrossTable":
        """The table of rows, several of which may share a cell. Empty cells are left out."""
        cells = group_ids(stratum, value, price, sold)
        totals = np.bincount(cells, count)
        kept = first_rows(cells)[totals > 0]
        return cls(stratum[kept], value[kept], price[kept], sold[kept], totals[totals > 0])

    @property
    def side_by_side(self) -> float:
        """The share of the offers whose value has several prices."""
        return float(self.count[self._varies(self.price)[self.value]].sum() / self.count.sum())

    @property
    def records_the_sale(self) -> bool:
        """Whether at most one value has both sales and refusals, as with an amount paid."""
        return bool(self._varies(self.sold).sum() < 2)

    def p_values(self, rank: Ints) -> tuple[float, float]:
        """The p-values of "the mix is constant" and "demand is constant", within the strata.

        `rank` orders the values, which are then also tested in a few runs. The mix must change
        among buyers or among refusers too, or the column may only echo the sale.
        """
        views = [self.value]
        if len(rank) > _RUNS:
            views.append(rank[self.value] * _RUNS // len(rank))

        def smallest_p(other: Ints, given: Ints) -> float:
            return len(views) * min(self._p_value(view, other, given) for view in views)

        same_mix = smallest_p(self.price, self.stratum)
        echo = smallest_p(self.price, group_ids(self.stratum, self.sold))
        return max(same_mix, echo), smallest_p(self.sold, group_ids(self.stratum, self.price))

    def mix_trend(self, rank: Ints) -> float:
        """The trend in the price offered, along the values in the order `rank`, as a z-score."""
        return self._trend(rank[self.value], self.price, self.stratum)

    def mix_drifts(self, rank: Ints) -> bool:
        """Whether that trend is much of the change in the mix, which is then no weekly pattern."""
        statistic, freedom = dependence(self.value, self.price, self.stratum, self.count)
        return bool(self.mix_trend(rank) ** 2 > _DRIFTS * (statistic.sum() - freedom.sum()))

    def demand_trend(self, rank: Ints) -> float:
        """The trend in demand at a given price, along the values in that order, as a z-score."""
        return self._trend(rank[self.value], self.sold, group_ids(self.stratum, self.price))

    def demand_sd(self) -> float:
        """The sd of demand between values, relative to its mean and beyond what chance gives."""
        given = group_ids(self.stratum, self.price)
        statistic, freedom = dependence(self.value, self.sold, given, self.count)
        sales, offers = np.bincount(given, self.count * self.sold), np.bincount(given, self.count)
        information = (sales * offers / (offers - sales).clip(1)).sum()
        return float(np.sqrt(max(statistic.sum() - freedom.sum(), 0) / max(information, 1)))

    def _varies(self, other: Ints) -> Bools:
        """For each value, whether it occurs with several of `other`."""
        return np.bincount(self.value[first_rows(group_ids(self.value, other))]) > 1

    def _trend(self, first: Ints, second: Ints, given: Ints) -> float:
        """Mantel's test of linear association within the groups `given`, as an absolute z-score."""
        count = self.count
        size = np.bincount(given, count).clip(1e-300)
        x, y = (z - (np.bincount(given, count * z) / size)[given] for z in (first, second))
        squares = np.bincount(given, count * x**2) * np.bincount(given, count * y**2)
        variance = (squares / (size - 1).clip(1)).sum()
        return float(abs(count @ (x * y)) / np.sqrt(max(variance, 1e-12)))

    def _p_value(self, first: Ints, second: Ints, given: Ints) -> float:
        statistic, freedom = (part.sum() for part in dependence(first, second, given, self.count))
        return float(chdtrc(freedom, statistic)) if freedom else 1.0


def dependence(first: Ints, second: Ints, table: Ints, count: Floats) -> tuple[Floats, Floats]:
    """For each table, a χ² statistic of independence and its degrees of freedom.

    It is the lesser of Pearson's, which one rare sale inflates, and the deviance, which many
    small counts do. Every `count` must be above 0.
    """
    cells = group_ids(table, first, second)
    kept, seen = first_rows(cells), np.bincount(cells, count)
    table = table[kept]
    total = np.bincount(table, seen).clip(1)
    rows, columns = group_ids(table, first[kept]), group_ids(table, second[kept])
    expected = np.bincount(rows, seen)[rows] * np.bincount(columns, seen)[columns] / total[table]
    pearson = (np.bincount(table, seen**2 / expected) - total) * (1 - 1 / total)
    deviance = 2 * np.bincount(table, seen * np.log(seen / expected))
    height, width = (np.bincount(table[first_rows(side)]).clip(1) for side in (rows, columns))
    return np.minimum(pearson, deviance).clip(0), (height - 1.0) * (width - 1.0)
