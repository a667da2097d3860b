"""First offers, counted by the value of each of a log's other columns."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

from pmbayes import limits
from pmbayes.errors import InputError, listing
from pmbayes.io.table import Row
from pmbayes.names import fold
from pmbayes.pricing.logs import mix, unread
from pmbayes.pricing.logs.intervals import Answer, Group

_DAY_AND_HOUR = re.compile(r"(.*\d)[T, ]+\d\d?")
_UNIX_TIME = re.compile(r"(1\d{9})(\d{3})*(\.\d+)?")  # 2001 to 2033, in seconds or finer
_DAY = 86_400  # seconds
_BATCH = 5_000  # rows that are counted at once, which is several times as fast as one by one
_COUNTS = 200_000  # held over all columns: some 40 MB
_FALSE_ALARMS = 0.004  # the level of all of a log's tests together, well under 1 in 100


@dataclass(frozen=True, eq=False, slots=True)
class Meaning:
    """What a row says, and of how many people each. It is hashed by identity, which is fast."""

    answers: tuple[tuple[Answer, int], ...]
    prices: tuple[float, ...]
    skipped: int


def value_of(cell: str) -> str:
    """The value that a cell is grouped under. That of a timestamp is its day."""
    hour, colon, _ = cell.partition(":")
    return (colon and _day(hour)) or _value(cell)


@lru_cache(limits.GROUPS)
def _day(hour: str) -> str:
    return fold(stamp[1]) if (stamp := _DAY_AND_HOUR.fullmatch(hour)) else ""


@lru_cache(limits.GROUPS)
def _value(cell: str) -> str:
    stamp = _UNIX_TIME.fullmatch(cell)
    return str(int(stamp[1]) // _DAY * _DAY) if stamp else fold(cell)


class Groups:
    """Watches the columns in `headers` as the rows go by, but for those of too many values."""

    def __init__(self, headers: Mapping[int, str], *, binned: bool) -> None:
        self._headers, self._binned = headers, binned
        self._batch: list[tuple[Row, Meaning]] = []
        self._values = {k: set[str]() for k in headers}
        self._offers = {k: Counter[tuple[Group, mix.Offer]]() for k in headers}

    def add(self, cells: Row, meaning: Meaning) -> None:
        """Take one row."""
        self._batch.append((cells, meaning))
        if len(self._batch) == _BATCH:
            self.count()

    def count(self) -> None:
        """Count the rows that were taken."""
        for k, offers in list(self._offers.items()):
            kinds = Counter([(value_of(str(cells[k])), meaning) for cells, meaning in self._batch])
            for (value, meaning), times in kinds.items():
                self._values[k].add(value)
                for (_, _, price, sold, group), count in meaning.answers:
                    if price and self._binned:  # there may be as many prices as rows
                        price = float(f"{price:.2g}")
                    offers[group, (value, price, sold)] += count * times
            if len(self._values[k]) > limits.GROUPS:
                del self._offers[k], self._values[k]
        self._batch.clear()
        while sum(map(len, self._offers.values())) > _COUNTS:
            del self._offers[max(self._offers, key=lambda k: len(self._offers[k]))]

    def currencies_differ(self) -> bool:
        """Whether segments differ in their currency. Several in one segment are refused."""
        differ = False
        for k, offers in self._offers.items():
            header = self._headers[k]
            codes = unread.currencies(header, self._values[k])
            used = defaultdict[str, set[str]](set)
            for group, (value, _, _) in offers:
                if value in codes:
                    used[group.by].add(codes[value])
            if len(most := max(used.values(), key=len, default=set())) > 1:
                raise InputError(
                    f'column "{header}" shows several currencies ({listing(sorted(most))}), whose '
                    f'prices cannot be compared. Use sample with --by "{header}", or convert the '
                    "prices and delete the column"
                )
            differ |= len(set(codes.values())) > 1
        return differ

    def warnings(self, counts_end: float, *, by_segment: bool) -> list[str]:
        """Of each column across which the mix and demand change, among people who are compared.

        `counts_end` is the place of the log's last column of counts; infinite if it has none.
        """
        compared = defaultdict[tuple[int, str, str], Counter[mix.Offer]](Counter)
        for k, offers in self._offers.items():
            for (group, offer), count in (+offers).items():
                compared[k, group.by if by_segment else "", group.within][offer] += count
        warnings = {}
        for (k, _, _), counts in compared.items():
            header, table = self._headers[k], mix.Mix.of(counts)
            grouping = unread.groups_buyers(
                header, table.values, table.side_by_side, k > counts_end
            )
            if grouping and table.misleads(_FALSE_ALARMS / len(compared)):
                remedy = (
                    f'Unless the price affects that column, use sample with --within "{header}".'
                )
                if not table.complete.any():
                    remedy = "None of its values has every price: offer the prices side by side."
                warnings[k] = (
                    f'Demand changes with "{header}", and so does the mix of prices. The prices '
                    f"were offered to different buyers, so the best price may be wrong. {remedy}"
                )
        return list(warnings.values())
