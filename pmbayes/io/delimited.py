"""The rows of delimited text: one at a time, or where that gives the same, many at once."""

import _csv
import csv
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice, repeat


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

    def peek(self, count: int, width: int) -> list[str]:
        """The cells of up to `count` more rows, in one flat list. They stay unread until `skip`.

        It is empty unless each of them is one line of `width` cells.
        """
        if self._peeked:
            return []
        self._peeked.extend(lines := list(islice(self._lines, count)))
        text, separator = "".join(lines).replace("\r\n", "\n"), self._separator
        if not text.endswith("\n") or "\r" in text or '" ' in text:
            return []
        flat = text[:-1].replace("\n", separator)
        if '"' not in flat and f"{separator} " not in flat and flat[:1] != " ":
            is_even = set(map(str.count, lines, repeat(separator))) == {width - 1}
            return flat.split(separator) if is_even else []
        try:
            rows = list(self._reader(lines))
        except csv.Error:  # it is reported with its row, when that is read
            return []
        is_even = len(rows) == len(lines) and set(map(len, rows)) == {width}
        return list(chain.from_iterable(rows)) if is_even else []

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
