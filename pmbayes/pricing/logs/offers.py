"""A price log in any layout, as counts of the intervals in which valuations lie."""

import math
import re
from collections.abc import Mapping
from typing import Any

from pmbayes import limits
from pmbayes.errors import InputError, prefixed
from pmbayes.io.table import Row, open_table
from pmbayes.names import currency, fold, label, number, yes_or_no
from pmbayes.pricing.logs import layouts
from pmbayes.pricing.logs.groups import Groups, Meaning
from pmbayes.pricing.logs.intervals import Answer, Answers, Group
from pmbayes.pricing.logs.log import Log
from pmbayes.pricing.logs.unread import is_unanswered, names_a_currency

_NO_BOUND = re.compile(r"|\.|na|n/a|nan|[+-]?(inf|infinity|∞)")
_PAIRS = re.compile(r"(y(?:es)?|no?|1|0)\W*(y(?:es)?|no?|1|0)")
_SAMPLED = 100  # rows of totals, in which sales are checked for being revenue
_DISTINCT = 100_000  # kinds of answer, past which prices that go into bins lose a figure


def read_offers(
    source: Any,
    columns: Mapping[str, str] | None,
    sheet: str | None,
    encoding: str | None,
    *,
    skip: bool,
    binned: bool,
) -> Answers:
    """Unless the prices are to be `binned`, too many of them are refused as soon as that shows."""
    headers = layouts.Headers(columns, prices=True)
    with open_table(source, headers.fits, headers.wanted, sheet, encoding) as table:
        log = Log(table, headers)
        reader, people, stacked = _Reader(log, skip), _People(), "id" in log.columns
        answers = Answers("stacked" if stacked else log.layout.name)
        named = {log.columns[role]: log.header(role) for role in log.named & {"by", "within"}}
        watched = log.unread.others | named
        if "within" in log.columns:
            if log.layout in (layouts.INTERVALS, layouts.STATED):
                raise InputError("--within compares the prices offered, and this layout has none")
            answers.within = log.header("within")
        groups = Groups(watched, binned=binned)

        def add_stacked(cells: Row, row: Meaning) -> None:
            if people.add(cells[log.columns["id"]], row):
                groups.add(cells, row)

        each = add_stacked if stacked else groups.add if watched else None
        figures, binary = 6, True
        for row, times in log.tally(reader.row, each):
            answers.skipped += row.skipped * times
            binary = binary and bool(row.answers) and row.answers[0][1] <= 1
            answers.prices.update(row.prices)
            for answer, count in () if stacked else row.answers:
                answers.counts[answer] += count * times
            if not binned and len(answers.prices) > limits.ACTIONS:
                raise InputError(
                    f"{table.name} is over the limit of {limits.ACTIONS:,} distinct prices; "
                    "group them with --bins"
                )
            if len(answers.counts) > _DISTINCT and binned and figures > 1:
                answers.move({price: float(f"{price:.{figures}g}") for price in answers.prices})
                figures -= len(answers.counts) > _DISTINCT / 2
    for answer, count in people.held.values():
        answers.counts[answer] += count
    if not answers.prices:
        raise InputError(f"{table.name}: no offers below the header, so there are no prices")
    if log.layout is layouts.VISITORS and binary:
        _check_totals(log, len(answers.prices))
    answers.stated = all(answer.low == answer.high for answer in answers.counts)
    if len(reader.values["within"]) == 1:
        raise InputError(f'--within: "{answers.within}" has only one value, or one day')
    groups.count()
    with prefixed(table.name):
        converted = names_a_currency(log.header(log.layout.roles[0]))
        signs = set[str]().union(*reader.signs.values())
        answers.currencies_differ = (not converted and groups.currencies_differ()) or len(signs) > 1
    answers.notes = log.notes() + reader.notes(answers)
    counted = [k for role, k in log.columns.items() if role in layouts.COUNTED]
    answers.notes += groups.warnings(
        max(counted, default=math.inf), by_segment=answers.currencies_differ
    )
    return answers


def _check_totals(log: Log, prices: int) -> None:
    """A `bought` of 1 and 0, once each at a price, may just as well be yes and no with counts."""
    sold, total = log.header("conversions"), log.header("visitors")
    paired = log.rows_are_distinct and log.rows_read <= 2 * prices < 2 * log.rows_read
    guessed = fold(sold) == "bought" and not log.named & {"conversions", "visitors"}
    if guessed and (paired or "count" in log.columns):
        raise InputError(
            f'{log.table.name} has two readings: "{sold}" may count the sales among "{total}" '
            "(name --conversions-column), or mean yes and no (name --bought-column and "
            "--count-column)"
        )


