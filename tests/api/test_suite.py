import json
import subprocess
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pandas
import pytest

import pmbayes as pb
from pmbayes.monitoring.samplers import exact, mcmc
from pmbayes.workflows.suite.cells import Cell
from pmbayes.workflows.suite.report import _worst_cells
from pmbayes.workflows.suite.summary import summary
from tests.support import Z, has_ended, rng, wait_for
from validation import common

pytestmark = pytest.mark.thorough

FAST = {"reference": "exact", "draws": 1500, "jobs": 1, "seed": 1}
SAMPLERS = """
def noisy(posterior, draws, rng):
    print("not JSON")
    raise KeyError("lost")
"""


@pytest.mark.slow
def test_the_command_on_two_cores(cli, tmp_path):
    (tmp_path / "s.py").write_text(SAMPLERS)
    (tmp_path / "m.py").write_text("def broken(): return 1 / 0")
    (tmp_path / "=a_b&c.csv").write_text(
        "price,bought,count\n5,yes,30\n5,no,20\n9,yes,9\n9,no,40\n"
    )
    problems = ["pricing-7-late", "pricing", "=a_b&c.csv", "m.py:broken"]
    flags = [f"--sampler={name}" for name in ("tspm", "laplace", "s.py:noisy")]
    done = cli("suite", *problems, *flags, "--reference=exact", "--jobs=2", "--json")
    rows = done.json["results"]
    assert [row["verdict"] for row in rows[:6]] == ["match", "differs", "inconclusive"] * 2
    assert (
        rows[1]["wasserstein"] > 5 * rows[1]["wasserstein_if_correct"] and rows[1]["ess_per_second"]
    )
    assert "KeyError: 'lost' (s.py, line 4)" in rows[2]["reason"]
    assert all("ZeroDivisionError" in row["reason"] for row in rows[6:]) and done.status == 3
    out = tmp_path / "pmbayes-suite"
    assert {path.name for path in out.iterdir()} == {
        "report.html",
        "report.json",
        "suite.csv",
        "suite.tex",
    }
    table = pandas.read_csv(out / "suite.csv")
    assert table["problem"][3] == "'=a_b&c" and list(table["verdict"]) == [
        x["verdict"] for x in rows
    ]
    assert (
        r"sampler & pricing-7-late & =a\_b\&c & m.py:broken \\" in (out / "suite.tex").read_text()
    )
    assert (out / "report.html").read_text().count("<img") == 2


def test_an_interrupted_run_resumes_but_not_for_other_data(tmp_path):
    def run(problems, **options):
        return pb.suite(problems, ["mcmc"], checkpoint=tmp_path / "cells.json", **FAST, **options)

    def stop(task, done, total):
        if done:
            raise KeyboardInterrupt

    problems = {"a": common.case("pricing-3-empty"), "b": "dp-easy:2"}
    with pytest.raises(KeyboardInterrupt):
        run(problems, progress=stop)
    (kept,) = json.loads((tmp_path / "cells.json").read_text())["cells"].values()
    first, second = run(problems).results
    del kept["checksum"]
    assert vars(first) == kept and second.problem == "b"  # the same, down to its timing
    (changed,) = run({"a": common.case("pricing-3-empty", "dirichlet:2")}).results
    assert changed.wasserstein != first.wasserstein


def test_a_damaged_checkpoint_is_made_anew(tmp_path):
    path = tmp_path / "cells.json"

    def run():
        return pb.suite(["pricing-3-empty"], ["mcmc"], checkpoint=path, **FAST).results[0]

    first, whole = run(), path.read_text()
    for damaged in (whole[:200], whole.replace(f'"{first.verdict}"', '"differs"')):
        path.write_text(damaged)
        assert run().verdict == first.verdict == "match"


def test_a_cell_is_what_validate_gives():
    samplers = {"mcmc": mcmc.sample, "own": exact.sample, "pathfinder": "pathfinder"}
    chain, own, stan = pb.suite(["pricing-3-empty"], samplers, **FAST).results
    options = {key: value for key, value in FAST.items() if key != "jobs"}
    alone = pb.validate(common.case("pricing-3-empty"), ["mcmc"], **options).samplers["mcmc"]
    assert (chain.reason, chain.mmd) == (alone.reason, alone.distances.mmd)
    assert "proves nothing" in own.reason and "unknown sampler" in stan.reason


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("crme", 'Did you mean "crime"?'),
        ("crime crime", "given twice"),
        ("crime --sampler exat", 'Did you mean "exact"?'),
        ("none.stan", "No such file"),
        (".", "holds neither"),
        ("hard --repeats 1001", "over the limit of 1,000"),
        ("hard --repeats 1000 --draws 1 --draws 2 --draws 3 --draws 4", "number of cells"),
        ("hard --timeout 0", "above 0"),
    ],
)
def test_bad_input_is_refused_before_any_work(cli, words, message):
    done = cli("suite", *words.split())
    assert done.status == 2 and message in done.err


UNRULY = """
import ctypes, os, subprocess, sys, time
import pmbayes as pb

def normal():
    exact = lambda n, rng: rng.standard_normal((n, 2))
    return pb.Density(lambda x: -(x**2).sum(-1) / 2, 2, lambda x: -x, exact)

def loud(density, draws, rng):
    os.system("echo from a child")
    ctypes.CDLL(None).puts(b"from C")
    density.logp_and_grad(rng.standard_normal((draws, 2)))
    return rng.standard_normal((draws, 2))

def wide(density, draws, rng):
    return pb.Draws(1.5 * rng.standard_normal((draws, 2)), gradients=10)

def crashes(density, draws, rng):
    ctypes.string_at(0)

def exits(density, draws, rng):
    os._exit(7)

def hangs(density, draws, rng):
    child = subprocess.Popen(["sleep", "600"])
    with open("pids", "w") as file:
        print(os.getpid(), child.pid, file=file)
    ctypes.PyDLL(None).sleep(600)  # it holds the GIL
"""


