"""A table with a row a draw and a column a scalar."""

from collections.abc import Collection

import numpy as np

from pmbayes.base.names import label
from pmbayes.io.draws.request import Request, check_size
from pmbayes.io.draws.rows import Candidate, Mark, Rows, chain_numbers
from pmbayes.io.draws.trace import Column
from pmbayes.io.table import InputTable

_ONLY_AS_NUMBERS = ("draw", "iteration", "log_density", "log_p", "log_approx")


def mark_places(table: InputTable, request: Request, but: Collection[int] = ()) -> dict[str, int]:
    """The first column of each role. Draws that are named rather than numbered keep their order."""
    places: dict[str, int] = {}
    for place, header in enumerate(table.header):
        role = request.role(header)
        if place in but or (role in _ONLY_AS_NUMBERS and not table.holds_numbers(place)):
            continue
        if role and role != "other":
            places.setdefault(role, place)
    return places


def read(table: InputTable, request: Request) -> Rows:
    """The wanted columns that hold numbers. Under a header, one without a name is an index."""
    if not table.length:
        raise request.error("no draws")
    columns, skipped = {}, []
    headless = not any(table.header)
    for place, header in enumerate(table.header):
        if not headless and (not header or request.role(header)):
            continue
        column = Column.parse(header)
        if headless or (request.wants(column.variable) and table.holds_numbers(place)):
            columns[place] = column
        else:
            skipped.append(header if request.wants(column.variable) else column.variable)
    check_size(request.name, table.length, len(columns))
    doubtful = [
        place
        for place, header in enumerate(table.header)
        if request.is_candidate(header) and table.holds_numbers(place)
    ]
    # A column of chains is read as text, since its labels need not be numbers.
    as_numbers = [place for place in doubtful if request.role(table.header[place]) != "chain"]
    marked = mark_places(table, request, but=as_numbers)
    if not columns and not as_numbers:
        return Rows(request.name, [], np.empty((0, 0)), skipped=skipped)

    chain = [marked.pop("chain")] if "chain" in marked else []
    as_numbers = [place for place in doubtful if place not in chain]
    numeric = [*columns, *marked.values(), *as_numbers]
    values = np.full((table.length, len(numeric)), np.nan)
    labels, distinct, done = list[str](), set[str](), 0
    for batch in table.batches(numeric + chain):
        if chain:
            labels += [str(cell).strip() for cell in batch.pop(chain[0]).tolist()]
            distinct.update(labels[done:])
        drawn = np.ones(len(batch), bool)
        if len(distinct) > 1 and batch[numeric[0]].isin([""]).any():
            # Empty rows stay NaN, to be refused as a chain's padding.
            drawn[:] = [any(map(label, row[: len(columns) or None])) for row in batch.to_numpy()]
        values[done + np.flatnonzero(drawn)] = table.numbers(batch[drawn])
        done += len(batch)
    marks = {
        role: Mark(table.header[place], values[:, at])
        for at, (role, place) in enumerate(marked.items(), len(columns))
    }
    if "" in distinct:
        raise request.error(f'"{table.header[chain[0]]}" has an empty cell; fill it in')
    read = dict(zip(as_numbers, values.T[len(numeric) - len(as_numbers) :], strict=True))
    if chain:
        numbers = chain_numbers(labels)
        if chain[0] in doubtful and numbers.dtype.kind == "f":
            read[chain[0]] = numbers
        else:
            marks["chain"] = Mark(table.header[chain[0]], numbers)
    rows = Rows(request.name, [*columns.values()], values[:, : len(columns)], marks, skipped)
    for place, header in enumerate(table.header):
        if place in read:
            before = sum(other < place for other in columns)
            rows.candidates.append(
                Candidate(header, str(request.role(header)), read[place], before)
            )
    return rows
