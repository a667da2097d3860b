"""The rows of delimited text: one at a time, or where that gives the same, many at once."""

import _csv
import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import TextIO

from pmbayes.io.batches import ArrowBatch, Batch


class DelimitedRows:
    """Iterates over the rows of `top` and then of `file`, each with its number from `first` on.

    Parsing is strict, or an unclosed quote would swallow rows: it raises `csv.Error`, about the row
    after `number`. `on_quoted_line` gets a row's number and each further line of a quoted cell.
    """

    def __init__(
        self,
        top: str,
        file: TextIO,
        separator: str,
        first: int,
        on_quoted_line: Callable[[int, str], None],
    ) -> None:
        # The unread text stands in these three, in this order.
        self._peeked, self._ahead, self._file = top, io.StringIO(), file
        self._separator, self.number = separator, first - 1
        self._on_quoted_line = on_quoted_line

    def __iter__(self) -> Iterator[tuple[int, list[str]]]:
        reader, lines_read = self._reader(self._trimmed_lines()), 0
        for cells in reader:
            self.number += 1
            lines_read += 1
            if reader.line_num > lines_read:
                lines_read = reader.line_num
                for line in (line for cell in cells for line in cell.splitlines()[1:]):
                    self._on_quoted_line(self.number, line)
            yield self.number, cells

    def peek(self, characters: int, width: int) -> Batch | None:
        """The rows in about so many more `characters`, which stay unread until `skip`.

        It is None unless each of them is one line of `width` cells.
        """
        self._peeked = self._peeked or _whole_lines(self._ahead, characters)
        self._peeked = self._peeked or _whole_lines(self._file, characters)
        text, separator = self._peeked, self._separator
        # Any error is reported with its row, when that is read.
        has_padding = " " in text and any(f"{x} " in text for x in f"{separator}\r\n")
        if text and not has_padding and text[0] not in " \ufeff":
            with suppress(ValueError):
                return ArrowBatch(text.encode(), separator, width)
        with suppress(csv.Error):
            lines = list(io.StringIO(text, newline=""))
            rows = [] if '" ' in text else list(self._reader(lines))
            if len(rows) == len(lines) and set(map(len, rows)) == {width}:
                return Batch(list(chain.from_iterable(rows)), width)
        return None

    def skip(self, rows: int) -> None:
        """Pass over what `peek` gave, which is so many `rows`."""
        self.number, self._peeked = self.number + rows, ""

    def _reader(self, lines: Iterable[str]) -> "_csv.Reader":
        return csv.reader(lines, delimiter=self._separator, skipinitialspace=True, strict=True)

    def _trimmed_lines(self) -> Iterator[str]:
        """The lines that are left, without the spaces after a closing quote."""
        spaces = re.compile(f'(?<=") +(?=[{self._separator}\\r\\n]|$)')
        for line in iter(self._next_line, ""):
            yield spaces.sub("", line) if '" ' in line else line

    def _next_line(self) -> str:
        if self._peeked:
            unread, self._peeked = self._peeked + self._ahead.read(), ""
            self._ahead = io.StringIO(unread, newline="")
        return self._ahead.readline() or self._file.readline()


def _whole_lines(file: TextIO, characters: int) -> str:
    return file.read(characters) + file.readline()
