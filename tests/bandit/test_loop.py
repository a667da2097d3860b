import math

import numpy as np
import pytest

import pmbayes as pb
from pmbayes.monitoring.bandit import policies
from pmbayes.monitoring.bandit.policies.feedexp3 import FeedExp3
from pmbayes.monitoring.bandit.trial import Setting
from pmbayes.monitoring.games.catalogue import named
from pmbayes.monitoring.samplers import laplace
from tests.support import Z, rng
from validation import baseline, common

pytestmark = pytest.mark.thorough

GAME = pb.games.dp_easy(3)


def distance(policy, known):
    return abs(policy["regret"] - known[0]) / math.hypot(policy["regret_se"], known[1])


@pytest.mark.parametrize("name", ["dp-easy:3", "dp-easy:5", "dp-hard:3"])
def test_known_regrets(name):
    known = common.known_regrets(name)
    found = pb.simulate(named(name), None, list(known), seed=1).policies
    for policy in known:
        assert distance(found[policy], known[policy]) < Z, policy
    assert distance(found["gaussian"], known["tspm"]) > Z


def test_the_plain_numpy_loop_has_the_same_regret():
    random = rng()
    plain = [baseline.play(GAME, 0, 300, random) for _ in range(40)]
    known = np.mean(plain), np.std(plain, ddof=1) / 40**0.5
    found = pb.simulate(GAME, None, ["gaussian", "exact"], horizon=300, trials=400, seed=1).policies
    assert distance(found["gaussian"], known) < Z < distance(found["exact"], known)


def test_random_play_and_the_warm_up_cost_the_mean_gap():
    gaps = GAME.gaps(GAME.default_truth)
    result = pb.simulate(GAME, None, ["random", "tspm"], horizon=60, trials=400, seed=1)
    assert distance(result.policies["random"], (60 * gaps.mean(), 0)) < Z
    assert result.policies["tspm"]["regret"] == pytest.approx(20 * gaps.sum())
    assert "whole horizon" in result.warnings[0]


def test_results_do_not_depend_on_threads_or_on_other_policies():
    names = ["exact", "tspm", "mcmc", "bpm-ts", "feedexp3"]
    one, three = (
        pb.simulate(GAME, None, order, horizon=500, trials=7, jobs=jobs, seed=3).data
        for jobs, order in ((1, names), (3, names[::-1]))
    )
    assert one.equals(three.sel(policy=names))


def test_tspm_out_of_budget_plays_exact_draws_and_says_so():
    options = {"horizon": 120, "trials": 150, "warmup": 2, "seed": 1}
    starved = pb.simulate(GAME, None, ["tspm"], budget=3, **options)
    fed = pb.simulate(GAME, None, ["tspm", "gaussian"], **options).policies
    found = starved.policies["tspm"]
    assert found["fallback_rounds"] > 5000
    assert found["rejections_are_lower_bound"] and not fed["tspm"]["rejections_are_lower_bound"]
    assert "lower bound" in starved.warnings[0]
    known = found["regret"], found["regret_se"]
    assert distance(fed["tspm"], known) < Z < distance(fed["gaussian"], known)


def test_a_failed_trial_fails_the_run():
    with pytest.raises(pb.BudgetError, match=r"policy tspm:0\.5, round \d+.*acceptance rate"):
        pb.simulate(GAME, None, ["tspm:0.5"], budget=1, horizon=500, trials=4, seed=1)


def test_what_is_kept_does_not_grow_with_the_horizon():
    data = pb.simulate(GAME, horizon=10**6, trials=1, seed=1).data
    assert data.sizes["round"] <= 240
    assert data["round"][-1] == 10**6


@pytest.mark.parametrize(
    ("name", "prior"),
    [("dp-easy:100", None), ("dp-easy:8", "dirichlet:0.5"), ("bernoulli-bandit:3", "dirichlet:2")],
)
def test_exact_plays_other_games_and_priors(name, prior):
    game = named(name)
    truth = rng().dirichlet(np.ones(len(game.outcomes)))
    found = pb.simulate(game, truth, ["exact"], horizon=1000, trials=2, prior=prior, seed=1)
    assert found.policies["exact"]["regret"] < 0.5 * 1000 * game.gaps(truth).mean()


