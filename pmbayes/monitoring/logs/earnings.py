"""What the counts alone say of the best price, with no prior and no draws."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from pmbayes.base.arrays import Bools, Floats, Ints
from pmbayes.base.names import label
from pmbayes.monitoring.logs.mix import dependence

_RISES = 0.05  # the most often that a flat demand is said to rise; one that falls, far less
_FEW_SALES, _MANY_SALES = 3, 30


def too_few_sales(sales: Floats) -> Bools:
    """Whether each price has only a sale or two, in a log where another has many.

    One lucky sale at a far price would otherwise outweigh all the rest.
    """
    return (sales < _FEW_SALES) & (sales.max() >= _MANY_SALES)


@dataclass(frozen=True, eq=False)
class Earnings:
    """The `mean` earnings of an offer at each price, with its standard error `se`.

    The mean is -inf at a price with no offers or too few sales.
    """

    mean: Floats
    se: Floats

    @classmethod
    def of(cls, counts: Floats, margins: Floats) -> "Earnings":
        """The earnings from the sales and refusals at each price, and the margin of a sale."""
        offers = counts.sum(axis=1)
        share = (counts[:, 0] + 0.5) / (offers + 1)
        earned = np.where(offers > 0, margins * counts[:, 0] / offers.clip(1e-300), -np.inf)
        se = np.abs(margins) * np.sqrt(share * (1 - share) / (offers + 1))
        return cls(np.where(too_few_sales(counts[:, 0]), -np.inf, earned), se)

    @property
    def best(self) -> int:
        """The index of the price that earned most."""
        return int(self.mean.argmax())

    @property
    def runner_up(self) -> int:
        """The index of the price that is likeliest to beat the best."""
        with np.errstate(invalid="ignore"):
            gaps = self.mean[self.best] - self.mean
        z = gaps / np.hypot(self.se, self.se[self.best]).clip(1e-300)
        z[self.best] = np.inf
        return int(z.argmin())

    @property
    def chance(self) -> float:
        """The chance that the best price beats the runner-up, by a normal approximation."""
        difference, variance = self.difference(self.best, self.runner_up)
        return 1.0 if self.runner_up == self.best else float(ndtr(difference / np.sqrt(variance)))

    def difference(self, price: int, over: int) -> tuple[float, float]:
        """How much more one price earned than another, and the variance of that."""
        variance = max(float(self.se[price] ** 2 + self.se[over] ** 2), 1e-300)
        return float(self.mean[price]) - float(self.mean[over]), variance

    def shift_from(self, plain: "Earnings") -> float:
        """The difference from the `plain` reading of the same rows, in standard errors.

        As in Hausman's test: if both are sound, the variance of their difference is the difference
        of their variances.
        """
        pair = plain.best, plain.runner_up if self.best == plain.best else self.best
        (ours, wider), (theirs, variance) = self.difference(*pair), plain.difference(*pair)
        return abs(ours - theirs) / np.sqrt(max(wider - variance, 0.05 * variance))


def rise(prices: tuple[float, ...], counts: Ints) -> str | None:
    """Describe where demand clearly rises with the price, or return None if it nowhere does.

    `counts` holds the sales and refusals at each price. It compares each two prices, and all
    prices from one on with those below.
    """
    tried = np.flatnonzero(counts.any(axis=1))
    if len(tried) < 2:
        return None
    names, counts = [label(prices[k]) for k in tried], counts[tried]
    pairs = np.column_stack(np.triu_indices(len(tried), 1))
    below = counts.cumsum(axis=0)[:-1]
    tables = np.vstack([counts[pairs], np.stack([below, counts.sum(axis=0) - below], axis=1)])
    shares = tables[..., 0] / tables.sum(axis=2)
    table, side, answer = np.nonzero(tables)
    statistics = dependence(side, answer, table, tables[table, side, answer].astype(float))[0]
    z = np.sqrt(statistics) * np.sign(shares[:, 1] - shares[:, 0])
    worst = int(z.argmax())
    if ndtr(-z[worst]) > _RISES / len(tables):
        return None
    if worst < len(pairs):
        low, high = (names[k] for k in pairs[worst])
    else:
        low, high = "lower prices", f"{names[worst - len(pairs) + 1]} or more"
    return (
        f"{shares[worst, 1]:.1%} of offers sold at {high}, against {shares[worst, 0]:.1%} at {low}"
    )
