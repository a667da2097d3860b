"""Draws as other programs write them. emcee, dynesty and NumPyro run here; JAGS's are stored."""

import bz2
import gzip
import shutil
import sys
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import pmbayes as pb
from pmbayes.io.draws import read
from tests.support import INPUTS, optional, rng

JAGS = INPUTS / "jags"
LEAD = ("chain", "draw")
REFERENCE = {"mu": rng(1).normal(1, 0.5, (4, 2500)), "sigma": rng(2).gamma(4, size=(4, 2500))}
X = rng(3).normal(size=(2, 12, 7))
POSTERIOR = xr.Dataset(
    {"s": (LEAD, X[..., 0]), "b": ((*LEAD, "b_dim_0", "b_dim_1"), X[..., 1:].reshape(2, 12, 2, 3))}
)
TABLE = pd.DataFrame(X.reshape(24, 7), columns=[*"abcdefg"]).assign(chain=np.repeat([1, 2], 12))


def library(name):
    optional(find_spec(name), f"{name}, of the extra 'test'")
    return __import__(name)


def log_density(x):
    """Of REFERENCE."""
    mu, sigma = np.transpose(x)
    return np.where(sigma > 0, -2 * (mu - 1) ** 2 + 3 * np.log(np.abs(sigma)) - sigma, -np.inf)


def verdict(draws, **options):
    (assessment,) = pb.judge(REFERENCE, draws, seed=1, **options).samplers.values()
    return assessment.verdict


def spelled(stored):
    return [column.spelled for column in stored.columns]


def run_emcee(path, steps, name="mcmc"):
    """emcee's walkers, from a small ball far out in the tail."""
    emcee = library("emcee")
    backend = emcee.backends.HDFBackend(path, name) if path else None
    sampler = emcee.EnsembleSampler(64, 2, log_density, vectorize=True, backend=backend)
    start = emcee.State(rng().normal([20, 40], 1e-3, (64, 2)))
    start.random_state = np.random.RandomState(1).get_state()
    sampler.run_mcmc(start, steps)
    return sampler


def test_emcees_walkers_match_without_their_burn_in():
    sampler = run_emcee(None, 1200)
    assert verdict(sampler) == "match"
    assert verdict(sampler.get_chain().swapaxes(0, 1)) == "inconclusive"
    assert verdict(sampler, rename=["x[1]=mu", "x[0]=sigma"]) == "differs"


def test_emcees_file_gives_a_chain_a_walker(tmp_path):
    sampler = run_emcee(tmp_path / "run.h5", 40)
    sampler.backend.grow(100, None)  # as in a run that was stopped
    stored = read(tmp_path / "run.h5")
    left_out = 40 - stored.draws.shape[1]
    assert_array_equal(stored.draws, sampler.get_chain(discard=left_out).swapaxes(0, 1))
    assert f"the first {left_out} of emcee's 40 steps are left out" in stored.notes[0]
    run_emcee(tmp_path / "run.h5", 2, name="second")
    with pytest.raises(pb.InputError, match=r"several runs \(mcmc, second\)"):
        read(tmp_path / "run.h5")


def test_emcees_parameter_names_are_used():
    sampler = library("emcee").EnsembleSampler(
        8, 3, lambda x: -(x["b"] ** 2).sum() - x["a"] ** 2, parameter_names={"b": [0, 2], "a": 1}
    )
    sampler.run_mcmc(rng().normal(size=(8, 3)), 20)
    stored = read(sampler)
    assert spelled(stored) == ["b[0]", "b[1]", "a"]
    assert_array_equal(stored.draws[:, -1], sampler.get_chain()[-1][:, [0, 2, 1]])


