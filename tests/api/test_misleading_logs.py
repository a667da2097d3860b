"""Price logs whose other columns, or whose own counts, change the best price."""

import tracemalloc

import numpy as np
import pandas
import pytest
from scipy import stats

import pmbayes as pb
from pmbayes.monitoring.logs import strata, tally
from tests.support import Z, rng
from validation import misleading, shops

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


def roles(posterior):
    return {one.column: one.role for one in posterior.read.adjusted or ()}


def visits(people=6000):
    """A row a visitor, and their times. The high price had its offers in the good first days."""
    random = rng()
    seconds = np.sort(random.integers(40 * 86_400, size=people))
    early = seconds < 20 * 86_400
    high = random.random(people) < np.where(early, 0.7, 0.2)
    bought = random.random(people) < np.where(early, 0.4, 0.1) * np.where(high, 0.65, 1)
    times = pandas.Timestamp("2026-01-12") + pandas.to_timedelta(seconds, unit="s")
    return pandas.DataFrame({"price": np.where(high, 25, 20), "bought": bought}), times


def test_prices_are_compared_within_a_period_unless_pooled(sample):
    done = sample(RAMP, "--json")
    found = done.json
    assert (done.status, found["best_action"], found["within"]) == (0, "10", "day")
    assert found["adjusted"] == [{"column": "day", "role": "within"}]
    by_traffic = np.average([[0.3, 0.21], [0.06, 0.042]], axis=0, weights=[4, 10])
    assert np.divide(found["sales"], found["offers"]) == pytest.approx(by_traffic, rel=0.005)
    assert sample(RAMP, "--pooled", "--json").json["best_action"] == "12"


def test_any_other_column_gives_both_prices_until_a_flag_settles_it(sample, read):
    text = RAMP.replace("day", "device").replace("Mon", "desktop").replace("Tue", "phone")
    done = sample(text, "--json")
    assert (done.status, done.json["best_action"], done.json["prob_best"]) == (3, None, None)
    prices = {flags: one["best_action"] for flags, one in done.json["readings"].items()}
    assert prices == {'--within "device"': "10", '--ignore-column "device"': "12"}
    assert summary(read(text, within="device")).best_action == "10"
    assert summary(read(text, columns={"ignore": "DEVICE"})).best_action == "12"
    for verb in (pb.sample, pb.simulate, pb.validate, pb.compare):
        with pytest.raises(pb.SamplerError, match='--within "device"'):
            verb(read(text))


def test_a_code_after_the_counts_is_asked_too(read):
    text = "price,visitors,orders,app\n10,2000,600,0\n12,2000,420,0\n10,9000,540,1\n12,1000,42,1\n"
    assert '--within "app"' in read(text).read.undecided


def test_readings_that_agree_give_the_less_sure_chance(read):
    text = "app,price,visitors,orders\na,10,2000,600\na,12,2000,510\nb,10,9000,540\nb,12,1000,51\n"
    found = summary(read(text))
    assert (found.best_action, found.within) == ("12", "app") and found.chance < 0.8
    assert summary(read(text, pooled=True)).chance > 0.99


@pytest.mark.parametrize(
    "spell",
    [
        lambda times: times,
        lambda times: times.strftime("%Y-%m-%dT%H:%M:%SZ"),
        lambda times: times.strftime("%m/%d/%Y %I:%M %p"),
        lambda times: (times - pandas.Timestamp(0)).total_seconds(),
        lambda times: times.strftime("%d.%m.%Y"),
        lambda times: times.strftime("%A, %B %d, %Y"),
        lambda times: times.strftime("%b"),
        lambda times: times.strftime("%G-W%V"),
    ],
)
def test_a_period_may_have_any_name_and_spelling(spell):
    log, times = visits()
    log = log.assign(x=spell(times), other=rng(2).choice(["a", "b"], len(log)))
    posterior = pb.Posterior.from_offers(log)
    assert roles(posterior) == {"x": "within"} and not posterior.warnings
    assert misleading.headline(posterior, rng())[0] == 20


@pytest.mark.parametrize(
    ("header", "spell"),
    [
        ("at", lambda times: times[0] + (times - times[0]) / 50),
        ("Date", lambda times: 46_000 + (times - times[0]).total_seconds() / 86_400),
    ],
    ids=["hours of one day", "a spreadsheet's days"],
)
def test_times_are_grouped_to_suit_the_log(header, spell):
    log, times = visits()
    assert roles(pb.Posterior.from_offers(log.assign(**{header: spell(times)}))) == {
        header: "within"
    }


