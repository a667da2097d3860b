"""`equivalent` on PyMC models. test_ports.py has Stan, and validation/equivalence.py has more."""

import numpy as np
import pymc as pm
import pytest

import pmbayes as pb
from pmbayes.testing import assert_equivalent
from pmbayes.workflows.resolve import as_model
from tests.support import Z, rng

X = np.linspace(-1, 1, 30)
Y = rng().negative_binomial(4, 4 / (4 + np.exp(1 + X)))


def counts(bug=""):
    y = Y + (np.arange(len(Y)) == 7) * (bug == "datum")
    with pm.Model() as model:
        a = pm.Normal("a", 0, 4 if bug == "variance" else 2)
        b = pm.Normal("b", 0, 1, shape=2 if bug == "shape" else None)
        if bug == "bound":
            phi = pm.Truncated("phi", pm.Gamma.dist(2, 0.5), upper=40)
        else:
            phi = pm.Gamma("phi", 2, 2 if bug == "scale" else 0.5)
        if bug == "Jacobian":
            pm.Potential("jacobian", pm.math.log(phi))
        if bug == "solver":
            pm.Potential("error", 2e-4 * pm.math.sin(a))
        pm.NegativeBinomial("y", mu=pm.math.exp(a + b.sum() * X), alpha=phi, observed=y)
    return model


def rewritten():
    """The same posterior in another order, with other distributions and another constant."""
    with pm.Model() as model:
        phi = pm.HalfFlat("phi", initval=2)
        pm.Potential("prior", pm.math.log(phi) - phi / 2)
        b, a = pm.Normal("b", 0, tau=1), pm.Normal("a", 0, tau=0.25)
        chance = phi / (phi + pm.math.exp(a + b * X[::-1]))
        pm.NegativeBinomial("y", n=phi, p=chance, observed=Y[::-1])
    return model


@pytest.fixture(scope="module")
def original():
    """As a target, so that it is compiled once."""
    return as_model(counts())


def test_the_same_posterior_written_another_way_is_a_match(original):
    result = pb.equivalent(original, rewritten, seed=1)
    assert (result.verdict, result.method, result.exit_status) == ("match", "log densities", 0)
    assert result.largest_difference < 1e-9 and not result.variables
    assert {"verdict", "reason", "method", "variables", "hints"} <= set(result.to_dict())


def test_an_extra_jacobian_is_named_and_its_effect_measured(original):
    result = pb.equivalent(original, counts("Jacobian"), seed=1)
    assert (result.verdict, result.variables, result.exit_status) == ("differs", ["phi"], 1)
    assert result.hints == {"phi": "+1·log(phi): a Jacobian?"}
    # Weights in proportion to phi raise its mean by variance over mean: by its CV, in sds.
    phi = result.difference.near[:, 2]
    assert result.effect.shifted == "phi"
    assert result.effect.shift == pytest.approx(phi.std() / phi.mean(), rel=4.5 / len(phi) ** 0.5)
    assert 0 < Z * result.effect.shift_mcse < result.effect.shift and "shift" in result.effect.clear
    assert "<img" in result.to_html()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("bug", "at_fault", "said"),
    [
        ("variance", ["a"], "+0.09375·a²: a variance or a precision for an sd?"),
        ("scale", ["phi"], "-1.5·phi: a scale for a rate"),
        ("datum", ["a", "b", "phi"], "the likelihood, the data"),
        ("bound", ["phi"], "allows phi = 4"),
        ("shape", ["b"], "b is () in"),
    ],
)
def test_each_kind_of_bug_is_traced_to_its_variables(original, bug, at_fault, said):
    result = pb.equivalent(original, counts(bug), seed=1)
    assert (result.verdict, result.variables) == ("differs", at_fault)
    assert said in result.reason


@pytest.mark.slow
def test_a_solvers_error_needs_a_tolerance_that_still_shows_a_bug(original):
    with pytest.raises(AssertionError, match="raise --tolerance"):
        assert_equivalent(original, counts("solver"), seed=1)
    assert_equivalent(original, counts("solver"), tolerance=1e-3, seed=1)
    assert pb.equivalent(original, counts("variance"), tolerance=1e-3, seed=1).variables == ["a"]


def test_a_rename_must_name_a_variable(original):
    with pytest.raises(pb.InputError, match="slop"):
        pb.equivalent(original, original, rename={"slop": "b"})


def mixed(chance):
    with pm.Model() as model:
        z, mu = pm.Bernoulli("z", chance, shape=3), pm.Normal("mu", 2, 1)
        pm.Normal("y", z * mu, 1, observed=[0.1, 2.2, 1.0])
    return model


@pytest.mark.slow
def test_discrete_variables_are_compared_too():
    first = as_model(mixed(0.3))
    assert pb.equivalent(first, mixed(0.3), seed=1).verdict == "match"
    assert pb.equivalent(first, mixed(0.7), seed=1).variables == ["z"]


def test_labels_that_could_be_positions_are_tried_both_ways():
    def means(labels):
        with pm.Model(coords={"group": labels}) as model:
            pm.Normal("mean", [0, 4, 8], dims="group")
        return model

    result = pb.equivalent(means([1, 2, 3]), means([3, 1, 2]), seed=1)
    assert result.verdict == "match" and "by position" in result.reason


def one_variable(bug=""):
    """Half of the mass is a spike or a far mode, which a short chain does not find."""
    spike = {"thinner spike": 1e-4}.get(bug, 1e-3)
    weights = {"no far mode": [0.5, 0.5, 0], "uneven": [0.45, 0.45, 0.1]}.get(
        bug, [0.25, 0.25, 0.5]
    )
    with pm.Model() as model:
        x = pm.NormalMixture("x", weights, [0.7, 0, 60], [spike, 1, 1], initval=0)
        pm.Deterministic("square", x ** (1 if bug == "formula" else 2))
        pm.Deterministic("elsewhere" if bug else "here", 2 * x)
    return model


@pytest.fixture(scope="module")
def lumpy():
    return as_model(one_variable())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("bug", "at_fault"),
    [("thinner spike", "x"), ("no far mode", "x"), ("uneven", "x"), ("formula", "square")],
)
def test_a_fault_that_no_short_chain_visits_is_found(lumpy, bug, at_fault):
    result = pb.equivalent(lumpy, one_variable(bug), seed=1)
    assert (result.verdict, result.variables) == ("differs", [at_fault])
    assert result.not_compared == ["here", "elsewhere"]
    assert result.effect is None  # a short run would say that nothing moves


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["a.py:f"], "two models"),
        (["a.py:f", "fit.nc"], "fit.nc"),
        (["a.py:f", "a.py:f", "--tolerance", "2"], "between 0 and 1"),
        (["gone.stan", "a.py:f"], "gone.stan"),
        (["data.json", "a.py:f", "a.py:f"], "must follow the model"),
    ],
)
def test_bad_input_gets_one_line(cli, words, message):
    done = cli("equivalent", *words)
    assert done.status == 2 and message in done.err.splitlines()[-1]
