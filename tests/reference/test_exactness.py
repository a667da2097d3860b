"""Exact draws are checked before they are trusted, "pymc" means NUTS, and NUTS is bounded."""

import numpy as np
import pytest
from scipy import stats

import pmbayes as pb
from pmbayes.backends.functions import engine
from pmbayes.checking.density import METER
from pmbayes.checking.engine import Settings
from pmbayes.checking.reference import exactness
from pmbayes.testing import assert_invariant
from pmbayes.workflows.resolve import as_target


def normal(change, dim=2):
    def exact(n, rng):
        return change(rng.normal(size=(n, dim)))

    return pb.Density(lambda x: -(x**2).sum(-1) / 2, dim, exact=exact)


def mixture(weight):
    def logp(x):
        return np.logaddexp(-(x**2).sum(-1) / 2, np.log(3 / 7) - ((x - 7) ** 2).sum(-1) / 2)

    def exact(n, rng):
        return rng.normal(size=(n, 10)) + 7 * (rng.random((n, 1)) < weight)

    return pb.Density(logp, 10, exact=exact)


def exponential(exact=None):
    return pb.Density(lambda x: np.where(x[:, 0] > 0, -x[:, 0], -np.inf), 1, exact=exact)


RIGHT = {
    "normal": normal(lambda z: z),
    "mixture": mixture(0.3),
    "an edge": exponential(lambda n, rng: rng.exponential(size=(n, 1))),
    "Cauchy": pb.Density(
        lambda x: -np.log1p(x**2).sum(-1), 3, exact=lambda n, rng: rng.standard_cauchy((n, 3))
    ),
    "NaN outside": pb.Density(
        lambda x: (np.log(x) - x).sum(-1), 2, exact=lambda n, rng: rng.gamma(2, size=(n, 2))
    ),
}
WRONG = {
    "the spread of x": normal(lambda z: 1.1 * z),
    r"x\[1\] fell": normal(lambda z: z + np.array([0, 0.15])),
    r"correlation of x\[0\] and x\[1\] fell": normal(lambda z: z @ [[1, 0.28], [0, 0.96]]),
    "fell by": mixture(0.4),
    "are ruled out": exponential(lambda n, rng: rng.exponential(size=(n, 1)) - 0.002),
}


@pytest.mark.parametrize("name", RIGHT)
def test_exact_draws_of_the_density_are_accepted(name):
    target = as_target(RIGHT[name])
    assert exactness.check_builtin(target, target.builtin_sampler("exact")) is None


@pytest.mark.parametrize("words", WRONG)
def test_exact_draws_of_another_density_are_refused(words):
    with pytest.raises(pb.InputError, match=f"exact does not draw from logp.*{words}"):
        pb.validate(WRONG[words], ["exact"], seed=1)


def test_a_kernel_is_not_blamed_for_wrong_exact_draws():
    with pytest.raises(pb.InputError, match="exact does not draw from logp"):
        assert_invariant(lambda _, x, rng: rng.normal(size=x.shape), normal(lambda z: 2 * z), 1)


@pytest.mark.slow
def test_a_reference_distribution_is_checked_against_a_pymc_model():
    import pymc as pm

    with pm.Model() as model:
        pm.Gamma("rate", 3, 2)
    draws = {"ours": {"rate": np.random.default_rng(1).gamma(3, 1 / 2, (4, 2500))}}
    report = pb.validate(model, draws_from=draws, reference=stats.gamma(3, scale=1 / 2), seed=1)
    assert report.samplers["ours"].verdict == "match"
    with pytest.raises(pb.InputError, match=r"does not draw from the model.*rate fell"):
        pb.validate(model, draws_from=draws, reference=stats.gamma(3, scale=2), seed=1)


@pytest.mark.slow
def test_pymc_given_outright_is_nuts():
    density = pb.Density(
        lambda x: -(x**2).sum(-1) / 2, 1, lambda x: -x, lambda n, rng: rng.normal(size=(n, 1))
    )
    by_default = pb.validate(density, ["exact"], seed=1)
    assert by_default.reference.engine == "exact"
    assert "Use --reference pymc" in by_default.samplers["exact"].reason
    advised = pb.validate(density, ["exact"], reference="pymc", seed=1)
    assert (advised.reference.engine, advised.samplers["exact"].verdict) == ("pymc", "match")


def run(density):
    return as_target(density).engine("pymc").run([None] * 2, Settings(500, 200, 0.8, 2), 1)


def test_nuts_stops_where_it_cannot_finish_within_its_budget(monkeypatch):
    assert [len(chain.p) for chain in run(RIGHT["normal"])] == [500, 500]
    monkeypatch.setattr(engine, "_MICROSECONDS", 1e5)
    points = METER.points
    with pytest.raises(pb.InputError, match="cannot finish within its budget of 99"):
        run(RIGHT["normal"])
    assert METER.points - points < 5 * 500  # it stopped early: a gradient takes five points


def test_nuts_stops_at_a_hard_edge():
    with pytest.raises(pb.InputError, match=r"NUTS was stopped.*logp is -inf.*unconstrained"):
        run(exponential())
