"""Price logs in every layout."""

import csv
from collections import Counter

import numpy as np
import openpyxl
import pandas
import pytest

import pmbayes as pb
from pmbayes.monitoring.pricing.demand import demand_draws
from tests.support import INPUTS, gap_from_case, rng
from tests.targets.test_logs import FORMS, joined

HALF = [[1, 1], [1, 1]]


def read(name, **options):
    return pb.Posterior.from_offers(INPUTS / name, **options)


def typed(tmp_path, text, **options):
    (tmp_path / "log.csv").write_text(text, encoding="utf-8", newline="")
    return pb.Posterior.from_offers(tmp_path / "log.csv", **options)


@pytest.mark.parametrize(
    ("name", "options", "layout", "counts"),
    [
        ("daily-totals.csv", {}, "totals", [[8, 124], [3, 129], [0, 132]]),
        ("shop-test.csv", {}, "totals", [[188, 5022], [149, 5025], [97, 5205]]),
        ("bid-table.csv", {}, "totals", [[178, 86], [138, 129], [129, 126], [88, 169]]),
        ("windows-1252.csv", {}, "offers", HALF),
        ("wrapped-header.csv", {"columns": {"price": "Price in USD"}}, "offers", HALF),
        ("empty-fill.xlsx", {}, "offers", HALF),
        ("strict.xlsx", {}, "offers", HALF),
        ("two-sheets.xlsx", {"sheet": "april"}, "offers", [[12, 38], [4, 46]]),
        ("unanswered.csv", {"skip_unanswered": True}, "offers", HALF),
    ],
)
def test_files_as_people_export_them(name, options, layout, counts):
    found = read(name, **options)
    assert (found.counts.tolist(), found.read.layout) == (counts, layout)
    assert (found.read.people, found.read.total_sales) == (np.sum(counts), np.sum(counts, 0)[0])
    assert not [text for text in found.warnings if name in text]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("formula-zeros.xlsx", "formulas that were never calculated"),
        ("two-sheets.xlsx", "April.*--sheet"),
        ("unanswered.csv", "row 3.*--skip-unanswered"),
    ],
)
def test_files_that_need_a_word_from_the_user(name, message):
    with pytest.raises(pb.InputError, match=message):
        read(name)


def test_hidden_rows_earn_a_warning():
    assert "hidden, as by a filter, and were counted" in read("filtered.xlsx").warnings[0]


@pytest.mark.parametrize(
    ("name", "person"), [("two-bids-stacked.csv", "id"), ("ladder.csv", "respondent")]
)
def test_a_repeated_id_needs_no_flag(name, person):
    found, named = read(name), read(name, columns={"id": person})
    assert (found.fingerprint, found.read.layout) == (named.fingerprint, "stacked")


def test_a_ladder_is_an_interval_a_person_and_skipped_answers_are_counted(cli):
    found = read("ladder.csv", columns={"id": "respondent"})
    assert (found.read.layout, found.read.people, found.observations) == ("stacked", 40, 40)
    blanks = ~pandas.read_csv(INPUTS / "unanswered.csv")["bought"].isin(["yes", "no"])
    done = cli("sample", "pricing", INPUTS / "unanswered.csv", "--skip-unanswered", "--json").json
    assert (done["skipped"], done["people"], done["total_sales"]) == (blanks.sum(), 4, 2)


@pytest.mark.parametrize(
    ("name", "columns"),
    [("two-bids.csv", None), ("intervals.csv", None), ("two-bids-stacked.csv", {"id": "id"})],
)
def test_the_double_bounded_survey_has_its_known_posterior(name, columns):
    posterior = read(name, prior="gaussian", columns=columns)
    found = pb.summarize(posterior, 20_000, seed=1)
    p = found.trace.draws
    assert gap_from_case(p, "exxon-valdez-double") < 4.5 and found.best_action == "120"
    demand = demand_draws(p).mean(axis=0)
    assert demand == pytest.approx([0.724, 0.692, 0.541, 0.384, 0.221, 0.089], abs=0.002)


def one_bid_each():
    """One survey in each layout that can hold it: its rows, and the flags that it needs."""
    table = [("5", 7, 2), ("10", 4, 5), ("20", 1, 9)]
    answers = [
        (p, word, str(n)) for p, *ns in table for word, n in zip(("yes", "no"), ns, strict=True)
    ]
    bounds = [(p, "", n) if word == "yes" else ("0", p, n) for p, word, n in answers]
    return {
        "offers": ([("price", "bought", "count"), *answers], None),
        "yes and no": ([("bid", "yes", "no"), *((p, str(a), str(b)) for p, a, b in table)], None),
        "visitors": (
            [("price", "visitors", "orders"), *((p, str(a + b), str(a)) for p, a, b in table)],
            None,
        ),
        "one-sided intervals": ([("lower", "upper", "count"), *bounds], None),
    }


