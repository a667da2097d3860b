"""ArviZ's data, in memory or in netCDF, xarray's datasets and arrays, and NumPyro's runs."""

from dataclasses import replace
from typing import Any

import numpy as np

from pmbayes.base.errors import listing
from pmbayes.base.inputs import note_read
from pmbayes.base.names import fold, unescaped
from pmbayes.io.draws import statistics
from pmbayes.io.draws.arrays import NamedArray, check_chains, collect, read_dict
from pmbayes.io.draws.request import Request
from pmbayes.io.draws.rows import MetaColumn, Rows

_DRAW_DIMS = ("draw", "sample", "draws", "samples", "iteration")
_NUMPYRO = {"diverging": "divergent__", "energy": "energy__"}
# Built-in samplers, whose name `validate` saves with their draws.
_APPROXIMATIONS = ("advi", "fullrank-advi", "laplace", "pathfinder")


def read(data: Any, request: Request) -> Rows:
    """The group posterior, or else the variables at the root, with their sample_stats."""
    if hasattr(data, "split_warmup_groups"):  # PyMC's ZarrTrace
        data = (getattr(data, "to_datatree", None) or data.to_inferencedata)()
    group = data if hasattr(data, "ndim") else getattr(data, "posterior", data)
    if hasattr(group, "ndim"):
        arrays = {"" if group.name is None else str(group.name): group}
    else:
        arrays = {unescaped(str(name)): group[name] for name in getattr(group, "data_vars", ())}
    if not arrays:
        groups = getattr(data, "children", None) or getattr(data, "_groups", ())
        others = f" (it has {listing(groups)})" if groups else ""
        raise request.error(f"no group posterior with variables{others}; save the draws in one")
    if source := group.encoding.get("source"):  # xarray reads it only now
        note_read(source)
    if group.attrs.keys() & {"inference_library", "pmbayes_format_version"}:
        # These writers keep their bookkeeping in other groups.
        declared = {fold(name) for name in arrays if request.is_candidate(name)}
        request = replace(request, expected=request.expected | declared)
    row_dims = _row_dims(max(arrays.values(), key=lambda array: array.ndim), list(group.dims))
    if not row_dims:
        raise request.error('no dimension of draws; name one "draw"')
    shape = tuple(group.sizes[dim] for dim in row_dims)
    if len(row_dims) == 2:
        check_chains(shape, "(chain, draw, ...)", request)
    else:  # stacked, as by arviz.extract
        stacked = [
            name for name in ("chain", "draw") if name in group.coords and name not in row_dims
        ]
        arrays |= {f".{name}": group[name] for name in stacked if group[name].dims == row_dims}
    drawn = {name: array for name, array in arrays.items() if set(row_dims) <= set(array.dims)}
    variables = [_named_array(name, array, row_dims) for name, array in drawn.items()]
    rows = collect(variables, shape, request)
    rows.skipped += [name for name in arrays if name not in drawn and not request.role(name)]
    if drawn and (stats := getattr(data, "sample_stats", None)) is not None:
        statistics.add(rows, stats, next(iter(drawn.values())), row_dims, request)
    rows.approximation = _approximation(data, group)
    return rows


def _approximation(data: Any, group: Any) -> str:
    """The method that made the posterior `group` of `data`, if it is known to be approximate."""
    if (sampler := str(group.attrs.get("sampler", "")).lower()) in _APPROXIMATIONS:
        return sampler
    # PyMC's approx.sample() gives one chain, with none of the records that pm.sample() leaves.
    by_pymc = group is not data and group.attrs.get("inference_library") == "pymc"
    recorded = getattr(getattr(data, "sample_stats", None), "data_vars", ())
    sampled = len(recorded) > 0 or "sampling_time" in group.attrs
    is_variational = by_pymc and not sampled and group.sizes.get("chain") == 1
    return "a variational fit" if is_variational else ""


def _row_dims(widest: Any, dims: list[str]) -> tuple[str, ...]:
    """The dimensions of chains, if any, and of draws: by name, or else by position."""
    chain = [dim for dim in ("chain", "chains") if dim in dims][:1]
    draw = [dim for dim in _DRAW_DIMS if dim in dims][:1]
    rest = [dim for dim in widest.dims if dim not in chain]
    draw = draw or rest[: 2 if len(rest) > 2 and not chain else 1]
    return (*chain, *draw) if draw else ()


def _named_array(name: str, array: Any, row_dims: tuple[str, ...]) -> NamedArray:
    dims = [dim for dim in array.dims if dim not in row_dims]
    labels = [array[dim].values if dim in array.coords else range(array.sizes[dim]) for dim in dims]
    axes = [array.dims.index(dim) for dim in row_dims]
    return NamedArray(name, array, axes, labels, tuple(unescaped(str(dim)) for dim in dims))


def read_numpyro(run: Any, request: Request) -> list[Rows]:
    """NumPyro's `MCMC`, with the `extra_fields` that it was asked to keep."""
    fields = run.get_extra_fields(group_by_chain=True)
    stats = {key: fields[name] for name, key in _NUMPYRO.items() if name in fields}
    if "potential_energy" in fields:
        stats["lp__"] = -np.asarray(fields["potential_energy"])
    request = replace(request, has_chains=True)
    (rows,) = read_dict(run.get_samples(group_by_chain=True) | stats, request)
    kernel = getattr(run, "sampler", None)
    if "num_steps" in fields and getattr(kernel, "_algo", "NUTS") == "NUTS":
        depth = np.ceil(np.log2(np.ravel(fields["num_steps"]) + 1.0))
        rows.meta["depth"] = MetaColumn("num_steps", depth)
        if limit := getattr(kernel, "_max_tree_depth", None):  # a pair has the warm-up's first
            rows.meta["at_max_depth"] = MetaColumn("max_tree_depth", depth >= np.ravel(limit)[-1])
    return [rows]
