"""The speed of whole jobs, each beside what a PyMC or Stan user would run instead."""

import io
import os
import tempfile
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import xarray

import pmbayes as pb
from pmbayes.backends.stan.program import StanProgram
from pmbayes.base.compat import arviz, inference_data, quiet
from pmbayes.workflows.resolve import as_model
from validation import common, diagnoses, idioms, ports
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
for name in ("section", "for_terminal", "as_latex", "forest"):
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
