"""A count that is always even, a lost weekly pattern: which whole numbers a variable takes."""

from collections.abc import Iterator

import numpy as np

from pmbayes.base.arrays import Floats
from pmbayes.stats.statistic import SCORE, Sample, Statistic

_MANY = 20  # with no more values than this, each has a bin of its own in the marginal's test
_SHRUNK = 4  # a value with this many draws gets half its weight


def learn(draws: Sample, reference: Sample, rng: np.random.Generator) -> Iterator[Statistic]:
    """Yield a score for each integer column, which is high at the values that the draws favour."""
    columns = reference.columns
    for k, scale in enumerate(columns.scales):
        if len(scale.cuts) > _MANY and columns.steps[k] <= 1 and not (scale.quantiles % 1).any():
            yield _score(columns.names[k], k, draws.rows[:, k], reference.rows[:, k])


def _score(name: str, k: int, ours: Floats, true: Floats) -> Statistic:
    values, which, both = np.unique(np.append(ours, true), return_inverse=True, return_counts=True)
    in_draws = np.bincount(which[: len(ours)], minlength=len(values))
    surplus = (in_draws - both * len(ours) / len(which)) / (both + _SHRUNK)

    def score(sample: Sample) -> Floats:
        index = np.searchsorted(values, sample.p[..., k]).clip(max=len(values) - 1)
        return np.where(values[index] == sample.p[..., k], surplus[index], 0)

    message = f"{name} takes some values more often than in the reference"
    return Statistic(f"the values of {name}", SCORE, score, [name], message, fault="wrong shape")
