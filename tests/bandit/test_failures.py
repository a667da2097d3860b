"""A policy that fails is named, and the others keep their results."""

from pathlib import Path

import numpy as np
import pytest

import pmbayes as pb
from pmbayes.monitoring.bandit.policies.dmed import Dmed

pytestmark = pytest.mark.thorough

GAME, SHORT = pb.games.dp_easy(3), {"horizon": 30, "trials": 4, "seed": 1}
FRAGILE = """
class Fragile:
    def __init__(self, game, horizon):
        self.spare = 1 if len(game.actions) == 3 else 100

    def choose(self, rng):
        return 1

    def observe(self, action, feedback):
        self.spare -= 1
        1 / self.spare
"""


def break_dmed(monkeypatch, error):
    """It fails in its third trial, after two that finished."""
    begin, trials = Dmed.begin, iter(range(100))

    def failing(policy, horizon):
        if next(trials) >= 2:
            raise error
        begin(policy, horizon)

    monkeypatch.setattr(Dmed, "begin", failing)


@pytest.mark.parametrize("kind", [pb.InputError, pb.SamplerError, np.linalg.LinAlgError])
def test_the_others_have_the_results_that_they_would_have_alone(monkeypatch, kind):
    break_dmed(monkeypatch, kind("no way"))
    result = pb.simulate(GAME, None, ["exact", "pm-dmed", "random"], **SHORT)
    alone = pb.simulate(GAME, None, ["exact", "random"], **SHORT)
    assert result.failures == {"pm-dmed": "policy pm-dmed, round 1: no way"}
    assert result.data.equals(alone.data) and result.differences == alone.differences
    assert (result.exit_status, alone.exit_status) == (3, 0)
    assert "No result for policy pm-dmed" in result.warnings[0]


@pytest.mark.parametrize("kind", [pb.InputError, pb.BudgetError])
def test_with_no_policy_left_the_error_keeps_its_type(monkeypatch, tmp_path, kind):
    break_dmed(monkeypatch, kind("no way"))
    with pytest.raises(kind, match="policy pm-dmed"):
        pb.simulate(GAME, None, ["pm-dmed"], **SHORT)
    (tmp_path / "grid.toml").write_text('game = "dp-easy:3"\npolicy = "pm-dmed"')
    with pytest.raises(kind, match=r"dp-easy:3.*policy pm-dmed"):
        pb.experiment(tmp_path / "grid.toml")


def test_the_command_writes_its_report_and_exits_with_3(cli):
    Path("own.py").write_text(FRAGILE)
    policies = "--policy", "own.py:Fragile", "--policy", "random"
    done = cli("simulate", "dp-easy:3", *policies, "--horizon", 30, "--trials", 2, "--json")
    assert (done.status, list(done.json["policies"])) == (3, ["random"])
    assert "ZeroDivisionError" in done.json["failures"]["own.py:Fragile"]
    assert "own.py:Fragile" in Path("pmbayes-simulation/report.html").read_text(encoding="utf-8")


def test_a_grid_goes_on_past_a_game_in_which_every_policy_failed(tmp_path):
    (tmp_path / "own.py").write_text(FRAGILE)
    (tmp_path / "grid.toml").write_text(
        'games = ["dp-easy:3", "dp-easy:4"]\npolicy = "own.py:Fragile"\nhorizon = 30\ntrials = 2'
    )
    result = pb.experiment(tmp_path / "grid.toml", seed=1)
    assert [row["game"] for row in result.results] == ["dp-easy:4"]
    assert [(row["game"], row["policy"]) for row in result.failures] == [
        ("dp-easy:3", "own.py:Fragile")
    ]
    assert result.exit_status == 3
