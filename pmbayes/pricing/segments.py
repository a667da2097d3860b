"""Segments of a price log, each with a posterior of its own."""

from dataclasses import dataclass
from itertools import combinations

from pmbayes.arrays import Floats
from pmbayes.games import Game
from pmbayes.pricing.demand import Pricing, demand_draws
from pmbayes.pricing.logs.intervals import Read
from pmbayes.records import Merged


@dataclass(frozen=True, eq=False)
class Segment:
    """What the summary of that segment alone would say."""

    read: Merged[Read | None]
    exact: bool
    best_action: str
    prob_best: Floats
    pricing: Merged[Pricing]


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
