"""Faults that one pair of columns shows: a broken constraint, a stale copy, a rare state.

Each pair's plane is cut into a grid at the reference's quantiles, with every cell split by which
of the two is the larger. The pairs whose tables differ most give a score to each cell.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pmbayes.arrays import Floats, Ints
from pmbayes.stats.ruler import Ruler

_PAIRS, _COLUMNS = 1000, 400  # that are searched
_LEVELS = np.array([4, 8, 15, 28, 41, 53, 65, 78, 91, 98, 102])  # 1%, 5%, 12%, 25%, ... of `LEVELS`
_SIDE = 2 * len(_LEVELS) + 1
_CELLS = 2 * _SIDE**2


@dataclass(frozen=True, eq=False)
class Grid:
    """The `columns` that are searched, their cuts, and the pairs as places among them."""

    columns: list[int]
    cuts: list[Floats]
    resolutions: Floats
    pairs: Ints
    ties: Floats  # how much each two depend on each other, in value or in size

    @classmethod
    def of(cls, reference: Floats, rulers: Sequence[Ruler]) -> "Grid":
        """With too many pairs, those that are neighbours or depend most on each other."""
        columns = [k for k in range(reference.shape[-1]) if not rulers[k].constant][:_COLUMNS]
        cuts = [rulers[k].cuts_at(_LEVELS) for k in columns]
        pairs = np.transpose(np.triu_indices(len(columns), 1))
        some = reference.reshape(-1, reference.shape[-1])[:: 1 + reference[..., 0].size // 4000]
        z = np.array([rulers[k].standard(some[:, k]).clip(-3, 3) for k in columns], ndmin=2)
        with np.errstate(invalid="ignore", divide="ignore"):
            ties = np.nan_to_num(np.abs(np.corrcoef(z)) + np.abs(np.corrcoef(np.abs(z))))
        ties = np.atleast_2d(ties)
        worth = ties[*pairs.T] + 0.1 * (np.diff(pairs)[:, 0] == 1)
        resolutions = np.array([rulers[k].resolution for k in columns])
        return cls(columns, cuts, resolutions, pairs[np.argsort(-worth)[:_PAIRS]], ties)

    def _cells(self, p: Floats) -> Callable[[int, int], Ints]:
        values = np.moveaxis(p, -1, 0)[self.columns]
        codes = list(map(np.searchsorted, self.cuts, values))
        margins = self.resolutions
        return lambda i, j: (
            2 * _SIDE * codes[i] + 2 * codes[j] + (values[i] > values[j] + margins[i] + margins[j])
        )

    def crossed(
        self, ours: Sequence[Floats], true: Sequence[Floats]
    ) -> Iterator[tuple[int, Ints, list[Floats]]]:
        """For each half of the draws: its number, a pair that the other half picked, its scores.

        One pair has most draws where the reference has next to none, and one differs most in all.
        """
        cells = [[self._cells(half) for half in side] for side in (ours, true)]
        for fold in (0, 1) if len(self.pairs) else ():
            first, second = (
                np.array(
                    [np.bincount(side[1 - fold](*x).ravel(), minlength=_CELLS) for x in self.pairs]
                )
                for side in cells
            )
            both, share = first + second, first[0].sum() / (first[0].sum() + second[0].sum())
            excess = (first - share * both) / np.maximum(both, 1)
            squares = excess**2 * both / (share * (1 - share))
            empty = (first >= 2) & (share * second <= (1 - share) * first / 10)
            for order in (np.s_[:, 0::2], np.s_[:, 1::2]):
                empty[order] |= ~second[order].any(axis=1, keepdims=True)
            used = (both > 0).sum(axis=1)
            for oddness, weights in (
                ((empty * (first - 1).clip(0)).sum(axis=1), 1.0 * empty),
                ((squares.sum(axis=1) - used) / used**0.5, excess * squares / (squares + 4)),
            ):
                k = oddness.argmax()
                scores = [weights[k][side[fold](*self.pairs[k])] for side in cells]
                yield fold, np.take(self.columns, self.pairs[k]), scores


def by_value(ours: Sequence[Floats], true: Sequence[Floats]) -> Iterator[list[Floats]]:
    """For each half of a whole-numbered series, scores for the values that the other favours."""
    values = np.unique(np.concatenate([half.ravel() for half in (*ours, *true)]))
    cells = [[np.searchsorted(values, half) for half in side] for side in (ours, true)]
    for fold in (0, 1):
        first, second = (np.bincount(x[1 - fold].ravel(), minlength=len(values)) for x in cells)
        both = first + second
        excess = (first - both * first.sum() / both.sum()) / (both + 4)
        yield [excess[side[fold]] for side in cells]


@dataclass(frozen=True, eq=False)
class Gaps:
    """The least gap between two values of a draw, which shows ties whichever pair they join.

    `cuts` are low quantiles of the reference's gaps, and `true` says where each of those lies.
    """

    columns: list[int]
    cuts: Floats
    true: Ints

    @classmethod
    def of(cls, reference: Floats, rulers: Sequence[Ruler]) -> "Gaps | None":
        """Over the columns that seldom repeat a value. None if rounding blurs all the cuts."""
        columns = [
            k
            for k, ruler in enumerate(rulers[: reference.shape[-1]])
            if (np.diff(ruler.quantiles[4:-4]) > 2 * ruler.resolution).all()
        ]
        if len(columns) < 3:
            return None
        gaps = _least_gap(reference, columns)
        cuts = np.unique(np.quantile(gaps, [0.0005, 0.005, 0.03, 0.15, 0.4]))
        cuts = cuts[cuts > 200 * max(rulers[k].resolution for k in columns)]
        return cls(columns, cuts, np.searchsorted(cuts, gaps)) if len(cuts) else None

    def cells(self, p: Floats) -> Ints:
        """For each (chain, draw), the number of cuts under its least gap."""
        return np.searchsorted(self.cuts, _least_gap(p, self.columns))


def _least_gap(p: Floats, columns: list[int]) -> Floats:
    return np.array([np.diff(np.sort(chain[:, columns])).min(axis=1) for chain in p])
