"""Each variable on its own, and the target's own quantities, such as its log density."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from pmbayes.base.arrays import Floats
from pmbayes.stats.statistic import QUANTITY, Sample, Statistic


def learn(draws: Sample, reference: Sample, rng: np.random.Generator) -> Iterator[Statistic]:
    """Yield a quantity for each column, in order, and then for each derived series."""
    for k, name in enumerate(reference.columns.names):
        yield Statistic(name, QUANTITY, partial(_column, k), [name], bounded=True)
    for k, derived in enumerate(reference.derived):
        values = partial(_derived, k)
        about = [derived.name] if derived.is_users else []
        yield Statistic(
            derived.name, QUANTITY, values, about, resolution=derived.resolution, bounded=True
        )


def _column(k: int, sample: Sample) -> Floats:
    return np.ascontiguousarray(sample.p[..., k])


def _derived(k: int, sample: Sample) -> Floats:
    return sample.derived[k].values
