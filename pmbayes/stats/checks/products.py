"""A wrong copula or a missing funnel: pairs whose values or sizes correlate wrongly."""

from collections.abc import Iterator

import numpy as np

from pmbayes.base.arrays import Floats
from pmbayes.stats.joint import correlation_gaps, features
from pmbayes.stats.statistic import SCORE, Sample, Statistic

_PRODUCTS = 24  # pairs whose products are added up


def learn(draws: Sample, reference: Sample, rng: np.random.Generator) -> Iterator[Statistic]:
    """Yield a score that adds up the products of the pairs whose correlation is furthest off."""
    smooth = reference.columns.smooth
    if len(smooth) < 2:
        return
    partners, gaps = draws.once(correlation_gaps, reference)
    worst = np.argsort(-np.abs(gaps))[:_PRODUCTS]
    weights = (gaps[worst] / (np.abs(gaps).max() or 1.0)) ** 3  # cubed, to favour the largest

    def products(sample: Sample) -> Floats:
        return (features(sample.z, worst) * features(sample.z, partners[worst])) @ weights

    names = reference.columns.named(smooth[k % len(smooth)] for k in (worst[0], partners[worst[0]]))
    name = f"the dependence between {names[0]} and {names[1]}"
    yield Statistic(name, SCORE, products, names)
