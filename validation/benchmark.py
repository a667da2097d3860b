"""The tables of docs/benchmarks.md: speed and memory, each beside a baseline. Run it alone."""

import argparse
import io
import json
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import xarray
from threadpoolctl import threadpool_limits

import pmbayes as pb
from pmbayes.bandit import experiment, policies
from pmbayes.compat import arviz, inference_data, quiet
from pmbayes.reference import pymc_engine
from pmbayes.reference.engine import Settings
from pmbayes.reference.run import Reference
from pmbayes.samplers import exact, tspm
from pmbayes.targets.game import GameTarget
from pmbayes.targets.resolve import as_model
from validation import baseline, common, diagnoses, ports, surveys

RNG = np.random.default_rng(1)


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The least time that `work` takes."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def peak(work: Callable[[], object]) -> str:
    """The most memory that Python and NumPy hold at once for `work`."""
    tracemalloc.start()
    work()
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{most / 1e6:.1f} MB"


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
    engine, found = pymc_engine.engine(GameTarget(posterior)), [(np.nan, "all diverged")]
    for low_rank in (True, False):
        for accept in (0.8, 0.9, 0.95, 0.99):
            settings, start = Settings(draws, 1_000, accept, 1, low_rank), time.perf_counter()
            walks = engine.walks([None], settings, 1)
            took, run = time.perf_counter() - start, Reference.of(walks, "pymc", settings)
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
    setting = experiment.Setting(pb.Posterior(game), np.full((1, 100), 0.01), 10_000, 1)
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


def judging() -> str:
    """`judge` beside `az.summary` of both sets, as variables and draws grow."""
    rows, az = [], arviz()
    for size, draws in ((10, 1_000), (100, 1_000), (10, 10_000)):
        noise = RNG.standard_normal((2, 4, draws, size + 1))
        sides = [
            inference_data({"posterior": xarray.Dataset({"x": (("chain", "draw", "k"), one)})})
            for one in np.exp((noise[..., 1:] + noise[..., :1]) / 8)
        ]
        work = partial(pb.judge, sides[0], sides[1], seed=1)
        repeats = 2
        ours = seconds(work, repeats)
        theirs = sum(seconds(partial(az.summary, one), repeats) for one in sides)
        times = [f"{ours:.2f}", f"{theirs:.2f}", f"{ours / theirs:.1f}"]
        rows.append(
            [
                f"{size:,}",
                f"{draws:,}",
                *times,
                peak(work),
                f"{noise.nbytes * size / (size + 1) / 1e6:.1f} MB",
            ]
        )
    header = ["variables", "draws a chain", "`judge`, s", "`az.summary`, s", "ratio"]
    return common.table([*header, "peak memory", "the draws"], rows)


def equivalent() -> str:
    """`equivalent` beside sampling both models, on the programs in $PMBAYES_POSTERIORDB."""
    import nutpie

    rows = []
    for name in ports.BUGS:
        folder = Path(os.environ["PMBAYES_POSTERIORDB"], name)
        program = as_model(folder / "model.stan", folder / "data.json")
        port, stan = as_model(ports.port(folder)), program.stan()
        compiled = nutpie.compile_pymc_model(port.subject)
        ours = seconds(partial(pb.equivalent, program, port, seed=1), 2)  # the first compiles
        with quiet():
            options = {"chains": 4, "seed": 1}
            in_stan = partial(stan.model.sample, stan.data, parallel_chains=1, show_progress=False)
            in_pymc = partial(nutpie.sample, compiled, cores=1, progress_bar=False)
            both = sum(seconds(partial(sample, **options)) for sample in (in_stan, in_pymc))
        rows.append([name, f"{ours:.2f}", f"{both:.2f}", f"{ours / both:.2f}"])
    return common.table(["program", "`equivalent`, s", "sampling both, s", "ratio"], rows)


def diagnose() -> str:
    """`diagnose` with its page, beside `az.summary` and ArviZ's plots of six variables."""
    rows, az = [], arviz()

    def theirs(fit: Any) -> None:
        az.summary(fit)
        for plot in (az.plot_trace, az.plot_rank):
            drawn = plot(fit, coords={"k": range(6)}, backend="matplotlib")
            drawn.viz["figure"].item().savefig(io.BytesIO())

    for size in (10, 500):
        draws = xarray.Dataset({"x": (("chain", "draw", "k"), diagnoses.sound(size, RNG))})
        labels = {name: range(length) for name, length in draws.sizes.items()}
        fit = inference_data({"posterior": draws.assign_coords(labels)})
        ours = seconds(partial(lambda fit: pb.diagnose(fit).to_html(), fit), 2)
        peer = seconds(partial(theirs, fit), 2)
        rows.append([size, f"{ours:.2f}", f"{peer:.2f}", f"{ours / peer:.2f}"])
    return common.table(["variables", "`diagnose`, s", "ArviZ, s", "ratio"], rows)


