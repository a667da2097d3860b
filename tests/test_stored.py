"""Files that a release wrote must open, whole, in every later one."""

import json
import shutil

import h5netcdf
import pytest

import pmbayes as pb
from pmbayes.api.draws_files import read_draws
from pmbayes.api.references import obtain
from pmbayes.api.result import silent
from tests.support import ROOT

STORED = ROOT / "tests" / "stored" / "1"
CRIME = pb.load_problem("crime")


def test_an_agent(tmp_path):
    agent = pb.Agent.load(STORED / "agent.json")
    assert agent.posterior.counts.tolist() == [[3, 0], [0, 2], [0, 1]]
    agent.save(tmp_path / "again.json")
    before, after = (
        json.loads(path.read_text()) for path in (STORED / "agent.json", tmp_path / "again.json")
    )
    assert all(after[key] == before[key] for key in ("game", "prior", "sampler", "generator"))


def test_draws():
    p = read_draws(STORED / "draws.nc", CRIME.game.outcomes)
    assert p.shape == (1, 50, 4)
    assert p.mean(axis=(0, 1)) == pytest.approx([0.694, 0.137, 0.100, 0.070], abs=0.012)


def test_a_reference_is_still_known_for_its_posterior():
    reference = obtain(CRIME, STORED / "reference.nc", 1, silent)
    assert (reference.p.shape, reference.energy.shape) == ((4, 50, 4), (4, 50))
    assert not reference.healthy  # it is far too short


def test_a_checkpoint_is_resumed(tmp_path):
    done = []
    pb.simulate(
        pb.games.dp_easy(3),
        horizon=20,
        trials=3,
        seed=1,
        checkpoint=shutil.copy(STORED / "unfinished.sqlite", tmp_path),
        progress=lambda task, count, total: done.append(count),
    )
    assert done == [2, 3]


def test_a_later_version_is_refused(tmp_path):
    path = shutil.copy(STORED / "draws.nc", tmp_path)
    with h5netcdf.File(path, "a") as file:
        file["posterior"].attrs["pmbayes_format_version"] = 2
    with pytest.raises(pb.InputError, match="upgrade pmbayes"):
        read_draws(path, CRIME.game.outcomes)
