"""The rows of a table, from a CSV file, a workbook or a DataFrame, one at a time."""

import csv
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pmbayes.errors import InputError, listing
from pmbayes.io import workbook
from pmbayes.io.files import reading
from pmbayes.names import label

_TITLE_ROWS = 100  # the header must be among these
_SEPARATORS = ",;\t|"
_ABOVE = "it stands above the header; move the header to the top"
_QUOTED = "it lies inside a quoted cell; a quote is misplaced or never closed"
_STRAY = re.compile("[\0\udc80-\udcff]")
_ENCODING = "not {} text; name its encoding with --encoding, such as cp1252 or utf-16"

Row = Sequence[Any]
Aside = tuple[int, Row, str]


@dataclass(frozen=True)
class Table:
    """An open table, whose `header` is row `place`.

    `rows` yields (row number, cells) below it. `aside` collects lines that are no row, each with
    its number and the reason, for the reader to check that they hold no data. `unusable` says
    what is wrong with a column, which matters only if it is read.
    """

    name: str
    header: list[str]
    rows: Iterable[tuple[Any, Row]]
    place: int = 0
    point_is_decimal: bool = True
    aside: list[Aside] = field(default_factory=list)
    unusable: dict[int, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    encoding: str = "UTF-8"

    def check_decoded(self, cell: object) -> None:
        """Refuse a cell that holds a byte of another encoding."""
        if isinstance(cell, str) and _STRAY.search(cell):
            raise InputError(f"a cell is {_ENCODING.format(self.encoding)}")


@contextmanager
def open_table(
    source: Any,
    fits: Callable[[Row], bool],
    wanted: Callable[[Row], str],
    sheet: str | None = None,
    encoding: str | None = None,
) -> Iterator[Table]:
    """Open a path or a DataFrame at the first row that `fits` as its header.

    If none does, `wanted` says what the widest row lacks.
    """
    is_frame = hasattr(source, "itertuples")
    if not is_frame and not isinstance(source, str) and not hasattr(source, "__fspath__"):
        raise InputError(f"a log is a path or a DataFrame, not a {type(source).__name__}")
    suffix = "" if is_frame else Path(source).suffix.lower()
    name, is_book = "the DataFrame" if is_frame else str(source), suffix in (".xlsx", ".xlsm")
    if suffix in (".xls", ".ods", ".numbers"):
        raise InputError(f"{name}: save this workbook as .xlsx or CSV")
    if sheet is not None and not is_book:
        raise InputError(f"{name} is not an .xlsx workbook, so it has no --sheet")
    header = _Header(name, fits, wanted, encoding or "UTF-8")
    if is_frame:
        yield _frame(source, header)
        return
    with reading(source) as path:
        if is_book:
            yield _workbook(path, header, sheet)
            return
        try:
            file = path.open(encoding=encoding or "utf-8-sig", errors="surrogateescape", newline="")
        except LookupError:
            raise InputError(f'unknown encoding "{encoding}"; try cp1252 or utf-16') from None
        with file:
            try:
                yield _text(file, header)
            except UnicodeError:
                raise InputError(f"{name}: {_ENCODING.format(header.encoding)}") from None


@dataclass(frozen=True)
class _Header:
    name: str
    test: Callable[[Row], bool]
    wanted: Callable[[Row], str]
    encoding: str

    def fits(self, row: Row) -> bool:
        try:
            return self.test(row)
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None

    def missing(self, rows: Iterable[Row]) -> InputError:
        filled = ([text for cell in row if (text := label(cell))] for row in rows)
        widest = max(filled, key=len, default=[])
        if not widest:
            return InputError(f"{self.name}: the file is empty; it needs {self.wanted([])}")
        found = listing(" ".join(cell.split())[:30] for cell in widest)
        stray = f" It is {_ENCODING.format(self.encoding)}." * bool(_STRAY.search("".join(widest)))
        wanted = self.wanted(widest)
        return InputError(
            f"{self.name}: no header row that fits; found {found}.{stray} It needs {wanted}"
        )


def _frame(frame: Any, header: _Header) -> Table:
    if any(level is not None and level not in frame.columns for level in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)  # as after a groupby
    names = [label(name) for name in frame.columns]
    if not header.fits(names):
        raise header.missing([names])

    def rows() -> Iterator[tuple[Any, Row]]:
        for start in range(0, len(frame), 50_000):
            block = frame.iloc[start : start + 50_000]
            # Through text, or a float32 9.99 would become 9.98999977111816.
            narrow = {name: str for name, kind in block.dtypes.items() if kind == "float32"}
            cells = block.astype(narrow).astype(object).where(block.notna(), "")
            yield from zip(block.index, cells.to_numpy().tolist(), strict=True)

    return Table(header.name, names, rows())


def _text(file: Iterator[str], header: _Header) -> Table:
    top, seen = [line.lstrip("\ufeff") for line in itertools.islice(file, _TITLE_ROWS)], []
    for start, separator in itertools.product(range(len(top)), _SEPARATORS):
        seen.append(cells := _split(top[start:], separator))  # a header may wrap over lines
        if header.fits(cells):
            aside = [(n, _split([one], separator), _ABOVE) for n, one in enumerate(top[:start], 1)]
            lines = itertools.chain(top[start:], file)
            rows = _csv_rows(lines, separator, start + 1, header.name, aside)
            names, point = list(next(rows)[1]), separator == ","
            return Table(header.name, names, rows, start + 1, point, aside, {}, [], header.encoding)
    raise header.missing(seen)


def _split(lines: Sequence[str], separator: str) -> Row:
    try:
        return next(csv.reader(lines, delimiter=separator, skipinitialspace=True), [])
    except csv.Error:  # a cell too long for any header
        return [lines[0][:100]]


def _csv_rows(
    lines: Iterable[str], separator: str, first: int, name: str, aside: list[Aside]
) -> Iterator[tuple[int, Row]]:
    # Strictly, since a quote that never closes would swallow every row after it.
    spaces = re.compile(f'(?<=") +(?=[{separator}\\r\\n]|$)')
    trimmed = (spaces.sub("", line) if '" ' in line else line for line in lines)
    reader = csv.reader(trimmed, delimiter=separator, skipinitialspace=True, strict=True)
    number, read = first - 1, 0
    try:
        for number, cells in enumerate(reader, first):
            read += 1
            if reader.line_num > read:
                read = reader.line_num
                inner = (line for cell in cells for line in cell.splitlines()[1:])
                aside += [(number, _split([line], separator), _QUOTED) for line in inner]
            yield number, cells
    except csv.Error as error:
        raise InputError(
            f"{name}, row {number + 1}: a quote is misplaced or never closed ({error})"
        ) from None


def _workbook(path: Path, header: _Header, wanted: str | None) -> Table:
    tables: dict[str, Table] = {}
    seen: list[Row] = []
    for sheet in workbook.sheets(path, wanted):
        rows, aside = enumerate(sheet.rows, 1), list[Aside]()
        for number, cells in itertools.islice(rows, _TITLE_ROWS):
            if header.fits(cells):
                hidden = sum(row > number for row in sheet.hidden)
                notes = [
                    f"{hidden:,} rows of {path} are hidden, as by a filter, and were counted. To "
                    "leave them out, copy the visible rows to another sheet."
                ] * bool(hidden)
                names = [label(cell) for cell in cells]
                tables[sheet.name] = Table(
                    str(path), names, rows, number, False, aside, sheet.unusable, notes
                )
                break
            seen.append(cells)
            aside.append((number, cells, _ABOVE))
    if len(tables) > 1:
        raise InputError(f"{path}: sheets {listing(tables)} each hold a log; name one with --sheet")
    if not tables:
        raise header.missing(seen)
    return next(iter(tables.values()))
