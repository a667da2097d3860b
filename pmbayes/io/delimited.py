"""The rows of delimited text: one at a time, or where that gives the same, many at once."""

import _csv
import csv
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

from pmbayes.io.batches import ArrowBatch, Batch


class DelimitedRows:
    """Iterates over rows, each with its number. The first has the number `first`.

    Parsing is strict, or an unclosed quote would swallow rows: it raises `csv.Error`, about the row
    after `number`. `on_quoted_line` gets a row's number and each further line of a quoted cell.
    """

    def __init__(
        self,
        lines: Iterable[str],
        separator: str,
        first: int,
        on_quoted_line: Callable[[int, str], None],
    ) -> None:
        self._lines, self._separator, self.number = iter(lines), separator, first - 1
        self._peeked: deque[str] = deque()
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

    def peek(self, count: int, width: int) -> Batch | None:
        """Up to `count` more rows, which stay unread until `skip`.

        It is None unless each of them is one line of `width` cells.
        """
        if self._peeked:
            return None
        self._peeked.extend(lines := list(islice(self._lines, count)))
        text, separator = "".join(lines), self._separator
        # Any error is reported with its row, when that is read.
        with suppress(ValueError, csv.Error):
            has_padding = " " in text and any(f"{x} " in f"\n{text}" for x in f"{separator}\r\n")
            if text and not has_padding and '"' not in text and text[0] != "\ufeff":
                return ArrowBatch(text.encode(), separator, width)
            rows = [] if '" ' in text else list(self._reader(lines))
            if len(rows) == len(lines) and set(map(len, rows)) == {width}:
                return Batch(list(chain.from_iterable(rows)), width)
        return None

    def skip(self) -> None:
        """Pass over the rows that `peek` gave."""
        self.number += len(self._peeked)
        self._peeked.clear()

    def _reader(self, lines: Iterable[str]) -> "_csv.Reader":
        return csv.reader(lines, delimiter=self._separator, skipinitialspace=True, strict=True)

    def _trimmed_lines(self) -> Iterator[str]:
        """The lines that are left, without the spaces after a closing quote."""
        spaces = re.compile(f'(?<=") +(?=[{self._separator}\\r\\n]|$)')
        for line in iter(self._next_line, None):
            yield spaces.sub("", line) if '" ' in line else line

    def _next_line(self) -> str | None:
        return self._peeked.popleft() if self._peeked else next(self._lines, None)
