"""The reference finds every mode and weighs it, or says that it could not."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

import pmbayes as pb
from pmbayes.base.variables import Variable
from pmbayes.checking.reference import pilots
from pmbayes.checking.reference.health import Problem
from pmbayes.checking.reference.modes import REMEDY
from pmbayes.checking.reference.run import Reference, Search
from pmbayes.checking.reference.search import ModeSearch
from pmbayes.checking.selection import Order, Selection
from pmbayes.stats import bridge
from pmbayes.stats.extent import Extent, outlying_draws, split_at_valleys
from tests.support import ROOT, Z, needs_stan, rng
from validation import multimodal

pytestmark = pytest.mark.thorough

MODELS = ROOT / "tests/models/inputs"


def two_normals(share):
    return lambda model, draws, rng: {"x": rng.normal(20 * (rng.random(draws) < share))}


def assert_weights(reference, truth):
    assert len(reference.modes) == len(truth)
    for mode, weight in zip(reference.modes, truth, strict=True):
        assert abs(mode.weight - weight) < Z * mode.weight_se < 0.03


@pytest.fixture(scope="module")
def report():
    with pm.Model() as model:
        pm.NormalMixture("x", w=[0.7, 0.3], mu=[0, 20], sigma=[1, 1])
    samplers = {"exact": two_normals(0.3), "one": two_normals(0), "even": two_normals(0.35)}
    return pb.validate(model, samplers, seed=1)


def test_a_lost_mode_and_a_wrong_weight_are_named(report):
    exact, one, even = report.samplers.values()
    assert (exact.verdict, one.verdict, even.verdict) == ("match", "differs", "differs")
    assert "misses the mode at x = 20, which holds 30%" in one.reason
    assert even.reason.startswith("Wrong weights: the mode at x = ")
    assert_weights(report.reference, [0.7, 0.3])
    assert "It has 2 modes" in str(report) and "<h2>Modes</h2>" in report.to_html()
    listed = report.to_dict()["reference"]["modes"]
    assert [mode["mean"][0] for mode in listed] == pytest.approx([0, 20], abs=0.05)


def test_modes_outlast_the_cache_and_the_file(report, tmp_path):
    report.save(tmp_path)
    for reference in ("pymc", tmp_path / "reference.nc"):
        again = pb.validate(report.posterior, {"one": two_normals(0)}, reference=reference, seed=1)
        assert again.reference.search == report.reference.search
        assert again.samplers["one"].reason == report.samplers["one"].reason  # also when alone
    judged = pb.judge(tmp_path / "reference.nc", {"x": rng().normal(size=(4, 2000))})
    assert "misses the mode" in judged.samplers["draws"].reason


def test_the_error_of_the_weights_is_carried_into_every_test(report):
    """A weight that is 3% off is a fault, unless the reference's own may be off by as much."""
    vague = replace(report.reference, search=Search((0.7, 0.3), (0.08, 0.08)))
    verdicts = [
        pb.validate(report.posterior, [two_normals(0.33)], reference=reference, seed=1).samplers
        for reference in (report.reference, vague)
    ]
    assert [one["<lambda>"].verdict for one in verdicts] == ["differs", "inconclusive"]


@pytest.mark.slow
def test_judged_draws_lead_to_a_mode_that_dispersed_starts_miss(monkeypatch):
    monkeypatch.setattr(pilots.PilotSearch, "disperse", lambda self: None)
    problem = multimodal.mixture([0.7, 0.3], [[0, 0, 0], [9, -40, 2]], [1, 0.3])

    def strayed(model, draws, rng):
        return {
            "x": problem.sampler(1)(model, draws, rng)["x"] + 7 * (rng.random((draws, 1)) < 0.3)
        }

    model = problem.build()
    alone = pb.validate(model, [strayed], seed=1)
    assert (alone.samplers["strayed"].verdict, len(alone.reference.modes)) == ("differs", 1)
    both = pb.validate(model, {"exact": problem.sampler(), "one": problem.sampler(1)}, seed=1)
    assert [one.verdict for one in both.samplers.values()] == ["match", "differs"]
    assert "The draws of exact led to a mode" in str(both)
    assert_weights(both.reference, [0.7, 0.3])
    given = pb.validate(model, [problem.sampler()], reference=alone.reference.p, seed=1)
    assert given.samplers["<lambda>"].verdict == "inconclusive"
    assert "it lacks a mode at x[" in given.reference.problems[0]


