"""The distinct rows of a price log: each is an answer, with a value in every other column."""

import math
import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

import numpy as np

from pmbayes.base import limits
from pmbayes.base.arrays import Bools, Floats, Ints
from pmbayes.base.errors import InputError
from pmbayes.base.names import fold, label, real
from pmbayes.io.batches import Batch, Coded, Known
from pmbayes.monitoring.logs import hints
from pmbayes.monitoring.logs.intervals import Answer, bin_means, moved

_DAY_AND_HOUR = re.compile(r"(.*\d)(?:[T, _]+| at )\d\d?")
_UNIX_TIME = re.compile(r"(1\d{9})(\d{3})*(\.\d+)?")  # 2001 to 2033, in seconds or finer
_DAY = 86_400  # seconds
_NOBODY = ("", "-", "?", "na", "n/a", "nan", "none", "null", "guest", "anonymous", "unknown")
NOBODY = {spell(word) for word in _NOBODY for spell in (str.lower, str.upper, str.title)}
_CONTINUOUS = 200  # different numbers among the first rows, past which they are measurements
_CELLS = 8_000_000  # distinct rows times columns that are kept in memory: 64 MB
_DISTINCT = 100_000  # with each so many distinct answers, binned prices lose a digit


@dataclass(frozen=True, eq=False, slots=True)
class ParsedRow:
    """A row's answers, each with its number of people. It is hashed by identity, for speed."""

    answers: tuple[tuple[Answer, int], ...]
    prices: tuple[float, ...]
    skipped: int


def value_of(cell: object) -> str:
    """The value that a cell is grouped under. That of a timestamp is its day."""
    hour, colon, _ = (text := cell if isinstance(cell, str) else label(cell)).partition(":")
    return (colon and _day(hour)) or _value(text)


@lru_cache(limits.GROUPS)
def _day(hour: str) -> str:
    return fold(stamp[1]) if (stamp := _DAY_AND_HOUR.fullmatch(hour)) else ""


