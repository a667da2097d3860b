"""Segments of a price log, each with a posterior of its own."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from pmbayes.arrays import Floats
from pmbayes.games import Game
from pmbayes.pricing.demand import Pricing, demand_draws
from pmbayes.pricing.logs.intervals import Read
from pmbayes.records import Merged

_CLEARLY = 1.0  # standard errors; few are needed, since an even mix reverses nothing


@dataclass(frozen=True, eq=False)
class Segment:
    """What the summary of that segment alone would say."""

    read: Merged[Read | None]
    exact: bool
    best_action: str
    prob_best: Floats
    pricing: Merged[Pricing]

    @property
    def chance(self) -> float:
        """That `best_action` is the best."""
        return float(self.prob_best[self.pricing.demand.price == float(self.best_action)][0])


@dataclass(frozen=True, eq=False)
class Contrast:
    """The chances that `segment` differs from `against`.

    Paying more is having the higher mean valuation, as far as the prices can show it.
    """

    segment: str
    against: str
    prob_best_price_differs: float
    prob_pays_more: float
    prob_demand_higher: Floats


def favoured_over(best: int, segments: dict[str, Segment]) -> int | None:
    """A price that earned less than `best` in the whole log, yet clearly more inside the segments.

    Those that had both are averaged by traffic. It rests on their counts, since the prior biases
    the curves of thin segments all alike.
    """
    parts = [segment.pricing for segment in segments.values()]
    sales, offers = np.array([(part.sales, part.offers) for part in parts]).swapaxes(0, 1)
    margins = parts[0].demand.price - parts[0].unit_cost
    both = (offers > 0) & (offers[:, [best]] > 0)
    traffic = both * offers.sum(axis=1, keepdims=True)
    weights, shares = traffic / traffic.sum(axis=0).clip(1), sales / offers.clip(1)
    earned, variance = margins * shares, margins**2 * shares * (1 - shares) / offers.clip(1)
    gain = (weights * (earned - earned[:, [best]])).sum(axis=0)
    error = np.sqrt((weights**2 * (variance + variance[:, [best]])).sum(axis=0))
    pooled = margins * sales.sum(axis=0) / offers.sum(axis=0).clip(1)
    reversed_ = (pooled < pooled[best]) & (gain > _CLEARLY * error)
    return int(np.where(reversed_, gain, 0).argmax()) if reversed_.any() else None


def contrasts(game: Game, segments: dict[str, Segment], draws: dict[str, Floats]) -> list[Contrast]:
    """Each segment against each before it. Their posteriors are independent."""
    assert game.edges is not None
    chances = {name: segment.prob_best for name, segment in segments.items()}
    means = {name: p[:, 1:] @ game.edges for name, p in draws.items()}
    return [
        Contrast(
            later,
            first,
            float(1 - chances[later] @ chances[first]),
            float((means[later] > means[first]).mean()),
            (demand_draws(game, draws[later]) > demand_draws(game, draws[first])).mean(axis=0),
        )
        for first, later in combinations(draws, 2)
    ]
