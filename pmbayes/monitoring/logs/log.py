"""From the rows of a log to counts, in one pass and in memory that does not grow with it."""

import re
from collections.abc import Callable, Collection, Iterator
from itertools import chain, dropwhile, islice
from typing import TYPE_CHECKING, TypeAlias, TypeVar

import numpy as np

from pmbayes.base import limits
from pmbayes.base.arrays import Ints
from pmbayes.base.errors import InputError, prefixed
from pmbayes.base.inputs import PathLike
from pmbayes.base.names import currency, label, number
from pmbayes.io.table import InputTable, Row, open_table
from pmbayes.monitoring.games import Game
from pmbayes.monitoring.logs import hints
from pmbayes.monitoring.logs.layouts import STATED, ColumnNames, Headers
from pmbayes.monitoring.logs.tally import Entry, OnBatch, Tally

if TYPE_CHECKING:
    import pandas

_REMEMBERED = 100_000  # distinct rows that are cached, so that each is parsed once
_SUMMARY = re.compile(r"(\S+ ){0,3}(sub-?)?totals?:?|sum|average|mean|overall", re.IGNORECASE)
_WHOLE = re.compile(r"\d+([,. ]\d{3})*([.,]0+)?")
_Parsed = TypeVar("_Parsed")
LogSource: TypeAlias = "PathLike | pandas.DataFrame"  # a path is of a CSV or .xlsx file


