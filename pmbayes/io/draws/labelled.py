"""ArviZ's data, in memory or in netCDF, xarray's datasets and arrays, and NumPyro's runs."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from pmbayes.base.errors import listing
from pmbayes.base.inputs import note_read
from pmbayes.base.names import fold, unescaped
from pmbayes.io.draws import trees
from pmbayes.io.draws.arrays import check_chains, read_dict
from pmbayes.io.draws.request import Request, role
from pmbayes.io.draws.rows import FLAGS, STATISTICS, Mark, Rows
from pmbayes.io.draws.variables import Variable, collect

_DRAW_DIMS = ("draw", "sample", "draws", "samples", "iteration")
_STATS = {  # roles that these names have in sample_stats only
    "energy": "energy",
    "tree_depth": "depth",
    "depth": "depth",  # nutpie
    "reached_max_treedepth": "at_max_depth",  # PyMC
    "maxdepth_reached": "at_max_depth",  # nutpie
    "reached_max_tree_depth": "at_max_depth",  # NumPyro
    "treedepth": "depth",
    "num_trajectory_expansions": "depth",  # BlackJAX
    "is_divergent": "diverging",  # BlackJAX
    "numerical_error": "diverging",  # Turing
    "hamiltonian_energy": "energy",  # Turing
    "n_steps": "steps",
    "num_steps": "steps",  # NumPyro
    "step_size": "step_size",
    "lp": "log_density",
    "logp": "log_density",  # nutpie
    "model_logp": "log_density",  # PyMC's ZarrTrace
    "log_density": "log_density",  # Turing
    "potential_energy": "log_density",  # NumPyro, with the other sign
    "lp_approx": "log_approx",
}
_STEP_METHOD = re.compile(r"^sampler_\d+__")  # PyMC's prefix for each part of a compound step
_LARGEST_COUNTS = (*FLAGS, "depth", "steps", "warmup")  # where several step methods record one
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
        own = {fold(name) for name in arrays if request.is_candidate(name)}
        request = replace(request, expected=request.expected | own)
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
        like = next(iter(drawn.values()))
        _add_stats(rows, _without_warm_up(stats, like), like, lead, request)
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


def _without_warm_up(stats: Any, like: Any) -> Any:
    """ArviZ's `from_cmdstanpy` may leave a saved warm-up at the start of the statistics alone.

    It shows in the step size, which is still being adapted there.
    """
    extra = stats.sizes.get("draw", 0) - like.sizes.get("draw", np.inf)
    if (
        extra <= 0
        or stats.attrs.get("inference_library") != "cmdstanpy"
        or "step_size" not in stats
    ):
        return stats
    if not stats["step_size"].isel(draw=slice(extra)).diff("draw").any():
        return stats
    return stats.isel(draw=slice(extra, None))


def _add_stats(rows: Rows, stats: Any, like: Any, lead: tuple[Any, ...], request: Request) -> None:
    for name in stats.data_vars:
        own = _STEP_METHOD.sub("", str(name))
        kind, stat = _STATS.get(own) or role(own), stats[name]
        if kind not in (*STATISTICS, "steps", "step_size", "warmup", "weight", "log_weight"):
            continue
        try:
            methods = [dim for dim in stat.dims if dim not in lead]  # each step method gives one
            if kind in _LARGEST_COUNTS:
                stat = stat.max(methods)
            elif kind == "log_density":
                stat = stat.isel(dict.fromkeys(methods, -1))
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
        if own == "potential_energy":
            values = -values
        if kind in _LARGEST_COUNTS and kind in rows.marks:
            rows.marks[kind] = Mark(str(name), np.fmax(rows.marks[kind].values, values))
        elif kind != "warmup" or (values == 1).any():
            rows.marks.setdefault(kind, Mark(str(name), values))
    _complete_trees(rows)


def _complete_trees(rows: Rows) -> None:
    """Work out the depth, and which trees reached its limit, if only the steps are recorded."""
    marks = rows.marks
    steps, size = marks.pop("steps", None), marks.pop("step_size", None)
    if steps and (depth := trees.depth_of(steps.values)) is not None:
        marks.setdefault("depth", Mark(steps.header, depth))
    if size and "depth" in marks and "at_max_depth" not in marks:
        flags = trees.cut_short(marks["depth"].values, size.values, rows.values)
        if flags is not None:
            marks["at_max_depth"] = Mark(size.header, flags)


def read_numpyro(run: Any, request: Request) -> list[Rows]:
    """NumPyro's `MCMC`, with the `extra_fields` that it was asked to keep."""
    fields = run.get_extra_fields(group_by_chain=True)
    statistics = {key: fields[name] for name, key in _NUMPYRO.items() if name in fields}
    if "potential_energy" in fields:
        statistics["lp__"] = -np.asarray(fields["potential_energy"])
    request = replace(request, has_chains=True)
    (rows,) = read_dict(run.get_samples(group_by_chain=True) | statistics, request)
    kernel = getattr(run, "sampler", None)
    if "num_steps" in fields and getattr(kernel, "_algo", "NUTS") == "NUTS":
        depth = np.ceil(np.log2(np.ravel(fields["num_steps"]) + 1.0))
        rows.marks["depth"] = Mark("num_steps", depth)
        if most := getattr(kernel, "_max_tree_depth", None):  # a pair has the warm-up's first
            rows.marks["at_max_depth"] = Mark("max_tree_depth", depth >= np.ravel(most)[-1])
    return [rows]
