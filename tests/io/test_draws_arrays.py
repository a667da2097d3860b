import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
import xarray
from numpy.testing import assert_allclose, assert_array_equal

from pmbayes.base import limits
from pmbayes.base.errors import InputError
from pmbayes.io.draws import Column, read

X = np.random.default_rng(2).normal(size=(2, 6, 5))
MU, B = X[..., 0], X[..., 1:].reshape(2, 6, 2, 2)
LEAD = ("chain", "draw")
POSTERIOR = xarray.Dataset(
    {"mu": (LEAD, MU), "b": ((*LEAD, "row", "col"), B), "mu_log__": (LEAD, MU)},
    {"row": ["z", "a"], "col": [30.0, 0.5]},
)


def test_bare_arrays(tmp_path):
    np.save(tmp_path / "draws.npy", X)
    for source in (X, X.tolist(), tmp_path / "draws.npy", [X[0], np.vstack([X[1], X[1, :1]])]):
        stored = read(source, wanted=lambda variable: False)
        assert_array_equal(stored.draws, X)
        assert stored.columns == (Column("", ""),) * 5
    assert_array_equal(read(X[0]).draws, X[:1])


def test_dicts():
    flat = {"mu": MU.ravel(), "b": B.reshape(12, 2, 2)}
    ragged = {"mu": [MU[0], [*MU[1], 9]], "b": [B[0], [*B[1], B[0, 0]]]}
    for source in ({"mu": MU, "b": B}, {**flat, "chain": np.repeat(["a", "b"], 6)}, ragged):
        stored = read(source)
        assert_array_equal(stored.draws, X)
        assert stored.columns[2] == Column("b[0, 1]", "b", ("0", "1"), dotted=True)
    assert_array_equal(read(flat).draws, X.reshape(1, 12, 5))


def test_only_a_scalar_is_an_importance_weight():
    stored = read({"weights": X, "LogWt": MU})
    assert_array_equal(stored.draws, X)
    assert_array_equal(stored.stats["log_weights"], MU)
    assert read({"weight": MU}, names=["weight"]).stats.get("log_weights") is None


def test_labelled_data(tmp_path):
    stats = xarray.Dataset(
        {"diverging": (LEAD, MU > 1), "energy": (LEAD, MU), "weights": (LEAD, np.exp(MU))}
    )
    posterior = POSTERIOR.assign(word=(LEAD, MU.astype(str))).transpose("row", "draw", ...)
    groups = {"posterior": posterior, "sample_stats": stats, "warmup_posterior": POSTERIOR * 9}
    tree = xarray.DataTree.from_dict(groups)
    tree.to_netcdf(tmp_path / "draws.nc", engine="h5netcdf")
    import arviz

    for source in (tree, tmp_path / "draws.nc", arviz.from_netcdf(tmp_path / "draws.nc")):
        stored = read(source)
        assert_array_equal(stored.draws, X)
        assert stored.columns[2] == Column("b[z, 0.5]", "b", ("z", "0.5"), ("row", "col"))
        assert_array_equal(stored.stats["diverging"], MU > 1)
        assert_array_equal(stored.stats["energy"], MU)
        assert_allclose(stored.stats["log_weights"], MU)
        assert stored.skipped == ("word",)


def test_datasets_without_groups(tmp_path):
    POSTERIOR.to_netcdf(tmp_path / "draws.nc", engine="h5netcdf")
    for source in (POSTERIOR, tmp_path / "draws.nc", POSTERIOR.stack(sample=("draw", "chain"))):
        assert_array_equal(read(source).draws, X)
    assert_array_equal(read(POSTERIOR.isel(chain=1)).draws, X[1:])


def test_data_arrays():
    stored = read(xarray.DataArray(X, {"k": list("edcba")}, (*LEAD, "k")).T)
    assert_array_equal(stored.draws, X)
    assert stored.columns[0] == Column("", "", ("e",), ("k",))
    assert_array_equal(read(xarray.DataArray(X)).draws, X)
    assert_array_equal(read(xarray.DataArray(X[0])).draws, X[:1])


def test_weights_in_a_file():
    path = Path(__file__).parent / "inputs" / "weighted.nc"
    with xarray.open_datatree(path, engine="h5netcdf") as tree:
        assert_array_equal(read(path).stats["log_weights"], tree.sample_stats.log_weight)


def test_json(tmp_path, monkeypatch):
    text = json.dumps([{f"b[{k + 1}]": x[:, k].tolist() for k in range(5)} for x in X])
    (tmp_path / "draws.json").write_text(text)
    with zipfile.ZipFile(tmp_path / "draws.json.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("any.json", text)
    for path in tmp_path.iterdir():
        assert_array_equal(read(path).draws, X)
        assert read(path).columns[1] == Column("b[2]", "b", ("2",))
    monkeypatch.setattr(limits, "JSON_BYTES", len(text) - 1)
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="over the limit"):
            read(path)


@pytest.mark.parametrize("blank", [np.nan, 0])
def test_padding_is_refused_but_a_blank_draw_is_not(blank):
    x = X.copy()
    x[1, -2:] = blank
    with pytest.raises(InputError, match=r"chain 2 of 2 ends in 2 rows.*cut every chain"):
        read(x)
    assert_array_equal(read(x[:, ::-1]).draws, x[:, ::-1])


def test_a_discrete_chain_may_end_in_zeros():
    assert read({"z": [[0, 1, 1], [1, 0, 0]]}).draws[..., 0].tolist() == [[0, 1, 1], [1, 0, 0]]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (np.ones(5), r"shape \(5,\) is neither"),
        (np.ones((5000, 4, 3)), r"5,000 draws of 4 chains.*swapaxes"),
        ({"b": np.ones((5000, 3))}, r"5,000 draws of 3 chains.*swapaxes"),
        ({"a": np.ones(6), "b": np.ones((2, 6))}, r'"b" has shape \(2, 6\), but "a" has \(6,\)'),
        ([[1, 2], [3]], "not equally long"),
        ([["a", "b"]], "not all numbers"),
        (np.broadcast_to(1.0, (4, 10**9, 3)), "over the limit"),
        (np.ones((0, 3)), "no draws"),
        ({}, "no draws"),
        (xarray.DataTree.from_dict({"prior": POSTERIOR}), r"no group posterior.*prior"),
        ("absent.csv", "No such file"),
    ],
    ids=lambda value: "",
)
def test_bad_sources(source, message):
    with pytest.raises(InputError, match=message):
        read(source)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.npy", b"\x93NUMPY", "not a whole .npy"),
        ("a.nc", b"CDF", "truncated"),
        ("a.npz", b"PK", "netCDF, .npy or CSV"),
        ("a.json.zip", b"PK", "not a zip"),
        ("a.json", b'[{"a": [1,', "cut short"),
        ("a.json", b"[1]", "a list of chains"),
        ("a.json", b'[{"a": [1], "b": [1, 2]}]', 'chain 1: "b" has shape'),
        ("a.csv", b"caf\xe9\n1\n", "not UTF-8"),
    ],
)
def test_bad_files(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read(tmp_path / name)
