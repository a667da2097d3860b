"""Draws that were made elsewhere: matched to a target's variables, or as a target of their own."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from pmbayes.base import variables
from pmbayes.base.arrays import Floats
from pmbayes.base.errors import InputError, listing, unknown
from pmbayes.base.names import Renames, renames
from pmbayes.base.variables import Variable
from pmbayes.checking import matching
from pmbayes.checking.target import Target, own_draws
from pmbayes.io import draws as readers
from pmbayes.io.draws import Column, Trace, renaming
from pmbayes.io.draws.request import TO_JUDGE, TRANSFORMED, SizeLimit
from pmbayes.stats.chains import kish, resampled

# What writers record beside the draws, and is no parameter under another name.
_DENSITY = re.compile(r"deviance|lp|lprior|log_?(l|lik|likelihood|p|prob|z|zerr|vol)", re.I)


def read_for(
    target: Target,
    source: object,
    rename: Mapping[str, str] | None = None,
    only: Sequence[str] = (),
    limit: SizeLimit = TO_JUDGE,
) -> Trace:
    """The columns of `source` that may be the target's variables, or `only` some of those."""
    known, aliases = [variable.name for variable in target.variables], target.column_aliases
    chosen = only or known
    wanted = {"", *chosen, *(name.partition(mark)[0] for name in chosen for mark in "[.")}
    left_out = reference.skipped if (reference := own_draws(target)) else ()  # by --var
    return readers.read(
        source,
        names=aliases or [*known, *left_out],
        shapes={x.name: x.shape for x in target.variables} | dict.fromkeys(aliases, ()),
        widths=map(variables.width, (target.variables, variables.free(target.variables))),
        wanted=lambda name: bool(aliases) or name in wanted,
        rename=rename,
        strict=False,
        limit=limit,
    )


def matched(target: Target, trace: Trace, rng: np.random.Generator) -> Trace:
    """The trace with the target's variables for its columns, resampled if it has weights."""
    found, stats, ess = target.match(trace), dict(trace.stats), None
    draws = variables.take(trace.draws, found.columns)
    if (log_weights := stats.pop("log_weights", None)) is not None:
        weights = np.exp(log_weights - log_weights.max(axis=1, keepdims=True))
        rows = np.arange(len(draws))[:, None], np.array([resampled(w, rng) for w in weights])
        draws, ess, stats = draws[rows], kish(weights), {key: x[rows] for key, x in stats.items()}
    position = {column: k for k, column in enumerate(found.columns)}
    known = {variable.name for variable in target.variables}
    return replace(
        trace,
        draws=draws,
        columns=(),
        variables=found.variables,
        stats=stats,
        notes=(*trace.notes, *found.notes),
        extra=tuple(name for name in found.extra if name not in known),
        other_order=None if found.other == found.columns else [position[k] for k in found.other],
        importance_ess=ess,
    )


def renames_to(target: Target, spec: Renames) -> dict[str, str]:
    """The pairs of names, each of which must lead to a variable, an outcome or bookkeeping."""
    known = [*(variable.name for variable in target.variables), *target.column_aliases]
    known += trace.skipped if (trace := own_draws(target)) else ()  # left out by --var
    rename = renames(spec)
    known += [ours for theirs, ours in rename.items() if ours == theirs]  # it is a variable
    known += renaming.bookkeeping(rename).values()
    for name in rename.values():
        if name not in known and Column.parse(name).variable not in known:
            raise unknown("variable in --rename", name, known)
    return rename


def advice_on_missing(trace: Trace, missing: Sequence[str], otherwise: str) -> str:
    """What to do about `missing` variables: `otherwise`, unless the trace seems to have them."""
    skipped = {Column.parse(name).variable for name in trace.skipped}
    if unread := [name for name in missing if name in skipped]:
        return f"They name {listing(unread)}, but hold no number for each draw there."
    for name in (*trace.extra, *missing):
        match = TRANSFORMED.fullmatch(name)
        if match and match[1] in (trace.extra if name in missing else missing):
            return (
                f"{name} is {match[1]} after PyMC's {match[2]} transform: transform it back, "
                f"and save it as {match[1]}."
            )
    logs = {f"log{joint}{name}" for name in missing for joint in ("", "_")}
    if others := [name for name in trace.extra if name in logs or not _DENSITY.fullmatch(name)]:
        return f"Left unpaired: {listing(others)}. Pair names with --rename THEIRS=OURS."
    return otherwise


def as_reference(trace: Trace) -> Trace:
    """Return the trace, but refuse draws that are weighted or known to be an approximation's."""
    if trace.approximation:
        raise InputError(
            f"{trace.name}: draws of {trace.approximation} cannot be used as a reference, as "
            "R-hat and ESS pass an approximation however wrong it is. Give draws of NUTS as the "
            "reference, and these as the draws to check"
        )
    if "log_weights" in trace.stats:
        raise InputError(
            f"{trace.name}: weighted draws cannot be used as a reference. If the weight is a "
            "variable, name it and the others with --var"
        )
    return trace


class DrawsTarget(Target):
    """A posterior that is known only by draws of it. Its `subject` is a dict of their arrays.

    The variables of the `other` side settle what these draws leave open.
    """

    subject: dict[str, Floats]

    def __init__(
        self,
        source: object,
        selected: Sequence[str],
        rename: Renames = None,
        other: Sequence[Variable] = (),
    ) -> None:
        rename = renames(rename)
        names = [*selected, *(Column.parse(theirs).variable for theirs in rename)]
        trace = readers.read(
            source,
            names=[*names, *(x.name for x in other)],
            wanted=lambda name: not selected or name in names,
            rename=renaming.bookkeeping(rename),
            strict=False,
            shapes={x.name: x.shape for x in other} or None,
            widths=[variables.width(other)] if other else [],
        )
        trace = renaming.apply(trace, renaming.for_reference(trace, rename))
        trace = as_reference(trace)
        if not any(x.variable for x in trace.columns):
            named = (replace(x, variable="x") if x.index else x for x in trace.columns)
            trace = replace(trace, columns=tuple(named))
        found = matching.variables_in(trace)
        variables.check_known(selected, [*found, *map(Variable, trace.skipped)])
        p = variables.take(trace.draws, matching.match(trace, found).columns)
        arrays = {variable.name: values for variable, values in variables.split(found, p)}
        name = "the given reference" if trace.name == "the draws" else trace.name
        super().__init__(name, arrays, found)
        self.default_reference, self.warnings = replace(trace, draws=p), list(trace.notes)
