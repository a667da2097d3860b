"""A lost mode, or modes with the wrong weights, where the reference has several."""

from collections.abc import Callable, Iterator

import numpy as np

from pmbayes.base.arrays import Bools, Ints, evenly
from pmbayes.stats.bridge import Proposal
from pmbayes.stats.extent import describe_location
from pmbayes.stats.statistic import EVENT, Sample, Statistic

_LEAST, _MOST = 5, 2_000  # draws of a mode, to which a Student t is fitted
_JITTER = 1e-4  # in posterior sd, since a variable may be constant within a mode
_LOST = 0.01  # a mode counts as missed if the draws give it under this share of its weight


def learn(draws: Sample, reference: Sample, rng: np.random.Generator) -> Iterator[Statistic]:
    """Yield an event for each mode: that it is the likeliest mode for a draw."""
    varying, names = reference.columns.searched, reference.columns.names
    if reference.labels is None or not len(varying):
        return
    labels = np.flatnonzero(np.bincount(reference.labels.ravel()) >= _LEAST)
    modes = [reference.p[reference.labels == label] for label in labels]
    sd, discrete = reference.rows[:, varying].std(axis=0), np.zeros(len(varying), dtype=bool)
    jittered = [rng.normal(evenly(mode, _MOST)[:, varying] / sd, _JITTER) for mode in modes]
    fits = [Proposal(points, discrete) for points in jittered]
    log_weights = np.log([[len(mode)] for mode in modes])

    def classify(sample: Sample) -> Ints:
        z = (sample.rows[:, varying] / sd).clip(-1e30, 1e30)
        log_densities = log_weights + [fit.log_density(z) for fit in fits]
        return log_densities.argmax(axis=0).reshape(sample.p.shape[:2])

    for k, mode in enumerate(modes):
        yield _event(f"the mode at {describe_location(names, mode, modes)}", classify, k)


def _event(name: str, classify: Callable[[Sample], Ints], k: int) -> Statistic:
    def describe(share: float, true: float) -> str:
        if share < _LOST * true:
            return f"the sampler misses {name}, which holds {100 * true:.2g}%"
        return f"{name} holds {true:.1%}, but {share:.1%} of the draws"

    def inside(sample: Sample) -> Bools:
        return sample.once(classify) == k

    return Statistic(name, EVENT, inside, describe=describe, aspect="mode", fault="wrong weights")
