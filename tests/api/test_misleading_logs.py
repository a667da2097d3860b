"""Price logs whose own rows show that an assumption fails, and logs of stated amounts."""

import tracemalloc

import numpy as np
import pandas
import pytest
from scipy import stats

import pmbayes as pb
from pmbayes.pricing import doubts
from pmbayes.pricing.logs import groups
from tests.support import Z, rng
from validation import misleading

# 10 earns more on each day, but 12 had its offers on the good one.
RAMP = """day,price,visitors,orders
Mon,10,2000,600
Mon,12,2000,420
Tue,10,9000,540
Tue,12,1000,42
"""
CURRENCIES = """price,{},visitors,orders
5,{},900,90
7,{},900,30
50,{},400,40
70,{},400,38
"""


@pytest.fixture
def sample(cli, tmp_path):
    def run(text, *flags):
        (tmp_path / "log.csv").write_text(text, encoding="utf-8")
        return cli("sample", "pricing", "log.csv", "--draws", 500, *flags)

    return run


@pytest.fixture
def read(tmp_path):
    def run(text, **options):
        (tmp_path / "log.csv").write_text(text, encoding="utf-8")
        return pb.Posterior.from_offers(tmp_path / "log.csv", **options)

    return run


def summary(posterior):
    return pb.summarize(posterior, 2000, seed=1)


def mixed(posterior):
    """The columns that are said to mislead."""
    return [text.split('"')[1] for text in posterior.warnings if "mix of prices" in text]


def visits(people=6000):
    """A row a visitor, and their times. The high price had its offers in the good first days."""
    random = rng()
    seconds = np.sort(random.integers(40 * 86_400, size=people))
    early = seconds < 20 * 86_400
    high = random.random(people) < np.where(early, 0.7, 0.2)
    bought = random.random(people) < np.where(early, 0.4, 0.1) * np.where(high, 0.65, 1)
    times = pandas.Timestamp("2026-01-12") + pandas.to_timedelta(seconds, unit="s")
    return pandas.DataFrame({"price": np.where(high, 25, 20), "bought": bought}), times


def test_a_changing_mix_is_named_and_within_undoes_it(sample):
    pooled = sample(RAMP, "--json").json
    assert pooled["best_action"] == "12" and '--within "day"' in pooled["warnings"][0]
    within = sample(RAMP, "--within", "day", "--json").json
    assert (within["best_action"], within["within"], within["left_out"]) == ("10", "day", 0)
    assert not any("mix" in warning for warning in within["warnings"])
    by_traffic = np.average([[0.3, 0.21], [0.06, 0.042]], axis=0, weights=[4, 10])
    assert np.divide(within["sales"], within["offers"]) == pytest.approx(by_traffic, rel=0.005)


@pytest.mark.parametrize(
    "spell",
    [
        lambda times: times,
        lambda times: times.strftime("%Y-%m-%dT%H:%M:%SZ"),
        lambda times: times.strftime("%m/%d/%Y %I:%M %p"),
        lambda times: (times - pandas.Timestamp(0)).total_seconds(),
        lambda times: times.month,
        lambda times: np.where(times.month == 1, "North", ""),
    ],
)
def test_the_column_may_have_any_name_and_spelling(spell):
    log, times = visits()
    log = log.assign(x=spell(times), other=rng(2).choice(["a", "b"], len(log)))
    assert mixed(pb.Posterior.from_offers(log)) == ["x"]
    within = pb.Posterior.from_offers(log, within="x")
    assert not within.warnings and summary(within).best_action == "20"


def test_within_one_column_another_may_still_mislead():
    log, times = visits()
    log = log.assign(when=times, weekday=times.day_name(), shop=rng(2).choice(["a", "b"], len(log)))
    assert mixed(pb.Posterior.from_offers(log, within="shop")) == ["when"]


def test_prices_that_go_into_bins_are_checked_and_compared():
    log, times = visits()
    log = log.assign(price=log.price + rng(2).random(len(log)) / 3, when=times)
    assert mixed(pb.Posterior.from_offers(log, bins=4)) == ["when"]
    assert float(summary(pb.Posterior.from_offers(log, bins=4, within="when")).best_action) < 21


def test_a_stacked_log_is_checked_by_its_first_offers():
    log, times = visits()
    log = log.assign(person=range(len(log)), wave=times.month)
    stacked = pandas.concat([log, log[log.bought].assign(price=40, bought=False)])
    assert mixed(pb.Posterior.from_offers(stacked, columns={"id": "person"})) == ["wave"]


