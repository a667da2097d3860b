import numpy as np
import pytest
from scipy import stats

import pmbayes as pb
from pmbayes.monitoring.samplers import exact, laplace, mcmc
from tests.support import Z, gap, gap_between, gap_from_case, quadrature, rng, small_posteriors
from validation import common

pytestmark = pytest.mark.thorough

SMALL = [name for name in common.CASES if name != "pricing-50"]


@pytest.mark.parametrize("name", common.CASES)
def test_known_answers(name):
    posterior, count = common.case(name), 100_000
    p = exact.sample(posterior, count, rng()).p
    assert gap_from_case(p, name) < Z
    known, found = np.array(common.expected(name)["prob_best"]), posterior.game.prob_best(p)
    pooled = (4 * known + found) / 5
    assert (np.abs(found - known) <= Z * np.sqrt(pooled * (1 - pooled) * 1.25 / count) + 1e-9).all()
    assert abs(np.corrcoef(p[1:, 0], p[:-1, 0])[0, 1]) < Z / count**0.5


@pytest.mark.parametrize("name", ["kristrom", "pricing-7-late", "bandit-3"])
def test_the_known_answers_catch_a_close_approximation(name):
    assert gap_from_case(laplace.sample(common.case(name), 100_000, rng()).p, name) > Z


@pytest.mark.parametrize("name", SMALL)
@pytest.mark.parametrize("prior", ["dirichlet:1", "dirichlet:2", "gaussian:30"])
def test_other_priors_agree_with_the_markov_chain(name, prior):
    posterior = common.case(name, prior)
    chain = mcmc.sample(posterior, 20_000, rng(2)).p
    assert gap_between(exact.sample(posterior, 20_000, rng()).p, chain) < Z


def test_the_markov_chain_catches_a_wrong_prior():
    chain = mcmc.sample(common.case("kristrom", "dirichlet:2"), 20_000, rng(2)).p
    assert gap_between(exact.sample(common.case("kristrom"), 20_000, rng()).p, chain) > Z


@pytest.mark.parametrize("sampler", [exact, mcmc])
@pytest.mark.parametrize("prior", ["gaussian:200", "dirichlet:0.5", "dirichlet:3"])
@pytest.mark.parametrize("index", range(3))
def test_quadrature(sampler, prior, index):
    posterior = small_posteriors(prior)[index]
    p, size = sampler.sample(posterior, 40_000, rng()).p, len(posterior.game.outcomes)
    assert gap(p, *quadrature(posterior.log_density, size)) < Z
    assert gap(p, *quadrature(small_posteriors()[index].log_density, size)) > Z


@pytest.mark.parametrize(
    "seen", [[0, 0, 0, 0], [7, 0, 0, 2], [10**9, 0, 3, 10**9], [10**9, 10**9, 10**8, 10**9]]
)
@pytest.mark.parametrize("alpha", [0.3, 1, 2])
def test_full_information_gives_a_dirichlet(seen, alpha):
    counts = np.vstack([seen, np.zeros((3, 4))])
    posterior = pb.Posterior(pb.games.full_information(4), counts, f"dirichlet:{alpha}")
    p, shape = exact.sample(posterior, 20_000, rng()).p, alpha + np.array(seen, dtype=float)
    for j in range(4):
        assert stats.kstest(p[:, j], stats.beta(shape[j], shape.sum() - shape[j]).cdf).pvalue > 1e-5


@pytest.mark.parametrize("name", ["pricing-50", "kristrom", "pricing-5-boundary", "random-8"])
def test_outcomes_in_any_order(name):
    plain = common.case(name)
    order = rng().permutation(len(plain.game.outcomes))
    game = pb.Game(plain.game.loss[:, order], plain.game.feedback[:, order])
    draws = exact.sample(pb.Posterior(game, plain.counts), 30_000, rng())
    assert draws.method == exact.sample(plain, 30_000, rng()).method
    assert gap_from_case(draws.p[:, np.argsort(order)], name) < Z


@pytest.mark.parametrize("game", [pb.games.dp_easy(3), pb.games.bernoulli_bandit(2)])
def test_a_prior_whose_gammas_all_underflow_stays_at_the_vertices(game):
    size, alpha = len(game.outcomes), 1e-4
    p = exact.sample(pb.Posterior(game, None, f"dirichlet:{alpha}"), 20_000, rng()).p
    chance = stats.beta(alpha, alpha * (size - 1)).sf(0.9)
    assert (p > 0.9).mean(axis=0) == pytest.approx(chance, abs=Z * (0.25 / 20_000) ** 0.5)


def test_an_unseen_direction_keeps_its_prior():
    game = pb.Game(np.eye(3), [[0, 0, 1]] * 3)
    p = exact.sample(
        pb.Posterior(game, [[10**9, 10**9], [0, 0], [0, 0]], "dirichlet:1"), 20_000, rng()
    ).p
    assert stats.kstest(p[:, 0] / (p[:, 0] + p[:, 1]), "uniform").pvalue > 1e-5


def test_running_out_names_mcmc_which_is_never_called_exact():
    posterior = common.case("random-8", "dirichlet:0.05")
    with pytest.raises(pb.BudgetError, match=r"acceptance rate.*Use mcmc"):
        pb.sample(posterior, budget=200_000, seed=1)
    assert pb.sample(posterior, 100, sampler="mcmc", seed=1).posterior.attrs["exact"] == 0
    assert pb.summarize(posterior, 100, sampler="mcmc", seed=1).to_dict()["exact"] is False


@pytest.mark.parametrize("name", ["pricing-5-huge", "pricing-50", "bandit-3"])
def test_the_markov_chain_on_known_answers(name):
    assert gap_from_case(mcmc.sample(common.case(name), 10_000, rng()).p, name) < Z


def test_new_counts_or_a_new_prior_leave_nothing_stale():
    posterior = pb.Posterior(pb.games.dp_easy(3), [[5, 0], [9, 3], [1, 7]])
    exact.sample(posterior, 4000, rng())
    for key, value in (("counts", [[1, 0], [2, 30], [1, 7]]), ("prior", "dirichlet:9,1,4")):
        before = quadrature(posterior.log_density, 3)
        setattr(posterior, key, value)
        p = exact.sample(posterior, 4000, rng()).p
        assert gap(p, *quadrature(posterior.log_density, 3)) < Z < gap(p, *before)
