import numpy as np
import pandas
import pytest
import xarray

import pmbayes as pb
from pmbayes.checking.reading import matched, read_for
from pmbayes.workflows.resolve import as_target
from pmbayes.workflows.sources import named_sources
from tests.support import rng

pytestmark = pytest.mark.thorough

OUTCOMES = ("low", "30", "élevé")
P = rng().dirichlet(np.ones(3), (2, 6))
FLAT = P.reshape(-1, 3)


def read_draws(source, outcomes):
    game = pb.Game(np.eye(3), np.eye(3, dtype=int), outcomes=outcomes)
    target = as_target(pb.Posterior(game))
    return matched(target, read_for(target, source), rng()).draws


def table(names, order=(0, 1, 2), **options):
    return pandas.DataFrame(FLAT[:, order], columns=names).to_csv(**{"index": False, **options})


def stan(warmup):
    rows = [f"-7.1,0.9,{','.join(map(repr, p.tolist()))}\n" for p in FLAT]
    return (
        f"# model = m\n#     num_warmup = 2\n#     save_warmup = {warmup}\n"
        "lp__,accept_stat__,p.1,p.2,p.3\n"
        + "".join(rows[-2:] if warmup == "true" else [])
        + "# Adaptation terminated\n"
        + "".join(rows)
        + "# \n#  Elapsed Time: 0.1 seconds\n"
    )


TABLES = {
    "names": table(OUTCOMES),
    "names in another order and case": table(["ÉLEVÉ", " Low", "30.0"], (2, 0, 1)),
    "p[name]": table(["p[30]", "p[low]", "p[élevé]"], (1, 0, 2)),
    "p[0]": table(["p[2]", "p[0]", "p[1]"], (2, 0, 1)),
    "p_name": table(["p_30", "p_low", "p_élevé"], (1, 0, 2)),
    "R's names": table(["X3", "X1", "X2"], (2, 0, 1)),
    "NumPy's header": "# " + table(["30", "low", "élevé"], (1, 0, 2)),
    "a title with a comma": "My draws, run 2\n" + table(OUTCOMES),
    "numbered": table([0, 1, 2]),
    "other names": table(["a", "b", "c"]),
    "a pandas index": table(None, index=True),
    "no header": table(OUTCOMES, header=False),
    "spaces": table(OUTCOMES, header=False, sep=" "),
    "decimal commas": "\ufeff" + table(OUTCOMES, sep=";", decimal=",", lineterminator="\r\n"),
    "a title and empty rows": "My draws\n\n" + table(OUTCOMES).replace("\n", "\n,,\n\n"),
    "CmdStan": stan("false"),
    "CmdStan with its warm-up": stan("true"),
}


@pytest.mark.parametrize("form", TABLES)
def test_tables(tmp_path, form):
    (tmp_path / "draws.csv").write_bytes(TABLES[form].encode())
    assert read_draws(tmp_path / "draws.csv", OUTCOMES) == pytest.approx(FLAT[None], abs=1e-15)


@pytest.mark.parametrize("outcomes", [("-1", "0", "1"), ("0.5", "1.5", "2.5"), ("#1", "#2", "#3")])
def test_a_header_of_odd_names_is_no_draw(tmp_path, outcomes):
    (tmp_path / "draws.csv").write_text(table(outcomes[::-1], (2, 1, 0)))
    assert read_draws(tmp_path / "draws.csv", outcomes) == pytest.approx(FLAT[None], abs=1e-15)


def test_chains_are_kept_apart(tmp_path):
    np.save(tmp_path / "draws.npy", P)
    frame = pandas.DataFrame(FLAT, columns=OUTCOMES).assign(chain=np.repeat([1, 2], 6))
    frame.iloc[np.arange(12).reshape(2, 6).T.ravel()].to_csv(tmp_path / "draws.csv")
    shuffled = xarray.DataArray(P, {"outcome": list(OUTCOMES)}, ("chain", "draw", "outcome"))[
        ..., ::-1
    ].T
    shuffled.to_dataset(name="p").to_netcdf(
        tmp_path / "draws.nc", group="posterior", engine="h5netcdf"
    )
    for source in (*tmp_path.iterdir(), frame, shuffled):
        assert read_draws(source, OUTCOMES) == pytest.approx(P, abs=1e-15), source


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "no draws"),
        ("a.csv", "a,b\n0.5,0.5\n", "a column for each outcome"),
        ("a.csv", table(["30", "lo", "élevé"]), "a column for each outcome"),
        ("a.csv", table(OUTCOMES) + "0.2,0.3", "row 14: only 2 of 3 cells"),
        ("a.csv", table(OUTCOMES) + "0.2,0.3,x\n", "not all numbers"),
        ("a.npy", "\x93NUMPY", "not a whole .npy"),
        ("a.nc", "CDF", "truncated"),
        ("a.csv", table(["p[30]", "p[lo]", "p[élevé]"]), "a column for each outcome"),
        ("a.csv", "low,30,élevé,weight\n0.2,0.3,0.5,-2\n", "negative"),
        ("a.npz", "PK", "netCDF, .npy or CSV"),
    ],
    ids=range(10),
)
def test_bad_files(tmp_path, name, content, message):
    (tmp_path / name).write_text(content, encoding="utf-8")
    with pytest.raises(pb.InputError, match=message):
        read_draws(tmp_path / name, OUTCOMES)


def test_a_key_is_a_samplers_name_unless_it_is_the_games_variable():
    target = as_target(pb.Posterior(pb.games.dp_easy(3)))
    assert list(named_sources({"mine": P}, target, {})) == ["mine"]
    assert list(named_sources({"p": P}, target, {})) == ["draws"]