@lru_cache(limits.GROUPS)
def _value(cell: str) -> str:
    stamp = _UNIX_TIME.fullmatch(cell)
    return str(np.datetime64(int(stamp[1]) // _DAY, "D")) if stamp else fold(cell).removesuffix(".")


def hour_of(cell: object) -> str:
    """The value of a timestamp in a log of one day."""
    text = str(cell).lower()
    return text.partition(":")[0] + (" pm" if "pm" in text else "")


def whole_part_of(cell: object) -> str:
    """The value of a time that is written as a number of days, as spreadsheets keep it."""
    return re.split("[.,]", label(cell))[0]


def magnitude_of(cell: object) -> str:
    """The value of a measurement, such as an income: its first two figures."""
    value = real(cell)
    return "" if value is None else _without_exponent(f"{value:.2g}")


@lru_cache(limits.GROUPS)
def _without_exponent(number: str) -> str:
    """A number without an exponent, whose letter would pass for a word."""
    return label(float(number))


def spelling_of(cell: object) -> str:
    """The value of a cell that is not grouped with others, such as an id or a weight."""
    return cell.strip() if isinstance(cell, str) else label(cell)


@dataclass(eq=False)
class Column:
    """A column that is no part of the layout. Its values are numbered as they first appear."""

    header: str
    index: int
    role: str  # what a flag said that it holds; empty if none did
    key: Callable[[object], str]  # from a cell to the value that it is grouped under
    max_values: int
    values: dict[str, int] = field(default_factory=dict)
    cells: list[object] = field(default_factory=list)  # the first cell with each value

    def choose_grouping(self, cells: Sequence[object]) -> None:
        """Round a column whose first `cells` are numbers that seldom repeat, but for ids."""
        texts = dict.fromkeys(map(label, cells))
        if self.key is not value_of or len(texts) <= _CONTINUOUS:
            return
        numbers = np.array([real(text) for text in texts if text], float)
        if np.isnan(numbers).mean() > 0.1 or _UNIX_TIME.fullmatch(max(texts)):
            return
        whole = not np.nansum(numbers % 1)
        if hints.is_period(self.header, ()):
            self.key = whole_part_of
        elif not whole or (len(texts) > self.max_values and (np.diff(numbers) < 0).any()):
            self.key = magnitude_of

    def encode(self, batch: Batch) -> Ints:
        """The code of each row's value."""
        cells = self._up_to_the_hour(batch) or batch.coded(self.index)
        codes = [self.values.setdefault(self.key(cell), len(self.values)) for cell in cells.values]
        if len(self.values) > len(self.cells):
            for code, row in zip(codes, first_rows(cells.codes).tolist(), strict=True):
                if code == len(self.cells):
                    self.cells.append(batch.cell(row, self.index))
        return np.array(codes, np.int64)[cells.codes]

    def _up_to_the_hour(self, batch: Batch) -> Coded | None:
        """Timestamps without their minutes, which leaves the same values and far fewer cells."""
        first = batch.cell(0, self.index)
        if self.key is not value_of or not isinstance(first, str) or ":" not in first:
            return None
        colon = first.index(":")
        hours = batch.beginnings(self.index, colon + 1)
        if hours and all(x.find(":") == colon and _day(x[:-1]) for x in hours.values):
            return hours
        return None

    def name(self, code: int) -> str:
        """A value as the log first spelled it."""
        return label(self.cells[code])


def group_ids(first: Ints, *others: Ints) -> Ints:
    """An id from 0 up for each combination of values that occurs, as pandas' `ngroup` gives."""
    codes, size = first, int(first.max(initial=0)) + 1
    for other in others:
        width = int(other.max(initial=0)) + 1
        if size * width >= 2**62:
            codes = group_ids(codes)
            size = int(codes.max()) + 1
        codes, size = codes * width + other, size * width
    if size > 8 * len(codes):
        return np.unique(codes, return_inverse=True)[1]
    return (np.cumsum(np.bincount(codes, minlength=size) > 0) - 1)[codes]


def first_rows(codes: Ints) -> Ints:
    """The index at which each id from `group_ids` first occurs."""
    found = np.full(codes.max(initial=-1) + 1, len(codes))
    np.minimum.at(found, codes, np.arange(len(codes)))
    return found


@dataclass(frozen=True, eq=False)
class Rows:
    """The distinct rows of a log. Each array has an entry for each, in order of first appearance.

    Attributes
    ----------
    answers, answer : the distinct answers, and the index of each row's answer among them
    people, repeats : how many people the row stands for, and how often it occurs in the log
    codes : for each column, the code of the row's value
    prices : all prices in the log, in order
    """

    answers: Sequence[Answer]
    answer: Ints
    people: Floats
    repeats: Floats
    codes: dict[Column, Ints]
    prices: tuple[float, ...]

    @cached_property
    def price(self) -> Ints:
        """The index of the first price offered. It is 0 in a layout that has no offers."""
        position = {price: k for k, price in enumerate(self.prices)}
        indices = [0 if answer.first is None else position[answer.first] for answer in self.answers]
        return np.array(indices, np.int64)[self.answer]

    @cached_property
    def sold(self) -> Ints:
        """1 where the first offer sold, and otherwise 0."""
        return np.array([answer.sold for answer in self.answers], np.int64)[self.answer]

    @property
    def has_offers(self) -> bool:
        """Whether the log says which prices were offered."""
        return self.answers[0].first is not None

    def take(self, kept: Bools | Ints) -> "Rows":
        """The rows that are `kept`, on the same prices."""
        used, answer = np.unique(self.answer[kept], return_inverse=True)
        codes = {column: codes[kept] for column, codes in self.codes.items()}
        answers = [self.answers[k] for k in used]
        return Rows(answers, answer, self.people[kept], self.repeats[kept], codes, self.prices)

    def with_own_prices(self) -> "Rows":
        """The same rows, as a log of only the prices that their answers name."""
        named = {
            x for answer in self.answers for x in (*answer.ends, answer.first) if x is not None
        }
        return replace(self, prices=tuple(sorted(named)))

    def without(self, columns: Iterable[Column]) -> "Rows":
        """The distinct rows that remain when these columns are dropped."""
        dropped = set(columns)
        codes = {column: codes for column, codes in self.codes.items() if column not in dropped}
        ids = group_ids(self.answer, *codes.values())
        order = np.sort(first_rows(ids))
        people, repeats = (np.bincount(ids, x)[ids[order]] for x in (self.people, self.repeats))
        codes = {column: entries[order] for column, entries in codes.items()}
        return Rows(self.answers, self.answer[order], people, repeats, codes, self.prices)

    def in_bins(self, bins: int) -> tuple["Rows", float]:
        """The rows on at most `bins` prices, and the most by which a price moved.

        Stated amounts become the gaps that they lie in.
        """
        new_prices = dict(zip(self.prices, self.prices, strict=True))
        if len(self.prices) > bins:
            counts = np.bincount(self.answer, self.people, len(self.answers))
            new_prices = bin_means(
                self.prices, zip(self.answers, counts.tolist(), strict=True), bins
            )
        index: dict[Answer, int] = {}
        codes = [index.setdefault(new, len(index)) for new in moved(self.answers, new_prices)]
        answer, prices = np.array(codes, np.int64)[self.answer], sorted(set(new_prices.values()))
        furthest = max(abs(after - before) for before, after in new_prices.items())
        return replace(self, answers=list(index), answer=answer, prices=tuple(prices)), furthest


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
            hour, colon, _ = label(entries[0]).partition(":")
            if colon and _day(hour) and not column.role:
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
