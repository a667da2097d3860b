"""From the rows of a log to counts, in one pass and in memory that does not grow with it."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from operator import itemgetter
from typing import Any, TypeVar

import numpy as np

from pmbayes import limits
from pmbayes.arrays import Ints
from pmbayes.errors import InputError
from pmbayes.games import Game, pricing
from pmbayes.io.table import Row, Table, open_table
from pmbayes.names import currency, fold, label, number, yes_or_no

_REMEMBERED = 100_000  # spellings of a row whose meaning is kept
_COUNT_LIKE = {"counts", "n", "size", "freq", "frequency", "times", "offers", "weight"}
_Key = TypeVar("_Key", bound=Hashable)


def read_counts(
    game: Game, source: Any, columns: Mapping[str, str] | None
) -> tuple[Ints, list[str]]:
    """The (N, A) counts of a log of `game`, and any warning about the log."""
    with open_table(source, columns) as table:
        totals, notes = _tally(
            table,
            lambda action, symbol: game.locate(
                action, symbol, point_is_decimal=table.point_is_decimal
            ),
        )
    counts = np.zeros(game.shows.shape, dtype=np.int64)
    for pair, total in totals.items():
        counts[pair] = total
    return counts, notes


def read_offers(
    source: Any, columns: Mapping[str, str] | None, unit_cost: float
) -> tuple[Game, Ints, list[str]]:
    """The pricing game on the prices in a log of offers, its counts, and any warning."""
    prices: set[float] = set()
    signs: set[str] = set()

    def offer(price: object, answer: object) -> tuple[float, bool]:
        value = number(price, point_is_decimal=table.point_is_decimal)
        if value is None or not 0 <= value <= limits.LOSS:
            raise InputError(f'price "{label(price)}" is not a number of 0 or more')
        sold = yes_or_no(answer)
        if sold is None:
            raise InputError(
                f'"{label(answer)}" does not say whether there was a sale; write yes/no, '
                "true/false, 1/0 or bought/not bought"
            )
        signs.update(currency(label(price)))
        if len(signs) > 1:
            raise InputError(f"prices are in different currencies ({' and '.join(sorted(signs))})")
        value = float(label(value))
        prices.add(value)
        if len(prices) > limits.ACTIONS:
            raise InputError(f"over the limit of {limits.ACTIONS:,} distinct prices; round them")
        return value, sold

    with open_table(source, columns) as table:
        totals, notes = _tally(table, offer)
    if not prices:
        raise InputError(f"{table.name}: no offers below the header, so there are no prices")
    counts = [[totals[price, True], totals[price, False]] for price in sorted(prices)]
    return pricing(sorted(prices), unit_cost), np.array(counts, dtype=np.int64), notes


def whole_count(value: object, *, point_is_decimal: bool = True) -> int:
    """A count, as a log would spell it."""
    count = number(value, point_is_decimal=point_is_decimal)
    if count is None or count < 0 or not count.is_integer():
        raise InputError(f'count "{label(value)}" is not a whole number of 0 or more')
    return limits.whole("the count", count, 0, limits.COUNT)


def _tally(
    table: Table, meaning: Callable[[object, object], _Key]
) -> tuple[Counter[_Key], list[str]]:
    """Sum the counts under each `meaning(action, feedback)`. Only empty rows are passed over."""
    pick = itemgetter(*table.columns.values())
    width = max(index + 1 for index, name in enumerate(table.header) if name.strip())
    known: dict[Any, tuple[_Key, int]] = {}
    totals: Counter[_Key] = Counter()
    whole = [] if "count" in table.columns else [*{*range(width)} - {*table.columns.values()}]
    _check_aside(table, meaning)
    for place, cells in table.rows:
        if table.aside:
            _check_aside(table, meaning)
        try:
            if len(cells) != width:
                cells = _fit(cells, width)
            values = pick(cells)
            entry = known.get(values)
            if entry is None:
                if not any(label(cell) for cell in cells):
                    continue
                if len(known) == _REMEMBERED:
                    known.clear()
                entry = known[values] = _read_row(table, values, meaning)
                whole = [k for k in whole if label(cells[k]).isdecimal()]
            key, count = entry
            total = totals[key] = totals[key] + count
            if total > limits.COUNT:
                limits.whole("the total count of this action and feedback", total, 0, limits.COUNT)
        except InputError as error:
            raise InputError(f"{table.name}, row {place}: {error}") from None
    summed = len(totals) > 1 and max(totals.values()) == 1
    notes = [
        f'Each row of {table.name} was read as one observation. If column "{name}" holds counts, '
        "name it with --count-column."
        for name in (table.header[k].strip() for k in whole if totals)
        if name and (summed or fold(name) in _COUNT_LIKE)
    ]
    return totals, notes[:3]


def _check_aside(table: Table, meaning: Callable[[object, object], _Key]) -> None:
    """A title may be passed over, but not a line that reads as an observation."""
    for place, cells, where in table.aside:
        try:
            meaning(cells[table.columns["action"]], cells[table.columns["feedback"]])
        except (InputError, IndexError):
            continue
        line = ", ".join(map(label, cells))[:60]
        raise InputError(f'{table.name}, row {place}: "{line}" is an observation, but {where}')
    table.aside.clear()


def _fit(cells: Row, width: int) -> Row:
    if any(label(cell) for cell in cells[width:]):
        raise InputError(
            f"{len(cells)} cells under a header of {width}; "
            "put quotes around a value that holds the separator"
        )
    return [*cells[:width], *[""] * (width - len(cells))]


def _read_row(
    table: Table, values: Row, meaning: Callable[[object, object], _Key]
) -> tuple[_Key, int]:
    for value, column in zip(values, table.columns.values(), strict=True):
        if not label(value):
            raise InputError(f'the "{table.header[column].strip()}" cell is empty')
    # A count has no decimals, so "1.000" may well mean a thousand, whatever the separator.
    count = whole_count(values[2], point_is_decimal=False) if len(values) == 3 else 1
    return meaning(values[0], values[1]), count
