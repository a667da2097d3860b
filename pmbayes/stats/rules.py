"""One fault spread over many variables: rare at each place, yet in many of the draws.

Half of the reference shows which rules it always keeps. Its other half shows how often a correct
draw still breaks some rule of a kind, and the judged draws must do so as often.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from pmbayes.arrays import Floats
from pmbayes.stats.ess import effective_size
from pmbayes.stats.findings import Finding
from pmbayes.stats.joint import halves, overlap
from pmbayes.stats.pairs import Grid
from pmbayes.stats.significance import Estimate, counts_p

_EXPECTED = 20  # draws in an empty cell, were the two independent, for it to count as a rule

# The columns that it is about, and which draws break it, from values (column, chain, draw).
Rule = tuple[Sequence[int], Callable[[Floats], np.ndarray]]


class Rules:
    """The ranges, orders and empty cells of the reference, among the columns of `grid`."""

    def __init__(self, reference: Floats, grid: Grid, *, countable: bool) -> None:
        self._columns = grid.columns
        learnt, tested = halves(reference, np.random.default_rng(0), by_value=countable)
        self._learnt, self._share = learnt, tested.size / reference.size
        first, second = self._values(learnt), self._values(tested)
        kinds = {
            "have a value beyond the range of half of the reference": _ranges(first, grid),
            "break an order that half of the reference always keeps": _orders(first, grid),
            "join two values that half of the reference never joins": _empty_cells(first, grid),
        }
        self._kinds = [
            (what, rules, _broken(rules, second)[0])
            for what, found in kinds.items()
            if len(rules := list(found)) > 1
        ]

    def findings(
        self, p: Floats, names: Sequence[str], ess: tuple[float, float], level: float
    ) -> Iterator[Finding]:
        """For draws `p`. `ess` is each side's least, and `level` the chance of a false alarm."""
        values = self._values(p)
        for what, rules, true in self._kinds:
            broken, counts = _broken(rules, values)
            ours, theirs = _share(broken, ess[0]), _share(true, ess[1] * self._share)
            chance, size = counts_p(ours, theirs)[0], broken.mean() - true.mean()
            # Draws that the rules were learnt from keep them too well, which is no fault.
            if chance * len(self._kinds) < level and (size > 0 or not overlap(p, self._learnt)):
                text = f"{broken.mean():.2%} of the draws {what}, against {true.mean():.2%}"
                text += " of its other half"
                if size > 0:
                    worst = (names[self._columns[k]] for k in rules[np.argmax(counts)][0])
                    text += f", most often in {' and '.join(worst)}"
                yield Finding("all variables", "joint", size, chance, "wrong joint shape", text)

    def _values(self, p: Floats) -> Floats:
        return np.moveaxis(p, -1, 0)[self._columns]


def _broken(rules: Sequence[Rule], values: Floats) -> tuple[np.ndarray, list[int]]:
    """Whether each draw breaks some rule, and how many draws break each."""
    some, counts = np.zeros(values.shape[1:], dtype=bool), []
    for columns, breaks in rules:
        some |= (one := breaks(values[list(columns)]))
        counts.append(int(np.count_nonzero(one)))
    return some, counts


def _share(broken: np.ndarray, most: float) -> Estimate:
    ess = np.fmin([most], effective_size(broken.astype(float)))
    return Estimate(np.array([broken.mean()]), None, 1).worth(ess)


def _ranges(values: Floats, grid: Grid) -> Iterator[Rule]:
    def breaks(low: float, high: float, x: Floats) -> np.ndarray:
        return (x[0] < low) | (x[0] > high)

    for k, margin in enumerate(grid.resolutions):
        yield (k,), partial(breaks, values[k].min() - margin, values[k].max() + margin)


def _orders(values: Floats, grid: Grid) -> Iterator[Rule]:
    def breaks(margin: float, x: Floats) -> np.ndarray:
        return x[0] > x[1] + margin

    for i, j in (*grid.pairs, *grid.pairs[:, ::-1]):
        margin = grid.resolutions[i] + grid.resolutions[j]
        if not (values[i] > values[j] + margin).any():
            yield (i, j), partial(breaks, margin)


def _empty_cells(values: Floats, grid: Grid) -> Iterator[Rule]:
    """Of pairs with a discrete column or an atom. Two smooth columns leave many by chance."""

    def breaks(cuts: list[Floats], empty: np.ndarray, x: Floats) -> np.ndarray:
        return empty[*map(np.searchsorted, cuts, x)]

    tied = [(np.diff(np.quantile(x, np.linspace(0.01, 0.99, 21))) == 0).any() for x in values]
    codes = list(map(np.searchsorted, grid.cuts, values)) if any(tied) else []
    for i, j in grid.pairs:
        if tied[i] or tied[j]:
            rows, columns = len(grid.cuts[i]) + 1, len(grid.cuts[j]) + 1
            cells = (codes[i] * columns + codes[j]).ravel()
            table = np.bincount(cells, minlength=rows * columns).reshape(rows, columns)
            expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / len(cells)
            if (empty := (table == 0) & (expected >= _EXPECTED)).any():
                yield (i, j), partial(breaks, [grid.cuts[i], grid.cuts[j]], empty)
