"""A text file of draws: its comments, and its other lines as a table."""

from collections.abc import Iterator
from io import TextIOWrapper
from itertools import islice
from pathlib import Path

from pmbayes.base.names import fold
from pmbayes.io import suffixes
from pmbayes.io.draws.request import Request, role
from pmbayes.io.header import TOP_ROWS, above_numbers, rejoined, split
from pmbayes.io.table import InputTable, Row

_BLANK = ' \t\r\n,;"'
_FEWEST_ROWS, _TOP_CHARACTERS = 10, 1_000_000  # of very long rows, a few show the header


class Text:
    """A file with `length` rows under its `header`.

    Each of `comments` comes with the number of rows above it, which is negative above the
    header. `cut` says that the last row has no line ending.
    """

    def __init__(self, path: Path, request: Request) -> None:
        self._path, self._request = path, request
        comments: list[tuple[int, str]] = []
        top: list[str] = []
        count, size, line = 0, 0, "\n"
        for _, line in self._lines():
            if line[0] == "#":
                comments.append((count, line.strip()))
                continue
            count += 1
            if count <= TOP_ROWS and (count <= _FEWEST_ROWS or size < _TOP_CHARACTERS):
                top.append(line)
                size += len(line)
        expected = request.expected
        self.header = above_numbers(
            top, comments, expected, lambda name: fold(name) in expected or role(name)
        )
        self.length = count - self.header.start
        self.comments = [(above - self.header.start, comment) for above, comment in comments]
        self.cut = line[0] != "#" and not line.endswith("\n")

    def table(self, start: int, stop: int) -> InputTable:
        """The rows from `start` to `stop`."""
        if stop <= start:
            raise self._request.error("no draws in the file")
        table = InputTable.of_rows(self._request.name, self.header.names, self._rows(start, stop))
        table.length, table.point_is_decimal = stop - start, self.header.point_is_decimal
        return table

    def _lines(self) -> Iterator[tuple[int, str]]:
        with suffixes.unpacked(self._path) as content, TextIOWrapper(content, "utf-8-sig") as file:
            yield from (item for item in enumerate(file, 1) if item[1].lstrip(_BLANK))

    def _rows(self, start: int, stop: int) -> Iterator[tuple[int, Row]]:
        """Lines are split here, since `pandas.read_csv` would fill a short row in silence."""
        above, width, separator = self.header.start, len(self.header.names), self.header.separator
        lines = (item for item in self._lines() if item[1][0] != "#")
        for row, line in islice(lines, above + start, above + stop):
            cells = split(line.strip(" \n"), separator)
            yield row, cells if len(cells) == width else self._fitted_to_header(row, cells)

    def _fitted_to_header(self, row: int, cells: list[str]) -> Row:
        names, least = self.header.names, self.header.width
        cells = rejoined(cells, self.header.separator)
        if len(cells) < least:
            problem = f"only {len(cells)} of {least} cells; is the file cut short?"
            raise self._request.error(problem, row)
        if any(map(str.strip, cells[len(names) :])):
            above = "names in the header" if any(names) else "in the other rows"
            raise self._request.error(
                f"{len(cells)} cells, but {len(names)} {above}; give each column one name, and "
                "each row one cell a column",
                row,
            )
        return (cells + [""] * len(names))[: len(names)]
