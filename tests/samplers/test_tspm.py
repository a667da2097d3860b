import numpy as np
import pytest
from hypothesis import given
from scipy.special import xlogy

import pmbayes as pb
from pmbayes.monitoring.samplers import tspm
from tests.support import (
    Z,
    gap,
    gap_between,
    gap_from_case,
    posteriors,
    quadrature,
    rng,
    small_posteriors,
)
from validation import baseline, common


def log_f_and_g(posterior, p):
    """The paper's equations 1 and 2, written out."""
    counts = posterior.counts
    plays = counts.sum(axis=1, keepdims=True)
    seen = counts / np.maximum(plays, 1)
    chance = np.einsum("iyj,nj->niy", baseline.signal_matrices(posterior.game), p)
    prior = -posterior.prior.precision / 2 * (p**2).sum(axis=1)
    divergence = (xlogy(counts, seen) - xlogy(counts, chance)).sum(axis=(1, 2))
    return prior - divergence, prior - (plays * (seen - chance) ** 2).sum(axis=(1, 2)) / 2


@given(posteriors())
def test_f_is_at_most_g(posterior):
    game = posterior.game
    points = rng().dirichlet(np.full(len(game.outcomes), 0.5), 30)
    rounding = 1e-12 * (1 + posterior.observations)
    for p, f, g in zip(points, *log_f_and_g(posterior, points), strict=True):
        starts = tspm.row_starts(game.pairs)
        ratio = tspm.log_ratio(game.signal, starts, posterior.pair_counts, p, -np.inf, 1.0)
        assert ratio == pytest.approx(f - g, abs=rounding)
        assert ratio <= rounding


@given(posteriors(most=10**6))
def test_proposition_2(posterior):
    """On the plane Σp = 1, G is the Gaussian with B̃ and b̃ in the first M − 1 entries."""
    size = len(posterior.game.outcomes)
    whole = tspm.natural_parameters(
        posterior.game, posterior.pair_counts, posterior.prior.precision
    )
    reduced, centre = np.empty((size - 1, size - 1)), np.empty(size - 1)
    tspm.project(*whole, reduced, centre)
    p = rng().dirichlet(np.ones(size), 30)
    head = p[:, :-1]
    gaussian = head @ centre - np.einsum("ni,ij,nj->n", head, reduced, head) / 2
    assert np.ptp(gaussian - log_f_and_g(posterior, p)[1]) < 1e-12 * (1 + posterior.observations)


@pytest.mark.parametrize("posterior", small_posteriors("gaussian:5"))
@pytest.mark.parametrize("threshold", [1, 0.2, 0])
def test_draws_follow_the_least_of_g_and_f_over_r(posterior, threshold):
    def target(p):
        f, g = log_f_and_g(posterior, p)
        return np.minimum(g, f - np.log(threshold)) if threshold else g

    size = len(posterior.game.outcomes)
    draws = tspm.sample(posterior, 40_000, rng(), threshold=threshold)
    assert gap(draws.p, *quadrature(target, size)) < Z
    is_posterior = gap(draws.p, *quadrature(posterior.log_density, size)) < Z
    assert is_posterior == (threshold == 1)
    if threshold < 1:
        assert np.ptp(draws.log_density - target(draws.p)) < 1e-9


def test_the_plain_numpy_version_draws_the_same():
    posterior, random = small_posteriors()[1], rng(2)
    signals = baseline.signal_matrices(posterior.game)
    plain = [baseline.draw(signals, posterior.counts, 1, random) for _ in range(2000)]
    assert gap_between(plain, tspm.sample(posterior, 20_000, rng()).p) < Z
    assert gap_between(plain, tspm.sample(posterior, 20_000, rng(), threshold=0).p) > Z


@pytest.mark.parametrize(("name", "rate"), [("exxon-valdez", 0.13), ("crime", 0.05)])
def test_surveys_and_their_acceptance_rates(name, rate):
    draws = tspm.sample(common.case(name), 40_000, rng())
    assert gap_from_case(draws.p, name) < Z
    assert round(40_000 / draws.proposals, 2) == rate


def test_both_kinds_of_rejection_are_counted():
    posterior = small_posteriors()[1]
    exact, proposal = (tspm.sample(posterior, 500, rng(), threshold=r) for r in (1, 0))
    assert 0 < exact.outside < exact.proposals - 500
    assert 0 < proposal.outside == proposal.proposals - 500


def test_running_out_gives_the_rate():
    with pytest.raises(pb.BudgetError, match=r"budget of 100,000 .*acceptance rate.*Use exact"):
        pb.sample(common.case("exxon-valdez-double"), sampler="tspm", budget=100_000, seed=1)


def test_a_dirichlet_prior_is_refused():
    with pytest.raises(pb.InputError, match="only a gaussian prior"):
        pb.sample(common.case("crime", "dirichlet:2"), sampler="tspm")
