"""Random generators that depend only on a seed and a name."""

import numpy as np

from pmbayes.base.names import digest


def stream(seed: int, name: str) -> np.random.Generator:
    """A generator for one named part of a run, so that adding a part changes no other."""
    return np.random.default_rng([seed, int(digest(name), 16)])
