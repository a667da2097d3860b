"""A reading of a price log: one choice of the columns to use, and the counts that follow."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from pmbayes.base import limits
from pmbayes.base.arrays import Floats, Ints
from pmbayes.base.errors import InputError
from pmbayes.monitoring.games import Game
from pmbayes.monitoring.logs import strata
from pmbayes.monitoring.logs.earnings import Earnings, rise
from pmbayes.monitoring.logs.intervals import Adjustment, Answer, LogRecord, pricing_game
from pmbayes.monitoring.logs.rows import Column, Rows, group_ids

Numbers = tuple[Column, Floats]  # a column, and the number that each of its values stands for


@dataclass(frozen=True, eq=False)
class Reading:
    """The rows of a log, and the roles that were given to its columns."""

    rows: Rows
    layout: str
    unit_cost: float = 0.0
    weight: Numbers | None = None
    cost: Numbers | None = None
    within: tuple[Column, ...] = ()
    adjusted: tuple[Adjustment, ...] = ()
    stated: bool = False  # whether every answer is an amount that was not moved into a bin
    notes: tuple[str, ...] = ()

    def with_strata(self, column: Column) -> "Reading":
        """The reading in which prices are compared within each of the column's values."""
        phrase = "prices are compared within each {}"
        return self.using(column, "within", phrase, within=(*self.within, column))

    def using(self, column: Column, role: str, phrase: str, **changes: Any) -> "Reading":
        """The reading after the `changes` that a column's role makes. `phrase` tells the user."""
        adjustment = Adjustment(column.header, role, phrase.format(f'"{column.header}"'))
        return replace(self, adjusted=(*self.adjusted, adjustment), **changes)

    def in_bins(self, bins: int | None) -> "Reading":
        """The reading on at most `bins` prices. Each must pass through this to be counted."""
        stated = all(answer.low == answer.high for answer in self.rows.answers)
        rows, furthest = self.rows.in_bins(bins or len(self.rows.prices))
        if len(rows.prices) == len(self.rows.prices):
            return replace(self, rows=rows, stated=stated)
        note = (
            f"The prices were grouped into {len(rows.prices):,} bins. Each price was replaced by "
            f"its bin's mean, which moved it by at most {furthest:.3g}."
        )
        return replace(self, rows=rows, notes=(*self.notes, note))

    @cached_property
    def weighted(self) -> Floats:
        """The people in each row. Weights shrink them to Kish's effective size at each price."""
        rows = self.rows
        if self.weight is None:
            return rows.people
        weights = self.weight[1][rows.codes[self.weight[0]]]
        total, squares = (np.bincount(rows.price, rows.people * weights**k) for k in (1, 2))
        return rows.people * weights * (total / squares.clip(1e-300))[rows.price]

    @cached_property
    def stratum(self) -> Ints:
        """The id of each row's stratum."""
        codes = [self.rows.codes[column] for column in self.within]
        return group_ids(np.zeros_like(self.rows.answer), *codes)

    def table(self, groups: Ints, counts: Floats) -> Floats:
        """The sums of `counts` by group and first price."""
        shape = int(groups.max()) + 1, len(self.rows.prices)
        if math.prod(shape) > limits.SIGNAL_ENTRIES:
            raise InputError(
                f"{shape[0]:,} strata times {shape[1]:,} prices is over the limit of "
                f"{limits.SIGNAL_ENTRIES:,}; group the prices with --bins"
            )
        cells = groups * shape[1] + self.rows.price
        return np.bincount(cells, counts, math.prod(shape)).reshape(shape)

    @cached_property
    def standardised(self) -> strata.Standardised:
        """Demand at each price, within the strata."""
        sales = self.table(self.stratum, self.weighted * self.rows.sold)
        return strata.standardise(sales, self.table(self.stratum, self.weighted))

    @property
    def left_out(self) -> int:
        """How many people's price never stood in a stratum beside the others."""
        return round(self.rows.people[~self.standardised.compared[self.rows.price]].sum())

    @cached_property
    def counts(self) -> dict[Answer, int]:
        """How many people give each answer, after weighting and standardising over the strata."""
        rows, people = self.rows, self.weighted
        if self.within:
            demand = self.standardised
            people = people * demand.weights[self.stratum, rows.price]
            cells = 2 * rows.price + rows.sold
            wanted = demand.offers[:, None] * np.column_stack([1 - demand.share, demand.share])
            people = people / np.bincount(cells, people)[cells].clip(1e-300) * wanted.flat[cells]
        totals = np.bincount(rows.answer, people, len(rows.answers))
        # Running totals are rounded, so that many small counts do not all round one way.
        counts, running = dict[Answer, int](), defaultdict[tuple[float | None, bool], float](float)
        for answer, total in sorted(zip(rows.answers, totals.tolist(), strict=True)):
            before = running[answer.first, answer.sold]
            running[answer.first, answer.sold] += total
            if count := round(before + total) - round(before):
                counts[answer] = count
        return counts

    @cached_property
    def first(self) -> Ints:
        """The sales and refusals at each price, among first offers."""
        position = {price: k for k, price in enumerate(self.rows.prices)}
        first = np.zeros((len(position), 2), np.int64)
        for answer, count in self.counts.items():
            if answer.first is not None:
                limits.whole("a total count", count, 0, limits.COUNT)
                first[position[answer.first], int(not answer.sold)] += count
        return first

    @cached_property
    def costs(self) -> Floats:
        """The unit cost at each price: its own mean, if the cost mostly follows the price."""
        rows, size = self.rows, len(self.rows.prices)
        if self.cost is None:
            return np.full(size, self.unit_cost)
        costs = self.cost[1][rows.codes[self.cost[0]]]
        # A refusal's cost of 0 says only that nothing was spent.
        known = np.isfinite(costs) & ((costs > 0) | (rows.sold > 0) | (not rows.has_offers))
        if not (people := rows.people * known).any():
            return np.zeros(size)
        costs = np.where(known, costs, 0)
        mean, seen = np.average(costs, weights=people), np.bincount(rows.price, people, size)
        by_price = np.bincount(rows.price, people * costs, size) / seen.clip(1e-300)
        if seen @ (by_price - mean) ** 2 <= people @ (costs - mean) ** 2 / 2 or not rows.has_offers:
            return np.full(size, float(f"{mean:.12g}"))
        levels = np.array(rows.prices)
        by_price = np.interp(levels, levels[seen > 0], by_price[seen > 0])
        return np.array([float(f"{cost:.12g}") for cost in by_price])

    @cached_property
    def earnings(self) -> Earnings:
        """What each price earned. Without offers, it counts the answers that decide a price."""
        prices, counts = np.array(self.rows.prices), self.first.astype(float)
        if not self.rows.has_offers:
            for answer, count in self.counts.items():
                counts += count * np.column_stack([answer.low >= prices, answer.high <= prices])
        return Earnings.of(counts, prices - self.costs)

    def game(self, whole: "Reading | None" = None) -> Game:
        """The pricing game. A segment's has the intervals of the `whole` log too."""
        rows = (whole or self).rows
        given = np.bincount(rows.answer, rows.people, len(rows.answers)) > 0
        return pricing_game(rows.prices, compress(rows.answers, given), self.costs)

    def read(self, skipped: int, *, pooled: bool, segment: bool = False) -> LogRecord:
        """The record of this reading. A `segment` may call only its own prices best."""
        rows = self.rows
        buys = np.array([answer.low > -math.inf for answer in rows.answers])[rows.answer]
        asked = rows.take(rows.people > 0).with_own_prices().prices if segment else rows.prices
        candidates = np.isin(rows.prices, asked or rows.prices)
        return LogRecord(
            self.layout,
            round(rows.people.sum()),
            round(rows.people @ buys),
            skipped,
            self.first,
            candidates & self.standardised.compared if self.within else candidates,
            self.stated,
            within=", ".join(column.header for column in self.within) or None,
            left_out=self.left_out if self.within else None,
            adjusted=self.adjusted or None,
            effective_people=round(self.weighted.sum()) if self.weight else None,
            demand_rises=None if pooled else rise(rows.prices, self.first),
            pooled=pooled,
        )
