"""From `--reference` to a reference: run PyMC or Stan, or open a saved one."""

import os
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from pmbayes.api import netcdf
from pmbayes.api.result import Progress, require, stream
from pmbayes.errors import InputError, unknown
from pmbayes.io.files import PathLike
from pmbayes.reference import pymc_engine, stan_engine
from pmbayes.reference.run import Engine, Reference, until_healthy
from pmbayes.targets import AnyPosterior

ENGINES = ("pymc", "stan")
ReferenceSpec = PathLike | Reference


def engine_for(posterior: AnyPosterior, name: str) -> Engine:
    """The NUTS engine named "pymc" or "stan"."""
    return (pymc_engine if name == "pymc" else stan_engine).engine(posterior)


def obtain(
    posterior: AnyPosterior, spec: ReferenceSpec, seed: int, progress: Progress
) -> Reference:
    """The reference for `posterior`. One that was made for another is refused."""
    if isinstance(spec, str) and spec.lower() in ENGINES:
        progress(f"Compiling the {'PyMC' if spec.lower() == 'pymc' else 'Stan'} model", 0, 0)
        return run(posterior, engine_for(posterior, spec.lower()), "the reference", seed, progress)
    require(spec, str | os.PathLike | Reference, "reference", "a name, a path or report.reference")
    if not isinstance(spec, Reference) and not Path(spec).suffix:
        raise unknown("reference", str(spec), [*ENGINES, "FILE.nc"])
    reference = spec if isinstance(spec, Reference) else netcdf.read_reference(Path(spec))
    if reference.fingerprint != posterior.fingerprint:
        name = "that reference" if isinstance(spec, Reference) else spec
        raise InputError(f"{name} was made for another posterior: its game, counts or prior differ")
    return reference


def run(
    posterior: AnyPosterior, engine: Engine, what: str, seed: int, progress: Progress
) -> Reference:
    """Run `engine` until it is healthy or its budget is spent."""
    progress(f"Sampling {what} with NUTS", 0, 0)
    size = max(len(posterior.game.outcomes), len(posterior.game.actions))
    found = until_healthy(engine, size, stream(seed, what), lambda why: progress(why, 0, 0))
    return replace(found, fingerprint=posterior.fingerprint)


def describe_reference(posterior: AnyPosterior, reference: Reference) -> dict[str, Any]:
    """The JSON form of a reference."""
    return {
        "healthy": reference.healthy,
        "problems": reference.problems,
        "engine": reference.engine,
        **asdict(reference.statistics),
        "efmi": reference.efmi,
        "divergences": int(reference.diverging.sum()),
        "settings": asdict(reference.settings),
        "attempts": reference.attempts,
        "seconds": reference.seconds,
        "ess_per_second": reference.statistics.ess_bulk.min() / reference.seconds,
        "prob_best": posterior.game.prob_best(reference.p),
    }
