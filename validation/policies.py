"""The regret of the policies, and how soon an agent follows a shift of demand."""

import argparse
import time
import tracemalloc
from collections.abc import Sequence
from typing import Any

import numpy as np

import pmbayes as pb
from pmbayes.base.arrays import Floats
from pmbayes.monitoring.bandit.results import error
from pmbayes.monitoring.games.catalogue import named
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
    result = pb.simulate(game, truth, policies, seed=SEED, **options)
    if result.failures:  # the others' rows would move under the wrong headings
        raise pb.SamplerError("; ".join(result.failures.values()))
    return result.data["regret"].values[..., -1]


def mean(regrets: Floats) -> str:
    """With its standard error."""
    form = ",.0f" if regrets.mean() >= 20 else ".1f"
    return f"{regrets.mean():{form}} ± {error(regrets):{form}}"


def two_outcomes(balance: str, count: int) -> Floats:
    """Truths as RandCBP's authors draw them."""
    rng = np.random.default_rng(SEED)
    rare = rng.uniform(0, 0.2, count)
    first = np.where(rng.random(count) < 0.5, rare, 1 - rare)
    first = first if balance == "imbalanced" else rng.uniform(0.4, 0.6, count)
    return np.column_stack([first, 1 - first])


def paper_games() -> list[pb.Game]:
    """Those of its Figure 1."""
    return [named(f"dp-{kind}:{size}") for kind in ("easy", "hard") for size in (3, 5, 7)]


def tails(regrets: Floats) -> str:
    """Each policy's 99% quantile."""
    return "; ".join(f"{tail:,.0f}" for tail in np.quantile(regrets, 0.99, axis=1))


def average_ratio(games: Sequence[Floats], ours: int, theirs: int) -> str:
    """The mean over games of one policy's ratio to another. Trial k has one seed in all games."""
    values = [regrets[ours].mean() / regrets[theirs].mean() for regrets in games]
    residuals = [
        (regrets[ours] - value * regrets[theirs]) / regrets[theirs].mean()
        for regrets, value in zip(games, values, strict=True)
    ]
    return f"{np.mean(values):.2f} ± {error(np.mean(residuals, axis=0)):.2f}"


def paper() -> str:
    """The paper's six games."""
    policies, rows, played = ["tspm", "exact", "ids", "horizon-ucb"], [], []
    for game in paper_games():
        played.append(regrets := final(game, None, policies, trials=400))
        rows.append([game.name, *map(mean, regrets), tails(regrets[[0, 2, 3]])])
    rows.append(["mean ratio to `tspm`", "", *(average_ratio(played, k, 0) for k in (1, 2, 3)), ""])
    quantiles = "99% quantile: `tspm`; `ids`; `horizon-ucb`"
    return common.table(["game", *(f"`{name}`" for name in policies), quantiles], rows)


def random_truths() -> str:
    """Other games, with a truth from the prior for each trial."""
    names = ("dp-easy:5", "dp-easy:8:4", "dp-hard:5", "dp-hard:8:1")
    games = {game.name: game for game in map(named, names)}
    games["prices 9, 15, 25"] = pb.games.pricing([9, 15, 25])
    games["7 prices, with a unit cost"] = pb.games.pricing([4, 5, 6, 8, 10, 14, 20], 2)
    policies = ["exact", "ids", "horizon-ucb"]
    played = {title: final(game, "prior", policies, trials=400) for title, game in games.items()}
    against = [average_ratio(list(played.values()), 2, k) for k in (0, 1)]
    played["duelling-bandit:3"] = final(named("duelling-bandit:3"), "prior", policies, trials=100)
    rows = [
        [title, *map(mean, regrets), average_ratio([regrets], 2, 1), tails(regrets)]
        for title, regrets in played.items()
    ]
    header = ["game", *(f"`{name}`" for name in policies), "`horizon-ucb` ÷ `ids`"]
    average = "Over the pricing games `horizon-ucb` has {} of `exact`'s regret, and {} of `ids`'s."
    table = common.table([*header, "99% quantiles, in that order"], rows)
    return f"{table}\n\n{average.format(*against)}"


def related() -> str:
    """The two methods that the paper's §4 names and does not run, each beside its nearest."""
    policies = ["bpm-least", "bpm-ts", "hindsight", "exact"]
    trials = dict(zip(policies, (4, 100, 30, 400), strict=True))
    rows = [
        [game.name, *(mean(final(game, None, [name], trials=trials[name])[0]) for name in policies)]
        for game in paper_games()
    ]
    return common.table(["game", *(f"`{name}`, {trials[name]} trials" for name in policies)], rows)


def cost() -> str:
    """CPU time and peak memory of `horizon-ucb`. Its runs take turns with those of `ids`."""

    def play(size: int, policy: str, horizon: int, seed: int) -> float:
        began = time.process_time()
        options: dict[str, Any] = {"horizon": horizon, "trials": 1, "jobs": 1, "seed": seed}
        pb.simulate(pb.games.dp_easy(size), np.full(size, 1 / size), [policy], **options)
        return time.process_time() - began

    rows, policies = [], ("horizon-ucb", "ids")
    for size, horizon in ((3, 10**4), (7, 10**4), (7, 10**6), (30, 10**4)):
        for policy in policies:  # compiles it
            play(size, policy, 100, 0)
        times = [[play(size, policy, horizon, seed) for policy in policies] for seed in range(8)]
        tracemalloc.start()
        play(size, "horizon-ucb", horizon, 0)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        against = average_ratio([np.array(times).T], 0, 1)
        rows.append([size, f"{horizon:,}", against, f"{peak / 1e6:.1f} MB"])
    table = common.table(["prices", "T", "CPU time, `horizon-ucb` ÷ `ids`", "peak memory"], rows)
    return f"{table}\n\nMeasured on {common.machine()}."


def published() -> str:
    """The settings for which RandCBP's regret is known."""
    policies, rows = ["randcbp", "cbp", "exact", "ids"], []
    for (name, balance), known in PUBLISHED.items():
        found = final(named(name), two_outcomes(balance, 384), policies, horizon=20_000)
        rows.append([f"{name}, {balance}", known, *map(mean, found)])
    return common.table(["setting", "RandCBP, published", *(f"`{x}`" for x in policies)], rows)


def baselines() -> str:
    """Every policy on one game of each class."""
    policies = ["horizon-ucb", "ids", "exact", "mario", "randcbp", "cbp", "pm-dmed", "feedexp3"]
    rows = []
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


PARTS = {
    part.__name__: part
    for part in (paper, random_truths, published, related, baselines, cost, drift)
}


def main() -> None:
    """Run the parts that are asked for, and write their tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append")
    for name in parser.parse_args().only or PARTS:
        common.publish("regret.md", name, PARTS[name]())


if __name__ == "__main__":
    main()
