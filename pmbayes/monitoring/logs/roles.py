"""The columns that change what a row is worth: counts, people, weights and costs.

A column takes a role if a flag gives it one, or if its header and its values leave no doubt.
If they only suggest one, it becomes a `Doubt`, which matters only if it changes the answer.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pmbayes.base import limits
from pmbayes.base.arrays import Floats
from pmbayes.base.errors import InputError
from pmbayes.base.names import label, number
from pmbayes.monitoring.logs import unread
from pmbayes.monitoring.logs.log import whole_count
from pmbayes.monitoring.logs.offers import Offers
from pmbayes.monitoring.logs.people import People
from pmbayes.monitoring.logs.reading import Reading
from pmbayes.monitoring.logs.rows import Column, Rows, joint

_USUAL_WEIGHTS = (
    0.1,
    20,
)  # the mean of a bare "weight"; outside, it may be a person's or a parcel's
_THREE_DECIMALS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")


@dataclass(frozen=True, eq=False)
class Doubt:
    """A role that a column may have.

    Attributes
    ----------
    claim : what the column may be, as in: may hold survey weights
    flag : the words that give it that role
    apply : from a reading without the role to one with it
    thins : whether the role only reweighs the same answers, so that noise alone moves the result
    """

    column: Column
    claim: str
    flag: str
    apply: Callable[[Reading], Reading]
    thins: bool = False


def assign(offers: Offers, unit_cost: float, *, pooled: bool) -> tuple[Reading, list[Doubt]]:
    """The reading with every clear role, and the doubts. If `pooled`, only flags give roles."""
    reading, doubts = Reading(offers.rows, offers.layout, unit_cost), list[Doubt]()
    for role, find in (("count", _counts), ("id", _people), ("weight", _weights), ("cost", _costs)):
        named = offers.named(role, "once" if role == "id" else role)
        if len(named) > 1 or (named and role == "cost" and unit_cost):
            both = "--unit-cost or --cost-column" if role == "cost" else "--id-column or --once-per"
            raise InputError(f"give {both}, not both")
        unnamed = [] if pooled else [column for column in reading.rows.codes if not column.role]
        found = list(find(offers, reading, named or unnamed))
        clear = [doubt for doubt, is_clear in found if is_clear or named]
        if len(clear) == 1:
            reading = clear[0].apply(reading)
        else:  # of two columns of weights, neither is clearly meant
            doubts += [doubt for doubt, _ in found]
    return reading, [doubt for doubt in doubts if doubt.column in reading.rows.codes]


Found = Iterator[tuple[Doubt, bool]]  # each with whether the role is clear


def _counts(offers: Offers, reading: Reading, columns: list[Column]) -> Found:
    """Counts stand in a table whose rows differ, with a row for each answer at a price."""
    rows = reading.rows
    for column in () if offers.counted else columns:
        likely = unread.likely_role(column.header)
        distinct = rows.lines.sum() == len(rows.answers) > 1
        if likely not in ("count", "") or not (likely or distinct or _paired(rows)):
            continue
        tabular = rows.lines.mean() < 1.5 and (distinct or abs(rows.sold.mean() - 0.5) < 0.2)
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
        numbers_the_rows = len(counts) == rows.lines.sum() and (np.diff(counts) == 1).all()
        if numbers_the_rows or (counts == 1).all() or unread.is_period(column.header, ()):
            continue
        if not likely and (
            len(counts) <= len(rows.answer) / 2 or not _varies_in_pairs(rows, column)
        ):
            continue
        apply = partial(Reading.with_count, column=column, counts=counts)
        flag = f'--count-column "{column.header}"'
        doubt = Doubt(column, "may say how many people each row stands for", flag, apply)
        yield doubt, clear


def _paired(rows: Rows) -> bool:
    """Whether every price has as many rows of sales as of refusals, and no row stands twice."""
    balance = np.bincount(rows.price, 2 * rows.sold - 1)
    return bool(rows.has_offers and rows.lines.max() == 1 and not balance.any())


def _varies_in_pairs(rows: Rows, column: Column) -> bool:
    """Whether a column tells sales from refusals, as their counts do and a label does not."""
    kinds = int(joint(rows.price, rows.codes[column]).max()) + 1
    return not rows.has_offers or kinds > len(rows.answer) / 2


def _people(offers: Offers, reading: Reading, columns: list[Column]) -> Found:
    """A person's id repeats. It is clear by its header, unless people go back on their answers."""
    rows = reading.rows
    # Of a visitor's id and a row's, the one with fewer values is the person.
    for column in sorted(columns, key=lambda one: len(one.values)):
        named = bool(column.role) or unread.likely_role(column.header) == "id"
        if offers.layout != "offers" or not (named or _may_be_people(rows, column)):
            continue
        people = People(rows, column)
        if not column.role and not (people.repeat and (named or people.keep_their_price)):
            continue
        stack = column.role == "id" or (named and not column.role and people.consistent)
        flag = f'{"--id-column" if stack else "--once-per"} "{column.header}"'
        apply = partial(_by_person, column=column, stacked=stack, known=(rows, people))
        doubt = Doubt(column, "may name people who were asked again", flag, apply, thins=True)
        yield doubt, named and people.steady
        if named:
            return


def _may_be_people(rows: Rows, column: Column) -> bool:
    many = len(column.values) * 50 >= rows.people.sum() and rows.people.sum() == rows.lines.sum()
    return bool(many) and not unread.is_period(column.header, column.values)


