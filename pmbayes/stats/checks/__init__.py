"""Every check, with its share of the false alarms. stats/probes.py has their contract."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from pmbayes.stats.checks import (
    atoms,
    classifier,
    constraints,
    contrasts,
    decisions,
    marginals,
    modes,
    pairs,
    products,
    regions,
    relations,
    ridges,
    rules,
    spreads,
    ties,
    triples,
    values,
)
from pmbayes.stats.statistic import Sample, Statistic

# What a check learns from. Its probes are tested on what it did not see.
THE_REFERENCE = "the reference"  # in place of the draws too; for probes that cannot overfit it
HALF_OF_THE_REFERENCE = "half of the reference"  # in place of the draws too
HALF_OF_EACH = "half of each"  # and then the other halves, so it is called twice


class Check(NamedTuple):
    """One row of the table. The runner scales the weights so that they sum to 1."""

    learn: Callable[[Sample, Sample, np.random.Generator], Iterable[Statistic]]
    weight: float
    sees: str


# The marginals stand first, since the runner takes each side's ESS from them.
CHECKS = (
    Check(marginals.learn, weight=50, sees=THE_REFERENCE),
    Check(modes.learn, weight=1, sees=THE_REFERENCE),
    Check(decisions.learn, weight=4, sees=THE_REFERENCE),
    Check(regions.learn, weight=4, sees=THE_REFERENCE),
    Check(ties.learn, weight=2, sees=THE_REFERENCE),
    Check(relations.learn, weight=0.9, sees=THE_REFERENCE),
    Check(ridges.learn, weight=2, sees=THE_REFERENCE),
    Check(atoms.learn, weight=2, sees=HALF_OF_EACH),
    Check(contrasts.learn, weight=14, sees=HALF_OF_EACH),
    Check(products.learn, weight=3, sees=HALF_OF_EACH),
    Check(triples.learn, weight=3, sees=HALF_OF_EACH),
    Check(spreads.learn, weight=3, sees=HALF_OF_EACH),
    Check(classifier.learn, weight=3, sees=HALF_OF_EACH),
    Check(pairs.learn, weight=5, sees=HALF_OF_EACH),
    Check(values.learn, weight=1, sees=HALF_OF_EACH),
    Check(rules.learn, weight=2, sees=HALF_OF_THE_REFERENCE),
    Check(constraints.learn, weight=0.1, sees=HALF_OF_THE_REFERENCE),
)