class _Reader:
    def __init__(self, log: Log, skip: bool) -> None:
        self._log, self._skip = log, skip
        self.signs: dict[str, set[str]] = {}  # of currencies, in each segment
        self.values: dict[str, dict[str, str]] = {"by": {}, "within": {}}  # as first spelled
        # Whether "count" is the row's own total; not known until a row has shown it.
        self._sums: bool | None = False if "count" in log.named else None
        self._ones = log.layout is layouts.OFFERS  # whether every answer is a number
        self._per_price: list[float] = []  # the first rows' sales over their prices

    def notes(self, answers: Answers) -> list[str]:
        """Where the rows as a whole suggest another reading."""
        log, name = self._log, self._log.table.name
        multiples = len(self._per_price) > 1 and all(x == round(x) for x in self._per_price)
        guessed = "conversions" not in log.named
        if multiples and guessed and fold(log.header("conversions")) == "sales":
            return [
                f'In {name}, "{log.header("conversions")}" was read as a count, but is always a '
                "multiple of the price. If it is revenue, name the count with --conversions-column."
            ]
        if self._ones and "count" in log.columns and 1 < len(answers.prices) == len(answers.counts):
            sold, count = log.header("feedback"), log.header("count")
            return [
                f'In {name}, each price has one row, whose "{sold}" was read as yes or no. If it '
                f'counts the sales among "{count}", name --conversions-column and '
                "--visitors-column."
            ]
        return []

    def row(self, cells: dict[str, Any]) -> Meaning:
        segment = self._value(cells, "by", limits.SEGMENTS)
        group = Group(segment, self._value(cells, "within", limits.GROUPS))
        count = self._log.count(cells)
        if self._log.layout is layouts.STATED:
            return self._stated(cells, "wtp", group, count)
        if self._log.layout.name == "totals":
            return self._totals(cells, group, count)
        if self._log.layout is layouts.INTERVALS:
            return self._interval(cells, group, count)
        asked = self._asked(cells)
        given = [(self._price(cells, role), said) for role, said in asked if said is not None]
        answers = ((Answer.to(given, group), count),) if given else ()
        return Meaning(
            answers, tuple(price for price, _ in given), (len(asked) - len(given)) * count
        )

    def _value(self, cells: dict[str, Any], role: str, most: int) -> str:
        """The row's value in the column `by` or `within`, whatever its letter case."""
        if role not in cells:
            return ""
        text = label(self._log.filled(cells, role) if role == "by" else cells[role])
        value = self.values[role].setdefault(fold(text), text)
        if len(self.values[role]) > most:
            raise InputError(
                f'"{self._log.header(role)}" is over the limit of {most:,} values for --{role}'
            )
        return value

    def _stated(self, cells: dict[str, Any], role: str, group: Group, count: int) -> Meaning:
        if is_unanswered(cells[role]):
            self._unanswered(cells, role, "is not an amount")
            return Meaning((), (), count)
        amount = self._price(cells, role) or -math.inf  # 0 is under every price, and is none
        answer = Answer(amount, amount, None, False, group)
        return Meaning(((answer, count),), answer.ends, 0)

    def _interval(self, cells: dict[str, Any], group: Group, count: int) -> Meaning:
        if is_unanswered(cells["lower"]) and is_unanswered(cells["upper"]):
            self._unanswered(cells, "lower", "is not a bound")
            return Meaning((), (), count)
        low, high = self._bound(cells, "lower"), self._bound(cells, "upper")
        if low is not None and low == high:
            return self._stated(cells, "lower", group, count)
        answer = Answer(low or -math.inf, math.inf if high is None else high, None, False, group)
        if answer.low >= answer.high:
            raise InputError(f"the lower bound, {answer.low:g}, is not under the upper, {high:g}")
        return Meaning(((answer, count),), answer.ends, 0)

    def _totals(self, cells: dict[str, Any], group: Group, count: int) -> Meaning:
        log, price = self._log, self._price(cells, "action")
        if log.layout is layouts.YES_NO:
            sales, refusals = log.count(cells, "yes"), log.count(cells, "no")
        else:
            sales, visitors = log.count(cells, "conversions"), log.count(cells, "visitors")
            if (refusals := visitors - sales) < 0:
                raise InputError(
                    f'more sales than visitors: {sales:,} "{log.header("conversions")}" of '
                    f'{visitors:,} "{log.header("visitors")}"'
                )
            if sales and price > 1 and len(self._per_price) < _SAMPLED:
                self._per_price.append(round(sales / price, 6))
        times = self._times(count, sales + refusals)
        yes, no = (Answer.to([(price, sold)], group) for sold in (True, False))
        return Meaning(((yes, sales * times), (no, refusals * times)), (price,), 0)

    def _times(self, count: int, total: int) -> int:
        """How often a row of totals stands. A count that is its total says nothing more."""
        if self._sums is None and max(count, total) > 1:
            self._sums = count == total
        if self._sums and count != total:
            raise InputError(
                f'"{self._log.header("count")}" was the total of each row until this one. If it '
                "says how many times a row happened, name it with --count-column"
            )
        return 1 if self._sums else count

    def _asked(self, cells: dict[str, Any]) -> list[tuple[str, bool | None]]:
        """The column of each price that was asked, and the answer."""
        if self._log.layout is layouts.OFFERS:
            return [("action", self._answer(cells, "feedback"))]
        if self._log.layout is layouts.TWO_BIDS:
            first = [("bid1", self._answer(cells, "answer1"))]
            if all(_NO_BOUND.fullmatch(fold(label(cells[x]))) for x in ("bid2", "answer2")):
                return first  # there was no follow-up
            return [*first, ("bid2", self._answer(cells, "answer2"))]
        if pair := _PAIRS.fullmatch(fold(label(cells["answers"])).replace("_", "")):
            sold, sold_next = (word[0] in "y1" for word in pair.groups())
            return [("bid1", sold), ("bidh" if sold else "bidl", sold_next)]
        return [("bid1", self._unanswered(cells, "answers", "is not yy, yn, ny or nn"))]

    def _answer(self, cells: dict[str, Any], role: str) -> bool | None:
        if (said := yes_or_no(cells[role])) is not None:
            self._ones &= label(cells[role]).isdecimal()
            return said
        problem = "does not say whether there was a sale; write yes/no, true/false, 1/0 or bought"
        if label(cells[role]) == "2":
            problem += ". Recode 1/2 as one of those"
        if label(cells[role]).isdecimal() and self._log.layout is layouts.OFFERS:
            problem += ". For totals, name --visitors-column and --conversions-column"
        return self._unanswered(cells, role, problem)

    def _unanswered(self, cells: dict[str, Any], role: str, problem: str) -> bool | None:
        text = label(cells[role])
        if not is_unanswered(text):
            raise InputError(f'"{text}" {problem}')
        if self._skip:
            return None
        what = f'"{text}" {problem}' if text else f'the "{self._log.header(role)}" cell is empty'
        raise InputError(f"{what}. To skip such answers, use --skip-unanswered")

    def _bound(self, cells: dict[str, Any], role: str) -> float | None:
        text = fold(label(cells[role]))
        wrong_end = text.startswith("-") == (role == "upper") and ("inf" in text or "∞" in text)
        return None if _NO_BOUND.fullmatch(text) and not wrong_end else self._price(cells, role)

    def _price(self, cells: dict[str, Any], role: str) -> float:
        cell = self._log.filled(cells, role)
        value = number(cell, point_is_decimal=self._log.table.point_is_decimal)
        if value is None or not 0 <= value <= limits.LOSS:
            raise InputError(f'price "{label(cell)}" is not a number of 0 or more')
        if isinstance(cell, str) and (sign := currency(cell)):
            signs = self.signs.setdefault(fold(label(cells.get("by", ""))), set())
            signs.update(sign)
            if len(signs) > 1:
                raise InputError(
                    f"prices are in different currencies ({' and '.join(sorted(signs))}); "
                    "convert them, or use sample with --by and a column that tells them apart"
                )
        return float(f"{value:.15g}")


class _People:
    """The answers of each person in a stacked log, whose rows may stand in any order."""

    def __init__(self) -> None:
        self.held: dict[str, tuple[Answer, int]] = {}
        self._shared: dict[tuple[Answer, int], tuple[Answer, int]] = {}

    def add(self, person: object, row: Meaning) -> bool:
        """Returns whether this is the person's first answer."""
        if not (name := label(person)):
            raise InputError("the person's id is empty")
        is_first = name not in self.held
        for answer, count in row.answers:
            if name in self.held:
                before, weight = self.held[name]
                if (weight, before.group) != (count, answer.group):
                    raise InputError(f'"{name}" has a different count or segment in an earlier row')
                answer = before.narrowed(answer, f'"{name}"')
            elif len(self.held) == limits.PEOPLE:
                raise InputError(
                    f"over the limit of {limits.PEOPLE:,} people; count them by interval, in "
                    "columns lower, upper and count"
                )
            self.held[name] = self._shared.setdefault((answer, count), (answer, count))
        return is_first
