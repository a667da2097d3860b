"""Files that a release wrote must open, whole, in every later one."""

import hashlib
import json
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import h5netcdf
import h5py
import numpy as np
import pymc as pm
import pytest
from pytensor.graph.basic import Apply, Constant
from pytensor.graph.op import Op
from pytensor.graph.type import Type
from scipy import stats

import pmbayes as pb
from pmbayes.backends.pymc import program
from pmbayes.backends.pymc.graph import Digests
from pmbayes.checking.reference import saved
from pmbayes.checking.reference.obtain import obtain
from pmbayes.checking.reference.run import Reference
from pmbayes.workflows.resolve import as_target
from tests.support import ROOT, needs_stan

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


@pytest.mark.parametrize("folder", ["1/ee0da62", "1/6ae6500", "2"])
def test_a_suites_checkpoint_is_resumed_with_its_own_cells(tmp_path, folder):
    """Version 1 without checksums and with them, and version 2. A new run would differ in time."""
    path = shutil.copy(STORED.parent / folder / "unfinished.json", tmp_path)
    stored = list(json.loads(Path(path).read_text())["cells"].values())
    options = {"reference": "exact", "draws": 1500, "jobs": 1, "seed": 1, "checkpoint": path}
    samplers = [*(row["sampler"] for row in stored), "tspm"]
    *resumed, added = pb.suite(["pricing-3-empty"], samplers, **options).results
    for cell, row in zip(resumed, stored, strict=True):
        row.pop("checksum", None)
        assert {key: getattr(cell, key) for key in row} == row
    assert (added.sampler, added.verdict) == ("tspm", "match")


def model(third):
    with pm.Model() as built:
        pm.Normal("y", pm.Normal("mu"), pm.HalfNormal("sigma"), observed=[0.3, 1.2, third])
    return built


def test_a_models_reference_from_before_pilot_chains_and_checksums(tmp_path):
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


def printed_graph(outputs):
    """The text that the first release hashed for a graph. This copy must never change."""
    numbers, queue = {id(variable): k for k, variable in enumerate(outputs)}, list(outputs)
    for variable in queue:
        if variable.owner is None:
            value = np.asarray(getattr(variable, "data", None))
            yield repr(value.item()).encode() if value.dtype == object else value.tobytes()
            name = "" if hasattr(variable, "data") else variable.name
            yield f"{name} {value.shape} {value.dtype};".encode()
            continue
        for source in variable.owner.inputs:
            if numbers.setdefault(id(source), len(queue)) == len(queue):
                queue.append(source)
        op, inputs = variable.owner.op, [numbers[id(x)] for x in variable.owner.inputs]
        yield f"{re.sub('0x[0-9a-f]+', '', str(op))} {variable.index} {inputs};".encode()
        if hasattr(op, "inner_outputs"):
            yield from printed_graph([*op.inner_outputs, *op.inner_inputs])


def test_a_models_fingerprint_is_the_first_releases_on_the_installed_pymc():
    built = model(0.8)
    text = b"".join(printed_graph([built.logp(), *built.unobserved_value_vars]))
    start = stats.norm.logpdf([0.3, 1.2, 0.8, 0]).sum() + stats.halfnorm.logpdf(1)
    released = hashlib.sha256(text + f"{start:.10g}".encode()).hexdigest()[:32]
    assert as_target(built).fingerprint == released != as_target(model(0.9)).fingerprint


class Number(Type):
    """With `Scale`, it makes a graph that prints the same in every version of PyTensor."""

    def filter(self, data, strict=False, allow_downcast=None):
        return data

    def __str__(self):
        return "number"


class Scale(Op):
    __props__ = ("factors",)
    perform = None

    def __init__(self, *factors):
        self.factors = factors

    def make_node(self, *inputs):
        return Apply(self, inputs, [Number()()])

    def __str__(self):
        return "scale at 0x7f3a"


def fixed_digests():
    x, constant = Number()("x"), Constant(Number(), np.array([1.5, 2.5]))
    return Digests([Scale(2, "a", slice(1, None))(Scale(0.5)(x, constant), x)])


def stored_digests(target, point):
    reference = Reference.given(np.tile(point, (1, 8, 1)))
    return target.fingerprint, target.signature, saved.checksum(target, reference)


def test_the_digests_of_a_model_and_of_a_prior_are_the_released_ones(monkeypatch):
    """How PyMC's own graph prints depends on its version, so a fixed graph takes its place."""

    def prior(game):
        with pm.Model() as built:
            pm.Dirichlet("p", np.array([1.0, 2, 3]))
        return built

    monkeypatch.setattr(program, "Digests", lambda outputs: fixed_digests())
    posterior = pb.Posterior(pb.games.dp_easy(3), [[5, 0], [9, 3], [1, 7]], prior)
    assert stored_digests(as_target(model(0.8)), [0.2, 0.9]) == (
        "6e9967b48b8e3a812fffc034f571ee75",
        "9615d58179a1c21984aabe918548ac9d",
        "904d30597cadf29c4415e3e927d008e8",
    )
    assert stored_digests(as_target(posterior), [0.2, 0.3, 0.5]) == (
        "067682cad1e78937feacce48d8e6bff5",
        "6e75b573ca78d3df3c6992c1dda7f398a74d55ef229c2688cc55b618755c40fe",
        "365368c584b365c6a31eceab5aaaec54",
    )


@pytest.mark.slow
def test_the_digests_of_a_stan_program_are_the_released_ones(tmp_path):
    needs_stan()
    path = tmp_path / "m.stan"
    path.write_text("data { real y; } parameters { real x; } model { y ~ normal(x, 1); }\n")
    assert stored_digests(as_target(path, {"y": 1.5}), [0.4]) == (
        "44fec21e8c4a62505e2f86e2cb96ee43",
        "",
        "9971ba0bb9203f1e18c1fd2931670233",
    )
