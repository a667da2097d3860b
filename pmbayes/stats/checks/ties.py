"""One value copied into another, or two that are kept apart, whichever pair it is."""

from collections.abc import Callable, Iterator

import numpy as np

from pmbayes.arrays import Floats
from pmbayes.stats.probes import EVENT, Probe, Sample

_SHARES = (0.0005, 0.005, 0.03, 0.15, 0.4)  # of the reference's draws under each cut
_CLEAR = 200  # times the rounding, that a cut must be


def learn(draws: Sample, reference: Sample, rng: np.random.Generator) -> Iterator[Probe]:
    """Events: that the least gap between two values of a draw is under each of a few cuts."""
    rulers = reference.columns.rulers
    columns = [k for k, ruler in enumerate(rulers) if not ruler.repeats]
    if len(columns) < 3:
        return

    def least_gap(sample: Sample) -> Floats:
        return np.array([np.diff(np.sort(chain[:, columns])).min(axis=1) for chain in sample.p])

    cuts = np.unique(np.quantile(reference.once(least_gap), _SHARES))
    for cut in cuts[cuts > _CLEAR * max(rulers[k].resolution for k in columns)]:
        yield _probe(least_gap, cut)


def _probe(least_gap: Callable[[Sample], Floats], cut: float) -> Probe:
    def words(ours: float, true: float) -> str:
        return (
            f"two variables lie within {cut:.2g} of each other in {ours:.2%} of the draws, "
            f"against {true:.2%}"
        )

    return Probe(
        "the closest two", EVENT, lambda sample: sample.once(least_gap) <= cut, words=words
    )
