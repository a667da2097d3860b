"""`Density`, the flat view of each kind of posterior, the hard problems, and `assert_invariant`."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from scipy.special import softmax

import pmbayes as pb
from pmbayes.backends.names import HARD
from pmbayes.base import variables
from pmbayes.testing import assert_invariant
from pmbayes.workflows.resolve import as_target
from tests.support import Z, gap_between, quadrature, rng, small_posteriors
from validation import hard, kernels


def normal(x):
    return -(x**2).sum(axis=-1) / 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((normal, 3, lambda x: -x * [1, 1, 1.01]), r"wrong in coordinate 2, .* at x = \["),
        ((lambda x: normal(x) + 1e6, 3, lambda x: x * [-1, 1, -1]), "coordinate 1"),
        ((lambda x: normal(x).astype("f4"), 2, lambda x: -2 * x), "coordinate 0"),
        ((lambda x: np.log(x).sum(axis=-1), 2), r"NaN or \+inf at x = \[.*give -inf"),
        ((lambda x: -(x**2) / 2, 2), r"shape \(1, 2\), not \(1,\), .* x = \["),
        ((normal, 2, normal), "grad gave shape"),
        ((normal, 2, None, lambda n, rng: rng.normal(size=n)), "exact must give"),
        ((lambda x: 1 / 0, 2), "ZeroDivisionError"),
        ((normal, 100_001), "over the limit"),
    ],
    ids=range(9),
)
def test_faulty_functions_get_one_line(arguments, message):
    with pytest.raises(pb.InputError, match=message):
        pb.Density(*arguments)


@pytest.mark.parametrize(
    ("logp", "grad"),
    [
        (lambda x: normal(x / 1e-4), lambda x: -x / 1e-8),
        (lambda x: normal(x / 1e5) + 1e4, lambda x: -x / 1e10),
        (lambda x: normal(x.astype("f4")), lambda x: -x.astype("f4")),
        (lambda x: np.cos(300 * x).sum(-1), lambda x: -300 * np.sin(300 * x)),
        (lambda x: np.where((x > 0).all(-1), -x.sum(-1), -np.inf), lambda x: -np.ones_like(x)),
    ],
    ids=["narrow", "wide", "float32", "rough", "bounded"],
)
def test_right_gradients_pass_at_any_scale(logp, grad):
    point = np.array([0.5, 1.0, 0.2])
    assert pb.Density(logp, 3, grad).logp_and_grad(point)[1] == pytest.approx(grad(point))


def test_a_nan_from_overflow_only_rules_its_point_out():
    density = pb.Density(lambda x: (np.exp(x) - np.exp(2 * x)).sum(axis=-1), 1)
    assert density.logp([[0.0], [900.0]]).tolist() == [0, -np.inf]
    assert density.logp_and_grad([0.0])[1] == pytest.approx([-1])


def gumbel(density, draws, rng, scale=1.0):
    x = rng.gumbel(0, scale, (draws, 2))
    density.logp(x[0]), pb.density(density).logp_and_grad(x)
    return density.constrain(x)


@pytest.mark.parametrize(
    "exact", [lambda n, rng: rng.gumbel(size=(n, 2)), pytest.param(None, marks=pytest.mark.slow)]
)
@pytest.mark.longest
def test_a_density_is_judged_by_exact_draws_or_nuts_and_each_point_is_counted(exact):
    density = pb.Density(lambda x: -(x + np.exp(-x)).sum(-1), 2, lambda x: np.exp(-x) - 1, exact)
    samplers = {"right": gumbel, "wide": lambda *a: gumbel(*a, scale=1.2), "laplace": "laplace"}
    judged = pb.validate(density, samplers, seed=1).samplers
    assert [one.verdict for one in judged.values()] == ["match", "differs", "differs"]
    assert judged["right"].gradients == 4 * 5001 and judged["laplace"].gradients < 200


@pytest.mark.slow
def test_a_nan_that_only_nuts_meets_is_refused_with_its_point():
    density = pb.Density(lambda x: normal(x) + 0 * np.sqrt(2.5 - x[:, 0]), 1, lambda x: -x)
    with pytest.raises(pb.InputError, match=r"NaN or \+inf at x = \["):
        pb.validate(density, ["nuts"], seed=1)


@pytest.mark.slow
def test_built_in_samplers_serve_a_density_with_exact_draws():
    judged = pb.validate(kernels.TARGET, ["nuts", "advi", "exact"], seed=1).samplers
    assert [one.verdict for one in judged.values()] == ["match", "differs", "inconclusive"]
    assert "proves nothing" in judged["exact"].reason and judged["nuts"].gradients > 24_000


@pytest.mark.parametrize("prior", [None, "dirichlet:0.7"])
def test_a_games_flat_density_has_its_posterior_means(prior):
    posterior = small_posteriors(prior)[2]
    density, line = pb.density(posterior), np.linspace(-25, 25, 301)
    x = np.stack(np.meshgrid(line, line), axis=-1).reshape(-1, 2)
    mean = softmax(density.logp(x)) @ density.constrain(x)
    assert mean == pytest.approx(quadrature(posterior.log_density, 3)[0], abs=1e-5)
    pb.Density(density.logp, 2, lambda x: density.logp_and_grad(x)[1])  # it checks the gradient
    assert density.unconstrain(density.constrain([0.3, -1])) == pytest.approx([0.3, -1])


def test_a_models_flat_density_has_its_jacobians_and_follows_its_data():
    with pm.Model() as model:
        sd, w = pm.Exponential("sd", 2), pm.Dirichlet("w", [2, 3, 4])
        pm.Normal("y", w[0], sd, observed=pm.Data("seen", [0.5]))
    density, x = pb.density(model), rng().normal(size=(4, 3))
    draws = density.constrain(x)
    assert density.unconstrain(draws) == pytest.approx(x) and draws["w"].shape == (4, 3)
    for seen in (0.5, 2.0):
        pm.set_data({"seen": [seen]}, model=model)
        prior = -2 * draws["sd"] + np.log(draws["sd"]) + np.log(draws["w"]) @ [2, 3, 4]
        known = prior + stats.norm.logpdf(seen, draws["w"][:, 0], draws["sd"])
        assert np.ptp(density.logp(x) - known) < 1e-9
    pb.Density(density.logp, 3, lambda x: density.logp_and_grad(x)[1])


@pytest.mark.slow
@pytest.mark.parametrize("name", HARD)
def test_a_hard_problems_exact_draws_are_its_models(name):
    target = as_target(name)
    exact = target.builtin_sampler("exact").function(target.subject, 20_000, rng())
    own, other = (
        np.arcsinh(variables.join([draws[x.name][None] for x in target.variables]))
        for draws in (exact, hard.another_way(target.subject, 20_000, rng(2)))
    )
    assert gap_between(own, other) < Z < gap_between(own, 1.1 * other)


def test_a_hard_problem_that_was_added_to_loses_its_exact_draws():
    model = pb.load_problem("banana")
    assert as_target(model).builtin_sampler("exact") is not None
    with model:
        pm.Normal("seen", model["x"], observed=3.0)
    assert as_target(model).builtin_sampler("exact") is None


@pytest.mark.slow
def test_the_eight_schools_draws_are_invariant_under_the_models_density():
    assert_invariant(lambda *a: kernels.langevin(*a, size=0.5), "eight-schools", seed=1)
    with pytest.raises(AssertionError, match="does not keep"):
        assert_invariant(lambda *a: kernels.langevin(*a, 0.5, "no ratio"), "eight-schools", seed=1)


@pytest.mark.parametrize("name", ["Gibbs, in a fixed order", "a rotation", *kernels.WRONG])
def test_assert_invariant_fails_the_wrong_kernels_alone(name):
    assert kernels.fails((kernels.RIGHT | kernels.WRONG)[name], 1) == (name in kernels.WRONG)


def test_a_kernel_must_return_its_batch():
    with pytest.raises(pb.InputError, match="moved batch"):
        assert_invariant(lambda density, x, rng: (x, True), kernels.TARGET)
