"""The user's own reference: an exact sampler, a SciPy distribution, any draws, or another model."""

import inspect
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pmbayes.checking.draws_target import as_reference

from pmbayes.base import limits, variables
from pmbayes.base.arrays import Floats
from pmbayes.base.errors import InputError, SamplerError, listing, unknown
from pmbayes.base.loading import name_of, names_a_file, user_function
from pmbayes.checking.reference import exactness, health
from pmbayes.checking.reference.run import Reference
from pmbayes.checking.sampler import Sampler
from pmbayes.checking.sampling import Chains
from pmbayes.checking.target import OutsideSupport, Target
from pmbayes.io import draws
from pmbayes.io.draws import renaming
from pmbayes.io.draws.trace import Column, Given, Stored
from pmbayes.stats.rounding import Storage
from pmbayes.workflows.resolve import as_target, is_a_model, is_stan

DRAWS = 25_000  # a chain


def reference(
    target: Target,
    spec: Any,
    selected: Sequence[str],
    rng: np.random.Generator,
    of_model: Callable[..., Reference],
) -> Reference:
    """Whichever of them `spec` is. `of_model` makes another model's own reference."""
    text = os.fspath(spec) if isinstance(spec, str | os.PathLike) else ""
    spec = _sampler_of(spec) if hasattr(spec, "rvs") else spec
    function = user_function(text) if names_a_file(text) else spec
    model, data = spec if isinstance(spec, tuple) and len(spec) == 2 else (spec, None)
    if is_a_model(model) or (callable(function) and not _is_a_sampler(function)):
        if data is None and is_stan(model) and target.kind == "stan":
            data = target.stan().data
        return _from_model(target, model, data, selected, of_model)
    if callable(function):
        return _from_function(target, function, name_of(spec), selected, rng)
    if text and not draws.is_file(text) and not Path(text).exists():
        raise unknown("reference", text, ["pymc", "stan", "exact", "FILE", "file.py:function"])
    return _from_draws(target, spec, selected)


def published_variables(target: Target, reference: Any) -> list[str]:
    """What to judge against published draws that lack a free variable, as posteriordb's may."""
    if target.published is None or reference is not None:
        return []
    held = target.match(draws.read(target.published, **Given.wanted(target))).variables
    is_whole = all(variable in held for variable in target.variables if variable.free)
    return [] if is_whole else [variable.name for variable in held]


def renames_for(target: Target) -> dict[str, str]:
    """Those of `--rename` that hold for the user's own reference too."""
    known = [*(variable.name for variable in target.variables), *target.about.outcomes]
    return renaming.foreign(target.rename, known)


def _is_a_sampler(function: Callable[..., Any]) -> bool:
    """Whether it takes `(model, draws, rng)`, where one that builds a model takes nothing."""
    try:
        inspect.signature(function).bind(None, None, None)
    except TypeError:
        return False
    return True


def _from_model(
    target: Target,
    model: Any,
    data: Any,
    selected: Sequence[str],
    of_model: Callable[..., Reference],
) -> Reference:
    wanted = [x.name for x in target.variables if x.free or x.name in selected]
    wanted += [Column.parse(theirs).variable for theirs in renames_for(target)]
    other = as_target(model, data, wanted)
    made, name = of_model(other, selected=wanted), other.about.game
    stored = Stored(name, tuple(map(Column.parse, made.names)), made.p)
    stored = renaming.apply(stored, renames_for(target))
    given = Given.read(stored, target, np.random.default_rng(0))
    # The other model's own free variables must be healthy too, though they are not kept.
    search = made.search and replace(made.search, problems=tuple(made.diagnosis))
    return _checked(target, given, name, selected, replace(made, search=search))


def _from_function(
    target: Target, function: Any, name: str, selected: Sequence[str], rng: np.random.Generator
) -> Reference:
    """From a sampler that is said to be exact, which is checked where the model allows it."""
    count = limits.JUDGED_VALUES // len(variables.names(target.variables)) // health.CHAINS // 2
    sampler = Sampler(name, function)
    try:
        given = Chains.run(sampler, target, health.CHAINS, min(DRAWS, count), rng).given
    except SamplerError as error:
        raise InputError(f"the reference gave no draws: {error}") from error
    if given.importance_ess is not None:
        raise InputError(f"{name}: weighted draws cannot serve as a reference")
    made = _checked(target, given, name, selected, replace(Reference.given(given.p), trusted=True))
    exactness.check_reference(target, made.p[..., variables.free_columns(target.variables)], name)
    return made


def _sampler_of(distribution: Any) -> Callable[[Any, int, np.random.Generator], Floats]:
    """A frozen SciPy distribution of the free variables, in the model's order, as a sampler."""

    def sample(subject: Any, count: int, rng: np.random.Generator) -> Floats:
        if hasattr(distribution, "dist"):  # of one variable, but its parameters may be arrays
            shape = (count, *np.shape(distribution.median()))
            return distribution.rvs(size=shape, random_state=rng).reshape(count, -1)
        return np.reshape(distribution.rvs(size=count, random_state=rng), (count, -1))

    sample.__name__ = f"SciPy's {name_of(getattr(distribution, 'dist', distribution))}"
    sample.__name__ = sample.__name__.removesuffix("_gen").removesuffix("_frozen")
    return sample


def _from_draws(target: Target, source: Any, selected: Sequence[str]) -> Reference:
    """Anything that `judge` takes as a reference."""
    if isinstance(source, np.ndarray) and source.ndim == 1:
        source = source[:, None]
    wanted = Given.wanted(target)
    wanted["rename"] = renames_for(target)
    stored = draws.read(source, **wanted)
    given = Given.read(as_reference(stored), target, np.random.default_rng(0))
    name = "the given draws" if stored.name == "the draws" else stored.name
    if given.other is not None:
        raise InputError(f"{name}: its indices could be labels or places; write places as x.1, x.2")
    target.warnings += given.notes
    return _checked(target, given, name, selected, Reference.given(given.p, stored.diverging))


def _checked(
    target: Target, given: Given, name: str, selected: Sequence[str], made: Reference
) -> Reference:
    """`made` with the target's columns, of which those that `given` lacks are NaN.

    Draws that lack what is to be judged, or lie outside the model's support, are refused.
    """
    needed = [
        variable
        for variable in target.variables
        if (variable.name in selected if selected else variable.free)
    ]
    if missing := [variable.name for variable in needed if variable not in given.variables]:
        advice = given.advice(missing, "Add that to its draws, or choose what to judge with --var")
        raise InputError(f"the reference ({name}) lacks {listing(missing)}. {advice}")
    p = np.full((*given.p.shape[:2], len(variables.names(target.variables))), np.nan)
    p[..., variables.columns(target.variables, given.variables)] = given.p
    free = p[..., variables.free_columns(target.variables)]
    if np.isfinite(free).all():
        _check_support(target, free, name)
    if target.order is not None:
        p = target.order.apply(target.variables, p)
    gated = [variable for variable in given.variables if variable.free or variable in needed]
    return replace(made, p=p, gated=variables.columns(target.variables, gated), source=name)


def _check_support(target: Target, free: Floats, name: str) -> None:
    storage = Storage(free, free, np.zeros(free.shape[-1], dtype=bool))
    try:
        target.check_support(free, storage.slack)
        target.derived(target.tidy(variables.with_whole_simplexes(target.variables, free)))
    except OutsideSupport as error:
        raise InputError(f"the reference ({name}) does not fit the model: {error}") from error
