"""How often is a price log's headline wrong and sure of itself, and how often needlessly changed?

The rules were tuned on the shops of the seed `TUNING`, which --quick uses too, and of the seeds 2
and 11 to 13. The table is of others.
"""

from collections.abc import Collection

import numpy as np

import pmbayes as pb
from pmbayes.base.arrays import Floats
from pmbayes.monitoring.pricing import rising
from pmbayes.monitoring.pricing.demand import Choice
from pmbayes.monitoring.samplers import exact
from validation import common
from validation.shops import Shop, shop

TUNING, REPORTED = 1, 3
SURE, DRAWS = 0.9, 1000
TROUBLES = {
    "demand and the mix of prices both drift over the days": ["period"],
    "the same, and some days lack a price": ["gaps"],
    "one kind of buyer buys less, and sees other prices": ["segment"],
    "two products": ["product"],
    "counts under another name": ["count"],
    "those who refuse come back": ["person"],
    "survey weights": ["weight"],
    "a unit cost": ["cost"],
    "demand rises at one price": ["rise"],
    "a few offers at a far higher price": ["longshot"],
    "drifting days, a cost and two products, among harmless columns": [
        "period",
        "cost",
        "product",
        "harmless",
    ],
    "drifting days, weights and people who come back": ["period", "weight", "person"],
}
SOUND = {
    "no other column": [],
    "demand drifts over the days, under an even split": ["season"],
    "the split drifts, under steady demand": ["ramp"],
    "8 to 11 harmless columns, such as age, revenue and refunds": ["harmless"],
}
Headline = tuple[float, float] | None  # a price and its chance, if there is a single answer


def headline(posterior: pb.Posterior, rng: np.random.Generator) -> Headline:
    """The first line of `summarize`, without the cost of its other figures."""
    assert posterior.read is not None and posterior.game.edges is not None
    if posterior.read.undecided:
        headlines = [headline(part, rng) for part in posterior.readings.values()]
        return (
            min(filter(None, headlines))
            if len({part and part[0] for part in headlines}) == 1
            else None
        )
    if posterior.read.demand_rises:
        p = rising.sample_p(posterior, DRAWS, rng).p
    else:
        p = exact.sample(posterior, DRAWS, rng).p
    choice = Choice.of(posterior, p)
    return None if choice.best is None else (posterior.game.edges[choice.best], choice.chance)


def _misleads(simulated: Shop, answers: dict[str, Headline]) -> bool:
    """Whether a wrong price is given with confidence. No one price is right for two products."""
    return any(
        x and x[1] > SURE and x[0] != simulated.best.get(name) for name, x in answers.items()
    )


def shares(traits: Collection[str], logs: int, seed: int) -> Floats:
    """The share of logs in each column of the table."""
    shops, found = np.random.default_rng([seed, *" ".join(traits).encode()]), []
    for k in range(logs):
        simulated = shop(shops, traits)
        plainly = pb.Posterior.from_offers(simulated.log, pooled=True)
        plain = {"": headline(plainly, np.random.default_rng(k))}
        posterior = pb.Posterior.from_offers(simulated.log)
        parts = posterior.segments or {"": posterior}
        answers = {name: headline(part, np.random.default_rng(k)) for name, part in parts.items()}
        right = {name: part and part[0] for name, part in answers.items()} == simulated.best
        assert posterior.read is not None
        same = answers == plain and not posterior.read.adjustments
        misled = _misleads(simulated, plain), _misleads(simulated, answers)
        same_price = [x and x[0] for x in answers.values()] == [x and x[0] for x in plain.values()]
        found.append([*misled, right, None in answers.values(), same_price, same])
    return np.mean(found, axis=0)


def main() -> None:
    """Write the tables."""
    quick = common.is_quick(__doc__)
    logs, seed = (10, TUNING) if quick else (400, REPORTED)
    columns = ["wrong and sure: plain reading", "wrong and sure", "right", "no single answer"]
    header = ["the log has", *columns, "the plain reading's price", "and its very words"]
    rows = [
        [name, *(f"{share:.1%}" for share in shares(traits, logs, seed))]
        for name, traits in (TROUBLES | SOUND).items()
    ]
    common.publish("accuracy.md", "misleading", common.table(header, rows), quick=quick)


if __name__ == "__main__":
    main()