def two_bids_each():
    random, people = rng(), []
    for value in random.lognormal(2.6, 0.9, 60):
        first = int(random.choice([10, 20]))
        second = first * 2 if value >= first else first // 2
        people.append((first, value >= first, second, value >= second))
    word = {True: "yes", False: "no"}
    wide = [(str(a), word[x], str(b), word[y]) for a, x, b, y in people]
    high_low = [(str(a), str(2 * a), str(a // 2), word[x][0] + word[y][0]) for a, x, _, y in people]
    stacked = [(f"p{k}", *row[at : at + 2]) for at in (0, 2) for k, row in enumerate(wide)]
    bounds = Counter(
        (
            str(max([bid for bid, said in ((a, x), (b, y)) if said], default=0)),
            str(min([bid for bid, said in ((a, x), (b, y)) if not said], default="Inf")),
        )
        for a, x, b, y in people
    )
    return {
        "two bids": ([("bid1", "answer1", "bid2", "answer2"), *wide], None),
        "high and low": ([("bid1", "bidh", "bidl", "answers"), *high_low], None),
        "stacked": ([("who", "price", "bought"), *stacked], {"id": "who"}),
        "intervals": (
            [("lower", "upper", "count"), *((*ends, str(n)) for ends, n in bounds.items())],
            None,
        ),
    }


SURVEYS = {"one": one_bid_each(), "two": two_bids_each()}
LAYOUTS = [(survey, layout) for survey in SURVEYS for layout in SURVEYS[survey]]
PRICES = {"price", "bid", "bid1", "bid2", "bidh", "bidl", "lower", "upper"}


def dollars(rows):
    priced = [
        [f"${cell}" if name in PRICES and cell.isdigit() else cell for name, cell in pairs]
        for row in rows[1:]
        for pairs in [zip(rows[0], row, strict=True)]
    ]
    return joined([rows[0], *priced])


SAVED = {name: form for name, form in FORMS.items() if name != "one row an answer"}


@pytest.mark.parametrize(("survey", "layout"), LAYOUTS)
def test_one_survey_gives_one_posterior_in_any_layout_and_form(tmp_path, survey, layout):
    first, (rows, columns) = next(iter(SURVEYS[survey].values()))[0], SURVEYS[survey][layout]
    clean = typed(tmp_path, joined(first))
    found = {
        name: typed(tmp_path, form(rows), columns=columns)
        for name, form in {"clean": joined, "dollars": dollars, **SAVED}.items()
    }
    typed(tmp_path, joined(rows), columns=columns)
    frame = pandas.read_csv(tmp_path / "log.csv")
    found["frame"] = pb.Posterior.from_offers(frame, columns=columns)
    book = openpyxl.Workbook()
    for row in [["A title"], [], *csv.reader(joined(rows).splitlines())]:
        book.active.append([int(cell) if cell.isdigit() else cell or None for cell in row])
    book.save(tmp_path / "log.xlsx")
    found["workbook"] = pb.Posterior.from_offers(tmp_path / "log.xlsx", columns=columns)
    same = clean.fingerprint, clean.read.people
    assert [name for name, one in found.items() if (one.fingerprint, one.read.people) != same] == []


def test_intervals_have_the_likelihood_of_their_sums(tmp_path):
    found = typed(tmp_path, "lower,upper,count\n5,20,3\n10,,2\n,10,4\n10,20,1\n")
    p = np.array([0.1, 0.2, 0.3, 0.4])
    assert found.game.playable.actions == ("5", "10", "20")
    assert found.log_likelihood(p) == pytest.approx(np.log([0.5, 0.7, 0.3, 0.3]) @ [3, 2, 4, 1])


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        ("bid1,answer1,bid2,answer2\n10,yes,20,no\n10,no,20,yes\n", None, "row 3.*contradict"),
        ("bid1,bidh,bidl,answers\n10,5,20,yn\n", None, "row 2.*contradict"),
        ("bid1,bidh,bidl,answers\n10,20,5,maybe\n", None, "row 2.*not yy, yn"),
        ("id,price,bought\n1,5,no\n2,5,no\n1,9,yes\n", {"id": "id"}, 'row 4.*"1" said yes at 9'),
        ("lower,upper\n5,10\n20,10\n", None, "row 3.*not under the upper"),
        ("price,visitors,orders\n5,10,3\n9,10,12\n", None, "row 3.*more sales than visitors"),
        ("price,yes,no,visitors,orders\n5,1,2,10,3\n", None, "two readings.*--yes-column"),
        ("price,bought,offers\n5,1,30\n5,0,20\n", None, "two readings.*--count-column"),
        ("price,bought\n5,yes\n", {"lower": "a", "bid1": "b"}, "belong to no one layout"),
        ("price,visitors,sales\n10,1000,$200.00\n", None, "row 2.*is money"),
        ("price,visitors,Sales ($)\n10,1000,200\n", None, "money or shares.*--conversions-col"),
        ("bid,Yes (%),No (%)\n10,60,40\n", None, "money or shares"),
        ("v,price,visitors,orders\nA,10,9,2\nB,20,9,1\nGrand Total,30,18,3", None, "row 4.*twice"),
        ("price,yes,no\n10,9,2\nTotal,9,2", None, "row 3.*twice"),
        ("v,lower,upper,count\n,5,10,3\nTotal,,,3", None, "row 3.*twice"),
        ("bid,yes,no,count\n10,3,1,4\n20,1,3,2\n", None, "row 3.*--count-column"),
        ("id,lower,upper\n1,10,20\n2,NA,\n", None, "row 3.*--skip-unanswered"),
        ("price,bought\n5,yes\n", {"by": "region"}, 'needs a column "region", for --by'),
        ("bid1,bid2,R1,R2\n5,9,1,0\n", None, "--answer1-column and --answer2-column"),
    ],
    ids=range(19),
)
def test_answers_that_cannot_be_are_named(tmp_path, text, columns, message):
    with pytest.raises(pb.InputError, match=message):
        typed(tmp_path, text, columns=columns)


@pytest.mark.parametrize(
    ("text", "flag"),
    [
        ("price,bought,sessions\n5,1,30\n9,0,20\n", "--visitors-column"),
        ("price,bought,Second bid,R2\n5,yes,10,no\n", "--bid2-column"),
        ("price,Unique visitors,bought\n10,30,1\n10,30,1\n", "--visitors-column"),
        ("lower,upper,ticks\n5,10,30\n10,,12\n", "--count-column"),
        ("price,visitors,sales\n19,1000,380\n24,1000,240\n", "If it is revenue"),
        ("price,bought,count\n10,1,2\n20,1,3\n", "--conversions-column"),
    ],
)
def test_a_column_that_matters_is_not_passed_over_in_silence(tmp_path, text, flag):
    assert any(flag in warning for warning in typed(tmp_path, text).warnings)


@pytest.mark.parametrize(
    ("text", "people", "skipped"),
    [
        ("bid,yes,no,count\n10,32,8,40\n20,16,24,40\n", 80, 0),
        ("bid,yes,no,count\n10,3,1,2\n20,1,3,4\n", 24, 0),
        ("id,lower,upper\n1,10,20\n2,20,\n3,,\n4,don't know,NA\n5,,10\n", 3, 2),
        ('price,bought\n"$1,200",yes\n1200,Don\'t know/Refused\n', 1, 1),
        ("brand,price,yes,no\nTotal,5,1,2\nTotal,6,1,2\n", 6, 0),
    ],
    ids=range(5),
)
def test_each_person_counts_once(tmp_path, text, people, skipped):
    found = typed(tmp_path, text, skip_unanswered=True).read
    assert (found.people, found.skipped) == (people, skipped)


def test_flags_win_over_headers(tmp_path):
    text = "price,bought,Tarif,Besucher,Käufe\n1,no,5,30,4\n"
    columns = {"price": "tarif", "visitors": "Besucher", "conversions": "KÄUFE"}
    found = typed(tmp_path, text, columns=columns)
    assert (found.game.actions, found.counts.tolist()) == (("5",), [[4, 26]])


def test_bins_keep_every_answer_and_say_what_they_did(tmp_path):
    prices = rng().uniform(1, 50, 3000).round(4)
    frame = pandas.DataFrame({"price": prices, "bought": prices < 20})
    with pytest.raises(pb.InputError, match="--bins"):
        pb.Posterior.from_offers(frame)
    found = pb.Posterior.from_offers(frame, bins=10)
    assert found.counts.sum(axis=0).tolist() == [(prices < 20).sum(), (prices >= 20).sum()]
    assert found.counts.sum(axis=1) == pytest.approx([300] * 10, abs=3)
    assert found.game.edges == pytest.approx(np.sort(prices).reshape(10, -1).mean(axis=1), abs=0.1)
    assert any("10 bins" in text for text in found.warnings)