@pytest.mark.slow
def test_a_healthy_run_in_a_mode_without_mass(cli):
    name = f"{MODELS}/twomodes.py"
    found = cli("validate", f"{name}:build", "--sampler", f"{name}:grid", "--json").json
    assert [one["verdict"] for one in found["samplers"].values()] == ["match"]
    assert found["reference"]["modes"] == [
        {"weight": 1, "weight_se": 0, "mean": [pytest.approx(19.93, abs=0.01)]}
    ]
    assert "under 0.01% of the mass" in found["reference"]["notes"][0]


@pytest.mark.slow
@pytest.mark.parametrize("flags", ["", "--var low --var high", "--sort mu"])
@pytest.mark.longest
def test_exchangeable_components(cli, flags):
    name = f"{MODELS}/mixture.py"
    done = cli("validate", f"{name}:build", "--sampler", f"{name}:grid", "--json", *flags.split())
    assert done.status == 0 and len(done.json["reference"]["modes"]) == 2 - ("sort" in flags)


@pytest.mark.slow
@pytest.mark.longest
def test_a_discrete_variable_that_never_moves():
    with pm.Model() as model:
        pm.Normal("x", 12 * pm.Bernoulli("z", 0.5))
        pm.Normal("y", 12 * pm.Bernoulli("sure", 0.5), observed=12)

    def sampler(chance):
        def draw(model, draws, rng):
            z = 1 * (rng.random(draws) < chance)
            return {"z": z, "x": rng.normal(12 * z), "sure": np.ones(draws)}

        return draw

    stuck = pb.validate(model, {"stuck": sampler(1)}, seed=1)
    assert "misses the mode at z = 0" in stuck.samplers["stuck"].reason
    assert_weights(stuck.reference, [0.5, 0.5])
    right = pb.validate(model, {"exact": sampler(0.5)}, reference=stuck.reference, seed=1)
    assert right.samplers["exact"].verdict == "match"


@pytest.mark.slow
@pytest.mark.longest
def test_a_prior_with_two_modes():
    def either(game):
        with pm.Model() as model:
            x = pm.NormalMixture("x", w=[0.6, 0.4], mu=[-2, 2], sigma=0.1)
            pm.Deterministic("p", pt.stack([pt.sigmoid(x), pt.sigmoid(-x)]))
        return model

    posterior = pb.Posterior(pb.games.full_information(2), None, either)
    first = pb.sample(posterior, draws=5000, seed=1).posterior["p"].values[..., 0]
    assert abs((first > 0.5).mean() - 0.4) < Z * (0.24 / first.size) ** 0.5


@pytest.mark.slow
@pytest.mark.longest
def test_a_stan_program(tmp_path):
    needs_stan()
    (tmp_path / "m.stan").write_text(
        "data { real far; } parameters { real x; real<lower=0> s; } model { s ~ gamma(3, 1);"
        "target += log_mix(0.7, normal_lpdf(x | 0, 1), normal_lpdf(x | far, 0.5)); }"
    )

    def sampler(share):
        def draw(program, draws, rng):
            far = rng.random(draws) < share
            return {"x": rng.normal(25 * far, 1 - far / 2), "s": rng.gamma(3, size=draws)}

        return draw

    for share, verdict in ((0, "differs"), (0.3, "match")):
        found = pb.validate(tmp_path / "m.stan", {"s": sampler(share)}, data={"far": 25}, seed=1)
        assert found.samplers["s"].verdict == verdict
        assert_weights(found.reference, [0.7, 0.3])


@pytest.mark.slow
@pytest.mark.longest
def test_an_angle_has_one_mode_however_often_it_turns_and_a_simplex_has_its_two():
    shapes = np.array([[60.0, 5, 5, 5], [400, 400, 10, 800]])
    with pm.Model() as model:
        pm.VonMises("angle", 3, 4)
        parts = [pm.Dirichlet.dist(shape) for shape in shapes]
        pm.Mixture("p", [0.9, 0.1], parts, default_transform=pm.distributions.transforms.simplex)

    def exact(model, draws, rng):
        p = rng.gamma(shapes[1 * (rng.random(draws) < 0.1)])
        return {"angle": rng.vonmises(3, 4, draws), "p": p / p.sum(axis=1, keepdims=True)}

    found = pb.validate(model, [exact], seed=1)
    assert found.samplers["exact"].verdict == "match"
    assert_weights(found.reference, [0.9, 0.1])


