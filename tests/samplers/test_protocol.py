import numpy as np
import pytest

import pmbayes as pb
from pmbayes.monitoring.samplers import laplace, registry
from tests.support import Z, gap, quadrature, rng, small_posteriors

POSTERIOR = small_posteriors()[1]


def test_each_chain_has_its_own_generator_and_a_seed_repeats_them():
    def flat(posterior, draws, rng):
        return rng.dirichlet(np.ones(3), draws)

    first, second = (pb.sample(POSTERIOR, 5, sampler=flat, chains=3, seed=4) for _ in range(2))
    p = first.posterior["p"]
    assert p.dims == ("chain", "draw", "outcome")
    assert len(np.unique(p)) == p.size
    assert p.equals(second.posterior["p"])


def test_weights_are_honoured():
    def importance(posterior, draws, rng):
        p = rng.dirichlet(np.ones(3), draws)
        return pb.Draws(p, weights=np.exp(posterior.log_density(p)))

    p = registry.for_game(importance, POSTERIOR.game).run(POSTERIOR, 200_000, rng()).p[:2000]
    known = quadrature(POSTERIOR.log_density, 3)
    assert gap(p, *known) < Z
    assert gap(importance(POSTERIOR, 2000, rng()).p, *known) > Z


def test_laplace_states_the_density_that_it_draws_from():
    draws = laplace.sample(POSTERIOR, 200_000, rng())
    weights = np.exp(POSTERIOR.log_density(draws.p) - draws.log_density)
    weights /= weights.sum()
    mean, _ = quadrature(POSTERIOR.log_density, 3)
    error = np.sqrt(weights**2 @ (draws.p - mean) ** 2)
    assert (np.abs(weights @ draws.p - mean) < Z * error).all()
    assert (np.abs(draws.p.mean(axis=0) - mean) > Z * error).any()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda posterior, draws, rng: 1 / 0, "raised ZeroDivisionError"),
        (lambda posterior, draws, rng: np.ones((3, draws)), r"shape \(3, 10\), not \(10, 3\)"),
        (lambda posterior, draws, rng: "draws", "not numbers"),
        (lambda posterior, n, rng: pb.Draws(np.ones((n, 3)), weights=np.zeros(n)), "weights"),
    ],
)
def test_a_broken_sampler_is_named(function, message):
    with pytest.raises(pb.SamplerError, match=message):
        pb.sample(POSTERIOR, 10, sampler=function)


@pytest.mark.parametrize(
    ("name", "exact"),
    [("exact", True), ("tspm", True), ("tspm:1", True), ("tspm:0.999", False)]
    + [(name, False) for name in ("gaussian", "mcmc", "laplace", "advi")],
)
def test_only_exact_samplers_are_labelled_exact(name, exact):
    assert registry.for_game(name, POSTERIOR.game).exact == exact


@pytest.mark.parametrize("proposals", [9, np.ones(10), np.nan, "many"])
def test_proposals_are_one_count_of_at_least_the_draws(proposals):
    def counted(posterior, draws, rng):
        return pb.Draws(rng.dirichlet(np.ones(3), draws), proposals=proposals)

    with pytest.raises(pb.SamplerError, match="proposals as one number, at least 10"):
        pb.sample(pb.Posterior(pb.games.dp_easy(3)), 10, sampler=counted)
