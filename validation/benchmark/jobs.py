"""The speed of whole jobs, each beside what a PyMC or Stan user would run instead."""

import io
import json
import os
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, cast

import numpy as np
import xarray

import pmbayes as pb
from pmbayes.backends.stan.program import StanProgram
from pmbayes.base.compat import arviz, inference_data, quiet
from pmbayes.workflows.resolve import as_model
from validation import common, diagnoses, idioms, ports, surveys
from validation.benchmark.meters import peak, seconds, whole

RNG = np.random.default_rng(1)


def judging() -> str:
    """`judge` beside `az.summary` of both sets, as variables and draws grow."""
    rows, az = [], arviz()
    for size, draws in ((10, 1_000), (100, 1_000), (500, 1_000), (10, 10_000)):
        noise = RNG.standard_normal((2, 4, draws, size + 1))
        sides = [
            inference_data({"posterior": xarray.Dataset({"x": (("chain", "draw", "k"), one)})})
            for one in np.exp((noise[..., 1:] + noise[..., :1]) / 8)
        ]
        work = partial(pb.judge, sides[0], sides[1], seed=1)
        ours = seconds(work, 3)
        theirs = sum(seconds(partial(az.summary, one), 3) for one in sides)
        times = [f"{ours:.2f}", f"{theirs:.2f}", f"{ours / theirs:.2f}"]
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
    """`equivalent` beside Stan's sampler, on $PMBAYES_POSTERIORDB's programs and on the idioms."""
    folders = [Path(os.environ["PMBAYES_POSTERIORDB"], name) for name in ports.BUGS]
    pairs: dict[str, Any] = {
        x.name: ((x / "model.stan", x / "data.json"), ports.port(x)) for x in folders
    }
    pairs |= {name: (port.stan, port.pymc()) for name, port in idioms.PORTS.items()}
    rows = []
    for name, pair in pairs.items():
        program, port = map(as_model, pair)
        stan = cast(StanProgram, program.subject)
        ours = seconds(partial(pb.equivalent, program, port, seed=1), 3)  # the first compiles
        with quiet():
            sample = partial(stan.model.sample, stan.data, seed=1, show_progress=False)
            theirs = seconds(sample)
        rows.append(
            [name, stan.evaluator.dim, f"{ours:.2f}", f"{theirs:.2f}", f"{ours / theirs:.2f}"]
        )
    return common.table(
        ["port", "dimensions", "`equivalent`, s", "Stan's sampler, s", "ratio"], rows
    )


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
                costs.append(f"{used:.1f} s, {most:.0f} MB")
            rows.append([f"`{header}`", f"{count:,}", *costs])
    return common.table(
        ["columns", "rows", "`from_offers`", "`pandas.read_csv`, and counting"], rows
    )


_TIMING_ESTIMATES = """
import atexit, sys, time
from pmbayes.checking.estimating import estimation
from pmbayes.cli import main
from pmbayes.report import page
from pmbayes.workflows.reports import estimates

spent, plots = [], []

def timed(owner, name, counts=lambda *arguments: True):
    function = getattr(owner, name)
    def call(*arguments):
        start, answer = time.perf_counter(), function(*arguments)
        spent.append((time.perf_counter() - start) * counts(*arguments))
        plots.append(answer)
        return answer
    setattr(owner, name, call)

timed(estimation, "estimate")
for name in ("section", "for_terminal", "as_files", "forest"):
    timed(estimates, name)
timed(page, "_image", lambda figure: any(figure is plot for plot in plots))
atexit.register(lambda: print(sum(spent)))
main(sys.argv[1:])
"""


def estimates() -> str:
    """The part of the main job's time that goes to the table of estimates, its plot and files."""
    runs = []
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(3):
            total = whole(folder, "-c", _TIMING_ESTIMATES, "validate", "--seed", seed)[0]
            runs.append([total, float(Path(folder, "out.txt").read_text("utf-8").split()[-1])])
    total, spent = np.min(runs, axis=0)
    header = ["the main job, s", "of that, the estimates, s", "they add"]
    return common.table(
        header, [[f"{total:.1f}", f"{spent:.2f}", f"{spent / (total - spent):.1%}"]]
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
        written = sum(path.stat().st_size for path in Path(folder, "pmbayes-report").iterdir())
    times, peaks = np.min(rows, axis=0)[:, 0], np.max(rows, axis=0)[:, 1]
    names = (
        "the [plain script](../validation/plain.py)",
        "`validate` on new counts",
        "the same again",
    )
    table = common.table(
        ["process", "seconds", "÷ the script", "peak memory, all processes", "÷ the script"],
        (
            [name, f"{t:.1f}", f"{t / times[0]:.2f}", f"{most:.0f} MB", f"{most / peaks[0]:.2f}"]
            for name, t, most in zip(names, times, peaks, strict=True)
        ),
    )
    return f"{table}\n\nThe report's folder holds {written / 1e6:.1f} MB."
