"""`validate` and `calibrate` on a user's own PyMC model."""

import json
from importlib.util import find_spec

import numpy as np
import pymc as pm
import pytest

import pmbayes as pb
from pmbayes.base.compat import arviz
from pmbayes.checking.reference import retry
from tests.support import POSTERIORDB, Z, published, rng

pytestmark = pytest.mark.thorough

Y = np.array([[0.3, -1.2, 2.5], [1.0, 4.0, -3.0]])
COUNTS = np.array([1, 0, 2])


@pytest.fixture(scope="module")
def report():
    """A conjugate model with a labelled matrix, a transformed scalar and a Deterministic."""
    with pm.Model(coords={"site": ["north", "south"], "year": [2021, 2020, 2019]}) as model:
        w = pm.Normal("w", dims=("site", "year"))
        rate = pm.Gamma("rate", 2, 1)
        pm.Deterministic("wait", 1 / rate)
        pm.Normal("y", w, observed=pm.Data("seen", Y), dims=("site", "year"))
        pm.Poisson("n", rate, observed=COUNTS)

    def right(model, draws, rng):
        return {"w": rng.normal(Y / 2, 0.5**0.5, (draws, 2, 3)), "rate": rng.gamma(5, 1 / 4, draws)}

    def flat(model, draws, rng):
        found = right(model, draws, rng)
        return np.column_stack([found["w"].reshape(draws, -1), found["rate"]])

    def shifted(model, draws, rng):
        found = right(model, draws, rng)
        found["w"][:, 1, 2] += 0.2
        return found

    def negative(model, draws, rng):
        return right(model, draws, rng) | {"rate": rng.normal(1.25, 0.56, draws)}

    def partial(model, draws, rng):
        return {"w": right(model, draws, rng)["w"]}

    return pb.validate(model, [right, flat, shifted, negative, partial, "laplace", "advi"], seed=1)


@pytest.mark.parametrize(
    ("name", "verdict", "reason"),
    [
        ("right", "match", "No discrepancy"),
        ("flat", "match", "No discrepancy"),
        ("shifted", "differs", "the mean of w[south,2019] is 0.2"),
        ("negative", "differs", "outside the model's support"),
        ("partial", "inconclusive", "add: --var w"),
        ("laplace", "differs", "the mean of rate is 0.2"),
        ("advi", "differs", " of rate "),
    ],
)
def test_verdicts_name_the_variables_as_the_user_does(report, name, verdict, reason):
    assert report.reference.healthy
    assert report.samplers[name].verdict == verdict and reason in report.samplers[name].reason


def test_the_fits_are_the_known_ones(report):
    """log(rate) is N(log(5/4), 1/5) by Laplace, and N(log(5/4) − 1/10, 1/5) by ADVI."""
    for name, centre, noise in (("laplace", 0, 0), ("advi", -0.1, 0.005)):
        found = report.samplers[name]
        logs, error = np.log(found.p[..., 6]), np.hypot((0.2 / 20_000) ** 0.5, noise)
        assert logs.mean() == pytest.approx(np.log(1.25) + centre, abs=Z * error)
        assert logs.std() == pytest.approx(0.2**0.5, abs=Z * error)
        assert found.approximation and not found.exact and found.importance_ess > 10_000
        assert found.p[..., 7] == pytest.approx(1 / found.p[..., 6])


def test_what_is_saved_is_at_home_in_arviz_and_serves_again(report, tmp_path):
    pm.set_data({"seen": 0 * Y}, model=report.posterior)  # as for a prediction
    report.save(tmp_path)
    assert not report.posterior["seen"].get_value().any()
    pm.set_data({"seen": Y}, model=report.posterior)
    saved = arviz().from_netcdf(tmp_path / "reference.nc")
    assert list(saved.posterior["w"]["year"].values) == [2021, 2020, 2019]
    assert saved.posterior_predictive["y"].shape[2:] == saved.observed_data["y"].shape == (2, 3)
    terms = saved.log_likelihood["observations"].values[..., :6]
    residuals = saved.posterior["w"].sel(draw=saved.log_likelihood["draw"]).values - Y
    residuals = residuals.reshape(terms.shape)
    assert terms == pytest.approx(-(residuals**2) / 2 - np.log(2 * np.pi) / 2)
    assert "elpd" in str(arviz().loo(saved))
    files = {"right": tmp_path / report.samplers["right"].file}
    options = {"draws_from": files, "reference": tmp_path / "reference.nc", "seed": 1}
    assert pb.validate(report.posterior, **options).samplers["right"].verdict == "match"


def test_a_reference_is_refused_once_the_model_changes(report):
    other = pm.observe(report.posterior, {"rate": 1.0})
    with pytest.raises(pb.InputError, match="another posterior"):
        pb.validate(other, ["laplace"], reference=report.reference)


@pytest.mark.slow
@pytest.mark.longest
def test_fullrank_advi_and_smc_see_a_correlation_that_mean_field_misses():
    with pm.Model() as model:
        x = pm.Normal("x", shape=2)
        pm.Normal("y", x.sum(), 0.5, observed=[1.0])
    found = pb.validate(model, ["advi", "fullrank-advi", "laplace", "smc"], draws=2000, seed=1)
    advi, *others = found.samplers.values()
    assert advi.reason.startswith("Too narrow") and advi.within_tolerance is False
    assert all(one.within_tolerance for one in others)
    assert found.exit_status == 0


