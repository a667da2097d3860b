"""A prior that is a user's PyMC model."""

import numpy as np
import pymc as pm
import pytest

import pmbayes as pb
from pmbayes.monitoring.samplers import exact
from tests.support import Z, gap, quadrature

pytestmark = pytest.mark.thorough

GAME, COUNTS = pb.games.dp_easy(3), [[5, 0], [9, 3], [1, 7]]
SAME = "dirichlet:4,1,2"


def skewed(game):
    with pm.Model() as model:
        pm.Dirichlet("p", np.array([4.0, 1, 2]))
    return model


@pytest.fixture(scope="module")
def posterior():
    return pb.Posterior(GAME, COUNTS, prior=skewed)


def under(prior):
    return lambda given, draws, rng: exact.sample(
        pb.Posterior(GAME, given.counts, prior), draws, rng
    )


def test_validate_judges_by_that_prior_and_built_ins_say_that_they_cannot(posterior):
    built_in = ["exact", "tspm", "gaussian", "mcmc", "laplace"]
    samplers = {"right": under(SAME), "flat": under(None)} | {name: name for name in built_in}
    right, flat, *others = pb.validate(posterior, samplers, seed=1).samplers.values()
    assert (right.verdict, flat.verdict) == ("match", "differs")
    for one in others:
        assert one.verdict == "inconclusive" and "skewed" in one.reason


def test_sample_draws_by_nuts_and_says_so(posterior):
    found = pb.sample(posterior, 3000, chains=2, seed=1).posterior
    assert (found.attrs["sampler"], found.attrs["exact"]) == ("nuts", 0)
    assert "are not exact" in found.attrs["warnings"]
    for prior, right in ((SAME, True), (None, False)):
        known = quadrature(pb.Posterior(GAME, COUNTS, prior).log_density, 3)
        assert (gap(found["p"].values, *known) < Z) == right


def test_its_density_and_gradient(posterior):
    same, p = pb.Posterior(GAME, COUNTS, SAME), np.array([[0.2, 0.3, 0.5], [0.6, 0.3, 0.1]])
    assert np.ptp(posterior.log_density(p) - same.log_density(p)) < 1e-9
    assert posterior.gradient(p) == pytest.approx(same.gradient(p))


@pytest.mark.slow
def test_calibrate_draws_its_truths_from_it():
    samplers = {"right": under(SAME), "flat": under(None), "exact": "exact"}
    options = {"simulations": 300, "plays": 4, "rounds": 4, "tolerance": 0.35, "seed": 1}
    found = pb.calibrate(GAME, samplers, prior=skewed, **options).samplers
    assert [one.verdict for one in found.values()] == ["match", "differs", "inconclusive"]


PRIORS = """import pymc as pm

def short(game):
    with pm.Model() as model:
        pm.Dirichlet("p", [1, 1])
    return model

def loose(game):
    with pm.Model() as model:
        pm.Uniform("p", shape=3)
    return model
"""


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("sample dp-easy:3 --prior p.py:short", "the game has 3 outcomes"),
        ("validate dp-easy:3 --prior p.py:loose", "sum to 1"),
        ("simulate dp-easy:2 --prior p.py:short", "a prior of your own serves"),
    ],
)
def test_bad_priors(cli, tmp_path, command, message):
    (tmp_path / "p.py").write_text(PRIORS)
    done = cli(*command.split())
    assert done.status == 2 and message in done.err


def test_opening_an_agent_never_runs_a_prior(tmp_path):
    (tmp_path / "p.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    pb.Agent(GAME).save(path := tmp_path / "agent.json")
    path.write_text(path.read_text().replace("gaussian:0.001", f"{tmp_path}/p.py:f"))
    with pytest.raises(pb.InputError, match="a prior of your own"):
        pb.Agent.load(path)
    assert not (tmp_path / "ran").exists()
