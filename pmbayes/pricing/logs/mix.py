"""The mix of prices across the values of a column: whether it misleads, and how to undo it."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import compress, product

import numpy as np
from scipy.special import chdtrc, xlogy

from pmbayes.arrays import Bools, Floats

Offer = tuple[str, float | None, bool]  # the column's value, the first price, and whether it sold

_RUNS = 6  # of neighbouring values, in which a drift shows that is lost among thin days
_MATTERS = 0.5  # standard errors by which the mix must move demand at some price


@dataclass(frozen=True, eq=False)
class Mix:
    """The `counts` of first offers, as (value, price, refused or sold)."""

    values: list[str]
    prices: list[float | None]
    counts: Floats

    @classmethod
    def of(cls, offers: Mapping[Offer, int]) -> "Mix":
        """With the values in order, if they are whole numbers or ISO dates."""
        values = sorted({value for value, _, _ in offers}, key=lambda value: (len(value), value))
        prices = list(dict.fromkeys(price for _, price, _ in offers))
        row, column = ({key: k for k, key in enumerate(keys)} for keys in (values, prices))
        counts = np.zeros((len(values), len(prices), 2))
        for (value, price, sold), count in offers.items():
            counts[row[value], column[price], int(sold)] = count
        return cls(values, prices, counts)

    @property
    def complete(self) -> Bools:
        """Whether each value has every price."""
        return self.counts.any(axis=2).all(axis=1)

    @property
    def side_by_side(self) -> float:
        """The share of the offers whose value has several prices."""
        return float(self.counts[self.counts.any(axis=2).sum(axis=1) > 1].sum() / self.counts.sum())

    def misleads(self, level: float) -> bool:
        """Whether the mix and demand both change, and enough to move the answer.

        A sound log holds one constant, so it fails all the tests no more often than that one.
        The mix must change among buyers or refusers too, or the column may only echo the sale.
        """
        counts = self.counts
        if counts.any(axis=1).all(axis=1).sum() < 2:  # it records the sale, as an amount paid does
            return False
        starts = np.unique(np.arange(_RUNS) * len(counts) // _RUNS)
        views = (counts, np.add.reduceat(counts, starts))
        same_mix = min(_p_value(view.sum(axis=2)) for view in views)
        same_demand = min(_p_value(view.swapaxes(0, 1)) for view in views)
        echo = min(_p_value(np.moveaxis(view, 2, 0)) for view in views)
        if max(same_mix, same_demand, echo) > level / len(views):
            return False
        if not self.complete.any():
            return True
        sales, offers, complete = counts[..., 1], counts.sum(axis=2), self.complete
        within = np.average(sales[complete] / offers[complete], 0, offers[complete].sum(axis=1))
        pooled = sales.sum(axis=0) / offers.sum(axis=0)
        errors = np.sqrt(pooled * (1 - pooled) / offers.sum(axis=0))
        return bool((np.abs(within - pooled) > _MATTERS * errors).any())

    def weights(self) -> dict[tuple[str, float | None], float]:
        """For each complete value and price, as if every price had met the values as all did.

        Each price keeps as many answers as would give the variance of its weighted share of sales,
        so a constant mix changes nothing. Averaging a curve for each value would not do: the prior
        and the rule that demand falls bias each thin value alike, which does not average out.
        """
        counts = self.counts[self.complete]
        traffic = counts.sum(axis=(1, 2))
        rate = (counts[..., 1].sum(axis=1) + 0.5) / (traffic + 1)  # never 0 or 1
        variance, weights = traffic * rate * (1 - rate), traffic[:, None] / counts.sum(axis=2)
        weights *= variance.sum() / (variance @ weights)
        pairs = product(compress(self.values, self.complete), self.prices)
        return dict(zip(pairs, weights.flat, strict=True))


def _p_value(tables: Floats) -> float:
    statistic, freedom = (part.sum() for part in dependence(tables))
    return float(chdtrc(freedom, statistic)) if freedom else 1.0


def dependence(tables: Floats) -> tuple[Floats, Floats]:
    """A χ² statistic of independence in the last two axes, and its degrees of freedom.

    It is the lesser of Pearson's, which one rare sale inflates, and the deviance, which many
    small counts do.
    """
    both = (-2, -1)
    rows, columns = tables.sum(axis=-1, keepdims=True), tables.sum(axis=-2, keepdims=True)
    total = tables.sum(axis=both, keepdims=True).clip(1)
    expected = (rows * columns / total).clip(np.finfo(float).tiny)
    pearson = ((tables - expected) ** 2 / expected * (1 - 1 / total)).sum(axis=both)
    deviance = 2 * xlogy(tables, tables / expected).sum(axis=both)
    height, width = (np.count_nonzero(sums, axis=both).clip(1) for sums in (rows, columns))
    return np.minimum(pearson, deviance).clip(0), (height - 1.0) * (width - 1.0)
