"""One value that the draws keep coming back to, as after clipping."""

from collections.abc import Iterator

import numpy as np

from pmbayes.base.arrays import Bools
from pmbayes.stats.statistic import EVENT, Sample, Statistic

_VISITS = 4  # to one value, from which on it is worth a test
_IN_REFERENCE = 5e-4  # a share from which on the bins judge that value well enough
_SINGLE = 0.8  # of the other visits that must be to values of their own


def learn(draws: Sample, reference: Sample, rng: np.random.Generator) -> Iterator[Statistic]:
    """An event for each column that repeats one value, though seldom any other.

    A chain that stays where it is counts once. Where many values repeat, the draws are rounded,
    discrete or resampled, and the bins judge them.
    """
    for k in range(draws.p.shape[-1]):
        series = draws.p[..., k]
        values, visits = np.unique(series[np.diff(series, prepend=np.nan) != 0], return_counts=True)
        others = visits.sum() - visits.max()
        if visits.max() >= _VISITS and len(values) >= max(_SINGLE * others, visits.sum() / 2):
            probe = _probe(reference, k, values[visits.argmax()])
            if probe.values(reference).mean() < _IN_REFERENCE:
                yield probe


def _probe(reference: Sample, k: int, value: float) -> Statistic:
    name = reference.columns.names[k]
    margin = max(reference.columns.scales[k].resolution, 1e-12 * abs(value))

    def words(ours: float, true: float) -> str:
        return f"{ours:.2%} of the draws of {name} are exactly {value:.4g}, against {true:.2%}"

    def is_there(sample: Sample) -> Bools:
        return np.abs(sample.p[..., k] - value) <= margin

    return Statistic(name, EVENT, is_there, [name], words=words, aspect="atom", fault="an atom")
