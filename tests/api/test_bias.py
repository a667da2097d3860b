"""`diagnose` with a model: exact moves leave right draws alone, and carry wrong ones away."""

import json
from pathlib import Path

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import pmbayes as pb
from pmbayes.checking.moves import hmc
from pmbayes.stats import transients
from tests.support import Z, needs_stan, rng
from validation import drift

FEW = 60_000  # gradients
COVARIANCE = np.array([[1, 0.95], [0.95, 1]])
PRECISION = np.linalg.inv(COVARIANCE)


def normal(**options):
    return pb.Density(
        lambda x: -(x @ PRECISION * x).sum(axis=1) / 2,
        **{"grad": lambda x: -x @ PRECISION, "variables": {"a": (), "b": ()}} | options,
    )


def named(x):
    return {"a": x[..., 0], "b": x[..., 1]}


def exact(shape=(4, 500)):
    return rng().multivariate_normal([0, 0], COVARIANCE, shape)


def mean_field():
    return rng().normal(0, PRECISION[0, 0] ** -0.5, (4, 500, 2))


def diagnosed(draws, model, gradients=FEW, **options):
    return pb.diagnose(draws, model=model, seed=1, gradients=gradients, **options)


def bias(result):
    return next((x for x in result.problems if x.kind == "bias"), None)


def test_the_kernel_keeps_a_skewed_posterior_and_would_not_without_its_metropolis_test():
    density = drift.bent("logs of gammas").density
    kernel = hmc.Hmc(density.logp_and_grad, np.ones(3), step=0.8, leaps=3, decades=0.4)
    target = pb.Density(
        density.logp,
        3,
        density.grad,
        lambda n, random: np.log(random.gamma([0.3, 1, 4], size=(n, 3))),
    )

    def unadjusted(_, x, random):
        ends = kernel.proposal(kernel.start(x), np.full(len(x), 0.6), random)[0].points
        return np.where(np.abs(ends) < 30, ends, x)

    pb.testing.assert_invariant(lambda _, x, r: kernel.move(kernel.start(x), r).points, target, 1)
    with pytest.raises(AssertionError, match="does not keep"):
        pb.testing.assert_invariant(unadjusted, target, 1)


@pytest.mark.parametrize("grad", [{}, {"grad": None}])
def test_a_mean_field_fit_gets_a_size_that_is_under_the_truth_and_near_it(grad):
    result = diagnosed(named(mean_field()), normal(**grad))
    assert not result.healthy and sorted(bias(result).variables) == ["a", "b"]
    size = result.moves.drifts[0].at_least
    truth, error = PRECISION[0, 0] ** 0.5, (2 * result.moves.starts) ** -0.5
    assert truth * np.exp(-2 * Z * error) < size < truth  # one Z is the bound's own margin
    assert f"is at least {size:g} times the fit's" in bias(result).text


def test_a_quiet_result_says_what_it_rules_out_and_is_no_match():
    result = diagnosed(named(exact()), normal())
    moves = result.to_dict()["moves"]
    assert result.healthy and moves["variables"] == ["a", "b", "the log density"]
    assert 0.9 * FEW < moves["gradients"] <= FEW
    error = (2 / moves["starts"]) ** 0.5
    for values, expected in (("shift", 0), ("sd_ratio", 1), ("correlation", 0)):
        assert moves[values][:2] == pytest.approx([expected] * 2, abs=Z * error)
    assert "rules out a shift" in moves["ruled_out"][0] and "no match" in moves["ruled_out"][-1]
    assert "Before and after" in result.to_html() and "moves" in result.figures()


