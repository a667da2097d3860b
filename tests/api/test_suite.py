import json

import pandas
import pytest

import pmbayes as pb
from pmbayes.samplers import exact, mcmc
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
        assert run().verdict == first.verdict != "differs"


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
    ],
)
def test_bad_input_is_refused_before_any_work(cli, words, message):
    done = cli("suite", *words.split())
    assert done.status == 2 and message in done.err
