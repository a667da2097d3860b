"""A name alone never makes a column bookkeeping, and unclear axes are settled or refused."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray
from numpy.testing import assert_allclose, assert_array_equal

import pmbayes as pb
from pmbayes.io.draws import read
from tests.support import rng

SHAPE = (4, 250)
CHAIN, DRAW = np.indices(SHAPE)
MU, NOISE = rng().normal(size=(2, *SHAPE))
UNEVEN = np.exp(NOISE)
MEANS = np.r_[0.5, -0.5, 0]


def table(**columns):
    every = {"chain": CHAIN, "mu": MU} | columns
    return pd.DataFrame({name: np.ravel(values) for name, values in every.items()})


def forms(name, values):
    """As a wide table, a long one, a dict and a dataset."""
    wide = table(**{name: values})
    long = wide.assign(**{".draw": DRAW.ravel()}).melt(["chain", ".draw"])
    arrays = {"mu": MU, name: values}
    dataset = xarray.Dataset({key: (("chains", "draws"), x) for key, x in arrays.items()})
    return wide, long, arrays, dataset


def verdict(reference, draws, **options):
    return pb.judge(reference, {"ours": draws}, seed=1, **options).samplers["ours"].verdict


def vectors(seed, means):
    return {"beta": rng(seed).normal(size=(4000, 3)) + means}


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("draw", UNEVEN),
        ("draw", (NOISE > 0).astype(int)),
        ("iter", rng().poisson(500, SHAPE)),
        ("Iteration", rng().integers(10**6, size=SHAPE)),
        ("tune", UNEVEN),
        ("warmup", rng().poisson(3, SHAPE)),
        ("diverging", UNEVEN),
        ("weight", NOISE),
        ("energy", UNEVEN),
    ],
)
def test_values_that_are_no_bookkeeping_make_a_variable(name, values):
    for source in forms(name, values):
        stored = read(source)
        assert [column.header for column in stored.columns] == ["mu", name]
        assert_array_equal(stored.draws, np.stack([MU, values], axis=-1))


def test_a_variable_named_chain_keeps_its_place():
    for source in (table(chain=UNEVEN), {"chain": UNEVEN, "mu": MU}):
        assert_array_equal(read(source).draws.reshape(-1, 2), table(chain=UNEVEN))


@pytest.mark.parametrize("order", [np.arange(1000), rng().permutation(1000)])
def test_values_bear_out_real_bookkeeping(order):
    frame = table(iter=5 * DRAW + 100, tune=DRAW < 50, weight=UNEVEN / UNEVEN.sum()).iloc[order]
    stored = read(frame)
    assert_array_equal(stored.draws[..., 0], MU[:, 50:])
    assert_allclose(np.exp(stored.stats["log_weights"]), UNEVEN[:, 50:] / UNEVEN.sum())


@pytest.mark.parametrize(
    ("name", "values"), [("weight", 70 + NOISE), ("log_weight", NOISE), ("tune", 1.0 * (NOISE > 0))]
)
def test_a_column_that_could_be_either_is_refused_with_both_ways_on(name, values):
    for source in forms(name, values):
        with pytest.raises(pb.InputError, match=f'is "{name}" a variable, or') as refusal:
            read(source)
        as_variable, as_bookkeeping = str(refusal.value).split("'")[1::2]
        assert_array_equal(read(source, rename=as_variable).draws[..., 1], values)
        assert [column.header for column in read(source, rename=as_bookkeeping).columns] == ["mu"]


@pytest.mark.parametrize(
    "counters",
    [{"draw": DRAW + 1}, {"iter": 5 * DRAW}, {".iteration": DRAW, ".draw": 250 * CHAIN + DRAW}],
)
def test_a_count_that_restarts_tells_the_chains_apart(counters):
    trace = read(table(**counters).drop(columns="chain"))
    assert_array_equal(trace.draws[..., 0], MU)
    assert "read as 4 chains" in trace.notes[0]


def test_chains_that_are_apart_are_found_without_a_column_of_chains():
    frame = table(draw=DRAW, mu=MU + 3 * (CHAIN % 2)).drop(columns="chain")
    assert pb.diagnose(frame).problems[0].variables[0] == "mu"


@pytest.mark.parametrize("order", [np.argsort(DRAW.ravel()), rng().permutation(1000)])
def test_a_count_that_repeats_in_another_way_is_refused_with_a_way_on(order):
    frame = table(draw=DRAW).drop(columns="chain").iloc[order]
    with pytest.raises(pb.InputError, match="nothing tells which chain") as refusal:
        read(frame)
    trace = read(frame, rename=str(refusal.value).split("'")[1])
    assert_array_equal(trace.draws.ravel(), frame["mu"])


def test_a_variable_named_weight_is_diagnosed():
    apart = 70 + NOISE + 30 * (CHAIN == 3)
    assert (
        pb.diagnose(table(weight=apart), rename="weight=weight").problems[0].variables[0]
        == "weight"
    )
    fit = forms("weight", apart)[-1].assign_attrs(inference_library="pymc")
    assert pb.diagnose(fit).problems[0].variables[0] == "weight"


APART = UNEVEN * 20 ** (CHAIN == 3)


@pytest.mark.parametrize(
    "columns",
    [
        {"weight": APART},
        {"weight": APART, "log_z": MU**2},
        {"weight": APART, "log_vol[1]": MU**2},
        {"weight": np.round(APART / APART.max(), 3)},
    ],
)
def test_a_widely_spread_variable_is_not_taken_for_weights(columns):
    with pytest.raises(pb.InputError, match='is "weight" a variable'):
        pb.diagnose(table(**columns))
    assert "weight" in pb.diagnose(table(**columns), rename="weight=weight").problems[0].variables


def test_a_nested_samplers_weights_are_known_by_its_falling_volume():
    trace = read(table(weight=UNEVEN, logvol=-DRAW / 50))
    assert_allclose(trace.stats["log_weights"], NOISE)


def test_the_other_side_tells_what_a_weight_is():
    assert_allclose(read(table(weight=UNEVEN), shapes={"mu": ()}).stats["log_weights"], NOISE)
    with pytest.raises(pb.InputError, match='is "weight" a variable'):
        read(table(weight=70 + NOISE), shapes={"mu": ()})
    known = {"mu": rng(2).normal(size=(4, 2000)), "weight": rng(3).normal(3, 1, size=(4, 2000))}
    assert verdict(known, table(weight=70 + NOISE)) == "differs"
    positive = known | {"weight": np.exp(known["weight"])}
    assert verdict(positive, table(weight=NOISE)) == "differs"


def test_both_ways_on_serve_the_judge():
    reference = {"mu": rng(2).normal(size=(4, 5000))}
    mu = rng(3).normal(size=(4, 5000))
    assert verdict(reference, {"mu": mu, "weight": 9 + mu}, rename="weight=weight") == "match"
    assert verdict(reference, {"mu": mu, "w": np.exp(mu)}, rename="w=weight__") == "differs"


def test_a_variable_named_draw_is_judged():
    def side(seed, mean):
        mu, draw = rng(seed).normal(size=(2, 8000))
        return pd.DataFrame({"chain": np.repeat(range(4), 2000), "mu": mu, "draw": draw + mean})

    assert verdict(side(1, 0), side(2, 2)) == "differs"


def test_unclear_axes_are_refused_with_both_ways_on(tmp_path):
    beta = vectors(1, MEANS)["beta"][:200]
    np.savez(tmp_path / "fit.npz", beta=beta)
    (tmp_path / "fit.json").write_text(json.dumps({"beta": beta.tolist()}))
    for source in ({"beta": beta}, *tmp_path.iterdir()):
        with pytest.raises(pb.InputError, match=r'200 chains of 3 draws.*x\[None\].*"draw"'):
            pb.diagnose(source)
    assert read({"beta": beta[None]}).draws.shape == (1, 200, 3)
    for numbered in ({"draw": range(3)}, {"chain": range(200), "draw": range(3)}):
        assert read({"beta": beta} | numbered).draws.shape == (200, 3, 1)
    with pytest.raises(pb.InputError, match="could be 4,000 chains"):
        verdict(vectors(1, MEANS), vectors(2, -MEANS))


def test_the_arrays_themselves_may_settle_their_axes():
    beta = vectors(1, MEANS)["beta"]
    assert read({"beta": beta, "gamma": beta[:, :2]}).draws.shape == (1, 4000, 5)
    assert read({"beta": beta, "lp__": beta}).draws.shape == (4000, 3, 1)


@pytest.mark.parametrize(("sign", "expected"), [(1, "match"), (-1, "differs")])
def test_either_side_settles_the_others_axes(sign, expected):
    clear = {"beta": rng(3).normal(size=(4, 5000, 3)) + sign * MEANS}
    assert verdict(clear, vectors(1, MEANS)) == expected
    assert verdict(vectors(1, MEANS), clear) == expected


def test_a_model_settles_the_axes():
    many = rng().normal(size=(200, 3))
    assert read({"b": many}, shapes={"beta": (3,)}, rename="b=beta").draws.shape == (1, 200, 3)
    assert read({"beta": many}, shapes={"beta": ()}).draws.shape == (200, 3, 1)


@pytest.mark.parametrize(
    ("shape", "width", "expected"),
    [((4, 250), 1, (4, 250, 1)), ((200, 2, 3), 6, (1, 200, 6)), ((200, 2, 3), 3, (200, 2, 3))],
)
def test_a_bare_arrays_axes_are_settled_or_refused(tmp_path, shape, width, expected):
    np.save(tmp_path / "fit.npy", rng().normal(size=shape))
    assert read(tmp_path / "fit.npy", widths=[width]).draws.shape == expected
    with pytest.raises(pb.InputError, match=r"could be .*For chains"):
        read(tmp_path / "fit.npy")
