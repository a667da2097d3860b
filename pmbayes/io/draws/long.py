"""A table with a row a value: `chain,draw,variable,value`, as ggmcmc and tidybayes give too."""

from typing import Any

import numpy as np

from pmbayes.io.draws.request import Request, check_size
from pmbayes.io.draws.rows import Mark, Rows
from pmbayes.io.draws.stored import Column
from pmbayes.io.draws.table import Labels, Table
from pmbayes.io.draws.wide import mark_places
from pmbayes.names import fold, label

_VARIABLE = ("variable", "parameter", "param", "name")


def _places(table: Table, request: Request) -> tuple[int, int] | None:
    keys = ["" if key in request.expected else key.lstrip(".") for key in map(fold, table.header)]
    variable = next((key for key in _VARIABLE if key in keys), None)
    return (keys.index(variable), keys.index("value")) if variable and "value" in keys else None


def fits(table: Table, request: Request) -> bool:
    """Whether the table has a column of names and one of values."""
    return _places(table, request) is not None


def read(table: Table, request: Request) -> Rows:
    """The table turned wide. Every draw must have each variable once."""
    marked = mark_places(table, request)
    if "draw" in marked:
        marked.pop("iteration", None)
    elif "iteration" not in marked:
        raise request.error('a long table needs a column "draw" that numbers the draws')
    if not table.length:
        raise request.error("no draws")
    headers, skipped, rows, variable, value, marks = _cells(table, marked, request)
    if not headers:
        return Rows(request.name, [], np.empty((0, 0)), skipped=skipped)

    draw = np.zeros(len(rows), np.int64)
    for role in marks.keys() & {"chain", "warmup", "draw", "iteration"}:
        kinds, codes = np.unique(marks[role], return_inverse=True)
        _, first, draw = np.unique(draw * len(kinds) + codes, True, True)
    cell = draw * len(headers) + variable
    order = np.argsort(cell, kind="stable")
    if len(again := order[1:][np.diff(cell[order]) == 0]):
        raise request.error(
            f'a second value of "{headers[variable[again.min()]]}" in one draw; keep one, or tell '
            'them apart by "chain" or by an index in the name',
            rows[again.min()],
        )
    if len(short := np.flatnonzero(np.bincount(draw) < len(headers))):
        lacking = np.setdiff1d(np.arange(len(headers)), variable[draw == short[0]])[0]
        if (times := np.bincount(variable)).min() == 1 and len(first) > 2:
            raise request.error(
                f'"{headers[times.argmin()]}" is in one draw only; is it misspelt?',
                rows[variable == times.argmin()][0],
            )
        raise request.error(
            f'this draw has no value of "{headers[lacking]}"; is the file cut short?',
            rows[first[short[0]]],
        )
    for role in marks.keys() & {"weight", "log_weight"}:
        if (odd := ~np.isclose(marks[role], marks[role][first][draw], 1e-9, 0, True)).any():
            raise request.error("a second weight for one draw; give it one", rows[odd.argmax()])

    values = value[order].reshape(-1, len(headers))
    found = {role: Mark(table.header[marked[role]], marks[role][first]) for role in marks}
    roles = [request.role(header) for header in headers]
    for place, (header, kind) in enumerate(zip(headers, roles, strict=True)):
        if kind:
            found.setdefault(kind, Mark(header, values[:, place]))
    kept = [place for place, kind in enumerate(roles) if not kind]
    columns = [Column.parse(headers[place]) for place in kept]
    return Rows(request.name, columns, values[:, kept], found, skipped)


def _cells(table: Table, marked: dict[str, int], request: Request) -> tuple[Any, ...]:
    """The headers read and skipped; then each wanted row's number, header, value and marks."""
    name_at, value_at = _places(table, request) or (0, 0)
    indices = [  # tidybayes gives each index a column
        place
        for place, header in enumerate(table.header)
        if table.header[name_at] == ".variable"
        and header[:1] not in "."
        and not request.role(header)
    ]
    roles = [role for role in marked if role != "chain"]
    numeric = [value_at, *(marked[role] for role in roles)]
    chain = [marked["chain"]] if "chain" in marked else []
    names, chains, headers = Labels(), Labels(), Labels()
    places: list[int] = []  # of each name among the headers, or -1
    skipped, parts, width, count = [], [], 0, 0
    for rows, cells in table.batches([*numeric, *chain, name_at, *indices]):
        spelled = cells[:, len(numeric) + len(chain) :]
        codes = names.codes(np.array([*map(_indexed, spelled)]) if indices else spelled[:, 0])
        for name in map(label, list(names)[len(places) :]):
            if not name:
                raise request.error("a value without a name", rows[codes == len(places)][0])
            role, variable = request.role(name), Column.parse(name).variable
            keep = role != "other" if role else request.wants(variable)
            places.append(headers[name] if keep else -1)
            width += keep and not role
            skipped += [] if keep or role else [variable]
        codes = np.array(places)[codes]
        rows, cells, codes = rows[codes >= 0], cells[codes >= 0], codes[codes >= 0]
        count += len(rows)
        check_size(request.name, count // max(len(headers), 1), width)
        numbers = table.numbers(cells[:, : len(numeric)], rows, numeric, request)
        parts.append(
            (rows, codes, *numbers.T, *(chains.codes(cells[:, len(numeric)]) for _ in chain))
        )
    rows, codes, value, *rest = map(np.concatenate, zip(*parts, strict=True))
    marks = dict(zip(roles, rest, strict=False))
    if chain:
        marks["chain"] = chains.sortable(rest[-1])
    return list(headers), skipped, rows, codes, value, marks


def _indexed(cells: Any) -> str:
    name, *index = map(label, cells)
    index = [
        part.removesuffix(".0") for part in index if part not in ("", "NA", "nan", "<NA>", "None")
    ]
    return f"{name}[{','.join(index)}]" if index else name
