"""One fault spread over many variables: rare at each, yet in many of the draws.

Half of the reference shows which rules it always keeps. Its other half shows how often a correct
draw still breaks some rule of a kind, and the judged draws must do so as often.
"""

from collections.abc import Callable, Iterator
from functools import partial, reduce

import numpy as np

from pmbayes.base.arrays import Bools
from pmbayes.stats.scale import GRID_CELLS
from pmbayes.stats.statistic import EVENT, Sample, Statistic

_EXPECTED = 20  # an empty cell is a rule if independent columns would put this many draws there

Rule = tuple[list[int], Callable[[Sample], Bools]]  # its columns, and which draws break it


def learn(draws: Sample, reference: Sample, rng: np.random.Generator) -> Iterator[Statistic]:
    """Yield an event for each kind of rule: that a draw breaks any rule of that kind."""
    kinds = {
        "have a value beyond the range of half of the reference": _ranges,
        "break an order that half of the reference always keeps": _orders,
        "combine two values that half of the reference never combines": _empty_cells,
    }
    for what, find in kinds.items():
        if len(rules := list(find(reference))) > 1:
            yield _event(what, rules)


def _event(what: str, rules: list[Rule]) -> Statistic:
    def broken(sample: Sample) -> Bools:
        return reduce(np.logical_or, (breaks(sample) for _, breaks in rules))

    def worst_rule(sample: Sample) -> list[str]:
        counts = [np.count_nonzero(breaks(sample)) for _, breaks in rules]
        return sample.columns.named(rules[np.argmax(counts)][0]) if any(counts) else []

    def describe(share: float, true: float) -> str:
        return f"{share:.2%} of the draws {what}, against {true:.2%} of its other half"

    return Statistic("all variables", EVENT, broken, describe=describe, find_variables=worst_rule)


def _ranges(reference: Sample) -> Iterator[Rule]:
    def breaks(k: int, low: float, high: float, sample: Sample) -> Bools:
        values = sample.gridded(k)[0]
        return (values < low) | (values > high)

    for k in reference.columns.searched:
        values, margin = reference.gridded(k)[0], reference.columns.scales[k].resolution
        yield [k], partial(breaks, k, values.min() - margin, values.max() + margin)


def _orders(reference: Sample) -> Iterator[Rule]:
    def breaks(i: int, j: int, sample: Sample) -> Bools:
        margin = scales[i].resolution + scales[j].resolution
        return sample.gridded(i)[0] > sample.gridded(j)[0] + margin

    scales, pairs = reference.columns.scales, reference.columns.pairs
    for i, j in (*pairs, *pairs[:, ::-1]):
        if not breaks(i, j, reference).any():
            yield [i, j], partial(breaks, i, j)


def _empty_cells(reference: Sample) -> Iterator[Rule]:
    """Rules for pairs with a discrete column or an atom. Smooth ones leave gaps by chance."""

    def breaks(i: int, j: int, empty: Bools, sample: Sample) -> Bools:
        return empty[sample.gridded(i)[1], sample.gridded(j)[1]]

    scales = reference.columns.scales
    for i, j in reference.columns.pairs:
        if scales[i].has_atom or scales[j].has_atom:
            cells = GRID_CELLS * reference.gridded(i)[1] + reference.gridded(j)[1]
            table = np.bincount(cells.ravel(), minlength=GRID_CELLS**2).reshape(GRID_CELLS, -1)
            expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / reference.size
            if (empty := (table == 0) & (expected >= _EXPECTED)).any():
                yield [i, j], partial(breaks, i, j, empty)
