"""ids, horizon-ucb, and the field's baselines by their properties."""

import itertools

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy.optimize import minimize
from scipy.special import rel_entr

import pmbayes as pb
from pmbayes.monitoring.bandit.belief import Belief
from pmbayes.monitoring.bandit.policies import cbp, hindsight, horizon, ids, mario, resolve
from pmbayes.monitoring.games.catalogue import named
from tests.support import Z, rng
from validation import limit, policies as study

pytestmark = pytest.mark.thorough

LABELS, EASY = named("label-efficient"), pb.games.dp_easy(4)
HOPELESS = pb.Game([[0, 1], [1, 0]], [[0, 0], [0, 0]])
FINITE_ONLY = ("ids", "horizon-ucb", "hindsight", "cbp", "bpm-least")
seeds = st.integers(0, 2**32)


def regrets(game, truth, policies, **options):
    """(policy, trial) at the end."""
    return pb.simulate(game, truth, policies, seed=1, **options).data["regret"].values[..., -1]


def under(values, bound):
    """Whether the mean is surely under `bound`."""
    return values.mean() + Z * values.std(ddof=1) / len(values) ** 0.5 < bound


def fits(values, known):
    """Whether the mean along the first axis is `known`, within its error."""
    error = values.std(axis=0, ddof=1) / len(values) ** 0.5
    return (np.abs(values.mean(axis=0) - known) <= Z * error).all()


def ready(name, posterior, rounds=1):
    policy = resolve(name, posterior, None)
    return policy.on(Belief(posterior, policy.sampler), rounds)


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
    found = ids.information(ready("ids", pb.Posterior(EASY)).particles(p), 1)
    assert found == pytest.approx(np.bincount(EASY.pairs[:, 0], rows), abs=1e-12)


@pytest.mark.parametrize("policy", ["ids", "horizon-ucb"])
def test_it_learns_the_hard_game_that_thompson_sampling_cannot(policy):
    truths = study.two_outcomes("imbalanced", 30)
    thompson, ours = regrets(LABELS, truths, ["exact", policy], horizon=3000)
    assert under(ours - 0.1 * thompson, 0)
    warned = pb.simulate(LABELS, [0.3, 0.7], horizon=5, trials=1, seed=1).warnings
    assert any("linear regret" in one and policy in one for one in warned)


@pytest.mark.longest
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


def test_a_play_removes_the_variance_of_the_posterior_mean():
    game = pb.Game(np.eye(3, 4), [[0, 1, 2, 2], [0, 0, 1, 1], [0, 0, 0, 0]])
    cloud = ready("horizon-ucb", pb.Posterior(game)).particles(rng().dirichlet([1, 2, 3, 0.5], 500))
    cloud.weights[:] = rng(2).dirichlet(np.ones(500))
    centred, means = cloud.p[0] - cloud.weights @ cloud.p[0], cloud.chances @ cloud.weights
    after = cloud.chances * cloud.weights @ centred / means  # the mean, given each symbol
    removed = [horizon.variance_removed(cloud, means, centred, action) for action in range(3)]
    assert removed == pytest.approx(np.bincount(game.pairs[:, 0], means * after**2), abs=1e-15)


@given(seeds, st.sampled_from([1, 30, 10_000]))
def test_horizon_ucb_ignores_the_units_of_loss_and_ends_greedy(seed, rounds):
    random = rng(seed)
    loss, feedback = random.normal(size=(4, 5)), random.integers(3, size=(4, 5))
    p, chosen = random.dirichlet(random.uniform(0.3, 30, 5), 300), set()
    for units in (loss, loss * 2.0**-60, loss * 2.0**200, loss + random.normal(size=5)):
        policy = ready("horizon-ucb", pb.Posterior(pb.Game(units, feedback)), rounds)
        chosen.add(policy.mixture(policy.particles(p)).argmax())
    assert len(chosen) == 1
    assert rounds > 1 or chosen == {(loss @ p.mean(axis=0)).argmin()}


def test_horizon_ucb_does_not_pay_for_what_the_greedy_action_shows():
    p = rng().dirichlet([5, 4], 1000)
    for greedy_shows, played in (([0, 1], 0), ([0, 0], 1)):
        game = pb.Game([[0, 1], [1, 0]], [greedy_shows, [0, 1]])
        policy = ready("horizon-ucb", pb.Posterior(game), 10**6)
        assert policy.mixture(policy.particles(p)).argmax() == played


def test_horizon_ucb_learns_from_three_symbols():
    game = named("duelling-bandit:3")
    thompson, ours = regrets(game, "prior", ["exact", "horizon-ucb"], horizon=1000, trials=40)
    assert under(ours - 0.5 * thompson, 0)


def test_horizon_ucb_is_near_the_least_regret_and_thompson_sampling_is_not():
    least = limit.least_loss(60) - 60 * limit.informed_loss()
    (ours,) = regrets(limit.GAME, "prior", ["horizon-ucb"], horizon=60, trials=1200)
    (thompson,) = regrets(limit.GAME, "prior", ["exact"], horizon=60, trials=400)
    assert fits(ours, least) and under(-thompson, -least)


