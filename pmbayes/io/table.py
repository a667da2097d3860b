"""A table of draws, observations or truths, from a text file, a workbook or a DataFrame."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain, islice, product
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from pmbayes.base.arrays import Floats
from pmbayes.base.errors import InputError, listing, prefixed
from pmbayes.base.inputs import reading
from pmbayes.base.names import label, real
from pmbayes.io import suffixes, workbook
from pmbayes.io.delimited import DelimitedRows
from pmbayes.io.header import TOP_ROWS, split

_TEXT_CELLS, _FRAME_CELLS = 200_000, 2_000_000  # in a batch, which then takes about 15 MB
_SEPARATORS = ",;\t|"
_ABOVE = "it stands above the header; move the header to the top"
_QUOTED = "it lies inside a quoted cell; a quote is misplaced or never closed"
_UNDECODED = re.compile("[\0\udc80-\udcff]")
_NUMERIC = re.compile(r"\W*\d[\d.,'’\s]*[^\w\s]?\s*")  # also 1.931,96 and $5 and 12%
_ENCODING = "not {} text; save it as UTF-8; or name its --encoding, such as cp1252 or utf-16"

Row = Sequence[Any]


@dataclass(eq=False)
class InputTable:
    """An open table, to be read once: by `rows`, or in `batches`.

    Attributes
    ----------
    header : the columns' names, all empty if there are none; `header_row` is their row's number
    rows : the number and the cells of each row below it; `length` counts them, where it is known
    top : the cells of the first few, for a table that is read in batches
    stray_lines : lines outside the rows, with number and reason; they may hide data
    text : what the rows come from, if they are delimited text
    unusable : what is wrong with a column, which matters only if it is read
    """

    name: str
    header: list[str]
    rows: Iterator[tuple[Any, Row]]
    header_row: int = 0
    length: int = 0
    top: Sequence[Row] = ()
    point_is_decimal: bool = True
    stray_lines: list[tuple[int, Row, str]] = field(default_factory=list)
    unusable: dict[int, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    encoding: str = "UTF-8"
    frame: Any = None
    text: DelimitedRows | None = None

    @classmethod
    def of_frame(cls, name: str, frame: Any) -> "InputTable":
        """The table in a DataFrame, whose index names the rows."""
        header = [label(column) for column in frame.columns]
        top = frame.head(TOP_ROWS).to_numpy(dtype=object)
        return cls(name, header, _frame_rows(frame), length=len(frame), top=top, frame=frame)

    @classmethod
    def of_rows(cls, name: str, header: list[str], rows: Iterator[tuple[int, Row]]) -> "InputTable":
        """A table of numbered rows, each as wide as the header."""
        first = list(islice(rows, min(TOP_ROWS, _TEXT_CELLS // len(header) + 2)))
        return cls(name, header, chain(first, rows), top=[cells for _, cells in first])

    def batches(self, positions: list[int]) -> Iterator[Any]:
        """DataFrames of the columns at `positions`, labelled by row number and by position."""
        import pandas

        if self.frame is not None:
            step = _FRAME_CELLS // len(positions)
            for start in range(0, self.length, step):
                yield self.frame.iloc[start : start + step, positions].set_axis(positions, axis=1)
            return
        step = _TEXT_CELLS // len(self.header) + 1
        for _ in range(0, self.length, step):
            numbers, flat = [], list[str]()  # a list a row would keep the garbage collector busy
            for number, cells in islice(self.rows, step):
                numbers.append(number)
                flat += cells
            block = np.array(flat, dtype=object).reshape(len(numbers), -1)[:, positions]
            yield pandas.DataFrame(block, np.array(numbers), positions, dtype=object)

    def holds_numbers(self, position: int) -> bool:
        """Whether a column is meant to hold numbers, even in a spelling that will be refused."""
        cells = (str(row[position]) for row in self.top)
        return any(real(cell) is not None or _NUMERIC.fullmatch(cell) for cell in cells)

    def numbers(self, batch: Any) -> Floats:
        """A batch as numbers. Empty cells and text are refused."""
        cells = batch.to_numpy()
        try:
            return cells.astype(float)
        except (TypeError, ValueError):
            values = [real(cell, decimal_comma=not self.point_is_decimal) for cell in cells.flat]
        if None not in values:
            return np.array(values).reshape(cells.shape)
        row, column = divmod(values.index(None), cells.shape[1])
        name = self.header[batch.columns[column]] or batch.columns[column] + 1
        if cell := label(cells[row, column]):
            problem = f'the draws are not all numbers: column {name} holds "{cell[:40]}"'
        else:
            problem = f"column {name} has an empty cell; is the file cut short?"
        raise self.error(problem, batch.index[row])

    def check_decoded(self, cells: Row) -> None:
        """Refuse a cell that holds a byte of another encoding."""
        if any(isinstance(cell, str) and _UNDECODED.search(cell) for cell in cells):
            raise InputError(f"a cell is {_ENCODING.format(self.encoding)}")

    def error(self, problem: object, row: object) -> InputError:
        """The error for a problem in a row."""
        return InputError(f"{self.name}, row {row}: {problem}")


@contextmanager
def open_table(
    source: Any,
    fits: Callable[[Row], bool],
    wanted: Callable[[Row], str],
    sheet: str | None = None,
    encoding: str | None = None,
) -> Iterator[InputTable]:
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
    suffixes.refuse_draws(source, "table in CSV or .xlsx")
    if suffix in suffixes.OPENERS:
        raise InputError(f"{name}: unpack it first; only draws are read compressed")
    if sheet is not None and not is_book:
        raise InputError(f"{name} is not an .xlsx workbook, so it has no --sheet")
    search = _HeaderSearch(name, fits, wanted, encoding or "UTF-8")
    if is_frame:
        yield search.in_frame(source)
        return
    with reading(source) as path:
        if is_book:
            yield search.in_workbook(path, sheet)
            return
        try:
            file = path.open(encoding=encoding or "utf-8-sig", errors="surrogateescape", newline="")
        except LookupError:
            raise InputError(f'unknown encoding "{encoding}"; try cp1252 or utf-16') from None
        with file:
            try:
                yield search.in_text(file)
            except UnicodeError:
                raise InputError(f"{name}: {_ENCODING.format(search.encoding)}") from None


@dataclass
class _HeaderSearch:
    """Looks for the header of one source, and remembers the `widest` row that was not it."""

    name: str
    fits: Callable[[Row], bool]
    wanted: Callable[[Row], str]
    encoding: str
    widest: Sequence[str] = ()

    def in_frame(self, frame: Any) -> InputTable:
        if any(level is not None and level not in frame.columns for level in frame.index.names):
            frame = frame.reset_index(allow_duplicates=True)  # as after a groupby
        table = InputTable.of_frame(self.name, frame)
        if not self._is_header(table.header):
            raise self._failure()
        return table

    def in_text(self, file: TextIO) -> InputTable:
        top = [line.lstrip("\ufeff") for line in islice(file, TOP_ROWS)]
        for start, separator in product(range(len(top)), _SEPARATORS):
            if self._is_header(split(top[start], separator, top[start + 1 :])):
                table = InputTable(self.name, [], iter(()), start + 1, encoding=self.encoding)
                table.point_is_decimal = separator == ","
                table.stray_lines = [
                    (k + 1, split(top[k], separator), _ABOVE) for k in range(start)
                ]
                table.rows = _csv_rows("".join(top[start:]), file, separator, table)
                table.header = list(next(table.rows)[1])
                return table
        raise self._failure()

    def in_workbook(self, path: Path, name: str | None) -> InputTable:
        sheets = workbook.sheets(path, name)
        tables = {sheet.name: table for sheet in sheets if (table := self._in_sheet(path, sheet))}
        if len(tables) > 1:
            raise InputError(
                f"{path}: sheets {listing(tables)} each hold a log. Keep one; or use --sheet"
            )
        if not tables:
            raise self._failure()
        return tables.popitem()[1]

    def _in_sheet(self, path: Path, sheet: workbook.Sheet) -> InputTable | None:
        rows = enumerate(sheet.rows, 1)
        table = InputTable(str(path), [], rows, point_is_decimal=False, unusable=sheet.unusable)
        for number, cells in islice(rows, TOP_ROWS):
            if self._is_header(cells):
                table.header, table.header_row = [label(cell) for cell in cells], number
                if hidden := sum(row > number for row in sheet.hidden):
                    table.notes.append(
                        f"{hidden:,} rows of {path} are hidden, as by a filter, and were counted. "
                        "To leave them out, copy the visible rows to another sheet."
                    )
                return table
            table.stray_lines.append((number, cells, _ABOVE))
        return None

    def _is_header(self, row: Row) -> bool:
        self.widest = max(self.widest, [text for cell in row if (text := label(cell))], key=len)
        with prefixed(self.name):
            return self.fits(row)

    def _failure(self) -> InputError:
        wanted = self.wanted(self.widest)
        if not self.widest:
            return InputError(f"{self.name}: the file is empty; it needs {wanted}")
        seen = listing(" ".join(cell.split())[:30] for cell in self.widest)
        if _UNDECODED.search("".join(self.widest)):
            seen += f". It is {_ENCODING.format(self.encoding)}"
        return InputError(f"{self.name}: no header row that fits; found {seen}. It needs {wanted}")


def _frame_rows(frame: Any) -> Iterator[tuple[Any, Row]]:
    step = _TEXT_CELLS // (len(frame.columns) or 1) + 1
    for start in range(0, len(frame), step):
        block = frame.iloc[start : start + step]
        # Through text, or a float32 9.99 would become 9.98999977111816.
        narrow = {name: str for name, kind in block.dtypes.items() if kind == "float32"}
        cells = block.astype(narrow).astype(object).where(block.notna(), "")
        yield from zip(block.index, cells.to_numpy().tolist(), strict=True)


def _csv_rows(
    top: str, file: TextIO, separator: str, table: InputTable
) -> Iterator[tuple[int, Row]]:
    """The rows from the header on."""

    def note(number: int, line: str) -> None:
        table.stray_lines.append((number, split(line, separator), _QUOTED))

    table.text = text = DelimitedRows(top, file, separator, table.header_row, note)
    try:
        yield from text
    except csv.Error as error:
        problem = f"a quote is misplaced or never closed ({error})"
        raise table.error(problem, text.number + 1) from None
