"""A `log_likelihood` has an entry for each observation, or is left out with the way to get it."""

import numpy as np
import pymc as pm
import pytensor
import pytest
from scipy import stats

import pmbayes as pb
from pmbayes.checking.reference import saved
from pmbayes.io import netcdf
from pmbayes.workflows.resolve import as_target
from tests.support import rng


def groups(subject, p, **options):
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        target = as_target(subject)
        return saved.groups(target, target.variables, p, **options)


def game(people):
    return pb.Posterior(pb.games.dp_easy(3), np.array([[0, 0], [6, 1], [1, 2]]) * (people // 10))


def test_a_model_has_an_entry_for_each_observation_unless_a_potential_may_hold_some():
    y, mu = rng().normal(size=300), rng(2).normal(size=(2, 10, 1))
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), observed=y)
    assert groups(model, mu)["log_likelihood"]["y"].values == pytest.approx(
        stats.norm.logpdf(y, mu)
    )
    with model:
        pm.Potential("more", pm.logp(pm.Normal.dist(model["mu"]), y))
    made = groups(model, mu)
    assert "log_likelihood" not in made and '"more"' in made["posterior"].attrs["log_likelihood"]


def test_a_games_entries_add_up_and_take_little_room(tmp_path):
    posterior, p = game(1000), rng().dirichlet([5, 5, 5], (4, 1100))
    netcdf.write(tmp_path / "draws.nc", groups(posterior, p, thin=True))
    with netcdf.opened(tmp_path / "draws.nc") as tree:
        terms = tree["log_likelihood"]["counts"].load()
    assert terms.shape == (4, 550, 1000)
    assert terms.values.sum(axis=-1) == pytest.approx(posterior.log_likelihood(p[:, terms["draw"]]))
    assert (tmp_path / "draws.nc").stat().st_size < terms.nbytes / 20


def test_many_draws_are_thinned_to_fit(monkeypatch):
    monkeypatch.setattr(saved, "_LIKELIHOOD", 500_000)
    p = rng().dirichlet([5, 5, 5], (1, 20_000))
    terms = groups(game(100), p)["log_likelihood"]["counts"]
    assert terms.shape == (1, 5000, 100)
    assert terms.values.sum(axis=-1) == pytest.approx(game(100).log_likelihood(p[:, terms["draw"]]))


def test_a_billion_observations_are_left_to_compare():
    made = groups(game(10**9), rng().dirichlet([5, 5, 5], (1, 100)))
    assert "log_likelihood" not in made
    assert "pmbayes.compare" in made["posterior"].attrs["log_likelihood"]
