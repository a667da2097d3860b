"""What `sample` and `validate` give works in ArviZ as it is."""

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytest

import pmbayes as pb
from pmbayes.base.compat import arviz, psis_loo
from pmbayes.models import multinomial
from pmbayes.stats import pareto
from tests.support import Z, gap, quadrature, rng, small_posteriors

pytestmark = pytest.mark.thorough


def elpd(data):
    found = arviz().loo(data)
    return found.elpd_loo if hasattr(found, "elpd_loo") else found.elpd


def test_loo_and_a_predictive_plot_run_on_what_is_returned_and_saved(exxon_report, tmp_path):
    posterior, az = exxon_report.posterior, arviz()
    pb.summarize(posterior, seed=1).save(tmp_path)
    known = pb.compare(posterior, ["multinomial"], seed=1).models["multinomial"]["elpd"]
    for data in (
        pb.sample(posterior, seed=1),
        az.from_netcdf(tmp_path / "draws.nc"),
        exxon_report.to_arviz(),
        exxon_report.to_arviz("tspm"),
    ):
        assert elpd(data) == pytest.approx(known, abs=Z * (2 * 4 / 10_000) ** 0.5)  # p_loo is 4
        seen, again = data.observed_data["counts"], data.posterior_predictive["counts"]
        assert (again.sum("pair") == seen.sum()).all() and seen.sum() == 1043
        assert (np.abs(again.mean(("chain", "draw")) - seen) < 4).all()
    az.plot_ppc(data, num_pp_samples=5) if hasattr(az, "plot_ppc") else az.plot_ppc_interval(data)
    assert plt.gcf().axes
    plt.close("all")


def test_the_reference_model_has_a_true_prior_and_an_observed_variable():
    posterior = small_posteriors("gaussian:50")[1]
    with multinomial.posterior_model(posterior) as model:
        drawn = pm.sample_prior_predictive(2000, random_seed=1)
    assert not model.potentials
    p, known = drawn.prior["p"].values, quadrature(posterior.prior.log_density, 3)
    assert known[1] == pytest.approx(0.11, abs=0.005)
    assert gap(p, *known) < Z < gap(p, *quadrature(lambda p: 0 * p[:, 0], 3))
    counts = drawn.prior_predictive["likelihood"].values
    assert (counts.sum(axis=-1) == posterior.observations).all()
    assert counts[0, :, 1].mean() == pytest.approx(12 * 2 / 3, abs=Z * 2.2 / 2000**0.5)


def test_a_reports_files_are_small_and_give_the_same_loo(exxon_report, tmp_path):
    az = arviz()
    exxon_report.save(tmp_path)
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 20e6
    whole, saved = exxon_report.to_arviz(), az.from_netcdf(tmp_path / "reference.nc")
    kept = saved.log_likelihood["counts"]
    assert (saved.posterior["p"] == whole.posterior["p"]).all()
    totals = exxon_report.posterior.log_likelihood(saved.posterior["p"].sel(draw=kept.draw))
    assert kept.shape[2] == 1043 and kept.values.sum(axis=-1) == pytest.approx(totals)
    # An elpd's Monte Carlo variance is about p_loo, which is 4, over the number of draws.
    assert elpd(saved) == pytest.approx(elpd(whole), abs=Z * (4 / kept[..., 0].size) ** 0.5)
    az.plot_ppc(saved, num_pp_samples=5) if hasattr(az, "plot_ppc") else az.plot_ppc_interval(saved)
    assert plt.gcf().axes
    plt.close("all")


@pytest.mark.parametrize("draws", [25, 2500])
@pytest.mark.parametrize("shape", [-0.5, 0.1, 0.6, 3])
def test_pareto_k_is_that_of_loo(shape, draws):
    log_ratios = shape * rng().exponential(size=(4, draws))
    assert pareto.k_hat(log_ratios) == pytest.approx(psis_loo(-log_ratios[..., None])[1][0])


def test_a_short_or_tied_tail_has_no_pareto_k():
    assert pareto.k_hat(rng().normal(size=24)) is None
    assert pareto.k_hat(np.repeat([0.0, 1.0], 500)) is None
    assert np.isnan(pareto.k_hat(np.repeat([0.0, 1.0], [990, 10])))
