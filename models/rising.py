"""Demand that may rise with the price: each price has a chance of a sale of its own.

`sample pricing` uses this model where a log clearly shows a rise, as at a price that ends in 9.
It shares no code with the sampler in `monitoring/pricing/rising.py`, which is validated against it.
"""

from collections.abc import Sequence

import pymc as pm


def build(prices: Sequence[str], sales: Sequence[int], offers: Sequence[int]) -> pm.Model:
    """The prior at each price weighs as much as one offer, at the whole log's share of sales."""
    share = (sum(sales) + 0.5) / (sum(offers) + 1)
    with pm.Model(coords={"price": prices}) as model:
        demand = pm.Beta("demand", share, 1 - share, dims="price")
        pm.Binomial("sales", offers, demand, observed=sales, dims="price")
    return model
