"""Any model that `pm.sample` or CmdStanPy runs is judged, or refused in one line."""

import hashlib
import os
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.sparse
import pytest
import xarray
from scipy import sparse

import pmbayes as pb
from pmbayes.backends.pymc import fits
from pmbayes.backends.pymc.graph import Digests
from pmbayes.backends.stan import toolchain
from pmbayes.backends.stan.program import checked_data
from pmbayes.backends.stan.toolchain import Executables
from pmbayes.base.loading import user_function
from pmbayes.checking.reading import matched, read_for
from pmbayes.checking.reference.saved import groups
from pmbayes.checking.target import OutsideSupport
from pmbayes.io import netcdf
from pmbayes.workflows.resolve import as_target
from tests.models.test_stan_programs import PROGRAM
from tests.support import ROOT, Z, needs_stan, python, rng

pytestmark = pytest.mark.thorough

INPUTS = Path(__file__).parent / "inputs"
Y = np.array([[0.3, -1.2, 2.5], [1.0, 4.0, -3.0]])
COORDS = {
    "month": pd.period_range("2024-01", periods=2, freq="M"),
    "day": pd.date_range("2024-01-01", periods=2, tz="Europe/Oslo"),
    "band": pd.interval_range(0, 2),
    "cell": pd.MultiIndex.from_product([["a"], pd.date_range("2024-01-01", periods=2)]),
}


def named_axes():
    import pymc.dims as pmd

    with pm.Model(coords={"row": ["a", "b"], "column": range(3)}) as model:
        w = pmd.Normal("w", dims=("row", "column"))
        rate = pmd.Gamma("rate", 5, 4)
        pmd.Deterministic("total", w.sum("column") * rate)
        pmd.Normal("y", w, observed=pmd.Data("seen", Y.T, dims=("column", "row")))
    return model


def named_axes_exact(model, draws, rng):
    y = model.rvs_to_values[model["y"]].eval()
    return {"w": rng.normal(y / 2, 0.5**0.5, (draws, 2, 3)), "rate": rng.gamma(5, 1 / 4, draws)}


def test_a_model_of_pymc_dims_is_fitted_and_has_its_groups():
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        target = as_target(named_axes())
        p = fits.laplace(target, 400, rng()).p
        groups = target.replicates(p[None, :5, :7], rng())
    assert np.abs(p[:, :6].mean(axis=0) - Y.ravel() / 2).max() < Z * (0.5 / len(p)) ** 0.5
    assert groups["posterior_predictive"]["y"].dims[2:] == ("row", "column")
    assert np.array_equal(groups["observed_data"]["y"], Y)


def test_a_model_of_pymc_dims_is_calibrated():
    result = pb.calibrate(named_axes(), [named_axes_exact], simulations=60, tolerance=0.9, seed=1)
    assert result.samplers["named_axes_exact"].verdict == "match"


@pytest.mark.slow
@pytest.mark.longest
def test_odd_coords_and_an_empty_observation_are_saved_and_read_again(tmp_path):
    with pm.Model(coords=COORDS) as model:
        for dim in COORDS:
            pm.Normal(f"by_{dim}", dims=dim)
        pm.Normal("y", model["by_day"][0], observed=np.zeros(0))

    def exact(model, draws, rng):
        return {f"by_{dim}": rng.normal(size=(draws, 2)) for dim in COORDS}

    def shifted(model, draws, rng):
        return exact(model, draws, rng) | {"by_cell": rng.normal([0, 1], 1, (draws, 2))}

    report = pb.validate(model, [shifted], reference=exact, seed=1)
    assert "by_cell[(a, 2024-01-02)]" in report.samplers["shifted"].reason
    report.save(tmp_path)
    assert "by_band[(0, 1]]" in (tmp_path / "report.html").read_text(encoding="utf-8")
    target = as_target(model)
    read = matched(target, read_for(target, tmp_path / "reference.nc"), rng())
    assert np.array_equal(read.draws, report.reference.p)


def test_empty_observations_alone_and_beside_another(tmp_path):
    def saved_groups():
        target = as_target(model)
        return groups(target, target.variables, np.zeros((1, 5, 1)))

    with pm.Model() as model:
        mu = pm.Normal("mu")
        pm.Normal("none", mu, observed=np.zeros((0, 2)))
        assert list(saved_groups()) == ["posterior"]
        pm.Normal("y", mu, observed=[1.0])
    netcdf.write(tmp_path / "groups.nc", saved_groups())
    with netcdf.opened(tmp_path / "groups.nc") as saved:
        assert saved["observed_data"]["none"].shape == (0, 2)


def test_a_sparse_constant_has_the_digest_of_its_dense_form():
    matrix = sparse.random(3000, 500, 0.001, "csr", random_state=1)
    dense = matrix.toarray().tobytes() + b" (3000, 500) float64;"
    digests = Digests([pytensor.sparse.as_sparse_variable(matrix)])
    assert digests.outline.digest() == hashlib.sha256(dense).digest()


