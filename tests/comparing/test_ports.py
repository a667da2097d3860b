"""`equivalent`, `compare` and `calibrate` across Stan and PyMC."""

import json

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

import pmbayes as pb
from pmbayes.base.compat import arviz
from pmbayes.monitoring.targets import GameTarget
from pmbayes.workflows.resolve import as_model
from tests.support import Z, needs_stan, rng

pytestmark = pytest.mark.slow

CONSTRAINED = """
data { matrix[2, 3] y; }
parameters {
  simplex[3] w;
  ordered[3] cuts;
  cholesky_factor_corr[3] L;
  real<lower=0> top;
  real<lower=0, upper=top> inner;
  real<lower=inner> above;
  matrix[2, 3] m;
}
model {
  w ~ dirichlet([2, 3, 4]');
  cuts ~ normal([-1, 0, 1]', 2);
  L ~ lkj_corr_cholesky(2);
  top ~ gamma(4, 2);
  inner ~ uniform(0, top);
  above ~ normal(0, 3) T[inner, ];
  for (i in 1:2) m[i] ~ normal(y[i], 1);
}
"""
Y = np.array([[0.3, -1.2, 2.5], [1.0, 4.0, -3.0]])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    needs_stan()
    return tmp_path_factory.mktemp("ports")


@pytest.fixture(scope="module")
def constrained(folder):
    (folder / "constrained.stan").write_text(CONSTRAINED)
    return as_model(folder / "constrained.stan", {"y": Y})


def port(bug=""):
    order = None if bug == "unordered" else pm.distributions.transforms.ordered
    with pm.Model() as model:
        pm.Dirichlet("w", [3, 2, 4] if bug == "simplex" else [2, 3, 4])
        pm.Normal("cuts", [-1, 0, 1], 2, default_transform=order, initval=[-1, 0, 1])
        pm.LKJCorr("L", n=3, eta=3 if bug == "eta" else 2)
        top = pm.Gamma("top", 4, 2)
        inner = pm.Uniform("inner", 0, top)
        pm.TruncatedNormal("above", 0, 3, lower=inner)
        if bug == "no T[]":
            pm.Potential("undone", pt.log(pt.erfc(inner / 18**0.5)))
        pm.Normal("m", Y.T.reshape(2, 3) if bug == "by column" else Y, 1)
    return model


@pytest.mark.parametrize(
    ("bug", "at_fault"),
    [
        ("", []),
        ("simplex", ["w"]),
        ("unordered", ["cuts"]),
        ("eta", ["L"]),
        ("no T[]", ["inner"]),
        ("by column", ["m"]),
    ],
)
@pytest.mark.longest
def test_each_kind_of_constraint(constrained, bug, at_fault):
    result = pb.equivalent(constrained, port(bug), seed=1)
    assert (result.verdict, result.variables) == ("differs" if bug else "match", at_fault)
    assert result.method == "log densities"


@pytest.mark.longest
def test_our_own_model_is_its_stan_twin(folder):
    from models import multinomial

    posterior = pb.load_problem("exxon-valdez")
    twin = (multinomial.__file__.replace(".py", ".stan"), GameTarget(posterior).stan_program().data)
    program, data, _ = GameTarget(posterior).tree_model()
    tree = program.model.copy()
    pm.set_data(data, model=tree)
    result = pb.equivalent(twin, tree, seed=1)
    assert (result.verdict, result.method) == ("match", "log densities")
    assert pb.equivalent(twin, multinomial.posterior_model(posterior), seed=1).verdict == "match"


MEAN = """
data { int N; vector[N] y; }
parameters { real mu; }
model { mu ~ normal(0, 2); y ~ normal(mu, 1); }
generated quantities { vector[N] log_lik; for (n in 1:N) log_lik[n] = normal_lpdf(y[n] | mu, 1); }
"""
SEEN = rng().normal(1, 1, 25)
PYTHON = f"""
import numpy as np
import pymc as pm

def build(sd=1, y=np.array({SEEN.tolist()})):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 2), sd, observed=y)
    return model

def wide():
    return build(sd=3)

def other():
    return build(y=np.arange(25.0))

def simulate(data, rng, sd=1):
    mu = rng.normal(0, 2)
    return dict(mu=mu), dict(y=rng.normal(mu, sd, data["N"]))

def noisier(data, rng):
    return simulate(data, rng, sd=2)
"""


