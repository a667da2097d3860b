"""The speed of a draw, and of a round of play."""

import time
from functools import partial

import numpy as np

import pmbayes as pb
from pmbayes.checking.engine import Settings
from pmbayes.checking.reference.run import Reference
from pmbayes.monitoring.bandit import policies
from pmbayes.monitoring.bandit.trial import Setting
from pmbayes.monitoring.samplers import exact, tspm
from pmbayes.monitoring.targets import GameTarget
from validation import baseline, common
from validation.benchmark.meters import peak, seconds

RNG = np.random.default_rng(1)


def exact_rate(posterior: pb.Posterior) -> tuple[float, float, pb.Draws]:
    """Draws a second, with building the envelope; the same for NumPy's flat Dirichlet; a sample."""
    size = len(posterior.game.outcomes)
    count = min(400_000, 8_000_000 // size)

    def draw() -> pb.Draws:
        return exact.sample(pb.Posterior(posterior.game, posterior.counts), count, RNG)

    sample = draw()
    floor = seconds(lambda: RNG.dirichlet(np.ones(size), count), 3)
    return count / seconds(draw, 3), count / floor, sample


def nutpie_rate(posterior: pb.Posterior, draws: int = 10_000) -> tuple[float, str]:
    """The most effective draws a second of any divergence-free setting, without tuning's share."""
    engine, found = GameTarget(posterior).engine("pymc"), [(np.nan, "all diverged")]
    for low_rank in (True, False):
        for accept in (0.8, 0.9, 0.95, 0.99):
            settings, start = Settings(draws, 1_000, accept, 1, low_rank), time.perf_counter()
            chains = engine.run([None], settings, 1)
            took, run = time.perf_counter() - start, Reference.of(chains, "pymc", settings)
            if not run.diverging.any():  # a higher target would only be slower
                rate = run.statistics.ess_bulk.min() / (took * draws / (draws + 1_000))
                found.append((rate, f"{'low rank' if low_rank else 'diagonal'}, {accept}"))
                break
    return max(found[1:], default=found[0])


def tspm_rate(posterior: pb.Posterior) -> str:
    """Draws a second, if 200 come within a budget of seconds."""
    try:
        first = tspm.sample(posterior, 200, RNG, budget=50_000_000)
    except pb.BudgetError:
        return "stalls"
    count = max(200, 200 * 5_000_000 // (first.proposals or 1))
    return f"{count / seconds(partial(tspm.sample, posterior, count, RNG)):,.0f}"


def cases() -> str:
    """Effective draws a second on every case."""
    rows = []
    for name in common.CASES:
        posterior = common.case(name)
        rate, floor, sample = exact_rate(posterior)
        nuts, setting = nutpie_rate(posterior, 3_000 if name == "pricing-50" else 10_000)
        rows.append(
            [
                name,
                sample.method,
                f"{len(sample.p) / (sample.proposals or 1):.2f}",
                f"{rate:,.0f}",
                f"{nuts:,.0f} ({setting})",
                f"{rate / nuts:,.0f}",
                tspm_rate(posterior),
                f"{floor:,.0f}",
                f"{floor / rate:.1f}",
            ]
        )
    header = [
        "case",
        "envelope",
        "accepted",
        "`exact`",
        "nutpie",
        "`exact` ÷ nutpie",
        "`tspm`",
        "floor",
        "floor ÷ `exact`",
    ]
    return common.table(header, rows)


def growth() -> str:
    """The time of a draw as prices and counts grow."""
    rows = []
    for size, offers in [
        *((m, 40) for m in (10, 20, 50, 100, 200)),
        *((7, 10**k) for k in (1, 3, 6, 9)),
    ]:
        rate, floor, sample = exact_rate(common.pricing_posterior(size, offers))
        accepted = len(sample.p) / (sample.proposals or 1)
        rows.append(
            [size, f"{offers:,}", f"{accepted:.2f}", f"{1e6 / rate:.2f}", f"{floor / rate:.1f}"]
        )
    return common.table(
        ["prices", "offers at each", "accepted", "µs a draw", "floor ÷ `exact`"], rows
    )


def loop() -> str:
    """The time of a round."""

    def compiled(size: int, policy: str, horizon: int, trials: int) -> float:
        run = partial(pb.simulate, pb.games.dp_easy(size), None, [policy], jobs=1, seed=1)
        run(horizon=500, trials=1)
        return 1e6 * seconds(partial(run, horizon=horizon, trials=trials)) / (horizon * trials)

    def plain(size: int, threshold: float, horizon: int, trials: int) -> float:
        run = partial(baseline.play, pb.games.dp_easy(size), threshold, horizon, RNG)
        return 1e6 * sum(seconds(run) for _ in range(trials)) / (horizon * trials)

    def memory(horizon: int, policy: str = "exact") -> str:
        game = pb.games.dp_easy(7)
        return peak(partial(pb.simulate, game, None, [policy], horizon=horizon, trials=1, seed=1))

    ours, paper = compiled(7, "exact", 10_000, 400), compiled(7, "tspm", 10_000, 100)
    long, numpy = compiled(7, "exact", 10**6, 4), plain(7, 1, 2_000, 8)
    ids = compiled(7, "ids", 10_000, 100)
    both = f"peak memory {memory(10**6, 'ids')}, and {memory(10_000, 'ids')} at T = 10,000"
    rows = [
        ["dp-easy 7", "`exact`, 400 trials", f"{ours:.2f}", f"peak memory {memory(10_000)}"],
        ["dp-easy 7", "`exact`, 4 trials, T = 10⁶", f"{long:.2f}", f"peak memory {memory(10**6)}"],
        ["dp-easy 7", "`ids`, 100 trials", f"{ids:.2f}", f"{ids / ours:.1f} times `exact`'s"],
        ["dp-easy 7", "`ids`, 2 trials, T = 10⁶", f"{compiled(7, 'ids', 10**6, 2):.2f}", both],
        ["dp-easy 7", "`mcmc`, 10 trials", f"{compiled(7, 'mcmc', 10_000, 10):.1f}", ""],
        ["dp-easy 7", "`tspm`, 100 trials", f"{paper:.1f}", f"{paper / ours:.0f} times `exact`'s"],
        [
            "dp-easy 7",
            "NumPy, R = 1, 8 trials, T = 2,000",
            f"{numpy:,.0f}",
            f"{numpy / ours:,.0f} times `exact`'s",
        ],
    ]
    for policy, threshold in (("tspm", 1), ("gaussian", 0)):
        fast, slow = compiled(5, policy, 10_000, 100), plain(5, threshold, 10_000, 5)
        rows.append(["dp-easy 5", f"`{policy}`, 100 trials", f"{fast:.2f}", ""])
        rows.append(
            [
                "dp-easy 5",
                f"NumPy, R = {threshold}, 5 trials",
                f"{slow:,.0f}",
                f"{slow / fast:,.0f} times `{policy}`'s",
            ]
        )

    game = pb.games.dp_easy(100)
    setting = Setting(pb.Posterior(game), np.full((1, 100), 0.01), 10_000, 1)
    trial = setting.trial(policies.resolve("exact", setting.start, None), 0)
    wide = 1e6 * seconds(partial(trial.play, setting.horizon)) / setting.horizon
    final = trial.belief.posterior()
    assert isinstance(final, pb.Posterior)
    nuts = 1e6 / nutpie_rate(final, 4_000)[0]
    rows.append(
        [
            "dp-easy 100",
            "`exact`, 1 trial, uniform truth",
            f"{wide:,.0f}",
            f"nutpie on its final posterior: {nuts:,.0f} µs an effective draw",
        ]
    )
    return common.table(["game", "policy", "µs a round", "beside"], rows)


def agent() -> str:
    """An `Agent`'s round at 12 prices after 3 million offers, under a light and a flat prior."""
    rows, rng = [], np.random.default_rng(1)
    for label, shares in (
        ("even", np.full(12, 1 / 12)),
        ("uneven: each price 3 times the last", 3.0 ** np.arange(12)),
        (
            "nearly all at one price, and none at four",
            np.array([9, 0, 40, 300, 2e4, 3e6, 5e3, 90, 0, 0, 7, 0]),
        ),
    ):
        offers = (3e6 * shares / shares.sum()).astype(int)
        sold, times = rng.binomial(offers, np.linspace(0.9, 0.1, 12)), []
        for prior in ("dirichlet:0.23", None):
            player = pb.Agent(pb.games.pricing(range(1, 13)), prior, seed=1)
            for symbol, numbers in (("yes", sold), ("no", offers - sold)):
                player.observe_many([(k, symbol, n) for k, n in enumerate(numbers, 1)])

            def rounds(player: pb.Agent = player) -> None:
                for _ in range(30):
                    player.observe(player.choose(), "no")

            times.append(1e3 * seconds(rounds, 3) / 30)
        rows.append([label, *(f"{t:.2f}" for t in times), f"{times[0] / times[1]:.0f}"])
    return common.table(["offers", "α = 0.23, ms", "flat, ms", "ratio"], rows)
