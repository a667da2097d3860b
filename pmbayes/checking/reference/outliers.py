"""Tells whether judged draws that lie outside the reference are wrong, or in a mode it lacks."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy.special import softmax

from pmbayes.base import variables
from pmbayes.base.arrays import Floats, Ints, evenly
from pmbayes.base.compat import quiet
from pmbayes.base.errors import InputError
from pmbayes.base.progress import Announce
from pmbayes.checking.reference import saved
from pmbayes.checking.reference.health import Problem
from pmbayes.checking.reference.pilots import PilotSearch, Region
from pmbayes.checking.reference.run import GIVEN, Reference, Search
from pmbayes.checking.reference.search import ModeSearch
from pmbayes.checking.selection import Selection
from pmbayes.checking.target import HasNuts, OutsideSupport, Target
from pmbayes.io.draws.trace import Trace
from pmbayes.stats.extent import Extent, describe_location, outlying_draws

_LOOKED_AT = 20_000  # draws of each sampler
_STARTS, _FURTHEST, _HIGHEST = 16, 2, 4  # starts for a sampler in each round: in all, and by kind
_ROUNDS = 4  # each of which follows the draws that no mode found so far explains
_MAY_LACK = 2e-3  # the share of the mass that a user's 1,000 effective draws may miss by chance


@quiet()  # pilot chains go where numbers overflow
def with_modes_of(
    target: Target,
    reference: Reference,
    judged: Mapping[str, Trace],
    selection: Selection,
    rng: np.random.Generator,
    announce: Announce,
) -> Reference:
    """The reference, after pilot chains from the outlying `judged` draws have looked for modes.

    If they find one that it lacks, our own reference is made anew, and a user's is unhealthy. One
    that an early release saved has never been searched, so it also gets dispersed starts.
    """
    if not isinstance(target, HasNuts) or target.one_mode or reference.trusted:
        return reference
    unsearched = reference.search is None and reference.engine != GIVEN
    known = _draws_by_mode(reference)
    if not reference.healthy or not (unsearched or any(_outlying(target, known, judged).values())):
        return reference
    try:
        nuts = ModeSearch(target, target.library, selection, rng, announce)
    except InputError as error:  # the user's own reference may be all that can serve this model
        return _noted(reference, f"No pilot chains could start from the outlying draws: {error}.")
    pilots = nuts.new_pilots(reference.settings.low_rank)
    like = np.nan_to_num(known[0][-1])
    pilots.begin_at([nuts.engine.locate(draws[-1:], like)[0] for draws in known])
    if not pilots.regions:
        return _noted(reference, "No pilot chains could start from its draws, so none were run.")
    if unsearched:
        pilots.disperse()
    finders, lacking = [], _lacking(nuts, pilots, known)
    for _ in range(_ROUNDS):
        before = len(lacking)
        covered = known + [nuts.in_order(region.p) for region in lacking]
        for name, rows in _outlying(target, covered, judged).items():
            count = len(lacking)
            pilots.run_batch(nuts.engine.locate(np.array(rows), like) if rows else [])
            if len(lacking := _lacking(nuts, pilots, known)) > count and name not in finders:
                finders.append(name)
        if len(lacking) == before:
            break
    else:
        pilots.unfinished = "the judged draws kept leading to new modes"
    if reference.source:
        return _unless_lacking(reference, pilots, lacking, known)
    if not lacking and not pilots.unfinished:
        return _noted(reference) if unsearched else reference
    who = f"The draws of {', '.join(finders)}" if finders else "Pilot chains"
    pilots.disperse()
    note = f"{who} led to a mode that the reference lacked, so it was made anew for every verdict."
    return _noted(saved.marked(target, nuts.reference(), selection), note)


def _draws_by_mode(reference: Reference) -> list[Floats]:
    """The draws of each mode that has enough of them to show where it lies."""
    if reference.labels is None:
        return [reference.p.reshape(-1, reference.p.shape[-1])]
    masks = [reference.labels == k for k in range(len(reference.modes))]
    return [reference.p[mask] for mask in masks if mask.sum() >= 20]


def _outlying(
    target: Target, known: list[Floats], judged: Mapping[str, Trace]
) -> dict[str, list[Floats]]:
    """Some of each sampler's draws outside all `known` sets. Variables that it lacks are NaN."""
    outlying: dict[str, list[Floats]] = {}
    for name, trace in judged.items():
        rows = np.full((min(trace.draws[..., 0].size, _LOOKED_AT), known[0].shape[1]), np.nan)
        columns = variables.columns(target.variables, trace.variables)
        rows[:, columns] = evenly(trace.draws.reshape(-1, len(columns)), _LOOKED_AT)
        shared = columns[np.isfinite(known[0][:, columns]).all(axis=0)]
        if np.isin(target.free_columns, shared).all():
            shared = target.free_columns
        rows = rows[np.isfinite(rows[:, shared]).all(axis=1)]
        if not rows.size or not shared.size:
            continue
        *theirs, ours = _with_density(target, [*(evenly(x, 4_000) for x in known), rows], shared)
        outside = outlying_draws(list(map(Extent, theirs)), ours)
        # Take the furthest draws, those of highest density (the last column), and a few others.
        highest = outside[np.argsort(-ours[outside, -1])]
        chosen = [*outside[:_FURTHEST], *highest[:_HIGHEST], *evenly(np.sort(outside), _STARTS)]
        outlying[name] = list(rows[list(dict.fromkeys(chosen))[:_STARTS]])
    return outlying


def _with_density(target: Target, sides: list[Floats], columns: Ints) -> list[Floats]:
    """The `columns` of each set of draws, and then the target's measure of fit if it has one."""
    plain = [side[:, columns] for side in sides]
    if np.array_equal(columns, target.free_columns) and target.quantity_names:
        with suppress(OutsideSupport):  # the verdict will say so, unless rounding is the cause
            fits = [target.test_quantities(x[None])[-1].values[0] for x in plain]
            return [np.column_stack(pair) for pair in zip(plain, fits, strict=True)]
    return plain


def _lacking(nuts: ModeSearch, pilots: PilotSearch, known: list[Floats]) -> list[Region]:
    """The important regions whose draws lie in none of the `known` sets."""
    if len(pilots.regions) < 2:
        return []
    columns = np.isfinite(known[0]).all(axis=0)
    extents = [Extent(draws[:, columns]) for draws in known]
    draws = {region: nuts.in_order(region.p)[:, columns] for region in pilots.important()}
    return [region for region, p in draws.items() if not any(x.contains(p) for x in extents)]


def _unless_lacking(
    reference: Reference, pilots: PilotSearch, lacking: list[Region], known: list[Floats]
) -> Reference:
    """The user's reference, with a problem if the regions that it lacks hold enough of the mass."""
    shares = softmax([region.log_mass for region in pilots.regions])
    share = sum(shares[pilots.regions.index(region)] for region in lacking)
    if not share > _MAY_LACK:
        return reference
    where = describe_location(reference.names, lacking[0].p, [lacking[0].p, *known])
    text = f"it lacks a mode at {where}, and so about {share:.2g} of the mass"
    problem = Problem(text, "Give a reference that covers every mode, or leave out --reference")
    return reference.changed(search=replace(reference.search or Search(), problems=(problem,)))


def _noted(reference: Reference, *notes: str) -> Reference:
    search = reference.search or Search()
    return reference.changed(search=replace(search, notes=(*notes, *search.notes)))
