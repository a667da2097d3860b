"""The user's own reference, and exchangeable labels."""

import re
from functools import partial

import numpy as np
import pandas
import pymc as pm
import pytest
from scipy import signal, stats

import pmbayes as pb
from tests.support import rng

pytestmark = pytest.mark.thorough

EFFECTS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])  # Rubin (1981)
ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])


def funnel():
    with pm.Model() as model:
        pm.Normal("x", 0, pm.math.exp(pm.Normal("scale", 0, 3) / 2), shape=9)
    return model


def funnel_draws(model, draws, rng):
    scale = rng.normal(0, 3, draws)
    return {"scale": scale, "x": rng.normal(0, np.exp(scale[:, None] / 2), (draws, 9))}


def schools(centred=True):
    with pm.Model() as model:
        mu, scale = pm.Normal("mu", 0, 5), pm.HalfCauchy("scale", 5)
        if centred:
            theta = pm.Normal("theta", mu, scale, shape=8)
        else:
            theta = pm.Deterministic("theta", mu + scale * pm.Normal("z", shape=8))
        pm.Normal("y", theta, ERRORS, observed=EFFECTS)
    return model


def schools_draws(model, draws, rng):
    """Given the scale, all else is normal, so one grid draws it."""
    edges = np.linspace(0, 150, 60_001)
    grid = (edges[1:] + edges[:-1]) / 2
    spreads = ERRORS**2 + grid[:, None] ** 2
    precision, pull = 1 / 25 + (1 / spreads).sum(1), (EFFECTS / spreads).sum(1)
    fit = pull**2 / precision - np.log(precision) - (np.log(spreads) + EFFECTS**2 / spreads).sum(1)
    mass = np.append(0, np.exp(fit / 2) / (25 + grid**2)).cumsum()
    scale = np.interp(rng.random(draws), mass / mass[-1], edges)
    spreads = ERRORS**2 + scale[:, None] ** 2
    precision = 1 / 25 + (1 / spreads).sum(1)
    mu = rng.normal((EFFECTS / spreads).sum(1) / precision, precision**-0.5)
    shrunk = scale[:, None] ** 2 / spreads
    theta = rng.normal(shrunk * EFFECTS + (1 - shrunk) * mu[:, None], shrunk**0.5 * ERRORS)
    return {"mu": mu, "scale": scale, "theta": theta}


def without_the_neck(sampler):
    def draw(model, draws, rng):
        more = sampler(model, 2 * draws, rng)
        kept = more["scale"] > np.quantile(more["scale"], 0.03)
        return {name: values[kept][:draws] for name, values in more.items()}

    return draw


@pytest.mark.parametrize(
    ("build", "exact", "reference"),
    [
        (funnel, funnel_draws, funnel_draws),
        pytest.param(schools, schools_draws, schools_draws, marks=pytest.mark.slow),
        pytest.param(schools, schools_draws, lambda: schools(False), marks=pytest.mark.slow),
    ],
    ids=["funnel", "schools", "non-centred"],
)
def test_where_nuts_fails(build, exact, reference):
    samplers = {"same": exact, "right": partial(exact), "no neck": without_the_neck(exact)}
    report = pb.validate(build, samplers, reference=reference, seed=1)
    same, right, wrong = report.samplers.values()
    assert (right.verdict, wrong.verdict) == ("match", "differs")
    assert "Your own reference" in str(report)
    assert same.verdict == ("inconclusive" if reference is exact else "match")
    assert ("drew the reference too" in same.reason) == (reference is exact)


@pytest.fixture(scope="module")
def gamma():
    with pm.Model() as model:
        pm.Deterministic("twice", 2 * pm.Gamma("x", 3, 1))
    return model


def gamma_draws(*shape, seed=1):
    return rng(seed).gamma(3, size=shape)


@pytest.mark.parametrize(
    "reference",
    [
        stats.gamma(3),
        gamma_draws(20_000),
        {"x": gamma_draws(20_000)},
        {"x": gamma_draws(2, 10_000)},
        {"x": gamma_draws(4096, 5)},
        pandas.DataFrame({"x": gamma_draws(20_000)}),
    ],
    ids=["SciPy", "flat array", "one chain", "two chains", "4,096 chains", "DataFrame"],
)
def test_each_form(gamma, reference):
    draws = {
        "right": {"x": gamma_draws(4096, 4, seed=2)},
        "wrong": {"x": gamma_draws(4, 5000) * 1.1},
    }
    report = pb.validate(gamma, draws_from=draws, reference=reference, seed=1)
    assert [one.verdict for one in report.samplers.values()] == ["match", "differs"]


