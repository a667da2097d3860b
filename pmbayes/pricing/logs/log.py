"""From the rows of a log to counts, in one pass and in memory that does not grow with it."""

import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from operator import itemgetter
from typing import Any, TypeVar

import numpy as np

from pmbayes import limits
from pmbayes.arrays import Ints
from pmbayes.errors import InputError
from pmbayes.games import Game
from pmbayes.io.table import Row, Table, open_table
from pmbayes.names import currency, label, number
from pmbayes.pricing.logs import unread
from pmbayes.pricing.logs.layouts import OFFERS, Headers, Layout, key

_REMEMBERED = 100_000  # spellings of a row whose meaning is kept
_WATCHED = 5_000  # people, among whom a repeat is looked for
_SUMMARY = re.compile(r"(\S+ ){0,3}(sub-?)?totals?:?|sum|average|mean|overall", re.IGNORECASE)
_Meaning = TypeVar("_Meaning")


def read_counts(
    game: Game,
    source: Any,
    columns: Mapping[str, str] | None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> tuple[Ints, list[str]]:
    """The (N, A) counts of a log of `game`, and any warning about the log."""

    def meaning(row: dict[str, Any]) -> tuple[tuple[int, int], int]:
        action, symbol = log.filled(row, "action"), log.filled(row, "feedback")
        point = log.table.point_is_decimal
        return game.locate(action, symbol, point_is_decimal=point), log.count(row)

    counts = np.zeros(game.shows.shape, dtype=np.int64)
    with opened(source, [OFFERS], columns, sheet, encoding) as log:
        for (pair, count), times in log.tally(meaning):
            total = int(counts[pair]) + count * times
            counts[pair] = limits.whole(f"{log.table.name}: a total count", total, 0, limits.COUNT)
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


@contextmanager
def opened(
    source: Any,
    layouts: Sequence[Layout],
    columns: Mapping[str, str] | None,
    sheet: str | None,
    encoding: str | None,
) -> Iterator["Log"]:
    """A log in one of `layouts`."""
    headers = Headers(layouts, columns)
    with open_table(source, headers.fits, headers.wanted, sheet, encoding) as table:
        yield Log(table, headers, prices=len(layouts) > 1)


class Log:
    """An open table with its `layout`, and the place of each role in `columns`."""

    def __init__(self, table: Table, headers: Headers, *, prices: bool) -> None:
        self.table, self._prices, rows = table, prices, iter(table.rows)
        first = list(itertools.islice((row for row in rows if any(map(label, row[1]))), 1))
        self._rows = itertools.chain(first, rows)
        try:
            self.layout, self.columns = headers.choose(table.header, first[0][1] if first else [])
        except InputError as error:
            raise InputError(f"{table.name}: {error}") from None
        for role, k in self.columns.items():
            if k in table.unusable:
                raise InputError(f'{table.name}: column "{self.header(role)}" {table.unusable[k]}')
        self._width = max(k + 1 for k, name in enumerate(table.header) if name.strip())
        self._unused = {
            k: key(name)
            for k, name in enumerate(table.header)
            if name.strip() and k not in self.columns.values()
        }
        self._whole, self._repeated = list(self._unused), ""
        self.named, self.rows_read, self.rows_are_distinct = set(headers.named), 0, False
        # Where a row of totals could pass for data. A word in the first row is a name instead.
        counted = prices and (self.layout.name == "totals" or "count" in self.columns)
        self._words = [
            k
            for k, cell in enumerate(first[0][1] if first and counted else [])
            if not _SUMMARY.fullmatch(label(cell))
        ]

    def header(self, role: str) -> str:
        """The log's own name for a role's column."""
        return " ".join(self.table.header[self.columns[role]].split())

    def filled(self, row: dict[str, Any], role: str) -> Any:
        """A cell that must not be empty."""
        if not label(row[role]):
            pandas = '. (pandas reads "NA" and "None" as missing unless keep_default_na=False.)'
            hint = pandas * (self.table.place == 0)
            raise InputError(f'the "{self.header(role)}" cell is empty{hint}')
        return row[role]

    def count(self, row: dict[str, Any], role: str = "count") -> int:
        """A cell that holds a count; 1 if the log has no such column."""
        if role not in row:
            return 1
        return whole_count(self.filled(row, role), point_is_decimal=self.table.point_is_decimal)

    def tally(
        self,
        meaning: Callable[[dict[str, Any]], _Meaning],
        each: Callable[[object, _Meaning], None] | None = None,
    ) -> Iterator[tuple[_Meaning, int]]:
        """Each distinct row's `meaning`, and how often it stands. Only empty rows are passed over.

        With an id column, `each` gets every row's id and meaning too.
        """
        roles = [role for role in self.columns if role != "id"]
        pick, table, width = itemgetter(*(self.columns[x] for x in roles)), self.table, self._width
        person = self.columns.get("id")
        watched, people, last = self._person_column(), set[object](), None
        known: dict[Any, list[Any]] = {}
        self._check_aside(meaning)
        for place, cells in self._rows:
            if table.aside:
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
                    for cell in values:
                        table.check_decoded(cell)
                    entry = [meaning(dict(zip(roles, values, strict=True))), 0]
                    if any(map(label, values)):  # or the next empty row would count as this one
                        known[values] = entry
                    else:
                        yield entry[0], 1
                    self._whole = [k for k in self._whole if _is_whole(cells[k])]
                entry[1] += 1
                if each and person is not None:
                    each(cells[person], entry[0])
            except InputError as error:
                raise InputError(f"{table.name}, row {place}: {error}") from None
            if watched is not None and (who := cells[watched]) != "":
                if who == last or who in people:
                    self._repeated, watched = table.header[watched].strip(), None
                elif len(people) < _WATCHED:
                    people.add(who)
                last = who
        self.rows_read = sum(times for _, times in known.values())
        self.rows_are_distinct = 1 < len(known) == self.rows_read
        yield from map(tuple, known.values())

    def notes(self) -> list[str]:
        """After `tally`: what a reader should know of the columns that were not read."""
        found = list(self.table.notes)
        once = self.layout.name != "totals" and not {"count", "id"} & self.columns.keys()
        summed = once and self.rows_are_distinct
        for k in self._unused:
            header = self.table.header[k].strip()
            if kind := unread.kind(header, self._prices, k in self._whole, summed):
                found.append(f'In {self.table.name}, column "{header}" {kind}')
        if self._repeated:
            cure = (
                f'--id-column "{self._repeated}"' if self.layout is OFFERS else "one row a person"
            )
            found.append(
                f'In {self.table.name}, column "{self._repeated}" repeats, but each row was read '
                f"as another person. If one person answered several times, use {cure}."
            )
        return found

    def _check_not_a_summary(self, cells: Row) -> None:
        for k in self._words:
            if k < len(cells) and _SUMMARY.fullmatch(word := label(cells[k])):
                raise InputError(f'"{word}" sums up other rows, which would count twice; delete it')

    def _person_column(self) -> int | None:
        if not self._prices or "id" in self.columns or self.layout.name == "totals":
            return None
        found = [k for k, header in self._unused.items() if unread.is_person(header)]
        return min(found, key=lambda k: self._unused[k] == "id", default=None)

    def _check_aside(self, meaning: Callable[[dict[str, Any]], object]) -> None:
        """A title may be passed over, but not a line that reads as an observation."""
        for place, cells, where in self.table.aside:
            try:
                row = {role: cells[self.columns[role]] for role in self.layout.roles}
                if not all(map(label, row.values())):
                    continue
                meaning(row)
            except (InputError, IndexError):
                continue
            line = ", ".join(map(label, cells))[:60]
            raise InputError(
                f'{self.table.name}, row {place}: "{line}" is an observation, but {where}'
            )
        self.table.aside.clear()


def _is_whole(cell: object) -> bool:
    return re.fullmatch(r"(\d+([,. ]\d{3})*([.,]0+)?)", label(cell)) is not None


def _fit(cells: Row, width: int) -> Row:
    if any(label(cell) for cell in cells[width:]):
        raise InputError(
            f"{len(cells)} cells under a header of {width}; "
            "give each column a header, and put quotes around a value that holds the separator"
        )
    return [*cells[:width], *[""] * (width - len(cells))]
