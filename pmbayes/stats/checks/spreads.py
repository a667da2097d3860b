"""A scale that was saved with another draw's values. Only a sum of many weak triples shows it."""

from collections.abc import Iterator

import numpy as np

from pmbayes.base.arrays import Floats
from pmbayes.stats.joint import FEW, Whitened, rows
from pmbayes.stats.statistic import SCORE, Sample, Statistic

_DRAWS = 10_000  # of each side
_LEAST = 4  # with fewer coordinates, the check of triples sees as much
_MEDIAN_SQUARE = 0.455  # of a standard normal; it turns a median of squares into a variance
_SHRUNK = 2  # an entry of this many standard errors gets half its weight


def learn(draws: Sample, reference: Sample, rng: np.random.Generator) -> Iterator[Statistic]:
    """Yield a score for the column whose effect on the others' covariance is furthest off."""
    if len(reference.columns.smooth) < _LEAST:
        return
    white = draws.once(Whitened, reference)
    if white.clear.sum() < _LEAST:
        return

    def others(sample: Sample) -> Floats:
        return white.varying(sample)[..., -FEW:].clip(-4, 4)

    def slopes(sample: Sample) -> Floats:
        """For each column, its covariance with each product of two of the others."""
        columns = rows(sample.z, _DRAWS)[:, white.chosen[:FEW]].clip(-3, 3).astype(np.float32)
        some = np.ascontiguousarray(rows(others(sample), _DRAWS).T)
        centred = np.ascontiguousarray((columns - columns.mean(axis=0)).T)
        return np.array([(some * column) @ some.T for column in centred]) / len(columns)

    gaps = slopes(draws) - slopes(reference)
    noise = np.median(gaps**2, axis=(1, 2), keepdims=True) / _MEDIAN_SQUARE + 1e-30
    k = int((gaps**2 / noise).sum(axis=(1, 2)).argmax())
    weights = gaps[k] ** 3 / (gaps[k] ** 2 + _SHRUNK**2 * noise[k])

    def score(sample: Sample) -> Floats:
        some = others(sample)
        form = ((some @ weights) * some).sum(axis=-1) - np.trace(weights)
        return sample.z[..., white.chosen[k]].clip(-3, 3) * form

    name = f"the dependence of the other variables' spread on {white.names[k]}"
    yield Statistic(name, SCORE, score, [white.names[k]])
