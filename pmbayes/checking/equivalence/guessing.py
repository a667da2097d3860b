"""Pairs variables whose names differ: by their posterior quantiles, and then by the densities."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count, islice, product

import numpy as np

from pmbayes.base import variables
from pmbayes.base.arrays import Floats, evenly
from pmbayes.checking.equivalence import terms
from pmbayes.checking.equivalence.correspondence import Correspondence, NotComparable
from pmbayes.checking.equivalence.pairing import Taken
from pmbayes.checking.equivalence.reparameterised import Connector
from pmbayes.checking.equivalence.side import Side
from pmbayes.checking.equivalence.terms import Pair, Term

_LEVELS = (0.16, 0.5, 0.84)
_FURTHEST = 10.0  # the `_distance` that a bug may cause: about 150 sds
_INDIRECT = 0.1  # is added to it for a part, a function or a derived variable: about its noise
_FUNCTION = 1.0  # is added for a function, since one of several often fits by chance
_OTHER_SIGN = 4.0  # is added if only one must be positive, as when a port lacks a bound
_QUANTILES = 4  # their weight beside the densities, which a bug may part by any amount
_TRIES = 40  # pairings whose densities are compared
_FINALISTS = 6  # of those, the best, which are looked at one variable at a time
_LISTED = 1_000  # pairings among which those are sought
_POINTS = 6  # at which that is done
_CONSTANT = 1e-3  # a difference that changes less over them ends the search


def guess(
    connector: Connector, sides: tuple[Side, Side], named: Sequence[Pair], draws: Sequence[Floats]
) -> Correspondence | None:
    """The correspondence whose densities agree best, given rows of each side's posterior `draws`.

    Pairings are tried until one gives a constant difference. Failing that, both the densities and
    the quantiles count.
    """
    candidates, rows = _candidates(sides, named, draws), evenly(draws[0], _POINTS)
    scored: list[tuple[float, Correspondence]] = []
    derived = [pair for pair in named if not all(term.is_free for term in pair.terms)]
    derived = [x for x in derived if all(map(Term.is_among, x.terms, sides))]
    for guessed, distance in islice(_pairings(connector, named, candidates), _TRIES):
        try:
            found = connector.connect([*named, *guessed])
        except NotComparable:
            continue
        spread = max(_spread(found, rows), _CONSTANT)
        # Of two exchangeable variables, only a quantity that both models name tells which is which.
        if spread == _CONSTANT and len(_agreeing(found, derived, rows)) == len(derived):
            scored = [(0.0, found)]
            break
        if spread < np.inf:
            scored.append((_QUANTILES * distance + np.log(spread), found))
    finalists = [found for _, found in sorted(scored, key=lambda entry: entry[0])[:_FINALISTS]]
    if len(finalists) > 1:  # a bug in one prior leaves the difference constant in all else
        finalists.sort(key=lambda found: _variables_at_fault(found, rows) > 1)
    if (best := finalists[0] if finalists else None) is not None:
        taken = Taken(best.pairs)
        for pair in _agreeing(best, list(candidates), rows):
            if not taken.in_either(pair).any():
                best.pairs.append(pair)
                taken.add(pair)
    return best


def _pairings(
    connector: Connector, named: Sequence[Pair], candidates: dict[Pair, float]
) -> Iterator[tuple[list[Pair], float]]:
    """Sets of candidates that determine both models, with their total distance, the nearest first.

    The next are found by ruling out each pair of the last in turn.
    """
    order, seen = count(), set[frozenset[Pair]]()
    queue: list[tuple[float, int, list[Pair], frozenset[Pair]]] = []

    def add(ruled_out: frozenset[Pair]) -> None:
        chosen = connector.determining([*named, *(x for x in candidates if x not in ruled_out)])
        guessed = [pair for pair in chosen if pair.guessed]
        if guessed and frozenset(guessed) not in seen:
            seen.add(frozenset(guessed))
            distance = sum(candidates[pair] for pair in guessed)
            heapq.heappush(queue, (distance, next(order), guessed, ruled_out))

    add(frozenset())
    while queue and len(seen) < _LISTED:
        distance, _, guessed, ruled_out = heapq.heappop(queue)
        if not _borrows_a_part([*named, *guessed]):
            yield guessed, distance
        for pair in guessed:
            add(ruled_out | {pair})


def _borrows_a_part(pairs: Sequence[Pair]) -> bool:
    """Whether under half of some variable is paired, as when one entry of many fits by chance."""
    taken = Taken(pairs)
    parts = [(k, term) for pair in pairs if pair.guessed for k, term in enumerate(pair.terms)]
    return any(taken.among(k, Term.whole(term.variable)).mean() < 0.5 for k, term in parts)


def _candidates(
    sides: tuple[Side, Side], named: Sequence[Pair], draws: Sequence[Floats]
) -> dict[Pair, float]:
    """The pairs of unpaired terms with similar posteriors, with their distances, nearest first."""
    taken, scored = Taken(named), []
    offered = [
        [term for term in terms.offered(side) if not taken.among(k, term).any()]
        for k, side in enumerate(sides)
    ]
    quantiles = [
        {
            (variable, function): np.quantile(Term.whole(variable, function).of(values), _LEVELS, 0)
            for variable, function in {(term.variable, term.function) for term in its_terms}
        }
        for its_terms, values in zip(offered, map(_values, sides, draws), strict=True)
    ]
    for ours, theirs in product(*offered):
        pair = Pair.aligned(sides, ours, theirs) if _are_usual(sides, ours, theirs) else None
        if pair is None:
            continue
        first, second = (
            known[term.variable, term.function][:, term.entries.ravel()]
            for known, term in zip(quantiles, pair.terms, strict=True)
        )
        if (distance := _distance(first, second)) < _FURTHEST:
            indirect = sum(not (term.is_free and term.is_whole) for term in (ours, theirs))
            ours_positive, theirs_positive = map(_is_positive, sides, pair.terms)
            distance += _OTHER_SIGN * (ours_positive != theirs_positive)
            distance += _FUNCTION * bool(ours.function or theirs.function)
            scored.append((distance + _INDIRECT * indirect, pair))
    scored.sort(key=lambda entry: entry[0])
    return {replace(pair, guessed=True): distance for distance, pair in scored}


def _are_usual(sides: tuple[Side, Side], ours: Term, theirs: Term) -> bool:
    """Whether a port would relate them so. A function must cover the other term's values."""
    if not (ours.is_whole or theirs.is_whole):
        return False
    if ours.function and theirs.function:  # only the log of an sd, with its variance or precision
        return {ours.function, theirs.function} in ({"exp", "sqrt"}, {"exp", "inv_sqrt"})
    if (function := ours.function or theirs.function) in ("", "tcrossprod"):
        return True
    values = theirs.of(sides[1].examples) if ours.function else ours.of(sides[0].examples)
    return not ((values <= 0) | ((values >= 1) & (function == "inv_logit"))).any()


