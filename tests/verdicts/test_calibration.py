import numpy as np
import pymc as pm
import pytest
import xarray

import pmbayes as pb
from pmbayes.base.loading import user_function
from pmbayes.monitoring.bandit.policies import exact as exact_policy
from pmbayes.monitoring.bandit.policies.mcmc import McmcThompson
from pmbayes.monitoring.samplers import exact
from pmbayes.monitoring.simulator import PLAYED
from pmbayes.stats.ranks import judge_ranks, rank_statistics
from tests.support import ROOT, rng
from validation import faults

pytestmark = pytest.mark.thorough

GAME = pb.games.dp_easy(3)
MISSING = ROOT / "tests/models/inputs/missing.py"


@pytest.mark.slow
@pytest.mark.longest
def test_correct_samplers_match_and_the_gaussian_proposal_does_not():
    result = pb.calibrate(GAME, ["exact", "tspm", "mcmc", "gaussian"], seed=1)
    assert [one.verdict for one in result.samplers.values()] == ["match"] * 3 + ["differs"]
    assert len(result.samplers["exact"].ecdf) == 4
    assert result.exit_status == 0
    assert result.to_html().count("<img") == 4


@pytest.mark.parametrize(
    ("game", "prior"), [(pb.games.bernoulli_bandit(2), None), (GAME, "dirichlet:0.5")]
)
def test_reused_envelopes_of_the_other_kinds(game, prior):
    found = pb.calibrate(game, simulations=500, prior=prior, rounds=150, tolerance=0.3, seed=1)
    assert found.samplers["exact"].verdict == "match"


def test_a_sampler_that_ignores_the_data_is_caught_by_the_log_likelihood():
    def prior(posterior, draws, rng):
        return rng.dirichlet(np.ones(3), draws)

    result = pb.calibrate(GAME, [prior], simulations=100, rounds=10, seed=1)
    assert (result.samplers["prior"].verdict, result.exit_status) == ("differs", 1)
    assert "log-likelihood are about" in result.samplers["prior"].reason


def test_nan_differs():
    def broken(posterior, draws, rng):
        return np.full((draws, 3), np.nan)

    found = pb.calibrate(GAME, [broken], seed=1).samplers["broken"]
    assert found.verdict == "differs" and "NaN" in found.reason


def test_a_chain_that_stops_moving_in_the_loop_is_caught_by_the_draws_played(monkeypatch):
    monkeypatch.setattr(McmcThompson, "sweeps", 0)
    found = pb.calibrate(GAME, ["mcmc"], simulations=150, seed=1).samplers["mcmc"]
    assert found.verdict == "differs"
    assert PLAYED in found.reason


def test_a_stale_envelope_is_caught_by_the_draws_played(monkeypatch):
    play = exact_policy._play
    monkeypatch.setattr(
        exact_policy, "_play", lambda board, lacking, *rest: play(board, 0 * lacking, *rest)
    )
    found = pb.calibrate(GAME, simulations=300, rounds=10, seed=1).samplers["exact"]
    assert found.verdict == "differs"
    assert PLAYED in found.reason


@pytest.mark.slow
def test_the_pymc_reference_is_calibrated_with_one_compilation(compilations):
    found = pb.calibrate(GAME, ["pymc"], simulations=100, tolerance=0.6, seed=1).samplers["pymc"]
    assert found.verdict == "match"
    assert len(compilations) == 1


def test_too_few_simulations_or_a_failure_is_never_a_match():
    def fragile(posterior, draws, rng):
        assert posterior.counts[2, 0] < 15
        return exact.sample(posterior, draws, rng)

    result = pb.calibrate(GAME, ["exact", fragile], simulations=40, rounds=3, seed=1)
    assert [one.verdict for one in result.samplers.values()] == ["inconclusive"] * 2
    assert result.exit_status == 3


def test_false_alarms_are_rare():
    def verdict(random):
        ranks = [rank_statistics(one, random) for one in random.normal(size=(200, 5, 64))]
        return judge_ranks({"design": np.array(ranks)}, list("abcde"), 0.9).verdict

    found = [verdict(rng(k)) for k in range(300)]
    assert found.count("differs") <= 4  # 0.6 expected; 5 has chance 0.0004
    assert set(found) - {"differs"} == {"match"}


