"""The regret of the policies, and how soon an agent follows a shift of demand."""

import argparse
from collections.abc import Sequence
from typing import Any

import numpy as np

import pmbayes as pb
from pmbayes.arrays import Floats
from pmbayes.games.catalogue import named
from validation import common

SEED = 1
# RandCBP's mean regret in its authors' notebook (Heuillet, Ahmad and Durand 2024).
PUBLISHED = {
    ("apple-tasting", "imbalanced"): 4.7,
    ("apple-tasting", "balanced"): 41,
    ("label-efficient", "imbalanced"): 12,
    ("label-efficient", "balanced"): 315,
}


def final(game: pb.Game, truth: Any, policies: Sequence[str], **options: Any) -> Floats:
    """The final regret of each (policy, trial)."""
    return pb.simulate(game, truth, policies, seed=SEED, **options).data["regret"].values[..., -1]


def mean(regrets: Floats) -> str:
    """With its standard error."""
    form = ",.0f" if regrets.mean() >= 20 else ".1f"
    return f"{regrets.mean():{form}} ± {regrets.std(ddof=1) / len(regrets) ** 0.5:{form}}"


def ratio(ours: Floats, theirs: Floats) -> str:
    """Of the means, with its standard error over paired trials."""
    value = ours.mean() / theirs.mean()
    error = (ours - value * theirs).std(ddof=1) / len(ours) ** 0.5 / theirs.mean()
    return f"{value:.2f} ± {error:.2f}"


def two_outcomes(balance: str, count: int) -> Floats:
    """Truths as RandCBP's authors draw them."""
    rng = np.random.default_rng(SEED)
    rare = rng.uniform(0, 0.2, count)
    first = np.where(rng.random(count) < 0.5, rare, 1 - rare)
    first = first if balance == "imbalanced" else rng.uniform(0.4, 0.6, count)
    return np.column_stack([first, 1 - first])


def paper() -> str:
    """The paper's six games."""
    rows, ratios = [], []
    for game in (named(f"dp-{kind}:{size}") for kind in ("easy", "hard") for size in (3, 5, 7)):
        tspm, exact, ids = final(game, None, ["tspm", "exact", "ids"], trials=400)
        tails = ", ".join(f"{np.quantile(one, 0.99):,.0f}" for one in (tspm, ids))
        rows.append([game.name, *map(mean, (tspm, exact, ids)), ratio(ids, tspm), tails])
        ratios.append([exact.mean() / tspm.mean(), ids.mean() / tspm.mean()])
    header = ["game", "`tspm`", "`exact`", "`ids`", "`ids` ÷ `tspm`", "99% quantile: `tspm`, `ids`"]
    average = "On average `exact` has {:.2f} of `tspm`'s regret, and `ids` {:.2f}."
    return f"{common.table(header, rows)}\n\n{average.format(*np.mean(ratios, axis=0))}"


def random_truths() -> str:
    """Other games, with a truth from the prior for each trial."""
    games = [named(name) for name in ("dp-easy:5", "dp-easy:8:4", "dp-hard:5", "dp-hard:8:1")]
    games += [pb.games.pricing([9, 15, 25]), pb.games.pricing([4, 5, 6, 8, 10, 14, 20], 2)]
    titles = [game.name for game in games[:4]] + ["prices 9, 15, 25", "7 prices, with a unit cost"]
    rows, ratios = [], []
    for title, game in zip(
        [*titles, "duelling-bandit:3"], [*games, named("duelling-bandit:3")], strict=True
    ):
        exact, ids = final(game, "prior", ["exact", "ids"], trials=600 if game in games else 100)
        tails = ", ".join(f"{np.quantile(one, 0.99):,.0f}" for one in (exact, ids))
        rows.append([title, mean(exact), mean(ids), ratio(ids, exact), tails])
        ratios += [ids.mean() / exact.mean()] * (game in games)
    header = ["game", "`exact`", "`ids`", "`ids` ÷ `exact`", "99% quantile: `exact`, `ids`"]
    average = f"Over the pricing games the ratio is {np.mean(ratios):.2f} on average."
    return f"{common.table(header, rows)}\n\n{average}"


def published() -> str:
    """The settings for which RandCBP's regret is known."""
    policies, rows = ["randcbp", "cbp", "exact", "ids"], []
    for (name, balance), known in PUBLISHED.items():
        found = final(named(name), two_outcomes(balance, 384), policies, horizon=20_000)
        rows.append([f"{name}, {balance}", known, *map(mean, found)])
    return common.table(["setting", "RandCBP, published", *(f"`{x}`" for x in policies)], rows)


def baselines() -> str:
    """Every policy on one game of each class."""
    policies, rows = ["ids", "exact", "mario", "randcbp", "cbp", "pm-dmed", "feedexp3"], []
    for name, truth in (("dp-easy:5", None), ("dp-hard:5", None), ("label-efficient", [0.3, 0.7])):
        game = named(name)
        able = [one for one in policies if one != "mario" or pb.analyze(game).class_ == "easy"]
        found = dict(zip(able, map(mean, final(game, truth, able, trials=40)), strict=True))
        bound = pb.analyze(game, truth).to_dict()["lower_bound"] * np.log(10_000)
        rows.append([name, *(found.get(one, "refused") for one in policies), f"{bound:,.0f}"])
    return common.table(["game", *(f"`{one}`" for one in policies), "C ln T"], rows)


SHIFTS = {  # the chance of a sale at 10, 20, 30 and 40, before and after
    "demand falls": ([0.9, 0.8, 0.7, 0.3], [0.8, 0.25, 0.1, 0.05]),
    "demand rises": ([0.8, 0.25, 0.1, 0.05], [0.9, 0.8, 0.7, 0.3]),
    "only at prices that it had left": ([0.9, 0.7, 0.2, 0.1], [0.9, 0.7, 0.65, 0.2]),
}


def recovery(shift: str, policy: str, memory: int | None, seed: int, batch: int = 10) -> Floats:
    """The share of the best revenue that an agent's offers earn, in 500s after the shift."""
    prices, rng = np.array([10, 20, 30, 40]), np.random.default_rng(seed)
    agent = pb.Agent(pb.games.pricing(prices), policy=policy, memory=memory, seed=seed)
    shares = []
    for demand, offers in zip(np.array(SHIFTS[shift]), (5_000, 3_500), strict=True):
        for _ in range(offers // batch):
            chosen = np.searchsorted(prices, np.array(agent.choose(batch), dtype=float))
            agent.observe_many(zip(prices[chosen], rng.random(batch) < demand[chosen], strict=True))
            shares.append((prices * demand)[chosen].mean() / (prices * demand).max())
    return np.reshape(shares, (-1, 500 // batch)).mean(axis=1)[-7:]


def drift() -> str:
    """An agent after a shift of demand."""
    plans, rows = [("thompson", 1500), ("ids", 1500), ("thompson", None)], []
    for shift in SHIFTS:
        last = (
            np.array([recovery(shift, *plan, seed)[-1] for seed in range(12)]) for plan in plans
        )
        rows.append([shift, *(f"{one.mean():.0%} ({(one >= 0.9).sum()} of 12)" for one in last)])
    return common.table(["shift", "Thompson, 1,500", "`ids`, 1,500", "Thompson, no limit"], rows)


PARTS = {part.__name__: part for part in (paper, random_truths, published, baselines, drift)}


def main() -> None:
    """Run the parts that are asked for, and write their tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append")
    for name in parser.parse_args().only or PARTS:
        common.publish("policies.md", name, PARTS[name]())


if __name__ == "__main__":
    main()
