"""A text file of draws: its comments, and its other lines as a table."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from pmbayes.io.draws import layout
from pmbayes.io.draws.request import Request
from pmbayes.io.draws.table import BATCH_CELLS, Batches, Table

_BLANK = ' \t\r\n,;"'
_TOP_LINES, _TOP_CHARACTERS = 100, 1_000_000


@dataclass(frozen=True)
class Text:
    """A file with `length` rows under its header.

    Each of `comments` comes with the number of rows above it, which is negative above the
    header. `cut` says that the last row has no line ending.
    """

    path: Path
    request: Request
    layout: layout.Layout
    length: int
    comments: list[tuple[int, str]]
    cut: bool

    def table(self, start: int = 0, stop: int | None = None) -> Table:
        """The rows from `start` to `stop`."""
        end = self.length if stop is None else stop
        header, separator, least = self.layout.header, self.layout.separator, self.layout.width

        def mended(row: int, cells: list[str]) -> list[str]:
            cells = layout.rejoined(cells, separator)
            if len(cells) < least:
                raise self.request.error(
                    f"only {len(cells)} of {least} cells; is the file cut short?", row
                )
            if any(map(str.strip, cells[len(header) :])):
                above = "names in the header" if any(header) else "in the other rows"
                raise self.request.error(
                    f"{len(cells)} cells, but {len(header)} {above}; give each column one name, "
                    "and each row one cell a column",
                    row,
                )
            return (cells + [""] * len(header))[: len(header)]

        def batches(places: list[int], step: int = 0) -> Batches:
            lines = (item for item in _lines(self.path) if item[1][0] != "#")
            lines_left = islice(lines, self.layout.start + start, self.layout.start + end)
            while batch := list(islice(lines_left, step or BATCH_CELLS // len(header) + 1)):
                flat: list[str] = []
                for row, line in batch:
                    cells = layout.split(line, separator)
                    flat += cells if len(cells) == len(header) else mended(row, cells)
                block = np.array(flat, dtype=object).reshape(len(batch), -1)
                yield np.array([row for row, _ in batch]), block[:, places]

        if end <= start:
            raise self.request.error("no draws in the file")
        top = next(batches([*range(len(header))], min(100, BATCH_CELLS // len(header) + 2)))[1]
        return Table(header, end - start, top, batches, self.layout.decimal_comma)


def scan(path: Path, request: Request) -> Text:
    """Count the rows, and find the layout from the first few."""
    comments: list[tuple[int, str]] = []
    top: list[str] = []
    count, size, line = 0, 0, "\n"
    for _, line in _lines(path):
        if line[0] == "#":
            comments.append((count, line.strip()))
            continue
        count += 1
        if count <= _TOP_LINES and (count <= 10 or size < _TOP_CHARACTERS):
            top.append(line)
            size += len(line)
    found = layout.find(top, comments, request)
    comments = [(above - found.start, comment) for above, comment in comments]
    cut = line[0] != "#" and not line.endswith("\n")
    return Text(path, request, found, count - found.start, comments, cut)


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    with path.open(encoding="utf-8-sig") as file:
        yield from (item for item in enumerate(file, 1) if item[1].lstrip(_BLANK))
