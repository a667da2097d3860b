import numpy as np
import pandas
import pytest
from scipy import stats

import pmbayes as pb
from tests.support import Z
from validation import coverage


@pytest.fixture
def thin(tmp_path):
    """100 prices, 3 offers at each and 8 sales, where demand at the lowest price is 0.10."""
    prices = np.repeat(np.arange(1, 101), 3)
    sold = np.isin(np.arange(300), [4, 13, 25, 31, 58, 77, 103, 160])
    pandas.DataFrame({"price": prices, "bought": sold}).to_csv(tmp_path / "thin.csv", index=False)
    return "thin.csv"


def test_one_price_gives_a_beta(cli, tmp_path):
    (tmp_path / "offers.csv").write_text("price,bought,count\n8,yes,3\n8,no,9\n")
    found = cli("sample", "pricing", "offers.csv", "--unit-cost", 3, "--json").json
    law, demand = stats.beta(4, 10), found["demand"]
    assert demand["price"] == [8]
    assert demand["mean"][0] == pytest.approx(law.mean(), abs=Z * law.std() / 100)
    ends = law.cdf([demand["low"][0], demand["high"][0]])
    assert ends == pytest.approx([0.025, 0.975], abs=Z * (0.025 * 0.975) ** 0.5 / 100)
    assert found["revenue"]["mean"][0] == pytest.approx(5 * demand["mean"][0])


def test_a_thin_log_is_not_swamped_by_the_prior(cli, thin):
    found = cli("sample", "pricing", thin, "--batch", 77, "--json").json
    assert found["exact"] and found["prior"] == "dirichlet:0.0297"
    assert found["demand"]["low"][0] < 0.10 < found["demand"]["high"][0]
    assert (np.diff(found["demand"]["mean"]) <= 0).all()
    assert sum(found["next_batch"]) == 77
    assert np.abs(found["next_batch"] - 77 * np.array(found["prob_best"])).max() < 1


@pytest.mark.parametrize(
    ("prices", "sales", "prior"),
    [
        (2, 1, "gaussian:0.001"),
        (4, 5, "dirichlet:0.6"),
        (4, 20, "gaussian:0.001"),
        (9, 1000, "dirichlet:0.3"),
        (9, 10**6, "dirichlet:0.3"),
        (99, 5000, "gaussian:0.001"),
    ],
)
def test_the_flat_prior_is_kept_only_where_it_weighs_little(prices, sales, prior):
    rows = [(price + 1, sold, sales) for price in range(prices) for sold in ("yes", "no")]
    log = pandas.DataFrame(rows, columns=["price", "bought", "count"])
    assert str(pb.Posterior.from_offers(log).prior) == prior


def test_a_flat_prior_on_it_is_obeyed_with_a_warning(cli, thin):
    found = cli("sample", "pricing", thin, "--prior", "dirichlet:1", "--json").json
    assert found["demand"]["low"][0] > 0.5
    assert any("prior decides demand" in warning for warning in found["warnings"])


@pytest.mark.parametrize(("sales", "fits"), [((900, 600, 100), True), ((100, 600, 900), False)])
def test_sales_that_rise_with_the_price_earn_a_warning(sales, fits):
    posterior = pb.Posterior(pb.games.pricing([9, 15, 25]), [[n, 1000 - n] for n in sales])
    assert any("does not fit" in w for w in pb.summarize(posterior, seed=1).warnings) != fits


def test_a_wide_log_out_of_reach_is_refused_without_a_search():
    posterior = pb.Posterior(pb.games.pricing(range(1, 1001)), [[15, 15]] * 1000, "dirichlet:0.2")
    with pytest.raises(pb.BudgetError, match=r"no envelope.*mcmc"):
        pb.summarize(posterior, seed=1)


def test_a_rich_log_has_no_warning_about_the_prior():
    assert not any(
        "prior" in w for w in pb.summarize(pb.load_problem("exxon-valdez"), seed=1).warnings
    )


@pytest.mark.parametrize("curve", coverage.DEMANDS)
def test_bands_cover_thin_logs(curve):
    assert coverage.covered(curve, 30, 2, None, 60) >= 0.85


def test_bands_under_a_flat_prior_do_not():
    assert coverage.covered(next(iter(coverage.DEMANDS)), 30, 2, "dirichlet:1", 20) < 0.5
