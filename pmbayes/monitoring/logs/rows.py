"""The distinct rows of a price log: each is an answer, with a value in every other column."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

import numpy as np

from pmbayes.base import limits
from pmbayes.base.arrays import Bools, Floats, Ints
from pmbayes.base.names import fold, label, real
from pmbayes.io.batches import Batch, Coded
from pmbayes.monitoring.logs import hints
from pmbayes.monitoring.logs.intervals import Answer, bin_means, moved

_DAY_AND_HOUR = re.compile(r"(.*\d)(?:[T, _]+| at )\d\d?")
_UNIX_TIME = re.compile(r"(1\d{9})(\d{3})*(\.\d+)?")  # 2001 to 2033, in seconds or finer
_DAY = 86_400  # seconds
_NOBODY = ("", "-", "?", "na", "n/a", "nan", "none", "null", "guest", "anonymous", "unknown")
NOBODY = {spell(word) for word in _NOBODY for spell in (str.lower, str.upper, str.title)}
_CONTINUOUS = 200  # different numbers among the first rows, past which they are measurements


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


def is_timestamp(cell: object) -> bool:
    """Whether a cell holds a day and a time."""
    hour, colon, _ = label(cell).partition(":")
    return bool(colon and _day(hour))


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
