"""`equivalent`: do two models define the same posterior?"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pmbayes.backends.stan.program import StanData
from pmbayes.base import limits, variables
from pmbayes.base.errors import OF_VALIDATE, InputError, SamplerError, listing, without_flags
from pmbayes.base.names import Renames, renames
from pmbayes.base.progress import Progress, announcer, silent
from pmbayes.base.records import Hidden
from pmbayes.base.seeds import stream
from pmbayes.base.variables import Variable
from pmbayes.checking.engine import Settings
from pmbayes.checking.equivalence import pairing
from pmbayes.checking.equivalence.difference import Difference
from pmbayes.checking.equivalence.effect import Effect
from pmbayes.checking.equivalence.hints import hint
from pmbayes.checking.equivalence.pairing import Side
from pmbayes.checking.equivalence.points import ALL
from pmbayes.checking.reference.obtain import obtain
from pmbayes.checking.selection import Selection
from pmbayes.checking.target import Model
from pmbayes.results import About, Report, Result
from pmbayes.results.calls import recorded
from pmbayes.stats.verdict import DIFFERS, INCONCLUSIVE, MATCH, exit_status
from pmbayes.workflows.resolve import ModelLike, as_model
from pmbayes.workflows.validate import validate
from pmbayes.workflows.validation import Validation

DENSITIES, REFERENCES = "log densities", "references"
_SHORT = Settings(draws=100, tune=100, target_accept=0.8, chains=1, low_rank=False)
_SMALL = 0.01  # an ODE solver's error can change the difference this much over the posterior
_SOLVER = "If a model solves an ODE or an equation numerically, raise --tolerance."


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Equivalence(Result):
    """What `equivalent` returns.

    Attributes
    ----------
    verdict : "match", "differs" or "inconclusive"
    method : "log densities"; or "references", whose verdict is statistical, with tolerances
    variables : the variables at fault, sorted, under the first model's names
    hints : by variable, the term that the second model has and the first lacks, if one fits
    largest_difference : float or None
        The most by which the difference of the log densities changes: over the posterior, or
        between the two points that prove a fault.
    effect : how far the posterior moves, if it does and NUTS could tell
    points : the number of points at which the densities were compared
    """

    models: list[str]
    verdict: str
    reason: str
    method: str = DENSITIES
    variables: list[str] = field(default_factory=list)
    hints: dict[str, str] = field(default_factory=dict)
    largest_difference: float | None = None
    effect: Effect | None = None
    points: int = 0
    tolerance: float
    difference: Hidden[Difference | None] = None
    validation: Hidden[Validation | None] = None

    @property
    def exit_status(self) -> int:
        """1 if they differ, 3 if there is no answer."""
        return exit_status([(self.verdict, False)])

    def _report(self) -> Report:
        from pmbayes.workflows.reports import equivalent

        return equivalent


@recorded
def equivalent(
    a: ModelLike,
    b: ModelLike,
    *,
    data: StanData = None,
    rename: Renames = None,
    tolerance: float = 1e-6,
    seed: int | None = None,
    progress: Progress = silent,
) -> Equivalence:
    """Check that two models define the same posterior, by their log densities.

    Where their free variables are not the same, a reference of each is compared instead.

    Parameters
    ----------
    a, b : a `pm.Model` or a function that returns one, a Stan file, or a pair (Stan file, data)
    data : a dict or a file, for a Stan program that comes without any
    rename : dict, optional
        From names in `b` to those in `a`, of variables or scalars: `{"slope": "beta[2]"}`.
    tolerance : float
        By how much the difference may change, as a share of 1 plus the distance of the log density
        from its peak. Raise it where a model solves an ODE.
    """
    if not (isinstance(tolerance, int | float) and 0 < tolerance < 1):
        raise InputError("the tolerance must lie between 0 and 1")
    seed, requested = limits.seed(seed), renames(rename)
    progress("Compiling the models", 0, 0)
    first, second = as_model(a, data), as_model(b, data)
    if first.name == second.name:
        first.about, second.about = (About(f"the {x} model") for x in ("first", "second"))
    paired = pairing.checked_renames(requested, first, second)
    names = [first.name, second.name]
    common = pairing.sides(first, second, paired)
    if misshapen := _misshapen(first, second, paired):
        reason = f"The shapes differ: {listing(misshapen.values(), separator='; ')}."
        answer: dict[str, Any] = {"verdict": DIFFERS, "reason": reason}
        answer["variables"] = sorted(misshapen)
    elif why := _why_not_densities(first, second, has_same_variables=common is not None):
        answer = _by_references(first, second, paired, why, seed, progress)
    else:
        assert common is not None
        answer = _by_densities(*common, tolerance, seed, progress)
    answer["reason"] = without_flags(answer["reason"], set(OF_VALIDATE) - {"--rename"})
    about = About(" and ".join(names))
    return Equivalence(about=about, models=names, tolerance=tolerance, seed=seed, **answer)


def _misshapen(first: Model, second: Model, paired: Mapping[str, str]) -> dict[str, str]:
    """The free variables that both have, in shapes that no packing can explain."""
    ours, theirs = variables.free(first.variables), variables.free(second.variables)
    shapes = {paired.get(x.name, x.name): pairing.extent(x) for x in theirs}
    return {
        x.name: f"{x.name} is {shape} in {first.name}, and {other} in {second.name}"
        for x in ours
        if (other := shapes.get(x.name, shape := pairing.extent(x))) != shape
        and (len(other) == len(shape) or not other or not shape)
    }


def _why_not_densities(first: Model, second: Model, *, has_same_variables: bool) -> str:
    if not has_same_variables:
        return "The free variables differ"
    if first.has_discrete_variables != second.has_discrete_variables:
        return "Only one model's variables are discrete"
    return first.density_omits() or second.density_omits()


def _by_densities(
    free: list[Variable], sides: tuple[Side, Side], tolerance: float, seed: int, progress: Progress
) -> dict[str, Any]:
    progress("Finding the posterior", 0, 0)
    # A Stan program is compiled by now, and a PyMC model is not.
    stan_first = sorted(sides, key=lambda side: side.target.library != "stan")
    try:
        (near,) = stan_first[0].run(_SHORT, stream(seed, "near"))
    except SamplerError:
        (near,) = stan_first[1].run(_SHORT, stream(seed, "near"))
    progress("Comparing the log densities", 0, 0)
    difference = Difference(free, sides, near, tolerance, stream(seed, "far"))
    gaps = difference.near_gaps[np.isfinite(difference.near_gaps)]
    span = float(np.ptp(gaps)) if len(gaps) else 0.0
    count = int(np.isfinite(difference.densities).any(axis=1).sum())
    answer = {"difference": difference, "points": count, "largest_difference": span}
    if difference.changes or difference.edges or not difference.overlap:
        progress("Measuring the effect", 0, 0)
        return answer | _faults(difference, sides, span, stream(seed, "effect"))
    is_rejected = difference.one_sided[: len(difference.near)].any()
    if is_rejected or span > max(_SMALL, len(near) * tolerance) or len(gaps) < len(near) / 2:
        what = f"changes by {span:.2g} over the posterior, but erratically, as rounding does"
        if is_rejected or not span:
            what = "cannot be computed at some posterior draws, because a model rejects them"
        reason = f"The difference of the log densities {what}. {_SOLVER}"
        return answer | {"verdict": INCONCLUSIVE, "reason": reason}
    reason = (
        f"The log densities differ by a constant at {count:,} points, near the posterior and far "
        f"from it. Over the posterior the difference changes by {span:.1g}."
    )
    unproven = (np.abs(difference.change) > _SMALL + difference.allowance).any()
    caution = "Far from the posterior they disagree at some points, as overflow or rounding would."
    warnings = [caution] if unproven or difference.one_sided.any() else []
    return answer | {"verdict": MATCH, "reason": reason, "warnings": warnings}


def _faults(
    difference: Difference, sides: tuple[Side, Side], span: float, rng: np.random.Generator
) -> dict[str, Any]:
    free, models = difference.space.variables, [side.target.name for side in sides]
    scalars = variables.names(free)
    named = {k: free[k].name for k in difference.changes | difference.edges if k != ALL}
    hints = {
        named[k]: text for k in difference.changes if k != ALL and (text := hint(difference, k))
    }
    sentences = [] if difference.overlap else ["No point was found that both models allow."]
    if difference.changes:
        where = listing(sorted(named.get(k, "several variables") for k in difference.changes))
        sentences.append(f"The log densities differ in {where}.")
        if len(difference.changes) > 1:
            sentences.append("The cause may then be the likelihood, the data or a hierarchy.")
        sentences += [
            f"The extra term in {models[1]} is {text}" for text in list(hints.values())[:3]
        ]
    for k, edge in difference.edges.items():
        values = [f"{scalars[j]} = {edge.point[j]:.4g}" for j in np.flatnonzero(edge.moved)]
        text = f"only {models[edge.allowed_by]} allows {listing(values, 4)}"
        sentences.append(f"The supports differ: {text}.")
        if k != ALL:
            hints.setdefault(named[k], f"{text}: a bound or a truncation?")
    try:
        effect = Effect.of(sides, scalars, rng, covered=not difference.edges)
    except SamplerError as error:
        effect = None
        sentences.append(f"How far that moves the posterior is not known: {error}")
    else:
        sentences.append(str(effect))
    if span < _SMALL and difference.changes and not hints:
        sentences.append(_SOLVER)
    return {
        "verdict": DIFFERS,
        "reason": " ".join(sentences),
        "variables": sorted(named.values()),
        "hints": hints,
        "largest_difference": max([span, *difference.changes.values()]),
        "effect": effect,
    }


def _by_references(
    first: Model, second: Model, paired: Mapping[str, str], why: str, seed: int, progress: Progress
) -> dict[str, Any]:
    """Judge the second model's reference against the first's, in the variables that both have."""
    ours = {k: j for j, k in pairing.columns(first.variables, second.variables, paired).items()}
    every = np.arange(variables.width(first.variables))
    shared = {
        variable.name: np.vectorize(ours.get)(columns)
        for variable, columns in variables.split(first.variables, every)
        if ours.keys() >= set(columns.flat)
    }
    used = np.isin(np.arange(variables.width(second.variables)), list(ours.values()))
    only_ours = [x for x in first.variables if x.free and x.name not in shared]
    only_theirs = [
        x for x, at in variables.split(second.variables, used) if x.free and not at.all()
    ]
    unpaired = (
        f"only {first.name} has {listing(x.name for x in only_ours)}, and only "
        f"{second.name} has {listing(x.name for x in only_theirs)}"
    )
    if not shared:
        raise InputError(f"the models share no variable: {unpaired}. Pair them with --rename A=B")
    announce, name = announcer(progress), second.name
    theirs = obtain(second, None, stream(seed, "second"), announce)
    answer: dict[str, Any] = {"method": REFERENCES, "verdict": INCONCLUSIVE}
    opening = f"{why}, so references were compared in {listing(shared)}: a statistical verdict."
    if not theirs.healthy:
        problems = "; ".join(theirs.problems)
        return answer | {
            "reason": f"{opening} The reference of {name} is unhealthy: {problems}. {theirs.remedy}"
        }
    reference = obtain(first, None, stream(seed, "first"), announce, Selection(list(shared)))
    if theirs.search and math.isfinite(theirs.search.ess) and reference.search:
        # Both weigh their modes, and the judge allows for the errors of one.
        errors = tuple(math.hypot(x, max(theirs.search.errors)) for x in reference.search.errors)
        reference = reference.changed(search=replace(reference.search, errors=errors))
    draws = {name: {key: theirs.p[..., columns] for key, columns in shared.items()}}
    validation = validate(
        first, draws_from=draws, var=list(shared), reference=reference, seed=seed, progress=progress
    )
    judged = validation.samplers[name]
    at_fault = {scalar for finding in judged.findings for scalar in finding.variables}
    answer |= {
        "verdict": judged.verdict,
        "reason": f"{opening} {judged.reason}",
        "validation": validation,
    }
    if judged.verdict == DIFFERS:
        answer["variables"] = sorted(x.name for x in first.variables if at_fault & set(x.names))
    elif only_ours and only_theirs:  # neither posterior was compared in full
        advice = "If they are the same variables, pair them with --rename."
        answer["verdict"] = INCONCLUSIVE
        answer["reason"] += f" But {unpaired}, so those were not compared. {advice}"
    return answer