def test_a_quiet_result_rules_nothing_out_while_any_variable_stays_near_its_start():
    modes = drift.bent("two modes")
    z = rng().standard_normal((4, 500, 1))
    lopsided = z + np.where(rng(2).random(z.shape) < 0.1, -4, 4)  # the weights should be equal
    moves = diagnosed({"x": lopsided}, modes.density, gradients=5_000).moves
    assert not moves.has_mixed and not any("rules out a" in x for x in moves.ruled_out)
    precision = np.linalg.inv([[1, 1, 0.7], [1, 1 + 1e-8, 0.7], [0.7, 0.7, 1.49]])
    shapes = dict.fromkeys("abc", ())
    ridge = pb.Density(
        lambda x: -(x @ precision * x).sum(1) / 2, grad=lambda x: -x @ precision, variables=shapes
    )
    a, b, c = rng().standard_normal((3, 4, 500)) + np.array([1.5, 0, 0])[:, None, None]
    moves = diagnosed({"a": a, "b": a + 1e-4 * b, "c": 0.7 * a + c}, ridge, var="c").moves
    assert moves.ruled_out[0].startswith("That rules out no error, as the moves left")


def test_events_and_skewed_quantities_of_right_draws_do_not_drift():
    quantities = {"event": lambda d: d["a"] > 0, "skewed": lambda d: np.exp(2 * d["a"])}
    for seed in range(10):
        draws = named(rng(seed).multivariate_normal([0, 0], COVARIANCE, (4, 1000)))
        assert not bias(diagnosed(draws, normal(), 20_000, quantities=quantities))
    shifted = diagnosed(named(exact() + 3), normal(), 20_000, quantities=quantities).moves
    assert any("event" in x.text and "mean of" in x.text for x in shifted.drifts)


def test_a_wild_variable_gets_a_size_and_lends_none_to_a_right_one():
    unit = pb.Density(lambda x: -(x**2).sum(1) / 2, grad=lambda x: -x, variables={"a": (), "b": 3})
    for seed in range(3):
        a, b = rng(seed).standard_normal((4, 500)), rng(seed + 9).standard_normal((4, 500, 3))
        for wild in (100 * a, a + 3, a + 30):
            moves = diagnosed({"a": wild, "b": b}, unit, 20_000).moves
            assert {x.variables for x in moves.drifts if x.at_least} == {("a",)}


@pytest.mark.parametrize("correlation", [0.9, 0.99])
def test_the_monte_carlo_error_of_a_chain_is_no_bias_but_a_larger_error_is(correlation):
    for seed in range(6):
        z = drift.autoregressive(correlation, 2, rng(seed))
        repeats = drift.repeating(rng(seed).standard_normal(z.shape), correlation, rng(seed))
        for p in (z, repeats):
            assert not bias(diagnosed(named(p @ np.linalg.cholesky(COVARIANCE).T), normal()))
    assert bias(diagnosed(named((z / 5) @ np.linalg.cholesky(COVARIANCE).T), normal()))


def test_a_tail_that_is_cut_off_is_found_with_a_bound_on_its_mass():
    x = special.ndtri(rng().uniform(0.05, 1, (4, 1000, 1)))
    unit = pb.Density(lambda x: -(x[:, 0] ** 2) / 2, 1, lambda x: -x)
    (found,) = [x for x in diagnosed({"x": x}, unit, 400_000).moves.drifts if x.aspect == "tail"]
    assert (
        0.01 < found.at_least < 0.05 and "range, -1.6" in found.text and "end below" in found.text
    )


def test_a_tail_gets_no_side_on_a_ridge_that_is_too_long_to_travel():
    """The fit is 3 sd up the ridge. Moves spread it both ways, but 99.9% of the mass is below."""
    width = 1e-5
    ridge = pb.Density(
        lambda x: -(x[:, 0] ** 2 + (np.diff(x)[:, 0] / width) ** 2) / 2,
        grad=lambda x: np.diff(x) * [1, -1] / width**2 - x * [1, 0],
        variables={"a": (), "b": ()},
    )
    moves = diagnosed(named(rng().normal(3, width / 2**0.5, (4, 500, 2))), ridge).moves
    tails = [x for x in moves.drifts if x.aspect == "tail"]
    assert sorted(x.variables for x in tails) == [("a",), ("b",)]
    for found in tails:
        assert found.at_least > special.ndtr(-3) and "the fit's range, 2.99997" in found.text


