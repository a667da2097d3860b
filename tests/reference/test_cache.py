"""A remembered reference is the one that a fresh run would give, or is not used."""

import json
import os
import sys
from dataclasses import replace
from functools import cache as remembered
from pathlib import Path

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.op import Op

import pmbayes as pb
from pmbayes.backends.pymc.graph import Digests
from pmbayes.base import loading
from pmbayes.checking.reference import cache, obtain, saved
from pmbayes.checking.reference.run import Reference, Settings
from pmbayes.checking.selection import EVERYTHING
from pmbayes.workflows.resolve import as_target
from tests.support import python, rng

GAME = pb.games.dp_easy(3)
COUNTS = np.array([[5, 0], [9, 3], [1, 7]])


@pytest.fixture
def get(tmp_path, monkeypatch):
    """`obtain` with an empty cache, and with noise in place of NUTS."""

    class Noise:
        def __init__(self, target, library, selection, random, announce):
            monitored = selection.monitored(target.variables)
            self.p = random.normal(size=(4, 4000, len(monitored)))
            self.energy = random.normal(size=(4, 4000))

        def reference(self, at_least):
            diverging = (self.energy > 3) & get.diverges
            return Reference(self.p, self.energy, diverging, "pymc", Settings(), 1.0, 10)

    def get(subject=None, seed=1, remember=True):
        target = as_target(subject or pb.Posterior(GAME, COUNTS))
        return obtain.obtain(target, "pymc", rng(seed), remember=remember)

    get.diverges = False
    monkeypatch.setenv("PMBAYES_CACHE", str(tmp_path))
    monkeypatch.setattr(obtain, "ModeSearch", Noise)
    return get


def test_the_same_call_is_reused_whole_unless_turned_off(get):
    first, again = get(), get()
    assert (first.reused, again.reused, get(remember=False).reused) == (False, True, False)
    assert (again.p == first.p).all() and (again.energy == first.energy).all()
    assert again.settings == first.settings


def test_another_datum_prior_or_seed_is_not(get):
    get()
    assert not get(pb.Posterior(GAME, 2 * COUNTS)).reused
    assert not get(pb.Posterior(GAME, COUNTS, "gaussian:1")).reused
    assert not get(seed=2).reused


def test_a_change_to_any_source_file_makes_the_cache_miss(get, exxon_report, monkeypatch):
    """The files are those that making references has loaded, and all that a worker could load."""
    loaded = {Path(x.__file__) for name, x in sys.modules.items() if name.startswith("pmbayes.")}
    folders = [Path(pb.__file__).parent, loading.bundled_path("")]
    on_disk = {x for folder in folders for x in folder.rglob("*") if x.suffix in (".py", ".stan")}
    sources, edited = {file.resolve() for file in loaded | on_disk}, None
    assert {"pilots.py", "bridge.py", "tree.py", "multinomial.stan"} <= {x.name for x in sources}
    read, resolve = remembered(Path.read_text), remembered(Path.resolve)

    def read_edited(path, *arguments, **options):
        return read(path, *arguments, **options) + ("# edited" if resolve(path) == edited else "")

    assert [get().reused, get().reused] == [False, True]
    monkeypatch.setattr(Path, "read_text", read_edited)
    monkeypatch.setattr(loading, "own_sources", remembered(loading.own_sources))
    fresh_digest = loading.own_digest.__wrapped__
    monkeypatch.setattr(cache, "own_digest", fresh_digest)
    unedited = fresh_digest()
    assert get().reused
    for edited in sorted(sources):
        assert fresh_digest() != unedited, edited
        if edited.name in ("pilots.py", "tree.py"):
            assert not get().reused


def model(y=1.0, law=pm.Normal, link=pt.exp):
    with pm.Model() as built:
        law("y", link(pm.Normal("x")), 1, observed=pm.Data("seen", y))
    return built


class Hidden(Op):
    itypes = otypes = (pt.dscalar,)

    def perform(self, node, inputs, outputs):
        outputs[0][0] = np.array(inputs[0])


def test_nor_is_a_changed_model_or_one_whose_graph_hides_code(get):
    first = model()
    assert not get(first).reused and get(model()).reused
    pm.set_data({"seen": 2.0}, model=first)
    for other in (first, model(law=pm.Laplace), model(link=pt.cosh), *[model(link=Hidden())] * 2):
        assert not get(other).reused


def scanned(lag):
    def link(x):
        taps = {"initial": pt.stack([0, x, x**2]), "taps": [-3, -lag]}
        return pytensor.scan(lambda a, b: a + 2 * b, outputs_info=[taps], n_steps=4)[0][-1]

    return link


