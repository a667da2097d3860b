"""A price log in any layout, as counts of the intervals in which valuations lie."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import islice

import numpy as np

from pmbayes.base import limits
from pmbayes.base.errors import InputError, listing, prefixed
from pmbayes.base.names import fold
from pmbayes.io.batches import Batch, Coded
from pmbayes.io.table import open_table
from pmbayes.monitoring.logs import hints, layouts
from pmbayes.monitoring.logs.collector import Collector
from pmbayes.monitoring.logs.log import Log, LogSource
from pmbayes.monitoring.logs.parsing import PersonCheck, RowParser, segment_of
from pmbayes.monitoring.logs.rows import (
    Column,
    Rows,
    first_rows,
    group_ids,
    spelling_of,
    value_of,
)

_BATCH = 5_000  # distinct rows that are collected at once
_UNGROUPED = ("id", "once", "count", "weight", "cost")  # roles whose every value is kept apart


@dataclass(frozen=True, eq=False)
class Offers:
    """A price log as it stands, before any of its other columns is given a meaning.

    Attributes
    ----------
    count_columns : the indices of the layout's columns of counts
    notes : gives the warnings about the log, from the headers of the columns that were used
    """

    name: str
    layout: str
    rows: Rows
    skipped: int
    count_columns: list[int]
    point_is_decimal: bool
    currencies_differ: bool  # between segments
    notes: Callable[[Collection[str]], list[str]]

    def named(self, *roles: str) -> list[Column]:
        """The columns that flags gave one of these roles."""
        return [column for column in self.rows.codes if column.role in roles]


def read_offers(
    source: LogSource,
    columns: layouts.ColumnNames | None,
    sheet: str | None,
    encoding: str | None,
    *,
    skip: bool,
    binned: bool,
    keep_people: bool = False,
) -> Offers:
    """Read a price log. Too many prices are refused at once, unless they are to be `binned`.

    `skip` passes over unanswered rows. `keep_people` is for the second pass that a log needs when
    a person first comes back after the first batch.
    """
    headers = layouts.Headers(columns, prices=True)
    with open_table(source, headers.fits, headers.wanted, sheet, encoding) as table:
        log = Log(table, headers)
        parser = RowParser(log, skip, binned)
        others, people = _columns(log)
        keep_people |= table.frame is None and not os.path.isfile(source)  # a pipe is read once
        collector = Collector(others, people, binned, keep_people)
        check_person = PersonCheck(log).check if "id" in log.columns else None
        skipped, binary = 0, True
        tallies = log.tally(parser.row, check_person, collector.add if others else None)
        while batch := list(islice(tallies, _BATCH)):
            parsed, times = zip(*batch, strict=True)
            skipped += sum(row.skipped * count for row, count in batch)
            binary = binary and all(row.answers and row.answers[0][1] <= 1 for row in parsed)
            if not others:
                collector.add(Coded.of(parsed), Batch([], 0), times)
    if collector.missed_people:
        return read_offers(
            source, columns, sheet, encoding, skip=skip, binned=binned, keep_people=True
        )
    if not collector.prices:
        raise InputError(f"{table.name}: no offers below the header, so there are no prices")
    rows = collector.rows()
    if log.layout is layouts.VISITORS and binary:
        _check_totals(log, len(rows.prices))
    with prefixed(table.name):
        converted = hints.names_a_currency(log.header(log.layout.roles[0]))
        signs = set[str]().union(*parser.signs.values())
        currencies_differ = (not converted and _currencies_differ(rows)) or len(signs) > 1
    notes = parser.notes(rows) + [
        f'Column "{column.header}" was not checked: the columns have too many combinations of '
        "values. Leave out those that do not matter with --ignore-column."
        for column in collector.dropped_columns
    ]
    return Offers(
        table.name,
        log.layout.name,
        rows,
        skipped,
        [k for role, k in log.columns.items() if role in layouts.COUNTED],
        table.point_is_decimal,
        currencies_differ,
        lambda used: log.notes(used) + notes,
    )


def _columns(log: Log) -> tuple[list[Column], list[Column]]:
    """The columns to gather beside the answers, and those of them that may say who answered."""
    roles = dict.fromkeys(log.unread, "") | log.extra_roles
    roles |= {log.columns[role]: role for role in ("id", "by") if role in log.columns}
    if "within" in roles.values() and log.layout in (layouts.INTERVALS, layouts.STATED):
        raise InputError("--within compares the prices offered, and this layout has none")
    if "once" in roles.values() and log.layout is not layouts.OFFERS:
        raise InputError("--once-per needs a row for each offer, with a price and whether it sold")
    columns, people = [], []
    for k, role in sorted(roles.items()):
        header = " ".join(log.table.header[k].split())
        likely = role or hints.likely_role(header)
        if role == "ignore" or k in log.table.unusable:
            continue
        if likely == "id" and log.layout is not layouts.OFFERS:
            likely = ""
        if likely in _UNGROUPED:
            columns.append(Column(header, k, role, spelling_of, limits.PEOPLE))
        else:
            key = segment_of if role == "by" else value_of
            columns.append(Column(header, k, role, key, limits.GROUPS))
        if likely == "id" and not role:
            people.append(columns[-1])
    return columns, people


def _currencies_differ(rows: Rows) -> bool:
    """Whether segments differ in their currency. Several in one segment are refused."""
    by = [codes for column, codes in rows.codes.items() if column.role == "by"]
    segment, differ = by[0] if by else np.zeros_like(rows.answer), False
    for column, codes in rows.codes.items():
        if column.max_values > limits.GROUPS:
            continue
        values, used = list(column.values), defaultdict[int, set[str]](set)
        named = hints.currencies(column.header, values)
        if not named:
            continue
        for k in first_rows(group_ids(segment, codes)):
            if values[codes[k]] in named:
                used[segment[k]].add(named[values[codes[k]]])
        if len(mixed := max(used.values(), key=len, default=set())) > 1:
            raise InputError(
                f'column "{column.header}" shows several currencies ({listing(sorted(mixed))}), '
                f'whose prices cannot be compared. Use sample with --by "{column.header}", or '
                "convert the prices and delete the column"
            )
        differ |= len(set(named.values())) > 1
    return differ


def _check_totals(log: Log, prices: int) -> None:
    """Refuse a `bought` of 1 and 0, once each at a price: it may be yes and no with counts."""
    sold, total = log.header("conversions"), log.header("visitors")
    paired = log.rows_are_distinct and log.rows_read <= 2 * prices < 2 * log.rows_read
    guessed = fold(sold) == "bought" and not log.named & {"conversions", "visitors"}
    if guessed and (paired or "count" in log.columns):
        raise InputError(
            f'{log.table.name} has two readings: "{sold}" may count the sales among "{total}" '
            "(name --conversions-column), or mean yes and no (name --bought-column and "
            "--count-column)"
        )
