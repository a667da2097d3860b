"""A lost mode, or modes with the wrong weights, where the reference has several."""

from collections.abc import Callable, Iterator

import numpy as np

from pmbayes.base.arrays import Bools, Ints, evenly
from pmbayes.stats.bridge import Proposal
from pmbayes.stats.extent import describe_location
from pmbayes.stats.statistic import EVENT, Sample, Statistic

_LEAST, _MOST = 5, 2_000  # draws of a mode, to which a Student t is fitted
_BLUR = 1e-4  # in posterior sd, since a variable may be constant within a mode
_LOST = 0.01  # of its weight, under which a mode counts as missed


def learn(draws: Sample, reference: Sample, rng: np.random.Generator) -> Iterator[Statistic]:
    """An event for each mode: that it is the likeliest one for a draw."""
    varying, names = reference.columns.searched, reference.columns.names
    if reference.labels is None or not len(varying):
        return
    labels = np.flatnonzero(np.bincount(reference.labels.ravel()) >= _LEAST)
    modes = [reference.p[reference.labels == label] for label in labels]
    sd, fits = reference.rows[:, varying].std(axis=0), []
    for mode in modes:
        own = evenly(mode, _MOST)[:, varying] / sd
        fits.append(Proposal(rng.normal(own, _BLUR), np.zeros(len(varying), dtype=bool)))

    def classify(sample: Sample) -> Ints:
        z = (sample.rows[:, varying] / sd).clip(-1e30, 1e30)
        heights = [
            fit.log_density(z) + np.log(len(mode)) for fit, mode in zip(fits, modes, strict=True)
        ]
        return np.argmax(heights, axis=0).reshape(sample.p.shape[:2])

    for k, mode in enumerate(modes):
        yield _probe(classify, k, describe_location(names, mode, modes))


def _probe(classify: Callable[[Sample], Ints], k: int, where: str) -> Statistic:
    def words(ours: float, true: float) -> str:
        if ours < _LOST * true:
            return f"the sampler misses the mode at {where}, which holds {100 * true:.2g}%"
        return f"the mode at {where} holds {true:.1%}, but {ours:.1%} of the draws"

    def inside(sample: Sample) -> Bools:
        return sample.once(classify) == k

    name = f"the mode at {where}"
    return Statistic(name, EVENT, inside, words=words, aspect="mode", fault="wrong weights")