def test_a_measurement_is_asked_by_its_first_figures():
    log, times = visits()
    log = log.assign(income=2e4 + (times - times[0]).total_seconds() / 70)
    assert '--within "income"' in pb.Posterior.from_offers(log).read.undecided
    assert misleading.headline(pb.Posterior.from_offers(log, within="income"), rng())[0] == 20


def test_a_measured_result_in_long_totals_is_no_grouping():
    random = rng()
    log = pandas.DataFrame({"price": np.tile([10, 12], 150), "visitors": 2000})
    log["orders"] = random.binomial(2000, np.repeat(random.uniform(0.05, 0.3, 150), 2))
    found = pb.Posterior.from_offers(log.assign(takings=log.price**3 * log.orders / 7))
    assert (found.read.undecided, roles(found)) == (None, {})


@pytest.mark.parametrize("header", ["variant", "size", "cost center", "customer", "n"])
def test_no_header_excuses_a_column_that_is_crossed_with_the_prices(read, header):
    text = RAMP.replace("day", header).replace("Mon", "1").replace("Tue", "2")
    assert f'--within "{header}"' in read(text).read.undecided


def test_a_period_joins_the_column_that_was_named():
    log, times = visits()
    log = log.assign(when=times, weekday=times.day_name(), shop=rng(2).choice(["a", "b"], len(log)))
    assert pb.Posterior.from_offers(log, within="shop").read.within == "shop, when"


def test_prices_that_go_into_bins_are_checked_and_compared():
    log, times = visits()
    log = log.assign(price=log.price + rng(2).random(len(log)) / 3, when=times)
    assert float(summary(pb.Posterior.from_offers(log, bins=4)).best_action) < 21


def test_a_stacked_log_is_checked_by_its_first_offers():
    log, times = visits()
    log = log.assign(who=range(len(log)), wave=times.month)
    stacked = pandas.concat([log, log[log.bought].assign(price=40, bought=False)])
    found = pb.Posterior.from_offers(stacked, columns={"id": "who"})
    assert roles(found) == {"who": "id", "wave": "within"}


@pytest.mark.slow
@pytest.mark.parametrize("traits", [["period"], ["segment"], ["person"], ["cost"]])
def test_troubled_shops_are_seldom_misled_and_often_by_the_plain_reading(traits):
    size = 50
    plainly, misled = misleading.shares(traits, size, misleading.TUNING)[:2] * size
    assert misled <= stats.binom.isf(0.01, size, 0.02) < plainly


def test_harmless_columns_change_nothing():
    size = 20
    same = misleading.shares(["harmless"], size, misleading.TUNING)[-1] * size
    assert size - same <= stats.binom.isf(0.01, size, 0.02)


@pytest.mark.parametrize("trait", ["segment", "rise", "longshot"])
def test_the_study_measures_the_real_headline(trait):
    posterior = pb.Posterior.from_offers(shops.shop(rng(), [trait]).log)
    price, quick = summary(posterior).best_action, misleading.headline(posterior, rng())
    assert (price and float(price)) == (quick and quick[0])


@pytest.mark.parametrize(
    "offers",
    [
        [[3000, 1000, 300], [1000, 1000, 1000], [300, 1000, 3000]],
        [[4000, 4000, 0], [0, 300, 5000], [2000, 0, 0]],
        [[3000, 3000, 3000], [9000, 4, 0], [5, 9000, 50]],
    ],
    ids=["complete", "a chain", "thin cells"],
)
def test_strata_give_the_error_that_they_claim_and_pooling_does_not(offers):
    random, size, offers = rng(), 400, np.array(offers, float)
    demand = np.outer([1.5, 1, 0.5], [0.06, 0.05, 0.04])
    truth, scores, pooled = np.log(demand[0]), [], []
    for sales in random.binomial(offers.astype(int), demand, (size, 3, 3)).astype(float):
        even, plain = strata.standardise(sales, offers), sales.sum(axis=0) / offers.sum(axis=0)
        variances = (1 - even.share) / (even.share * even.offers)
        errors = np.sqrt(variances[1:] + variances[:-1])
        scores.append(np.diff(np.log(even.share) - truth) / errors)
        pooled.append(np.diff(np.log(plain) - truth) / errors)
    assert np.abs(np.mean(scores, axis=0)).max() < Z / size**0.5
    spread, slack = np.std(scores, axis=0), Z / (2 * size) ** 0.5
    assert spread.max() < 1 + slack
    # No price counts for more offers than it had, which can only overstate its error.
    capped = even.offers == offers.sum(axis=0)
    assert (spread[~(capped[1:] | capped[:-1])] > 1 - slack).all()
    assert np.abs(np.mean(pooled, axis=0)).max() > 1


