"""Which quantities are at fault, where two models differ."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pmbayes.base.arrays import Floats, evenly
from pmbayes.checking.equivalence.correspondence import Correspondence
from pmbayes.checking.equivalence.difference import SMALL, Difference, gaps_of
from pmbayes.checking.equivalence.maps import QuantityMap, Span
from pmbayes.checking.equivalence.points import ALL
from pmbayes.checking.equivalence.terms import Pair, Term

_JITTER = 1e-13  # a relative change of a point, which shows how rounding moves a quantity
_OVER_NOISE = 30
_MOVES = 4  # between posterior draws, along which a suspect is held fixed


@dataclass(frozen=True)
class Derived:
    """The comparison of the paired quantities that are computed from the free variables.

    Attributes
    ----------
    unequal : by name, an example of how it differs
    random : the names of those that are drawn at random or never finite, and were not compared
    """

    unequal: dict[str, str]
    random: list[str]

    @classmethod
    def compare(cls, both: Correspondence, difference: Difference, tolerance: float) -> "Derived":
        """Compare them at every pair of corresponding points that has mass."""
        found, pairs = cls({}, []), both.derived_pairs
        usable = np.flatnonzero(difference.has_mass & np.isfinite(difference.gaps))
        if not pairs or not len(usable):
            return found
        ours = difference.moves.points[usable]
        known = np.isfinite(theirs := both.across(0, ours)).all(axis=1)
        rows, is_draw = (ours[known], theirs[known]), usable[known] < len(difference.near)
        values = values_of(both, pairs, rows)
        for pair in pairs:
            first, second = map(Term.of, pair.terms, values)
            if not (np.isfinite(first) | np.isfinite(second)).any():
                found.random.append(pair.name)
                continue
            size = np.nan_to_num(np.abs(first) + np.abs(second))
            allowed = tolerance * (size + np.median(size, axis=0)) + _JITTER * np.median(size)
            one_sided = is_draw[:, None] & (np.isfinite(first) != np.isfinite(second))
            if not (one_sided | (np.abs(first - second) > allowed)).any():
                continue
            if (noise := _noise(both, pair, rows, (first, second))) is None:
                found.random.append(pair.name)
            elif (unequal := one_sided | (np.abs(first - second) > allowed + noise)).any():
                row, entry = np.argwhere(unequal)[0]
                found.unequal[pair.name] = _example(both, pair, entry, first[row], second[row])
        return found


def values_of(
    both: Correspondence, pairs: Sequence[Pair], rows: Sequence[Floats]
) -> list[dict[str, Floats]]:
    """For each side, the variables of these pairs at its rows."""
    return [
        side.values(rows[k], [pair.terms[k].variable for pair in pairs])
        for k, side in enumerate(both.sides)
    ]


def _noise(
    both: Correspondence, pair: Pair, rows: Sequence[Floats], values: Sequence[Floats]
) -> Floats | None:
    """How far rounding may part the two at each row; None if either is drawn at random."""
    again = map(Term.of, pair.terms, values_of(both, [pair], rows))
    if not all(np.array_equal(*x, equal_nan=True) for x in zip(values, again, strict=True)):
        return None
    moved = [np.where(x == np.rint(x), x, x * (1 - _JITTER)) for x in rows]
    jittered = map(Term.of, pair.terms, values_of(both, [pair], moved))
    changes = [np.nan_to_num(np.abs(x - y)) for x, y in zip(values, jittered, strict=True)]
    return _OVER_NOISE * (changes[0] + changes[1]).max(axis=1, keepdims=True)


def _example(both: Correspondence, pair: Pair, entry: int, ours: Floats, theirs: Floats) -> str:
    first, second = ours[entry], theirs[entry]
    digits = 9 if np.isclose(first, second, rtol=2e-3, atol=0) else 4
    return (
        f"{pair.terms[0].names[entry]} is {first:.{digits}g} in {both.sides[0].name} where it is "
        f"{second:.{digits}g} in {both.sides[1].name}"
    )


def sole_cause(both: Correspondence, difference: Difference) -> str | None:
    """The smallest quantity of either model that alone decides the difference, if one does.

    A move that changed the difference is bent back until that quantity has its old value. The
    difference must then have its old value too.
    """
    near = np.flatnonzero(np.isfinite(difference.near_gaps))
    moves = [*difference.proofs, *evenly(near[near != difference.centre], _MOVES)]
    start, end = difference.moves.start[moves], difference.moves.end[moves]
    rows = difference.moves.points[[*start, *end]]
    points = [both.sides[0].form.unconstrain(rows)]
    points.append(both.sides[1].form.unconstrain(both.across(0, rows)))
    for k, term, name in _suspects(both):
        side = both.sides[k]
        function, (origins, ends) = QuantityMap(side, [term]), np.split(points[k], 2)
        bent = function.solve(function(origins), ends, onto_many=True)
        if not (solved := np.isfinite(bent).all(axis=1))[: len(difference.proofs)].any():
            continue
        bent_rows = side.fast_form.constrain(bent[solved], np.arange(side.width))
        densities, errors = both.densities(both.across(1, bent_rows) if k else bent_rows)
        change = np.abs(gaps_of(densities) - difference.gaps[start[solved]])
        allowed = difference.allowance[moves][solved] + difference.allowance_at(densities, errors)
        if np.isfinite(change).sum() > len(moves) / 2 and not (change > allowed).any():
            return name
    return None


def _suspects(both: Correspondence) -> Iterator[tuple[int, Term, str]]:
    """Each side's variables, with the names to report. The first model's and the smallest lead."""
    ranked = []
    for k, side in enumerate(both.sides):
        span = Span(side)
        paired = {pair.terms[k].variable.name: pair.name for pair in both.pairs}
        for variable in side.held:
            if variable.name not in side.examples:
                continue
            rank = len(span.added_by(term := Term.whole(variable), np.empty((0, side.dim))))
            is_known = variable.name in paired
            if rank and (rank < side.dim or variable.free):
                order = (k and not is_known, rank, not is_known, k)
                ranked.append((order, (k, term, paired.get(variable.name, variable.name))))
    return (suspect for _, suspect in sorted(ranked, key=lambda entry: entry[0]))


def affects_the_rest(both: Correspondence, difference: Difference) -> bool:
    """Whether the variables at fault change how the others are distributed, in the first model."""
    at_fault = [difference.space.columns[k] for k in difference.changes if k != ALL]
    if not at_fault or len(difference.near) < 2:
        return False
    mask = np.isin(np.arange(both.sides[0].width), np.concatenate(at_fault))
    a, b = difference.near[0], difference.near[-1]
    corners: Floats = np.array([a, np.where(mask, a, b), np.where(mask, b, a), b])
    interaction = both.densities(corners).values[:, 0] @ np.array([1, -1, -1, 1])
    return bool(np.isfinite(interaction) and abs(interaction) > SMALL**2)
