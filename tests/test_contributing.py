"""The examples in docs/contributing.md, each registered as the page says."""

import re
import sys
from types import ModuleType

import numpy as np
import pandas
import pytest
from scipy import stats

import pmbayes as pb
from pmbayes.io import draws as readers
from pmbayes.monitoring.bandit import policies
from pmbayes.stats import runner
from pmbayes.stats.statistic import THE_REFERENCE, Check
from pmbayes.testing import assert_matches_posterior
from tests.support import ROOT, rng

PAGE = (ROOT / "docs/contributing.md").read_text(encoding="utf-8")


def example(name):
    (code,) = re.findall(rf'```python title="[\w/]*\b{name}\.py"\n(.*?)```', PAGE, re.S)
    module = ModuleType(name)
    exec(compile(code, name, "exec"), vars(module))
    return module


def test_the_check_finds_a_fault_that_the_others_miss(monkeypatch):
    true, right, wrong = rng().normal(size=(3, 4, 3000, 6))
    wrong[..., 0] *= np.sign(wrong.prod(axis=-1))
    sides = {"right": {"x": right}, "wrong": {"x": wrong}}
    assert pb.judge({"x": true}, sides, seed=1).samplers["wrong"].verdict == "match"
    row = Check(example("parity").learn, weight=1, sees=THE_REFERENCE)
    monkeypatch.setattr(runner, "CHECKS", (*runner.CHECKS, row))
    found = pb.judge({"x": true}, sides, seed=1).samplers
    assert (found["right"].verdict, found["wrong"].verdict) == ("match", "differs")
    assert "an even number of variables lie below their means" in found["wrong"].reason


def test_the_back_end_needs_no_change_to_the_package(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "toy_backend", backend := example("toy_backend"))
    report = example("try_backend").report
    assert "outside the support" in report.samplers["normal"].reason
    assert report.save(tmp_path).exists()
    target = backend.ScipyTarget(stats.gamma(3))
    assert_matches_posterior(lambda _, draws, rng: rng.gamma(3, size=(draws, 1)), target)
    with pytest.raises(AssertionError, match="differs"):
        assert_matches_posterior(lambda _, draws, rng: rng.gamma(4, size=(draws, 1)), target)


def test_the_format_is_read_with_its_chains(monkeypatch, tmp_path):
    monkeypatch.setitem(readers._READERS, ".jsonl", example("json_lines").read)
    mu, path = rng().normal(size=(2, 50)), tmp_path / "fit.jsonl"
    frame = pandas.DataFrame({"chain": np.repeat([0, 1], 50), "mu": mu.ravel()})
    frame.to_json(path, orient="records", lines=True, double_precision=15)
    np.testing.assert_allclose(readers.read(path).draws, mu[..., None])
    path.write_text('{"mu": ')
    with pytest.raises(pb.InputError, match="not a whole JSON Lines file"):
        readers.read(path)


def test_the_policy_learns_where_every_action_shows_the_outcome(monkeypatch):
    greedy = example("greedy").Greedy
    monkeypatch.setitem(policies.ON_DRAWS, "greedy", lambda game: greedy())
    game = pb.games.full_information(2)
    result = pb.simulate(game, [0.9, 0.1], ["greedy"], horizon=50, trials=4, seed=1)
    at_random = 50 * game.gaps([0.9, 0.1]).mean()
    assert result.to_dict()["policies"]["greedy"]["regret"] < at_random / 4


def test_every_file_that_the_page_names_exists():
    files = [*ROOT.glob("pmbayes/**/*.py"), *ROOT.glob("tests/**/*.py"), *ROOT.glob("validation/*")]
    named = re.findall(r"`([a-z_/]+\.py)`", PAGE)
    assert named and [x for x in named if not any(file.match(x) for file in files)] == []
