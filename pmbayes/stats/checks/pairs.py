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
_RARER = 10  # times, that a cell is in the reference, for it to count as empty there
_SHRUNK = 4  # a chi-square at which a cell's excess counts half


def learn(draws: Sample, reference: Sample, rng: np.random.Generator) -> Iterator[Statistic]:
    """Two scores: for the pair with most draws where the reference has few, and the most unlike."""
    pairs = reference.columns.pairs
    if not len(pairs):
        return
    ours, true = (
        np.array([np.bincount(_cells(side, i, j).ravel(), minlength=_CELLS) for i, j in pairs])
        for side in (draws, reference)
    )
    for oddness, weights in (_trespass(ours, true), _misfit(ours, true)):
        k = oddness.argmax()
        yield _probe(reference.columns.named(pairs[k]), pairs[k], weights[k])


def _trespass(ours: Ints, true: Ints) -> tuple[Floats, Floats]:
    """From (pair, cell) counts: each pair's draws in empty cells, and which cells those are."""
    empty = (ours >= 2) & (_RARER * true / true[0].sum() <= ours / ours[0].sum())
    for one_order in (np.s_[:, 0::2], np.s_[:, 1::2]):
        empty[one_order] |= ~true[one_order].any(axis=1, keepdims=True)
    return np.where(empty, (ours - 1).clip(0), 0).sum(axis=1), empty.astype(float)


def _misfit(ours: Ints, true: Ints) -> tuple[Floats, Floats]:
    """Each pair's standardised chi-square, and each cell's excess, shrunk where it may be noise."""
    both, share = ours + true, ours[0].sum() / (ours[0].sum() + true[0].sum())
    excess = (ours - share * both) / np.maximum(both, 1)
    squares, used = excess**2 * both / (share * (1 - share)), (both > 0).sum(axis=1)
    return (squares.sum(axis=1) - used) / used**0.5, excess * squares / (squares + _SHRUNK)


def _cells(sample: Sample, i: int, j: int) -> Ints:
    (first, row), (second, column) = sample.gridded(i), sample.gridded(j)
    margin = sample.columns.scales[i].resolution + sample.columns.scales[j].resolution
    return 2 * (GRID_CELLS * row + column) + (first > second + margin)


def _probe(names: list[str], pair: Ints, weights: Floats) -> Statistic:
    name = f"how {names[0]} and {names[1]} lie together"
    return Statistic(name, SCORE, lambda sample: weights[_cells(sample, *pair)], names)
