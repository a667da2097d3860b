"""Where a text table starts, what separates its cells, and what its columns are called.

A log is known by the names in its header. Draws may have any names or none, so their header is
found from the numbers below it.
"""

import csv
import re
from collections.abc import Callable, Sequence
from statistics import mode
from typing import NamedTuple

from pmbayes.base.names import fold, label, real

TOP_ROWS = 100  # the header must be among these

_ENCLOSED = re.compile(r'"[^"]*"|\[[^\[\]]*\]')
_OPEN = re.compile(r"[^\[\]]+\[[^\[\]]*")


class Header(NamedTuple):
    """The numbers follow `start` lines that are not comments, and fill `width` cells a row."""

    names: list[str]
    start: int = 0
    width: int = 0
    separator: str = ","
    point_is_decimal: bool = True


def split(line: str, separator: str, later: Sequence[str] = ()) -> list[str]:
    """The cells of a line. A quoted one may wrap over `later` lines."""
    if '"' not in line:
        return line.split() if separator == " " else line.split(separator)
    try:
        return next(csv.reader([line, *later], delimiter=separator, skipinitialspace=True))
    except csv.Error:  # a cell too long to be a name or a number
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


def above_numbers(
    top: list[str],
    comments: list[tuple[int, str]],
    expected: frozenset[str],
    is_known: Callable[[str], object],
) -> Header:
    """The header of a file that starts with the lines `top`, most of the later ones numbers.

    Each of `comments` comes with the number of lines above it. An `expected` name is one even if
    it is a number, and a name that `is_known` tells the header from a row of units.
    """
    if not top:
        return Header([])
    half = len(top) // 2 - (len(top) > 3)
    bare = [_ENCLOSED.sub("x", line).strip(" \n") for line in top[half:]]
    separators = [next((sign for sign in ";\t, " if sign in line), "") for line in bare]
    separator = mode([sign for sign in separators if sign] or [","])
    rows = [_cells(line, separator) for line in top]
    body = _Body(rows[half:], expected)
    names, start = body.header(rows, lambda row: any(map(is_known, row)))
    above = [comment for lines, comment in comments if lines <= start]
    if not names and above:
        names = body.commented_header(above[-1], separator)
    names = names or [""] * body.width
    points = any("." in cell for row in rows[start:] for cell in _numbers(row))
    return Header(names, start, min(body.width, len(names)), separator, points)


class _Body:
    """What a row of numbers looks like in this file, and so what a header would."""

    def __init__(self, rows: list[list[str]], expected: frozenset[str]) -> None:
        ends = (max((k for k, cell in enumerate(row, 1) if cell), default=1) for row in rows)
        numbers = [_numbers(row) for row in rows]
        self.width = mode(ends)
        self._count = max(mode(map(len, numbers)), 1)
        self._fractions = not all(cell.isdecimal() for row in numbers for cell in row)
        self._expected = expected

    def header(
        self, rows: list[list[str]], has_known_name: Callable[[list[str]], bool]
    ) -> tuple[list[str], int]:
        """The last row above the numbers that is too wide for a title, and where they start."""
        header: list[str] = []
        for start, row in enumerate(rows):
            count, filled = len(_numbers(row)), sum(map(bool, row))
            below = any(header) and sum(map(bool, header)) + (not header[0]) >= self.width
            if below and count > len(_numbers(header)):  # a draw, even with a bad cell
                if has_known_name(header) or not self._are_names(row, first=False):
                    return header, start
            elif (count >= self._count or count == filled > 1) and (
                below or not self._are_names(row, first=True)
            ):
                return header, start
            units = below and has_known_name(header) and not has_known_name(row)
            if not units and (filled >= min(self.width, 2) or (len(row) == 2 and row[1])):
                header = row
        return rows[0], 1

    def commented_header(self, comment: str, separator: str) -> list[str]:
        """The header that NumPy writes as a comment, or one whose first name starts with "#"."""
        if separator == " " and "," in _ENCLOSED.sub("x", comment):
            separator = ","
        row = _cells(comment, separator)
        if fold(row[0]) not in self._expected and f"{separator}#" not in comment:
            row = _cells(comment[1:].strip(), separator)
        named = len(_numbers(row)) < len(row) or self._are_names(row, first=True)
        return row if named and len(row) == self.width and "=" not in row else []

    def _are_names(self, row: list[str], first: bool) -> bool:
        """Whether a row's numbers are names: expected ones, or at `first` whole above fractions."""
        values = set(map(real, _numbers(row)))
        if len(values) < len(_numbers(row)):
            return False
        if values <= set(map(real, self._expected)) and (first or values - {0, 1}):
            return True
        return first and self._fractions and all(map(str.isdecimal, filter(None, row)))


def _cells(line: str, separator: str) -> list[str]:
    return [label(cell) for cell in rejoined(split(line.strip(" \n"), separator), separator)]


def _numbers(row: list[str]) -> list[str]:
    """The cells that hold numbers. A word such as "no" may well be a name."""
    return [
        cell
        for cell in row
        if real(cell) is not None
        and (not cell.isalpha() or cell == "NA" or cell.lower() in ("nan", "inf"))
    ]
