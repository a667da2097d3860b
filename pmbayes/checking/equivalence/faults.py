"""Which quantities are at fault, where two models differ."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pmbayes.base.arrays import Floats, evenly
from pmbayes.checking.equivalence.correspondence import Correspondence
from pmbayes.checking.equivalence.difference import SMALL, Difference, gaps_of
from pmbayes.checking.equivalence.maps import QuantityMap, Span
from pmbayes.checking.equivalence.points import ALL
from pmbayes.checking.equivalence.terms import Term

_ROWS = 12  # posterior draws, and as many other points with mass, at which quantities are compared
_JITTER = 1e-13  # a relative change of a point, which shows a quantity's rounding or randomness
_RANDOM = 1e-3  # a quantity that it changes by this share of its size is random
_OVER_NOISE = 30
_MOVES = 4  # between posterior draws, along which a suspect is held fixed


@dataclass(frozen=True)
class Derived:
    """The comparison of the paired quantities that are computed from the free variables.

    Attributes
    ----------
    unequal : by name, an example of how it differs
    random : the names of those that are drawn at random, and so were not compared
    """

    unequal: dict[str, str]
    random: list[str]

    @classmethod
    def compare(cls, both: Correspondence, difference: Difference, tolerance: float) -> "Derived":
        """Compare them at corresponding points that have mass."""
        found = cls({}, [])
        pairs = [pair for pair in both.pairs if not all(term.is_free for term in pair.terms)]
        usable = np.flatnonzero(difference.has_mass & np.isfinite(difference.gaps))
        if not pairs or not len(usable):
            return found
        is_near = usable < len(difference.near)
        ours = difference.moves.points[
            [*evenly(usable[is_near], _ROWS), *evenly(usable[~is_near], _ROWS)]
        ]
        values, jittered = [], []
        for k, (side, rows) in enumerate(
            zip(both.sides, (ours, both.across(0, ours)), strict=True)
        ):
            wanted = [pair.terms[k].variable for pair in pairs]
            values.append(side.values(rows, wanted))
            moved = np.where(rows == np.rint(rows), rows, rows * (1 - _JITTER))
            jittered.append(side.values(moved, wanted))
        for pair in pairs:
            first, second = map(Term.of, pair.terms, values)
            again = map(Term.of, pair.terms, jittered)
            noise = sum(np.abs(x - y) for x, y in zip((first, second), again, strict=True))
            size = np.abs(first) + np.abs(second) + np.nanmedian(np.abs(first))
            if np.mean((noise > _RANDOM * size).any(axis=1)) > 0.1:
                found.random.append(pair.name)
                continue
            allowed = tolerance * size + _OVER_NOISE * np.fmax.reduce(noise, axis=1)[:, None]
            if (unequal := np.abs(first - second) > allowed).any():
                row, entry = np.argwhere(unequal)[0]
                digits = 4 if abs(first - second)[row, entry] > 1e-3 * size[row, entry] else 9
                found.unequal[pair.name] = (
                    f"{pair.terms[0].names[entry]} is {first[row, entry]:.{digits}g} in "
                    f"{both.sides[0].name} where it is {second[row, entry]:.{digits}g} in "
                    f"{both.sides[1].name}"
                )
        return found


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
