"""A hole or a lump that is only seen jointly."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from pmbayes.base.arrays import Bools, Ints
from pmbayes.stats.joint import WIDEST, noise_floor, rows, whitening
from pmbayes.stats.statistic import EVENT, Sample, Statistic

_REGIONS = 100
_DIRECTIONS = 8  # chosen at random, since in many more no point is nearer than another
_COARSE = 0.01  # in sd: with coarser rounding, tied draws could lie on a region's border


def learn(draws: Sample, reference: Sample, rng: np.random.Generator) -> Iterator[Statistic]:
    """Yield an event for each Voronoi cell around 100 of the reference's draws."""
    columns = reference.columns
    noise = columns.noise[columns.smooth]
    if len(noise) < 2 or noise.max() > _COARSE or not columns.countable:
        return
    true = rows(reference.z, 20_000)[:, :WIDEST]
    whiten = rng.permutation(whitening(true, noise_floor(noise[:WIDEST])), axis=1)[:, :_DIRECTIONS]
    centres = (rng.choice(true, _REGIONS) @ whiten).astype(np.float32)

    def nearest(sample: Sample) -> Ints:
        white = (sample.z[..., :WIDEST] @ whiten).clip(-1e6, 1e6).astype(np.float32)
        offsets = (centres**2).sum(axis=1) / 2
        return np.array([(chain @ centres.T - offsets).argmax(axis=1) for chain in white])

    def inside(region: int, sample: Sample) -> Bools:
        return sample.once(nearest) == region

    message = "the variables lie in one small region"
    for region in range(_REGIONS):
        yield Statistic("the joint distribution", EVENT, partial(inside, region), message=message)