def test_dynestys_results_match_by_their_weights(tmp_path):
    sampler = library("dynesty").NestedSampler(
        lambda x: float(log_density(x)), lambda u: u * [10, 30] - [4, 0], 2, 500, rstate=rng()
    )
    sampler.run_nested(print_progress=False)
    results = sampler.results
    np.savez(tmp_path / "run.npz", **results.asdict())
    table = pd.DataFrame(results.samples, columns=["mu", "sigma"]).assign(logl=results.logl)
    table.assign(logwt=results.logwt).to_csv(tmp_path / "run.csv", index=False)
    for source in (results, tmp_path / "run.npz", tmp_path / "run.csv"):
        stored = read(source)
        assert_allclose(stored.draws[0, :, :2], results.samples)
        assert_allclose(stored.stats["log_weights"][0], results.logwt)
    assert verdict(results) == "match"
    assert verdict(table) == "inconclusive"
    with pytest.raises(pb.InputError, match=r"from this \w*Sampler; give its results"):
        read(sampler)


def test_numpyros_run_with_its_divergences(tmp_path):
    numpyro, jax, arviz = library("numpyro"), library("jax"), library("arviz")

    def model():
        numpyro.sample("b", numpyro.distributions.Normal(np.arange(6.0).reshape(2, 3)))

    # Steps so long that some diverge.
    kernel = numpyro.infer.HMC(model, step_size=2.1, adapt_step_size=False, trajectory_length=12)
    run = numpyro.infer.MCMC(
        kernel,
        num_warmup=0,
        num_samples=30,
        num_chains=2,
        chain_method="sequential",
        progress_bar=False,
    )
    run.run(jax.random.PRNGKey(1), extra_fields=["energy"])
    draws, fields = run.get_samples(group_by_chain=True), run.get_extra_fields(group_by_chain=True)
    assert 0 < fields["diverging"].mean() < 1
    np.savez(tmp_path / "run.npz", **draws)
    arviz.from_numpyro(run, log_likelihood=False).to_netcdf(str(tmp_path / "run.nc"))
    for source in (draws, tmp_path / "run.npz", run, tmp_path / "run.nc"):
        stored = read(source)
        assert spelled(stored)[:2] == ["b[0,0]", "b[0,1]"]
        assert_array_equal(stored.draws, draws["b"].reshape(2, 30, 6))
    for stored in map(read, (run, tmp_path / "run.nc")):
        assert_array_equal(stored.stats["diverging"], fields["diverging"])
        assert_array_equal(stored.stats["energy"], fields["energy"])


@pytest.mark.parametrize("pattern", ["CODAindex.txt", "CODAchain*.txt", "CODA*"])
def test_jags_coda_files(pattern):
    stored = read(sorted(JAGS.glob(pattern)))
    assert stored.draws.shape == (2, 24, 9)
    assert_array_equal(stored.draws[:, 0, 0], [1.22043, 0.683207])
    means = dict(zip(spelled(stored), stored.draws.mean(axis=(0, 1)).round(), strict=True))
    assert [means[f"w[{i},{j}]"] for i in (1, 2) for j in (1, 2, 3)] == [11, 12, 13, 21, 22, 23]


def test_coda_chains_that_do_not_fit_an_index_are_refused(tmp_path):
    chain = tmp_path / "CODAchain1.txt"
    chain.write_text("".join((JAGS / chain.name).read_text().splitlines(keepends=True)[:-1]))
    with pytest.raises(pb.InputError, match="no index is beside it"):
        read(chain)
    shutil.copy(JAGS / "CODAindex.txt", tmp_path)
    with pytest.raises(pb.InputError, match="does not index its 215 lines"):
        read(chain)


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize(("name", "version"), [("fit.zarr", 3), ("fit", 2)])
def test_zarr(tmp_path, name, version):
    library("zarr")
    stats = xr.Dataset({"diverging": (LEAD, X[..., 0] > 1)})
    tree = xr.DataTree.from_dict({"posterior": POSTERIOR, "sample_stats": stats})
    tree.to_zarr(tmp_path / name, zarr_format=version)
    stored = read(tmp_path / name)
    assert_array_equal(stored.draws[..., np.argsort(spelled(stored))], np.roll(X, -1, axis=-1))
    assert_array_equal(stored.stats["diverging"], X[..., 0] > 1)


