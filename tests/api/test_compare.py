import inspect

import numpy as np
import pytest

import pmbayes as pb
from pmbayes.base.compat import arviz, psis_loo
from pmbayes.base.progress import silent
from pmbayes.monitoring.comparison import fit_models
from pmbayes.monitoring.samplers import exact
from pmbayes.stats import loo
from tests.support import Z, rng

pytestmark = pytest.mark.thorough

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
    posterior, count = pb.load_problem("kristrom"), 40_000
    game, fit = posterior.game, fit_models(posterior, {"free": "multinomial"}, 1, silent)["free"]
    p = fit.p.reshape(count, -1)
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
    fit, counts = (
        fit_models(posterior, {"free": "multinomial"}, 1, silent)["free"],
        posterior.pair_counts,
    )
    p, (elpd, error) = fit.p, loo.total(fit.elpd, counts)
    rows = np.repeat(posterior.game.signal[1:], counts[1:].astype(int), axis=0)
    each = np.append([0, 0], psis_loo(np.log(p @ rows.T))[0])
    assert (elpd, error) == pytest.approx((each.sum(), each.std() * 15**0.5))


@pytest.mark.slow
@pytest.mark.longest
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


def test_fits_p_loo_and_weights_are_arvizs():
    """Each observation has a column, so ArviZ can work it all out alone."""
    posterior = pb.Posterior(pb.games.dp_easy(3), [[2, 0], [30, 3], [1, 40]])
    result = pb.compare(posterior, ["multinomial", "dirichlet:8,1,8", "dirichlet:1,60,1"], seed=1)
    rounds = "round_to" in inspect.signature(arviz().compare).parameters
    theirs = arviz().compare(result.fits, **({"round_to": "none"} if rounds else {}))
    for name, ours in result.models.items():
        row = theirs.loc[name].rename(lambda key: key.removesuffix("_loo"))
        assert ours["elpd"] == pytest.approx(row["elpd"], abs=0.01)
        assert ours["p_loo"] == pytest.approx(row["p"], abs=0.01)
        assert ours["weight"] == pytest.approx(row["weight"], abs=0.02)


def test_stacking_finds_a_known_mixture():
    chances, counts = np.array([[0.9, 0.1], [0.2, 0.8]]), np.array([41.0, 59])
    assert loo.stacking(np.log(chances), counts) == pytest.approx([0.3, 0.7], abs=1e-5)


def test_a_failure_inside_psis_is_a_message(monkeypatch):
    def fails(*_):
        raise ValueError("All tail values are the same")

    posterior = pb.load_problem("exxon-valdez")
    sound = pb.compare(posterior, ["multinomial"], seed=1).models["multinomial"]["elpd"]
    monkeypatch.setattr(loo, "psis_loo", fails)
    result = pb.compare(posterior, ["multinomial"], seed=1)
    assert "PSIS failed (ValueError: All tail values" in result.warnings[1]
    assert result.models["multinomial"]["elpd"] == pytest.approx(sound, abs=0.01)


def test_a_lead_that_rests_on_unreliable_estimates_names_no_best_model():
    """Each price was offered once, so under a very light prior leaving it out changes all."""
    game = pb.games.dp_easy(4)
    posterior = pb.Posterior(game, [[1, 0], [1, 0], [0, 1], [0, 1]])
    result = pb.compare(posterior, ["dirichlet:0.02", "dirichlet:1"], seed=1)
    assert result.models["dirichlet:0.02"]["rank"] == 0  # PSIS flatters it
    assert (result.best, result.exit_status) == (None, 3)
    assert "only through" in result.reason
    plenty = pb.Posterior(game, 50 * posterior.counts + 5 * game.shows)
    assert pb.compare(plenty, ["dirichlet:1", "dirichlet:500"], seed=1).best == "dirichlet:1"