def test_within_changes_nothing_under_a_constant_mix(read):
    even = RAMP.replace("9000", "1000")
    assert read(even, within="day").counts.tolist() == read(even).counts.tolist()


def test_strata_that_lack_a_price_count_for_the_others(read):
    rows = "Mon,10,4000,400\nMon,12,4000,240\nTue,10,50,5\nTue,12,50,5\nTue,15,50,0\n"
    found = summary(read("day,price,visitors,orders\n" + rows, within="day"))
    assert (found.best_action, found.left_out) == ("10", 0)
    assert found.offers[:2].min() > 4000 and found.prob_best[1] < 0.001


def test_a_price_that_met_no_other_is_left_out_with_a_word(read):
    found = summary(read(RAMP + "Wed,30,700,300\n", within="day"))
    assert found.best_action == "10"
    assert any("700 of 14,700 people were left out" in text for text in found.warnings)


def test_prices_that_never_met_cannot_be_compared(sample, read):
    apart = RAMP.replace("Mon,12", "Wed,12").replace("Tue,12", "Thu,12")
    found = summary(read(apart))
    assert found.best_action is None and "side by side" in found.to_html()
    steady = "day,price,visitors,orders\nMon,10,900,90\nTue,10,900,95\nWed,12,900,50\n"
    assert summary(read(steady)).best_action == "10"
    refused = sample(apart, "--within", "day")
    assert refused.status == 2 and 'no value of "day" has two prices' in refused.err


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


def test_the_headline_over_segments_does_not_contradict_them(read):
    text = RAMP.replace("day", "shop").replace("Mon", "a").replace("Tue", "b")
    assert summary(read(text, by="shop")).best_action == "10"
    plain = summary(read(text, by="shop", pooled=True))
    assert (plain.best_action, plain.to_dict()["segments_favor"]) == ("12", "10")


@pytest.mark.parametrize(("header", "low"), [("SKU", 12), ("SKU", 40), ("thing", 40)])
def test_products_have_an_answer_each_and_none_together(read, header, low):
    rows = f"mug,9,900,200,1\nmug,12,900,60,1\nlamp,{low},900,90,11\nlamp,50,900,85,11\n"
    found = summary(read(f"{header},price,visitors,orders,cost\n{rows}"))
    assert (found.best_action, found.exit_status, found.pricing) == (None, 3, None)
    each = {name: (x.best_action, x.pricing.unit_cost) for name, x in found.segments.items()}
    assert each == {"mug": ("9", 1), "lamp": ("50", 11)}
    assert "for lamp" in found.to_html()


def test_products_are_found_by_a_code_and_among_stated_amounts(read):
    coded = "price,yes,no,code\n9,30,200,101\n12,10,200,101\n40,30,200,7\n50,9,200,7\n"
    assert list(read(coded).segments) == ["101", "7"]
    assert not read(coded.replace("code", "refunds")).segments
    assert list(read("item,wtp\nmug,5\nmug,9\nlamp,40\n").segments) == ["mug", "lamp"]


@pytest.mark.parametrize("labels", ["A B C D", "control test test test", "low low high high"])
def test_names_of_prices_are_no_products(read, labels):
    rows = [f"{x},{10 + k},900,{90 - 9 * k}\n" for k, x in enumerate(labels.split())]
    assert not roles(read("group,price,visitors,orders\n" + "".join(rows)))


TABLE = "price,bought,{}\n10,yes,30\n10,no,70\n20,yes,5\n20,no,95\n"


@pytest.mark.parametrize("header", ["N", "Freq", "number of people"])
def test_counts_under_a_usual_name_are_used(read, header):
    assert read(TABLE.format(header)).counts.tolist() == [[30, 70], [5, 95]]


def test_counts_under_an_unknown_name_give_both_readings(read):
    found = summary(read(TABLE.format("ticks")))
    assert found.best_action is None
    assert found.readings['--count-column "ticks"'].best_action == "10"


def test_a_count_with_a_bad_cell_is_refused_and_not_passed_over(read):
    with pytest.raises(pb.InputError, match=r'column "n".*"n/a".*--ignore-column'):
        read(TABLE.format("n").replace("95", "n/a"))


def test_a_row_number_is_no_count(read):
    assert read("n,price,bought\n1,5,yes\n2,5,no\n3,9,yes\n4,9,no\n").read.people == 4


