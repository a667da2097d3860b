"""Compares two models by a reference of each, where their log densities cannot be compared."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pmbayes.base import variables
from pmbayes.base.arrays import Ints
from pmbayes.base.errors import InputError, listing
from pmbayes.base.progress import Progress, announcer
from pmbayes.base.seeds import stream
from pmbayes.checking.equivalence import pairing
from pmbayes.checking.equivalence.comparison import Outcome, renames_of
from pmbayes.checking.equivalence.side import Side
from pmbayes.checking.equivalence.terms import Pair
from pmbayes.checking.reference.obtain import obtain
from pmbayes.checking.selection import Selection
from pmbayes.stats.verdict import DIFFERS, INCONCLUSIVE, MATCH
from pmbayes.workflows.validate import validate
from pmbayes.workflows.validation import Validation


def by_references(
    sides: tuple[Side, Side], pairs: Sequence[Pair], why: str, seed: int, progress: Progress
) -> tuple[Outcome, Validation | None]:
    """Judge the second model's reference against the first's, in the variables that both have."""
    first, second = (side.model for side in sides)
    shared = shared_columns(sides, pairs)
    used = [pair for pair in pairs if pair.name in shared]
    left_out = pairing.unpaired(sides, used)
    lone_free = [[term.label for term in terms if term.is_free] for terms in left_out]
    unpaired = ", and ".join(
        f"only {side.name} has {listing(names)}"
        for side, names in zip(sides, lone_free, strict=True)
    )
    if not shared:
        raise InputError(f"the models share no variable: {unpaired}. Pair them with --rename A=B")
    opening = f"{why}, so references were compared in {listing(shared)}: a statistical verdict."
    outcome = Outcome(
        verdict=INCONCLUSIVE,
        reason=opening,
        method="references",
        pairs=renames_of(used),
        not_compared=list(dict.fromkeys(term.label for terms in left_out for term in terms)),
    )
    announce = announcer(progress)
    theirs = obtain(second, None, stream(seed, "second"), announce)
    if not theirs.healthy:
        problems = "; ".join(theirs.problems)
        reason = f"{opening} The reference of {second.name} is unhealthy: {problems}."
        return replace(outcome, reason=f"{reason} {theirs.remedy}"), None
    reference = obtain(first, None, stream(seed, "first"), announce, Selection(list(shared)))
    if theirs.search and math.isfinite(theirs.search.ess) and reference.search:
        # Both weigh their modes, and the judge allows for the errors of one.
        errors = tuple(math.hypot(x, max(theirs.search.errors)) for x in reference.search.errors)
        reference = reference.changed(search=replace(reference.search, errors=errors))
    draws = {second.name: {key: theirs.p[..., columns] for key, columns in shared.items()}}
    validation = validate(
        first, draws_from=draws, var=list(shared), reference=reference, seed=seed, progress=progress
    )
    judged = validation.samplers[second.name]
    verdict, sentences, at_fault = judged.verdict, [opening, judged.reason], []
    if verdict == DIFFERS:
        scalars = {scalar for finding in judged.findings for scalar in finding.variables}
        at_fault = sorted(x.name for x in first.variables if scalars & set(x.names))
    if verdict == MATCH and all(lone_free):  # neither posterior was compared in full
        verdict = INCONCLUSIVE
        sentences.append(
            f"But {unpaired}. To compare those, let each model compute the other's variables, as "
            "Deterministics or transformed parameters; where names differ, use --rename."
        )
    if outcome.not_compared:
        sentences.append(f"Not compared: {listing(outcome.not_compared)}.")
    reason = " ".join(sentences)
    return replace(outcome, verdict=verdict, reason=reason, variables=at_fault), validation


def shared_columns(sides: tuple[Side, Side], pairs: Sequence[Pair]) -> dict[str, Ints]:
    """For each variable of the first reference that the second holds whole, its columns there."""
    ours, theirs = (side.model.variables for side in sides)
    found = {variable.name: np.full(variable.shape, -1) for variable in ours}
    for first, second in (pair.terms for pair in pairs):
        is_plain = not (first.function or second.function)
        if is_plain and first.variable in ours and second.variable in theirs:
            columns = variables.columns(theirs, [second.variable])[second.entries]
            np.put(found[first.variable.name], first.entries, columns)
    return {name: columns for name, columns in found.items() if (columns >= 0).all()}
