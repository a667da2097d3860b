"""A table with a row a draw and a column a scalar."""

import numpy as np

from pmbayes.io.draws.request import Request, check_size
from pmbayes.io.draws.rows import Mark, Rows
from pmbayes.io.draws.stored import Column
from pmbayes.io.draws.table import Labels, Table


def mark_places(table: Table, request: Request) -> dict[str, int]:
    """The first column of each role. Draws that are named rather than numbered keep their order."""
    places: dict[str, int] = {}
    for place, header in enumerate(table.header):
        role = request.role(header)
        if role in ("draw", "iteration") and not table.holds_numbers(place):
            continue
        if role and role != "other":
            places.setdefault(role, place)
    return places


def read(table: Table, request: Request) -> Rows:
    """The wanted columns that hold numbers. Under a header, one without a name is an index."""
    if not table.length:
        raise request.error("no draws")
    columns, places, skipped = [], [], []
    headless = not any(table.header)
    for place, header in enumerate(table.header):
        if not headless and (not header or request.role(header)):
            continue
        column = Column.parse(header)
        if headless or (request.wants(column.variable) and table.holds_numbers(place)):
            columns.append(column)
            places.append(place)
        else:
            skipped.append(header if request.wants(column.variable) else column.variable)
    check_size(request.name, table.length, len(columns))
    if not columns:
        return Rows(request.name, [], np.empty((0, 0)), skipped=skipped)

    marked = mark_places(table, request)
    chain = [marked.pop("chain")] if "chain" in marked else []
    places += marked.values()
    values = np.empty((table.length, len(places)))
    labels, codes, done = Labels(), [], 0
    for rows, cells in table.batches(places + chain):
        if chain:
            codes.append(labels.codes(cells[:, -1]))
            cells = cells[:, :-1]
            if len(labels) > 1 and cells.dtype == object:  # a chain's padding is refused as such
                text = cells[:, : len(columns)]
                maybe = np.flatnonzero([isinstance(c, str) and not c for c in text[:, 0]])
                cells[maybe[(text[maybe] == "").all(axis=1)]] = np.nan
        values[done : done + len(rows)] = table.numbers(cells, rows, places, request)
        done += len(rows)
    marks = {
        role: Mark(table.header[place], values[:done, at])
        for at, (role, place) in enumerate(marked.items(), len(columns))
    }
    if chain:
        if "" in labels:
            raise request.error(f'"{table.header[chain[0]]}" has an empty cell; fill it in')
        marks["chain"] = Mark(table.header[chain[0]], labels.sortable(np.concatenate(codes)))
    return Rows(request.name, columns, values[:done, : len(columns)], marks, skipped)