WEIGHTED = "price,bought,count,{}\n10,yes,600,1\n10,no,400,3\n20,yes,200,3\n20,no,800,1\n"


def test_weights_shrink_each_price_to_kishs_size(read):
    shares, sizes = np.array([600 / 1800, 600 / 1400]), np.array([1800**2 / 4200, 1400**2 / 2600])
    expected = np.column_stack([shares * sizes, (1 - shares) * sizes]).round().tolist()
    assert read(WEIGHTED.format("Survey weight")).counts.tolist() == expected
    assert read(WEIGHTED.format("w"), columns={"weight": "w"}).counts.tolist() == expected
    decimals = WEIGHTED.replace(",", ";").replace(";1\n", ";0,375\n").replace(";3\n", ";1,125\n")
    assert read(decimals.format("weight")).counts.tolist() == expected
    assert not roles(read(WEIGHTED.format("Weight (kg)")))
    assert '--weight-column "old_weight"' in read(WEIGHTED.format("old_weight")).read.undecided


def test_fractions_that_average_one_may_be_weights(read):
    text = WEIGHTED.format("w").replace(",1\n", ",0.625\n").replace(",3\n", ",1.875\n")
    assert '--weight-column "w"' in read(text).read.undecided


def test_a_weight_or_cost_that_is_no_number_is_refused(read):
    with pytest.raises(pb.InputError, match=r'"weight" has an empty cell.*--ignore-column'):
        read(WEIGHTED.format("weight") + "20,no,5,\n")
    with pytest.raises(pb.InputError, match='"c" holds "free"'):
        read("price,c,yes,no\n5,free,3,4\n", columns={"cost": "c"})


def test_unit_costs_may_differ_by_price(read):
    text = "price,{},visitors,orders\n10,$8,3000,600\n15,$9,3000,300\n"
    found = summary(read(text.format("Unit cost")))
    assert (found.best_action, found.unit_cost, found.unit_costs.tolist()) == ("15", 9, [8, 9])
    assert found.revenue.mean == pytest.approx([2, 6] * found.demand.mean)
    assert summary(read(text.format("cost"), unit_cost=1)).best_action == "10"
    assert '--cost-column "handling cost"' in read(text.format("handling cost")).read.undecided
    assert not roles(read(text.format("ad cost")))


def test_a_total_cost_is_not_taken_for_a_unit_cost(read):
    text = "price,cost,visitors,orders\n10,4800,3000,600\n15,2400,3000,300\n"
    assert summary(read(text)).readings["--unit-cost 8"].best_action == "15"


def returning(header):
    """400 people. Those who refuse 20 look four times, and those who buy at it look once first."""
    kinds = [(10, [1], 80), (10, [0], 120), (20, [0, 1], 60), (20, [0] * 4, 140)]
    people = [(price, answers) for price, answers, size in kinds for _ in range(size)]
    rows = [(f"p{k}", price, x) for k, (price, answers) in enumerate(people) for x in answers]
    return pandas.DataFrame(rows, columns=[header, "price", "bought"])


def test_each_person_counts_once():
    once = [[80, 120], [60, 140]]
    assert pb.Posterior.from_offers(returning("Customer ID")).counts.tolist() == once
    assert '--once-per "tag"' in pb.Posterior.from_offers(returning("tag")).read.undecided
    named = pb.Posterior.from_offers(returning("tag"), columns={"once": "tag"})
    assert named.counts.tolist() == once


def test_people_who_come_back_late_are_found(monkeypatch):
    monkeypatch.setattr(tally, "_BATCH", 50)
    assert pb.Posterior.from_offers(returning("user")).read.people == 400


def test_guests_and_kinds_of_customer_are_not_one_person():
    log, _ = visits(600)
    guests = np.where(np.arange(600) % 2, "guest", np.arange(600).astype(str))
    for column in (guests, np.where(np.arange(600) % 2, "new", "known")):
        assert pb.Posterior.from_offers(log.assign(customer=column)).read.people == 600


def test_customers_who_decide_anew_each_time_keep_the_plain_reading():
    log, _ = visits(3000)
    found = pb.Posterior.from_offers(log.assign(customer_id=rng(2).integers(400, size=3000)))
    assert (found.read.people, found.read.undecided) == (3000, None)


@pytest.mark.parametrize("far", ["290,3,0", "290,8,1"])
def test_a_price_that_leads_through_the_prior_is_only_worth_testing(read, far):
    text = f"price,visitors,orders\n19,4000,400\n29,4000,330\n39,4000,160\n{far}\n"
    found = summary(read(text))
    assert (found.best_action, found.worth_testing) == ("29", ["290"])
    assert found.chance > 0.99 and found.next_batch.argmax() == 3
    assert summary(read(text, pooled=True)).best_action == "290"


