"""How often does a price log earn the warnings of a changing mix and of rising demand?"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas

import pmbayes as pb
from pmbayes.arrays import Floats
from pmbayes.pricing import doubts
from validation import common

Maker = Callable[[np.random.Generator], pandas.DataFrame]
PRICES, DEMAND = np.array([20, 25, 30]), np.array([0.10, 0.085, 0.06])
FORTNIGHT = np.linspace(0, 1, 14)[:, None]
EVEN, RAMP = np.ones((14, 3)), 1 + 3 * FORTNIGHT * [0, 0, 1]
SEASON = 1.5 - FORTNIGHT  # by which demand is multiplied


def totals(
    rng: np.random.Generator, split: Floats, demand: Floats, daily: int = 1000
) -> pandas.DataFrame:
    """A row a day and price. `split` is (day, price), and `demand` broadcasts to it."""
    visitors = rng.multinomial(daily, split / split.sum(axis=1, keepdims=True))
    days = pandas.date_range("2026-03-02", periods=len(split)).strftime("%Y-%m-%d")
    log = {
        "date": days.repeat(len(PRICES)),
        "price": np.tile(PRICES, len(days)),
        "visitors": visitors.ravel(),
        "orders": rng.binomial(visitors, demand).ravel(),
    }
    return pandas.DataFrame(log)


def _thompson(rng: np.random.Generator) -> pandas.DataFrame:
    days, sales, offers = list[tuple[int, ...]](), np.zeros(3), np.zeros(3)
    for day in range(14):
        best = (PRICES * rng.beta(1 + sales, 1 + offers - sales, (200, 3))).argmax(axis=1)
        visitors = rng.multinomial(300, np.bincount(best, minlength=3) / 200)
        orders = rng.binomial(visitors, DEMAND)
        sales, offers = sales + orders, offers + visitors
        days += zip([day] * 3, PRICES, visitors, orders, strict=True)
    return pandas.DataFrame(days, columns=["day", "price", "visitors", "orders"])


def _with_results(rng: np.random.Generator) -> pandas.DataFrame:
    log = totals(rng, EVEN, SEASON * DEMAND)
    return log.assign(
        variant=log.price.map({20: "control", 25: "B", 30: "C"}),
        revenue=log.price * log.orders,
        refunds=rng.binomial(log.orders, 0.1),
        gift_wraps=rng.binomial(log.orders, 0.3),
    )


def _people(rng: np.random.Generator, *, steered: bool) -> pandas.DataFrame:
    """Phones buy half as often. If they are `steered`, they mostly see the lowest price."""
    phone, offered = rng.random(1500) < 0.5, rng.integers(3, size=1500)
    offered[steered & phone & (rng.random(1500) < 0.5)] = 0
    bought = rng.random(1500) < DEMAND[offered] * np.where(phone, 2, 4)
    log = {
        "device": np.where(phone, "phone", "desktop"),
        "age": rng.integers(18, 80, 1500),
        "price": PRICES[offered],
        "bought": bought,
        "pages_seen": rng.poisson(1 + 5 * bought),
        "payment": np.where(bought, rng.choice(["card", "invoice"], 1500), ""),
    }
    return pandas.DataFrame(log)


def _thin(rng: np.random.Generator) -> pandas.DataFrame:
    split = 1 + 3 * np.linspace(0, 1, 100)[:, None] * [0, 0, 1]
    return totals(rng, split, DEMAND, daily=6)


def _noisy(rng: np.random.Generator) -> pandas.DataFrame:
    return totals(rng, EVEN, DEMAND * rng.lognormal(0, 0.4, (14, 1)))


def _daily(split: Floats, demand: Floats, daily: int = 1000) -> Maker:
    return partial(totals, split=split, demand=demand, daily=daily)


SOUND: dict[str, Maker] = {
    "an even split; demand falls to a third over the days": _daily(EVEN, SEASON * DEMAND),
    "an even split; demand varies by 40% from day to day": _noisy,
    "an even split, with columns of variants, revenue and refunds": _with_results,
    "the top price goes from a third of the offers to two thirds": _daily(RAMP, DEMAND),
    "the same, over 100 days of 6 offers": _thin,
    "the same, where demand is equal at all prices": _daily(RAMP, np.full(3, 0.08)),
    "one price a day, in turn": _daily(np.eye(3)[np.arange(14) % 3], DEMAND),
    "Thompson sampling, 300 offers a day": _thompson,
    "1,500 people, with device, age, pages seen and payment": partial(_people, steered=False),
}
MIXED: dict[str, Maker] = {
    "the top price gains offers while demand falls to a third": _daily(RAMP, SEASON * DEMAND),
    "the same, at 200 offers a day": _daily(RAMP, SEASON * DEMAND, 200),
    "1,500 people; phones buy less and see lower prices": partial(_people, steered=True),
}
RISING: dict[str, Maker] = {
    "25 sells a fifth more than 20": _daily(EVEN, np.array([0.10, 0.12, 0.06]))
}


def warned(make: Maker, logs: int) -> Floats:
    """The shares of `logs` that are warned of their mix, and of rising demand."""
    rng, warnings = np.random.default_rng(1), []
    for _ in range(logs):
        posterior = pb.Posterior.from_offers(make(rng))
        mixed = any("mix of prices" in warning for warning in posterior.warnings)
        warnings.append([mixed, bool(doubts.rise_warnings(posterior, rng))])
    return np.mean(warnings, axis=0)


def main() -> None:
    """Write the table."""
    quick = common.is_quick(__doc__)
    rows = [
        [kind, name, *(f"{share:.1%}" for share in warned(make, 10 if quick else 1000))]
        for kind, makers in {"sound": SOUND, "mixed": MIXED, "rising": RISING}.items()
        for name, make in makers.items()
    ]
    header = ["kind", "log", "warned of the mix", "warned of a rise"]
    common.publish("accuracy.md", "misleading", common.table(header, rows), quick=quick)


if __name__ == "__main__":
    main()
