"""Counts a log's distinct rows. A batch that holds no new one is counted at once."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from operator import itemgetter
from typing import Any

import numpy as np

from pmbayes.base.arrays import Ints
from pmbayes.io.batches import Batch, Coded
from pmbayes.io.delimited import DelimitedRows
from pmbayes.io.table import Row
from pmbayes.monitoring.logs.rows import first_rows, group_ids

OnBatch = Callable[[Coded, Batch], None]
_BATCH = 5_000  # rows that are handed on at once, which is several times as fast as one by one
# Characters in a look ahead. The first is short, as one that finds a new row is wasted.
_FIRST_LOOK, _LONGEST_LOOK = 2**17, 2**21


@dataclass(eq=False, slots=True)
class Entry:
    """A distinct row as it was parsed, and how often it has occurred."""

    parsed: Any
    times: int = 0


class Tally:
    """Rows of `width` cells, which are the same row if they agree in the cells at `indices`.

    `on_batch` is called with many parsed rows, and with all their cells.

    Attributes
    ----------
    key : from a row's cells to those that tell it apart
    known : the entry for each key
    """

    def __init__(self, indices: Sequence[int], width: int, on_batch: OnBatch | None) -> None:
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
            self._on_batch(Coded.of(self._parsed), Batch(self._cells, self._width))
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
        characters = _FIRST_LOOK
        while batch := text.peek(characters, self._width):
            columns = [batch.coded(k) for k in self._indices]
            kinds = _in_order_of_appearance(group_ids(*(column.codes for column in columns)))
            keys = [tuple(x.values[x.codes[row]] for x in columns) for row in first_rows(kinds)]
            if not all(key in self.known for key in keys):
                return
            text.skip(len(kinds))
            characters = min(2 * characters, _LONGEST_LOOK)
            entries = [self.known[key] for key in keys]
            for entry, times in zip(entries, np.bincount(kinds).tolist(), strict=True):
                entry.times += times
            if self._on_batch:
                self._on_batch(Coded([entry.parsed for entry in entries], kinds), batch)


def _in_order_of_appearance(ids: Ints) -> Ints:
    return np.argsort(np.argsort(first_rows(ids)))[ids]
