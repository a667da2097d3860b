"""The rows of a log as people, where a column says who answered."""

import math
from dataclasses import replace

import numpy as np

from pmbayes.base.arrays import Floats, Ints
from pmbayes.monitoring.logs.intervals import Answer
from pmbayes.monitoring.logs.rows import NOBODY, Column, Rows, first_rows, group_ids

_RELAPSES = 0.1  # the largest share of returning buyers who may later refuse, under `few_relapse`
_MOST_ROWS = 50  # rows a person, on average; a column with more holds kinds of customer instead


class People:
    """The person behind each distinct row. A row with no id stands for people of its own."""

    def __init__(self, rows: Rows, column: Column) -> None:
        self.rows, self._column = rows, column
        codes = rows.codes[column]
        blanks = [column.values[word] for word in NOBODY if word in column.values]
        self._known = ~np.isin(codes, [] if column.role == "id" else blanks)
        self._person = group_ids(
            np.where(self._known, codes, len(column.values) + np.arange(len(codes)))
        )
        self._first = first_rows(self._person)
        self._lines = np.bincount(self._person, rows.repeats * self._known)
        ends = np.array([(answer.low, answer.high) for answer in rows.answers])
        self._low, self._high = ends[rows.answer].T
        self._highest_yes = self._per_person(np.maximum, self._low, -math.inf)
        self._lowest_no = self._per_person(np.minimum, self._high, math.inf)

    @property
    def has_returners(self) -> bool:
        """Whether someone answered several times, and the column can be one of people at all."""
        rows, known = self.rows, np.count_nonzero(self._lines)
        return bool(self._lines.max() > 1 and rows.people @ self._known <= _MOST_ROWS * known)

    @property
    def keep_their_price(self) -> bool:
        """Whether the values look like people: many and small, and each with one price."""
        rows, returned = self.rows, self._lines > 1
        changed = np.bincount(self._person, rows.price != rows.price[self._first][self._person]) > 0
        small = np.bincount(rows.codes[self._column], rows.repeats).max() < rows.repeats.sum() / 10
        return bool(small and len(self._lines) >= _MOST_ROWS and changed[returned].mean() < 0.1)

    @property
    def consistent(self) -> bool:
        """Whether one valuation explains all of each person's answers."""
        return bool((self._highest_yes < self._lowest_no).all())

    @property
    def few_relapse(self) -> bool:
        """Whether few buyers later refused the same price, as they would if each decided anew."""
        rows, person, order = self.rows, self._person, np.arange(len(self._person))
        bought_at = self._per_person(np.minimum, np.where(rows.sold, order, math.inf), math.inf)
        relapse = (order > bought_at[person]) & (self._high <= self._highest_yes[person])
        buyers = (self._lines > 1) & np.isfinite(bought_at)
        return len(np.unique(person[relapse])) <= _RELAPSES * int(buyers.sum())

    def stacked(self) -> Rows:
        """Each person once, with the interval that all their answers leave."""
        answer = self.rows.answer[self._first]
        low, high = (
            np.unique(x, return_inverse=True)[1] for x in (self._highest_yes, self._lowest_no)
        )
        kinds = group_ids(answer, low, high)
        answers = [
            self.rows.answers[answer[k]]._replace(
                low=float(self._highest_yes[k]), high=float(self._lowest_no[k])
            )
            for k in first_rows(kinds)
        ]
        return self._as_rows(answers, kinds)

    def once(self) -> Rows:
        """Each person once, at the first price that they saw: a sale if they ever bought at it."""
        rows, price = self.rows, self.rows.price[self._first]
        sold = np.bincount(self._person, rows.sold * (rows.price == price[self._person])) > 0
        kinds = group_ids(price, sold.astype(np.int64))
        answers = [Answer.to([(rows.prices[price[k]], bool(sold[k]))]) for k in first_rows(kinds)]
        return self._as_rows(answers, kinds).with_own_prices()

    def _as_rows(self, answers: list[Answer], answer: Ints) -> Rows:
        """People take their other columns from their first row."""
        first = self.rows.take(self._first)
        repeats = np.where(self._known[self._first], 1.0, first.repeats)
        people = first.people / first.repeats * repeats
        rows = replace(first, answers=answers, answer=answer, people=people, repeats=repeats)
        return rows.without([self._column])

    def _per_person(self, combine: np.ufunc, values: Floats, start: float) -> Floats:
        """The `values` of each person's rows, combined."""
        found = np.full(len(self._first), start)
        combine.at(found, self._person, values)
        return found