@pytest.mark.slow
@pytest.mark.longest
def test_a_discrete_variable():
    with pm.Model() as model:
        pm.Normal("x", pm.Bernoulli("z", 0.3))

    def mixture(chance):
        def sampler(model, draws, rng):
            z = 1 * (rng.random(draws) < chance)
            return {"z": z, "x": rng.normal(z)}

        return sampler

    samplers = {"right": mixture(0.3), "wrong": mixture(0.35), "advi": "advi"}
    right, wrong, advi = pb.validate(model, samplers, seed=1).samplers.values()
    assert (right.verdict, wrong.verdict, advi.verdict) == ("match", "differs", "inconclusive")
    assert "z is true in" in wrong.reason and "the discrete variable z" in advi.reason


@pytest.mark.slow
def test_a_funnel_is_inconclusive_with_the_reason(monkeypatch):
    monkeypatch.setattr(retry, "_ATTEMPTS", 1)  # the search for health has a test of its own
    with pm.Model() as model:
        pm.Normal("x", 0, pm.HalfNormal("scale"), shape=4)

    def right(model, draws, rng):
        scale = np.abs(rng.normal(size=draws))
        return {"scale": scale, "x": rng.normal(0, scale[:, None], (draws, 4))}

    found = pb.validate(model, [right], seed=1)
    assert (found.samplers["right"].verdict, found.exit_status) == ("inconclusive", 3)
    assert "divergent transitions" in found.samplers["right"].reason


@pytest.mark.slow
def test_kidiq():
    draws, data = published("kidiq"), json.loads((POSTERIORDB / "kidiq/data.json").read_text())
    with pm.Model() as model:
        beta, sigma = pm.Flat("beta", shape=2), pm.HalfCauchy("sigma", 2.5)
        pm.Normal("score", beta[0] + beta[1] * data["mom_iq"], sigma, observed=data["kid_score"])
    found = pb.validate(model, ["advi"], draws_from={"published": draws}, seed=1).samplers
    assert (found["advi"].verdict, found["published"].verdict) == ("differs", "match")


@pytest.mark.slow
def test_calibration_on_a_model():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), observed=rng().normal(size=3))

    def conjugate(sd):
        return lambda model, draws, rng: {
            "mu": rng.normal(model["y_observed"].get_value().sum() / 4, sd, draws)
        }

    samplers = {"right": conjugate(0.5), "narrow": conjugate(0.3), "laplace": "laplace"}
    found = pb.calibrate(model, samplers, simulations=300, tolerance=0.35, seed=1).samplers
    assert [one.verdict for one in found.values()] == ["match", "differs", "match"]


BAD = """import numpy as np
import pymc as pm

def typo():
    with pm.Model():
        pm.Nromal("x")

def nothing():
    pass

def misfit():
    with pm.Model() as model:
        pm.Poisson("n", pm.Exponential("rate", 1), observed=[-1])
    return model

def huge():
    with pm.Model() as model:
        pm.Normal("x", shape=2001)
    return model

def batches():
    with pm.Model() as model:
        some = pm.Minibatch(np.ones(9), batch_size=3)
        pm.Normal("y", pm.Normal("x"), observed=some, total_size=9)
    return model

def improper():
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("x"), observed=1.0)
    return model
"""


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("validate m.py:typo", "has no attribute 'Nromal' (m.py, line 6)"),
        ("validate m.py:nothing", "must return a pm.Model"),
        ("validate m.py:misfit", "the log density of n is -inf"),
        ("validate m.py:batches", "no fixed density"),
        ("validate m.py:huge", "over the limit of 2,000"),
        ("validate m.py:improper --sampler tspm", "Choose from: advi, fullrank-advi"),
        ("validate m.py:improper data.json", "only a Stan program"),
        ("validate m.py:improper --reference exact", "a game, a hard problem or a Density"),
        ("calibrate m.py:improper", "the prior cannot be simulated"),
    ],
)
def test_bad_models_get_one_line(cli, tmp_path, command, message):
    (tmp_path / "m.py").write_text(BAD)
    done = cli(*command.split())
    assert done.status == 2 and message in done.err and done.err.count("\n") == 1


def test_the_traceback_on_request(cli, tmp_path):
    (tmp_path / "m.py").write_text(BAD)
    assert 'pm.Nromal("x")' in cli("validate", "m.py:typo", "--traceback").err


def test_pathfinder_runs_if_pymc_extras_is_installed_and_else_says_how():
    with pm.Model() as model:
        pm.Deterministic("twice", 2 * pm.Normal("x", 3, 1))
    exact = {"x": rng().normal(3, 1, (4, 5000))}
    options = {"reference": exact, "draws": 500, "chains": 1, "seed": 1}
    (fit,) = pb.validate(model, ["pathfinder"], **options).samplers.values()
    if find_spec("pymc_extras"):
        assert fit.approximation and abs(fit.mean[0] - 3) < Z / 500**0.5
    else:
        assert fit.verdict == "inconclusive" and '".[pathfinder]"' in fit.reason