def test_a_function_plays_as_its_built_in_twin_does():
    def mine(posterior, draws, rng):
        return laplace.sample(posterior, draws, rng).p

    data = pb.simulate(GAME, None, ["laplace", mine], horizon=50, trials=3, seed=1).data["regret"]
    assert (data.sel(policy="mine") == data.sel(policy="laplace")).all()


def test_a_policy_class_sees_its_actions_and_symbols():
    seen = []

    class Dearest:
        def __init__(self, game, horizon):
            self.action = len(game.actions) - 1

        def choose(self, rng):
            return self.action

        def observe(self, action, feedback):
            seen.append((action, GAME.symbols[feedback]))

    found = pb.simulate(GAME, None, [Dearest], horizon=2000, trials=1, seed=1).policies["Dearest"]
    assert found["regret"] == pytest.approx(2000 * GAME.gaps(GAME.default_truth)[2])
    assert set(seen) == {(2, "bought"), (2, "not bought")}
    assert abs(seen.count((2, "bought")) - 400) < Z * (2000 * 0.2 * 0.8) ** 0.5

    Dearest.choose = lambda self, rng: 3
    with pytest.raises(pb.SamplerError, match="round 1: choose gave 3"):
        pb.simulate(GAME, None, [Dearest], horizon=5, trials=1)


def test_feedexp3_learns_a_duelling_bandit_whose_losses_are_not_observable():
    game = pb.games.duelling_bandit(3)
    assert np.linalg.matrix_rank(np.vstack([game.signal, game.loss])) > np.linalg.matrix_rank(
        game.signal
    )
    policy = FeedExp3(game)
    pareto, links = policy.pareto, policy.links
    assert links @ game.signal == pytest.approx(game.loss[pareto] - game.loss[pareto[0]])
    truth = np.kron(np.kron([0.2, 0.8], [0.6, 0.4]), [0.7, 0.3])
    horizon = 100_000
    result = pb.simulate(game, truth, ["feedexp3"], horizon=horizon, trials=20, seed=1)
    late = result.data["regret"].sel(round=[horizon // 2, horizon]).diff("round").values.ravel()
    # Once it has learnt, exploration is all that it pays for.
    cost = 6**0.5 * (math.log(6) / horizon) ** 0.25 * game.gaps(truth).mean() * horizon / 2
    assert abs(late.mean() - cost) < Z * late.std(ddof=1) / 20**0.5


def test_feedexp3_estimates_are_unbiased():
    setting = Setting(pb.Posterior(GAME), GAME.check_truth(None)[None], 400, 1)
    policy, totals = policies.resolve("feedexp3", setting.start, None), []
    for index in range(400):
        trial = setting.trial(policy, index)
        trial.play(400)
        totals.append(trial.policy.estimates[1:] / 400)
    true = GAME.gaps(setting.truths[0])[1:] / np.ptp(GAME.loss)
    assert (np.abs(np.mean(totals, axis=0) - true) < Z * np.std(totals, axis=0) / 20).all()


def test_feedexp3_refuses_a_hopeless_game():
    with pytest.raises(pb.InputError, match="hopeless"):
        pb.simulate(pb.Game([[0, 1], [1, 0]], [[0, 0], [0, 0]]), [0.3, 0.7], ["feedexp3"])


def test_the_warning_of_linear_regret_is_earned_even_in_an_easy_game():
    game = pb.Game([[0, 1], [1, 0], [0.5, 0.5]], [[0, 0], [0, 0], [0, 1]])
    result = pb.simulate(game, [0.8, 0.2], horizon=1000, trials=20, seed=1)
    assert "linear regret" in result.warnings[0]
    assert distance(result.policies["exact"], (1000 * 0.6 / 2, 0)) < Z
    assert not pb.simulate(GAME, horizon=10, trials=1, seed=1).warnings


def test_draws_off_the_simplex_are_played_with_a_warning():
    def doubled(posterior, draws, rng):
        return 2 * rng.dirichlet(np.ones(3), draws)

    found = pb.simulate(pb.games.dp_easy(3), None, [doubled], horizon=5, trials=2, seed=1)
    assert "off the simplex in 100.0% of rounds" in found.warnings[0]


def test_a_policy_that_exits_is_an_error_that_gives_the_line():
    class Quits:
        def __init__(self, game, horizon):
            raise SystemExit

        choose = observe = None

    with pytest.raises(pb.SamplerError, match=r"SystemExit.*test_loop\.py, line \d+"):
        pb.simulate(pb.games.dp_easy(3), None, [Quits], seed=1)