def _by_person(
    reading: Reading, column: Column, stacked: bool, known: tuple[Rows, People]
) -> Reading:
    """`known` holds the people of the whole log, which need not be worked out again."""
    if reading.rows is known[0]:
        rows = known[1].stacked() if stacked else known[1].once()
    else:  # a doubt's reading must stay on the prices of the one that it is compared with
        rows = replace(People(reading.rows, column).once(), prices=reading.rows.prices)
    return reading.with_people(column, rows, stacked=stacked)


def _weights(offers: Offers, reading: Reading, columns: list[Column]) -> Found:
    """Weights differ between rows, and refusals have them too."""
    rows = reading.rows
    for column in columns:
        if not column.role and unread.likely_role(column.header) != "weight":
            if offers.layout != "totals" and _averages_one(offers, rows, column):
                yield _weight_doubt(column, _numbers(offers, column)), False
            continue
        weights, plain = _numbers(offers, column), unread.is_plainly("weight", column.header)
        own = weights[rows.codes[column]]
        refused = own[rows.sold == 0]
        if not (column.role or plain) and len(refused) and (refused > 0).mean() < 0.5:
            continue
        mean = np.nanmean(own) if np.isfinite(own).any() else np.nan
        usual = unread.is_bare(column.header) and _USUAL_WEIGHTS[0] <= mean <= _USUAL_WEIGHTS[1]
        if column.role or plain or usual:
            _require(offers, column, rows.codes[column][~(own >= 0)].tolist(), "a weight")
            if not own @ rows.people:
                raise InputError(f'{offers.name}: every weight in "{column.header}" is 0')
        if column.role or ((own >= 0).all() and np.ptp(own) > 0):
            yield _weight_doubt(column, weights), plain or usual


def _weight_doubt(column: Column, weights: Floats) -> Doubt:
    apply = partial(Reading.with_weight, column=column, weights=weights / np.nanmax(weights))
    flag = f'--weight-column "{column.header}"'
    return Doubt(column, "may hold survey weights", flag, apply, thins=True)


def _averages_one(offers: Offers, rows: Rows, column: Column) -> bool:
    """Whether a column holds fractions with a mean near 1, as weights do under any header."""
    if len(column.values) > limits.GROUPS or not rows.people.any():
        return False
    own = _numbers(offers, column)[rows.codes[column]]
    fractions = (own > 0).all() and (own % 1).any() and np.ptp(own) > 0
    return bool(fractions and abs(np.average(own, weights=rows.people) - 1) < 0.05)


def _costs(offers: Offers, reading: Reading, columns: list[Column]) -> Found:
    """A unit cost lies under the prices. A row's total cost is a multiple of its sales."""
    rows = reading.rows
    for column in () if reading.unit_cost else columns:
        if not column.role and unread.likely_role(column.header) != "cost":
            continue
        costs, plain = _numbers(offers, column), unread.is_plainly("cost", column.header)
        own = costs[rows.codes[column]]
        sold = (rows.sold > 0) & (rows.people > 0) if rows.has_offers else rows.people > 0
        if not (column.role or (own[sold] > 0).any()):
            continue
        if not (column.role or plain) and (each := _per_sale(rows, own)):
            said = f"earnings are profit, after a unit cost of {each:g} from {{}}"
            apply = partial(_at_cost, column=column, unit_cost=each, phrase=said)
            claim = f"may be a total cost of {each:g} a sale"
            yield Doubt(column, claim, f"--unit-cost {each:g}", apply), False
            continue
        asked = np.array(rows.prices)[rows.price] if rows.has_offers else rows.prices[-1]
        if not (column.role or plain) and (own < asked)[sold].mean() < 0.5:
            continue
        # In totals, a cost that changes from row to row is rather what was spent on that row.
        steady = len(np.unique(own[sold])) <= max(len(rows.prices), sold.sum() / 2)
        if offers.counted and not (column.role or plain or steady):
            continue
        clear = plain or unread.is_bare(column.header)
        if column.role or clear:
            _require(offers, column, rows.codes[column][sold & ~(own >= 0)].tolist(), "a cost")
        apply = partial(Reading.with_cost, column=column, costs=costs)
        flag = f'--cost-column "{column.header}"'
        yield Doubt(column, "may hold the cost of each sale", flag, apply), clear


def _per_sale(rows: Rows, totals: Floats) -> float:
    """The one cost a sale that gives every row's total, where their sales differ; or else 0."""
    sold = (rows.sold > 0) & (rows.people > 0)
    sales = rows.people[sold] / rows.lines[sold]
    if len(np.unique(sales)) < 2:
        return 0.0
    each = totals[sold] / sales
    return float(f"{each.mean():.4g}") if np.ptp(each) <= 0.01 * each.mean() else 0.0


def _at_cost(reading: Reading, column: Column, unit_cost: float, phrase: str) -> Reading:
    return replace(reading.announcer(column, "cost", phrase), unit_cost=unit_cost)


def _require(offers: Offers, column: Column, bad: list[int], what: str) -> None:
    """Refuse the first of a column's `bad` values."""
    if bad:
        cell = column.name(bad[0])
        number(
            column.cells[bad[0]], point_is_decimal=offers.point_is_decimal
        )  # it may be ambiguous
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
