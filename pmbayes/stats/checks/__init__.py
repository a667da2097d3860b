"""Every check, with its share of the false alarms. stats/statistic.py says how to write one."""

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
from pmbayes.stats.statistic import HALF_OF_EACH, HALF_OF_THE_REFERENCE, THE_REFERENCE, Check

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