def test_wrong_dependence_alone_is_named_and_gets_no_size():
    moves = diagnosed(named(rng().permuted(exact(), axis=1)), normal()).moves
    assert moves.drifts[0].text == "the correlation of a and b rises"
    funnel = drift.bent("a funnel")
    shuffled = rng().permuted(funnel.bend(rng(2).standard_normal((4, 1000, 6))), axis=1)
    moves = diagnosed({"x": shuffled}, funnel.density, gradients=None).moves
    assert "x[0]" in moves.drifting
    assert not any(x.at_least for x in moves.drifts if x.variables == ("x[0]",))


def test_quantities_are_tested_and_var_chooses_what_is_reported():
    quantities = {"sum": lambda d: d["a"] + d["b"]}
    result = diagnosed(named(mean_field()), normal(), var="a", quantities=quantities)
    assert result.moves.variables == ["a", "sum"] and result.variables == ["a"]
    assert sorted(bias(result).variables) == ["a", "sum"]


def test_progress_counts_gradients_up_to_the_budget():
    calls = []
    diagnosed(named(exact()), normal(), 5_000, progress=lambda *call: calls.append(call))
    done = [(done, total) for task, done, total in calls if task == "Moving the draws"]
    assert len(done) > 2 and done == sorted(done) and done[-1][1] <= 5_000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": normal(), "gradients": 10}, "gradients must be at least 2,000"),
        ({"gradients": 5_000}, "without a model, diagnose has no use for gradients"),
        ({"model": {"a": np.zeros((4, 100))}}, "has no density"),
        ({"model": normal(variables={"a": (), "c": ()})}, "the draws lack c"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(pb.InputError, match=message):
        pb.diagnose(named(exact()), **options)


def test_too_few_draws_are_listed_as_not_checked():
    result = diagnosed(named(exact((2, 20))), normal())
    assert result.moves is None and "bias" in [x.kind for x in result.not_checked]


@pytest.fixture(scope="module")
def switch():
    """A scale, a simplex and a switch. With no data, the prior is the posterior."""
    with pm.Model() as model:
        on = pm.Bernoulli("on", 0.3)
        pm.Normal("x", 3 * on, pm.Gamma("sigma", 5, 5))
        pm.Deterministic("twice", 2 * model["sigma"])
        pm.Dirichlet("w", np.array([1.0, 2, 3]))
    random, shape = rng(), (2, 400)
    on, sigma = 1 * (random.random(shape) < 0.3), random.gamma(5, 0.2, shape)
    w = random.dirichlet([1, 2, 3], shape).round(6)
    return model, {"on": on, "sigma": sigma, "x": random.normal(3 * on, sigma), "w": w}


def test_a_discrete_variable_is_held_fixed_and_the_rest_checked_given_it(switch):
    model, draws = switch
    result = diagnosed(draws, model)
    assert not bias(result) and result.moves.held_fixed == ["on"]
    assert "Held fixed, and so not checked: on" in str(result)
    assert "x" in bias(diagnosed(draws | {"x": draws["x"] - 2 * draws["on"]}, model)).variables


@pytest.mark.parametrize(
    ("name", "value", "kind"), [("sigma", -1, "bias"), ("on", 0.5, "bias"), ("sigma", 0, "bound")]
)
def test_draws_without_a_density_are_a_finding(switch, name, value, kind):
    model, draws = switch
    changed = draws[name].astype(float)
    changed[:, ::100] = value
    first = diagnosed(draws | {name: changed}, model).problems[0]
    assert (first.kind, first.variables) == (kind, [name]) and "8 of 800 draws" in first.text


def test_a_derived_variable_is_computed_and_one_that_is_given_must_agree(switch):
    model, draws = switch
    assert diagnosed(draws, model, 5_000, var="twice").moves.variables == ["twice"]
    found = bias(diagnosed(draws | {"twice": 3 * draws["sigma"]}, model, 5_000))
    assert found.variables == ["twice"] and "but the model computes" in found.text


def test_a_games_posterior_from_the_command_line(cli):
    for name, sampler in (("right", "exact"), ("wrong", "gaussian")):
        cli(
            "sample", "exxon-valdez", "--sampler", sampler, "--draws", "2000", "--out", f"{name}.nc"
        )
    words = ["--model", "exxon-valdez", "--gradients", str(FEW), "--json"]
    assert cli("diagnose", "right.nc", *words).status == 0
    done = cli("diagnose", "wrong.nc", *words)
    assert (done.status, done.json["problems"][0]["kind"], done.json["seed"]) == (3, "bias", 1)


def test_validate_convicts_without_a_healthy_reference_and_never_acquits(tmp_path):
    samplers = {"right": named(exact()), "wrong": named(mean_field())}
    options = {"reference": named(exact((4, 60))), "seed": 1, "gradients": FEW}
    for var in ((), "a"):
        report = pb.validate(normal(), draws_from=samplers, var=var, **options)
        right, wrong = report.samplers.values()
        assert not report.reference.healthy and report.exit_status == 1
        assert (right.verdict, wrong.verdict) == ("inconclusive", "differs")
        assert "the sd of a is at least" in wrong.reason and "show no bias" in right.reason
    saved = json.loads(report.save(tmp_path).with_suffix(".json").read_text())
    assert saved["samplers"]["wrong"]["findings"][0]["aspect"] == "spread"


@pytest.mark.slow
def test_nuts_on_centred_eight_schools_is_biased_in_tau_and_exact_draws_are_not():
    assert drift.names_tau(100)
    schools = pb.load_problem("eight-schools")
    draws = schools.pmbayes_exact[0](4_000, rng())
    chains = {name: x.reshape(4, 1_000, *x.shape[1:]) for name, x in draws.items()}
    assert diagnosed(chains, drift.target(drift.CENTRED), 200_000).healthy


CONSTRAINED = """
parameters { unit_vector[3] u; sum_to_zero_vector[3] s; real<lower=0> scale; }
model { s ~ normal(0, 1); scale ~ lognormal(0, 1); }
generated quantities { real noisy = normal_rng(0, scale); }
"""


@pytest.mark.slow
def test_a_stan_program_with_rounded_constraints_and_a_random_quantity(tmp_path):
    needs_stan()
    Path(program := tmp_path / "model.stan").write_text(CONSTRAINED)
    u, s = rng().standard_normal((2, 4, 500, 3))
    draws = {
        "u": (u / np.linalg.norm(u, axis=-1, keepdims=True)).round(6),
        "s": (s - s.mean(axis=-1, keepdims=True)).round(7),
        "scale": stats.lognorm(1).rvs((4, 500), rng(2)),
    }
    result = diagnosed(draws, program)
    assert result.healthy and result.moves.held_fixed == ["u"]
    assert "scale" in bias(diagnosed(draws | {"scale": 3 * draws["scale"]}, program)).variables


def test_a_bare_numpyro_model_is_pointed_to_the_manual():
    def without_data():
        import numpyro

        numpyro.sample("x", None)

    def with_data(x, y=None):
        import numpyro

        numpyro.sample("y", x, obs=y)

    for model in (without_data, with_data):
        with pytest.raises(pb.InputError, match=r"NumPyro model.*docs/large\.md"):
            pb.diagnose(named(exact()), model=model)


@pytest.mark.parametrize("chains", [1, 4])
def test_the_quick_search_for_transients_misses_none_that_the_full_one_finds(chains):
    p = rng().standard_normal((chains, 1_000, 60))
    p[:, :5, :10] += 30
    p[-1, 0, 10:20] -= 200
    for k in range(20, 40):
        p[k % chains, 49 * (k - 20) :][:12, k] += 25 * (-1) ** k
    full = [
        k for k in range(60) if transients.warm_up(p[..., k]) or transients.excursion(p[..., k])
    ]
    assert (
        len(full) > 30
        and set(full) <= set(transients.suspects(p))
        and len(transients.suspects(p)) < 45
    )
