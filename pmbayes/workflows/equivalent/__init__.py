"""`equivalent`: do two models define the same posterior?"""

from contextlib import suppress
from dataclasses import dataclass, fields, replace

from pmbayes.backends.stan.program import StanData
from pmbayes.base import limits
from pmbayes.base.errors import OF_VALIDATE, InputError, listing, without_flags
from pmbayes.base.names import Renames, renames
from pmbayes.base.progress import Progress, announcer, silent
from pmbayes.base.records import Hidden
from pmbayes.checking.equivalence import pairing
from pmbayes.checking.equivalence.comparison import Answer, Outcome, by_densities
from pmbayes.checking.equivalence.correspondence import NotComparable
from pmbayes.checking.equivalence.side import Side
from pmbayes.results import About, Report, Result
from pmbayes.results.calls import recorded
from pmbayes.stats.verdict import DIFFERS, MATCH, exit_status
from pmbayes.workflows.equivalent.references import by_references, shared_columns
from pmbayes.workflows.resolve import ModelLike, as_model
from pmbayes.workflows.validation import Validation


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Equivalence(Answer, Result):
    """What `equivalent` returns.

    Attributes
    ----------
    verdict : "match", "differs" or "inconclusive"
    method : str
        "log densities" if the free variables are the same; "change of variables" if the quantities
        that the models share determine them; or else "references", whose verdict is statistical.
    variables : the variables at fault, sorted, under the first model's names where it has them
    pairs : the pairs whose names differ, whether given or found, as `rename` takes them
    not_compared : the quantities that only one model has, or that are random
    hints : by variable, the term that the second model has and the first lacks, if one fits
    largest_difference : float or None
        The most by which the difference of the log densities changes: over the posterior, or
        between the two points that prove a fault.
    effect : how far the posterior moves, with Monte Carlo errors, if it does and NUTS could tell
    points : the number of points at which the densities were compared
    """

    models: list[str]
    tolerance: float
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

    Their parameterisations and names may differ. Only where the quantities that they share do not
    determine their free variables is a reference of each compared instead.

    Parameters
    ----------
    a, b : a `pm.Model` or a function that returns one, a Stan file, or a pair (either, data)
    data : a dict or a file, for a Stan program or a function that needs data and comes without any
    rename : dict, optional
        From names in `b` to those in `a`, of variables or their parts: `{"slope": "beta[2]"}`.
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
    sides = Side(first), Side(second)
    outcome, validation = _compared(
        sides, pairing.by_names(sides, requested), tolerance, seed, progress
    )
    found = {field.name: getattr(outcome, field.name) for field in fields(Answer)}
    found["reason"] = without_flags(outcome.reason, set(OF_VALIDATE) - {"--rename"})
    names = [first.name, second.name]
    about = About(" and ".join(names))
    return Equivalence(
        about=about, models=names, tolerance=tolerance, seed=seed, validation=validation, **found
    )


def _compared(
    sides: tuple[Side, Side],
    named: pairing.Pairing,
    tolerance: float,
    seed: int,
    progress: Progress,
) -> tuple[Outcome, Validation | None]:
    if misshapen := _misshapen(sides, named):
        reason = f"The shapes differ: {listing(misshapen.values(), separator='; ')}."
        return Outcome(verdict=DIFFERS, reason=reason, variables=sorted(misshapen)), None
    try:
        exact = by_densities(sides, named.pairs, tolerance, seed, announcer(progress))
    except NotComparable as why:
        return by_references(sides, named.pairs, str(why), seed, progress)
    if exact.verdict != MATCH and (numbered := [x.name for x in named.pairs if x.by_position]):
        in_order = [pair.by_position or pair for pair in named.pairs]
        with suppress(NotComparable):
            other = by_densities(sides, in_order, tolerance, seed, announcer(progress))
            if other.verdict == MATCH:
                remark = f"The entries of {listing(numbered)} pair by position, and not by label."
                return replace(other, reason=f"{other.reason} {remark}"), None
    if not (exact.rests_on_a_guess and shared_columns(sides, named.pairs)):
        return exact, None
    # The variables that both name may still show a difference, whatever the others are.
    sampled, validation = by_references(sides, named.pairs, "That is a guess", seed, progress)
    if sampled.verdict != DIFFERS:
        return exact, None
    reason = f"{exact.reason} {sampled.reason}"
    return replace(sampled, reason=reason, variables=exact.variables), validation


def _misshapen(sides: tuple[Side, Side], named: pairing.Pairing) -> dict[str, str]:
    """The free variables whose shapes differ, in two models that are otherwise laid out alike."""
    free = [terms for terms in named.misshapen if all(term.is_free for term in terms)]
    lone = [[x for x in terms if x.is_free] for terms in pairing.unpaired(sides, named.pairs)]
    if sides[0].dim == sides[1].dim or any(len(terms) > len(free) for terms in lone):
        return {}
    return {
        ours.variable.name: f"{ours.label} is {ours.entries.shape} in {sides[0].name}, and "
        f"{theirs.entries.shape} in {sides[1].name}"
        for ours, theirs in free
    }
