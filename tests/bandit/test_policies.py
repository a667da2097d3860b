"""ids, and the field's baselines by their properties."""

import itertools

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy.special import rel_entr

import pmbayes as pb
from pmbayes.bandit.belief import Belief
from pmbayes.bandit.policies import cbp, ids, mario, resolve
from pmbayes.games.catalogue import named
from tests.support import Z, rng
from validation import policies as study

pytestmark = pytest.mark.thorough

LABELS, EASY = named("label-efficient"), pb.games.dp_easy(4)
HOPELESS = pb.Game([[0, 1], [1, 0]], [[0, 0], [0, 0]])
seeds = st.integers(0, 2**32)


def regrets(game, truth, policies, **options):
    """(policy, trial) at the end."""
    return pb.simulate(game, truth, policies, seed=1, **options).data["regret"].values[..., -1]


def under(values, limit):
    """Whether the mean is surely under `limit`."""
    return values.mean() + Z * values.std(ddof=1) / len(values) ** 0.5 < limit


def ready(name, posterior):
    policy = resolve(name, posterior, None)
    return policy.on(Belief(posterior, policy.sampler))


@given(seeds)
def test_no_mixture_has_a_smaller_information_ratio(seed):
    random = rng(seed)
    cost, gain = random.exponential(size=(2, 5)) ** 2
    chances = ids.best_mixture(cost, gain)
    others = np.vstack([np.eye(5), random.dirichlet(np.full(5, 0.2), 3000)])
    assert chances.min() >= 0 and chances.sum() == pytest.approx(1)
    least = ((others @ cost) ** 2 / (others @ gain)).min()
    assert (chances @ cost) ** 2 / (chances @ gain) <= least * (1 + 1e-9)


def test_information_is_what_its_formula_says():
    p = rng().dirichlet(np.ones(4), 500)
    losses, shown = p @ EASY.loss.T, p @ EASY.signal.T
    best, stake = losses.argmin(axis=1), losses[:, 1] - losses.min(axis=1)
    rows = sum(
        (stake * (best == c)).mean() * rel_entr(shown[best == c].mean(axis=0), shown.mean(axis=0))
        for c in set(best)
    )
    found = ids.information(ready("ids", pb.Posterior(EASY)).cloud(p), 1)
    assert found == pytest.approx(np.bincount(EASY.pairs[:, 0], rows), abs=1e-12)


def test_ids_learns_the_hard_game_that_thompson_sampling_cannot():
    truths = study.two_outcomes("imbalanced", 30)
    thompson, ours = regrets(LABELS, truths, ["exact", "ids"], horizon=3000)
    assert under(ours - 0.1 * thompson, 0)
    warned = pb.simulate(LABELS, [0.3, 0.7], horizon=5, trials=1, seed=1).warnings
    assert any("linear regret" in one and "ids" in one for one in warned)


def test_ids_beats_thompson_sampling_at_pricing():
    thompson, ours = regrets(pb.games.dp_easy(3), None, ["exact", "ids"], horizon=2000, trials=200)
    assert under(ours - thompson, 0)


def test_ids_shows_what_a_wrong_posterior_costs():
    def right(posterior, draws, rng):
        (telling,) = np.flatnonzero(LABELS.feedback[:, 0] != LABELS.feedback[:, 1])
        return rng.dirichlet(1 + posterior.counts[telling, LABELS.feedback[telling]], draws)

    def overconfident(posterior, draws, rng):
        p = right(posterior, draws, rng)
        return p[0] + 0.01 * (p - p[0])

    policies = {"right": ("ids", right), "wrong": ("ids", overconfident), "ours": "ids"}
    good, bad, ours = regrets(LABELS, [0.2, 0.8], policies, horizon=1000, trials=30)
    assert under(good - bad, 0)
    assert not under(good - ours, 0) and not under(ours - good, 0)


@given(seeds)
def test_mario_leaves_no_action_with_less_than_one_beyond_it(seed):
    random = rng(seed)
    parent = np.array([-1, *(random.integers(k) for k in range(1, 8))])
    before = random.dirichlet(np.full(8, 0.5))
    mario.transfer(after := before.copy(), parent)
    assert after.sum() == pytest.approx(1) and (after >= before / 8 - 1e-12).all()
    assert (after[parent[1:]] >= after[1:] - 1e-12).all()
    depth = np.zeros(8)
    for k in range(1, 8):
        depth[k] = depth[parent[k]] + 1
    assert after @ depth <= before @ depth + 1e-12


