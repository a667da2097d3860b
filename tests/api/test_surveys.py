"""From a price log to the answers: willingness to pay, stopping, segments and further testing."""

import numpy as np
import pandas
import pytest
from scipy import integrate, special, stats

import pmbayes as pb
from pmbayes.monitoring.samplers import exact
from tests.support import INPUTS, ROOT, Z, gap_between, rng
from validation.surveys import OVERLAPPING, two_bids


def totals(rows, prior="dirichlet:1", columns=("price", "yes", "no"), **options):
    return pb.Posterior.from_offers(pandas.DataFrame(rows, columns=columns), prior, **options)


def test_the_means_bounds_at_one_price_are_those_of_a_beta():
    found = pb.summarize(totals([(8, 3, 9)]), seed=1).to_dict()["willingness_to_pay"]
    bound, levels = found["mean_lower_bound"], np.array([0.5, 0.025, 0.975])
    ends = stats.beta(4, 10).cdf(np.array([bound["estimate"], bound["low"], bound["high"]]) / 8)
    assert (np.abs(ends - levels) < Z * np.sqrt(levels * (1 - levels)) / 100).all()
    assert found["mean_upper_bound_if_capped"]["estimate"] == pytest.approx(8)
    assert found["median"]["high"] is None and found["fits"] == {}


@pytest.mark.parametrize(
    ("family", "law", "mean"),
    [
        ("lognormal", stats.lognorm(0.5, scale=20), 20 * np.exp(0.125)),
        ("loglogistic", stats.fisk(3, scale=20), 20 * np.pi / 3 / np.sin(np.pi / 3)),
    ],
)
def test_a_long_log_gives_the_true_willingness_to_pay(family, law, mean):
    prices = np.array([5, 10, 18, 24, 40, 80])
    sold = np.rint(1e6 * law.sf(prices))
    posterior = totals(np.column_stack([prices, sold, 1e6 - sold]))
    found = pb.summarize(posterior, seed=1).pricing.willingness_to_pay
    assert (found.median.low, found.median.high) == (18, 24)
    assert found.median.estimate == pytest.approx(np.interp(0.5, law.cdf(prices), prices), abs=0.02)
    turnbull = np.diff(prices, prepend=0) @ law.sf(prices)
    assert found.mean_lower_bound.low < turnbull < found.mean_lower_bound.high < mean
    assert mean < found.mean_upper_bound_if_capped.low
    for name, fit in found.fits.items():
        assert (fit.mean.low < mean < fit.mean.high) == (name == family)
    assert found.fits[family].median.low < 20 < found.fits[family].median.high


def test_a_fits_interval_is_as_wide_as_the_information_allows():
    prices, offers = np.array([10, 20, 40]), 4000
    scores = np.log(prices / 20) / 0.8
    sold = np.rint(offers * special.ndtr(-scores))
    posterior = totals(np.column_stack([prices, sold, offers - sold]))
    median = pb.summarize(posterior, seed=1).pricing.willingness_to_pay.fits["lognormal"].median
    each = stats.norm.pdf(scores) ** 2 / special.ndtr(scores) / special.ndtr(-scores)
    sd = 0.8 / np.sqrt(offers * each.sum())
    # The error of a 95% interval's width, from 4,000 draws, is 0.06 sd.
    assert np.log(median.high / median.low) / sd == pytest.approx(2 * 1.96, abs=Z * 0.06)


@pytest.mark.parametrize("offers", [1000, 10**8])
@pytest.mark.parametrize("demand", [(0.04, 0.03, 0.018), (0.95, 0.93, 0.9), (0.999, 0.5, 0.001)])
def test_the_fits_follow_any_demand(demand, offers):
    sold = np.rint(offers * np.array(demand))
    posterior = totals(np.column_stack([[20, 30, 45], sold, offers - sold]))
    for fit in pb.summarize(posterior, seed=1).pricing.willingness_to_pay.fits.values():
        assert fit.demand == pytest.approx(demand, abs=0.01)


def test_a_segments_best_price_is_one_that_it_was_asked_about():
    rows = [(10, 60, 440, "a"), (20, 25, 475, "a"), (10, 100, 400, "b"), (1000, 0, 500, "b")]
    found = pb.summarize(totals(rows, columns=["price", "yes", "no", "s"], by="s"), seed=1)
    own = found.segments["a"]
    assert own.pricing.revenue.mean.argmax() == 2  # by the prior alone
    assert (own.best_action, own.prob_best[2]) == ("10", 0) and own.pricing.loss_if_stopped < 0.1
    assert any("a: No one was asked about 1000" in text for text in found.warnings)


def test_the_loss_from_stopping_is_that_of_quadrature():
    def integral(value):
        def weighted(high, low):
            return value(10 * low, 15 * high) * low**6 * (1 - low) ** 4 * high**4 * (1 - high) ** 6

        return integrate.dblquad(weighted, 0, 1, 0, lambda low: low, epsabs=1e-11)[0]

    mass, best = integral(lambda a, b: 1), integral(max)
    known = (best - max(integral(lambda a, b: a), integral(lambda a, b: b))) / mass
    found = pb.summarize(totals([(10, 6, 4), (15, 4, 6)]), 100_000, seed=1).to_dict()
    assert found["loss_if_stopped"] == pytest.approx(known, abs=Z * 1.2 / 100_000**0.5)
    assert pb.summarize(totals([(10, 600, 400), (15, 1, 999)]), seed=1).pricing.loss_if_stopped == 0


