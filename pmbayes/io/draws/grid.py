"""xarray's `to_dataframe`: a row for each chain, draw and entry of every other dimension."""

from math import prod
from typing import Any

from pmbayes.io.table import InputTable

_LEAD = ("chain", "draw")


def dataset(table: InputTable) -> Any:
    """The `xarray.Dataset` that the table was made from, or None if it is no such table."""
    import pandas
    import xarray

    if not (dims := _dimensions(table)):
        return None
    coords = {table.header[at]: table.frame[at].unique() for at in dims}
    every = pandas.MultiIndex.from_product(list(coords.values()))
    if not every.equals(pandas.MultiIndex.from_frame(table.frame[dims])):
        return None
    arrays = {}
    for at, name in list(enumerate(table.header))[dims[-1] + 1 :]:
        if table.holds_numbers(at):
            values = table.numbers(table.frame[[at]]).reshape([*map(len, coords.values())])
            arrays[name] = _unbroadcast(name, xarray.DataArray(values, coords, list(coords)))
    return xarray.Dataset(arrays)


def _dimensions(table: InputTable) -> list[int]:
    """The first columns, if their values would combine to as many rows as the table has."""
    import pandas

    named = [at for at, name in enumerate(table.header) if name and "Unnamed: " not in name]
    if not set(_LEAD) <= set(table.header) or len(table.top) < 2:
        return []
    least = named.index(max(map(table.header.index, _LEAD))) + 1
    repeated = [table.header[at] for at in named[:least] if table.top[0][at] == table.top[1][at]]
    if len(repeated) < 2:  # a row a draw, which need not be held whole
        return []
    table.frame = pandas.concat(table.batches([*range(len(table.header))]))
    for count in range(max(least, len(_LEAD) + 1), len(named)):
        if prod(table.frame[at].nunique() for at in named[:count]) == table.length:
            return named[:count]
    return []


def _unbroadcast(name: str, array: Any) -> Any:
    """Without the dimensions along which it only repeats, and with ArviZ's own in their order."""
    own = sorted(dim for dim in array.dims if dim.startswith(f"{name}_dim_"))
    for dim in set(array.dims) - {*_LEAD, *own}:
        first = array.isel({dim: 0}, drop=True)
        if array.variable.broadcast_equals(first.variable):
            array = first
    return array.transpose(..., *own)
