"""Every difference between PyMC 5 with ArviZ 0.23, and PyMC 6 with ArviZ 1."""

import inspect
import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module, metadata
from types import ModuleType
from typing import Any

import numpy as np

from pmbayes.base.arrays import Floats


@contextmanager
def quiet(*, errors: bool = False) -> Iterator[None]:
    """Silence the libraries. What they would warn of, we check and report ourselves."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR if errors else logging.WARNING)
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(before)


@cache
def arviz() -> ModuleType:
    """ArviZ, imported without its notices."""
    with quiet():
        import arviz
    return arviz


@cache
def _is_legacy() -> bool:
    return metadata.version("arviz").startswith("0.")


def inference_data(groups: dict[str, Any]) -> Any:
    """Datasets by group name, as the installed ArviZ takes them."""
    import xarray

    return arviz().InferenceData(**groups) if _is_legacy() else xarray.DataTree.from_dict(groups)


def low_rank_option(wanted: bool) -> dict[str, Any]:
    """The argument that asks nutpie for low-rank adaptation of the mass matrix."""
    import nutpie

    if "adaptation" in inspect.signature(nutpie.sample).parameters:
        return {"adaptation": "low_rank" if wanted else "diag"}
    return {"low_rank_modified_mass_matrix": wanted}


def in_this_process(fit_pathfinder: Callable[..., object]) -> dict[str, Any]:
    """The arguments that keep pymc-extras' Pathfinder in one process, and silent."""
    if "parallel" in inspect.signature(fit_pathfinder).parameters:
        return {"parallel": False}
    return {"concurrent": None, "display_summary": False}


def start_chain(steps: Any, rng: np.random.Generator, tune: int, draws: int) -> None:
    """Make a `pm.CompoundStep` ready for a new chain, as `pm.sample` does."""
    if hasattr(steps, "setup_chain"):
        steps.setup_chain(rng, tune, draws)
    else:
        steps.set_rng(rng)
    steps.reset_tuning()
    for method in steps.methods:
        for step in getattr(method, "methods", [method]):  # one for each variable
            step.tune, step.iter_count = True, 0


def include_paths(model: Any) -> list[str]:
    """The include paths of a `CmdStanModel`. Newer versions of CmdStanPy keep them private."""
    options = getattr(model, "_stanc_options", None) or getattr(model, "stanc_options", {})
    paths = options.get("include-paths", [])
    return paths.split(",") if isinstance(paths, str) else paths


def psis_loo(log_likelihood: Floats, efficiency: float = 1.0) -> tuple[Floats, Floats]:
    """Each column's leave-one-out log density and Pareto k-hat, from (chain, draw, column)."""
    import xarray

    library = arviz() if _is_legacy() else import_module("arviz_stats")  # it loads no plots
    group = xarray.Dataset({"y": (("chain", "draw", "column"), log_likelihood)})
    with quiet():
        data = inference_data({"posterior": group, "log_likelihood": group})
        result = library.loo(data, pointwise=True, reff=efficiency)
    return np.asarray(result.loo_i if _is_legacy() else result.elpd_i), np.asarray(result.pareto_k)