def inside_an_op(constant):
    inner = pt.dscalar()
    op = OpFromGraph([inner], [constant * inner])
    return lambda x: pt.vectorize(op, "()->()")(pt.stack([x, x**3])).sum()


def set_along(axis):
    index = (slice(None),) * axis + (np.array([0]),) + (slice(None),) * (1 - axis)
    return lambda x: (pt.zeros((2, 2))[index].set(x) * np.array([[1, 2], [3, 4]])).sum()


@pytest.mark.parametrize(
    ("link", "settings"), [(scanned, (1, 2)), (inside_an_op, (2, 3)), (set_along, (0, 1))]
)
def test_what_an_op_hides_when_it_prints_still_tells_models_apart(get, link, settings):
    first, second = (model(link=link(setting)) for setting in settings)
    reference = get(first)
    assert [get(model(link=link(settings[0]))).reused, get(second).reused] == [True, False]
    digests = [Digests([built.logp()]).settings.digest() for built in (first, second)]
    assert digests[0] != digests[1]
    with pytest.raises(pb.InputError, match="another posterior"):
        pb.validate(second, ["laplace"], reference=reference)


def test_a_reference_for_hidden_code_is_checked_by_its_density(get):
    class Scaled(Hidden):
        def perform(self, node, inputs, outputs):
            outputs[0][0] = np.array(inputs[0] * factor)

    factor, built = 1, model(link=Scaled())
    reference = get(built)
    assert obtain.obtain(as_target(built), reference, rng()).checksum == reference.checksum
    factor = 2
    with pytest.raises(pb.InputError, match="its log density differs"):
        obtain.obtain(as_target(built), reference, rng())


def test_a_reference_with_other_columns_of_the_same_size_is_refused():
    with pm.Model() as built:
        x = pm.Normal("x")
        pm.Deterministic("a", x + pt.zeros(600)), pm.Deterministic("b", x + pt.ones(600))
    zeros = Reference.given(np.zeros((4, 9, 601)))
    made = saved.marked(as_target(built, selected=["a"]), zeros, EVERYTHING)
    with pytest.raises(pb.InputError, match="other variables"):
        pb.validate(built, ["laplace"], var="b", reference=made)


def test_an_unhealthy_run_is_not_kept(get, tmp_path):
    get.diverges = True
    assert not get().healthy and not list(tmp_path.iterdir())


def test_a_damaged_entry_is_made_anew(get, tmp_path):
    get()
    (path,) = tmp_path.iterdir()
    whole = path.read_bytes()
    header = whole.replace(b"(4, 4000, 3)", b"(4, 3000, 3)", 1)
    renamed = b"energx.npy".join(whole.rsplit(b"energy.npy", 1))
    for damaged in (b"", whole[:5000], whole[:5000] + b"?" * 8 + whole[5008:], header, renamed):
        path.write_bytes(damaged)
        assert [get().reused, get().reused] == [False, True]


def test_the_entry_used_longest_ago_goes_first(get, tmp_path, monkeypatch):
    get(seed=1), get(seed=2)
    for path in tmp_path.iterdir():
        os.utime(path, (0, 0))
    monkeypatch.setattr(cache, "BYTES", 2.5 * path.stat().st_size)
    get(seed=1), get(seed=3)
    assert [get(seed=seed).reused for seed in (1, 3, 2)] == [True, True, False]


def test_a_cache_that_cannot_be_written_is_no_failure(get, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("PMBAYES_CACHE", str(tmp_path / "file" / "below"))
    assert get(seed=4).healthy


def test_a_rerun_says_so_and_does_not_import_pymc(exxon_report, tmp_path):
    script = (
        "import sys; sys.modules.update(pymc=None, pytensor=None, nutpie=None)\n"
        "import json, pmbayes as pb\n"
        "print(json.dumps(pb.validate(pb.load_problem('exxon-valdez'), seed=1).to_dict()))"
    )
    again, first = json.loads(python("-c", script, cwd=tmp_path)), exxon_report.to_dict()
    # Another process may have stored the same draws since, with its own times.
    times = {key: again["reference"][key] for key in ("seconds", "ess_per_second")}
    assert again["reference"] == first["reference"] | times | {"reused": True}
    assert again["samplers"]["gaussian"]["own_density_verdict"] == "match"
    reused = replace(exxon_report, reference=replace(exxon_report.reference, reused=True))
    assert "Reused from the cache" in str(reused)
