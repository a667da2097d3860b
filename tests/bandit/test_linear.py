import numpy as np
import pytest

import pmbayes as pb
from tests.support import Z, gap, rng

pytestmark = pytest.mark.thorough

GAME = pb.LinearGame([[1, 0], [0, 1]], [[[1, 2], [0, -1]], [0.5, 0]], actions=["a", "b"])
LOG = [("a", [1.0, 0.2]), ("b", 0.7), ("a", [2.0, -0.4])]
POSTERIOR = pb.LinearPosterior(GAME, LOG, "gaussian:2")


def test_draws_are_those_of_ridge_regression():
    design = np.array([[1, 2], [0, -1], [0.5, 0], [1, 2], [0, -1]])
    covariance = np.linalg.inv(2 * np.eye(2) + design.T @ design)
    known = covariance @ design.T @ [1.0, 0.2, 0.7, 2.0, -0.4], np.diag(covariance) ** 0.5
    assert gap(pb.sample(POSTERIOR, 50_000, seed=1).posterior["p"], *known) < Z
    vague = pb.LinearPosterior(GAME, LOG, "gaussian:1")
    assert gap(pb.sample(vague, 50_000, seed=1).posterior["p"], *known) > Z


def test_validation_against_the_pymc_model():
    def independent(posterior, draws, rng):
        return rng.permuted(
            pb.sample(posterior, draws, seed=int(rng.integers(99))).posterior["p"][0], axis=0
        )

    report = pb.validate(POSTERIOR, ["gaussian", independent], seed=1)
    assert [one.verdict for one in report.samplers.values()] == ["match", "differs"]
    assert "<img" in report.to_html()


def test_regret_grows_far_slower_than_the_square_root():
    game = pb.games.linear_bandit(rng().normal(size=(5, 3)))
    truth = -game.loss[0] / np.linalg.norm(game.loss[0])
    result = pb.simulate(game, truth, ["gaussian", "random"], horizon=20_000, trials=100, seed=1)
    early, late = np.moveaxis(result.data["regret"].sel(round=[200, 20_000]).values, -1, 0)
    excess = late - 5 * early  # over 100 times the rounds, √T would give 10 times the regret
    scores = excess.mean(axis=1) / excess.std(axis=1) * 10
    assert scores[0] < -Z < Z < scores[1]


@pytest.mark.parametrize(
    "build",
    [
        lambda: pb.LinearGame([[1, 0]], [[1, 2, 3]]),
        lambda: pb.LinearPosterior(GAME, [("a", 1.0)]),
        lambda: pb.LinearPosterior(GAME, [("c", 1.0)]),
        lambda: pb.LinearPosterior(GAME, prior="dirichlet:1"),
        lambda: pb.simulate(GAME, [0, 1], ["tspm"]),
    ],
)
def test_bad_input(build):
    with pytest.raises(pb.InputError):
        build()
