"""`compare` refuses models that do not score the same observations in the same way."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest

import pmbayes as pb
from pmbayes.backends.stan.likelihood import Source, Variate
from pmbayes.checking.loo import observations
from pmbayes.workflows.resolve import as_model
from tests.support import needs_stan, rng

SIZES = rng().lognormal(0.5, 0.7, 30)
CUT, ZEROS = np.minimum(SIZES, 2), np.where(SIZES < 1, 0, SIZES)
COUNTS = rng().poisson(2, 30)
STEPS = np.diff(np.eye(4), axis=0)


@pytest.fixture(autouse=True)
def no_compiler():
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        yield


def model(likelihood, values):
    with pm.Model() as built:
        likelihood(pm.LogNormal("a"), values)
    return built


def normal(a, y):
    pm.Normal("y", a, 1, observed=y)


def exponential(a, y):
    pm.Exponential("y", a, observed=y)


def poisson(a, y):
    pm.Poisson("y", a, observed=y)


def censored(a, y):
    pm.Censored("y", pm.Exponential.dist(a), lower=None, upper=2, observed=y)


def tobit(a, y):
    pm.Censored("y", pm.Normal.dist(a, 1), lower=None, upper=2, observed=y)


def hurdle(a, y):
    pm.HurdleGamma("y", 0.5, 2, a, observed=y)


def shared(*models):
    return observations.shared(dict(zip("AB", map(as_model, models), strict=True)))


def unscored(term, name="extra"):
    with pm.Model() as built:
        scale = pm.HalfNormal("scale")
        rate, b = pm.LogNormal("rate", 0, scale), pm.Normal("b", shape=4)
        pm.Exponential("t", rate * pt.exp(b.mean()), observed=SIZES)
        pm.Potential(name, term(rate, b, scale))
    return as_model(built).unscored()


@pytest.mark.parametrize(
    "term",
    [
        lambda rate, b, scale: -2 * rate * np.ones(40),
        lambda rate, b, scale: -2 * rate * 40,
        lambda rate, b, scale: -rate * pm.Data("ends", SIZES[:3]).sum(),
        lambda rate, b, scale: pt.full(40, -rate),
        lambda rate, b, scale: pm.logp(pm.Normal.dist(rate, 1), SIZES).sum(),
        lambda rate, b, scale: pm.logp(pm.Normal.dist(b, 1), SIZES[:4]),
        lambda rate, b, scale: pm.logp(pm.Poisson.dist(rate), 17),
        lambda rate, b, scale: pm.logcdf(pm.Normal.dist(rate, 1), 0.5),
        lambda rate, b, scale: pt.special.log_softmax(b, axis=0)[COUNTS % 4].sum(),
    ],
)
def test_a_potential_that_may_hold_observations_is_named(term):
    assert 'the Potential "extra" may hold observations' in unscored(term)


@pytest.mark.parametrize(
    "term",
    [
        lambda rate, b, scale: -2.5 * pt.log(rate + scale) - rate / 2,
        lambda rate, b, scale: -50 * (b**2).sum() / scale**2 - 10 * pt.abs(b).sum(),
        lambda rate, b, scale: pm.logp(pm.Normal.dist(0, 0.001), b.sum()),
        lambda rate, b, scale: pm.logp(pm.StudentT.dist(7, mu=np.zeros(4), sigma=2), b),
        lambda rate, b, scale: pm.logp(pm.Gamma.dist(9, 20), scale),
        lambda rate, b, scale: pt.switch(b[0] <= b[1] + 1, 0, -np.inf),
        lambda rate, b, scale: -8 * ((b[[0, 1, 2, 0, 0]] - b[[1, 2, 3, 2, 3]]) ** 2).sum(),
        lambda rate, b, scale: -4 * b @ (STEPS.T @ STEPS) @ b,
    ],
)
def test_a_potential_that_shapes_the_prior_passes(term):
    assert unscored(term) == ""


def test_a_potentials_name_can_say_that_it_is_a_prior():
    assert unscored(lambda rate, b, scale: -80 * rate, "rate_prior") == ""


def test_compare_refuses_censoring_in_a_potential_before_any_fit():
    with model(exponential, SIZES[SIZES < 2]) as lives:
        pm.Potential("alive", -2 * lives["a"] * (SIZES >= 2).sum())
    with pytest.raises(pb.InputError, match=r'"alive" may hold observations.*pm\.Censored'):
        pb.compare([lives, model(exponential, SIZES[SIZES < 2])])


@pytest.mark.parametrize(
    ("first", "second", "values", "said"),
    [
        (normal, poisson, COUNTS, "B gives the observations a probability mass, and A a density"),
        (censored, exponential, CUT, f"A gives {(CUT == 2).sum()} of the observations a prob"),
        (exponential, hurdle, ZEROS, f"B gives {(ZEROS == 0).sum()} of the observations a prob"),
    ],
)
def test_a_mass_is_not_ranked_against_a_density(first, second, values, said):
    with pytest.raises(pb.InputError, match=said):
        shared(model(first, values), model(second, values))


@pytest.mark.parametrize(
    ("first", "second", "values"),
    [(censored, tobit, CUT), (normal, exponential, COUNTS), (normal, exponential, 1e9 + SIZES)],
)
def test_likelihoods_of_one_kind_are_compared(first, second, values):
    assert shared(model(first, values), model(second, values)) == 30


@pytest.mark.parametrize(
    ("changed", "said"),
    [
        (np.log(SIZES), "A observes the log of the values of B.*LogNormal"),
        (np.log10(SIZES).round(6), "A observes the log of the values of B.*LogNormal"),
        ((SIZES - 2) / 3, "observes a rescaling"),
        (SIZES[::-1], "their order differs"),
        (SIZES + rng(2).random(30), "their values differ"),
    ],
)
def test_a_transform_of_the_data_is_named(changed, said):
    with pytest.raises(pb.InputError, match=said):
        shared(model(normal, changed), model(normal, SIZES))


def program(log_lik, more=""):
    return Source(
        "data { int<lower=0> N, alive; vector[N] y; array[N] int cut; real<lower=0> end, tight; }\n"
        "transformed data { vector<upper=9>[N] z = log(y); real twice = 2 * alive; }\n"
        "parameters { real mu; real<lower=0> s; }\n"
        f"model {{\n  mu ~ normal(0, tight);\n  y ~ normal(mu, s);\n  {more}\n}}\n"
        f"generated quantities {{ vector[N] log_lik; for (n in 1:N) {{ {log_lik} }} }}"
    )


PLAIN = "log_lik[n] = normal_lpdf(y[n] | mu, s);"
TAIL = "normal_lccdf(y[n] | mu, s)"
TERM = "normal_lpdf(y[n] | mu, s)"
BY_HAND = "log_lik[n] = -square(y[n] - mu) / 2;"


@pytest.mark.parametrize(
    ("log_lik", "kinds", "scale"),
    [
        (PLAIN, {"density"}, ""),
        ("log_lik[n] = poisson_lpmf(y[n] | s);", {"mass"}, ""),
        (f"{PLAIN[:-1]} - normal_lccdf(end | mu, s);", {"density"}, ""),
        (f"if (cut[n] == 1) log_lik[n] = {TAIL}; else {PLAIN}", {"mass", "density"}, ""),
        (f"log_lik[n] = cut[n] ? {TAIL} : normal_lpdf(y[n] | mu, s);", {"mass", "density"}, ""),
        (f"if (y[n] == 0) log_lik[n] = log(s); else {PLAIN}", {"mass", "density"}, ""),
        ("log_lik[n] = normal_lpdf(log(y[n]) | mu, s);", {"density"}, "log(y)"),
        ("log_lik[n] = normal_lpdf(log(y[n]) | mu, exp(s)) - log(y[n]);", {"density"}, ""),
        ("log_lik[n] = normal_lpdf(y[n] / 1000 | mu, s);", {"density"}, "y/1000"),
        ("log_lik[n] = normal_lpdf(y[n] - mu | 0, s);", {"density"}, ""),
        (f"lp[k] = log(w[k]) + {TERM}; log_lik[n] = log_sum_exp(lp);", {"density"}, ""),
        (f"lp = log(w); lp[k] += {TERM}; log_lik[n] = log_sum_exp(lp);", {"density"}, ""),
        (f"if (cut[n]) l = log(s); else l = {TERM}; log_lik[n] = l;", {"mass", "density"}, ""),
        (f"{BY_HAND}  // density of y\n", {"density"}, ""),
        (f"{BY_HAND} //mass of y\n", {"mass"}, ""),
    ],
)
def test_what_a_stan_programs_log_lik_is_of(log_lik, kinds, scale):
    assert (program(log_lik).kinds(), program(log_lik).variates()) == (kinds, [Variate("y", scale)])


def test_a_log_lik_written_by_hand_is_not_guessed_at():
    assert program(BY_HAND).variates() == []


@pytest.mark.parametrize(
    ("statement", "is_unscored"),
    [
        ("target += alive * normal_lccdf(end | mu, s);", True),
        ("target += alive * normal_lccdf(2 | mu, s);", True),
        ("target += -twice * s;", True),
        ("to_vector(cut) ~ normal(mu, s);", True),
        ("cut ~ bernoulli_logit(mu);", True),
        ("target += -twice * s;  // prior", False),
        ("z ~ normal(mu, s);", False),
        ("target += -tight * square(mu) - log(s);", False),
        ("target += normal_lpdf(s | 0, tight) - normal_lccdf(0 | 0, tight);", False),
    ],
)
def test_observations_that_a_stan_programs_log_lik_leaves_out(statement, is_unscored):
    assert program(PLAIN, statement).unscored() == (statement[:-1] if is_unscored else "")


LIVES = """
data { int seen; int alive; vector[seen] t; real end; }
parameters { real<lower=0> a; }
model { a ~ lognormal(0, 1); t ~ exponential(a); target += alive * exponential_lccdf(end | a); }
generated quantities {
  vector[seen + alive] log_lik;
  for (n in 1:seen) log_lik[n] = exponential_lpdf(t[n] | a);
  for (n in 1:alive) log_lik[seen + n] = exponential_lccdf(end | a);
}
"""


@pytest.mark.slow
def test_a_censored_stan_program_compares_with_pymcs_censored_model_alone(tmp_path):
    needs_stan()
    (tmp_path / "lives.stan").write_text(LIVES)
    times = np.sort(CUT)
    seen = times[times < 2]
    data = {"seen": len(seen), "alive": len(times) - len(seen), "t": seen, "end": 2}
    lives = as_model(tmp_path / "lives.stan", data)
    assert shared(lives, model(censored, times)) == 30
    with pytest.raises(pb.InputError, match="A gives some of the observations a probability mass"):
        shared(lives, model(exponential, times))