def test_the_least_loss_is_that_of_a_search_of_all_histories():
    """On a grid of truths that integrates these polynomials exactly."""
    nodes, weights = np.polynomial.legendre.leggauss(5)
    a, b = (grid.ravel() for grid in np.meshgrid((nodes + 1) / 2, (nodes + 1) / 2))
    p = np.array([a, (1 - a) * b, (1 - a) * (1 - b)])
    losses, chances = limit.GAME.loss @ p, limit.GAME.signal @ p
    shown = [chances[limit.GAME.pairs[:, 0] == action] for action in range(3)]

    def total(mass, left, greedy):
        def after(action):
            later = (total(mass * chance, left - 1, greedy) for chance in shown[action])
            return losses[action] @ mass + sum(later)

        actions = [(losses @ mass).argmin()] if greedy else range(3)
        return min(map(after, actions)) if left else 0

    prior = np.outer(weights, weights).ravel() * (1 - a) / 2
    assert limit.least_loss(6) == pytest.approx(total(prior, 6, greedy=False), abs=1e-12)
    assert limit.least_loss(6) < total(prior, 6, greedy=True) - 1e-6
    truths = rng().dirichlet(np.ones(3), 100_000)
    assert fits((truths @ limit.GAME.loss.T).min(axis=1), limit.informed_loss())


def test_hindsight_draws_outcomes_that_agree_with_the_feedback():
    p, seen, random = np.array([0.1, 0.2, 0.3, 0.4]), np.arange(3.0, 10), rng()
    counts = np.array([hindsight.outcomes(p, EASY.signal, seen, 5, random) for _ in range(2000)])
    given = EASY.signal * p / (EASY.signal @ p)[:, None]
    assert (counts.sum(axis=1) == seen.sum() + 5).all()
    assert fits(counts, seen @ given + 5 * p) and not fits(counts, (seen.sum() + 5) * p)


def test_hindsight_plays_each_action_with_its_chance_of_the_least_total_loss():
    """Of three rounds, an outcome that never comes takes most with chance 1/2, then 1/6, then 0."""
    game = pb.Game([[0, 1], [1, 0]], [[0, 1], [0, 1]])
    options = {"prior": "dirichlet:1", "horizon": 3, "trials": 800, "seed": 1}
    totals = pb.simulate(game, [1, 0], ["hindsight", "exact"], **options).data["regret"].values
    ours, thompson = np.diff(totals, prepend=0)
    assert fits(ours, [1 / 2, 1 / 6, 0]) and not fits(thompson, [1 / 2, 1 / 6, 0])


def test_bpm_least_measures_the_way_to_each_cell():
    posterior = pb.Posterior(EASY, [[90, 0], [140, 30], [50, 90], [20, 110]])
    weighed = EASY.signal.T / EASY.signal.sum(axis=1)
    plays = posterior.counts.sum(axis=1)[EASY.pairs[:, 0]]
    precision = np.eye(4) + weighed * plays @ EASY.signal
    mean = np.linalg.solve(precision, 1 / 4 + weighed @ posterior.pair_counts)
    radius = 1 + np.sqrt(np.linalg.slogdet(precision)[1] + 2 * np.log(20))

    def distance(own):
        cell = {"type": "ineq", "fun": lambda p: np.append((EASY.loss - own) @ p, p)}
        whole = {"type": "eq", "fun": lambda p: p.sum() - 1}
        nearest = minimize(
            lambda p: (p - mean) @ precision @ (p - mean) / radius**2,
            mean,
            constraints=[cell, whole],
            tol=1e-12,
        )
        return nearest.fun**0.5

    known = [distance(own) for own in EASY.loss]
    assert ready("bpm-least", posterior).distances() == pytest.approx(known, abs=1e-4)


@pytest.mark.parametrize(("scale", "played"), [(1, 2), (1000, 0)])
def test_bpm_least_plays_the_least_played_action_until_it_is_ruled_out(scale, played):
    posterior = pb.Posterior(pb.games.dp_easy(3), scale * np.array([[9, 0], [3, 3], [1, 3]]))
    assert ready("bpm-least", posterior).choose(rng(), 1) == [played]


def test_bpm_ts_does_better_than_bpm_least_as_the_paper_remarks():
    policies = ["bpm-ts", "bpm-least", "random"]
    thompson, least, blind = regrets(pb.games.dp_easy(3), None, policies, horizon=1000, trials=8)
    assert under(thompson - least, 0) and under(least - blind, 0)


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
    assert policy.mixture(policy.particles(p)) == pytest.approx(EASY.prob_best(p))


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
        *((one, pb.games.linear_bandit(np.eye(2)), "finite") for one in FINITE_ONLY),
    ],
)
def test_a_game_outside_a_policys_theory_is_refused(policy, game, message):
    with pytest.raises(pb.InputError, match=message):
        pb.simulate(game, [0.3, 0.7], [policy], horizon=5, trials=1)


@pytest.mark.parametrize(
    "policy", ["exact", "ids", "horizon-ucb", "hindsight", "mario", "cbp", "randcbp", "pm-dmed"]
)
def test_a_forbidden_action_makes_no_others_tie(policy):
    game = pb.Game([[0, 1], [1, 0], [1e14, 1e14]], [[0, 1]] * 3)
    found = pb.simulate(game, [0.6, 0.4], [policy], horizon=200, trials=10, seed=1)
    assert found.gaps[:2] == pytest.approx([0, 0.2])
    assert found.policies[policy]["regret"] > 0
    assert game.prob_best(np.array([[0.6, 0.4]])).tolist() == [1, 0, 0]
    assert len(pb.analyze(game).to_dict()["pareto"]) == 2
