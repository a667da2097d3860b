"""Segments of a price log, each with a posterior of its own."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from pmbayes.base.arrays import Floats, Ints
from pmbayes.base.records import Merged, Omitted
from pmbayes.monitoring.games import Game
from pmbayes.monitoring.logs.intervals import LogRecord
from pmbayes.monitoring.pricing.demand import Pricing, demand_draws


@dataclass(frozen=True, eq=False)
class Segment:
    """The main figures of a `Summary`, for one segment or one reading of a log."""

    read: Merged[LogRecord | None]
    exact: bool | None
    best_action: str | None
    prob_best: Floats | None
    next_batch: Ints | None
    pricing: Merged[Pricing | None]
    chance: float | None  # that `best_action` is the best, but for any prices `worth_testing`
    worth_testing: Omitted[list[str] | None]
    readings: Omitted["dict[str, Segment] | None"]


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


def favoured_over(best: str | None, segments: dict[str, Segment]) -> str | None:
    """Another price than `best`, if it is the best in every segment and each was offered both."""
    favourites = {segment.best_action for segment in segments.values()}
    if best is None or len(favourites) > 1 or best in favourites:
        return None
    for segment in segments.values():
        pricing = segment.pricing
        if pricing is None or not pricing.offers[pricing.demand.price == float(best)].any():
            return None
    return favourites.pop()


def contrasts(game: Game, segments: dict[str, Segment], draws: dict[str, Floats]) -> list[Contrast]:
    """The contrast of each segment with each before it. Their posteriors are independent."""
    assert game.edges is not None
    chances = {name: np.asarray(segment.prob_best) for name, segment in segments.items()}
    means = {name: p[:, 1:] @ game.edges for name, p in draws.items()}
    return [
        Contrast(
            later,
            first,
            float(1 - chances[later] @ chances[first]),
            float((means[later] > means[first]).mean()),
            (demand_draws(draws[later]) > demand_draws(draws[first])).mean(axis=0),
        )
        for first, later in combinations(draws, 2)
    ]