@pytest.mark.slow
@pytest.mark.longest
def test_a_big_sparse_constant_is_never_dense():
    rows = np.arange(100_000)
    matrix = sparse.csr_matrix((np.ones(len(rows)), (rows, rows % 500)))
    with pm.Model() as model:
        mean = pytensor.sparse.structured_dot(matrix, pm.Normal("b", shape=(500, 1)))
        pm.Normal("y", mean[:, 0], observed=np.zeros(len(rows)))
    tracemalloc.start()
    try:
        target = as_target(model)
        assert target.identity and target.test_quantities(np.zeros((1, 2, 500)))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * np.prod(matrix.shape) / 2


@pytest.mark.parametrize(
    ("file", "sampler", "words"),
    [
        ("latent.py", "one_based", r"support: z\[\d\] is 3, but its range is 0 to 2\.$"),
        ("angle.py", "zero_to_two_pi", r"theta is 3\.\d+, but its range is -3.14159 to 3.14159"),
    ],
)
def test_a_draw_outside_the_support_is_named_with_its_range(file, sampler, words):
    target = as_target(f"{INPUTS / file}:build")
    rows = []
    for name in ("exact", sampler):
        drawn = user_function(f"{INPUTS / file}:{name}")(target.subject, 20, rng())
        rows.append(np.column_stack([drawn[free.name] for free in target.subject.free_RVs]))
    assert target.test_quantities(rows[0][None])
    with pytest.raises(OutsideSupport, match=words):
        target.test_quantities(rows[1][None])


def test_other_ways_to_leave_the_support():
    with pm.Model() as model:
        top = pm.HalfNormal("top", initval=2)
        pm.Uniform("x", 0, top)
        pm.Dirichlet("p", np.ones(2))
        pm.Uniform("y", 0, top, observed=0.2)
    target = as_target(model)
    for draw, words in [
        ([-1, 0.1, 0.5, 0.5], "top is -1, but its range is 0 to inf"),
        ([3, 4, 0.5, 0.5], "x is 4, but its range is 0 to 3"),
        ([0.5, 0.7, 0.5, 0.5], "x is 0.7, which the other variables rule out"),
        ([1, 0.1, 1.5, -0.5], r"p cannot be \(1.5, -0.5\)"),
        ([0.1, 0.05, 0.5, 0.5], "the data or a Potential rule out that top is 0.1"),
    ]:
        with pytest.raises(OutsideSupport, match=f"outside the model's support: {words}"):
            target.test_quantities(np.array([[draw]]))


def test_stan_data_may_hold_tables_and_complex_numbers():
    for table in (pd.DataFrame(Y), xarray.DataArray(Y)):
        assert checked_data({"y": table})[1] == checked_data({"y": Y})[1]
    assert checked_data({"z": np.array([1 + 2j])})[1] == b'{"z": [[1.0, 2.0]]}'
    with pytest.raises(pb.InputError, match="numbers and arrays"):
        checked_data({"y": object()})


@pytest.mark.slow
def test_a_cmdstan_model_with_include_paths_and_a_data_frame(tmp_path, monkeypatch):
    needs_stan()
    import cmdstanpy

    library, path, data = tmp_path / "library", tmp_path / "model.stan", {"y": pd.DataFrame(Y)}
    library.mkdir()
    (library / "whole.stan").write_text(PROGRAM)
    path.write_text("#include whole.stan\n")
    direct = as_target(library / "whole.stan", data)
    with pytest.raises(OutsideSupport, match=r'support: .* is -2, .* 0.* in "real<lower=0> rate"'):
        direct.test_quantities(np.full((1, 1, 7), -2.0))

    # It is the same program, so neither CmdStanPy nor pmbayes need compile it again.
    built = direct.subject.model.exe_file
    shutil.copy(built, tmp_path / "model")
    model = cmdstanpy.CmdStanModel(stan_file=path, stanc_options={"include-paths": str(library)})
    monkeypatch.setattr(
        toolchain, "executables", lambda *_: Executables(built, f"{built}-evaluator")
    )
    assert as_target(model, data).variables == direct.variables
    with pytest.raises(pb.InputError, match=r"whole\.stan"):
        as_target(path, data)


@pytest.mark.slow
def test_a_read_only_home(tmp_path):
    """Permissions do not bind root, so a file stands where the home folder would be."""
    (tmp_path / "home").touch()
    own = ("PYTENSOR_FLAGS", "PMBAYES_CACHE", "XDG_CACHE_HOME")
    env = {key: value for key, value in os.environ.items() if key not in own}
    env |= {"HOME": str(tmp_path / "home"), "PYTHONPATH": str(ROOT), "PYTENSOR_FLAGS": "cxx="}
    script = "import pmbayes as pb; pb.validate; import pymc, pytensor; print(pytensor.config)"
    assert "pmbayes-" in python("-c", script, cwd=tmp_path, env=env)


def test_a_bug_of_ours_exits_with_4(cli, monkeypatch):
    monkeypatch.setattr(pb, "analyze", lambda *arguments, **options: 1 / 0, raising=False)
    done = cli("analyze", "apple-tasting")
    assert (done.status, done.err.count("\n")) == (4, 1)
    assert "a bug in pmbayes" in done.err and "--traceback" in done.err
    done = cli("analyze", "apple-tasting", "--traceback")
    assert done.status == 4 and "1 / 0" in done.err
