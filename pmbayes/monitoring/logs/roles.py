"""The columns that change what a row counts for: counts, people, weights and costs.

A column takes a role if a flag gives it one, or if its header and its values leave no doubt.
If they only suggest one, it stays a `Candidate`, which matters only if it changes the answer.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pmbayes.base import limits
from pmbayes.base.arrays import Floats, Ints
from pmbayes.base.errors import InputError
from pmbayes.base.names import label, number
from pmbayes.monitoring.logs import hints
from pmbayes.monitoring.logs.log import whole_count
from pmbayes.monitoring.logs.offers import Offers
from pmbayes.monitoring.logs.people import People
from pmbayes.monitoring.logs.reading import Reading
from pmbayes.monitoring.logs.rows import Column, Rows, group_ids

_USUAL_WEIGHTS = 0.1, 20  # a bare "weight" with its mean outside may be a body's or a parcel's
_THREE_DECIMALS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")


@dataclass(frozen=True, eq=False)
class Candidate:
    """A role that a column may have.

    Attributes
    ----------
    claim : what the column may be, as in: may hold survey weights
    flag : the command-line flag that gives it that role
    apply : the function from a reading without the role to one with it
    reweights : whether the role only reweights the answers, so that noise alone moves the result
    """

    column: Column
    claim: str
    flag: str
    apply: Callable[[Reading], Reading]
    reweights: bool = False

    @property
    def advice(self) -> str:
        """A sentence on when to use the flag."""
        when = ", unless the price affects it" if self.flag.startswith("--within") else " if so"
        return f'"{self.column.header}" {self.claim}: use {self.flag}{when}.'


def assign(offers: Offers, unit_cost: float, *, pooled: bool) -> tuple[Reading, list[Candidate]]:
    """The reading with every clear role, and the unclear ones. If `pooled`, flags alone count."""
    reading, candidates = Reading(offers.rows, offers.layout, unit_cost), list[Candidate]()
    finders = {"count": _counts, "id": _people, "weight": _weights, "cost": _costs}
    for role, find in finders.items():
        named = offers.named(role, "once" if role == "id" else role)
        if len(named) > 1 or (named and role == "cost" and unit_cost):
            both = "--unit-cost or --cost-column" if role == "cost" else "--id-column or --once-per"
            raise InputError(f"give {both}, not both")
        if (role == "count" and offers.count_columns) or (role == "cost" and unit_cost):
            continue
        unnamed = [] if pooled else [column for column in reading.rows.codes if not column.role]
        found = list(find(offers, reading, named or unnamed))
        clear = [candidate for candidate, is_clear in found if is_clear or named]
        if len(clear) == 1:
            reading = clear[0].apply(reading)
        else:  # of two columns of weights, neither is clearly meant
            candidates += [candidate for candidate, _ in found]
    remaining = reading.rows.codes
    return reading, [candidate for candidate in candidates if candidate.column in remaining]


Found = Iterator[tuple[Candidate, bool]]  # each with whether the role is clear


def _counts(offers: Offers, reading: Reading, columns: list[Column]) -> Found:
    """Find columns of counts. They stand in a table with one row for each answer at a price."""
    rows = reading.rows
    for column in columns:
        likely = hints.likely_role(column.header)
        distinct = rows.repeats.sum() == len(rows.answers) > 1
        if likely not in ("count", "") or not (likely or distinct or _paired(rows)):
            continue
        tabular = rows.repeats.mean() < 1.5 and (distinct or abs(rows.sold.mean() - 0.5) < 0.2)
        clear = bool(likely and (tabular or len(rows.answer) <= 2 * len(rows.prices)))
        try:
            parse = partial(whole_count, point_is_decimal=offers.point_is_decimal)
            counts = np.array([parse(cell) for cell in column.cells], float)
        except InputError as error:
            if clear and np.isfinite(_numbers(offers, column)).mean() >= 0.5:
                raise InputError(
                    f'{offers.name}, column "{column.header}": {error}. Correct it, or leave it '
                    f'out with --ignore-column "{column.header}"'
                ) from None
            continue
        numbers_the_rows = len(counts) == rows.repeats.sum() and (np.diff(counts) == 1).all()
        if numbers_the_rows or (counts == 1).all() or hints.is_period(column.header, ()):
            continue
        if not likely and (
            len(counts) <= len(rows.answer) / 2 or not _varies_in_pairs(rows, column)
        ):
            continue
        yield _as_counts(column, counts), clear


def _as_counts(column: Column, counts: Floats) -> Candidate:
    def apply(reading: Reading) -> Reading:
        people = reading.rows.people * counts[reading.rows.codes[column]]
        rows = replace(reading.rows, people=people).without([column])
        return reading.using(column, "count", "each row counts {} times", rows=rows)

    flag = f'--count-column "{column.header}"'
    return Candidate(column, "may say how many people each row stands for", flag, apply)


def _paired(rows: Rows) -> bool:
    """Whether every price has as many rows of sales as of refusals, and no row stands twice."""
    balance = np.bincount(rows.price, 2 * rows.sold - 1)
    return bool(rows.has_offers and rows.repeats.max() == 1 and not balance.any())


def _varies_in_pairs(rows: Rows, column: Column) -> bool:
    """Whether a column tells sales from refusals, as their counts do and a label does not."""
    kinds = int(group_ids(rows.price, rows.codes[column]).max()) + 1
    return not rows.has_offers or kinds > len(rows.answer) / 2


def _people(offers: Offers, reading: Reading, columns: list[Column]) -> Found:
    """Find columns of people. One is clear by its header, unless buyers go on to refuse."""
    rows = reading.rows
    # Of a visitor's id and a row's, the one with fewer values is the person.
    for column in sorted(columns, key=lambda column: len(column.values)):
        named = bool(column.role) or hints.likely_role(column.header) == "id"
        if offers.layout != "offers" or not (named or _may_be_people(rows, column)):
            continue
        people = People(rows, column)
        if not column.role and not (people.has_returners and (named or people.keep_their_price)):
            continue
        stack = column.role == "id" or (named and not column.role and people.consistent)
        yield _as_people(column, people, stacked=stack), named and people.few_relapse
        if named:
            return


def _as_people(column: Column, people: People, *, stacked: bool) -> Candidate:
    """Each person counts once: with all their answers if `stacked`, or at their first price."""

    def apply(reading: Reading) -> Reading:
        if reading.rows is people.rows:
            rows = people.stacked() if stacked else people.once()
        else:  # it must stay on the prices of the reading that it is compared with
            rows = replace(People(reading.rows, column).once(), prices=reading.rows.prices)
        phrase = "each {} counts once" + ("" if stacked else ", at the first price that they saw")
        layout = "stacked" if stacked else reading.layout
        return reading.using(column, "id", phrase, rows=rows, layout=layout)

    flag = f'{"--id-column" if stacked else "--once-per"} "{column.header}"'
    return Candidate(column, "may name people who were asked again", flag, apply, reweights=True)


def _may_be_people(rows: Rows, column: Column) -> bool:
    many = len(column.values) * 50 >= rows.people.sum() and rows.people.sum() == rows.repeats.sum()
    return bool(many) and not hints.is_period(column.header, column.values)


def _weights(offers: Offers, reading: Reading, columns: list[Column]) -> Found:
    """Find columns of survey weights. These differ between rows, and refusals have them too."""
    rows = reading.rows
    for column in columns:
        if not column.role and hints.likely_role(column.header) != "weight":
            if offers.layout != "totals" and _averages_one(offers, rows, column):
                yield _as_weights(column, _numbers(offers, column)), False
            continue
        weights, plain = _numbers(offers, column), hints.is_plainly("weight", column.header)
        values = weights[rows.codes[column]]
        refused = values[rows.sold == 0]
        if not (column.role or plain) and len(refused) and (refused > 0).mean() < 0.5:
            continue
        mean = np.nanmean(values) if np.isfinite(values).any() else np.nan
        usual = hints.is_bare(column.header) and _USUAL_WEIGHTS[0] <= mean <= _USUAL_WEIGHTS[1]
        if column.role or plain or usual:
            _refuse_values(offers, column, rows.codes[column][~(values >= 0)], "a weight")
            if not values @ rows.people:
                raise InputError(f'{offers.name}: every weight in "{column.header}" is 0')
        if column.role or ((values >= 0).all() and np.ptp(values) > 0):
            yield _as_weights(column, weights), plain or usual


def _as_weights(column: Column, weights: Floats) -> Candidate:
    phrase, scaled = "answers are weighted by {}", (column, weights / np.nanmax(weights))
    apply = partial(Reading.using, column=column, role="weight", phrase=phrase, weight=scaled)
    flag = f'--weight-column "{column.header}"'
    return Candidate(column, "may hold survey weights", flag, apply, reweights=True)


def _averages_one(offers: Offers, rows: Rows, column: Column) -> bool:
    """Whether a column holds fractions with a mean near 1, as weights do under any header."""
    if len(column.values) > limits.GROUPS or not rows.people.any():
        return False
    values = _numbers(offers, column)[rows.codes[column]]
    fractions = (values > 0).all() and (values % 1).any() and np.ptp(values) > 0
    return bool(fractions and abs(np.average(values, weights=rows.people) - 1) < 0.05)


def _costs(offers: Offers, reading: Reading, columns: list[Column]) -> Found:
    """Find columns of costs: a unit cost under the prices, or a multiple of each row's sales."""
    rows = reading.rows
    for column in columns:
        if not column.role and hints.likely_role(column.header) != "cost":
            continue
        costs, plain = _numbers(offers, column), hints.is_plainly("cost", column.header)
        values = costs[rows.codes[column]]
        sold = (rows.sold > 0) & (rows.people > 0) if rows.has_offers else rows.people > 0
        if not (column.role or (values[sold] > 0).any()):
            continue
        as_cost = partial(Reading.using, column=column, role="cost")
        if not (column.role or plain) and (per_sale := _per_sale(rows, values)):
            phrase = f"earnings are profit, after a unit cost of {per_sale:g} from {{}}"
            apply = partial(as_cost, phrase=phrase, unit_cost=per_sale)
            claim = f"may be a total cost of {per_sale:g} a sale"
            yield Candidate(column, claim, f"--unit-cost {per_sale:g}", apply), False
            continue
        asked = np.array(rows.prices)[rows.price] if rows.has_offers else rows.prices[-1]
        if not (column.role or plain) and (values < asked)[sold].mean() < 0.5:
            continue
        # In totals, a cost that changes from row to row is rather what was spent on that row.
        steady = len(np.unique(values[sold])) <= max(len(rows.prices), sold.sum() / 2)
        if offers.count_columns and not (column.role or plain or steady):
            continue
        clear = plain or hints.is_bare(column.header)
        if column.role or clear:
            _refuse_values(offers, column, rows.codes[column][sold & ~(values >= 0)], "a cost")
        phrase = "earnings are profit, after the unit cost in {}"
        apply = partial(as_cost, phrase=phrase, cost=(column, costs))
        flag = f'--cost-column "{column.header}"'
        yield Candidate(column, "may hold the cost of each sale", flag, apply), clear