def test_parquet_and_what_to_install_for_it(tmp_path, monkeypatch):
    library("pyarrow")
    TABLE.to_parquet(tmp_path / "fit.parquet")
    assert_array_equal(read(tmp_path / "fit.parquet").draws, X)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(pb.InputError, match="run pip install pyarrow"):
        read(tmp_path / "fit.parquet")


@pytest.mark.parametrize("order", [None, ["b_dim_1", "draw", "b_dim_0", "chain"]])
def test_xarrays_table_is_read_as_its_dataset(tmp_path, order):
    frame = POSTERIOR.to_dataframe(order)
    frame.to_csv(tmp_path / "fit.csv")
    for stored in map(read, (frame, tmp_path / "fit.csv")):
        assert spelled(stored)[:3] == ["s", "b[0,0]", "b[0,1]"]
        assert_array_equal(stored.draws, X)


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zip"])
def test_compressed_tables_whole_and_cut_short(tmp_path, suffix):
    path = tmp_path / f"fit.csv.{suffix}"
    TABLE.to_csv(path, index=False)
    assert_array_equal(read(path).draws, X)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(pb.InputError, match=f"cut short, or not a {suffix} file"):
        read(path)


def test_npz_with_names_and_without(tmp_path):
    np.savez_compressed(tmp_path / "named.npz", s=X[..., 0], b=X[..., 1:])
    np.savez(tmp_path / "bare.npz", X)
    named, bare = read(tmp_path / "named.npz"), read(tmp_path / "bare.npz")
    assert spelled(named)[:2] == ["s", "b[0]"]
    assert not any(spelled(bare))
    assert_array_equal([named.draws, bare.draws], [X, X])


def test_rs_names_and_grouped_thousands(tmp_path):
    path = tmp_path / "fit.csv"
    path.write_text('b.1.,w.1..2.,sigma.y\n"1,931.96",2.5,3.5\n4.5,5.5,6.5\n')
    stored = read(path)
    assert spelled(stored) == ["b[1]", "w[1,2]", "sigma.y"]
    assert_array_equal(stored.draws[0, :, 0], [1931.96, 4.5])
    path.write_text('a,b\n4.5,5.5\n"1,931",2.5\n')
    with pytest.raises(pb.InputError, match=r'row 3: .* column a holds "1,931"'):
        read(path)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("fit.npz", b"mu\n1\n", "not a whole .npz file"),
        ("fit.parquet", b"mu\n1\n", "Parquet file"),
        ("fit.zarr", b"mu\n1\n", "Zarr store"),
        ("fit.h5", b"mu\n1\n", "not a netCDF-4 file"),
        ("fit.pkl", b"", "save the draws as netCDF"),
        ("fit.nc.gz", gzip.compress(b""), "unpack it first"),
        ("fit.csv.gz", bz2.compress(b"mu\n1\n"), "Not a gzipped file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_not_what_its_name_says(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(pb.InputError, match=message):
        read(tmp_path / name)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("validate fit.nc", "fit.nc is no game or model. If it holds draws, run diagnose"),
        ("calibrate fit.nc", "is no game or model"),
        ("sample pricing fit.nc", "is no table"),
        ("validate model.stan fit.nc", "is no Stan data"),
        ("experiment fit.nc", "is no TOML file"),
        ("judge model.stan fit.nc", "a model or game, where draws are expected"),
    ],
)
def test_a_file_in_the_wrong_place_gets_one_line_that_fits(cli, tmp_path, words, message):
    POSTERIOR.to_netcdf(tmp_path / "fit.nc", engine="h5netcdf")
    (tmp_path / "model.stan").write_text("parameters { real mu; }")
    done = cli(*words.split())
    assert (done.status, done.err.count("\n")) == (2, 1)
    assert message in done.err
