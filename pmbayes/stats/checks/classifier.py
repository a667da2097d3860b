"""Any smooth difference of joint shape: a linear discriminant on random Fourier features."""

from collections.abc import Iterator

import numpy as np

from pmbayes.base.arrays import Floats
from pmbayes.stats.joint import Whitened, rows
from pmbayes.stats.statistic import SCORE, Sample, Statistic

_WAVES = 96
_FREQUENCIES = (0.7, 1.4, 2.8)  # radians a standard deviation, from broad shapes to fine ones
_RIDGE = 0.3  # beside a feature's own variance, which is about 2


def learn(draws: Sample, reference: Sample, rng: np.random.Generator) -> Iterator[Statistic]:
    """A score: the discriminant."""
    if len(reference.columns.smooth) < 2:
        return
    white = draws.once(Whitened, reference)
    if not (size := white.clear.sum()):
        return
    frequencies = rng.choice(_FREQUENCIES, _WAVES) / size**0.5
    waves = (rng.standard_normal((size, _WAVES)) * frequencies).astype(np.float32)
    phases = rng.uniform(0, 2 * np.pi, _WAVES).astype(np.float32)

    def features(sample: Sample) -> Floats:
        return 2 * np.cos(white.varying(sample) @ waves + phases)

    true = rows(features(reference))
    true -= (centre := true.mean(axis=0))
    covariance = true.T @ true / len(true) + _RIDGE * np.eye(_WAVES)
    gap = rows(features(draws)).mean(axis=0) - centre
    weights = np.linalg.solve(covariance, gap).astype(np.float32)
    yield Statistic(
        "a classifier", SCORE, lambda sample: (features(sample) @ weights).astype(float)
    )
