"""From `--reference` to a reference: run PyMC or Stan, open a saved one, or take given draws."""

import math
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from pmbayes import limits
from pmbayes.arrays import Ints
from pmbayes.errors import InputError, unknown
from pmbayes.io.files import PathLike
from pmbayes.reference import cache, health, pymc_engine, saved, stan_engine
from pmbayes.reference.run import EXACT, GIVEN, Engine, Reference, Settings, until_healthy
from pmbayes.samplers import registry
from pmbayes.targets import variables
from pmbayes.targets.protocol import Target

ENGINES: dict[str, Callable[[Target], Engine]] = {
    "pymc": pymc_engine.engine,
    "stan": stan_engine.engine,
}
Say = Callable[[str], None]
ReferenceSpec = PathLike | Reference
_EXACT_DRAWS = 100_000  # a chain


def obtain(
    target: Target,
    spec: ReferenceSpec,
    rng: np.random.Generator,
    say: Say = lambda message: None,
    selected: Sequence[str] = (),
    at_least: int = 0,
    remember: bool = False,
) -> Reference:
    """The reference for `target`, whose health covers the free and the `selected` variables.

    "pymc", the default, stands for a Stan program's or given draws' own. NUTS makes
    `at_least` so many draws. With `remember`, a healthy run is kept in the cache, or taken from it.
    """
    gated = variables.columns(
        target.variables, [one for one in target.variables if one.free or one.name in selected]
    )
    name = spec.lower() if isinstance(spec, str) else ""
    if target.stored is not None:
        if name != "pymc":
            raise InputError("these draws are the reference, so no other can be named")
        p, diverging = target.stored.values, target.stored.diverging
        settings = Settings(p.shape[1], 0, math.nan, len(p), False)
        diverging = np.zeros(p.shape[:2], bool) if diverging is None else diverging
        return Reference(p, None, diverging, GIVEN, settings, math.nan, 0)
    if name in ENGINES:
        name = "stan" if target.kind == "stan" else name
        path, identity = None, target.identity if remember else None
        if identity is not None:
            held, maker = variables.names(target.variables), name == "stan" and target.stan().model
            state = rng.bit_generator.state
            path = cache.entry(
                identity, held, gated.tolist(), at_least, state, maker and maker.exe_file
            )
            if (kept := cache.load(path, gated)) and kept.healthy:
                return kept
        found = _nuts(target, name, gated, rng, say, at_least)
        if path is not None and found.healthy:
            cache.store(path, found)
        return found
    if name == EXACT:
        return _exact(target, rng, say)
    if isinstance(spec, Reference):
        saved.check_made_for(target, spec.fingerprint, "that reference")
        if spec.p.shape[-1] != len(variables.names(target.variables)):
            raise InputError("that reference holds other variables; make it anew")
        return (
            spec
            if spec.gated is None or np.array_equal(spec.gated, gated)
            else replace(spec, gated=gated)
        )
    if not isinstance(spec, str | os.PathLike):
        raise InputError(
            f"reference takes a name, a path or report.reference, not a {type(spec).__name__}"
        )
    if not Path(spec).suffix:
        raise unknown("reference", str(spec), [*ENGINES, EXACT, "FILE.nc"])
    return replace(saved.read(Path(spec), target), gated=gated)


def _nuts(
    target: Target, name: str, gated: Ints, rng: np.random.Generator, say: Say, at_least: int
) -> Reference:
    say(f"Compiling the {'PyMC' if name == 'pymc' else 'Stan'} model")
    engine = ENGINES[name](target)
    say("Sampling with NUTS")
    return until_healthy(
        lambda *run: replace(engine(*run), gated=gated, fingerprint=target.fingerprint),
        max(len(variables.names(target.variables)), len(target.about.actions)),
        rng,
        say,
        work=target.work,
        at_least=at_least,
        low_rank=target.low_rank,
    )


def _exact(target: Target, rng: np.random.Generator, say: Say) -> Reference:
    if target.game is None:
        raise InputError("--reference exact serves the posterior of a game only")
    say("Drawing the exact reference")
    width = max(len(target.game.outcomes), len(target.game.actions))
    draws = min(_EXACT_DRAWS, limits.JUDGED_VALUES // width // health.CHAINS // 2)
    sampler, start = registry.for_game(EXACT, target.game), time.perf_counter()
    p = np.array([sampler.run(target.subject, draws, own).p for own in rng.spawn(health.CHAINS)])
    settings, seconds = Settings(draws, 0, math.nan, len(p), False), time.perf_counter() - start
    return Reference(
        p, None, np.zeros(p.shape[:2], bool), EXACT, settings, seconds, 0, 1, target.fingerprint
    )
