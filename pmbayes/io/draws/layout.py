"""Where a text table starts, what parts its cells, and whether it has a header."""

import csv
import re
from dataclasses import dataclass
from statistics import mode

from pmbayes.io.draws.request import Request, role
from pmbayes.io.draws.table import number
from pmbayes.names import fold, label

_ENCLOSED = re.compile(r'"[^"]*"|\[[^\[\]]*\]')
_OPEN = re.compile(r"[^\[\]]+\[[^\[\]]*")


@dataclass(frozen=True)
class Layout:
    """The draws follow `start` lines that are not comments, and fill `width` cells a row."""

    header: list[str]
    start: int = 0
    width: int = 0
    separator: str = ","
    decimal_comma: bool = False


def split(line: str, separator: str) -> list[str]:
    """The cells of a line."""
    if '"' not in line:
        return line.split() if separator == " " else line.rstrip("\n").split(separator)
    line = line.strip(" \n")
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return [line]


def rejoined(cells: list[str], separator: str) -> list[str]:
    """`cells`, with a name such as b[1,2] whole again if it was written without quotes."""
    whole: list[str] = []
    for cell in cells:
        if whole and "[" in whole[-1] and "[" not in cell and _OPEN.fullmatch(whole[-1]):
            whole[-1] += separator + cell
        else:
            whole.append(cell)
    return whole


def find(top: list[str], comments: list[tuple[int, str]], request: Request) -> Layout:
    """The layout of a file that starts with the lines `top`. Most of the later ones are draws."""
    if not top:
        return Layout([])
    half = len(top) // 2 - (len(top) > 3)
    bare = [_ENCLOSED.sub("x", line).strip(" \n") for line in top[half:]]
    marks = [next((mark for mark in ";\t, " if mark in line), "") for line in bare]
    separator = mode([mark for mark in marks if mark] or [","])
    rows = [_cells(line, separator) for line in top]
    usual = _Usual(rows[half:], request)
    header, start = _header(rows, usual)
    above = [comment for lines, comment in comments if lines <= start]
    if not header and above:
        header = _commented_header(above[-1], separator, usual)
    points = any("." in cell for row in rows[start:] for cell in _numbers(row))
    header = header or [""] * usual.width
    return Layout(header, start, min(usual.width, len(header)), separator, not points)


class _Usual:
    """What a row of draws looks like in this file, and what a header would."""

    def __init__(self, rows: list[list[str]], request: Request) -> None:
        ends = (max((at for at, cell in enumerate(row, 1) if cell), default=1) for row in rows)
        numbers = [_numbers(row) for row in rows]
        self.width = mode(ends)
        self.numbers = max(mode(map(len, numbers)), 1)
        self.fractions = not all(cell.isdecimal() for row in numbers for cell in row)
        self.expected = request.expected

    def knows(self, row: list[str]) -> bool:
        """Whether a row has a name that is expected, or one of bookkeeping."""
        return any(fold(cell) in self.expected or role(cell) for cell in row)

    def are_names(self, row: list[str], first: bool) -> bool:
        """Whether a row's numbers are names: expected ones, or at `first` whole above fractions."""
        values = {number(cell) for cell in _numbers(row)}
        if len(values) < len(_numbers(row)):
            return False
        if values <= {number(name) for name in self.expected} and (first or values - {0, 1}):
            return True
        return first and self.fractions and all(map(str.isdecimal, filter(None, row)))


def _header(rows: list[list[str]], usual: _Usual) -> tuple[list[str], int]:
    """The last row above the draws that is wide enough to be no title, and where they start."""
    header: list[str] = []
    for start, row in enumerate(rows):
        count, filled = len(_numbers(row)), sum(map(bool, row))
        below = any(header) and sum(map(bool, header)) + (not header[0]) >= usual.width
        if below and count > len(_numbers(header)):  # a draw, even with a bad cell
            if usual.knows(header) or not usual.are_names(row, first=False):
                return header, start
        elif (count >= usual.numbers or count == filled > 1) and (
            below or not usual.are_names(row, first=True)
        ):
            return header, start
        units = below and usual.knows(header) and not usual.knows(row)
        if not units and (filled >= min(usual.width, 2) or (len(row) == 2 and row[1])):
            header = row
    return rows[0], 1


def _commented_header(comment: str, separator: str, usual: _Usual) -> list[str]:
    """The header that NumPy writes as a comment, or one whose first name starts with "#"."""
    if separator == " " and "," in _ENCLOSED.sub("x", comment):
        separator = ","
    row = _cells(comment, separator)
    if fold(row[0]) not in usual.expected and f"{separator}#" not in comment:
        row = _cells(comment[1:].strip(), separator)
    named = len(_numbers(row)) < len(row) or usual.are_names(row, first=True)
    return row if named and len(row) == usual.width and "=" not in row else []


def _cells(line: str, separator: str) -> list[str]:
    return [label(cell) for cell in rejoined(split(line, separator), separator)]


def _numbers(row: list[str]) -> list[str]:
    """The cells that hold numbers. A word such as "no" may well be a name."""
    return [
        cell
        for cell in row
        if number(cell) is not None
        and (not cell.isalpha() or cell == "NA" or cell.lower() in ("nan", "inf"))
    ]
