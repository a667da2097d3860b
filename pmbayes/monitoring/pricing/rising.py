"""Exact draws of `models/rising.py`, in which demand may rise with the price."""

import numpy as np

from pmbayes.base.arrays import Floats, Ints
from pmbayes.checking.sampler import Draws
from pmbayes.monitoring.posteriors import Posterior

METHOD = "a Beta at each price"


def prior(first: Ints) -> Floats:
    """The two shapes of the Beta prior, from the sales and refusals at each price."""
    return (first.sum(axis=0) + 0.5) / (first.sum() + 1)


def sample(first: Ints, draws: int, rng: np.random.Generator) -> Floats:
    """Draws (draw, price) of the chance of a sale. Each price's posterior is a Beta."""
    shapes = first + prior(first)
    return rng.beta(shapes[:, 0], shapes[:, 1], (draws, len(first)))


def sample_p(posterior: Posterior, draws: int, rng: np.random.Generator) -> Draws:
    """The draws as p: the fall in demand from each price to the next, negative at a rise.

    Earnings are then the usual linear function of p.
    """
    assert posterior.read is not None
    return Draws(
        -np.diff(sample(posterior.read.first, draws, rng), prepend=1, append=0), method=METHOD
    )
