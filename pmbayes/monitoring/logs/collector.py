"""Gathers the distinct rows of a price log as it is read, in bounded memory."""

import math
from collections.abc import Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from pmbayes.base import limits
from pmbayes.base.errors import InputError
from pmbayes.io.batches import Batch, Coded, Known
from pmbayes.monitoring.logs.intervals import Answer
from pmbayes.monitoring.logs.rows import (
    NOBODY,
    Column,
    ParsedRow,
    Rows,
    first_rows,
    group_ids,
    hour_of,
    is_timestamp,
)

_CELLS = 8_000_000  # distinct rows times columns that are kept in memory: 64 MB
_DISTINCT = 100_000  # with each so many distinct answers, binned prices lose a digit


class Collector:
    """Gathers `Rows` a batch at a time. It drops a column with too many values, unless named.

    A column of people is kept if someone stands twice in the first batch, or if `keep_people`.
    Otherwise it is only watched, so that a row number costs no memory.

    Attributes
    ----------
    missed_people : whether someone then came back, so that the log must be read again
    dropped_columns : those dropped because the columns together had too many combinations
    """

    def __init__(
        self, columns: Sequence[Column], people: Sequence[Column], binned: bool, keep_people: bool
    ) -> None:
        self._columns, self._binned = list(columns), binned
        self._possible_people = [] if keep_people else list(people)
        self._watched: dict[int, Known] = {}
        self._hours: dict[Column, Column] = {}
        self._answers: dict[Answer, int] = {}
        self._parts: list[Rows] = []
        self.prices: set[float] = set()
        self.missed_people = False
        self.dropped_columns: list[Column] = []

    def add(self, parsed: Coded, batch: Batch, times: Sequence[int] | None = None) -> None:
        """Add rows: the `ParsedRow` of each, and its cells. Each may occur several `times`."""
        if not self._parts:
            self._inspect_first_batch(batch)
        with ThreadPoolExecutor(1) as other_core:  # Arrow does both without Python's lock
            watching = other_core.submit(self._watch_people, batch)
            encoded = {column: column.encode(batch) for column in self._columns}
        watching.result()
        kinds = group_ids(parsed.codes, *encoded.values())
        distinct = np.sort(first_rows(kinds))
        # A row of totals gives two answers, and one that was skipped gives none.
        slots = np.array(list(map(self._slots, parsed.values))).reshape(-1, 2, 2)
        position, slot = np.nonzero(slots[parsed.codes[distinct], :, 0] >= 0)
        row = distinct[position]
        repeats = np.bincount(kinds, times)[kinds[row]].astype(float)
        answer, people = slots[parsed.codes[row], slot].T
        codes = {column: values[row] for column, values in encoded.items()}
        for column in codes:
            if len(column.values) > column.max_values:
                self._drop(column)
        self._parts.append(Rows((), answer.astype(np.int64), people * repeats, repeats, codes, ()))
        merged, *later = (len(part.answer) for part in self._parts)
        if not later or sum(later) > merged:
            self._merge()

    def rows(self) -> Rows:
        """The distinct rows among all that were added."""
        self._merge()
        optional = [day if len(day.values) == 1 else hour for day, hour in self._hours.items()]
        rows = self._parts[0].without(optional) if optional else self._parts[0]
        return replace(rows, answers=list(self._answers), prices=tuple(sorted(self.prices)))

    def _inspect_first_batch(self, batch: Batch) -> None:
        """Timestamps are also kept by the hour, for as long as the log may be of one day."""
        for column in list(self._columns):
            entries = batch.column(column.index)
            column.choose_grouping(entries)
            if is_timestamp(entries[0]) and not column.role:
                self._hours[column] = Column(column.header, column.index, "", hour_of, 25)
                self._columns.append(self._hours[column])
        for column in self._possible_people:
            if not _has_repeats(ids := batch.column(column.index)):
                self._watched[column.index] = Known(set(ids) - NOBODY)
                self._columns.remove(column)

    def _slots(self, parsed_row: ParsedRow) -> list[float]:
        """The index and the count of each of two answers; an index of -1 where there is none."""
        slots, answers, prices = [-1.0, 0.0, -1.0, 0.0], parsed_row.answers, parsed_row.prices
        if self._binned and (stage := len(self._answers) // _DISTINCT):
            figures = max(5 - stage, 1)  # there may be as many prices as rows
            new_prices = {price: float(f"{price:.{figures}g}") for price in prices}
            answers = tuple((answer.at(new_prices), count) for answer, count in answers)
            prices = tuple(new_prices.values())
        self.prices.update(prices)
        for k, (answer, count) in enumerate(answers):
            slots[2 * k : 2 * k + 2] = self._answers.setdefault(answer, len(self._answers)), count
        return slots

    def _watch_people(self, batch: Batch) -> None:
        if not self._parts:  # the ids that are watched for are this batch's own
            return
        for index, early in self._watched.items():
            if not (self.missed_people or batch.are_all_new(index, early)):
                ids = batch.column(index)
                self.missed_people = _has_repeats(ids) or not early.cells.isdisjoint(ids)

    def _drop(self, column: Column) -> None:
        if column.role:
            raise InputError(f'"{column.header}" is over the limit of {column.max_values:,} values')
        self._columns.remove(column)

    def _merge(self) -> None:
        parts, columns = self._parts, self._columns
        rows = Rows(
            (),
            np.concatenate([part.answer for part in parts]),
            np.concatenate([part.people for part in parts]),
            np.concatenate([part.repeats for part in parts]),
            {col: np.concatenate([part.codes[col] for part in parts]) for col in columns},
            (),
        ).without(())
        # A column of people, weights or costs has its own limit, which bounds the rows too.
        optional = [col for col in columns if not col.role and col.max_values == limits.GROUPS]
        most_cells = _CELLS if len(optional) == len(columns) else math.inf
        for column in sorted(optional, key=lambda col: -len(col.values)):
            if len(rows.answer) * len(columns) > most_cells:
                self.dropped_columns.append(column)
                self._drop(column)
                rows = rows.without([column])
        self._parts = [rows]


def _has_repeats(ids: Sequence[Hashable]) -> bool:
    """Whether someone stands among `ids` twice."""
    distinct = set(ids)
    if len(distinct) == len(ids):
        return False
    return len(distinct - NOBODY) < sum(person not in NOBODY for person in ids)
