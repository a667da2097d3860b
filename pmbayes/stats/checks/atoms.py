"""One value that the draws keep coming back to, as after clipping."""

from collections.abc import Iterator

import numpy as np

from pmbayes.stats.statistic import EVENT, Sample, Statistic

_VISITS = 4  # one value must be visited this often to be tested
_IN_REFERENCE = 5e-4  # if the reference has this share at the value, the bins test it well enough
_UNIQUE = 0.8  # this share of the other visits must be to values that occur only once


def learn(draws: Sample, reference: Sample, rng: np.random.Generator) -> Iterator[Statistic]:
    """Yield an event for each column that repeats one value, though seldom any other.

    A chain that stays where it is counts once. Where many values repeat, the draws are rounded,
    discrete or resampled, and the bins judge them.
    """
    for k in range(draws.p.shape[-1]):
        series = draws.p[..., k]
        values, visits = np.unique(series[np.diff(series, prepend=np.nan) != 0], return_counts=True)
        others = visits.sum() - visits.max()
        if visits.max() >= _VISITS and len(values) >= max(_UNIQUE * others, visits.sum() / 2):
            event = _is_at(reference, k, values[visits.argmax()])
            if event.values(reference).mean() < _IN_REFERENCE:
                yield event


def _is_at(reference: Sample, k: int, value: float) -> Statistic:
    name = reference.columns.names[k]
    margin = max(reference.columns.scales[k].resolution, 1e-12 * abs(value))

    def is_there(sample: Sample) -> np.ndarray:
        return np.abs(sample.p[..., k] - value) <= margin

    message = f"{name} is exactly {value:.4g}"
    return Statistic(name, EVENT, is_there, [name], message, aspect="atom", fault="an atom")
