"""Hierarchical models of any size, with simulated data. Only `crossed` was tuned on."""

from pathlib import Path
from typing import Any

import numpy as np
import pymc as pm

ITEMS = Path(__file__).with_name("items.stan")


def crossed(size: int) -> pm.Model:
    """Two crossed factors, with ten normal observations for each level."""
    rng, levels = np.random.default_rng(1), (size - 2) // 2
    row, column = rng.integers(levels, size=(2, 10 * levels))
    effects = rng.standard_normal((2, levels))
    y = rng.normal(1 + effects[0, row] + effects[1, column], 1)
    with pm.Model() as model:
        intercept, sigma = pm.Normal("intercept", 0, 5), pm.HalfNormal("sigma", 2)
        a, b = (pm.Normal(name, 0, 1, shape=levels) for name in "ab")
        pm.Normal("y", intercept + a[row] + b[column], sigma, observed=y)
    return model


def counts(size: int) -> pm.Model:
    """A Poisson regression with four counts in each group, whose effects are non-centred."""
    rng, groups = np.random.default_rng(2), size - 4
    group, x = np.arange(4 * groups) // 4, rng.standard_normal(4 * groups)
    u, z = rng.standard_normal((2, groups))
    y = rng.poisson(np.exp(1 + 0.3 * x + (0.5 * u + 0.7 * z)[group]))
    with pm.Model() as model:
        intercept, within, between = (
            pm.Normal(x, 0, 2) for x in ("intercept", "within", "between")
        )
        effect = between * u + pm.HalfNormal("tau", 2) * pm.Normal("z", shape=groups)
        pm.Poisson("y", pm.math.exp(intercept + within * x + effect[group]), observed=y)
    return model


def areas(size: int) -> pm.Model:
    """An estimate with a known error for each small area, inside 100 regions."""
    rng, regions = np.random.default_rng(3), 100
    count = size - regions - 4
    region, x = rng.integers(regions, size=count), rng.standard_normal(count)
    error = rng.uniform(0.3, 0.8, count)
    y = rng.normal(
        2 + 0.5 * x + rng.normal(0, 0.5, regions)[region] + rng.normal(0, 1, count), error
    )
    with pm.Model() as model:
        intercept, slope = pm.Normal("intercept", 0, 5), pm.Normal("slope", 0, 2)
        of_region = pm.Normal("region", 0, pm.HalfNormal("sd_region", 2), shape=regions)
        of_area = pm.HalfNormal("sd_area", 2) * pm.Normal("z", shape=count)
        pm.Normal("y", intercept + slope * x + of_region[region] + of_area, error, observed=y)
    return model


def items(size: int) -> dict[str, Any]:
    """Data for items.stan: each person answers six of 100 items."""
    rng, count = np.random.default_rng(4), 100
    people = size - count - 4
    person, item = np.arange(6 * people) // 6, rng.integers(count, size=6 * people)
    x, ease = rng.standard_normal(people), rng.standard_normal(count)
    logit = (0.5 + 0.6 * x + 1.3 * rng.standard_normal(people))[person] + ease[item]
    y = (rng.logistic(size=len(logit)) < logit).astype(int)
    sizes = {"N": len(y), "people": people, "items": count}
    return sizes | {"person": person + 1, "item": item + 1, "x": x, "y": y}
