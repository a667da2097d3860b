import numpy as np
import pandas
import pytest
from hypothesis import given
from scipy import stats

import pmbayes as pb
from tests.support import posteriors, rng

GAME = pb.games.dp_easy(3)
COUNTS = [[2, 0], [1, 3], [0, 0]]


def test_a_file_a_frame_and_an_array_agree(tmp_path):
    frame = pandas.DataFrame(
        {"action": [1, 2, 2, 1], "feedback": ["bought", "bought", "not bought", "bought"]}
    ).assign(count=[1, 1, 3, 1])
    frame.to_csv(tmp_path / "log.csv", index=False)
    for log in (
        frame,
        tmp_path / "log.csv",
        frame.loc[frame.index.repeat(frame["count"]), :"feedback"],
    ):
        assert pb.Posterior.from_log(GAME, log).counts.tolist() == COUNTS


def test_an_empty_log_gives_the_prior_and_says_so(tmp_path):
    (tmp_path / "log.csv").write_text("action,feedback\n")
    posterior = pb.Posterior.from_log(GAME, tmp_path / "log.csv")
    assert posterior.fingerprint == pb.Posterior(GAME).fingerprint
    assert "this is the prior" in posterior.warnings[0]


def test_a_heavy_prior_is_pointed_out():
    assert "shapes the answer" in pb.Posterior(GAME, COUNTS).warnings[0]
    assert not pb.load_problem("exxon-valdez").warnings


def test_full_information_has_a_dirichlet_density():
    counts = np.array([[3, 0, 1], [0, 0, 0], [2, 0, 5]])
    posterior = pb.Posterior(pb.games.full_information(3), counts, "dirichlet:0.5,2,1")
    p = rng().dirichlet(np.ones(3), 20)
    known = stats.dirichlet(counts.sum(axis=0) + np.array([0.5, 2, 1])).logpdf(p.T)
    assert np.ptp(posterior.log_density(p) - known) < 1e-10
    assert posterior.log_density([0.5, 0.6, -0.1]) == posterior.log_density([0.5] * 3) == -np.inf


@given(posteriors(["gaussian:30", "dirichlet:0.4"], most=1000))
def test_the_gradient_is_the_densitys(posterior):
    p, q = rng().dirichlet(np.full(len(posterior.game.outcomes), 5), 2)
    step = 1e-6 * (q - p)
    slope = (posterior.log_density(p + step) - posterior.log_density(p - step)) / 2
    assert posterior.gradient(p) @ step == pytest.approx(slope, rel=1e-4, abs=1e-10)


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ([[1, 0], [-1, 0], [0, 0]], "row 2.*not a whole number"),
        ([[1, 0], [0, 0], [0.5, 0]], "row 3.*not a whole number"),
        ([[1, 1], [0, 0], [0, 0]], "row 1.*cannot show"),
        ([[1e11, 0], [0, 0], [0, 0]], "over the limit"),
        ([[1, 0]], "shape"),
    ],
)
def test_bad_counts(counts, message):
    with pytest.raises(pb.InputError, match=message):
        pb.Posterior(GAME, counts)


@pytest.mark.parametrize(
    "prior",
    ["normal:1", "gaussian:0", "gaussian:nan", "dirichlet:-1", "dirichlet:1,2", "dirichlet:x"],
)
def test_bad_priors(prior):
    with pytest.raises(pb.InputError, match="prior"):
        pb.Posterior(GAME, COUNTS, prior)


def test_a_sampler_cannot_edit_what_it_is_judged_against():
    with pytest.raises(ValueError, match="read-only"):
        pb.Posterior(GAME, COUNTS).counts[0, 0] = 9
