"""The rows of a log, from a CSV file, a workbook or a DataFrame, one at a time."""

import csv
import itertools
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pmbayes.errors import InputError, describe, listing, unknown
from pmbayes.files import reading
from pmbayes.games.names import fold, label

_USUAL = {"action": ("action", "price"), "feedback": ("feedback", "bought"), "count": ("count",)}
_TITLE_ROWS = 100  # the header must be among these
_SEPARATORS = ",;\t|"

Row = Sequence[Any]


@dataclass(frozen=True)
class Table:
    """An open log.

    `rows` yields (row number, cells) below the header. `columns` gives the position of
    "action", "feedback" and, if there is one, "count".
    """

    name: str
    header: list[str]
    columns: dict[str, int]
    rows: Iterable[tuple[Any, Row]]
    point_is_decimal: bool = True


@contextmanager
def open_table(source: Any, columns: Mapping[str, str] | None) -> Iterator[Table]:
    """Open a path or a DataFrame. `columns` names the columns whose headers are not the usual."""
    for role in columns or {}:
        if role not in _USUAL:
            raise unknown("column role", role, _USUAL)
    wanted = {**_USUAL, **{role: (fold(name),) for role, name in (columns or {}).items()}}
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
    used = frame.iloc[:, list(columns.values())]
    gaps = used.isna().any(axis=1).to_numpy() & ~frame.isna().all(axis=1).to_numpy()
    if gaps.any():
        raise InputError(
            f"the DataFrame, row {frame.index[gaps][0]}: a value is missing. (pandas reads the "
            'words "NA" and "None" as missing unless keep_default_na=False.)'
        )
    rows = ((row[0], row[1:]) for row in frame.dropna(how="all").itertuples(name=None))
    return Table(header.name, names, columns, rows)


@contextmanager
def _text(path: Path, header: _Header) -> Iterator[Table]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        above: list[Row] = []
        for number, line in enumerate(itertools.islice(file, _TITLE_ROWS), 1):
            for separator in _SEPARATORS:
                cells = next(iter(_csv_rows([line], separator, number, path, strict=False)))[1]
                above.append(cells)
                if columns := header.columns(cells):
                    rows = _csv_rows(file, separator, number + 1, path, strict=True)
                    yield Table(str(path), list(cells), columns, rows, separator == ",")
                    return
        raise header.missing(above)


def _csv_rows(
    lines: Iterable[str], separator: str, first: int, path: Path, *, strict: bool
) -> Iterator[tuple[int, Row]]:
    # Strictly, since a quote that never closes would swallow every row after it.
    number = first - 1
    try:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
        for number, cells in enumerate(reader, first):
            yield number, cells
    except csv.Error as error:
        raise InputError(
            f"{path}, row {number + 1}: a quote is misplaced or never closed ({error})"
        ) from None


@contextmanager
def _workbook(path: Path, header: _Header) -> Iterator[Table]:
    import openpyxl

    try:
        book = openpyxl.load_workbook(path, read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError, SyntaxError) as error:
        raise InputError(f"{path}: not a whole .xlsx workbook ({describe(error)})") from None
    try:
        tables: dict[str, Table] = {}
        above: list[Row] = []
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # the stored size may be wrong, and would cut rows off
            rows = (
                (number, ["" if cell is None else cell for cell in cells])
                for number, cells in enumerate(sheet.iter_rows(values_only=True), 1)
            )
            for _, cells in itertools.islice(rows, _TITLE_ROWS):
                above.append(cells)
                if columns := header.columns(cells):
                    names = [label(cell) for cell in cells]
                    tables[sheet.title] = Table(str(path), names, columns, rows, False)
                    break
        if len(tables) > 1:
            raise InputError(f"{path}: sheets {listing(tables)} each hold a log; keep one")
        if not tables:
            raise header.missing(above)
        yield next(iter(tables.values()))
    finally:
        book.close()
