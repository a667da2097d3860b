"""One value copied into another, or two that are kept apart, whichever pair it is."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from pmbayes.base.arrays import Bools, Floats
from pmbayes.stats.statistic import EVENT, Sample, Statistic

_SHARES = (0.0005, 0.005, 0.03, 0.15, 0.4)  # of the reference's draws under each cut
_CLEAR = 200  # a cut must be this many times the rounding


def learn(draws: Sample, reference: Sample, rng: np.random.Generator) -> Iterator[Statistic]:
    """Yield events: that the least gap between two values of a draw is under each of a few cuts."""
    scales = reference.columns.scales
    columns = [k for k, scale in enumerate(scales) if not scale.repeats]
    if len(columns) < 3:
        return

    def least_gap(sample: Sample) -> Floats:
        return np.array([np.diff(np.sort(chain[:, columns])).min(axis=1) for chain in sample.p])

    def closer(cut: float, sample: Sample) -> Bools:
        return sample.once(least_gap) <= cut

    cuts = np.unique(np.quantile(reference.once(least_gap), _SHARES))
    for cut in cuts[cuts > _CLEAR * max(scales[k].resolution for k in columns)]:
        message = f"some two variables lie within {cut:.2g} of each other"
        yield Statistic("the closest two variables", EVENT, partial(closer, cut), message=message)