@pytest.mark.parametrize("name", misleading.SOUND)
def test_sound_logs_are_seldom_warned(name):
    logs = 40
    mix, rise = misleading.warned(misleading.SOUND[name], logs) * logs
    assert mix <= stats.binom.isf(0.001, logs, 0.01) and rise <= stats.binom.isf(0.001, logs, 0.05)


def test_faulty_logs_are_warned():
    assert misleading.warned(next(iter(misleading.MIXED.values())), 20)[0] > 0.9
    assert misleading.warned(next(iter(misleading.RISING.values())), 20)[1] > 0.5


def test_within_has_the_error_that_it_claims_and_pooling_has_not():
    random, logs = rng(), 60
    demand = misleading.SEASON * misleading.DEMAND
    scores = {"date": [], None: []}
    for _ in range(logs):
        log = misleading.totals(random, misleading.RAMP**3, demand, 3000)
        for within, own in scores.items():
            sales, refusals = pb.Posterior.from_offers(log, within=within).counts.T
            share = sales / (sales + refusals)
            own.append(
                (share - demand.mean(axis=0)) / np.sqrt(share * (1 - share) / (sales + refusals))
            )
    assert np.abs(np.mean(scores["date"], axis=0)).max() < Z / logs**0.5
    assert np.std(scores["date"]) == pytest.approx(1, abs=Z / (2 * 3 * logs) ** 0.5)
    assert np.abs(np.mean(scores[None], axis=0)).max() > Z


def test_within_changes_nothing_under_a_constant_mix(read):
    even = RAMP.replace("9000", "1000")
    assert read(even, within="day").counts.tolist() == read(even).counts.tolist()


def test_values_that_lack_a_price_are_left_out_with_a_word(read):
    posterior = read(RAMP + "Wed,10,700,300\n", within="day")
    assert posterior.counts.tolist() == read(RAMP, within="day").counts.tolist()
    assert any("700 of 14,700 people were left out" in text for text in summary(posterior).warnings)


def test_prices_that_never_met_cannot_be_compared(sample, read):
    apart = RAMP.replace("Mon,12", "Wed,12").replace("Tue,12", "Thu,12")
    assert "side by side" in read(apart).warnings[0]
    refused = sample(apart, "--within", "day")
    assert refused.status == 2 and 'no value of "day" has every price' in refused.err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("price,bought\n5,yes\n", 'a column "day", for --within'),
        ("day,wtp\nMon,5\n", "this layout has none"),
        ("day,price,bought\n2026-01-01 09:00,5,1\n2026-01-01 10:00,6,0\n", "one day"),
        ("day,price,bought\n" + "".join(f"{k},5,1\n" for k in range(2001)), "2,000 values"),
    ],
    ids=["no column", "no offers", "one value", "ids"],
)
def test_within_refuses(read, text, message):
    with pytest.raises(pb.InputError, match=message):
        read(text, within="day")


def test_a_headline_that_its_segments_contradict_says_so(read):
    contradicted = summary(read(RAMP, by="day"))
    assert (contradicted.best_action, contradicted.to_dict()["segments_favor"]) == ("12", "10")
    assert "segments contradict it" in contradicted.to_html()


def test_a_compromise_between_segments_is_no_contradiction(read):
    rows = (
        "a,10,1000,400\na,12,1000,300\na,20,1000,20\nb,10,1000,330\nb,12,1000,320\nb,20,1000,220\n"
    )
    compromise = summary(read("day,price,visitors,orders\n" + rows, by="day"))
    assert [segment.best_action for segment in compromise.segments.values()] == ["10", "20"]
    assert compromise.best_action == "12" and "segments_favor" not in compromise.to_dict()


@pytest.mark.parametrize(
    ("header", "first", "second"),
    [("currency", "USD", "sek"), ("Währung", "€", "kr"), ("unit", "GBP", "JPY"), ("x", "$", "¥")],
)
def test_several_currencies_are_refused_until_they_are_segments(read, header, first, second):
    text = CURRENCIES.format(header, first, first, second, second)
    with pytest.raises(pb.InputError, match=f'several currencies.*--by "{header}"'):
        read(text)
    apart = summary(read(text, by=header))
    assert [segment.best_action for segment in apart.segments.values()] == ["5", "70"]
    assert (apart.about.actions, apart.about.read.only_segment) == (("5", "7"), first)
    assert apart.contrasts is None


