"""Counts a log's distinct rows. A batch that holds no new one is counted at once."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from operator import attrgetter, itemgetter
from typing import Any, cast

from pmbayes.io.delimited import DelimitedRows
from pmbayes.io.table import Row

_BATCH = 5_000  # rows that are handed on at once, which is several times as fast as one by one


@dataclass(eq=False, slots=True)
class Entry:
    """A distinct row as it was parsed, and how often it has occurred."""

    parsed: Any
    times: int = 0


class Tally:
    """Rows of `width` cells, which are the same row if they agree in the cells at `indices`.

    `on_batch` is called with many parsed rows, and all their cells in one flat list.

    Attributes
    ----------
    key : from a row's cells to those that tell it apart
    known : the entry for each key
    """

    def __init__(
        self, indices: Sequence[int], width: int, on_batch: Callable[[list[Any], Row], None] | None
    ) -> None:
        self._indices, self._width, self._on_batch = indices, width, on_batch
        self.key: Callable[[Row], tuple[Any, ...]] = (
            itemgetter(*indices) if len(indices) > 1 else lambda cells: (cells[indices[0]],)
        )
        self.known: dict[tuple[Any, ...], Entry] = {}
        self._parsed: list[Any] = []
        self._cells: list[object] = []

    def add(self, entry: Entry, cells: Row) -> None:
        """Count one row."""
        entry.times += 1
        if self._on_batch:
            self._parsed.append(entry.parsed)
            self._cells += cells
            if len(self._parsed) == _BATCH:
                self.hand_on()

    def hand_on(self) -> None:
        """Call `on_batch` with the rows that it has not had."""
        if self._on_batch and self._parsed:
            self._on_batch(self._parsed, self._cells)
        self._parsed, self._cells = [], []

    def emptied(self) -> list[tuple[Any, int]]:
        """Each parsed row with its count. They are then forgotten."""
        counts = [(entry.parsed, entry.times) for entry in self.known.values()]
        self.known.clear()
        return counts

    def unfamiliar(
        self, rows: Iterator[tuple[Any, Row]], text: DelimitedRows | None
    ) -> Iterator[tuple[Any, Row]]:
        """The `rows` that the caller must `add`. Whole batches of `text` are added here."""
        for first in rows:
            rest, known_before = _BATCH - len(self._parsed) - 1, len(self.known)
            yield first
            yield from islice(rows, rest)
            # While new rows keep coming, a look ahead would only read each batch twice.
            if text and not self._parsed and len(self.known) == known_before:
                self._add_known_batches(text)

    def _add_known_batches(self, text: DelimitedRows) -> None:
        while cells := text.peek(_BATCH, self._width):
            keys = zip(*(cells[k :: self._width] for k in self._indices), strict=True)
            entries = cast(list[Entry], list(map(self.known.get, keys)))
            if None in (counts := Counter(entries)):
                return
            text.skip()
            for entry, times in counts.items():
                entry.times += times
            if self._on_batch:
                self._on_batch(list(map(attrgetter("parsed"), entries)), cells)