def test_mario_is_thompson_sampling_on_dp_easy_while_the_greedy_price_leads():
    """As the TSPM paper says. Each price there is a neighbour of every other."""
    posterior = pb.Posterior(EASY, [[9, 0], [14, 3], [5, 9], [2, 11]])
    p = pb.sample(posterior, 2000, seed=1).posterior["p"].values[0]
    policy = ready("mario", posterior)
    assert policy.mixture(policy.cloud(p)) == pytest.approx(EASY.prob_best(p))


def test_mario_plays_the_thin_action_that_thompson_sampling_never_does():
    game = pb.Game([[0, 1], [0.5, 0.5], [1, 0]], [[0, 0], [0, 1], [0, 0]])
    thompson, ours = regrets(game, [0.2, 0.8], ["exact", "mario"], horizon=2000, trials=20)
    assert under(ours - 0.1 * thompson, 0)


@pytest.mark.parametrize("name", ["dp-easy:4", "dp-hard:4", "label-efficient", "apple-tasting"])
def test_cbps_observers_estimate_each_difference_in_loss(name):
    game = named(name)
    policy = cbp.Cbp(game)
    first, second = policy._pairs.T
    differences = (game.loss[first] - game.loss[second]) / np.ptp(game.loss[policy._pareto])
    assert policy.tables.observers @ game.signal == pytest.approx(differences, abs=1e-9)


def test_cbp_keeps_only_the_best_action_once_every_sign_is_sure():
    policy = cbp.Cbp(EASY)
    for p in rng().dirichlet(np.ones(4), 20):
        losses = (EASY.loss @ p)[policy._pairs]
        roles = policy.roles(np.sign(losses[:, 0] - losses[:, 1]).astype(int))
        assert np.flatnonzero(roles).tolist() == [EASY.gaps(p).argmin()]


@pytest.mark.parametrize(("name", "balance"), study.PUBLISHED)
def test_randcbp_is_near_its_published_regret(name, balance):
    truths, known = study.two_outcomes(balance, 96), study.PUBLISHED[name, balance]
    ours, wrong = regrets(named(name), truths, ["randcbp", "random"], horizon=20_000)
    assert not under(-ours, -2 * known) and not under(ours, known / 2)
    assert under(-wrong, -2 * known)


def test_pm_dmed_explores_as_the_lower_bound_asks():
    truth = [0.2, 0.8]
    due = pb.analyze(LABELS, truth).to_dict()["lower_bound"] * np.log(50_000)
    (found,) = regrets(LABELS, truth, ["pm-dmed"], horizon=50_000, trials=16)
    assert due / 2 < np.median(found) < 2 * due


@pytest.mark.parametrize(
    ("policy", "name"),
    [*itertools.product(["ids", "cbp", "randcbp", "pm-dmed"], ["dp-hard:3", "bernoulli-bandit:2"])],
)
def test_regret_is_far_from_linear(policy, name):
    truth = [0.3, 0.7] if "bandit" in name else [0.1, 0.8, 0.1]
    ours, blind = regrets(named(name), truth, [policy, "random"], horizon=20_000, trials=6)
    assert under(ours - 0.3 * blind, 0)


@pytest.mark.parametrize(
    ("policy", "game", "message"),
    [
        *((one, HOPELESS, "hopeless") for one in ("cbp", "randcbp", "pm-dmed", "mario")),
        ("mario", LABELS, "easy games only.*use ids"),
        *((one, pb.games.linear_bandit(np.eye(2)), "finite") for one in ("ids", "cbp")),
    ],
)
def test_a_game_outside_a_policys_theory_is_refused(policy, game, message):
    with pytest.raises(pb.InputError, match=message):
        pb.simulate(game, [0.3, 0.7], [policy], horizon=5, trials=1)


@pytest.mark.parametrize("policy", ["exact", "ids", "mario", "cbp", "randcbp", "pm-dmed"])
def test_a_forbidden_action_makes_no_others_tie(policy):
    game = pb.Game([[0, 1], [1, 0], [1e14, 1e14]], [[0, 1]] * 3)
    found = pb.simulate(game, [0.6, 0.4], [policy], horizon=200, trials=10, seed=1)
    assert found.gaps[:2] == pytest.approx([0, 0.2])
    assert found.policies[policy]["regret"] > 0
    assert game.prob_best(np.array([[0.6, 0.4]])).tolist() == [1, 0, 0]
    assert len(pb.analyze(game).to_dict()["pareto"]) == 2
