"""A table with a row a value: `chain,draw,variable,value`, as ggmcmc and tidybayes give too."""

from functools import cache
from typing import Any

import numpy as np

from pmbayes.base.names import fold, label
from pmbayes.io.draws.request import Request, check_size
from pmbayes.io.draws.rows import Candidate, Mark, Rows, chain_numbers
from pmbayes.io.draws.trace import Column
from pmbayes.io.draws.wide import mark_places
from pmbayes.io.table import InputTable

_VARIABLE = ("variable", "parameter", "param", "name")
_NO_INDEX = ("", "NA", "nan", "<NA>", "None")


def columns(table: InputTable, request: Request) -> tuple[int, int] | None:
    """The indices of the column of names and of that of values; None if it is no long table."""
    keys = ["" if key in request.expected else key.lstrip(".") for key in map(fold, table.header)]
    variable = next((key for key in _VARIABLE if key in keys), None)
    return (keys.index(variable), keys.index("value")) if variable and "value" in keys else None


def read(table: InputTable, name_at: int, value_at: int, request: Request) -> Rows:
    """The table turned wide. Every draw must have each variable once."""
    marked = mark_places(table, request)
    if "draw" in marked:
        marked.pop("iteration", None)
    elif "iteration" not in marked:
        raise request.error('a long table needs a column "draw" that numbers the draws')
    if not table.length:
        raise request.error("no draws")
    long, skipped = _wanted_rows(table, name_at, value_at, marked, request)
    if long.empty:
        return Rows(request.name, [], np.empty((0, 0)), skipped=skipped)
    keys = [role for role in ("chain", "warmup", "draw", "iteration") if role in marked]
    long["id"] = long.groupby(keys, dropna=False).ngroup()
    draws = long.drop_duplicates("id").sort_values("id")
    _check_draws(table, long, draws)

    wide = long.pivot(index="id", columns="name", values="value")[long["name"].unique()]
    marks = {role: Mark(table.header[at], draws[role].to_numpy()) for role, at in marked.items()}
    candidates = []
    for name in list(wide):
        if role := request.role(name):
            place, values = list(wide).index(name), wide.pop(name).to_numpy()
            if request.is_candidate(name):
                candidates.append(Candidate(name, role, values, place))
            else:
                marks.setdefault(role, Mark(name, values))
    found = [*map(Column.parse, wide)]
    return Rows(request.name, found, wide.to_numpy(float), marks, skipped, candidates=candidates)


def _wanted_rows(
    table: InputTable, name_at: int, value_at: int, marked: dict[str, int], request: Request
) -> tuple[Any, list[str]]:
    """A DataFrame of each row's `name`, `value` and marks; and the variables that were skipped."""
    import pandas

    naming = [name_at]
    if table.header[name_at] == ".variable":  # tidybayes gives each index a column
        headers = ((at, text) for at, text in enumerate(table.header) if at != value_at)
        naming += [at for at, text in headers if text[:1] not in "." and not request.role(text)]
    numeric = {"value": value_at} | {role: at for role, at in marked.items() if role != "chain"}
    spell, kept = cache(_name), dict[str, bool]()
    skipped, parts, width, count = [], [], 0, 0
    for batch in table.batches([value_at, *marked.values(), *naming]):
        texts = (map(str, batch[at].tolist()) for at in naming)
        names = pandas.Series(list(map(spell, *texts)), batch.index, dtype=object)
        for row, name in names[~names.isin(kept)].drop_duplicates().items():
            if not name:
                raise table.error("a value without a name", row)
            role, variable = request.role(name), Column.parse(name).variable
            kept[name] = role != "other" if role else request.wants(variable)
            width += kept[name] and not role
            if not role and not kept[name]:
                skipped.append(variable)
        batch = batch[names.map(kept)]
        count += len(batch)
        check_size(request.name, count // max(sum(kept.values()), 1), width)
        part = pandas.DataFrame(table.numbers(batch[[*numeric.values()]]), batch.index, [*numeric])
        part["name"] = names.loc[batch.index]
        if "chain" in marked:
            part["chain"] = batch[marked["chain"]]
        parts.append(part)
    long = pandas.concat(parts)
    if "chain" in marked:
        long["chain"] = chain_numbers(long["chain"].tolist())
    return long, skipped


def _name(variable: str, *indices: str) -> str:
    index = [part.removesuffix(".0") for part in map(label, indices) if part not in _NO_INDEX]
    return f"{label(variable)}[{','.join(index)}]" if index else label(variable)


def _check_draws(table: InputTable, long: Any, draws: Any) -> None:
    """Each draw, known by its `id`, has one value a name and one weight. `draws` has first rows."""
    if len(again := long[long.duplicated(["id", "name"])]):
        raise table.error(
            f'a second value of "{again["name"].iloc[0]}" in one draw; keep one, or tell them '
            'apart by "chain" or by an index in the name',
            again.index[0],
        )
    times = long["name"].value_counts(sort=False)
    if len(short := np.flatnonzero(np.bincount(long["id"]) < len(times))):
        if times.min() == 1 and len(draws) > 2:
            row = (long["name"] == times.idxmin()).idxmax()
            raise table.error(f'"{times.idxmin()}" is in one draw only; is it misspelt?', row)
        present = long["name"][long["id"] == short[0]]
        problem = f'this draw has no value of "{times.drop(present).index[0]}"'
        raise table.error(f"{problem}; is the file cut short?", present.index[0])
    for role in long.columns.intersection(["weight", "log_weight"]):
        first = draws[role].to_numpy()[long["id"]]
        if (odd := ~np.isclose(long[role], first, rtol=1e-9, atol=0, equal_nan=True)).any():
            raise table.error("a second weight for one draw; give it one", long.index[odd][0])