def read_counts(
    game: Game,
    source: LogSource,
    columns: ColumnNames | None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> tuple[Ints, list[str]]:
    """The (N, A) counts of a log of `game`, and any warning about the log."""

    def parse(row: dict[str, object]) -> tuple[tuple[int, int], int]:
        action, symbol = log.filled(row, "action"), log.filled(row, "feedback")
        return game.locate(action, symbol, point_is_decimal=table.point_is_decimal), log.count(row)

    counts = np.zeros(game.shows.shape, dtype=np.int64)
    headers = Headers(columns, prices=False)
    with open_table(source, headers.fits, headers.wanted, sheet, encoding) as table:
        log = Log(table, headers)
        for (pair, count), times in log.tally(parse):
            total = int(counts[pair]) + count * times
            counts[pair] = limits.whole(f"{table.name}: a total count", total, 0, limits.COUNT)
        log.refuse_unread_counts()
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
    """An open table, with its `layout` and the use of each column.

    `columns` has the index of the column for each of the layout's roles. By index, `extra_roles`
    has the role that a flag gave to any other column, and `unread` the headers of the rest.
    """

    def __init__(self, table: InputTable, headers: Headers) -> None:
        self.table, self.named, self._prices = table, set(headers.named), headers.prices
        top = list(islice(dropwhile(lambda row: not any(map(label, row[1])), table.rows), 1))
        first, self._rows = top[0][1] if top else [], chain(top, table.rows)
        with prefixed(table.name):
            self.layout, self.columns = headers.choose(table.header, first)
            self.extra_roles = headers.extra_roles(table.header)
        for k in (*self.columns.values(), *self.extra_roles):
            if k in table.unusable and self.extra_roles.get(k) != "ignore":
                raise InputError(f'{table.name}: column "{table.header[k]}" {table.unusable[k]}')
        self.rows_read, self.rows_are_distinct = 0, False
        read = {*self.columns.values(), *self.extra_roles}
        self.unread = {
            k: " ".join(name.split())
            for k, name in enumerate(table.header)
            if k not in read and name.strip()
        }
        # The unread columns that have held only whole numbers so far, and so may be counts.
        self._whole = [k for k, name in self.unread.items() if hints.likely_role(name) != "id"]
        self._one_a_row = self.layout.name != "totals" and "id" not in self.columns
        # Where a row of totals could pass for data. A word in the first row is a name instead.
        counted = self._prices and (self.layout.name == "totals" or "count" in self.columns)
        counted |= self.layout is STATED
        self._summary_columns = [
            k for k, cell in enumerate(first) if counted and not _SUMMARY.fullmatch(label(cell))
        ]

    def header(self, role: str) -> str:
        """The log's own name for a role's column."""
        return " ".join(self.table.header[self.columns[role]].split())

    def filled(self, row: dict[str, object], role: str) -> object:
        """The cell of a role, which must not be empty."""
        if label(row[role]):
            return row[role]
        problem = f'the "{self.header(role)}" cell is empty'
        if self.table.frame is not None:
            problem += '. (pandas reads "NA" and "None" as missing unless keep_default_na=False.)'
        raise InputError(problem)

    def count(self, row: dict[str, object], role: str = "count") -> int:
        """A cell that holds a count; 1 if the log has no such column."""
        if role not in row:
            return 1
        return whole_count(self.filled(row, role), point_is_decimal=self.table.point_is_decimal)

    def tally(
        self,
        parse: Callable[[dict[str, object]], _Parsed],
        on_row: Callable[[Row, _Parsed], None] | None = None,
        on_batch: OnBatch | None = None,
    ) -> Iterator[tuple[_Parsed, int]]:
        """Yield each distinct row, as `parse` gives it, with how often it occurs.

        `on_row` is also called with every row's cells and parsed value, and `on_batch` with many
        parsed rows and all their cells. Only empty rows are skipped.
        """
        table, roles = self.table, [role for role in self.columns if role != "id"]
        width = max(k + 1 for k, name in enumerate(table.header) if name.strip())
        tally = Tally([self.columns[role] for role in roles], width, on_batch)
        text = None if on_row or self._summary_columns else table.text
        self._check_skipped_lines(parse)
        for line, cells in tally.unfamiliar(self._rows, text):
            if table.stray_lines:
                self._check_skipped_lines(parse)
            try:
                if self._summary_columns:
                    self._check_not_a_summary(cells)
                if len(cells) != width:
                    cells = _padded(cells, width)
                entry = tally.known.get(values := tally.key(cells))
                if entry is None:
                    if not any(map(label, cells)):
                        continue
                    if len(tally.known) == _REMEMBERED:
                        yield from tally.emptied()
                    table.check_decoded(values)
                    entry = Entry(parse(dict(zip(roles, values, strict=True))))
                    if any(map(label, values)):  # or the next empty row would count as this one
                        tally.known[values] = entry
                    else:
                        yield entry.parsed, 1
                    self._whole = [k for k in self._whole if _WHOLE.fullmatch(label(cells[k]))]
                if on_row:
                    on_row(cells, entry.parsed)
            except InputError as error:
                raise table.error(error, line) from None
            tally.add(entry, cells)
        tally.hand_on()
        self.rows_read = sum(entry.times for entry in tally.known.values())
        self.rows_are_distinct = 1 < len(tally.known) == self.rows_read
        yield from tally.emptied()

    def refuse_unread_counts(self) -> None:
        """After `tally`, refuse a log whose rows counted once beside what may be their counts."""
        for k, name in self.unread.items():
            if "count" not in self.columns and hints.may_count_rows(name, whole=k in self._whole):
                raise InputError(
                    f'{self.table.name}: column "{name}" may say how often each row happened. If '
                    f'it does, use --count-column "{name}", and otherwise --ignore-column "{name}"'
                )

    def notes(self, used: Collection[str] = ()) -> list[str]:
        """The warnings, after `tally`, about columns that were neither read nor `used`."""
        summed = self._one_a_row and "count" not in self.columns and self.rows_are_distinct
        summed &= not any(hints.likely_role(name) == "count" for name in used)
        notes = list(self.table.notes)
        for k, name in self.unread.items():
            why = hints.unread_warning(
                name, prices=self._prices, whole=k in self._whole, summed=summed
            )
            if why and name not in used:
                notes.append(f'In {self.table.name}, column "{name}" {why}')
        return notes

    def _check_not_a_summary(self, cells: Row) -> None:
        for k in self._summary_columns:
            if k < len(cells) and _SUMMARY.fullmatch(word := label(cells[k])):
                raise InputError(f'"{word}" sums up other rows, which would count twice; delete it')

    def _check_skipped_lines(self, parse: Callable[[dict[str, object]], object]) -> None:
        """A title may be passed over, but not a line that reads as an observation."""
        for line, cells, where in self.table.stray_lines:
            try:
                row = {role: cells[self.columns[role]] for role in self.layout.roles}
                if not all(map(label, row.values())):
                    continue
                parse(row)
            except (InputError, IndexError):
                continue
            text = ", ".join(map(label, cells))[:60]
            raise self.table.error(f'"{text}" is an observation, but {where}', line)
        self.table.stray_lines.clear()


def _padded(cells: Row, width: int) -> Row:
    if any(label(cell) for cell in cells[width:]):
        raise InputError(
            f"{len(cells)} cells under a header of {width}; "
            "give each column a header, and put quotes around a value that holds the separator"
        )
    return [*cells[:width], *[""] * (width - len(cells))]
