"""A count that is always even, a lost weekly pattern: which whole numbers a variable takes."""

from collections.abc import Iterator

import numpy as np

from pmbayes.base.arrays import Floats
from pmbayes.stats.statistic import SCORE, Sample, Statistic

_MANY = 20  # values, up to which each has a bin of its own
_SHRUNK = 4  # draws of a value, at which its excess counts half


def learn(draws: Sample, reference: Sample, rng: np.random.Generator) -> Iterator[Statistic]:
    """A score for each whole-numbered column, which is high at the values that the draws favour."""
    columns = reference.columns
    for k, ruler in enumerate(columns.scales):
        if len(ruler.cuts) > _MANY and columns.steps[k] <= 1 and not (ruler.quantiles % 1).any():
            yield _probe(columns.names[k], k, draws.rows[:, k], reference.rows[:, k])


def _probe(name: str, k: int, ours: Floats, true: Floats) -> Statistic:
    values, places, both = np.unique(np.append(ours, true), return_inverse=True, return_counts=True)
    own = np.bincount(places[: len(ours)], minlength=len(values))
    excess = (own - both * len(ours) / len(places)) / (both + _SHRUNK)

    def score(sample: Sample) -> Floats:
        place = np.searchsorted(values, sample.p[..., k]).clip(max=len(values) - 1)
        return np.where(values[place] == sample.p[..., k], excess[place], 0)

    return Statistic(f"which values {name} takes", SCORE, score, [name], fault="wrong shape")
