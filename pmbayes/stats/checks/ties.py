"""One value copied into another, or two that are kept apart, whichever pair it is."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from pmbayes.base.arrays import Bools, Floats
from pmbayes.stats.statistic import EVENT, Sample, Statistic

_SHARES = (0.0005, 0.005, 0.03, 0.15, 0.4)  # of the reference's draws under each cut
_CLEAR = 200  # times the rounding, that a cut must be
_WORDS = (
    "two variables lie within {:.2g} of each other in {:.2%} of the draws, against {:.2%}".format
)


def learn(draws: Sample, reference: Sample, rng: np.random.Generator) -> Iterator[Statistic]:
    """Events: that the least gap between two values of a draw is under each of a few cuts."""
    scales = reference.columns.scales
    columns = [k for k, ruler in enumerate(scales) if not ruler.repeats]
    if len(columns) < 3:
        return

    def least_gap(sample: Sample) -> Floats:
        return np.array([np.diff(np.sort(chain[:, columns])).min(axis=1) for chain in sample.p])

    def closer(cut: float, sample: Sample) -> Bools:
        return sample.once(least_gap) <= cut

    cuts = np.unique(np.quantile(reference.once(least_gap), _SHARES))
    for cut in cuts[cuts > _CLEAR * max(scales[k].resolution for k in columns)]:
        yield Statistic("the closest two", EVENT, partial(closer, cut), words=partial(_WORDS, cut))