def test_one_lucky_sale_is_no_support_where_people_count_once():
    far = pandas.DataFrame({"user": list("abcdef"), "price": 900, "bought": [1, 0, 0, 0, 0, 0]})
    log = pandas.concat([returning("user").drop_duplicates("user", keep="last"), far, far])
    found = summary(pb.Posterior.from_offers(log))
    assert (found.layout, found.best_action, found.worth_testing) == ("stacked", "20", ["900"])


def test_a_log_without_a_sale_supports_no_price(read):
    found = summary(read("price,visitors,orders\n5,40,0\n9,40,0\n"))
    assert (found.best_action, found.exit_status) == (None, 3) and "Nothing sold" in str(found)


def test_a_simulation_reads_the_log_in_the_same_way(cli, read):
    posterior = read("day,cost" + RAMP[3:].replace("n,", "n,4,").replace("e,1", "e,4,1"))
    words = "simulate pricing log.csv --horizon 5 --trials 2 --policy random --json"
    found = cli(*words.split()).json
    assert [one["role"] for one in found["adjusted"]] == ["cost", "within"]
    assert found["observations"] == posterior.observations < 14_000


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


def test_rising_demand_is_drawn_from_a_model_that_allows_it(read):
    totals = "price,visitors,orders\n17,5000,250\n19,5000,{}\n22,5000,262\n"
    found = summary(read(totals.format(325)))
    assert (found.best_action, found.willingness_to_pay) == ("19", None)
    assert found.demand_rises == "6.5% of offers sold at 19, against 5.0% at 17"
    assert found.demand.mean == pytest.approx([0.05, 0.065, 0.0524], abs=Z * 0.0035 / 2000**0.5)
    saved = found.to_arviz().posterior["demand"].mean(("chain", "draw"))
    assert saved.values == pytest.approx(found.demand.mean) and not found.warnings
    assert "allowed to rise" in found.to_html()
    assert read(totals.format(275)).read.demand_rises is None
    assert summary(read(totals.format(325), unit_cost=15)).best_action == "22"
    plain = summary(read(totals.format(325), pooled=True))
    assert plain.best_action == "22" and "Demand rose" in plain.warnings[0]
    with pytest.raises(pb.SamplerError, match="--pooled"):
        pb.simulate(read(totals.format(325)))


def test_a_rise_shows_over_many_thin_prices():
    prices = np.repeat(np.arange(1, 101), 3)
    for slope in (1, -1):
        bought = rng().random(300) < 0.5 + slope * (prices - 50) / 150
        posterior = pb.Posterior.from_offers(pandas.DataFrame({"price": prices, "bought": bought}))
        assert bool(posterior.read.demand_rises) == (slope > 0)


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
    monkeypatch.setattr(tally, "_BATCH", 500)
    peaks = []
    for rows in (5_000, 20_000):
        lines = (f"o{k},2026-01-0{k % 7 + 1} 10:{k},{k % 3 + 1},{k % 2}\n" for k in range(rows))
        (tmp_path / "log.csv").write_text("order,time,price,bought\n" + "".join(lines))
        tracemalloc.start()
        pb.Posterior.from_offers(tmp_path / "log.csv", within="time")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]


@pytest.mark.parametrize(
    ("pattern", "slight"),
    [(range(28), 0.036), ([0, 0, 1, 1, 1, 1, 0] * 4, 0.055)],
    ids=["drift", "weekly"],
)
def test_a_slight_change_in_demand_is_undone_where_it_alone_makes_the_answer_sure(pattern, slight):
    """The counts are expected ones. On any one day, 12 earns only 1% more than 10."""
    phase = stats.zscore(np.array(pattern))
    visitors = np.round(400 * (0.5 + 0.28 * np.outer(phase, [-1, 1])))

    def read(change, **options):
        orders = np.round(visitors * np.outer(1 + change * phase, [0.24, 0.2025]))
        log = pandas.DataFrame({"day": np.repeat(range(28), 2), "price": np.tile([10, 12], 28)})
        log = log.assign(visitors=visitors.ravel(), orders=orders.ravel())
        return pb.Posterior.from_offers(log, **options)

    assert misleading.headline(read(slight, pooled=True), rng())[1] > 0.9
    assert misleading.headline(read(slight), rng())[1] < 0.9
    assert (roles(read(slight)), roles(read(0))) == ({"day": "within"}, {})
