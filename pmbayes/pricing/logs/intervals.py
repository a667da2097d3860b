"""From counts of intervals of valuations to one pricing game."""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from pmbayes import limits
from pmbayes.arrays import Bools, Ints
from pmbayes.errors import InputError
from pmbayes.games import Game, pricing
from pmbayes.names import label
from pmbayes.pricing.logs.mix import Mix, Offer
from pmbayes.records import Hidden, Omitted

_WITHIN, _ELSEWHERE = "within", "elsewhere"
_PRIOR_WEIGHT = 3  # observations that the prior of a price log is worth, however many prices
_FEW_PRICES, _MANY_PRICES = 4, 64


class Group(NamedTuple):
    """A person's values in the columns `by` and `within`; empty where no column is named."""

    by: str = ""
    within: str = ""


class Answer(NamedTuple):
    """A valuation from `low` up to just under `high`, with the first price asked if it is known.

    Equal ends are a stated amount, until `Answers.move` puts it in its gap.
    """

    low: float
    high: float
    first: float | None
    sold: bool  # at the first price
    group: Group

    @classmethod
    def to(cls, offers: Sequence[tuple[float, bool]], group: Group) -> "Answer":
        """Of one person to each (price, whether it sold)."""
        each = (
            cls(price if sold else -math.inf, math.inf if sold else price, price, sold, group)
            for price, sold in offers
        )
        return reduce(lambda before, later: before.narrowed(later, "one person"), each)

    @property
    def ends(self) -> tuple[float, ...]:
        """Those of `low` and `high` that are prices."""
        return tuple(filter(math.isfinite, (self.low, self.high)))

    def narrowed(self, later: "Answer", who: str) -> "Answer":
        """After the same person's `later` answer."""
        low, high = max(self.low, later.low), min(self.high, later.high)
        if low >= high:
            raise InputError(
                f"the answers contradict each other: {who} said yes at {label(low)}, but no at "
                f"{label(high)}"
            )
        return self._replace(low=low, high=high)


@dataclass(frozen=True, eq=False)
class Read:
    """What was read from a price log. `first` holds the sales and refusals at first offers."""

    layout: str
    people: int
    total_sales: int  # people who would buy at some price
    skipped: int  # answers
    first: Hidden[Ints]
    candidates: Hidden[Bools]  # the prices that may be called best: a segment's are its own
    stated: Hidden[bool] = False  # whether every valuation is known to lie at the foot of its gap
    within: Omitted[str | None] = None  # the column inside whose values prices were compared
    left_out: Omitted[int | None] = None  # people, since their value of it lacks a price
    only_segment: Omitted[str | None] = None  # that stands for a log of several currencies


