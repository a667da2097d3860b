"""From counts of intervals of valuations to one pricing game."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from pmbayes.base import limits
from pmbayes.base.arrays import Bools, Floats, Ints
from pmbayes.base.errors import InputError
from pmbayes.base.names import label
from pmbayes.base.records import Hidden, Omitted
from pmbayes.monitoring.games import Game
from pmbayes.monitoring.games.catalogue import pricing

_WITHIN, _ELSEWHERE = "within", "elsewhere"
_PRIOR_WEIGHT = 3  # observations that the prior of a price log is worth, however many prices
_FEW_PRICES, _MANY_PRICES = 4, 64


class Answer(NamedTuple):
    """A valuation from `low` up to just under `high`, with the first price asked if it is known.

    Equal ends are a stated amount, until `moved` puts it in its gap.
    """

    low: float
    high: float
    first: float | None
    sold: bool  # at the first price

    @classmethod
    def to(cls, offers: Sequence[tuple[float, bool]]) -> "Answer":
        """The answer of one person to `offers`, each of which is (price, whether it sold)."""
        answers = (
            cls(price if sold else -math.inf, math.inf if sold else price, price, sold)
            for price, sold in offers
        )
        return reduce(lambda before, later: before.narrowed(later, "one person"), answers)

    @property
    def ends(self) -> tuple[float, ...]:
        """The finite ones among `low` and `high`."""
        return tuple(filter(math.isfinite, (self.low, self.high)))

    def narrowed(self, later: "Answer", who: str) -> "Answer":
        """The interval that is left after the same person's `later` answer."""
        low, high = max(self.low, later.low), min(self.high, later.high)
        if low >= high:
            raise InputError(
                f"the answers contradict each other: {who} said yes at {label(low)}, but no at "
                f"{label(high)}"
            )
        return self._replace(low=low, high=high)

    def at(self, new_prices: Mapping[float, float]) -> "Answer":
        """The answer with each of its prices replaced by the one in `new_prices`."""
        first = None if self.first is None else new_prices[self.first]
        low, high = new_prices.get(self.low, self.low), new_prices.get(self.high, self.high)
        return Answer(low, high, first, self.sold)


@dataclass(frozen=True)
class Adjustment:
    """A column that was used. `role` is count, id, weight, cost, within or by."""

    column: str
    role: str
    phrase: Hidden[str]  # as in: prices are compared within each "day"


@dataclass(frozen=True, eq=False)
class LogRecord:
    """What was read from a price log. `first` holds the sales and refusals at first offers."""

    layout: str
    people: int
    total_sales: int  # people who would buy at some price
    skipped: int  # answers
    first: Hidden[Ints]
    candidates: Hidden[Bools]  # which prices may be called best; for a segment, those it saw
    stated: Hidden[bool] = False  # whether every valuation is known to lie at the foot of its gap
    within: Omitted[str | None] = None  # the columns inside whose values prices were compared
    left_out: Omitted[int | None] = None  # people, whose price never stood beside the others
    only_segment: Omitted[str | None] = None  # the one reported, where currencies differ
    adjusted: Omitted[tuple[Adjustment, ...] | None] = None
    effective_people: Omitted[int | None] = None  # Kish's effective sample size, under weights
    demand_rises: Omitted[str | None] = None  # where it clearly does, in words
    undecided: Omitted[str | None] = None  # why there is no single best price, and what settles it
    pooled: Hidden[bool] = False  # whether the plain reading was asked for

    @property
    def summary(self) -> str:
        """The layout and the size of the log, for a report's heading."""
        skipped = f", {self.skipped:,} unanswered and skipped" if self.skipped else ""
        effective = f" (effectively {self.effective_people:,})" if self.effective_people else ""
        people = f"{self.people:,} people{effective}"
        return f'layout "{self.layout}": {people}, {self.total_sales:,} sales{skipped}'

    @property
    def adjustments(self) -> str:
        """What sets this reading apart from the plain one, as a sentence; empty if nothing does."""
        phrases = [adjustment.phrase for adjustment in self.adjusted or ()]
        if self.demand_rises:
            phrases.append(f"demand is allowed to rise with the price, as {self.demand_rises}")
        text = "; ".join(phrases)
        return f"{text[0].upper()}{text[1:]}." if text else ""


def moved(answers: Iterable[Answer], new_prices: Mapping[float, float]) -> Iterator[Answer]:
    """Each answer on the `new_prices`. An interval that closes becomes the gap on its side."""
    grid = [-math.inf, *sorted(set(new_prices.values())), math.inf]
    for answer in answers:
        after = answer.at(new_prices)
        if after.low == after.high:
            k = bisect_left(grid, after.low) + (answer.low + answer.high >= 2 * after.low)
            after = after._replace(low=grid[k - 1], high=grid[k])
        yield after


def bin_means(
    prices: Sequence[float], counts: Iterable[tuple[Answer, float]], bins: int
) -> dict[float, float]:
    """The mean of each price's bin, where the bins hold about equally many answers."""
    weights = dict.fromkeys(prices, 1e-9)
    for answer, count in counts:
        for end in set(answer.ends):
            weights[end] += count
    levels, uses = np.array(list(weights.items())).T
    groups = (bins * (uses.cumsum() - uses / 2) / uses.sum()).astype(int)
    means = np.bincount(groups, levels * uses)[groups] / np.bincount(groups, uses)[groups]
    return {price: float(f"{mean:.4g}") for price, mean in zip(prices, means, strict=True)}


def pricing_game(prices: Sequence[float], answers: Iterable[Answer], costs: Floats) -> Game:
    """The game with an action for each price, and a `past` one for each two-ended interval."""
    inner = sorted({answer.ends for answer in answers if len(answer.ends) == 2})
    if len(inner) + len(prices) > limits.ACTIONS:
        raise InputError(
            f"over the limit of {limits.ACTIONS:,} distinct prices and intervals; group the "
            "prices with --bins"
        )
    base = pricing(prices)
    sells = np.triu(np.ones(base.loss.shape), 1)
    costed = Game.from_dict(base.to_dict() | {"loss": base.loss + sells * costs[:, None]})
    return _with_intervals(costed, inner)


def counts_in(game: Game, counts: Mapping[Answer, int]) -> Ints:
    """The answers as the counts of `game`, whose symbols are: bought, not bought, within."""
    position, table = {name: i for i, name in enumerate(game.actions)}, np.zeros(game.shows.shape)
    for answer, count in counts.items():
        limits.whole("a total count", count, 0, limits.COUNT)
        if answer.ends:
            symbol = 2 if len(answer.ends) == 2 else int(answer.low == -math.inf)
            table[position[_name(answer.ends)], symbol] += count
    return table.astype(np.int64)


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
