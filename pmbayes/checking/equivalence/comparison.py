"""The verdict on two models from their log densities."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pmbayes.base.arrays import Floats
from pmbayes.base.errors import SamplerError, listing
from pmbayes.base.progress import Announce
from pmbayes.base.records import Hidden
from pmbayes.base.seeds import stream
from pmbayes.checking.equivalence import faults, guessing, pairing
from pmbayes.checking.equivalence.correspondence import Correspondence, Edge, NotComparable
from pmbayes.checking.equivalence.difference import SMALL, Difference
from pmbayes.checking.equivalence.effect import Effect
from pmbayes.checking.equivalence.exploring import SHORT_RUN, explore, short_run
from pmbayes.checking.equivalence.hints import hint
from pmbayes.checking.equivalence.points import ALL
from pmbayes.checking.equivalence.reparameterised import (
    MOST_DIMENSIONS,
    ChangeOfVariables,
    Connector,
)
from pmbayes.checking.equivalence.side import Side
from pmbayes.checking.equivalence.terms import Pair
from pmbayes.stats.verdict import DIFFERS, INCONCLUSIVE, MATCH

_SOLVER = "If a model solves an ODE or an equation numerically, raise --tolerance."


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Answer:
    """What a comparison found. `Equivalence` describes the fields."""

    verdict: str
    reason: str
    method: str = "log densities"
    variables: list[str] = field(default_factory=list)
    hints: dict[str, str] = field(default_factory=dict)
    pairs: dict[str, str] = field(default_factory=dict)
    not_compared: list[str] = field(default_factory=list)
    largest_difference: float | None = None
    effect: Effect | None = None
    points: int = 0
    difference: Hidden[Difference | None] = None
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True, eq=False, kw_only=True)
class Outcome(Answer):
    """An answer that may still be replaced by that of another method.

    Attributes
    ----------
    rests_on_a_guess : whether the verdict is `inconclusive` only since a pair may be wrong
    """

    rests_on_a_guess: bool = False


@np.errstate(all="ignore")  # points are tried where numbers overflow
def by_densities(
    sides: tuple[Side, Side], named: Sequence[Pair], tolerance: float, seed: int, announce: Announce
) -> Outcome:
    """Compare two models through the `named` pairs, and others that can be found.

    Raises `NotComparable` if no pairs determine both models.
    """
    announce("Finding the posterior")
    both, draws = _connected(sides, named, stream(seed, "near"))
    announce("Comparing the log densities")
    explored = explore(both, draws, rng := stream(seed, "far"))
    difference = Difference(both, explored, tolerance, rng)
    if isinstance(both, ChangeOfVariables):
        both.check_orientation()
        unknown = np.isinf(difference.densities[: len(difference.near)]).all(axis=1)
        if unknown.mean() > 0.5 and not explored.edges:
            raise NotComparable("The change of variables cannot be computed precisely")
    derived = faults.Derived.compare(both, difference, tolerance)
    names = [x.name for x in difference.space.variables]
    edges = {names[k] if k != ALL else "": x for k, x in difference.edges.items()} | explored.edges
    if difference.changes or edges or derived.unequal or not difference.overlap:
        announce("Measuring the effect")
        outcome = _differing(both, difference, edges, derived, stream(seed, "effect"))
    else:
        outcome = _agreeing(both, difference, tolerance)
    lone = pairing.unpaired(sides, both.pairs)
    left_out = [*derived.random, *(x.label for its in lone for x in its if not x.variable.free)]
    outcome = replace(
        outcome,
        method=both.method,
        pairs=renames_of(both.pairs),
        not_compared=list(dict.fromkeys(left_out)),
        largest_difference=_largest(difference),
        points=int(np.isfinite(difference.densities).any(axis=1).sum()),
        difference=difference,
    )
    return replace(outcome, reason=" ".join([outcome.reason, *_remarks(both, outcome)]))


def renames_of(pairs: Sequence[Pair]) -> dict[str, str]:
    """The pairs whose names differ, as `rename` takes them."""
    labels = [(pair.terms[1].label, pair.terms[0].label) for pair in pairs]
    return {theirs: ours for theirs, ours in labels if theirs != ours}


def _connected(
    sides: tuple[Side, Side], named: Sequence[Pair], rng: np.random.Generator
) -> tuple[Correspondence, dict[int, Floats]]:
    """The correspondence, and posterior draws of one side or of both."""
    connector = Connector(sides)
    try:
        return connector.connect(named), short_run(sides, rng)
    except NotComparable as error:
        if not sides[0].dim == sides[1].dim <= MOST_DIMENSIONS:
            raise
        draws = {k: side.run(SHORT_RUN, rng)[0] for k, side in enumerate(sides)}
        if not (guessed := guessing.guess(connector, sides, named, list(draws.values()))):
            raise error
        return guessed, draws


def _span(difference: Difference) -> float:
    """By how much the difference changes over the posterior draws."""
    gaps = difference.near_gaps[np.isfinite(difference.near_gaps)]
    return float(np.ptp(gaps)) if len(gaps) else 0.0


def _largest(difference: Difference) -> float:
    """That, or the change between two points that prove a fault, if it is larger."""
    return max([_span(difference), *difference.changes.values()])


def _agreeing(both: Correspondence, difference: Difference, tolerance: float) -> Outcome:
    """A match, unless the models disagree where there is mass, in a way that proves nothing."""
    span, has_mass = _span(difference), difference.has_mass
    allowed = max(SMALL, SHORT_RUN.draws * tolerance) + difference.allowance
    unproven = np.abs(difference.change) > allowed
    with_mass = unproven & has_mass[difference.moves.start] & has_mass[difference.moves.end]
    doubt = ""
    if (difference.one_sided & has_mass).any() or np.isnan(difference.near_gaps).mean() > 0.5:
        doubt = "cannot be computed at some points that have mass, because a model rejects them"
    elif with_mass.any():
        size = np.abs(difference.change[with_mass]).max()
        doubt = f"changes by {size:.2g} over the posterior, but erratically, as rounding does"
    if doubt:
        reason = f"The difference of the log densities {doubt}. {_SOLVER}"
        return Outcome(verdict=INCONCLUSIVE, reason=reason)
    count = np.isfinite(difference.gaps).sum()
    subject = "The log densities"
    if isinstance(both, ChangeOfVariables):
        subject += f" of {listing(dict.fromkeys(pair.name for pair in both.determined_by))}"
    reason = (
        f"{subject} differ by a constant at {count:,} points, near the posterior and far from it. "
        f"Over the posterior the difference changes by {span:.1g}."
    )
    caution = "Far from the posterior they disagree at some points, as overflow or rounding would."
    is_erratic = unproven.any() or difference.one_sided.any()
    return Outcome(verdict=MATCH, reason=reason, warnings=[caution] if is_erratic else [])


def _differing(
    both: Correspondence,
    difference: Difference,
    edges: dict[str, Edge],
    derived: faults.Derived,
    rng: np.random.Generator,
) -> Outcome:
    models, free = [side.name for side in both.sides], difference.space.variables
    changing = {free[k].name: k for k in difference.changes if k != ALL}
    if isinstance(both, ChangeOfVariables) and difference.changes:
        cause = faults.sole_cause(both, difference)
        changing = {cause: changing.get(cause, ALL)} if cause else changing
    else:
        cause = next(iter(changing)) if len(changing) == 1 else None
    hints = {
        name: text for name, k in changing.items() if k != ALL and (text := hint(difference, k))
    }
    sentences = [] if difference.overlap else ["No point was found that both models allow."]
    if difference.changes:
        where = listing(sorted(changing)) or "several variables"
        sentences.append(f"The log densities differ in {where}.")
        if len(changing) > 1:
            sentences.append("The cause may then be the likelihood, the data or a hierarchy.")
        sentences += [f"The extra term in {models[1]} is {x}" for x in list(hints.values())[:3]]
    for name, edge in edges.items():
        text = f"only {models[edge.allowed_by]} allows {edge.values}"
        sentences.append(f"The supports differ: {text}.")
        if name:
            hints.setdefault(name, f"{text}: a bound or a truncation?")
    for name, text in derived.unequal.items():
        sentences.append(f"The models compute {name} differently: {text}.")
        hints.setdefault(name, text)
    at_fault = sorted({*changing, *edges, *derived.unequal} - {""})
    # A wrong pair would put two variables at fault, or make the difference depend on the others.
    acts_alike = not difference.changes or (cause and faults.affects_the_rest(both, difference))
    is_proven = difference.overlap and acts_alike and len(at_fault) == 1 and not derived.unequal
    if any(pair.guessed for pair in both.pairs) and not is_proven:
        reason = f"Some names differ. Under the likeliest pairing: {' '.join(sentences)}"
        return Outcome(
            verdict=INCONCLUSIVE, reason=reason, variables=at_fault, rests_on_a_guess=True
        )
    effect = None
    try:
        sentences.append(str(effect := Effect.of(both, difference, rng, covered=not edges)))
    except SamplerError as error:
        sentences.append(f"How far that moves the posterior is not known: {error}")
    if difference.changes and not hints and _largest(difference) < SMALL:
        sentences.append(_SOLVER)
    reason = " ".join(sentences)
    return Outcome(verdict=DIFFERS, reason=reason, variables=at_fault, hints=hints, effect=effect)


def _remarks(both: Correspondence, outcome: Outcome) -> list[str]:
    """Sentences on the pairs that were found, and on what was left out."""
    remarks = []
    guessed = renames_of([pair for pair in both.pairs if pair.guessed])
    if flags := " ".join(f"--rename {shlex.quote(f'{x}={y}')}" for x, y in guessed.items()):
        opening = "If that pairing is right, give it" if outcome.rests_on_a_guess else "Paired"
        remarks.append(f"{opening} as {flags}.")
    if outcome.not_compared:
        remarks.append(f"Not compared: {listing(outcome.not_compared)}.")
    return remarks
