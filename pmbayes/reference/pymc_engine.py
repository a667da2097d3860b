"""NUTS on a PyMC model: through nutpie, or beside PyMC's own steps for discrete variables."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pmbayes.arrays import Floats
from pmbayes.compat import low_rank_option, quiet
from pmbayes.errors import InputError, SamplerError, describe
from pmbayes.reference.run import Engine, Reference, Settings
from pmbayes.targets.program import Program
from pmbayes.targets.protocol import Target
from pmbayes.targets.variables import join

_PYTHON_COST = 8  # of a gradient in PyMC's own NUTS, against one in nutpie


def engine(target: Target) -> Engine:
    """The target's model with its data. A `Program` compiles once."""
    with quiet():
        import nutpie

    program, data, expand = target.nuts()
    if program.model.discrete_value_vars:
        return partial(_compound, program, data)
    try:
        compiled = program.once(
            "nuts", lambda: nutpie.compile_pymc_model(program.model, var_names=program.names)
        )
    except Exception as error:
        raise InputError(
            f"{target.about.game} could not be compiled for NUTS: {describe(error)}"
        ) from error
    return partial(_nutpie, program, compiled.with_data(**data), expand)


def _nutpie(
    program: Program,
    compiled: Any,
    expand: Callable[[Floats], Floats],
    settings: Settings,
    seed: int,
) -> Reference:
    import nutpie

    with quiet():
        start = time.perf_counter()
        # Not blocking: nutpie would answer Ctrl-C by returning the draws so far.
        running = nutpie.sample(
            compiled,
            **_common(settings),
            target_accept=settings.target_accept,
            seed=seed,
            save_warmup=False,
            progress_bar=False,
            blocking=False,
            **low_rank_option(settings.low_rank),
        )
        try:
            trace = running.wait()
        except RuntimeError as error:
            raise SamplerError(f"NUTS could not run: {describe(error)}") from error
        except KeyboardInterrupt:
            running.cancel()
            raise
    found = _reference(program, trace, settings, time.perf_counter() - start)
    return replace(found, p=expand(found.p))


def _compound(program: Program, data: dict[str, Any], settings: Settings, seed: int) -> Reference:
    import pymc as pm

    def on_draw(**_: Any) -> None:
        done[0] += 1

    model, start, done = program.model, time.perf_counter(), [0]
    with quiet(), model:
        pm.set_data(data)
        smooth = model.continuous_value_vars
        try:
            trace = pm.sample(
                **_common(settings),
                step=pm.NUTS(smooth, target_accept=settings.target_accept) if smooth else None,
                cores=1,  # more would need the user's script to have a main guard
                random_seed=seed,
                var_names=program.names,
                progressbar=False,
                compute_convergence_checks=False,
                callback=on_draw,
            )
        except Exception as error:
            raise SamplerError(f"PyMC could not run: {describe(error)}") from error
    if done[0] < settings.chains * (settings.tune + settings.draws):  # PyMC swallows Ctrl-C
        raise KeyboardInterrupt
    return _reference(program, trace, settings, time.perf_counter() - start, _PYTHON_COST)


def _common(settings: Settings) -> dict[str, int]:
    return {"draws": settings.draws, "tune": settings.tune, "chains": settings.chains}


def _reference(
    program: Program, trace: Any, settings: Settings, seconds: float, cost: int = 1
) -> Reference:
    p, stats = join([trace.posterior[name] for name in program.names]), trace.sample_stats
    if "energy" not in stats:  # no variable is continuous
        return Reference(
            p, None, np.zeros(p.shape[:2], bool), "pymc", settings, seconds, cost * p[..., 0].size
        )
    energy, diverging = np.asarray(stats["energy"]), np.asarray(stats["diverging"], dtype=bool)
    return Reference(
        p, energy, diverging, "pymc", settings, seconds, cost * int(stats["n_steps"].sum())
    )
