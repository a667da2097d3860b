"""References that are not our own NUTS run: an exact sampler, any draws, or another model."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from pmbayes.base import limits, variables
from pmbayes.base.errors import InputError, SamplerError, listing
from pmbayes.checking.reading import advice_on_missing, as_reference, matched, read_for
from pmbayes.checking.reference import exactness, health
from pmbayes.checking.reference.run import Reference
from pmbayes.checking.sampler import EXACT, Sampler
from pmbayes.checking.sampling import run_sampler
from pmbayes.checking.selection import Selection
from pmbayes.checking.target import OutsideSupport, Target
from pmbayes.io.draws import Source, renaming
from pmbayes.io.draws.trace import Column, Trace
from pmbayes.stats.rounding import Storage


def published_variables(target: Target, reference: object) -> list[str]:
    """The variables to judge if the published draws lack a free one, as posteriordb's may."""
    if not isinstance(target.default_reference, Path) or reference is not None:
        return []
    published = target.match(read_for(target, target.default_reference)).variables
    is_whole = all(variable in published for variable in target.variables if variable.free)
    return [] if is_whole else [variable.name for variable in published]


def renames_for(target: Target, rename: Mapping[str, str]) -> dict[str, str]:
    """The pairs of `--rename` that also apply to the user's own reference."""
    known = [*(variable.name for variable in target.variables), *target.column_aliases]
    return renaming.foreign(rename, known)


def variables_needed(target: Target, selection: Selection) -> list[str]:
    """The names that another model's reference must keep, to serve as this target's."""
    needed = [x.name for x in target.variables if x.free or x.name in selection.names]
    return needed + [Column.parse(x).variable for x in renames_for(target, selection.rename)]


def from_other_model(target: Target, made: Reference, name: str, selection: Selection) -> Reference:
    """The reference that was `made` for another model with the same variables."""
    trace = Trace(name, made.p, tuple(map(Column.parse, made.names)))
    trace = renaming.apply(trace, renames_for(target, selection.rename))
    trace = matched(target, trace, np.random.default_rng(0))
    # The other model's own free variables must be healthy too, though they are not kept.
    search = made.search and replace(made.search, problems=tuple(made.diagnosis))
    return _checked(target, trace, name, selection, replace(made, search=search))


def from_sampler(
    target: Target, sampler: Sampler, selection: Selection, rng: np.random.Generator
) -> Reference:
    """A reference from a sampler that is said to be exact, checked where the model allows it."""
    try:
        trace = _long_run(sampler, target, rng, selection.rename)
    except SamplerError as error:
        raise InputError(f"the reference gave no draws: {error}") from error
    if trace.importance_ess is not None:
        raise InputError(f"{sampler.name}: weighted draws cannot serve as a reference")
    trusted = replace(Reference.given(trace.draws), trusted=True)
    made = _checked(target, trace, sampler.name, selection, trusted)
    if selection.order is None:  # sorted draws are not those of the density
        exactness.check_reference(target, made.p[..., target.free_columns], sampler.name)
    return made


def from_builtin_exact(target: Target, selection: Selection, rng: np.random.Generator) -> Reference:
    """A reference from the target's sampler "exact"."""
    if (sampler := target.builtin_sampler(EXACT)) is None:
        raise InputError("--reference exact needs a game, a hard problem or a Density with exact")
    exactness.check_builtin(target, sampler)
    trace = _long_run(sampler, target, rng, {})
    assert trace.cost is not None
    made = Reference.given(selection.in_order(trace.variables, trace.draws), engine=EXACT)
    return replace(made, seconds=trace.cost.seconds, trusted=True)


def _long_run(
    sampler: Sampler, target: Target, rng: np.random.Generator, rename: Mapping[str, str]
) -> Trace:
    """As many draws of an exact sampler as a reference holds."""
    room = limits.JUDGED_VALUES // target.whole.width // health.CHAINS // 2
    length = min(sampler.reference_length, room)
    return run_sampler(sampler, target, health.CHAINS, length, rng, rename)


def from_draws(target: Target, source: Source, selection: Selection) -> Reference:
    """A reference from draws, in any form that `judge` takes."""
    if isinstance(source, np.ndarray) and source.ndim == 1:
        source = source[:, None]
    trace = as_reference(read_for(target, source, renames_for(target, selection.rename)))
    trace = matched(target, trace, np.random.default_rng(0))
    name = "the given draws" if trace.name == "the draws" else trace.name
    if trace.other_order is not None:
        raise InputError(f"{name}: its indices could be labels or positions; write x.1, x.2, ...")
    target.warnings += trace.notes
    made = Reference.given(trace.draws, trace.stats.get("diverging"))
    return _checked(target, trace, name, selection, made)


def _checked(
    target: Target, trace: Trace, name: str, selection: Selection, made: Reference
) -> Reference:
    """`made` with the target's columns, of which those that `trace` lacks are NaN.

    Draws that lack what is to be judged, or lie outside the model's support, are refused.
    """
    needed = selection.needed(target.variables)
    if missing := [variable.name for variable in needed if variable not in trace.variables]:
        otherwise = "Add that to its draws, or choose what to judge with --var"
        advice = advice_on_missing(trace, missing, otherwise)
        raise InputError(f"the reference ({name}) lacks {listing(missing)}. {advice}")
    p = np.full((*trace.draws.shape[:2], variables.width(target.variables)), np.nan)
    p[..., variables.columns(target.variables, trace.variables)] = trace.draws
    free = p[..., target.free_columns]
    if np.isfinite(free).all():
        storage = Storage(free, free, np.zeros(free.shape[-1], dtype=bool))
        try:
            target.check_support(free, storage.slack)
            whole = variables.without_rounding(target.variables, free)
            target.test_quantities(target.project(whole))
        except OutsideSupport as error:
            raise InputError(f"the reference ({name}) does not fit the model: {error}") from error
    p = selection.in_order(target.variables, p)
    monitored = [variable for variable in trace.variables if variable.free or variable in needed]
    return replace(made, p=p, monitored=variables.columns(target.variables, monitored), source=name)
