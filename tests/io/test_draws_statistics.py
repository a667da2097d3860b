"""What samplers record about each draw."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

from pmbayes.io.draws import read

MU = np.random.default_rng(0).normal(size=(2, 3))
DEPTH = np.array([[3, 5, 4], [5, 2, 3]])
LEAD = ("chain", "draw")


@pytest.mark.parametrize("setting", ["    max_depth = 5 (Default)", "max_treedepth=5"])
def test_stans_header_says_which_trees_were_cut_short(tmp_path, setting):
    paths = [tmp_path / "1.csv", tmp_path / "2.csv"]
    for path, depths, values in zip(paths, DEPTH, MU, strict=True):
        rows = "".join(f"0,{depth},{mu}\n" for depth, mu in zip(depths, values, strict=True))
        path.write_text(f"# {setting}\nlp__,treedepth__,mu\n0,5,9\n# Adaptation terminated\n{rows}")
    stored = read(paths)
    assert_array_equal(stored.stats["depth"], DEPTH)
    assert_array_equal(stored.stats["at_max_depth"], DEPTH == 5, strict=True)


@pytest.mark.parametrize(
    ("depth", "flag"),
    [
        ("tree_depth", "reached_max_treedepth"),
        ("depth", "maxdepth_reached"),
        ("tree_depth", "reached_max_tree_depth"),
    ],
)
def test_sample_stats_give_the_depth_under_each_samplers_name(depth, flag):
    stats = xr.Dataset({depth: (LEAD, DEPTH), flag: (LEAD, DEPTH == 5)})
    posterior = xr.Dataset({"depth": (LEAD, MU)})
    stored = read(xr.DataTree.from_dict({"posterior": posterior, "sample_stats": stats}))
    assert_array_equal(stored.draws[..., 0], MU)
    assert_array_equal(stored.stats["depth"], DEPTH)
    assert_array_equal(stored.stats["at_max_depth"], DEPTH == 5, strict=True)


def test_turings_statistics_are_not_variables_unless_the_model_has_them():
    frame = pd.DataFrame({"iteration": [1, 2, 3] * 2, "chain": [1] * 3 + [2] * 3, "mu": MU.ravel()})
    frame = frame.assign(lp=-1.0, step_size=0.4, tree_depth=DEPTH.ravel())
    frame = frame.assign(numerical_error=MU.ravel() > 0, hamiltonian_energy=MU.ravel() ** 2)
    stored = read(frame)
    assert [column.header for column in stored.columns] == ["mu"]
    assert_array_equal(stored.stats["depth"], DEPTH)
    assert_array_equal(stored.stats["diverging"], MU > 0)
    assert_array_equal(stored.stats["energy"], MU**2)
    assert stored.stats.get("at_max_depth") is None
    assert "lp, step_size, tree_depth" in stored.notes[0]
    assert read(frame, names=["step_size"]).columns[-1].header == "step_size"


def test_names_that_turing_uses_are_variables_in_other_tables():
    frame = pd.DataFrame({"lp": MU[0], "step_size": MU[1], "tree_depth": DEPTH[0]})
    assert [column.header for column in read(frame).columns] == list(frame)
