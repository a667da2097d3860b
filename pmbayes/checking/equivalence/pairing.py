"""Pairs the variables of two models by their names, and by those that the user gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pmbayes.base.arrays import Bools
from pmbayes.base.errors import InputError, unknown
from pmbayes.checking.equivalence.side import Side
from pmbayes.checking.equivalence.terms import Pair, Term, find


@dataclass(frozen=True)
class Pairing:
    """The `pairs`, and the terms that have the same name but are `misshapen`."""

    pairs: list[Pair]
    misshapen: list[tuple[Term, Term]]


class Taken:
    """Which entries of each model's variables are in some pair."""

    def __init__(self, pairs: Sequence[Pair] = ()) -> None:
        self._entries: tuple[dict[str, set[int]], ...] = ({}, {})
        for pair in pairs:
            self.add(pair)

    def add(self, pair: Pair) -> None:
        for entries, term in zip(self._entries, pair.terms, strict=True):
            entries.setdefault(term.variable.name, set()).update(term.entries.ravel().tolist())

    def among(self, side: int, term: Term) -> Bools:
        """For each entry of a term of this side, whether it is taken."""
        return np.isin(term.entries, list(self._entries[side].get(term.variable.name, ())))

    def in_either(self, pair: Pair) -> Bools:
        return self.among(0, pair.terms[0]) | self.among(1, pair.terms[1])


def by_names(sides: tuple[Side, Side], renames: Mapping[str, str]) -> Pairing:
    """Pair what `renames` says, and then what has the same name."""
    renamed = [_renamed(sides, theirs, ours) for theirs, ours in renames.items()]
    # An entry's own pair comes before that of its whole variable.
    renamed.sort(key=lambda terms: terms[0].entries.size)
    theirs = {variable.name: variable for variable in sides[1].model.all_variables}
    same = [x for x in sides[0].model.all_variables if x.name in theirs]
    pairing, taken = Pairing([], []), Taken()
    for terms in [*renamed, *((Term.whole(x), Term.whole(theirs[x.name])) for x in same)]:
        if (pair := Pair.aligned(sides, *terms)) is None:
            if not any(taken.among(k, term).any() for k, term in enumerate(terms)):
                pairing.misshapen.append(terms)
            continue
        if (is_taken := taken.in_either(pair)).all():
            if terms in renamed:
                raise InputError("--rename gives two variables of one model the same name")
            continue
        if is_taken.any():
            first, second = (replace(x, entries=x.entries[~is_taken]) for x in pair.terms)
            pair = Pair((first, second))
        pairing.pairs.append(pair)
        taken.add(pair)
    return pairing


def _renamed(sides: tuple[Side, Side], theirs: str, ours: str) -> tuple[Term, Term]:
    """The first model's term and the second's, whichever way round the names were given."""
    for first, second in ((ours, theirs), (theirs, ours)):
        if (term := find(sides[0], first)) and (other := find(sides[1], second)):
            return term, other
    side, name = (sides[0], ours) if find(sides[1], theirs) else (sides[1], theirs)
    if find(sides[0], theirs) and not find(sides[1], theirs):
        side, name = sides[1], ours
    whole = [x.name for x in side.model.all_variables]
    raise unknown(f"variable of {side.name}:", name, [*whole, *(x.names[0] for x in side.free)])


def unpaired(sides: tuple[Side, Side], pairs: Sequence[Pair]) -> list[list[Term]]:
    """For each model, the variables that have no entry in any pair."""
    taken = Taken(pairs)
    return [
        [x for x in map(Term.whole, side.model.all_variables) if not taken.among(k, x).any()]
        for k, side in enumerate(sides)
    ]
