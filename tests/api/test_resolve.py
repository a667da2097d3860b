"""What names a posterior, in `validate` as in `suite`, and what judging draws has to import."""

from pathlib import Path

import pandas
import pytest

import pmbayes as pb
from tests.support import python

GAME = """
actions = ["ship", "inspect"]
loss = [[0, 5], [1, 1]]
feedback = [["NA", "NA"], ["pass", "fail"]]
"""
LOG = "action,feedback,count\ninspect,pass,41\ninspect,fail,6\n"
FAST = {"reference": "exact", "draws": 200, "chains": 2, "seed": 1}
FLAGS = [f"--{key}={value}" for key, value in FAST.items()]
# The words of each problem, and how many observations it has.
PROBLEMS = {
    "exxon-valdez": 1043,
    "dp-easy:3": 0,
    "shop/game.toml": 0,
    "shop": 47,
    "shop/game.toml shop/log.csv": 47,
    "pricing offers.csv": 80,
}
JUDGING = """
import sys
import numpy as np
import pmbayes as pb

first, second = np.random.default_rng(1).normal(size=(2, 4, 500))
judged = pb.judge({"x": first}, {"x": second + 1}, seed=1)
for name, result in enumerate([judged, pb.diagnose({"x": first})]):
    assert str(result) and result.save(str(name)).exists()
print(*sys.modules)
"""


@pytest.fixture
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("shop").mkdir()
    Path("shop/game.toml").write_text(GAME)
    Path("shop/log.csv").write_text(LOG)
    Path("offers.csv").write_text("price,yes,no\n5,30,10\n9,9,31\n")


def as_argument(words):
    return tuple(words.split()) if " " in words else words


@pytest.mark.usefixtures("inputs")
def test_validate_takes_what_suite_takes_and_gives_the_same_numbers(cli, monkeypatch):
    monkeypatch.setattr(pb.Validation, "figures", lambda _: {})  # they take most of the time
    problems = {words: as_argument(words) for words in PROBLEMS}
    for cell in pb.suite(problems, ["laplace"], jobs=1, **FAST).results:
        result = pb.validate(problems[cell.problem], ["laplace"], **FAST)
        printed = cli("validate", *cell.problem.split(), "--sampler=laplace", *FLAGS, "--json").json
        assert result.observations == printed["observations"] == PROBLEMS[cell.problem]
        distance = printed["samplers"]["laplace"]["wasserstein"]
        assert result.samplers["laplace"].wasserstein == distance == cell.wasserstein > 0


@pytest.mark.usefixtures("inputs")
def test_a_game_takes_its_log_in_a_pair_or_as_data_but_not_both():
    game, log = pb.Game.load("shop/game.toml"), pandas.read_csv("shop/log.csv")
    for subject, data in [((game, log), None), (game, "shop/log.csv"), (Path("shop"), None)]:
        assert pb.validate(subject, ["laplace"], data=data, **FAST).observations == 47
    with pytest.raises(pb.InputError, match="given twice"):
        pb.validate((game, log), data="shop/log.csv")
    with pytest.raises(pb.InputError, match='Did you mean "exxon-valdez"'):
        pb.validate("exon-valdez")


def test_judging_arrays_imports_no_game_no_pymc_and_no_stan(tmp_path):
    loaded = python("-c", JUDGING, cwd=tmp_path).split()
    assert "pmbayes.workflows.reports.diagnose" in loaded
    unwanted = ("pmbayes.monitoring.", "pymc.", "pytensor.", "cmdstanpy.")
    assert [name for name in loaded if f"{name}.".startswith(unwanted)] == []
