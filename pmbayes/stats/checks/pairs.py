"""Faults that one pair of columns shows: a broken constraint, a stale copy, a rare state.

Each pair's plane is cut into a grid at the reference's quantiles, and every cell is split by
which of the two is the larger.
"""

from collections.abc import Iterator

import numpy as np

from pmbayes.base.arrays import Floats, Ints
from pmbayes.stats.scale import GRID_CELLS
from pmbayes.stats.statistic import SCORE, Sample, Statistic

_CELLS = 2 * GRID_CELLS**2
_RARER = 10  # a cell counts as empty in the reference if it is this many times rarer there
_SHRUNK = 4  # the chi-square at which a cell's surplus of draws gets half its weight


def learn(draws: Sample, reference: Sample, rng: np.random.Generator) -> Iterator[Statistic]:
    """Yield two scores, for the pairs that fill empty cells most and whose tables differ most."""
    pairs = reference.columns.pairs
    if not len(pairs):
        return
    ours, true = (
        np.array([np.bincount(_cells(side, i, j).ravel(), minlength=_CELLS) for i, j in pairs])
        for side in (draws, reference)
    )
    for sizes, weights in (_in_empty_cells(ours, true), _chi_square(ours, true)):
        k = sizes.argmax()
        yield _score(reference.columns.named(pairs[k]), pairs[k], weights[k])


def _in_empty_cells(ours: Ints, true: Ints) -> tuple[Floats, Floats]:
    """From (pair, cell) counts: each pair's draws in empty cells, and which cells those are."""
    empty = (ours >= 2) & (_RARER * true / true[0].sum() <= ours / ours[0].sum())
    for one_order in (np.s_[:, 0::2], np.s_[:, 1::2]):
        empty[one_order] |= ~true[one_order].any(axis=1, keepdims=True)
    return np.where(empty, (ours - 1).clip(0), 0).sum(axis=1), empty.astype(float)


def _chi_square(ours: Ints, true: Ints) -> tuple[Floats, Floats]:
    """Each pair's standardised chi-square, and each cell's surplus, shrunk if it may be noise."""
    both, share = ours + true, ours[0].sum() / (ours[0].sum() + true[0].sum())
    surplus = (ours - share * both) / np.maximum(both, 1)
    squares, used = surplus**2 * both / (share * (1 - share)), (both > 0).sum(axis=1)
    return (squares.sum(axis=1) - used) / used**0.5, surplus * squares / (squares + _SHRUNK)


def _cells(sample: Sample, i: int, j: int) -> Ints:
    (first, row), (second, column) = sample.gridded(i), sample.gridded(j)
    margin = sample.columns.scales[i].resolution + sample.columns.scales[j].resolution
    return 2 * (GRID_CELLS * row + column) + (first > second + margin)


def _score(names: list[str], pair: Ints, weights: Floats) -> Statistic:
    name = f"the joint distribution of {names[0]} and {names[1]}"
    return Statistic(name, SCORE, lambda sample: weights[_cells(sample, *pair)], names)
