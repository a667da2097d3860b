import numpy as np
import pytest

import pmbayes as pb
from pmbayes.bandit import exact_player
from pmbayes.bandit.mcmc_player import McmcPlayer
from pmbayes.diagnostics.calibration import PLAYED, judge_ranks
from pmbayes.reference import pymc_engine
from pmbayes.samplers import exact
from tests.support import rng

GAME = pb.games.dp_easy(3)


@pytest.mark.slow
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
    monkeypatch.setattr(McmcPlayer, "sweeps", 0)
    found = pb.calibrate(GAME, ["mcmc"], simulations=150, seed=1).samplers["mcmc"]
    assert found.verdict == "differs"
    assert PLAYED in found.reason


def test_a_stale_envelope_is_caught_by_the_draws_played(monkeypatch):
    play = exact_player._play
    monkeypatch.setattr(
        exact_player, "_play", lambda board, lacking, *rest: play(board, 0 * lacking, *rest)
    )
    found = pb.calibrate(GAME, simulations=300, rounds=10, seed=1).samplers["exact"]
    assert found.verdict == "differs"
    assert PLAYED in found.reason


def test_the_pymc_reference_is_calibrated_with_one_compilation():
    compilations = pymc_engine._compiled.cache_info().misses
    found = pb.calibrate(GAME, ["pymc"], simulations=100, tolerance=0.6, seed=1).samplers["pymc"]
    assert found.verdict == "match"
    assert pymc_engine._compiled.cache_info().misses == compilations + 1


def test_too_few_simulations_or_a_failure_is_never_a_match():
    def fragile(posterior, draws, rng):
        assert posterior.counts[2, 0] < 15
        return exact.sample(posterior, draws, rng)

    result = pb.calibrate(GAME, ["exact", fragile], simulations=40, rounds=3, seed=1)
    assert [one.verdict for one in result.samplers.values()] == ["inconclusive"] * 2
    assert result.exit_status == 3


def test_false_alarms_are_rare():
    found = [
        judge_ranks({"design": rng(k).random((200, 5))}, list("abcde"), 0.9) for k in range(300)
    ]
    assert sum(one.verdict == "differs" for one in found) <= 4  # 0.6 expected; 5 has chance 0.0004
