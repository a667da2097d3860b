"""Simulated shops, each with its own prices, demand, traffic and way of writing a log."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas

from pmbayes.base.arrays import Floats, Ints

_DATES = ("%Y-%m-%d", "%d.%m.%Y", "%m/%d/%y", "%b %d, %Y", "%d %B %Y", "%Y%m%d")
_NAMES = {
    "period": ("date", "Day", "order_date", "when", "x1"),
    "segment": ("device", "Channel", "plan type", "is_member", "x2"),
    "product": ("product", "SKU", "Item name", "what"),
    "count": ("n", "Freq", "people", "Respondents"),
    "person": ("user_id", "Customer ID", "visitor", "email"),
    "weight": ("weight", "WT", "survey_weight", "Sampling weight"),
    "cost": ("cost", "Unit cost", "COGS", "cost_per_unit"),
}


@dataclass(frozen=True, eq=False)
class Shop:
    """A log, and the truly best price of each product. That of a lone product is under ""."""

    log: pandas.DataFrame
    best: dict[str, float]


def shop(rng: np.random.Generator, traits: Collection[str]) -> Shop:
    """A shop with these `traits`, which the functions below look for by name."""
    names = {role: str(rng.choice(spellings)) for role, spellings in _NAMES.items()}
    if "product" not in traits:
        log, best = _offers(rng, traits, rng.uniform(8, 60))
        found = {"": best}
    else:
        products = {name: _offers(rng, traits, base) for name, base in (("mug", 9), ("lamp", 40))}
        log = pandas.concat([log.assign(product=name) for name, (log, _) in products.items()])
        found = {name: best for name, (_, best) in products.items()}
    if "period" in log:
        days = pandas.date_range("2026-01-19", periods=28).strftime(str(rng.choice(_DATES)))
        log["period"] = days[log.period]
    return Shop(_laid_out(rng, log, traits).rename(columns=names), found)


def _offers(
    rng: np.random.Generator, traits: Collection[str], base: float
) -> tuple[pandas.DataFrame, float]:
    """A row for each offer of one product, and its best price."""
    size, people = int(rng.integers(2, 5)) + ("rise" in traits), int(1500 * 8 ** rng.random())
    prices = np.round(base * np.cumprod([1, *rng.uniform(1.12, 1.35, size - 1)]))
    demand = rng.uniform(0.08, 0.3) * (prices / prices[0]) ** -rng.uniform(0.1, 2.2)
    if "rise" in traits:
        demand[rng.integers(1, size - 1)] *= rng.uniform(1.3, 2)
    # Demand is multiplied by `level`, and the odds of each price by a power of `tilt`.
    level, tilt, columns = np.ones(people), np.zeros(people), dict[str, Ints | Floats]()
    if {"period", "gaps", "season", "ramp", "harmless"} & {*traits}:
        columns["period"] = day = np.sort(rng.integers(rng.integers(4, 29), size=people))
        time = day / day.max() - 0.5
        if "ramp" not in traits:
            level *= np.exp(rng.choice([-1, 1]) * rng.uniform(0.4, 1.4) * time)
            level *= rng.lognormal(0, 0.1, 28)[day]
        if {"period", "gaps", "ramp"} & {*traits}:
            tilt += rng.uniform(1.5, 5) * time
    if {"segment", "harmless"} & {*traits}:
        columns["segment"] = kind = rng.integers(2, size=people)
        level *= np.where(kind, rng.uniform(0.3, 0.7), 1.2)
        tilt += ("segment" in traits) * rng.choice([-1, 1]) * rng.uniform(1, 3) * (kind - 0.5)
    odds = tilt[:, None] * np.linspace(-1, 1, size) + rng.gumbel(size=(people, size))
    if "gaps" in traits:  # the top price comes late, and the lowest ends early
        odds[time < -0.1, -1] = odds[time > 0.2, 0] = -np.inf
    offered = odds.argmax(axis=1)
    chances = (level[:, None] * demand).clip(max=0.95)
    weights = np.ones(people)
    if "weight" in traits:  # the survey reached too few of those who mind the price least
        rare = rng.random(people) < 0.2
        chances[rare] = (level[rare, None] * demand[0] * (prices / prices[0]) ** -0.05).clip(max=1)
        noise = rng.lognormal(0, 0.2, people).round(2)
        columns["weight"] = weights = np.where(rare, 3, 0.5) * noise
    cost = 0.0
    if "cost" in traits:
        cost = round(prices[0] * rng.uniform(0.4, 0.85), 2)
        columns["cost"] = np.full(people, cost)
    bought = rng.random(people) < chances[np.arange(people), offered]
    log = pandas.DataFrame({**columns, "price": prices[offered], "bought": bought})
    if "longshot" in traits:
        few = log.sample(int(rng.integers(2, 12)), random_state=rng)
        far = prices[-1] * rng.integers(4, 12)  # which would earn a fifth of the lowest price
        sold = rng.random(len(few)) < 0.2 * demand[0] * prices[0] / far
        log = pandas.concat([log, few.assign(price=far, bought=sold)])
    if "person" in traits:  # those who refuse a high price come back to look again
        looks = 1 + rng.poisson(rng.uniform(0.5, 3) * ~log.bought * (log.price > prices[0]))
        ids = [f"{base:.0f}-{k}" for k in range(len(log))]
        log = log.assign(person=ids).iloc[np.repeat(np.arange(len(log)), looks)]
    return log, float(prices[((prices - cost) * (weights @ chances)).argmax()])


def _laid_out(
    rng: np.random.Generator, log: pandas.DataFrame, traits: Collection[str]
) -> pandas.DataFrame:
    """The log with a row for each offer, or as totals; and with any harmless columns."""
    log, keys = log.reset_index(drop=True), [name for name in log if name != "bought"]
    if "count" in traits:
        return log.value_counts(sort=False).reset_index()
    arms = "arm " + log.price.rank(method="dense").astype(int).astype(str)
    if {"weight", "person"} & {*traits} or rng.random() < 0.4:
        if "harmless" not in traits:
            return log
        sold, size = log.bought.to_numpy(), len(log)
        return log.assign(
            cell=arms,
            age=rng.integers(18, 80, size),
            browser=rng.choice(["Firefox", "Safari", "Chrome"], size),
            session=[f"s{k}" for k in rng.permutation(size)],
            pages_seen=rng.poisson(1 + 5 * sold),
            cart=np.where(sold | (rng.random(size) < 3 / log.price), "added", "empty"),
            payment=np.where(sold, rng.choice(["card", "invoice"], size), ""),
            revenue=log.price * sold * rng.integers(1, 3, size),
            refunded=sold & (rng.random(size) < 0.1),
        )
    totals = log.assign(cell=arms).groupby([*keys, "cell"], sort=False).bought
    log = totals.agg(Visitors="size", Orders="sum").reset_index()
    if "harmless" not in traits:
        return log.drop(columns="cell")
    return log.assign(
        revenue=log.price * log.Orders,
        refunds=rng.binomial(log.Orders, 0.1),
        gift_wraps=rng.binomial(log.Orders, 0.3),
        rate=(log.Orders / log.Visitors).round(3),
        ad_cost=(log.Visitors * rng.uniform(0.5, 1, len(log))).round(2),
    )