def command(folder, *words):
    (folder / "u.py").write_text(UNRULY)
    words = [sys.executable, "-m", "pmbayes", "suite", "u.py:normal", *words]
    return subprocess.Popen(words, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)


def wait_for_the_end(folder):
    wait_for(lambda: all(map(has_ended, (folder / "pids").read_text().split())))


@pytest.mark.slow
def test_a_cell_survives_its_sampler_and_nothing_reaches_the_json(tmp_path):
    flags = [f"--sampler=u.py:{name}" for name in ("crashes", "exits", "hangs", "loud")]
    with command(tmp_path, *flags, "--jobs=1", "--timeout=3", "--json") as run:
        rows = json.loads(run.communicate()[0])["results"]
    assert [row["verdict"] for row in rows] == ["inconclusive"] * 3 + ["match"]
    for row, cause in zip(rows, ("SIGSEGV", "status 7", "--timeout of 3 s"), strict=False):
        assert cause in row["reason"]
    assert run.returncode == 3
    wait_for_the_end(tmp_path)


@pytest.mark.slow
def test_a_killed_run_leaves_no_process_and_keeps_its_finished_cells(tmp_path):
    with command(tmp_path, "--sampler=u.py:loud", "--sampler=u.py:hangs", "--jobs=1") as run:
        kept, pids = tmp_path / "pmbayes-suite/unfinished.json", tmp_path / "pids"
        wait_for(lambda: kept.exists() and pids.exists() and pids.read_text())
        run.kill()
    wait_for_the_end(tmp_path)
    (cell,) = json.loads(kept.read_text())["cells"].values()
    del cell["checksum"]
    with command(tmp_path, "--sampler=u.py:loud", "--json") as run:
        assert json.loads(run.communicate()[0])["results"] == [cell]  # down to its timing


def test_repeats_and_budgets_make_a_papers_tables(cli, tmp_path):
    (tmp_path / "u.py").write_text(UNRULY)
    flags = ["--draws=1600", "--draws=400", "--repeats=4", "--figures=pdf", "--jobs=1", "--json"]
    found = cli("suite", "u.py:normal", "--sampler=u.py:loud", "--sampler=u.py:wide", *flags).json
    rows, (short, long, _, wide) = found["results"], found["summary"]
    assert [(x["draws"], x["repeat"], x["gradients"]) for x in rows[3:5]] == [
        (400, 3, 1600),
        (1600, 0, 6400),
    ]
    biases = [row["squared_bias"] for row in rows[-4:]]
    assert (wide["squared_bias"], wide["squared_bias_se"]) == pytest.approx(
        (np.mean(biases), np.std(biases, ddof=1) / 2)
    )
    # A second moment of 2.25 for 1, whose square has variance 2. One run's error is 6% of that.
    assert wide["squared_bias"] == pytest.approx(1.25**2 / 2, rel=Z * 0.06 / 2)
    # The larger of two χ² has mean 1 + 2/π and sd 1.7, and the floor averages at least 150.
    floor = 1 / 1600 + 1 / 100_000
    assert short["squared_bias_floor"] / floor == pytest.approx(1.64, abs=Z * 1.7 / 150**0.5)
    assert (wide["differs"], wide["best"]) == (1, []) and "squared_bias" in long["best"]
    out = tmp_path / "pmbayes-suite"
    assert (out / "suite.tex").read_text().count(r"\textbf{0.0") == 2
    assert r"$\pm$" in (out / "ess.tex").read_text() and (out / "suite.tex").read_text().isascii()
    assert (out / "figure-gradients.pdf").read_bytes().startswith(b"%PDF")


def test_among_equals_a_best_is_marked_no_more_often_than_its_level():
    def marked(random, lead):
        cells = [
            Cell("p", name, "match", "", squared_bias=random.normal(9 - lead * (name == "a")))
            for name in "abc" * 5
        ]
        return sum("squared_bias" in row["best"] for row in summary(cells))

    random = rng()
    assert sum(marked(random, 0) for _ in range(200)) < 10 + Z * 10**0.5
    assert sum(marked(random, 5) for _ in range(20)) == 20


@pytest.mark.parametrize(("ess", "best"), [(6, []), (600, ["ess_per_gradient"])])
def test_chains_that_never_mixed_are_not_marked_fastest(ess, best):
    cells = [
        Cell("p", name, "inconclusive", "", ess=ess, ess_per_gradient=speed + k, squared_bias=k)
        for name, speed in (("cheap", 100), ("dear", 1))
        for k in range(3)
    ]
    assert [row["best"] for row in summary(cells)] == [best, []]


def test_the_worst_repeat_has_the_worst_verdict_and_then_the_largest_error():
    runs = [("match", 0.9), ("differs", 0.1), ("differs", 0.3), ("differs", 0.2)]
    cells = [Cell("p", "s", word, "", wasserstein=error, draws=10) for word, error in runs]
    (worst,) = _worst_cells(SimpleNamespace(results=cells, draws=[10])).values()
    assert worst is cells[2]


def test_what_cannot_be_pickled_runs_here_with_a_warning():
    lock = threading.Lock()

    def locked(posterior, draws, rng):
        with lock:
            return mcmc.sample(posterior, draws, rng)

    result = pb.suite(["pricing-3-empty"], [locked], **FAST)
    assert result.results[0].ess > 0 and "another process" in result.warnings[0]
    with pytest.raises(pb.InputError, match="a timeout"):
        pb.suite(["pricing-3-empty"], [locked], timeout=5, **FAST)
