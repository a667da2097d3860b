"""Runs that are interrupted or killed."""

import importlib
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress

import pytest
import xarray

import pmbayes as pb
from tests.support import start, wait_for

pytestmark = pytest.mark.thorough

GAME = pb.games.dp_easy(5)


def stored(path):
    with suppress(sqlite3.Error), closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as db:
        return db.execute("SELECT count(*) FROM trials").fetchone()[0]
    return 0


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=lambda how: how.name)
def test_the_same_command_resumes_to_the_same_numbers(cli, tmp_path, how):
    words, out = "simulate dp-easy:5 --horizon 50000 --trials 40 --out out", tmp_path / "out"
    with start(words, tmp_path) as process:
        wait_for(lambda: stored(out / "unfinished.sqlite") >= 3)
        process.send_signal(how)
        assert "Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == (130 if how == signal.SIGINT else -how)
    assert not (out / "report.json").exists()
    done = stored(out / "unfinished.sqlite")
    assert 3 <= done < 40
    assert f"Playing exact {done}/40" in cli(*words.split()).err
    assert not list(out.glob("unfinished*"))
    unbroken = pb.simulate(GAME, horizon=50_000, trials=40, seed=1).data
    assert xarray.load_dataset(out / "trials.nc", engine="h5netcdf").equals(unbroken)


def test_a_checkpoint_is_stale_once_a_policys_helper_changes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "fixed.py").write_text(
        "import fixed_helper\ndef draw(posterior, n, rng): return [fixed_helper.P] * n"
    )
    regrets = []
    for point in ([1, 0], [0.0, 1.0]):
        (tmp_path / "fixed_helper.py").write_text(f"P = {point}")
        if "fixed_helper" in sys.modules:
            importlib.reload(sys.modules["fixed_helper"])
        settings = {"horizon": 10, "trials": 2, "checkpoint": "kept", "seed": 1}
        found = pb.simulate(pb.games.dp_easy(2), None, ["fixed.py:draw"], **settings)
        regrets.append(found.policies["fixed.py:draw"]["regret"])
    assert regrets == pytest.approx([0, 18])


@pytest.mark.slow
def test_a_rejection_loop_answers_ctrl_c(tmp_path):
    pb.sample(pb.load_problem("crime"), 1, sampler="tspm")  # so that it is past compiling
    words = "sample exxon-valdez-double --sampler tspm --budget 1000000000000000"
    with start(words, tmp_path) as process:
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(timeout=8)
        process.send_signal(signal.SIGINT)
        try:
            assert process.communicate(timeout=60)[1].strip() == "pmbayes: interrupted"
        finally:
            process.kill()


@pytest.mark.parametrize(
    "change",
    [{"seed": 2}, {"truth": [0.2] * 5}, {"horizon": 99}, {"warmup": 1}, {"prior": "dirichlet:2"}],
)
def test_a_checkpoint_never_serves_another_experiment(tmp_path, change):
    usual = {"horizon": 100, "trials": 3, "seed": 1}
    pb.simulate(GAME, checkpoint=tmp_path / "kept", **usual)
    changed = pb.simulate(GAME, checkpoint=tmp_path / "kept", **usual | change)
    assert changed.data.equals(pb.simulate(GAME, **usual | change).data)
