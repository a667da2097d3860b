"""Models with more scalars than a reference holds."""

import tracemalloc

import numpy as np
import pymc as pm
import pytest

import pmbayes as pb
from tests.support import rng

SIZE = 2_100


def independent(size=SIZE):
    return pb.Density(
        lambda x: -(x**2).sum(axis=1) / 2, grad=lambda x: -x, variables={"mu": (), "z": size}
    )


def right(density, draws, random):
    return density.constrain(random.standard_normal((draws, density.dim)))


def narrow(density, draws, random):
    drawn = right(density, draws, random)
    return drawn | {"mu": drawn["mu"] / 3}


def hierarchy(noise=1.0):
    with pm.Model() as model:
        mu, z = pm.Normal("mu"), pm.Normal("z", shape=SIZE)
        pm.Normal("y", mu + z, noise, observed=rng().normal(size=SIZE))
    return model


def test_without_var_the_refusal_names_the_next_step():
    with pytest.raises(
        pb.InputError, match=r"2,101 scalar.* with --var mu\. .*diagnose with --model"
    ):
        pb.validate(independent(), [right])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: independent(100_000), "100,001, over the limit of 100,000"),
        (lambda: pb.Density(np.sum, SIZE), "needs grad"),
        (lambda: pb.Density(np.sum, 3, variables={"a": 2}), "dim is 3, but the variables have 2"),
        (lambda: pb.Density(np.sum, variables=["a"]), "must be a dict of shapes"),
        (lambda: pb.diagnose({"x": np.broadcast_to(0.0, (4, 100, 100_001))}), "limit of 100,000"),
        (lambda: pb.diagnose({"x": np.broadcast_to(0.0, (4, 2_000, 90_000))}), "thin the draws"),
        (lambda: pb.validate(independent(), [right], var="z"), "scalars in z is 2,100, over"),
        (lambda: pb.validate(independent(), ["laplace"], var="mu"), "needs a dense matrix"),
        (
            lambda: pb.validate(independent(), [right], var="mu", gradients=2_000),
            "used up its 2,000",
        ),
        (lambda: pb.testing.assert_invariant(None, independent()), "limit of 2,000"),
    ],
)
def test_what_is_too_large_is_refused(call, message):
    with pytest.raises(pb.InputError, match=message):
        call()


def test_a_wrong_gradient_of_a_large_density_is_refused_by_name():
    with pytest.raises(pb.InputError, match="wrong in coordinate 2100, mu"):
        pb.Density(
            lambda x: -(x**2).sum(axis=1) / 2,
            grad=lambda x: -x * np.append(np.ones(SIZE), 2),
            variables={"z": SIZE, "mu": ()},
        )


def test_diagnose_finds_one_scalar_among_many_in_little_memory():
    density = independent(10_000)
    draws = {name: x[None] for name, x in narrow(density, 1_000, rng()).items()}
    tracemalloc.start()
    result = pb.diagnose(draws, model=density, seed=1, gradients=6_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (result.problems[0].kind, result.problems[0].variables) == ("bias", ["mu"])
    assert peak < 3 * draws["z"].nbytes


def test_an_unhealthy_reference_of_a_few_variables_is_replaced_by_moves_of_all():
    given = {name: x[None] for name, x in narrow(independent(), 1_000, rng()).items()}
    short = {"mu": rng().standard_normal((4, 60))}
    options = {"var": "mu", "draws": 500, "reference": short, "seed": 1, "gradients": 5_000}
    report = pb.validate(independent(), [right, narrow], draws_from={"given": given}, **options)
    verdicts = {name: x.verdict for name, x in report.samplers.items()}
    assert verdicts == {"right": "inconclusive", "narrow": "differs", "given": "differs"}


@pytest.mark.slow
@pytest.mark.longest
def test_validate_judges_the_named_variables_and_its_reference_can_be_reused(tmp_path):
    options = {"var": "mu", "draws": 1_000, "seed": 1}
    square = {"square": lambda draws: draws["mu"] ** 2}
    report = pb.validate(independent(), [right, narrow], quantities=square, **options)
    assert [x.verdict for x in report.samplers.values()] == ["match", "differs"]
    assert report.reference.p.shape[-1] == 1 and "no other modes were searched" in report.to_html()
    saved = report.save(tmp_path).with_name("reference.nc")
    again = pb.validate(independent(), [right], reference=saved, **options)
    assert again.samplers["right"].verdict == "match"


@pytest.mark.slow
def test_calibrate_ranks_the_named_variables():
    def conjugate(model, draws, random, width=1):
        y, precision = model["y_observed"].get_value(), 1 + SIZE / 2
        return {"mu": random.normal(y.sum() / 2 / precision, width * precision**-0.5, draws)}

    samplers = {"right": conjugate, "narrow": lambda *given: conjugate(*given, width=0.5)}
    result = pb.calibrate(hierarchy(), samplers, var="mu", seed=1, simulations=600, tolerance=0.3)
    assert result.quantities == ["mu"]
    assert [x.verdict for x in result.samplers.values()] == ["match", "differs"]
    with pytest.raises(pb.InputError, match="with --var mu"):
        pb.calibrate(hierarchy(), samplers)


@pytest.mark.slow
def test_equivalent_compares_the_same_free_variables():
    assert pb.equivalent(hierarchy(), hierarchy(), seed=1).verdict == "match"
    assert pb.equivalent(hierarchy(), hierarchy(1.01), seed=1).verdict == "differs"
