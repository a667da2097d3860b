"""Dependence among three variables, which no two of them need show."""

from collections.abc import Iterator

import numpy as np

from pmbayes.base.arrays import Floats
from pmbayes.stats.joint import FEW, Whitened, rows
from pmbayes.stats.statistic import SCORE, Sample, Statistic

_DRAWS = 4_000  # of each side
_CLIP = 2  # in sd: values are clipped there, so that a few draws cannot make up a product's mean


def learn(draws: Sample, reference: Sample, rng: np.random.Generator) -> Iterator[Statistic]:
    """Yield a score: the product of three columns, for the triple whose mean differs most."""
    if len(reference.columns.smooth) < 3:
        return
    chosen = draws.once(Whitened, reference).chosen[:FEW]
    ours, true = (_third_moments(rows(side.z, _DRAWS)[:, chosen]) for side in (draws, reference))
    i, j, k = np.ix_(*[np.arange(len(chosen))] * 3)
    gaps = np.where((i < j) & (j < k), ours - true, 0)
    worst = np.unravel_index(np.abs(gaps).argmax(), gaps.shape)
    three, sign = chosen[list(worst)], np.sign(gaps[worst])
    names = reference.columns.named(reference.columns.smooth[three])

    def product(sample: Sample) -> Floats:
        return sign * sample.z[..., three].clip(-_CLIP, _CLIP).prod(axis=-1)

    name = f"the dependence among {names[0]}, {names[1]} and {names[2]}"
    yield Statistic(name, SCORE, product, names)


def _third_moments(z: Floats) -> Floats:
    columns = np.ascontiguousarray(z.T.clip(-_CLIP, _CLIP), dtype=np.float32)
    return np.array([(columns * column) @ columns.T for column in columns]) / len(z)