def _per_sale(rows: Rows, totals: Floats) -> float:
    """The one cost a sale that gives every row's total, where their sales differ; or else 0."""
    sold = (rows.sold > 0) & (rows.people > 0)
    sales = rows.people[sold] / rows.repeats[sold]
    if len(np.unique(sales)) < 2:
        return 0.0
    per_sale = totals[sold] / sales
    return float(f"{per_sale.mean():.4g}") if np.ptp(per_sale) <= 0.01 * per_sale.mean() else 0.0


def _refuse_values(offers: Offers, column: Column, bad: Ints, what: str) -> None:
    """Refuse the first of a column's `bad` values."""
    if len(bad):
        cell = column.name(bad[0])
        # An ambiguous number, such as 1,250, has a better message of its own, which this raises.
        number(column.cells[bad[0]], point_is_decimal=offers.point_is_decimal)
        holds = f'holds "{cell}"' if cell else "has an empty cell"
        way_out = "" if column.role else f', or leave it out with --ignore-column "{column.header}"'
        raise InputError(
            f'{offers.name}: column "{column.header}" {holds}, where {what} of 0 or more should '
            f"be. Correct it{way_out}"
        )


def _numbers(offers: Offers, column: Column) -> Floats:
    """The number that each value spells; NaN if none.

    "1,250" has three decimals if the column's other values show that its comma is a decimal one.
    """
    if offers.point_is_decimal:
        with suppress(ValueError):
            found = np.array(list(column.values), float)
            return np.where(np.abs(found) <= limits.LOSS, found, np.nan)
    unclear = {
        k: hit for k, text in enumerate(column.values) if (hit := _THREE_DECIMALS.fullmatch(text))
    }
    rest = "".join(text for k, text in enumerate(column.values) if k not in unclear)
    found = np.full(len(column.cells), np.nan)
    for k, cell in enumerate(column.cells):
        if k in unclear and unclear[k][1] in rest and not {",", "."} <= set(rest):
            found[k] = float(label(cell).replace(",", "."))
            continue
        with suppress(InputError):
            value = number(cell, point_is_decimal=offers.point_is_decimal)
            found[k] = np.nan if value is None or abs(value) > limits.LOSS else value
    return found
