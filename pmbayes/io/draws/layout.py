"""Where a text table starts, what parts its cells, and whether it has a header."""

import csv
import re
from dataclasses import dataclass
from statistics import mode

from pmbayes.io.draws.request import Request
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
    later = slice(len(top) // 2 - (len(top) > 3), None)
    bare = [_ENCLOSED.sub("x", line).strip(" \n") for line in top[later]]
    marks = [next((mark for mark in ";\t, " if mark in line), "") for line in bare]
    separator = mode([mark for mark in marks if mark] or [","])
    rows = [[*map(label, rejoined(split(line, separator), separator))] for line in top]
    width = mode(
        max((at for at, cell in enumerate(row, 1) if cell), default=1) for row in rows[later]
    )
    usual = max(mode(len(_numbers(row)) for row in rows[later]), 1)
    fractions = not all(cell.isdecimal() for row in rows[later] for cell in _numbers(row))
    expected = {number(name) for name in request.expected}

    def names(row: list[str], first: bool) -> bool:
        """Whether the numbers in a row are names: expected ones, or whole above fractions."""
        values = [number(cell) for cell in _numbers(row)]
        if len(set(values)) < len(values):
            return False
        if expected.issuperset(values) and (first or not {0, 1}.issuperset(values)):
            return True
        return first and fractions and all(map(str.isdecimal, filter(None, row)))

    header: list[str] = []
    start = 0
    for row in rows:
        count, filled = len(_numbers(row)), sum(map(bool, row))
        below = sum(map(bool, header)) >= width - (header[:1] == [""]) and any(header)
        if below and count > len(_numbers(header)):
            draw = not names(row, False) or len(set(map(fold, header)) & request.expected) > 0
        else:
            draw = (count >= usual or count == filled > 1) and (below or not names(row, True))
        if draw:
            break
        if filled >= min(width, 2) or (len(row) == 2 and row[1]):
            header = row
        start += 1
    above = [comment for lines, comment in comments if lines <= start]
    if not header and above:  # NumPy writes its header as a comment
        text = above[-1] if f"{separator}#" in above[-1] else above[-1][1:].strip()
        text = (
            above[-1]
            if fold(text.split(separator)[0]) not in request.expected
            and fold(above[-1].split(separator)[0]) in request.expected
            else text
        )
        mark = "," if separator == " " and "," in _ENCLOSED.sub("x", text) else separator
        row = [*map(label, rejoined(split(text, mark), mark))]
        if (
            len(row) == width
            and "=" not in row
            and (len(_numbers(row)) < width or names(row, True))
        ):
            header = row
    if start == len(rows) > 1:  # nothing looks like a draw: let the reader say why
        header, start = rows[0], 1
    points = any("." in cell for row in rows[start:] for cell in _numbers(row))
    return Layout(
        header or [""] * width, start, min(width, len(header) or width), separator, not points
    )


def _numbers(row: list[str]) -> list[str]:
    """The cells that hold numbers. A word such as "t" or "no" may well be a name."""
    return [
        cell
        for cell in row
        if number(cell) is not None
        and (not cell.isalpha() or cell == "NA" or cell.lower() in ("nan", "inf"))
    ]
