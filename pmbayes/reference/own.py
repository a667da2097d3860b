"""The user's own reference: an exact sampler, a SciPy distribution, any draws, or another model."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pmbayes import limits
from pmbayes.arrays import Floats
from pmbayes.errors import InputError, SamplerError, listing
from pmbayes.io import draws
from pmbayes.loading import name_of
from pmbayes.reference import health
from pmbayes.reference.run import Reference
from pmbayes.samplers.chains import Chains
from pmbayes.samplers.protocol import Sampler
from pmbayes.stats.rounding import Storage
from pmbayes.targets import variables
from pmbayes.targets.given import Given, as_reference
from pmbayes.targets.protocol import OutsideSupport, Target

_DRAWS = 25_000  # a chain


def builds_a_model(function: Callable[..., Any]) -> bool:
    """Whether it is called with nothing, where a sampler takes `(model, draws, rng)`."""
    try:
        inspect.signature(function).bind(None, None, None)
    except TypeError:
        return True
    return False


def from_function(
    target: Target, function: Any, name: str, selected: Sequence[str], rng: np.random.Generator
) -> Reference:
    """From a sampler that is trusted to be exact."""
    count = limits.JUDGED_VALUES // len(variables.names(target.variables)) // health.CHAINS // 2
    try:
        given = Chains.run(
            Sampler(name, function), target, health.CHAINS, min(_DRAWS, count), rng
        ).given
    except SamplerError as error:
        raise InputError(f"the reference gave no draws: {error}") from error
    if given.importance_ess is not None:
        raise InputError(f"{name}: weighted draws cannot serve as a reference")
    return checked(target, given, name, selected, replace(Reference.given(given.p), trusted=True))


def sampler_of(distribution: Any) -> Callable[[Any, int, np.random.Generator], Floats]:
    """A frozen SciPy distribution of the free variables, in the model's order, as a sampler."""

    def sample(subject: Any, count: int, rng: np.random.Generator) -> Floats:
        if hasattr(distribution, "dist"):  # of one variable, but its parameters may be arrays
            shape = (count, *np.shape(distribution.median()))
            return distribution.rvs(size=shape, random_state=rng).reshape(count, -1)
        return np.reshape(distribution.rvs(size=count, random_state=rng), (count, -1))

    sample.__name__ = f"SciPy's {name_of(getattr(distribution, 'dist', distribution))}"
    sample.__name__ = sample.__name__.removesuffix("_gen").removesuffix("_frozen")
    return sample


def from_draws(target: Target, source: Any, selected: Sequence[str]) -> Reference:
    """Anything that `judge` takes as a reference."""
    if isinstance(source, np.ndarray) and source.ndim == 1:
        source = source[:, None]
    stored = draws.read(source, **Given.wanted(target))
    given = Given.read(as_reference(stored), target, np.random.default_rng(0))
    name = "the given draws" if stored.name == "the draws" else stored.name
    if given.other is not None:
        raise InputError(f"{name}: its indices could be labels or places; write places as x.1, x.2")
    return checked(target, given, name, selected, Reference.given(given.p, stored.diverging))


def checked(
    target: Target, given: Given, name: str, selected: Sequence[str], made: Reference
) -> Reference:
    """`made` with the target's columns, of which those that `given` lacks are NaN.

    Draws that lack what is to be judged, or lie outside the model's support, are refused.
    """
    needed = [one for one in target.variables if (one.name in selected if selected else one.free)]
    if missing := [one.name for one in needed if one not in given.variables]:
        raise InputError(
            f"the reference ({name}) lacks {listing(missing)}; add that to it, or choose what to "
            "judge with --var"
        )
    p = np.full((*given.p.shape[:2], len(variables.names(target.variables))), np.nan)
    p[..., variables.columns(target.variables, given.variables)] = given.p
    free = p[..., variables.free_columns(target.variables)]
    if np.isfinite(free).all():
        _check_support(target, free, name)
    if target.order is not None:
        p = target.order.apply(target.variables, p)
    gated = [one for one in given.variables if one.free or one in needed]
    return replace(made, p=p, gated=variables.columns(target.variables, gated), source=name)


def _check_support(target: Target, free: Floats, name: str) -> None:
    storage = Storage(free, free, np.zeros(free.shape[-1], dtype=bool))
    try:
        target.check_support(free, storage.slack)
        target.derived(target.tidy(variables.with_whole_simplexes(target.variables, free)))
    except OutsideSupport as error:
        raise InputError(f"the reference ({name}) does not fit the model: {error}") from error