def _is_positive(side: Side, term: Term) -> bool:
    return not (term.of(side.examples) < 0).any()


def _values(side: Side, rows: Floats) -> dict[str, Floats]:
    return side.values(rows, side.held)


def _distance(first: Floats, second: Floats) -> float:
    """The log of 1 plus the mean square gap of two terms' quantiles, in sds.

    It is vast where an entry is constant in only one of them.
    """
    size = np.abs(first[1]) + np.abs(second[1]) + 1e-300
    sds = [np.ptp(x, axis=0) / 2 + 1e-9 * size for x in (first, second)]
    varies = np.maximum(*sds) > 1e-8 * size
    squares = ((first - second) ** 2).mean(axis=0) / (sds[0] * sds[1] + 1e-300)
    return float(np.log1p(squares.sum() / varies.sum())) if varies.any() else np.inf


def _spread(correspondence: Correspondence, rows: Floats) -> float:
    """By how much the difference of the log densities changes over these rows."""
    gaps = np.diff(correspondence.densities(rows).values, axis=1)
    gaps = gaps[np.isfinite(gaps)]
    return float(np.ptp(gaps)) if len(gaps) > len(rows) / 2 else np.inf


def _variables_at_fault(found: Correspondence, rows: Floats) -> int:
    """How many of the first model's variables change the difference, when each moves alone."""
    free = found.sides[0].free
    moved = np.tile(rows[0], (1 + len(free), 1))
    for row, variable in zip(moved[1:], free, strict=True):
        columns = variables.columns(free, [variable])
        row[columns] = rows[-1, columns]
    gaps = np.diff(found.densities(moved).values, axis=1)
    return int((~(np.abs(gaps[1:] - gaps[0]) < _CONSTANT / 100)).sum())


def _agreeing(found: Correspondence, pairs: Sequence[Pair], rows: Floats) -> list[Pair]:
    """Those of the pairs whose values are equal at corresponding points."""
    if not pairs:
        return []
    known = np.isfinite(theirs := found.across(0, rows)).all(axis=1)
    values = list(map(_values, found.sides, (rows[known], theirs[known])))
    both = {pair: list(map(Term.of, pair.terms, values)) for pair in pairs}
    return [pair for pair, (x, y) in both.items() if np.allclose(x, y, rtol=1e-7, atol=1e-12)]