def test_too_many_modes_are_inconclusive_at_once(report, monkeypatch):
    monkeypatch.setattr(pilots, "MOST_MODES", 1)
    found = pb.validate(report.posterior, [two_normals(0.3)], cache=False, seed=2)
    assert (found.exit_status, found.reference.attempts) == (3, 1)
    assert "over 1 modes" in found.samplers["<lambda>"].reason
    assert "--sort" in json.dumps(found.to_dict()["reference"]["remedy"])


@pytest.mark.parametrize("is_sorted", [False, True])
def test_sort_is_advised_within_a_mode_only_if_it_was_not_given(is_sorted):
    every = [Variable(name, (("0", "1"),)) for name in ("mu", "sigma")]
    p = rng().normal([0, 8, 1, 5], 0.1, (4, 500, 4))
    p[0, :, 2:] = p[0, :, :1:-1]  # one chain has the sigmas the other way round
    engineless = SimpleNamespace(variables=every, engine=lambda library: None)
    selection = Selection(order=Order.of(["mu"], every) if is_sorted else None)
    search = ModeSearch(engineless, "pymc", selection, rng(), print)
    problems = (*search._check_mode(p, 1), Problem("it has too many modes", REMEDY))
    healthy = Reference.given(rng().normal(size=(4, 1000, 4)))
    reference = replace(healthy, search=Search(problems=problems), sorted_by=selection.sorted_by)
    within, overall = (problem.remedy for problem in reference.diagnosis)
    assert ("--sort" in within, "--sort" in overall) == (not is_sorted, not is_sorted)
    assert ("the whole list mu,sigma" in within) == is_sorted


@pytest.mark.parametrize("size", [1, 8, 40])
def test_the_bridge_and_its_error_on_a_skewed_and_correlated_density(size):
    law, discrete, misses = stats.loggamma(2), np.zeros(size, dtype=bool), []

    def log_density(x):
        """The log density of a random walk with those steps, times e⁵."""
        return law.logpdf(np.diff(x, prepend=0)).sum(axis=1) + 5

    for random in rng().spawn(20):
        draws = law.rvs((4000, size), random_state=random).cumsum(axis=1)
        mass, error = bridge.log_mass(draws, log_density, discrete, random)
        misses.append((mass - 5) / error)
    assert abs(np.mean(misses)) < Z / 20**0.5 and abs(np.log(np.std(misses))) < Z / 40**0.5
    mass, error = bridge.log_mass(1.2 * draws, log_density, discrete, random)
    assert abs(mass - 5) > Z * error  # draws of another density give another mass


def test_the_ess_of_the_weights_covers_any_quantity():
    search, random = Search((0.6, 0.3, 0.1), (0.01, 0.03, 0.05)), rng()
    masses = search.weights * np.exp(random.normal(0, search.errors, (20_000, 3)))
    weights = masses / masses.sum(axis=1, keepdims=True)
    assert weights.std(axis=0) == pytest.approx(search.weight_errors, rel=Z / 200)
    for means in random.normal(size=(20, 3)):
        between = np.cov(means, aweights=search.weights, ddof=0)
        assert (weights @ means).var() < 1.05 * between / search.ess


def test_a_territory_holds_its_own_law_and_no_offset_in_many_dimensions():
    own, other = rng().normal(size=(2, 4000, 50))
    extent = Extent(own)
    assert extent.contains(other[:30]) and not len(outlying_draws([extent], other))
    assert not extent.contains(other[:30] + 1) and len(outlying_draws([extent], other + 1))


def test_only_a_valley_that_is_seldom_crossed_separates():
    random = rng()
    noise, often = random.normal(size=(4, 5000, 3)), random.random((4, 5000, 1)) < 0.3
    seldom = np.repeat(random.random((4, 10, 1)) < 0.3, 500, axis=1)
    assert [len(split_at_valleys(noise + 5 * side, 8)) for side in (often, seldom)] == [1, 2]
    slow_count = np.rint(np.repeat(random.normal(0, 2, (4, 100, 1)), 50, axis=1))
    assert len(split_at_valleys(slow_count, 8)) == 1


def test_one_mode_is_listed_as_such():
    (mode,) = Reference.given(rng().normal(3, size=(4, 1000, 1))).modes
    assert (mode.weight, mode.weight_se) == (1, 0) and mode.mean == pytest.approx([3], abs=0.1)
