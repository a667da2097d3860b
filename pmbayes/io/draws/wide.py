"""A table with a row for each draw, and a column for each scalar."""

import numpy as np

from pmbayes.base.names import label
from pmbayes.io.draws.request import Request
from pmbayes.io.draws.rows import Rows, chain_numbers
from pmbayes.io.draws.trace import Column
from pmbayes.io.table import InputTable

_ONLY_AS_NUMBERS = ("draw", "iteration", "log_density", "log_p", "log_approx")


def meta_roles(table: InputTable, request: Request) -> dict[int, str]:
    """The role of each column that has one. Of those with text, only the first of a role counts."""
    roles: dict[int, str] = {}
    for k, role in enumerate(map(request.role, table.header)):
        needs_numbers = role in _ONLY_AS_NUMBERS or role in roles.values()
        if role and role != "other" and (not needs_numbers or table.holds_numbers(k)):
            roles[k] = role
    return roles


def read(table: InputTable, request: Request) -> Rows:
    """The wanted columns that hold numbers. Under a header, one without a name is an index."""
    if not table.length:
        raise request.error("no draws")
    columns, skipped = {}, []
    headless = not any(table.header)
    for k, header in enumerate(table.header):
        if not headless and (not header or request.role(header)):
            continue
        column = Column.parse(header)
        if headless or (request.wants(column.variable) and table.holds_numbers(k)):
            columns[k] = column
        else:
            skipped.append(header if request.wants(column.variable) else column.variable)
    request.limit.check(request.name, table.length, len(columns))
    roles = meta_roles(table, request)
    # The first column of chains is read as text, since its labels need not be numbers.
    chain = [k for k, role in roles.items() if role == "chain"][:1]
    numeric = [*columns, *(k for k in roles if k not in chain)]
    if not columns and not any(request.is_candidate(table.header[k]) for k in numeric):
        return Rows(request.name, skipped=skipped)

    values = np.full((table.length, len(numeric)), np.nan)
    labels, distinct, done = list[str](), set[str](), 0
    for batch in table.batches(numeric + chain):
        if chain:
            labels += [str(cell).strip() for cell in batch.pop(chain[0]).tolist()]
            distinct.update(labels[done:])
        filled = np.ones(len(batch), bool)
        if len(distinct) > 1 and batch[numeric[0]].isin([""]).any():
            # Empty rows stay NaN, to be refused as a chain's padding.
            filled[:] = [any(map(label, row[: len(columns) or None])) for row in batch.to_numpy()]
        values[done + np.flatnonzero(filled)] = table.numbers(batch[filled])
        done += len(batch)
    if "" in distinct:
        raise request.error(f'"{table.header[chain[0]]}" has an empty cell; fill it in')
    rows = Rows(request.name, [*columns.values()], values[:, : len(columns)], skipped=skipped)
    for k in roles:
        numbers = chain_numbers(labels) if k in chain else values[:, numeric.index(k)]
        rows.add_meta(table.header[k], numbers, sum(other < k for other in columns), request)
    return rows
