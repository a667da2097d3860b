"""Any smooth difference of joint shape: a linear discriminant on random Fourier features."""

from collections.abc import Iterator

import numpy as np

from pmbayes.base.arrays import Floats
from pmbayes.stats.joint import Whitened, rows
from pmbayes.stats.statistic import SCORE, Sample, Statistic

_FEATURES = 96
_FREQUENCIES = (0.7, 1.4, 2.8)  # in radians per sd, from broad shapes to fine ones
_RIDGE = 0.3  # is added to each feature's variance, which is about 2


def learn(draws: Sample, reference: Sample, rng: np.random.Generator) -> Iterator[Statistic]:
    """Yield the discriminant as a score."""
    if len(reference.columns.smooth) < 2:
        return
    white = draws.once(Whitened, reference)
    if not (size := white.clear.sum()):
        return
    frequencies = rng.choice(_FREQUENCIES, _FEATURES) / size**0.5
    waves = (rng.standard_normal((size, _FEATURES)) * frequencies).astype(np.float32)
    phases = rng.uniform(0, 2 * np.pi, _FEATURES).astype(np.float32)

    def features(sample: Sample) -> Floats:
        table = white.varying(sample) @ waves  # it is large, and so is changed in place
        table += phases
        np.cos(table, out=table)
        table *= 2
        return table

    true = rows(features(reference))
    centre = true.mean(axis=0)
    true -= centre
    covariance = true.T @ true / len(true) + _RIDGE * np.eye(_FEATURES)
    gap = rows(features(draws)).mean(axis=0) - centre
    weights = np.linalg.solve(covariance, gap).astype(np.float32)
    name = "a classifier's mean score"
    yield Statistic(name, SCORE, lambda sample: (features(sample) @ weights).astype(float))
