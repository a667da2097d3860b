"""What people would pay: from draws of the nonparametric curve, and from two parametric ones."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from pmbayes.base.arrays import Floats
from pmbayes.base.records import Hidden
from pmbayes.monitoring.posteriors import Posterior

_SIDE, _ZOOMS, _DRAWS = 61, 40, 4000
_FAMILIES: dict[str, tuple[Callable[[Floats], Floats], Callable[[Floats], Floats]]] = {
    # The standard CDF of a log valuation, and at each scale the mean over the median.
    "lognormal": (special.ndtr, lambda scale: np.exp(scale**2 / 2)),
    "loglogistic": (special.expit, lambda scale: np.where(scale < 1, 1 / np.sinc(scale), np.inf)),
}


@dataclass(frozen=True)
class Interval:
    """A posterior median, and a central 95% interval. Infinity is past all that the data show."""

    estimate: float
    low: float
    high: float

    @classmethod
    def of(cls, draws: Floats) -> "Interval":
        """The interval of draws, which may be infinite."""
        return cls(*np.quantile(draws, [0.5, 0.025, 0.975], method="nearest").tolist())


@dataclass(frozen=True, eq=False)
class Fit:
    """One family's answers, and its mean chance of a sale at each price."""

    median: Interval
    mean: Interval
    demand: Hidden[Floats]


@dataclass(frozen=True, eq=False)
class Willingness:
    """Willingness to pay. The nonparametric curve says only in which gap a valuation lies.

    Attributes
    ----------
    median : its estimate takes demand as straight between prices, and its interval does not
    mean_lower_bound : the mean with everyone at the lower end of their gap
    mean_upper_bound_if_capped : with all at its upper end, and none above the highest price
    above_top_price : the share of people of whom only a lower bound is known
    """

    median: Interval
    mean_lower_bound: Interval
    mean_upper_bound_if_capped: Interval
    above_top_price: Interval
    fits: dict[str, Fit]

    @classmethod
    def of(cls, posterior: Posterior, p: Floats, rng: np.random.Generator) -> "Willingness":
        """The summary of draws (draw, M). Fits need answers at two prices, and no price of 0.

        Stated amounts lie at the lower ends of their gaps, and need no fit.
        """
        prices = posterior.game.edges
        assert prices is not None
        lower_ends = np.append(0, prices)
        stated = posterior.read is not None and posterior.read.stated
        upper_ends = lower_ends if stated else np.append(prices, np.inf)
        below = p.cumsum(axis=1)
        gap = (below < 0.5).sum(axis=1).clip(max=len(prices))
        mass, upto = (shares[np.arange(len(p)), gap] for shares in (p, below))
        within = (1 - (upto - 0.5) / mass).clip(1e-9, 1)
        line = Interval.of(lower_ends[gap] + within * (upper_ends - lower_ends)[gap])
        seen = posterior.game.signal[posterior.pair_counts > 0]
        fitted = not stated and prices[0] > 0 and np.diff(seen).any(axis=0).sum() > 1
        return cls(
            Interval(
                line.estimate, Interval.of(lower_ends[gap]).low, Interval.of(upper_ends[gap]).high
            ),
            Interval.of(p @ lower_ends),
            Interval.of(p @ upper_ends.clip(max=prices[-1])),
            Interval.of(p[:, -1]),
            {name: _fit(posterior, name, rng) for name in _FAMILIES if fitted},
        )


def _fit(posterior: Posterior, family: str, rng: np.random.Generator) -> Fit:
    """The posterior of `models/valuations.py`, on a grid that grows from its mode to its mass.

    The grid's axes are the log of the scale, and the standard score of the prices' centre, which
    are nearly independent.
    """
    assert posterior.game.edges is not None
    cdf, mean_factor = _FAMILIES[family]
    logs, counts = np.log(posterior.game.edges), posterior.pair_counts
    rows, counts = posterior.game.signal[counts > 0], counts[counts > 0]
    # Each row is a run of outcomes, between two of these.
    ends = np.concatenate([[-np.inf], logs, [np.inf]])
    low, high = ends[rows.argmax(axis=1)], ends[len(ends) - 1 - rows[:, ::-1].argmax(axis=1)]
    cuts = np.append(low, high)
    centre = np.average(cuts[np.isfinite(cuts)], weights=np.tile(counts, 2)[np.isfinite(cuts)])
    span = np.ptp(logs)

    def log_density(z: Floats, log_scale: Floats) -> Floats:
        scale = np.exp(log_scale)
        a, b = (z[..., None] + (end - centre) / scale[..., None] for end in (low, high))
        chance = np.where(a > 0, cdf(-a) - cdf(-b), cdf(b) - cdf(a))
        location = centre - z * scale
        prior = ((location - logs.mean()) / (2 * span)) ** 2 + (log_scale - np.log(span / 2)) ** 2
        return np.log(chance.clip(1e-300)) @ counts - prior / 2 + log_scale

    start = [0, np.log(span / 2)]
    mode = optimize.minimize(lambda x: -log_density(*x[:, None])[0], start, method="Nelder-Mead").x
    box = mode[:, None] + [-0.5, 0.5]
    for _ in range(_ZOOMS):
        axes = np.linspace(box[:, 0], box[:, 1], _SIDE).T
        grid = np.array(np.meshgrid(*axes, indexing="ij")).reshape(2, -1)
        density, steps = log_density(*grid), axes[:, 1] - axes[:, 0]
        bulk = grid[:, density > density.max() - 12]
        bulk = np.column_stack([bulk.min(axis=1), bulk.max(axis=1)])
        cut = bulk == axes[:, [0, -1]]
        if not cut.any() and (np.ptp(bulk, axis=1) > steps * _SIDE / 2).all():
            break
        box = bulk + steps[:, None] * [-1, 1] * np.where(cut, _SIDE / 2, 2)
    cells = rng.choice(len(density), _DRAWS, p=special.softmax(density))
    z, log_scale = grid[:, cells] + steps[:, None] * rng.uniform(-0.5, 0.5, (2, _DRAWS))
    scale = np.exp(log_scale)
    with np.errstate(over="ignore"):
        median = np.exp(centre - z * scale)
        mean = median * mean_factor(scale)
    demand = cdf(-z[:, None] - (logs - centre) / scale[:, None]).mean(axis=0)
    return Fit(Interval.of(median), Interval.of(mean), demand)
