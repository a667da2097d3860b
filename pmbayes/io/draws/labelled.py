"""ArviZ's data, in memory or in netCDF, and xarray's datasets and arrays."""

from typing import Any

import numpy as np

from pmbayes.errors import listing
from pmbayes.io.draws.arrays import check_chains
from pmbayes.io.draws.request import Request, role
from pmbayes.io.draws.rows import FLAGS, STATISTICS, Mark, Rows
from pmbayes.io.draws.variables import Variable, collect
from pmbayes.names import unescaped

_DRAW_DIMS = ("draw", "sample", "draws", "samples", "iteration")
_STATS = {  # roles that these names have in sample_stats only
    "energy": "energy",
    "tree_depth": "depth",
    "depth": "depth",  # nutpie
    "reached_max_treedepth": "at_max_depth",  # PyMC
    "maxdepth_reached": "at_max_depth",  # nutpie
    "reached_max_tree_depth": "at_max_depth",  # NumPyro
}


def read(data: Any, request: Request) -> Rows:
    """The group posterior, or else the variables at the root, with their sample_stats."""
    group = data if hasattr(data, "ndim") else getattr(data, "posterior", data)
    if hasattr(group, "ndim"):
        arrays = {"" if group.name is None else str(group.name): group}
    else:
        arrays = {unescaped(str(name)): group[name] for name in getattr(group, "data_vars", ())}
    if not arrays:
        groups = getattr(data, "children", None) or getattr(data, "_groups", ())
        others = f" (it has {listing(groups)})" if groups else ""
        raise request.error(f"no group posterior with variables{others}; save the draws in one")
    lead = _lead(max(arrays.values(), key=lambda array: array.ndim), list(group.dims))
    if not lead:
        raise request.error('no dimension of draws; name one "draw"')
    shape = tuple(group.sizes[dim] for dim in lead)
    if len(lead) == 2:
        check_chains(shape, "(chain, draw, ...)", request)
    else:  # stacked, as by arviz.extract
        stacked = [name for name in ("chain", "draw") if name in group.coords and name not in lead]
        arrays |= {f".{name}": group[name] for name in stacked if group[name].dims == lead}
    drawn = {name: array for name, array in arrays.items() if set(lead) <= set(array.dims)}
    variables = [_variable(name, array, lead) for name, array in drawn.items()]
    rows = collect(variables, shape, request)
    rows.skipped += [name for name in arrays if name not in drawn and not request.role(name)]
    if drawn and (stats := getattr(data, "sample_stats", None)) is not None:
        _add_stats(rows, stats, next(iter(drawn.values())), lead, request)
    return rows


def _lead(widest: Any, dims: list[Any]) -> tuple[Any, ...]:
    """The dimensions of chains, if any, and of draws: by name, or else by place."""
    chain = [dim for dim in ("chain", "chains") if dim in dims][:1]
    draw = [dim for dim in _DRAW_DIMS if dim in dims][:1]
    rest = [dim for dim in widest.dims if dim not in chain]
    draw = draw or rest[: 2 if len(rest) > 2 and not chain else 1]
    return (*chain, *draw) if draw else ()


def _variable(name: str, array: Any, lead: tuple[Any, ...]) -> Variable:
    dims = [dim for dim in array.dims if dim not in lead]
    labels = [array[dim].values if dim in array.coords else range(array.sizes[dim]) for dim in dims]
    places = [array.dims.index(dim) for dim in lead]
    return Variable(name, array, places, labels, tuple(unescaped(str(dim)) for dim in dims))


def _add_stats(rows: Rows, stats: Any, like: Any, lead: tuple[Any, ...], request: Request) -> None:
    for name in stats.data_vars:
        kind, stat = _STATS.get(name) or role(str(name)), stats[name]
        if kind not in (*STATISTICS, "warmup", "weight", "log_weight"):
            continue
        try:
            if kind in (*FLAGS, "depth", "warmup"):  # several step methods give one each
                stat = stat.max([dim for dim in stat.dims if dim not in lead])
            stat = stat.reindex(
                {dim: like[dim] for dim in lead if stat.sizes[dim] != like.sizes[dim]}
            )
            values = np.asarray(stat.transpose(*lead), dtype=float).ravel()
        except (KeyError, TypeError, ValueError):
            if kind in ("weight", "log_weight"):
                raise request.error(
                    f'"{name}" in sample_stats has shape {stat.shape}; give one weight a draw'
                ) from None
            continue
        if kind != "warmup" or (values == 1).any():
            rows.marks.setdefault(kind, Mark(str(name), values))
