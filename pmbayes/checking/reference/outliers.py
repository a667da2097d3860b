"""Judged draws that lie where the reference has never been: a fault, or a mode that it lacks?"""

from collections.abc import Mapping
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
_LEADS, _FURTHEST, _HIGHEST = 16, 2, 4  # scouts for a sampler in each round, and of those
_ROUNDS = 4  # each of which follows the draws that no mode found so far explains
_USERS_LACK = 2e-3  # of the mass, which the user's own 1,000 effective draws may miss by chance


@quiet()  # scouts go where numbers overflow
def followed(
    target: Target,
    reference: Reference,
    judged: Mapping[str, Trace],
    selection: Selection,
    rng: np.random.Generator,
    announce: Announce,
) -> Reference:
    """`reference`, unless scouts that start from the `judged` draws find a mode that it lacks.

    Then a reference of ours is made anew, and one of the user's is unhealthy. One that an earlier
    release saved has never been searched, so it also gets scouts from afar.
    """
    if not isinstance(target, HasNuts) or target.one_mode or reference.trusted:
        return reference
    unsearched = reference.search is None and reference.engine != GIVEN
    known = [reference.p[mask] for mask in _masks(reference)]
    if not reference.healthy or not (unsearched or any(_leads(target, known, judged).values())):
        return reference
    assert reference.monitored is not None
    try:
        nuts = ModeSearch(target, target.library, selection, reference.monitored, rng, announce)
    except InputError as error:  # the user's own reference may be all that can serve this model
        return _noted(reference, f"No scouts could follow the draws that lie outside it: {error}.")
    scouts = nuts.new_pilots(reference.settings.low_rank)
    like = np.nan_to_num(known[0][-1])
    scouts.settle([nuts.engine.locate(draws[-1:], like)[0] for draws in known])
    if not scouts.regions:
        return _noted(reference, "No scouts could start from its draws, so none were sent.")
    if unsearched:
        scouts.disperse()
    finders, lacking = [], _lacking(nuts, scouts, known)
    for _ in range(_ROUNDS):
        before = len(lacking)
        covered = known + [nuts.in_order(region.p) for region in lacking]
        for name, rows in _leads(target, covered, judged).items():
            count = len(lacking)
            scouts.follow(nuts.engine.locate(np.array(rows), like) if rows else [])
            if len(lacking := _lacking(nuts, scouts, known)) > count and name not in finders:
                finders.append(name)
        if len(lacking) == before:
            break
    else:
        scouts.unfinished = "the judged draws kept leading to new modes"
    if reference.source:
        return _unless_lacking(reference, scouts, lacking, known)
    if not lacking and not scouts.unfinished:
        return _noted(reference) if unsearched else reference
    who = f"The draws of {', '.join(finders)}" if finders else "Scouts"
    scouts.disperse()
    note = f"{who} led to a mode that the reference lacked, so it was made anew for every verdict."
    return _noted(saved.marked(target, nuts.reference(), selection), note)


def _masks(reference: Reference) -> list[np.ndarray]:
    """Of each mode with enough draws to show where it lies."""
    if reference.labels is None:
        return [np.ones(reference.p.shape[:2], dtype=bool)]
    masks = [reference.labels == k for k in range(len(reference.modes))]
    return [mask for mask in masks if mask.sum() >= 20]


def _leads(
    target: Target, known: list[Floats], judged: Mapping[str, Trace]
) -> dict[str, list[Floats]]:
    """For each sampler, some draws outside all `known` sets, with NaN for what it does not hold."""
    leads: dict[str, list[Floats]] = {}
    for name, trace in judged.items():
        rows = np.full((min(trace.draws[..., 0].size, _LOOKED_AT), known[0].shape[1]), np.nan)
        held = variables.columns(target.variables, trace.variables)
        rows[:, held] = evenly(trace.draws.reshape(-1, len(held)), _LOOKED_AT)
        shared = held[np.isfinite(known[0][:, held]).all(axis=0)]
        free = variables.free_columns(target.variables)
        shared = free if np.isin(free, shared).all() else shared
        rows = rows[np.isfinite(rows[:, shared]).all(axis=1)]
        if not rows.size or not shared.size:
            continue
        *theirs, ours = _with_density(target, [*(evenly(x, 4_000) for x in known), rows], shared)
        outside = outlying_draws(list(map(Extent, theirs)), ours)
        # The furthest, the last column's highest, which is the density if it is known, and any.
        highest = outside[np.argsort(-ours[outside, -1])]
        chosen = [*outside[:_FURTHEST], *highest[:_HIGHEST], *evenly(np.sort(outside), _LEADS)]
        leads[name] = list(rows[list(dict.fromkeys(chosen))[:_LEADS]])
    return leads


def _with_density(target: Target, sides: list[Floats], columns: Ints) -> list[Floats]:
    """Those columns of each side, and then the target's measure of fit where it has one."""
    plain = [side[:, columns] for side in sides]
    if np.array_equal(columns, variables.free_columns(target.variables)) and target.quantity_names:
        try:
            return [
                np.column_stack([x, target.test_quantities(x[None])[-1].values[0]]) for x in plain
            ]
        except OutsideSupport:  # the verdict will say so, unless rounding is the cause
            pass
    return plain


def _lacking(nuts: ModeSearch, scouts: PilotSearch, known: list[Floats]) -> list[Region]:
    """The important regions whose draws lie in none of the `known` sets."""
    columns = np.isfinite(known[0]).all(axis=0)
    extents = [Extent(draws[:, columns]) for draws in known]
    return [
        region
        for region in scouts.important()[: None if len(scouts.regions) > 1 else 0]
        if not any(extent.contains(nuts.in_order(region.p)[:, columns]) for extent in extents)
    ]


def _unless_lacking(
    reference: Reference, scouts: PilotSearch, lacking: list[Region], known: list[Floats]
) -> Reference:
    """The user's reference, with a problem if the regions that it lacks hold enough of the mass."""
    shares = softmax([region.log_mass for region in scouts.regions])
    share = sum(shares[scouts.regions.index(region)] for region in lacking)
    if not share > _USERS_LACK:
        return reference
    where = describe_location(reference.names, lacking[0].p, [lacking[0].p, *known])
    text = f"it lacks a mode at {where}, and so about {share:.2g} of the mass"
    problem = Problem(text, "Give a reference that covers every mode, or leave out --reference")
    return reference.changed(search=replace(reference.search or Search(), problems=(problem,)))


def _noted(reference: Reference, *notes: str) -> Reference:
    search = reference.search or Search()
    return reference.changed(search=replace(search, notes=(*notes, *search.notes)))
