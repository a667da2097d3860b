"""What pmbayes assumes of CmdStan, on one program with every awkward kind of parameter."""

import os
import pickle
import resource

import numpy as np
import pymc as pm
import pytest

import pmbayes as pb
from pmbayes.checking.engine import Settings
from pmbayes.workflows.resolve import as_model
from tests.support import needs_stan, rng

pytestmark = pytest.mark.slow

PROGRAM = """
parameters {
  complex z;
  array[2] tuple(real<lower=0>, vector[2]) t;
  real u;
}
transformed parameters { real sigma = lower_bound_jacobian(u, 0); }
model {
  if (get_real(z) > 50) reject("too far");
  print("noise");
  [get_real(z), get_imag(z)] ~ normal([1, 2], 1);
  for (k in 1:2) { t[k].1 ~ exponential(k); t[k].2 ~ normal([k, -k]', 1); }
  sigma ~ gamma(3, 1);
}
generated quantities { real noise = normal_rng(0, 1); }
"""


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    needs_stan()
    (path := tmp_path_factory.mktemp("stan") / "awkward.stan").write_text(PROGRAM)
    return as_model(path)


def test_complex_and_tuple_parameters_go_there_and_back_with_few_open_files(program):
    density, limits = pb.density(program), resource.getrlimit(resource.RLIMIT_NOFILE)
    x = rng().normal(size=(700, density.dim))
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/dev/fd")) + 50, limits[1]))
    try:
        draws = density.constrain(x)
        assert density.unconstrain(draws) == pytest.approx(x, abs=1e-12)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert draws["z.imag"] == pytest.approx(x[:, 1])
    assert draws["t.2:1"] == pytest.approx(np.exp(x[:, 5]))


def test_a_batch_has_cmdstans_own_values_and_a_rejected_point_spoils_no_other(program):
    density, x = pb.density(program), rng().normal(size=(3, 9))
    x[1, 0] = 60
    values, gradients = density.logp_and_grad(x)
    assert values[1] == -np.inf
    assert gradients[2, :2] == pytest.approx([1, 2] - x[2, :2])
    assert pickle.loads(pickle.dumps(density)).logp(x[2]) == values[2]
    (chain,) = program.engine("stan").run([2.0], Settings(5, 20, chains=1, low_rank=False), 1)
    assert density.logp(chain.points) == pytest.approx(chain.log_density)


def test_cmdstan_reads_our_initial_values_as_we_mean_them(program, tmp_path):
    """It would start at random if it did not understand them."""
    row, stan = np.array([-3.0, 4, 1, 5, -6, 2, 7, -8, 0.5]), program.subject
    stan.write_init(row, tmp_path / "init.json")
    own = stan.model.log_prob(str(tmp_path / "init.json"), jacobian=False, sig_figs=17)["lp__"]
    assert program.density_anywhere(row[None]) == pytest.approx(own.to_numpy())


def port(jacobian):
    with pm.Model() as model:
        pm.Normal("z.real", 1), pm.Normal("z.imag", 2)
        for k in (1, 2):
            pm.Exponential(f"t.{k}:1", k), pm.Normal(f"t.{k}:2", [k, -k])
        u = pm.Flat("u")
        sigma = pm.Deterministic("sigma", pm.math.exp(u))
        pm.Potential("prior", pm.logp(pm.Gamma.dist(3, 1), sigma) + jacobian * u)
        pm.Potential("bound", pm.math.switch(model["z.real"] > 50, -np.inf, 0))
    return model


def test_what_a_jacobian_function_adds_is_kept(program):
    right = pb.equivalent(program, port(1), seed=1)
    assert (right.verdict, right.not_compared) == ("match", ["noise"])
    assert pb.equivalent(program, port(0), seed=1).verdict == "differs"


def test_an_older_cmdstan_is_refused(program, monkeypatch, tmp_path):
    import cmdstanpy

    monkeypatch.setattr(cmdstanpy, "cmdstan_version", lambda: (2, 38))
    (tmp_path / "awkward.stan").write_text(PROGRAM)
    with pytest.raises(pb.InputError, match=r"needs CmdStan 2\.39 or later.* is 2\.38"):
        pb.density(tmp_path / "awkward.stan")
