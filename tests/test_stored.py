"""Files that a release wrote must open, whole, in every later one."""

import json
import shutil
import sqlite3
from contextlib import closing
from importlib import metadata
from pathlib import Path

import h5netcdf
import h5py
import numpy as np
import pytest

import pmbayes as pb
from pmbayes.checking.reference.obtain import obtain
from pmbayes.workflows.resolve import as_target
from tests.support import ROOT

STORED = ROOT / "tests" / "stored" / "1"
CRIME = pb.load_problem("crime")


def raw(name, key):
    """What a file holds, read with no code of ours."""
    with h5py.File(STORED / name) as file:
        return file[key][...]


def reopened(draws=STORED / "draws.nc"):
    return pb.validate(CRIME, draws_from=[draws], reference=STORED / "reference.nc", seed=1)


def test_an_agent(tmp_path):
    agent = pb.Agent.load(STORED / "agent.json")
    assert agent.posterior.counts.tolist() == [[3, 0], [0, 2], [0, 1]]
    agent.save(tmp_path / "again.json")
    before, after = (
        json.loads(path.read_text()) for path in (STORED / "agent.json", tmp_path / "again.json")
    )
    assert all(after[key] == before[key] for key in ("game", "prior", "sampler", "generator"))


def test_draws():
    p = reopened().samplers["draws"].p
    assert p == pytest.approx(raw("draws.nc", "posterior/p"), rel=1e-15)
    assert p.mean(axis=(0, 1)) == pytest.approx([0.694, 0.137, 0.100, 0.070], abs=0.012)


def test_a_reference():
    reference = reopened().reference
    assert (reference.p == raw("reference.nc", "posterior/p")).all()
    assert (reference.energy == raw("reference.nc", "sample_stats/energy")).all()
    assert (reference.diverging == raw("reference.nc", "sample_stats/diverging")).all()
    with h5netcdf.File(STORED / "reference.nc") as file:
        about = dict(file["posterior"].attrs)
    assert vars(reference.settings) == json.loads(about["settings"])
    for key in ("engine", "seconds", "gradients", "attempts", "fingerprint"):
        assert getattr(reference, key) == about[key]
    assert not reference.healthy  # it is far too short


def test_a_checkpoint_is_resumed_with_its_own_curves(tmp_path):
    done, path = [], shutil.copy(STORED / "unfinished.sqlite", tmp_path)
    with closing(sqlite3.connect(path)) as database:
        stored = dict(database.execute("SELECT trial, curves FROM trials"))
    data = pb.simulate(
        pb.games.dp_easy(3),
        horizon=20,
        trials=3,
        seed=1,
        checkpoint=path,
        progress=lambda task, count, total: done.append(count),
    ).data
    assert (done, sorted(stored)) == ([2, 3], [0, 1])
    for trial, curves in stored.items():
        found = [data[key][0, trial] for key in ("regret", "rejections", "outside", "fallbacks")]
        assert np.ravel(found).tolist() == np.frombuffer(curves, "<f8").tolist()


def test_a_later_version_is_refused(tmp_path):
    path = shutil.copy(STORED / "draws.nc", tmp_path)
    with h5netcdf.File(path, "a") as file:
        file["posterior"].attrs["pmbayes_format_version"] = 2
    with pytest.raises(pb.InputError, match="upgrade pmbayes"):
        reopened(path)


@pytest.mark.parametrize("version", ["2", "3"])
def test_an_agent_of_a_later_version(tmp_path, version):
    path = STORED.parent / version / "agent.json"
    agent = pb.Agent.load(path)
    assert agent.posterior.counts.tolist() == [[7, 0], [2, 3], [1, 0], [0, 5]]
    agent.save(tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text()) == json.loads(path.read_text())


def test_a_suites_checkpoint_is_resumed_with_its_own_cell(tmp_path):
    path = shutil.copy(STORED / "ee0da62" / "unfinished.json", tmp_path)
    (stored,) = json.loads(Path(path).read_text())["cells"].values()
    options = {"reference": "exact", "draws": 1500, "jobs": 1, "seed": 1, "checkpoint": path}
    (cell,) = pb.suite(["pricing-3-empty"], ["mcmc"], **options).results
    assert {key: getattr(cell, key) for key in stored} == stored


def test_a_models_reference_from_before_scouts_and_seals(tmp_path):
    import pymc as pm

    def model(third):
        with pm.Model() as built:
            pm.Normal("y", pm.Normal("mu"), pm.HalfNormal("sigma"), observed=[0.3, 1.2, third])
        return built

    def stamped(built):
        """Its digest holds for one version of PyMC, so the file gets that of this one."""
        path = shutil.copy(STORED / "ee0da62" / "model-reference.nc", tmp_path)
        with h5netcdf.File(path, "a") as file:
            file["posterior"].attrs["fingerprint"] = as_target(built).fingerprint
        return obtain(as_target(built), path, None)

    assert (
        stamped(model(0.8)).p[..., 0] == raw("ee0da62/model-reference.nc", "posterior/mu")
    ).all()
    with pytest.raises(pb.InputError, match="its likelihood differs"):
        stamped(model(0.9))
    released = {
        ("6.5.0", "3.4.1"): "2be9ea7c5f28c9cd5832557eb47da9d8",
        ("5.28.5", "2.38.3"): "559abd56ba975036202dbf3ed295c62d",
    }
    if known := released.get((metadata.version("pymc"), metadata.version("pytensor"))):
        assert as_target(model(0.8)).fingerprint == known
