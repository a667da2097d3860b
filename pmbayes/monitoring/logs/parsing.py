"""One row of a price log, in any layout, as the answers that it holds."""

import math
import re

from pmbayes.base import limits
from pmbayes.base.errors import InputError
from pmbayes.base.names import currency, fold, label, number, yes_or_no
from pmbayes.io.table import Row
from pmbayes.monitoring.logs import layouts
from pmbayes.monitoring.logs.hints import is_unanswered
from pmbayes.monitoring.logs.intervals import Answer
from pmbayes.monitoring.logs.log import Log
from pmbayes.monitoring.logs.rows import (
    ParsedRow,
    Rows,
)

_NO_BOUND = re.compile(r"|\.|na|n/a|nan|[+-]?(inf|infinity|∞)")
_PAIRS = re.compile(r"(y(?:es)?|no?|1|0)\W*(y(?:es)?|no?|1|0)")
_SAMPLED = 100  # rows of totals, in which sales are checked for being revenue


def segment_of(cell: object) -> str:
    """The segment that a cell of the column for --by names."""
    return fold(label(cell))


class RowParser:
    """Turns a row's cells, by role, into a `ParsedRow`, in whichever layout the log has."""

    def __init__(self, log: Log, skip: bool, binned: bool) -> None:
        self._log, self._skip, self._binned = log, skip, binned
        self._prices, self._segments = set[float](), set[str]()
        self.signs: dict[str, set[str]] = {}  # the currency signs seen in each segment
        # Whether "count" is the row's own total; not known until a row has shown it.
        self._count_is_total: bool | None = False if "count" in log.named else None
        self._numeric_answers = log.layout is layouts.OFFERS  # whether every answer is a number
        self._per_price: list[float] = []  # the first rows' sales over their prices

    def notes(self, rows: Rows) -> list[str]:
        """Warnings, where the rows as a whole suggest that a column was misread."""
        log, name = self._log, self._log.table.name
        multiples = len(self._per_price) > 1 and all(x == round(x) for x in self._per_price)
        guessed = "conversions" not in log.named
        if multiples and guessed and fold(log.header("conversions")) == "sales":
            return [
                f'In {name}, "{log.header("conversions")}" was read as a count, but is always a '
                "multiple of the price. If it is revenue, name the count with --conversions-column."
            ]
        if (
            self._numeric_answers
            and "count" in log.columns
            and 1 < len(rows.prices) == len(rows.answers)
        ):
            sold, count = log.header("feedback"), log.header("count")
            return [
                f'In {name}, each price has one row, whose "{sold}" was read as yes or no. If it '
                f'counts the sales among "{count}", name --conversions-column and '
                "--visitors-column."
            ]
        return []

    def row(self, cells: dict[str, object]) -> ParsedRow:
        if "by" in cells:
            self._segments.add(segment_of(self._log.filled(cells, "by")))
            if len(self._segments) > limits.SEGMENTS:
                raise InputError(
                    f'"{self._log.header("by")}" is over the limit of {limits.SEGMENTS} values '
                    "for --by"
                )
        count = self._log.count(cells)
        if self._log.layout is layouts.STATED:
            return self._stated(cells, "wtp", count)
        if self._log.layout.name == "totals":
            return self._totals(cells, count)
        if self._log.layout is layouts.INTERVALS:
            return self._interval(cells, count)
        asked = self._asked(cells)
        given = [(self._price(cells, role), bought) for role, bought in asked if bought is not None]
        answers = ((Answer.to(given), count),) if given else ()
        return ParsedRow(
            answers, tuple(price for price, _ in given), (len(asked) - len(given)) * count
        )

    def _stated(self, cells: dict[str, object], role: str, count: int) -> ParsedRow:
        if is_unanswered(cells[role]):
            self._unanswered(cells, role, "is not an amount")
            return ParsedRow((), (), count)
        amount = self._price(cells, role) or -math.inf  # 0 is under every price, and is none
        answer = Answer(amount, amount, None, False)
        return ParsedRow(((answer, count),), answer.ends, 0)

    def _interval(self, cells: dict[str, object], count: int) -> ParsedRow:
        if is_unanswered(cells["lower"]) and is_unanswered(cells["upper"]):
            self._unanswered(cells, "lower", "is not a bound")
            return ParsedRow((), (), count)
        low, high = self._bound(cells, "lower"), self._bound(cells, "upper")
        if low is not None and low == high:
            return self._stated(cells, "lower", count)
        answer = Answer(low or -math.inf, math.inf if high is None else high, None, False)
        if answer.low >= answer.high:
            raise InputError(f"the lower bound, {answer.low:g}, is not under the upper, {high:g}")
        return ParsedRow(((answer, count),), answer.ends, 0)

    def _totals(self, cells: dict[str, object], count: int) -> ParsedRow:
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
        yes, no = (Answer.to([(price, sold)]) for sold in (True, False))
        return ParsedRow(((yes, sales * times), (no, refusals * times)), (price,), 0)

    def _times(self, count: int, total: int) -> int:
        """How often a row of totals stands. A count that is its total says nothing more."""
        if self._count_is_total is None and max(count, total) > 1:
            self._count_is_total = count == total
        if self._count_is_total and count != total:
            raise InputError(
                f'"{self._log.header("count")}" was the total of each row until this one. If it '
                "says how many times a row happened, name it with --count-column"
            )
        return 1 if self._count_is_total else count

    def _asked(self, cells: dict[str, object]) -> list[tuple[str, bool | None]]:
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

    def _answer(self, cells: dict[str, object], role: str) -> bool | None:
        if (bought := yes_or_no(cells[role])) is not None:
            self._numeric_answers &= label(cells[role]).isdecimal()
            return bought
        problem = "does not say whether there was a sale; write yes/no, true/false, 1/0 or bought"
        if label(cells[role]) == "2":
            problem += ". Recode 1/2 as one of those"
        if label(cells[role]).isdecimal() and self._log.layout is layouts.OFFERS:
            problem += ". For totals, name --visitors-column and --conversions-column"
        return self._unanswered(cells, role, problem)

    def _unanswered(self, cells: dict[str, object], role: str, problem: str) -> bool | None:
        text = label(cells[role])
        if not is_unanswered(text):
            raise InputError(f'"{text}" {problem}')
        if self._skip:
            return None
        what = f'"{text}" {problem}' if text else f'the "{self._log.header(role)}" cell is empty'
        raise InputError(f"{what}. To skip such answers, use --skip-unanswered")

    def _bound(self, cells: dict[str, object], role: str) -> float | None:
        text = fold(label(cells[role]))
        wrong_end = text.startswith("-") == (role == "upper") and ("inf" in text or "∞" in text)
        return None if _NO_BOUND.fullmatch(text) and not wrong_end else self._price(cells, role)

    def _price(self, cells: dict[str, object], role: str) -> float:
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
        price = float(f"{value:.15g}")
        if not self._binned:
            self._prices.add(price)
            if len(self._prices) > limits.ACTIONS + 1:  # a bound of 0 is no price
                raise InputError(
                    f"over the limit of {limits.ACTIONS:,} distinct prices; group them with --bins"
                )
        return price


class PersonCheck:
    """Checks the answers of each person in a stacked log, whose rows may stand in any order."""

    def __init__(self, log: Log) -> None:
        self._columns = log.columns
        self._seen: dict[str, tuple[Answer, int, str]] = {}
        self._interned: dict[tuple[Answer, int, str], tuple[Answer, int, str]] = {}

    def check(self, cells: Row, row: ParsedRow) -> None:
        """Refuse a row that cannot be the same person's as their earlier ones."""
        if not (name := label(cells[self._columns["id"]])):
            raise InputError("the person's id is empty")
        segment = segment_of(cells[self._columns["by"]]) if "by" in self._columns else ""
        for answer, count in row.answers:
            if name in self._seen:
                before, *same = self._seen[name]
                if same != [count, segment]:
                    raise InputError(f'"{name}" has a different count or segment in an earlier row')
                answer = before.narrowed(answer, f'"{name}"')
            elif len(self._seen) == limits.PEOPLE:
                raise InputError(
                    f"over the limit of {limits.PEOPLE:,} people; count them by interval, in "
                    "columns lower, upper and count"
                )
            known = answer, count, segment
            self._seen[name] = self._interned.setdefault(known, known)
