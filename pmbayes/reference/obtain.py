"""From `--reference` to a reference: run PyMC or Stan, open a saved one, or take the user's own."""

import os
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pmbayes import limits
from pmbayes.arrays import Ints
from pmbayes.errors import InputError, unknown
from pmbayes.io import draws
from pmbayes.io.draws.stored import Column, Stored
from pmbayes.loading import name_of, names_a_file, user_function
from pmbayes.reference import cache, health, own, saved
from pmbayes.reference.nuts import ENGINES, Nuts, Say
from pmbayes.reference.run import EXACT, Reference
from pmbayes.samplers import registry
from pmbayes.targets import variables
from pmbayes.targets.given import Given
from pmbayes.targets.protocol import Target
from pmbayes.targets.resolve import as_target, is_a_model

_EXACT_DRAWS = 100_000  # a chain


def obtain(
    target: Target,
    spec: Any,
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
    covered = [one for one in target.variables if one.free or one.name in selected]
    gated = variables.columns(target.variables, covered)
    name = spec.lower() if isinstance(spec, str) else ""
    if target.stored is not None:
        if name != "pymc":
            raise InputError("these draws are the reference, so no other can be named")
        p = target.stored.values
        p = p if target.order is None else target.order.apply(target.variables, p)
        given = Reference.given(p, target.stored.diverging)
        return saved.sealed(target, replace(given, **saved.modes_in(target.source)))
    if name in ENGINES:
        name = "stan" if target.kind == "stan" else name
        return _remembered(target, name, gated, rng, say, at_least, remember)
    if name == EXACT:
        return saved.sealed(target, _exact(target, rng, say))
    if isinstance(spec, Reference):
        return saved.reused(target, spec, gated, "that reference")
    if saved.is_ours(spec):
        return saved.reused(target, saved.read(Path(spec), target), gated, str(spec))
    return saved.sealed(target, _users(target, spec, rng, say, selected, remember))


def _remembered(
    target: Target,
    name: str,
    gated: Ints,
    rng: np.random.Generator,
    say: Say,
    at_least: int,
    remember: bool,
) -> Reference:
    path, identity = None, target.identity if remember else None
    if identity is not None:
        program = name == "stan" and target.stan().model.exe_file
        held, order = variables.names(target.variables), str(target.order)
        state = rng.bit_generator.state
        path = cache.entry(identity, held, order, gated.tolist(), at_least, state, program)
        kept = cache.load(path, gated)
        if kept and kept.healthy and kept.seal == saved.seal(target, kept):
            return kept
    made = saved.sealed(target, _nuts(target, name, gated, rng, say, at_least))
    if path is not None and made.healthy:
        cache.store(path, made)
    return made


def _nuts(
    target: Target, name: str, gated: Ints, rng: np.random.Generator, say: Say, at_least: int
) -> Reference:
    return Nuts(target, name, gated, rng, say).reference(at_least)


def _exact(target: Target, rng: np.random.Generator, say: Say) -> Reference:
    if target.game is None:
        raise InputError("--reference exact serves the posterior of a game only")
    say("Drawing the exact reference")
    width = max(len(target.game.outcomes), len(target.game.actions))
    count = min(_EXACT_DRAWS, limits.JUDGED_VALUES // width // health.CHAINS // 2)
    sampler, start = registry.for_game(EXACT, target.game), time.perf_counter()
    p = np.array([sampler.run(target.subject, count, one).p for one in rng.spawn(health.CHAINS)])
    return replace(Reference.given(p, engine=EXACT), seconds=time.perf_counter() - start)


def _users(
    target: Target,
    spec: Any,
    rng: np.random.Generator,
    say: Say,
    selected: Sequence[str],
    remember: bool,
) -> Reference:
    text = os.fspath(spec) if isinstance(spec, str | os.PathLike) else ""
    if hasattr(spec, "rvs"):
        spec = own.sampler_of(spec)
    function = user_function(text) if names_a_file(text) else spec
    if callable(function) and not is_a_model(function) and not own.builds_a_model(function):
        say("Drawing the reference")
        return own.from_function(target, function, name_of(spec), selected, rng)
    paired = isinstance(spec, tuple) and len(spec) == 2 and is_a_model(spec[0])
    if paired or callable(function) or is_a_model(spec):
        return _of_another_model(
            target, spec if paired else (spec, None), rng, say, selected, remember
        )
    if text and not draws.is_file(text) and not Path(text).exists():
        raise unknown("reference", text, [*ENGINES, EXACT, "FILE", "file.py:function", "FILE.stan"])
    return own.from_draws(target, spec, selected)


def _of_another_model(
    target: Target,
    spec: tuple[Any, Any],
    rng: np.random.Generator,
    say: Say,
    selected: Sequence[str],
    remember: bool,
) -> Reference:
    """That model's own reference, searched and cached as any other. It may share Stan's data."""
    model, data = spec
    if (
        data is None
        and target.kind == "stan"
        and str(getattr(model, "stan_file", model)).endswith(".stan")
    ):
        data = target.stan().data
    wanted = [one.name for one in target.variables if one.free or one.name in selected]
    other = as_target(model, data, wanted, optional=True)
    shared = [one.name for one in other.variables if one.name in wanted]
    made = obtain(other, "pymc", rng, say, shared, remember=remember)
    columns = tuple(map(Column.parse, made.names))
    given = Given.read(Stored(other.about.game, columns, made.p), target, rng)
    # The other model's own free variables must be healthy too, though they are not kept.
    search = made.search and replace(made.search, problems=tuple(made.shortcomings))
    return own.checked(target, given, other.about.game, selected, replace(made, search=search))