def test_on_the_command_line_and_saved_for_later(cli, tmp_path):
    (tmp_path / "m.py").write_text(
        "import pymc as pm\n"
        "def build():\n    with pm.Model() as model:\n"
        "        pm.Gamma('x', 3, 1)\n    return model\n"
        "def exact(model, draws, rng):\n    return {'x': rng.gamma(3, size=draws)}\n"
        "def summed(model, n, rng):\n    return {'x': rng.exponential(size=(3, n)).sum(0)}\n"
    )
    for chain in range(2):
        pandas.DataFrame({"x": gamma_draws(4000, seed=chain)}).to_csv(f"c{chain}.csv", index=False)
    for reference in ("m.py:exact", "c*.csv", "pmbayes-report/reference.nc"):
        done = cli("validate", "m.py:build", "--sampler=m.py:summed", "--reference", reference)
        assert done.status == 0 and "Your own reference, " in done.out


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        (stats.norm(3, 2), "does not fit the model"),
        ({"twice": gamma_draws(4000)}, "lacks x"),
        ({"x": gamma_draws(4000), "weight": gamma_draws(4000)}, "weighted draws"),
        (lambda model, draws, rng: 1 / 0, "ZeroDivisionError"),
        ("nuts", "unknown reference"),
    ],
    ids=range(5),
)
def test_what_cannot_serve_is_refused(gamma, reference, message):
    with pytest.raises(pb.InputError, match=message):
        pb.validate(gamma, draws_from={"x": gamma_draws(4, 100)}, reference=reference)


def chains(count, length, seed=1):
    """Stationary, with autocorrelation 0.5."""
    noise = rng(seed).normal(size=(count, length + 20, 3))
    return signal.lfilter([0.75**0.5], [1, -0.5], noise, axis=1)[:, 20:]


@pytest.mark.parametrize(("count", "length"), [(1, 8000), (16, 500), (64, 125), (4096, 12)])
def test_short_chains_are_healthy_unless_they_sit_apart_or_drift(count, length):
    def problems(p):
        return pb.judge({"b": p}, {"b": chains(4, 100)}, seed=1).reference.problems

    sound = chains(count, length)
    assert problems(sound) == []
    drifting, apart = sound.copy(), sound.copy()
    drifting[..., 1] += np.linspace(0, 1, length)
    apart[: -(-count // 20), : length // (1 + (count == 1)), 2] += 6
    assert "in b[1]" in problems(drifting)[0] and "in b[2]" in problems(apart)[0]


def test_an_unhealthy_reference_says_where_it_diverges_and_what_to_do():
    draws = pandas.DataFrame(rng().normal(size=(8000, 3)), columns=["a", "tau", "b"])
    report = pb.judge(draws.assign(divergent__=1 * (draws["tau"] < -2.5)), draws[::-1], seed=1)
    reason = report.samplers["draws"].reason
    assert re.search(r"mostly where tau is low \(its median [^)]*\)\. Reparametrise", reason)
    assert "--reference" not in reason  # which `judge` lacks


def components(seed, order=(0, 1, 2)):
    random = rng(seed)
    mu, sigma = (
        random.normal([-5, 0, 5], 0.3, (4, 2000, 3)),
        random.gamma([20, 40, 9], size=(4, 2000, 3)),
    )
    return {"mu": mu[..., order], "sigma": sigma[..., order]}


def test_exchanged_labels_get_a_hint_and_match_once_sorted():
    reference, swapped = components(1), components(2, [1, 0, 2])
    reason = pb.judge(reference, swapped, seed=1).samplers["draws"].reason
    assert "mu[0] and mu[1] are exchanged" in reason and "--sort mu,sigma" in reason
    shifted = components(2) | {"mu": components(2)["mu"] + [3, 0, 0]}
    assert "exchanged" not in pb.judge(reference, shifted, seed=1).samplers["draws"].reason
    half_swapped = swapped | {"sigma": components(2)["sigma"]}
    sorted_ = pb.judge(reference, {"all": swapped, "mu": half_swapped}, sort="mu,sigma", seed=1)
    assert [one.verdict for one in sorted_.samplers.values()] == ["match", "differs"]


def test_sorting_comes_before_health():
    mixed = {
        name: np.concatenate([components(1)[name], values])
        for name, values in components(3, [2, 1, 0]).items()
    }
    plain, sorted_ = (
        pb.judge(mixed, components(2), sort=sort, seed=1) for sort in ((), ["mu", "sigma"])
    )
    assert not plain.reference.healthy and "--sort" in plain.reference.remedy
    assert sorted_.samplers["draws"].verdict == "match"


@pytest.mark.parametrize(
    ("sort", "message"),
    [
        ("mu", "density changes"),
        ("mu,w,odd", "density changes"),
        ("one", "no components"),
        ("m", "unknown"),
    ],
)
def test_a_sort_that_changes_the_density_is_refused(sort, message):
    with pm.Model() as model:
        mu, w = pm.Normal("mu", shape=2), pm.Dirichlet("w", [1, 1])
        pm.Normal("odd", [0, 1])
        pm.NormalMixture("y", w, mu, pm.HalfNormal("one"), observed=[0.1, 2.0])
    with pytest.raises(pb.InputError, match=message):
        pb.validate(model, ["laplace"], sort=sort)