@dataclass
class Answers:
    """A log's counts, with every price that occurs in it."""

    layout: str
    counts: Counter[Answer] = field(default_factory=Counter)
    prices: set[float] = field(default_factory=set)
    skipped: int = 0
    notes: list[str] = field(default_factory=list)
    within: str | None = None  # that column's header
    stated: bool = False
    currencies_differ: bool = False  # between segments

    def segments(self) -> dict[str, "Answers"]:
        """Each segment, as a log of the prices that it was asked about."""
        segments: dict[str, Answers] = {}
        for answer, count in self.counts.items():
            if (name := answer.group.by) not in segments:
                segments[name] = replace(self, counts=Counter(), prices=set(), notes=[])
            if count:
                segment, group = segments[name], Group(within=answer.group.within)
                segment.counts[answer._replace(group=group)] = count
                segment.prices.update(x for x in (*answer.ends, answer.first) if x is not None)
        return {name: segment for name, segment in segments.items() if name}

    def move(self, places: Mapping[float, float]) -> None:
        """Put each price at its place. An interval that closes becomes the gap on its side."""
        grid, moved = [-math.inf, *sorted(set(places.values())), math.inf], Counter[Answer]()
        for answer, count in self.counts.items():
            low, high = places.get(answer.low, answer.low), places.get(answer.high, answer.high)
            if low == high:
                k = bisect_left(grid, low) + (answer.low + answer.high >= 2 * low)
                low, high = grid[k - 1 : k + 1]
            first = None if answer.first is None else places[answer.first]
            moved[answer._replace(low=low, high=high, first=first)] += count
        self.counts, self.prices = moved, set(grid[1:-1])

    def bin(self, bins: int) -> None:
        """Group the prices into about equally many answers each, at their mean."""
        if len(self.prices) <= bins:
            self.move({price: price for price in self.prices})
            return
        self.stated = False
        weights = Counter(dict.fromkeys(self.prices, 0))
        for answer, count in self.counts.items():
            weights.update(dict.fromkeys(answer.ends, count))
        prices, uses = np.array(sorted(weights.items())).T + np.array([[0], [1e-9]])
        groups = (bins * (uses.cumsum() - uses / 2) / uses.sum()).astype(int)
        means = np.bincount(groups, prices * uses)[groups] / np.bincount(groups, uses)[groups]
        means = np.array([float(f"{mean:.4g}") for mean in means])
        self.move(dict(zip(prices.tolist(), means.tolist(), strict=True)))
        self.notes.append(
            f"The prices were grouped into {len(self.prices):,} bins. Each price was replaced by "
            f"its bin's mean, which moved it by at most {np.abs(means - prices).max():.3g}."
        )

    def game(self, unit_cost: float) -> Game:
        """Every price is an action. Each interval with two ends is a `past` answer."""
        base = pricing(sorted(self.prices), unit_cost)
        given = [answer.ends for answer, count in self.counts.items() if count]
        inner = sorted({ends for ends in given if len(ends) == 2})
        if len(inner) + len(self.prices) > limits.ACTIONS:
            raise InputError(
                f"over the limit of {limits.ACTIONS:,} distinct prices and intervals; group the "
                "prices with --bins"
            )
        return _with_intervals(base, inner)

    def table(self, game: Game) -> tuple[Ints, Read]:
        """The counts in `game`, which may have more prices."""
        assert game.edges is not None
        place = {name: i for i, name in enumerate(game.actions)}
        counts, first = np.zeros(game.shows.shape), np.zeros((len(game.edges), 2), np.int64)
        given, left_out = self._reweighted() if self.within else (+self.counts, None)
        for answer, count in given.items():
            limits.whole("a total count", count, 0, limits.COUNT)
            if answer.ends:  # the symbols are: bought, not bought, within
                symbol = 2 if len(answer.ends) == 2 else int(answer.low == -math.inf)
                counts[place[_name(answer.ends)], symbol] += count
            if answer.first is not None:
                first[place[label(answer.first)], int(not answer.sold)] += count
        sales = sum(count for answer, count in self.counts.items() if answer.low > -math.inf)
        own = np.isin(game.edges, list(self.prices or game.edges))
        read = Read(self.layout, self.counts.total(), sales, self.skipped, first, own, self.stated)
        return counts.astype(np.int64), replace(read, within=self.within, left_out=left_out)

    def _reweighted(self) -> tuple[dict[Answer, int], int]:
        """The counts under one mix of prices, and the people whose value lacks a price."""
        offers, weighted = Counter[Offer](), defaultdict[Answer, float](float)
        for answer, count in self.counts.items():
            offers[answer.group.within, answer.first, answer.sold] += count
        mix = Mix.of(+offers)
        if not mix.complete.any():
            raise InputError(
                f'no value of "{self.within}" has every price, so --within cannot compare them. '
                "Use a coarser column, or fewer prices with --bins"
            )
        weights = mix.weights()
        for answer, count in (+self.counts).items():
            weight = weights.get((answer.group.within, answer.first), 0.0)
            weighted[answer._replace(group=Group())] += weight * count
        rounded = {answer: round(count) for answer, count in weighted.items()}
        return rounded, int(mix.counts[~mix.complete].sum())


def pricing_prior(game: Game, counts: Ints) -> str | None:
    """The prior for a log of offers: a Dirichlet of fixed total weight, or else the default.

    A flat prior weighs as much as M observations, and pulls demand toward a straight line from
    1 to 0. It is kept where it is no heavier, and where sales and refusals each outweigh it tenfold
    at few prices. At very many, it is kept for a log that is too long for exact draws otherwise.
    """
    size, rarer = len(game.outcomes), int(counts[:, :2].sum(axis=0).min())
    few = size - 1 <= _FEW_PRICES and rarer > 10 * size
    many = size - 1 > _MANY_PRICES and rarer > min(30_000, limits.ALLOCATIONS // size)
    if size <= _PRIOR_WEIGHT or few or many:
        return None
    return f"dirichlet:{_PRIOR_WEIGHT / size:.3g}"


def _name(ends: Sequence[float]) -> str:
    """The action that holds the answers with these ends: a price, or an interval."""
    return " to ".join(map(label, ends))


def _with_intervals(base: Game, inner: Sequence[tuple[float, ...]]) -> Game:
    if not inner:
        return base
    assert base.edges is not None
    fields, starts = base.to_dict(), np.append(-np.inf, base.edges)
    for low, high in inner:
        within = (low <= starts) & (starts < high)
        fields["actions"].append(_name((low, high)))
        fields["feedback"].append(np.where(within, _WITHIN, _ELSEWHERE).tolist())
        fields["loss"].append([np.abs(base.loss).max() + 1] * len(starts))  # so it is never best
    return Game.from_dict(
        fields | {"symbols": [*base.symbols, _WITHIN, _ELSEWHERE], "past": len(inner)}
    )
