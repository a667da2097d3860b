"""A hole or a lump that is only seen jointly."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from pmbayes.base.arrays import Bools, Ints
from pmbayes.stats.joint import WIDEST, blur, rows, whitening
from pmbayes.stats.statistic import EVENT, Sample, Statistic

_REGIONS = 100
_DIRECTIONS = 8  # at random, since in many more no point is nearer than another
_COARSE = 0.01  # a rounding, in sd, from which on a tie could lie on a border


def learn(draws: Sample, reference: Sample, rng: np.random.Generator) -> Iterator[Statistic]:
    """An event for each cell of about equal mass, around some of the reference's draws."""
    columns = reference.columns
    noise = columns.noise[columns.smooth]
    if len(noise) < 2 or noise.max() > _COARSE or not columns.countable:
        return
    true = rows(reference.z, 20_000)[:, :WIDEST]
    whiten = rng.permutation(whitening(true, blur(noise[:WIDEST])), axis=1)[:, :_DIRECTIONS]
    centres = (rng.choice(true, _REGIONS) @ whiten).astype(np.float32)

    def nearest(sample: Sample) -> Ints:
        white = (sample.z[..., :WIDEST] @ whiten).clip(-1e6, 1e6).astype(np.float32)
        offsets = (centres**2).sum(axis=1) / 2
        return np.array([(chain @ centres.T - offsets).argmax(axis=1) for chain in white])

    def inside(region: int, sample: Sample) -> Bools:
        return sample.once(nearest) == region

    words = "one region holds {:.2%} of the draws, against {:.2%}".format
    for region in range(_REGIONS):
        yield Statistic("the joint distribution", EVENT, partial(inside, region), words=words)
