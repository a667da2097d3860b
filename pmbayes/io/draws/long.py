"""Tables with several rows for each draw.

A long table has a row for each value: `chain,draw,variable,value`, as ggmcmc and tidybayes give.
xarray's `to_dataframe` has a row for each chain, draw and entry of every other dimension.
"""

from functools import cache
from math import prod
from typing import Any

import numpy as np

from pmbayes.base.names import fold, label
from pmbayes.io.draws.request import Request
from pmbayes.io.draws.rows import MetaColumn, Rows, chain_numbers
from pmbayes.io.draws.trace import Column
from pmbayes.io.draws.wide import meta_roles
from pmbayes.io.table import InputTable

_VARIABLE = ("variable", "parameter", "param", "name")
_NO_INDEX = ("", "NA", "nan", "<NA>", "None")
_ROW_DIMS = ("chain", "draw")


def name_and_value(table: InputTable, request: Request) -> tuple[int, int] | None:
    """The indices of the column of names and of that of values; None if it is no long table."""
    keys = ["" if key in request.expected else key.lstrip(".") for key in map(fold, table.header)]
    variable = next((key for key in _VARIABLE if key in keys), None)
    return (keys.index(variable), keys.index("value")) if variable and "value" in keys else None


def read(table: InputTable, name_index: int, value_index: int, request: Request) -> Rows:
    """Pivot a long table. Every draw must have each variable once."""
    meta = {role: k for k, role in reversed(meta_roles(table, request).items())}
    if "draw" in meta:
        meta.pop("iteration", None)
    elif "iteration" not in meta:
        raise request.error('a long table needs a column "draw" that numbers the draws')
    if not table.length:
        raise request.error("no draws")
    long, skipped = _wanted_rows(table, name_index, value_index, meta, request)
    if long.empty:
        return Rows(request.name, skipped=skipped)
    keys = [role for role in ("chain", "warmup", "draw", "iteration") if role in meta]
    long["id"] = long.groupby(keys, dropna=False).ngroup()
    draws = long.drop_duplicates("id").sort_values("id")
    _check_draws(table, long, draws)

    wide = long.pivot(index="id", columns="name", values="value")[long["name"].unique()]
    variables = [name for name in wide if not request.role(name)]
    rows = Rows(request.name, [*map(Column.parse, variables)], wide[variables].to_numpy(float))
    rows.skipped = skipped
    for role, k in meta.items():
        rows.meta[role] = MetaColumn(table.header[k], draws[role].to_numpy())
    for name in filter(request.role, list(wide)):
        position = list(wide).index(name)
        rows.add_meta(name, wide.pop(name).to_numpy(), position, request)
    return rows


def _wanted_rows(
    table: InputTable, name_index: int, value_index: int, meta: dict[str, int], request: Request
) -> tuple[Any, list[str]]:
    """A DataFrame of each row's `name`, `value` and metadata; and the skipped variables."""
    import pandas

    naming = [name_index]
    if table.header[name_index] == ".variable":  # tidybayes gives each index a column
        headers = ((k, text) for k, text in enumerate(table.header) if k != value_index)
        naming += [k for k, text in headers if text[:1] not in "." and not request.role(text)]
    numeric = {"value": value_index} | {role: k for role, k in meta.items() if role != "chain"}
    name_of, kept = cache(_name), dict[str, bool]()
    skipped, parts, width, count = [], [], 0, 0
    for batch in table.batches([value_index, *meta.values(), *naming]):
        texts = (map(str, batch[k].tolist()) for k in naming)
        names = pandas.Series(list(map(name_of, *texts)), batch.index, dtype=object)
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
        request.limit.check(request.name, count // max(sum(kept.values()), 1), width)
        part = pandas.DataFrame(table.numbers(batch[[*numeric.values()]]), batch.index, [*numeric])
        part["name"] = names.loc[batch.index]
        if "chain" in meta:
            part["chain"] = batch[meta["chain"]]
        parts.append(part)
    long = pandas.concat(parts)
    if "chain" in meta:
        long["chain"] = chain_numbers(long["chain"].tolist())
    return long, skipped


def _name(variable: str, *indices: str) -> str:
    index = [part.removesuffix(".0") for part in map(label, indices) if part not in _NO_INDEX]
    return f"{label(variable)}[{','.join(index)}]" if index else label(variable)


def _check_draws(table: InputTable, long: Any, draws: Any) -> None:
    """Require one value of each name, and one weight, in each draw. `draws` has first rows."""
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


def as_dataset(table: InputTable) -> Any:
    """The `xarray.Dataset` that the table was made from, or None if it is no such table."""
    import pandas
    import xarray

    if not (dims := _dimensions(table)):
        return None
    coords = {table.header[k]: table.frame[k].unique() for k in dims}
    combinations = pandas.MultiIndex.from_product(list(coords.values()))
    if not combinations.equals(pandas.MultiIndex.from_frame(table.frame[dims])):
        return None
    arrays = {}
    for k, name in list(enumerate(table.header))[dims[-1] + 1 :]:
        if table.holds_numbers(k):
            values = table.numbers(table.frame[[k]]).reshape([*map(len, coords.values())])
            arrays[name] = _unbroadcast(name, xarray.DataArray(values, coords, list(coords)))
    return xarray.Dataset(arrays)


def _dimensions(table: InputTable) -> list[int]:
    """The first columns, if their values would combine to as many rows as the table has."""
    import pandas

    named = [k for k, name in enumerate(table.header) if name and "Unnamed: " not in name]
    if not set(_ROW_DIMS) <= set(table.header) or len(table.top) < 2:
        return []
    least = named.index(max(map(table.header.index, _ROW_DIMS))) + 1
    repeated = [table.header[k] for k in named[:least] if table.top[0][k] == table.top[1][k]]
    if len(repeated) < 2:  # each row is a draw, so the table need not be held whole
        return []
    table.frame = pandas.concat(table.batches([*range(len(table.header))]))
    for count in range(max(least, len(_ROW_DIMS) + 1), len(named)):
        if prod(table.frame[k].nunique() for k in named[:count]) == table.length:
            return named[:count]
    return []


def _unbroadcast(name: str, array: Any) -> Any:
    """`array` without the dimensions along which it only repeats, and with ArviZ's in order."""
    arviz_dims = sorted(dim for dim in array.dims if dim.startswith(f"{name}_dim_"))
    for dim in set(array.dims) - {*_ROW_DIMS, *arviz_dims}:
        first = array.isel({dim: 0}, drop=True)
        if array.variable.broadcast_equals(first.variable):
            array = first
    return array.transpose(..., *arviz_dims)