@pytest.fixture
def files(folder, tmp_path):
    (tmp_path / "mean.stan").write_text(MEAN)
    (tmp_path / "data.json").write_text(json.dumps({"N": len(SEEN), "y": SEEN.tolist()}))
    (tmp_path / "m.py").write_text(PYTHON)


def left_out(sd):
    """Each observation's log density given the others, in closed form."""
    variance = 1 / (1 / 4 + (len(SEEN) - 1) / sd**2)
    mean = variance * (SEEN.sum() - SEEN) / sd**2
    return stats.norm.logpdf(SEEN, mean, (variance + sd**2) ** 0.5).sum()


# Each draw's log-likelihood has a variance of about 1/2, and at least 2,000 draws' worth is kept.
ELPD_ERROR = 0.03


def test_compare_ranks_a_program_and_a_model_by_their_known_elpd(cli, files):
    done = cli("compare", "mean.stan", "data.json", "m.py:wide", "--json")
    stan, pymc = done.json["models"].values()
    assert (done.status, stan["rank"], pymc["rank"]) == (0, 0, 1)
    assert [stan["elpd"], pymc["elpd"]] == pytest.approx(
        [left_out(1), left_out(3)], abs=Z * ELPD_ERROR
    )
    done = cli("compare", "mean.stan", "data.json", "m.py:other")
    assert done.status == 2 and "do not have the same observations" in done.err


def test_saved_draws_of_a_program_serve_arvizs_loo(cli, files):
    assert cli("validate", "mean.stan", "data.json", "--sampler", "laplace").status == 0
    loo = arviz().loo(arviz().from_netcdf("pmbayes-report/reference.nc"))
    assert loo.elpd == pytest.approx(left_out(1), abs=Z * ELPD_ERROR)


def test_calibrate_tests_a_program_against_its_simulator(cli, files):
    words = ["calibrate", "mean.stan", "data.json", "--simulations=120", "--tolerance=0.6"]
    for simulator, status, verdict in (("simulate", 0, "match"), ("noisier", 1, "differs")):
        done = cli(*words, f"--simulator=m.py:{simulator}", "--json")
        assert (done.status, done.json["samplers"]["stan"]["verdict"]) == (status, verdict)
    for flags, message in (([], "add --simulator"), (["--simulator=m.py:wide"], "m.py:wide")):
        done = cli(*words, *flags)
        assert done.status == 2 and message in done.err


def test_a_program_with_every_constraint_as_a_flat_density(constrained):
    density = pb.density(constrained)
    x = rng().uniform(-1, 1, (3, density.dim))
    draws = density.constrain(x)
    assert density.dim == 17 and draws["L"].shape == (3, 3, 3)
    assert draws["top"] == pytest.approx(np.exp(x[:, 8]), rel=1e-14)
    assert density.unconstrain(draws) == pytest.approx(x, abs=1e-10)
    assert density.unconstrain(density.constrain(x[0])) == pytest.approx(x[0], abs=1e-10)
    slopes = density.logp_and_grad(x)[1][:, -6:].reshape(3, 3, 2).swapaxes(1, 2)  # by column
    assert slopes == pytest.approx(Y - draws["m"])


def test_a_folder_is_judged_against_its_published_draws(cli, files, tmp_path):
    variance = 1 / (1 / 4 + len(SEEN))
    mu = rng().normal(variance * SEEN.sum() + 0.1, variance**0.5, (4, 2000))  # half an sd off
    (tmp_path / "mean.stan").rename(tmp_path / "model.stan")
    (tmp_path / "draws.json").write_text(json.dumps([{"mu": x.tolist()} for x in mu]))
    (cell,) = pb.suite([tmp_path], ["nuts"], draws=1000, jobs=1, seed=1).results
    assert cell.verdict == "differs" and "too low" in cell.reason and cell.gradients > 8_000
