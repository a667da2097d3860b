"""The target's own events: for a game, which action is the best."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from pmbayes.base.arrays import Floats
from pmbayes.stats.statistic import EVENT, Sample, Statistic


def learn(draws: Sample, reference: Sample, rng: np.random.Generator) -> Iterator[Statistic]:
    """An event for each."""
    for k, event in enumerate(reference.events):
        values, words = (
            partial(_event, k),
            partial("{} is {:.2%}, against {:.2%}".format, event.name),
        )
        yield Statistic(
            event.name, EVENT, values, words=words, aspect="best", fault="wrong decisions"
        )


def _event(k: int, sample: Sample) -> Floats:
    return sample.events[k].values
