"""The rows of a log, from a CSV file, a workbook or a DataFrame, one at a time."""

import csv
import itertools
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pmbayes.errors import InputError, describe, listing, unknown
from pmbayes.io.files import reading
from pmbayes.names import fold, label

_USUAL = {"action": ("action", "price"), "feedback": ("feedback", "bought"), "count": ("count",)}
_TITLE_ROWS = 100  # the header must be among these
_SEPARATORS = ",;\t|"
_ABOVE = "it stands above the header; move the header to the top"
_QUOTED = "it lies inside a quoted cell; a quote is misplaced or never closed"

Row = Sequence[Any]
Aside = tuple[int, Row, str]


@dataclass(frozen=True)
class Table:
    """An open log.

    `rows` yields (row number, cells) below the header. `columns` gives the position of
    "action", "feedback" and, if there is one, "count". `aside` collects lines that are no row,
    each with its number and the reason, for the reader to check that they hold no data.
    """

    name: str
    header: list[str]
    columns: dict[str, int]
    rows: Iterable[tuple[Any, Row]]
    point_is_decimal: bool = True
    aside: list[Aside] = field(default_factory=list)


@contextmanager
def open_table(source: Any, columns: Mapping[str, str] | None) -> Iterator[Table]:
    """Open a path or a DataFrame. `columns` names the columns whose headers are not the usual."""
    for role in columns or {}:
        if role not in _USUAL:
            raise unknown("column role", role, _USUAL)
    wanted = {**_USUAL, **{role: (fold(label(name)),) for role, name in (columns or {}).items()}}
    needed = {"action", "feedback", *(columns or {})}
    if hasattr(source, "itertuples"):
        yield _frame(source, _Header("the DataFrame", wanted, needed))
        return
    if not isinstance(source, str) and not hasattr(source, "__fspath__"):
        raise InputError(f"a log is a path or a DataFrame, not a {type(source).__name__}")
    header = _Header(str(source), wanted, needed)
    with reading(source) as path:
        if path.suffix.lower() in (".xls", ".ods", ".numbers"):
            raise InputError(f"{path}: save this workbook as .xlsx or CSV")
        opener = _workbook if path.suffix.lower() in (".xlsx", ".xlsm") else _text
        with opener(path, header) as table:
            yield table


@dataclass(frozen=True)
class _Header:
    """Recognises the header row."""

    name: str
    wanted: dict[str, tuple[str, ...]]
    needed: set[str]

    def columns(self, row: Row) -> dict[str, int] | None:
        cells = [fold(label(cell)) for cell in row]
        found = {
            role: [index for index, cell in enumerate(cells) if cell in names]
            for role, names in self.wanted.items()
        }
        if not all(found[role] for role in self.needed):
            return None
        for role, places in found.items():
            if len(places) > 1:
                names = " and ".join(f'"{label(row[index])}"' for index in places)
                raise InputError(
                    f"{self.name}: columns {names} could both be the {role}; rename one, "
                    f"or name it with --{role}-column"
                )
        chosen = {role: places[0] for role, places in found.items() if places}
        if len(set(chosen.values())) < len(chosen):
            raise InputError(f"{self.name}: action, feedback and count must be different columns")
        return chosen

    def missing(self, rows: Iterable[Row]) -> InputError:
        widest = max((_filled(row) for row in rows), key=len, default=[])
        if not widest:
            return InputError(f"{self.name}: the file is empty; a log needs a header row")
        expected = " and ".join(
            " or ".join(f'"{name}"' for name in names)
            for role, names in self.wanted.items()
            if role in self.needed
        )
        return InputError(
            f"{self.name}: no header row with columns {expected}; found "
            f"{listing(cell[:30] for cell in widest)}. Name yours with --action-column, "
            "--feedback-column and --count-column"
        )


def _filled(row: Row) -> list[str]:
    return [text for cell in row if (text := label(cell))]


def _frame(frame: Any, header: _Header) -> Table:
    names = [label(name) for name in frame.columns]
    columns = header.columns(names)
    if columns is None:
        raise header.missing([names])
    frame = frame.dropna(how="all")
    gaps = frame.iloc[:, list(columns.values())].isna().any(axis=1).to_numpy()
    if gaps.any():
        raise InputError(
            f"the DataFrame, row {frame.index[gaps][0]}: a value is missing. (pandas reads the "
            'words "NA" and "None" as missing unless keep_default_na=False.)'
        )
    # Through text, or a float32 9.99 would become 9.98999977111816.
    frame = frame.astype({name: str for name, kind in frame.dtypes.items() if kind == "float32"})
    rows = ((row[0], row[1:]) for row in frame.itertuples(name=None))
    return Table(header.name, names, columns, rows)


@contextmanager
def _text(path: Path, header: _Header) -> Iterator[Table]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        above: list[str] = []
        for line in itertools.islice(file, _TITLE_ROWS):
            for separator in _SEPARATORS:
                if columns := header.columns(_split(line, separator)):
                    aside = [(n, _split(one, separator), _ABOVE) for n, one in enumerate(above, 1)]
                    lines = itertools.chain([line], file)
                    rows = _csv_rows(lines, separator, len(above) + 1, path, aside)
                    names = list(next(rows)[1])
                    yield Table(str(path), names, columns, rows, separator == ",", aside)
                    return
            above.append(line)
        raise header.missing(_split(line, one) for line in above for one in _SEPARATORS)


def _split(line: str, separator: str) -> Row:
    short = line[: csv.field_size_limit()]
    return next(csv.reader([short], delimiter=separator, skipinitialspace=True), [])


def _csv_rows(
    lines: Iterable[str], separator: str, first: int, path: Path, aside: list[Aside]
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
                aside += [(number, _split(line, separator), _QUOTED) for line in inner]
            yield number, cells
    except csv.Error as error:
        raise InputError(
            f"{path}, row {number + 1}: a quote is misplaced or never closed ({error})"
        ) from None


@contextmanager
def _workbook(path: Path, header: _Header) -> Iterator[Table]:
    import openpyxl

    with _whole_workbook(path):
        book = openpyxl.load_workbook(path, read_only=True, data_only=True)
    with closing(book):
        tables: dict[str, Table] = {}
        seen: list[Row] = []
        for sheet in book.worksheets:
            rows = _sheet_rows(sheet, path)
            aside: list[Aside] = []
            for number, cells in itertools.islice(rows, _TITLE_ROWS):
                if columns := header.columns(cells):
                    names = [label(cell) for cell in cells]
                    tables[sheet.title] = Table(str(path), names, columns, rows, False, aside)
                    break
                seen.append(cells)
                aside.append((number, cells, _ABOVE))
        if len(tables) > 1:
            raise InputError(f"{path}: sheets {listing(tables)} each hold a log; keep one")
        if not tables:
            raise header.missing(seen)
        yield next(iter(tables.values()))


def _sheet_rows(sheet: Any, path: Path) -> Iterator[tuple[int, Row]]:
    sheet.reset_dimensions()  # the stored size may be wrong, and would cut rows off
    with _whole_workbook(path):
        for number, cells in enumerate(sheet.iter_rows(values_only=True), 1):
            yield number, ["" if cell is None else cell for cell in cells]


@contextmanager
def _whole_workbook(path: Path) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, SyntaxError) as error:
        raise InputError(f"{path}: not a whole .xlsx workbook ({describe(error)})") from None
