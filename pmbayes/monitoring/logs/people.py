"""The rows of a log as people, where a column says who answered."""

import math
from dataclasses import replace

import numpy as np

from pmbayes.base.arrays import Floats, Ints
from pmbayes.monitoring.logs.intervals import Answer
from pmbayes.monitoring.logs.rows import NOBODY, Column, Rows, firsts, joint

_FICKLE = 0.1  # the share of returning buyers who may later refuse, if each still has one answer
_MOST_ROWS = 50  # a person on average; a column with more holds kinds of customer instead


class People:
    """Who gave each kind of row. A row with no id stands for people of its own."""

    def __init__(self, rows: Rows, column: Column) -> None:
        self._rows, self._column = rows, column
        codes = rows.codes[column]
        blanks = [column.values[word] for word in NOBODY if word in column.values]
        self._known = ~np.isin(codes, [] if column.role == "id" else blanks)
        self._person = joint(
            np.where(self._known, codes, len(column.values) + np.arange(len(codes)))
        )
        self._first = firsts(self._person)
        self._lines = np.bincount(self._person, rows.lines * self._known)
        ends = np.array([(answer.low, answer.high) for answer in rows.answers])
        self._low, self._high = ends[rows.answer].T
        self._highest_yes = self._each(np.maximum, self._low, -math.inf)
        self._lowest_no = self._each(np.minimum, self._high, math.inf)

    @property
    def repeat(self) -> bool:
        """Whether someone answered several times, and the column can be one of people at all."""
        rows, known = self._rows, np.count_nonzero(self._lines)
        return bool(self._lines.max() > 1 and rows.people @ self._known <= _MOST_ROWS * known)

    @property
    def keep_their_price(self) -> bool:
        """Whether the values look like people: many and small, and each with one price."""
        rows, returned = self._rows, self._lines > 1
        changed = np.bincount(self._person, rows.price != rows.price[self._first][self._person]) > 0
        small = np.bincount(rows.codes[self._column], rows.lines).max() < rows.lines.sum() / 10
        return bool(small and len(self._lines) >= _MOST_ROWS and changed[returned].mean() < 0.1)

    @property
    def consistent(self) -> bool:
        """Whether one valuation explains all of each person's answers."""
        return bool((self._highest_yes < self._lowest_no).all())

    @property
    def steady(self) -> bool:
        """Whether few who bought went on to refuse such a price, as separate decisions would."""
        rows, person, order = self._rows, self._person, np.arange(len(self._person))
        bought_at = self._each(np.minimum, np.where(rows.sold, order, math.inf), math.inf)
        relapse = (order > bought_at[person]) & (self._high <= self._highest_yes[person])
        buyers = (self._lines > 1) & np.isfinite(bought_at)
        return len(np.unique(person[relapse])) <= _FICKLE * int(buyers.sum())

    def stacked(self) -> Rows:
        """Each person once, with the interval that all their answers leave."""
        answer = self._rows.answer[self._first]
        low, high = (
            np.unique(x, return_inverse=True)[1] for x in (self._highest_yes, self._lowest_no)
        )
        kinds = joint(answer, low, high)
        answers = [
            self._rows.answers[answer[k]]._replace(
                low=float(self._highest_yes[k]), high=float(self._lowest_no[k])
            )
            for k in firsts(kinds)
        ]
        return self._as_rows(answers, kinds)

    def once(self) -> Rows:
        """Each person once, at the first price that they saw: a sale if they ever bought at it."""
        rows, price = self._rows, self._rows.price[self._first]
        sold = np.bincount(self._person, rows.sold * (rows.price == price[self._person])) > 0
        kinds = joint(price, sold.astype(np.int64))
        answers = [Answer.to([(rows.prices[price[k]], bool(sold[k]))]) for k in firsts(kinds)]
        return self._as_rows(answers, kinds).with_own_prices()

    def _as_rows(self, answers: list[Answer], answer: Ints) -> Rows:
        """People take their other columns from their first row."""
        first = self._rows.take(self._first)
        lines = np.where(self._known[self._first], 1.0, first.lines)
        people = first.people / first.lines * lines
        rows = replace(first, answers=answers, answer=answer, people=people, lines=lines)
        return rows.without([self._column])

    def _each(self, combine: np.ufunc, values: Floats, start: float) -> Floats:
        """The `values` of each person's rows, combined."""
        found = np.full(len(self._first), start)
        combine.at(found, self._person, values)
        return found