def test_segments_stand_side_by_side(cli, tmp_path):
    demand = {"North": (180, 140), "south": (180, 20), "SOUTH": (90, 10), "East": (180, 140)}
    rows = [
        (name, price, sold, (100 if name == "SOUTH" else 200) - sold)
        for name, sales in demand.items()
        for price, sold in zip((10, 20), sales, strict=True)
    ]
    pandas.DataFrame(rows, columns=["Region", "price", "yes", "no"]).to_csv(tmp_path / "log.csv")
    found = cli("sample", "pricing", "log.csv", "--by", "region", "--json").json
    parts = {name: (one["people"], one["best_action"]) for name, one in found["segments"].items()}
    assert parts == {"North": (400, "20"), "south": (600, "10"), "East": (400, "20")}
    pairs = {(one["segment"], one["against"]): one for one in found["contrasts"]}
    unlike, alike = pairs["south", "North"], pairs["East", "North"]
    assert (unlike["prob_best_price_differs"], unlike["prob_pays_more"]) == (1, 0)
    assert alike["prob_best_price_differs"] == 0
    assert alike["prob_pays_more"] == pytest.approx(0.5, abs=Z * 0.005)


def test_further_testing_earns_part_of_what_stopping_loses(cli, tmp_path):
    (tmp_path / "log.csv").write_text("price,yes,no\n10,6,4\n15,4,6\n")
    at_stake = 1000 * cli("sample", "pricing", "log.csv", "--json").json["loss_if_stopped"]
    words = "simulate pricing log.csv --horizon 1000 --trials 300 --policy exact --policy random"
    found = cli(*words.split(), "--json").json
    revenue = 1000 * np.array(found["truths"]) @ [[0, 0], [10, 0], [10, 15]]
    lost = revenue.max(axis=1) - revenue[:, 0]
    assert found["truth_kind"] == "posterior"
    assert found["earnings_without_testing"] == pytest.approx(revenue[:, 0].mean())
    assert lost.mean() == pytest.approx(at_stake, abs=Z * lost.std() / 300**0.5)
    stopped, earned = found["earnings_without_testing"], found["earnings"]
    assert earned["random"] < stopped < earned["exact"] < stopped + lost.mean()
    # Random play offers each price half of the time, so its gain follows from the truth.
    gain = revenue.mean(axis=1) - revenue[:, 0]
    assert found["gain_se"]["random"] == pytest.approx(gain.std() / 300**0.5, rel=0.02)


@pytest.mark.parametrize("name", ["exxon-valdez", "kristrom"])
def test_a_bundled_survey_as_a_price_log_keeps_its_plain_result(name):
    path = ROOT / "models" / "problems" / name / "log.csv"
    found, plain = (
        pb.summarize(pb.Posterior.from_offers(path, pooled=pooled), 900, seed=1)
        for pooled in (False, True)
    )
    assert str(found) == str(plain)


def test_a_double_bounded_survey_has_exact_draws_under_the_light_prior():
    found = pb.summarize(pb.Posterior.from_offers(INPUTS / "two-bids.csv"), seed=1).to_dict()
    assert (found["exact"], found["prior"], found["people"]) == (True, "dirichlet:0.429", 1043)


@pytest.mark.slow
@pytest.mark.longest
def test_past_exacts_reach_the_draws_come_from_nuts_and_say_so():
    posterior = pb.Posterior.from_offers(two_bids(OVERLAPPING))
    with pytest.raises(pb.BudgetError):
        exact.sample(posterior, 200, rng(), budget=200_000)
    found = pb.summarize(posterior, seed=1)
    assert (found.sampler, found.exact) == ("nuts", False)
    assert any("NUTS and are not exact" in text for text in found.warnings)
    flat = pb.Posterior(posterior.game, posterior.counts, "dirichlet:1")
    right, wrong = (
        pb.sample(one, sampler="mcmc", seed=1).posterior["p"].values for one in (posterior, flat)
    )
    p = found.trace.draws
    assert gap_between(p, right) < Z < gap_between(p, wrong)
    played = pb.simulate(posterior, policies=["exact", "random"], horizon=20, trials=2, seed=1)
    assert list(played.policies) == ["mcmc", "random"] and "mcmc" in " ".join(played.warnings)


def test_the_picture_of_fit_shows_what_sold():
    found = pb.summarize(pb.Posterior.from_offers(INPUTS / "shop-test.csv"), seed=1)
    shown = [np.asarray(line.get_ydata(), float) for line in found.figures()["fit"].axes[0].lines]
    sold = [188 / 5210, 149 / 5174, 97 / 5302]
    assert any(one.shape == (3,) and np.allclose(one, sold, rtol=1e-12) for one in shown)
