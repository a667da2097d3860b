"""The target's own events: for a game, which action is the best."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from pmbayes.base.arrays import Floats
from pmbayes.stats.statistic import EVENT, Sample, Statistic


def learn(draws: Sample, reference: Sample, rng: np.random.Generator) -> Iterator[Statistic]:
    """Yield each of the target's events."""
    for k, event in enumerate(reference.events):
        name, values = event.name, partial(_event, k)
        text = partial("{} is {:.2%}, against {:.2%}".format, name)
        yield Statistic(name, EVENT, values, describe=text, aspect="best", fault="wrong decisions")


def _event(k: int, sample: Sample) -> Floats:
    return sample.events[k].values