def test_signs_in_the_prices_may_differ_between_segments(read):
    text = "price,shop,visitors,orders\n$5,US,900,90\n$7,US,900,30\n€6,DE,90,9\n€8,DE,90,9\n"
    apart = summary(read(text, by="shop"))
    assert "This is for US alone" in str(apart) and len(apart.figures()["segments"].axes) == 4
    with pytest.raises(pb.InputError, match="--unit-cost"):
        read(text, by="shop", unit_cost=1)


@pytest.mark.parametrize(
    "cells", [("currency", "EUR", "eur", "€", "NA"), ("item", "pen", "cad", "ink", "cup")]
)
def test_one_currency_or_none_is_read(read, cells):
    assert read(CURRENCIES.format(*cells)).read.people == 2600


def test_prices_that_were_converted_are_read(read):
    text = CURRENCIES.format("currency", "USD", "USD", "SEK", "SEK")
    assert read(text.replace("price", "Price (USD)")).read.people == 2600


def test_rising_demand_comes_with_the_best_price_if_it_may_rise(read):
    totals = "price,visitors,orders\n17,5000,250\n19,5000,{}\n22,5000,262\n"
    rising = summary(read(totals.format(325)))
    assert rising.best_action == "22"
    assert "6.5% of offers sold at 19, against 5.0% at 17" in rising.warnings[0]
    assert "the best price is 19" in rising.warnings[0]
    assert not any("rose" in text for text in summary(read(totals.format(275))).warnings)
    assert "the best price is 22" in summary(read(totals.format(325), unit_cost=15)).warnings[0]


def test_a_rise_shows_over_many_thin_prices():
    prices = np.repeat(np.arange(1, 101), 3)
    for slope in (1, -1):
        bought = rng().random(300) < 0.5 + slope * (prices - 50) / 150
        posterior = pb.Posterior.from_offers(pandas.DataFrame({"price": prices, "bought": bought}))
        assert len(doubts.rise_warnings(posterior, rng())) == (slope > 0)


def test_stated_amounts_give_the_dirichlet_of_their_counts(read):
    amounts = np.repeat([0, 5, 8, 20], [10, 20, 50, 20])
    stated = pb.Posterior.from_offers(pandas.DataFrame({"WTP ($)": amounts}), "dirichlet:1")
    points = read("lower,upper,count\n0,0,10\n5,5,20\n8,8,50\n20,20,20\n", prior="dirichlet:1")
    assert stated.fingerprint == points.fingerprint
    result, law = summary(stated), stats.beta([93, 72, 21], [11, 32, 83])
    assert (np.abs(result.pricing.demand.mean - law.mean()) < Z * law.std() / 2000**0.5).all()
    assert (result.best_action, result.pricing.willingness_to_pay.median.estimate) == ("8", 8)
    assert "as stated" in result.to_html()


def test_a_stated_amount_among_intervals_lies_in_the_gap_above_it(read):
    points = read("lower,upper\n0,0\n0,5\n5,5\n5,9\n9,9\n")
    assert points.fingerprint == read("lower,upper\n0,5\n0,5\n5,9\n5,9\n9,\n").fingerprint


def test_stated_amounts_keep_their_side_of_each_bin():
    amounts = rng().lognormal(3, 0.6, 3000)
    result = summary(pb.Posterior.from_offers(pandas.DataFrame({"wtp": amounts}), bins=10))
    shares = (amounts[:, None] >= result.pricing.demand.price).mean(axis=0)
    assert result.pricing.demand.mean == pytest.approx(shares, abs=3 / 3000)  # the prior's weight


def test_a_blank_amount_is_refused_or_skipped(sample, read):
    text = "id,most\n1,4\n2,\n3,don't know\n4,6\n"
    refused = sample(text, "--wtp-column", "most")
    assert refused.status == 2 and "row 3" in refused.err and "--skip-unanswered" in refused.err
    found = read(text, columns={"wtp": "most"}, skip_unanswered=True).read
    assert (found.people, found.skipped) == (2, 2)


def test_memory_does_not_grow_with_the_other_columns(tmp_path, monkeypatch):
    monkeypatch.setattr(groups, "_BATCH", 500)
    peaks = []
    for rows in (5_000, 20_000):
        lines = (f"o{k},2026-01-0{k % 7 + 1} 10:{k},{k % 3 + 1},{k % 2}\n" for k in range(rows))
        (tmp_path / "log.csv").write_text("order,time,price,bought\n" + "".join(lines))
        tracemalloc.start()
        pb.Posterior.from_offers(tmp_path / "log.csv", within="time")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]
