import json
import re

import pandas
import pytest

from pmbayes.base.compat import arviz
from pmbayes.cli import program
from tests.support import python


def test_sample(cli):
    done = cli("sample", "crime", "--draws", 500, "--out", "draws.nc", "--json")
    keys = "sampler exact draws proposals outcomes mean sd actions prob_best format_version"
    assert set(keys.split()) <= set(done.json)
    assert (done.status, done.json["sampler"], done.json["exact"]) == (0, "exact", True)
    p = arviz().from_netcdf("draws.nc").posterior["p"]
    assert dict(p.sizes) == {"chain": 1, "draw": 500, "outcome": 4}
    assert p.mean(("chain", "draw")).values == pytest.approx(done.json["mean"])


def test_simulate(cli, tmp_path):
    words = (
        "simulate dp-hard:3 --policy tspm --policy random --horizon 300 --trials 4 --out o --json"
    )
    done = cli(*words.split())
    assert done.json == json.loads((tmp_path / "o/report.json").read_text())
    assert done.json["command"] == f"pmbayes {words} --seed 1"
    assert {"regret", "regret_se", "rejections"} <= set(done.json["policies"]["tspm"])
    final = pandas.read_csv("o/trials.csv").query("round == 300").groupby("policy")["regret"].mean()
    assert final["tspm"] == pytest.approx(done.json["policies"]["tspm"]["regret"])


def test_analyze(cli, tmp_path):
    done = cli("analyze", "label-efficient", "--json").json
    assert (done["class"], done["strongly_locally_observable"]) == ("hard", False)
    assert done["neighbors"] == [done["pareto"]] == [["say spam", "say ham"]]
    assert "Theorem 3: Λ" in cli("analyze", "dp-easy:3", "--truth", "0.2,0.2,0.6", "--out", "o").out
    assert "<img" in (tmp_path / "o/report.html").read_text()


def test_what_a_users_sampler_prints_stays_out_of_the_json(cli, tmp_path):
    (tmp_path / "mine.py").write_text(
        "def flat(posterior, draws, rng):\n"
        "    print('drawing')\n"
        "    return rng.dirichlet([1, 1], draws)\n"
    )
    done = cli("calibrate", "apple-tasting", "--sampler=mine.py:flat", "--simulations=60", "--json")
    assert (done.status, done.json["samplers"]["mine.py:flat"]["verdict"]) == (1, "differs")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("sample exon-valdez", 'Did you mean "exxon-valdez"'),
        ("validate --sampler exakt", 'Did you mean "exact"'),
        ("validate --sampler tspm:2", "R must be"),
        ("validate --sampler missing.py:f", "missing.py: No such file"),
        ("validate --draws-from missing.nc", "missing.nc: No such file"),
        ("validate --reference stann", 'Did you mean "stan"'),
        ("validate --shift nan", "tolerances"),
        ("sample pricing", "needs a log"),
        ("sample offers.csv", "looks like a log"),
        ("sample dp-easy:1", "at least 2"),
        ("sample dp-easy:x", "write it as"),
        ("sample crime --draws 0", "at least 1"),
        ("sample crime --draws 100000000000", "over the limit"),
        ("sample crime --seed -1", "at least 0"),
        ("sample crime --draws many", "not a valid integer"),
        ("simulate dp-easy:3 --truth 0.5,0.4,0.3", "sums to 1.2"),
        ("simulate dp-easy:9", "no default truth"),
        ("simulate dp-easy:3 --horizon 10000000000", "over the limit"),
        ("simulate dp-easy:3 --trials 10000000", "over the limit"),
        ("simulate dp-easy:3 --policy exact --policy exact", "given twice"),
        ("simulate dp-easy:3 --policy tspm --prior dirichlet:2", "only a gaussian prior"),
        ("calibrate dp-easy:3 --simulations 10000000", "over the limit"),
        ("compare dp-easy:3", "needs a log"),
        ("analyse crime", "No such command"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_no_file(cli, tmp_path, words, message):
    done = cli(*words.split())
    assert (done.status, done.out, done.err.count("\n")) == (2, "", 1)
    assert message in done.err
    assert not list(tmp_path.iterdir())


def test_a_failed_run_replaces_nothing(cli, tmp_path):
    cli("sample", "kristrom", "--out", "o")
    before = {path: path.read_bytes() for path in (tmp_path / "o").iterdir()}
    done = cli("sample", "kristrom", "--out", "o", "--sampler", "tspm", "--budget", 1000)
    assert (done.status, len(before)) == (3, 3)
    assert before == {path: path.read_bytes() for path in (tmp_path / "o").iterdir()}
    assert "is a file" in cli("simulate", "dp-easy:3", "--out", "o/report.json/x").err


@pytest.mark.parametrize("name", program.commands)
def test_help_lists_each_flag_once_and_a_commands_own_before_those_for_logs(cli, name):
    text = cli(name, "--help").out.partition("\nOptions")[2]  # the prose above may name a flag
    listed = re.findall(r"^  (--[\w-]+)", text, re.M)
    options = [x for x in program.commands[name].params if x.opts[0].startswith("--")]
    assert sorted(listed) == sorted(option.opts[0] for option in options)
    assert listed.index("--out") <= 14
    assert not any(flag.endswith("-column") for flag in listed[: listed.index("--out")])


@pytest.mark.parametrize("name", ["validate", "calibrate", "compare", "equivalent"])
def test_usage_calls_a_model_a_model(cli, name):
    usage = cli(name, "--help").out.splitlines()[0]
    assert "MODEL" in usage and "DATA" in usage


def test_help_loads_no_numerical_library(tmp_path):
    script = (
        "import sys\nfrom pmbayes.cli import main\n"
        "try: main(['validate', '--help'])\nfinally: print('numpy' in sys.modules)"
    )
    assert python("-c", script, cwd=tmp_path).split()[-1] == "False"