def density() -> str:
    """Batches of 100 through `pb.density`, beside PyMC's own function, and without counting."""
    rows = []
    for name in ("banana", "eight-schools", "ill-conditioned"):
        model = pb.load_problem(name)
        flat, own = pb.density(model), model.logp_dlogp_function(ravel_inputs=True)
        own.set_extra_values({})
        x = np.array([flat.initial(RNG) for _ in range(100)])
        works = (
            partial(flat.logp_and_grad, x),
            partial(flat._evaluate, x, gradient=True),
            partial(lambda own, x: [own(point) for point in x], own, x),
        )
        rounds = [[seconds(work) for work in works] for _ in range(500)]
        ours, uncounted, peer = 1e6 * np.min(rounds, axis=0) / len(x)
        ratios = f"{ours / peer:.2f}", f"{ours / uncounted - 1:+.1%}"
        rows.append([name, f"{ours:.2f}", f"{peer:.2f}", *ratios])
    header = ["model", "`pb.density`, µs a point", "PyMC, µs a point", "ratio", "counting adds"]
    return common.table(header, rows)


# A child's peak starts at its parent's size, so a small process stands between it and this one.
LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=open("out.txt", "w"), stderr=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def whole(folder: str, *words: object) -> tuple[float, int]:
    """The seconds and the peak resident kilobytes of a Python process, which writes out.txt."""
    start, env = time.perf_counter(), os.environ | {"PMBAYES_CACHE": folder}
    command = [sys.executable, "-c", LAUNCHER, sys.executable, *map(str, words)]
    most = subprocess.check_output(command, cwd=folder, env=env)
    return time.perf_counter() - start, int(most)


def survey() -> str:
    """Whole processes: `sample pricing` on 1,000 people, beside the plain script."""
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for bids in (surveys.NESTED, surveys.OVERLAPPING):
            surveys.two_bids(bids).to_csv(Path(folder, "log.csv"), index=False)
            times, said = [], []
            for words in (
                ["-m", "pmbayes", "sample", "pricing", "log.csv", "--json"],
                ["-P", common.ROOT / "surveys.py", "log.csv"],
            ):
                times.append(min(whole(folder, *words)[0] for _ in range(2)))
                said.append(Path(folder, "out.txt").read_text(encoding="utf-8").strip())
            seconds_each = (f"{one:.1f}" for one in times)
            ratio, sampler = f"{times[0] / times[1]:.2f}", json.loads(said[0])["sampler"]
            rows.append([", ".join(map(str, bids)), sampler, *seconds_each, ratio, said[1]])
    header = [
        "first bids",
        "our draws",
        "`sample`, s",
        "the script, s",
        "ratio",
        "the script's run",
    ]
    return common.table(header, rows)


def reading() -> str:
    """Whole processes that read a long log, beside pandas."""
    rows, start, step = [], np.datetime64("2026-01-01T00:00:00"), np.timedelta64(3, "s")
    lines: dict[str, Callable[[int], str]] = {
        "id,price,bought": lambda k: f"{k},{k % 9 + 1},{k % 2}\n",
        "id,price,bought,time,region": (
            lambda k: f"{k},{k % 9 + 1},{k % 2},{start + k * step},R{k % 7}\n"
        ),
    }
    with tempfile.TemporaryDirectory() as folder:
        for (header, line), count in product(lines.items(), (10**6, 10**7)):
            with Path(folder, "log.csv").open("w") as file:
                file.write(f"{header}\n")
                file.writelines(map(line, range(count)))
            costs = []
            for script in (
                "import pmbayes as pb; pb.Posterior.from_offers('log.csv')",
                "import pandas as p; p.read_csv('log.csv').value_counts('price')",
            ):
                before, (_, most), after = os.times(), whole(folder, "-c", script), os.times()
                used = after.children_user - before.children_user
                used += after.children_system - before.children_system
                costs.append(f"{used:.1f} s, {most / 1024:.0f} MB")
            rows.append([f"`{header}`", f"{count:,}", *costs])
    return common.table(
        ["columns", "rows", "`from_offers`", "`pandas.read_csv`, and counting"], rows
    )


def process() -> str:
    """Whole processes on all cores: `validate` on counts that it has not seen, and then again."""
    rows, counts = [], common.case("exxon-valdez").counts
    with tempfile.TemporaryDirectory() as folder:
        run = partial(whole, folder)
        game = common.case("exxon-valdez").game
        ours = ["-m", "pmbayes", "validate", "exxon-valdez", "log.csv"]
        for more in range(5):
            lines = [
                f"{game.actions[i]},{game.symbols[y]},{n + more}"
                for (i, y), n in np.ndenumerate(counts)
            ]
            Path(folder, "log.csv").write_text("\n".join(["action,feedback,count", *lines]))
            rows.append([run("-P", common.ROOT / "plain.py"), run(*ours), run(*ours)])
    times, peaks = np.min(rows, axis=0)[:, 0], np.max(rows, axis=0)[:, 1]
    names = (
        "the [plain script](../validation/plain.py)",
        "`validate` on new counts",
        "the same again",
    )
    return common.table(
        ["process", "seconds", "÷ the script", "peak resident size"],
        (
            [name, f"{t:.1f}", f"{t / times[0]:.2f}", f"{most / 1024:.0f} MB"]
            for name, t, most in zip(names, times, peaks, strict=True)
        ),
    )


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


_WHOLE_JOBS = (process, survey, reading, judging, equivalent, diagnose, density)
PARTS = {part.__name__: part for part in (*_WHOLE_JOBS, agent, cases, growth, loop)}


def main() -> None:
    """Run the parts that are asked for, and write their tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append")
    for name in parser.parse_args().only or PARTS:
        with threadpool_limits(1):
            text = PARTS[name]()
        common.publish("benchmarks.md", name, f"{text}\n\nMeasured on {common.machine()}.")


if __name__ == "__main__":
    main()