def test_rare_far_outliers_never_match():
    options = {"simulations": 250, "plays": 500, "rounds": 5, "tolerance": 0.5, "seed": 1}
    found = pb.calibrate(GAME, [faults.rare_strays, "exact"], **options).samplers
    assert [one.verdict == "match" for one in found.values()] == [False, True]
    assert "Rare draws lie far out" in found["rare_strays"].reason


def test_underflow_under_a_light_prior_is_no_fault():
    def heavier(posterior, draws, rng):
        return exact.sample(pb.Posterior(GAME, posterior.counts, "dirichlet:0.1"), draws, rng)

    options = {"simulations": 300, "rounds": 5, "tolerance": 0.4, "seed": 1}
    found = pb.calibrate(GAME, ["exact", heavier], prior="dirichlet:0.001", **options).samplers
    assert [one.verdict for one in found.values()] == ["match", "differs"]


def test_the_ranks_are_saved(tmp_path):
    result = pb.calibrate(GAME, simulations=20, rounds=3, seed=1)
    result.save(tmp_path)
    with xarray.open_dataset(tmp_path / "ranks.nc", engine="h5netcdf") as saved:
        ranks = saved["rank"].sel(sampler="exact", design=PLAYED)
        assert (ranks.values == result.samplers["exact"].ranks[PLAYED]).all()
        assert list(ranks["quantity"].values) == result.quantities


def test_integer_data_under_a_normal_are_not_cut_to_integers():
    with pm.Model() as model:
        seen = pm.Data("seen", np.array([1, 0, 2]))
        pm.Normal("y", pm.Normal("mu"), observed=seen, shape=seen.shape)

    def exact(model, draws, rng):
        y = model["seen"].get_value()
        assert (y != np.rint(y)).all()
        return {"mu": rng.normal(y.sum() / 4, 0.5, draws)}

    result = pb.calibrate(model, [exact], simulations=100, tolerance=0.6, seed=1)
    assert result.samplers["exact"].verdict == "match"
    assert model["seen"] is seen and seen.name == "seen"
    assert seen.get_value().tolist() == [1, 0, 2]


def test_every_recipe_for_the_data_works_with_missing_values():
    def released(model, draws, rng):
        data = model["y_observed_observed"].get_value()
        assert np.array_equal(data, model["y_observed"].get_value())
        assert np.array_equal(data, model.rvs_to_values[model["y_observed"]].eval())
        return user_function(f"{MISSING}:by_manual")(model, draws, rng)

    result = pb.calibrate(f"{MISSING}:build", [released], simulations=60, tolerance=0.9, seed=1)
    assert result.samplers["released"].verdict == "match"


@pytest.mark.slow
def test_imputations_that_ignore_the_mean_differ():
    plugin = {"plugin": f"{MISSING}:plugin"}
    result = pb.calibrate(f"{MISSING}:build", plugin, seed=1)
    assert result.samplers["plugin"].verdict == "differs"


def normal_verdict(seed, *, sd=1.0, correlation=0.4):
    """On draws of two normals, whose true sd is 1 and correlation 0.4."""
    random = rng(seed)
    truths = random.multivariate_normal([0, 0], [[1, 0.4], [0.4, 1]], (1000, 1))
    draws = sd * random.multivariate_normal(
        [0, 0], [[1, correlation], [correlation, 1]], (1000, 63)
    )
    ranks = [rank_statistics(values.T, random) for values in np.hstack([truths, draws])]
    return judge_ranks({"design": np.array(ranks)}, ["a", "b"], 0.2)


@pytest.mark.parametrize("seed", range(5))
def test_right_marginals_with_the_wrong_correlation_differ(seed):
    right = normal_verdict(seed)
    assert right.verdict == "match" and "a spread 15% off" in right.reason
    independent = normal_verdict(seed, correlation=0)
    assert independent.verdict == "differs"
    assert "a and b have the wrong correlation" in independent.reason


@pytest.mark.parametrize("sd", [1.16, 1 / 1.16])
def test_a_spread_past_the_stated_tolerance_never_matches(sd):
    assert [normal_verdict(seed, sd=sd).verdict for seed in range(5)] == ["differs"] * 5
