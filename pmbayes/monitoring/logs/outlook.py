"""What the counts alone say of the best price, with no prior and no draws."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from pmbayes.base.arrays import Bools, Floats, Ints
from pmbayes.base.names import label
from pmbayes.monitoring.logs.mix import dependence

_RISES = 0.05  # the most often that a flat demand is said to rise; one that falls, far less
_FEW_SALES, _MANY_SALES = 3, 30


def sparse(sales: Floats) -> Bools:
    """Whether each price has only a sale or two, in a log where another has many.

    One lucky sale at a far price would otherwise outweigh all the rest.
    """
    return (sales < _FEW_SALES) & (sales.max() >= _MANY_SALES)


@dataclass(frozen=True, eq=False)
class Outlook:
    """What an offer at each price earned, with its standard error; -inf where too few were made."""

    earnings: Floats
    errors: Floats

    @classmethod
    def of(cls, counts: Floats, margins: Floats) -> "Outlook":
        """From the sales and refusals at each price."""
        offers = counts.sum(axis=1)
        share = (counts[:, 0] + 0.5) / (offers + 1)
        earned = np.where(offers > 0, margins * counts[:, 0] / offers.clip(1e-300), -np.inf)
        errors = np.abs(margins) * np.sqrt(share * (1 - share) / (offers + 1))
        return cls(np.where(sparse(counts[:, 0]), -np.inf, earned), errors)

    @property
    def best(self) -> int:
        """The index of the price that earned most."""
        return int(self.earnings.argmax())

    @property
    def rival(self) -> int:
        """The index of the price that is likeliest to beat the best."""
        with np.errstate(invalid="ignore"):
            gaps = self.earnings[self.best] - self.earnings
        scores = gaps / np.hypot(self.errors, self.errors[self.best]).clip(1e-300)
        scores[self.best] = np.inf
        return int(scores.argmin())

    @property
    def chance(self) -> float:
        """Roughly, that the best price beats its rival."""
        lead, variance = self.lead(self.best, self.rival)
        return 1.0 if self.rival == self.best else float(ndtr(lead / np.sqrt(variance)))

    def lead(self, price: int, over: int) -> tuple[float, float]:
        """How much more one price earned than another, and the variance of that."""
        variance = max(float(self.errors[price] ** 2 + self.errors[over] ** 2), 1e-300)
        return float(self.earnings[price]) - float(self.earnings[over]), variance

    def departs_from(self, plain: "Outlook") -> float:
        """How many standard errors of mere noise lie between two readings of the same rows.

        If both are sound, the variance of their difference is the difference of their variances.
        """
        pair = plain.best, plain.rival if self.best == plain.best else self.best
        (ours, wider), (theirs, variance) = self.lead(*pair), plain.lead(*pair)
        return abs(ours - theirs) / np.sqrt(max(wider - variance, 0.05 * variance))


def rise(prices: tuple[float, ...], counts: Ints) -> str | None:
    """Where a price clearly outsold a lower one, or all from one on outsold those below; in words.

    `counts` holds the sales and refusals at each price.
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
    scores = np.sqrt(statistics) * np.sign(shares[:, 1] - shares[:, 0])
    worst = int(scores.argmax())
    if ndtr(-scores[worst]) > _RISES / len(tables):
        return None
    if worst < len(pairs):
        low, high = (names[k] for k in pairs[worst])
    else:
        low, high = "lower prices", f"{names[worst - len(pairs) + 1]} or more"
    return (
        f"{shares[worst, 1]:.1%} of offers sold at {high}, against {shares[worst, 0]:.1%} at {low}"
    )
