"""The sampler's statistics, as ArviZ's `sample_stats` and Turing's tables name them."""

import re
from typing import Any

import numpy as np

from pmbayes.base.arrays import Bools, Floats
from pmbayes.base.names import fold
from pmbayes.io.draws.request import Request, role
from pmbayes.io.draws.rows import FLAGS, STATISTICS, MetaColumn, Rows

_SAMPLE_STATS = {  # roles that these names have in sample_stats only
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
_BY_MAXIMUM = (*FLAGS, "depth", "steps", "warmup")  # over the parts of a compound step
_U_TURN = 2.5  # step size times steps, below which none is near: a unit normal's takes π
_DEEPEST_SHARE = 0.5  # of the trees, which must be the deepest
_SLOW = 1.5  # a mean squared step over the variance, which is 2 for independent draws
# What AdvancedHMC records. No model is likely to have a variable of one of these names.
_ADVANCED_HMC = {
    "is_accept": "is_accept__",
    "hamiltonian_energy": "energy__",
    "hamiltonian_energy_error": "energy_error__",
    "max_hamiltonian_energy_error": "max_energy_error__",
    "nom_step_size": "nom_step_size__",
    "numerical_error": "divergent__",
    "tree_depth": "treedepth__",
}
_DENSITIES = ("lp", "logjoint", "logprior", "loglikelihood", "logevidence", "log_density")
_TURING = _ADVANCED_HMC | {
    name: f"{name}__" for name in (*_DENSITIES, "n_steps", "acceptance_rate", "step_size")
}
_JOINT = ("lp", "logjoint", "log_density")  # the whole log density, in one version or another


def _without_warm_up(stats: Any, like: Any) -> Any:
    """ArviZ's `from_cmdstanpy` may leave a saved warm-up at the start of the statistics alone.

    It shows in the step size, which is still being adapted there.
    """
    extra = stats.sizes.get("draw", 0) - like.sizes.get("draw", np.inf)
    by_cmdstanpy = stats.attrs.get("inference_library") == "cmdstanpy"
    if extra <= 0 or not by_cmdstanpy or "step_size" not in stats:
        return stats
    if not stats["step_size"].isel(draw=slice(extra)).diff("draw").any():
        return stats
    return stats.isel(draw=slice(extra, None))


def add(rows: Rows, stats: Any, like: Any, row_dims: tuple[str, ...], request: Request) -> None:
    """Add the group `stats` to `rows`. `like` is any variable of the posterior, with its draws."""
    stats = _without_warm_up(stats, like)
    for name in stats.data_vars:
        plain_name = _STEP_METHOD.sub("", str(name))
        kind, stat = _SAMPLE_STATS.get(plain_name) or role(plain_name), stats[name]
        if kind not in (*STATISTICS, "steps", "step_size", "warmup", "weight", "log_weight"):
            continue
        try:
            methods = [dim for dim in stat.dims if dim not in row_dims]  # of a compound step
            if kind in _BY_MAXIMUM:
                stat = stat.max(methods)
            elif kind == "log_density":
                stat = stat.isel(dict.fromkeys(methods, -1))
            stat = stat.reindex(
                {dim: like[dim] for dim in row_dims if stat.sizes[dim] != like.sizes[dim]}
            )
            values = np.asarray(stat.transpose(*row_dims), dtype=float).ravel()
        except (KeyError, TypeError, ValueError):
            if kind in ("weight", "log_weight"):
                raise request.error(
                    f'"{name}" in sample_stats has shape {stat.shape}; give one weight a draw'
                ) from None
            continue
        if plain_name == "potential_energy":
            values = -values
        if kind in _BY_MAXIMUM and kind in rows.meta:
            rows.meta[kind] = MetaColumn(str(name), np.fmax(rows.meta[kind].values, values))
        elif kind != "warmup" or (values == 1).any():
            rows.meta.setdefault(kind, MetaColumn(str(name), values))
    _complete_trees(rows)


def _complete_trees(rows: Rows) -> None:
    """Work out the depth, and which trees reached its limit, if only the steps are recorded."""
    meta = rows.meta
    steps, size = meta.pop("steps", None), meta.pop("step_size", None)
    if steps:
        with np.errstate(invalid="ignore"):
            levels = np.log2(steps.values + 1)
        if levels.max() % 1 == 0:  # the longest trajectory is a whole tree, so they are of NUTS
            meta.setdefault("depth", MetaColumn(steps.header, np.ceil(levels)))
    if size and "depth" in meta and "at_max_depth" not in meta:
        flags = _hit_depth_limit(meta["depth"].values, size.values, rows.values)
        if flags is not None:
            meta["at_max_depth"] = MetaColumn(size.header, flags)


def _hit_depth_limit(depth: Floats, step_size: Floats, values: Floats) -> Bools | None:
    """The deepest trees, if they plainly met a limit; None if they may have ended by themselves.

    They met one if they are most of the trees, are too short to turn in variables that warm-up has
    scaled to unit variance, and move the typical column of `values` (row, column) only a little.
    """
    deepest = depth == depth.max()
    if (
        deepest.mean() < _DEEPEST_SHARE
        or not np.median(step_size[deepest]) * 2 ** depth.max() < _U_TURN
    ):
        return None
    variances = values.var(axis=0)
    if not (varies := variances > 0).any():
        return None
    steps = np.square(np.diff(values[:, varies], axis=0)).mean(axis=0) / variances[varies]
    return deepest if np.median(steps) < _SLOW else None


def of_turing(header: list[str], request: Request) -> dict[str, str]:
    """Stan's name for each of Turing's statistics in `header`; empty if Turing did not write it."""
    names = [name for name in header if name in _TURING and fold(name) not in request.expected]
    laid_out = header[:2] == ["iteration", "chain"] and not set(names).isdisjoint(_DENSITIES)
    needed = 1 if "iteration" in header else 2
    if laid_out or len(_ADVANCED_HMC.keys() & names) >= needed:
        joint = [name for name in _JOINT if name in names][:1]
        return {name: _TURING[name] for name in names} | dict.fromkeys(joint, "lp__")
    return {}
