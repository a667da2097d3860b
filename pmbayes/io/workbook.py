"""The sheets of an .xlsx workbook.

python-calamine gives the values. It does not say which are stale or hidden, so the sheet's own XML
(ECMA-376) is looked through for that.
"""

import posixpath
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any
from xml.etree import ElementTree

from pmbayes.base import limits
from pmbayes.base.errors import InputError, describe, unknown
from pmbayes.base.names import fold

_TRUE = ("1", "true")
_NOT_CALCULATED = (
    "holds formulas that were never calculated, as when a script wrote them; open the workbook in "
    "a spreadsheet, recalculate it, and save it"
)


@dataclass
class Sheet:
    """Its rows from the first, the numbers of hidden ones, and what is wrong with any column."""

    name: str
    rows: list[list[Any]] = field(default_factory=list)
    hidden: list[int] = field(default_factory=list)
    unusable: dict[int, str] = field(default_factory=dict)


def sheets(path: Path, wanted: str | None) -> Iterator[Sheet]:
    """Every worksheet, or the one that is `wanted`."""
    from python_calamine import CalamineError, CalamineWorkbook

    broken = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, SyntaxError, CalamineError)
    try:
        with zipfile.ZipFile(path) as archive, CalamineWorkbook.from_path(path) as book:
            parts, stale = _parts(archive)
            names = [name for name in parts if wanted is None or fold(name) == fold(str(wanted))]
            if wanted is not None and not names:
                raise unknown(f"sheet of {path}:", str(wanted), parts)
            for sheet in map(Sheet, names):
                with archive.open(parts[sheet.name]) as xml:
                    _find_hidden_and_unusable(xml, sheet, stale)
                sheet.rows = book.get_sheet_by_name(sheet.name).to_python(skip_empty_area=False)
                yield sheet
    except broken as error:
        raise InputError(f"{path}: not a whole .xlsx workbook ({describe(error)})") from None


def _parts(archive: zipfile.ZipFile) -> tuple[dict[str, str], bool]:
    """Each worksheet's file, and whether the workbook asks to be calculated when it is opened."""
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    targets = {
        link.get("Id"): posixpath.normpath(posixpath.join("/xl", link.get("Target", "")))[1:]
        for link in ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        if link.get("Type", "").endswith("/worksheet")
    }
    parts = {
        sheet.attrib["name"]: targets[value]
        for sheet in book.iterfind("{*}sheets/{*}sheet")
        for key, value in sheet.items()
        if key.endswith("}id") and value in targets
    }
    return parts, any(entry.get("fullCalcOnLoad") in _TRUE for entry in book.iterfind("{*}calcPr"))


def _find_hidden_and_unusable(xml: IO[bytes], sheet: Sheet, stale: bool) -> None:
    """A script leaves a formula with no value, or with 0 in a workbook that is marked `stale`."""
    number, width, all_zero = 0, 0, dict[int, bool]()
    for _, row in ElementTree.iterparse(xml):
        if not row.tag.endswith("}row"):
            continue
        number, column, filled = int(row.get("r", number + 1)), -1, False
        for cell in row:
            column = _column(cell.attrib["r"]) if "r" in cell.attrib else column + 1
            if not len(cell):
                continue
            width, filled = max(width, column + 1), True
            if cell.get("t") == "e":
                error = f"has the error {cell.findtext('{*}v')} in row {number}"
                sheet.unusable.setdefault(column, error)
            elif cell[0].tag.endswith("}f"):
                value = cell.findtext("{*}v")
                all_zero[column] = all_zero.get(column, True) and value == "0"
                if value is None or (not value and cell.get("t") != "str"):
                    sheet.unusable[column] = _NOT_CALCULATED
        if filled:
            limits.whole(f"the cells of sheet {sheet.name}", number * width, 0, limits.SHEET_CELLS)
            if row.get("hidden") in _TRUE:
                sheet.hidden.append(number)
        row.clear()
    sheet.unusable |= {
        column: _NOT_CALCULATED for column, zero in all_zero.items() if zero and stale
    }


def _column(address: str) -> int:
    letters = re.sub("[^A-Z]", "", address.upper())
    return sum((ord(letter) - 64) * 26**k for k, letter in enumerate(reversed(letters))) - 1
