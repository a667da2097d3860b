"""From the rows of a log to counts, in one pass and in memory that does not grow with it."""

import re
from collections.abc import Callable, Collection, Iterator
from itertools import chain, dropwhile, islice
from operator import itemgetter
from typing import Any, TypeVar

import numpy as np

from pmbayes.base import limits
from pmbayes.base.arrays import Ints
from pmbayes.base.errors import InputError, prefixed
from pmbayes.base.names import currency, label, number
from pmbayes.io.table import InputTable, Row, open_table
from pmbayes.monitoring.games import Game
from pmbayes.monitoring.logs.layouts import STATED, ColumnNames, Headers
from pmbayes.monitoring.logs.unread import Unread

_REMEMBERED = 100_000  # spellings of a row whose meaning is kept
_BATCH = 5_000  # rows that are handed on at once, which is several times as fast as one by one
_SUMMARY = re.compile(r"(\S+ ){0,3}(sub-?)?totals?:?|sum|average|mean|overall", re.IGNORECASE)
_Meaning = TypeVar("_Meaning")


def read_counts(
    game: Game,
    source: Any,
    columns: ColumnNames | None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> tuple[Ints, list[str]]:
    """The (N, A) counts of a log of `game`, and any warning about the log."""

    def meaning(row: dict[str, Any]) -> tuple[tuple[int, int], int]:
        action, symbol = log.filled(row, "action"), log.filled(row, "feedback")
        return game.locate(action, symbol, point_is_decimal=table.point_is_decimal), log.count(row)

    counts = np.zeros(game.shows.shape, dtype=np.int64)
    headers = Headers(columns, prices=False)
    with open_table(source, headers.fits, headers.wanted, sheet, encoding) as table:
        log = Log(table, headers)
        for (pair, count), times in log.tally(meaning):
            total = int(counts[pair]) + count * times
            counts[pair] = limits.whole(f"{table.name}: a total count", total, 0, limits.COUNT)
        return counts, log.notes()


def whole_count(value: object, *, point_is_decimal: bool = True) -> int:
    """A count, as a log would spell it. It has no decimals, so "5,210" is in thousands."""
    grouped = r"[1-9]\d{0,2},\d{3}" if point_is_decimal else r"[1-9]\d{0,2}[.,](?!000)\d{3}"
    if isinstance(value, str) and re.fullmatch(grouped, value.strip()):
        value = re.sub("[.,]", "", value)
    count = number(value, point_is_decimal=False)
    if currency(label(value)):
        raise InputError(f'"{label(value)}" is money, where a count should be')
    if count is None or count < 0 or not count.is_integer():
        raise InputError(f'count "{label(value)}" is not a whole number of 0 or more')
    return limits.whole("the count", count, 0, limits.COUNT)


class Log:
    """An open table with its `layout`, the place of each role in `columns`, and the role of
    each other named column in `beside`.
    """

    def __init__(self, table: InputTable, headers: Headers) -> None:
        self.table, self.named, self._prices = table, set(headers.named), headers.prices
        top = list(islice(dropwhile(lambda row: not any(map(label, row[1])), table.rows), 1))
        first, self._rows = top[0][1] if top else [], chain(top, table.rows)
        with prefixed(table.name):
            self.layout, self.columns = headers.choose(table.header, first)
            self.beside = headers.beside(table.header)
        for k in (*self.columns.values(), *self.beside):
            if k in table.unusable and self.beside.get(k) != "ignore":
                raise InputError(f'{table.name}: column "{table.header[k]}" {table.unusable[k]}')
        self.rows_read, self.rows_are_distinct = 0, False
        self.unread = Unread(table.header, [*self.columns.values(), *self.beside])
        self._one_a_row = self.layout.name != "totals" and "id" not in self.columns
        # Where a row of totals could pass for data. A word in the first row is a name instead.
        counted = self._prices and (self.layout.name == "totals" or "count" in self.columns)
        counted |= self.layout is STATED
        self._words = [
            k for k, cell in enumerate(first) if counted and not _SUMMARY.fullmatch(label(cell))
        ]

    def header(self, role: str) -> str:
        """The log's own name for a role's column."""
        return " ".join(self.table.header[self.columns[role]].split())

    def filled(self, row: dict[str, Any], role: str) -> Any:
        """A cell that must not be empty."""
        if label(row[role]):
            return row[role]
        problem = f'the "{self.header(role)}" cell is empty'
        if self.table.frame is not None:
            problem += '. (pandas reads "NA" and "None" as missing unless keep_default_na=False.)'
        raise InputError(problem)

    def count(self, row: dict[str, Any], role: str = "count") -> int:
        """A cell that holds a count; 1 if the log has no such column."""
        if role not in row:
            return 1
        return whole_count(self.filled(row, role), point_is_decimal=self.table.point_is_decimal)

    def tally(
        self,
        meaning: Callable[[dict[str, Any]], _Meaning],
        each: Callable[[Row, _Meaning], None] | None = None,
        batches: Callable[[list[_Meaning], Row], None] | None = None,
    ) -> Iterator[tuple[_Meaning, int]]:
        """Each distinct row's `meaning`, and how often it stands. Only empty rows are passed over.

        `each` gets every row's cells and meaning too. `batches` gets the meanings of many rows,
        and all their cells in one flat list.
        """
        table, unread = self.table, self.unread
        roles = [role for role in self.columns if role != "id"]
        places = [self.columns[role] for role in roles]
        pick = itemgetter(*places) if len(places) > 1 else lambda cells: (cells[places[0]],)
        width = max(k + 1 for k, name in enumerate(table.header) if name.strip())
        meanings, flat = list[_Meaning](), list[object]()
        known: dict[Any, list[Any]] = {}  # from a row's cells to its meaning and its tally
        self._check_aside(meaning)
        for place, cells in self._rows:
            if table.stray_lines:
                self._check_aside(meaning)
            try:
                if self._words:
                    self._check_not_a_summary(cells)
                if len(cells) != width:
                    cells = _fit(cells, width)
                entry = known.get(values := pick(cells))
                if entry is None:
                    if not any(map(label, cells)):
                        continue
                    if len(known) == _REMEMBERED:
                        yield from map(tuple, known.values())
                        known.clear()
                    table.check_decoded(values)
                    entry = [meaning(dict(zip(roles, values, strict=True))), 0]
                    if any(map(label, values)):  # or the next empty row would count as this one
                        known[values] = entry
                    else:
                        yield entry[0], 1
                    unread.see_kind_of_row(cells)
                entry[1] += 1
                if each:
                    each(cells, entry[0])
            except InputError as error:
                raise table.error(error, place) from None
            if batches:
                meanings.append(entry[0])
                flat += cells
                if len(meanings) == _BATCH:
                    batches(meanings, flat)
                    meanings, flat = [], []
        if batches and meanings:
            batches(meanings, flat)
        self.rows_read = sum(times for _, times in known.values())
        self.rows_are_distinct = 1 < len(known) == self.rows_read
        yield from map(tuple, known.values())

    def notes(self, used: Collection[str] = ()) -> list[str]:
        """After `tally`: what a reader should know of the columns that were not read or `used`."""
        summed = self._one_a_row and "count" not in self.columns and self.rows_are_distinct
        doubts = self.unread.warnings(used, prices=self._prices, summed=summed)
        unread = [f'In {self.table.name}, column "{name}" {doubt}' for name, doubt in doubts]
        return self.table.notes + unread

    def _check_not_a_summary(self, cells: Row) -> None:
        for k in self._words:
            if k < len(cells) and _SUMMARY.fullmatch(word := label(cells[k])):
                raise InputError(f'"{word}" sums up other rows, which would count twice; delete it')

    def _check_aside(self, meaning: Callable[[dict[str, Any]], object]) -> None:
        """A title may be passed over, but not a line that reads as an observation."""
        for place, cells, where in self.table.stray_lines:
            try:
                row = {role: cells[self.columns[role]] for role in self.layout.roles}
                if not all(map(label, row.values())):
                    continue
                meaning(row)
            except (InputError, IndexError):
                continue
            line = ", ".join(map(label, cells))[:60]
            raise self.table.error(f'"{line}" is an observation, but {where}', place)
        self.table.stray_lines.clear()


def _fit(cells: Row, width: int) -> Row:
    if any(label(cell) for cell in cells[width:]):
        raise InputError(
            f"{len(cells)} cells under a header of {width}; "
            "give each column a header, and put quotes around a value that holds the separator"
        )
    return [*cells[:width], *[""] * (width - len(cells))]
