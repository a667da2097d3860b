"""The sampler for demand that may rise, against its model."""

import numpy as np
import pytest

import pmbayes as pb
from pmbayes.models import rising as model
from pmbayes.monitoring.pricing import rising
from tests.support import Z, rng

FIRST = np.array([[3, 47], [14, 26], [1, 5]])  # sales and refusals; few, so that the prior shows


def build():
    return model.build(["18", "19", "24"], FIRST[:, 0].tolist(), FIRST.sum(axis=1).tolist())


def right(_, draws, generator):
    return rising.sample(FIRST, draws, generator)


def with_a_flat_prior(_, draws, generator):
    return generator.beta(*(FIRST + 1).T, (draws, 3))


def test_the_models_score_has_mean_zero_under_the_sampler_and_not_under_a_wrong_one():
    density = pb.density(build())
    worst = {}
    for sampler in (right, with_a_flat_prior):
        points = density.unconstrain({"demand": sampler(None, 4000, rng())})
        scores = density.logp_and_grad(points)[1]
        worst[sampler] = np.abs(scores.mean(axis=0) / scores.std(axis=0)).max() * 4000**0.5
    assert worst[right] < Z < worst[with_a_flat_prior]


@pytest.mark.slow
def test_the_sampler_matches_nuts_on_the_model_and_a_wrong_one_differs():
    found = pb.validate(build(), {"right": right, "wrong": with_a_flat_prior}, seed=1)
    verdicts = {name: one.verdict for name, one in found.samplers.items()}
    assert verdicts == {"right": "match", "wrong": "differs"}
