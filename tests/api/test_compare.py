import numpy as np
import pytest

import pmbayes as pb
from pmbayes.diagnostics import loo
from pmbayes.reference.compat import psis_loo
from pmbayes.samplers import exact
from tests.support import Z, rng

MODELS = """
import numpy as np
import pymc as pm

def skewed(game):
    with pm.Model() as model:
        pm.Dirichlet("p", np.array([400.0, 400, 400, 400, 4]))
    return model

def nameless(game):
    with pm.Model() as model:
        pm.Normal("q")
    return model
"""


def test_psis_agrees_with_exact_leave_one_out():
    posterior, count = pb.load_problem("kristrom"), 20_000
    game, p = posterior.game, exact.sample(posterior, count, rng()).p
    fit = loo.fit(posterior, p.reshape(4, -1, p.shape[1]), 1.0, rng())
    psis, in_sample = [], []
    for column in np.flatnonzero(posterior.pair_counts):
        counts = posterior.counts.copy()
        counts[tuple(game.pairs[column])] -= 1
        row = game.signal[column]
        held_out = exact.sample(pb.Posterior(game, counts), count, rng(column + 2)).p @ row
        error = np.hypot(stray(held_out), stray(1 / (p @ row))) / count**0.5
        psis.append((fit.elpd[column] - np.log(held_out.mean())) / error)
        in_sample.append((np.log((p @ row).mean()) - np.log(held_out.mean())) / error)
    assert np.abs(psis).max() < Z < np.abs(in_sample).max()


def stray(values):
    return values.std() / values.mean()


def test_weighting_by_counts_equals_a_column_for_each_observation():
    posterior = pb.Posterior(pb.games.dp_easy(3), [[2, 0], [5, 3], [1, 4]])
    p = exact.sample(posterior, 4000, rng()).p.reshape(4, -1, 3)
    counts = posterior.pair_counts
    elpd, error = loo.total(loo.fit(posterior, p, 1.0, rng()).elpd, counts)
    rows = np.repeat(posterior.game.signal[1:], counts[1:].astype(int), axis=0)
    each = np.append([0, 0], psis_loo(np.log(p @ rows.T))[0])
    assert (elpd, error) == pytest.approx((each.sum(), each.std() * 15**0.5))


def test_the_survey_is_ranked_with_a_model_of_the_users(cli, tmp_path):
    (tmp_path / "models.py").write_text(MODELS)
    names = [
        "multinomial",
        "multinomial:dirichlet:2",
        "lognormal",
        "loglogistic",
        "models.py:skewed",
    ]
    done = cli("compare", "exxon-valdez", *(f"--model={name}" for name in names), "--json")
    models = done.json["models"]
    assert (done.status, list(models)) == (0, names)
    assert sorted(model["rank"] for model in models.values()) == list(range(5))
    worst = models.pop("models.py:skewed")
    assert worst["rank"] == 4 and worst["elpd_diff"] < -Z * worst["diff_se"]
    # Four free chances of a sale would cost about 4 from the largest possible log-likelihood.
    counts = pb.load_problem("exxon-valdez").counts
    most = (counts * np.log(counts / counts.sum(axis=1, keepdims=True))).sum()
    assert all(most - 5 < model["elpd"] < most - 2 for model in models.values())
    assert all(
        model["max_pareto_k"] < 0.7 and model["best_action"] == "120" for model in models.values()
    )
    assert (tmp_path / "pmbayes-comparison/report.html").read_text().count("<img") == 2
    assert "variable named p" in cli("compare", "exxon-valdez", "--model=models.py:nameless").err


def test_an_influential_observation_earns_a_warning():
    posterior = pb.Posterior(pb.games.dp_easy(2), [[0, 0], [1, 500]], "dirichlet:0.05")
    assert "k-hat is over 0.7" in pb.compare(posterior, ["multinomial"], seed=1).warnings[0]


def test_valuations_need_edges():
    with pytest.raises(pb.InputError, match="edges"):
        pb.compare(pb.load_problem("crime"), ["lognormal"])
