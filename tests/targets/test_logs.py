import csv
import tracemalloc
import zipfile
from unittest.mock import patch

import openpyxl
import pandas
import pytest
from hypothesis import given, strategies as st

import pmbayes as pb
from pmbayes.io.delimited import DelimitedRows
from pmbayes.monitoring.logs import tally
from pmbayes.monitoring.logs.offers import read_offers
from pmbayes.monitoring.problems import SURVEYS
from tests.support import ROOT


def joined(rows, separator=",", end="\n"):
    return "".join(separator.join(row) + end for row in rows)


def decimal(rows, point):
    return [[f"{cell}{point}0" if cell.isdigit() else cell for cell in row] for row in rows]


FORMS = {
    "crlf": lambda rows: joined(rows, end="\r\n"),
    "byte-order mark": lambda rows: "\ufeff" + joined(rows),
    "semicolons, decimal commas": lambda rows: joined(decimal(rows, ","), ";"),
    "tabs": lambda rows: joined(rows, "\t"),
    "stray spaces": lambda rows: joined(rows, " ,  ", " \n"),
    "upper case": lambda rows: joined(rows).upper(),
    "30.0": lambda rows: joined(decimal(rows, ".")),
    "empty rows": lambda rows: joined(rows, end="\n\n,,\n"),
    "a title": lambda rows: "Enquête, 調査\n\n" + joined(rows),
    "quotes": lambda rows: joined([[f'"{cell}"' for cell in row] for row in rows]),
    "spaces after quotes": lambda rows: joined([[f'"{cell}" ' for cell in row] for row in rows]),
    "wrapped cells": lambda rows: joined([[*row, '"a note,\nwrapped"'] for row in rows]),
    "other columns": lambda rows: joined([["Ελλάδα", *row[::-1], ""] for row in rows]),
    "one row an answer": lambda rows: joined(
        [rows[0][:2], *(row[:2] for row in rows[1:] for _ in range(int(row[2])))]
    ),
}


def survey(name):
    with (ROOT / "models" / "problems" / name / "log.csv").open(encoding="utf-8") as file:
        return pb.load_problem(name), list(csv.reader(file))


@pytest.fixture
def log(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "log.csv").write_bytes(text.encode(encoding))
        return tmp_path / "log.csv"

    return write


@pytest.mark.parametrize("name", SURVEYS)
@pytest.mark.parametrize("form", FORMS)
def test_surveys_as_people_save_them(log, name, form):
    clean, rows = survey(name)
    found = pb.Posterior.from_log(clean.game, log(FORMS[form](rows)))
    assert found.counts.tolist() == clean.counts.tolist()


@pytest.mark.parametrize("form", FORMS)
def test_offers_as_people_save_them(log, form):
    _, rows = survey("exxon-valdez")
    found = pb.Posterior.from_offers(log(FORMS[form](rows)))
    assert found.game.actions == ("10", "30", "60", "120")
    assert found.counts.tolist() == [[178, 86], [138, 129], [129, 126], [88, 169]]


@pytest.mark.parametrize("name", SURVEYS)
def test_surveys_as_workbooks(tmp_path, name):
    clean, rows = survey(name)
    book = openpyxl.Workbook()
    book.active.append(["Notes on another sheet"])
    sheet = book.create_sheet()
    for row in [["A title"], [], *rows[:3], [], *rows[3:]]:
        sheet.append([None, *(float(cell) if cell.isdigit() else cell for cell in row)])
    book.save(tmp_path / "log.xlsx")
    found = pb.Posterior.from_log(clean.game, tmp_path / "log.xlsx")
    assert found.counts.tolist() == clean.counts.tolist()
    (tmp_path / "cut.xlsx").write_bytes((tmp_path / "log.xlsx").read_bytes()[:2000])
    with pytest.raises(pb.InputError, match=r"not a whole \.xlsx"):
        pb.Posterior.from_log(clean.game, tmp_path / "cut.xlsx")


def test_a_workbook_loses_no_row_silently(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "log.xlsx"
    for row in [[9, True], ["price", "bought"], *[[9, False]] * 50]:
        book.active.append(row)
    book.save(path)
    with pytest.raises(pb.InputError, match=r"row 1.*above the header"):
        pb.Posterior.from_offers(path)
    book.active.delete_rows(1)
    book.save(path)
    with zipfile.ZipFile(path) as whole, zipfile.ZipFile(tmp_path / "cut.xlsx", "w") as cut:
        for name in whole.namelist():
            cut.writestr(name, whole.read(name)[: -500 if "sheet1" in name else None])
    with pytest.raises(pb.InputError, match=r"not a whole \.xlsx"):
        pb.Posterior.from_offers(tmp_path / "cut.xlsx")


@pytest.mark.parametrize(
    ("text", "suspect"),
    [
        ("price,bought,buyers\n9,yes,31\n9,no,19\n", True),
        ("price,bought,id\n9,yes,1\n9,yes,2\n9,no,3\n", False),
        ("price,bought,size\n9,yes,XL\n9,no,S\n", False),
    ],
)
def test_counts_under_another_name_earn_a_warning(log, text, suspect):
    found = pb.Posterior.from_offers(log(text)).warnings
    assert any("--count-column" in warning for warning in found) == suspect


@pytest.mark.parametrize(
    ("header", "cell"), [("n", "7"), ("Freq", "7"), ("times", "7"), ("weight", "7"), ("N", "")]
)
def test_a_games_log_is_refused_where_an_unread_column_may_hold_counts(log, header, cell):
    game = pb.games.apple_tasting()
    path = log(f"action,feedback,{header}\ntaste,good,30\ntaste,rotten,{cell}\n")
    with pytest.raises(pb.InputError, match=f'--count-column "{header}".*--ignore-column'):
        pb.Posterior.from_log(game, path)
    assert pb.Posterior.from_log(game, path, columns={"ignore": header}).observations == 2
    if cell:
        assert pb.Posterior.from_log(game, path, columns={"count": header}).observations == 37


def test_frames_are_read_by_their_labels():
    frame = pandas.DataFrame({"price": [9.99, 9.99, 9.99, 20], "bought": [True] * 3 + [False]})
    game, counts = pb.games.pricing([20, 9.99]), [[3, 0], [0, 1]]
    table = pandas.crosstab(frame["price"], frame["bought"])
    assert pb.Posterior(game, table).counts.tolist() == counts
    narrow = frame.astype({"price": "float32"}).set_axis([0, 1], axis=1)
    found = pb.Posterior.from_log(game, narrow, columns={"action": 0, "feedback": 1})
    assert found.counts.tolist() == counts


@pytest.mark.parametrize("words", ["yes/no", "TRUE/False", "1/0", "Bought/Not bought", "1.0/0.0"])
def test_ways_to_write_a_sale(log, words):
    yes, no = words.split("/")
    found = pb.Posterior.from_offers(log(f"Price,Bought\n5,{yes}\n5.0,{no}\n$5,{no}\n7.5,{yes}\n"))
    assert (found.game.actions, found.counts.tolist()) == (("5", "7.5"), [[1, 2], [1, 0]])


def test_named_columns_and_a_unit_cost(log):
    columns = {"action": "Preis", "feedback": "gekauft", "count": "n"}
    path = log("preis;gekauft;n;price\n1.250,50;yes;2;0\n9,99;no;3;0\n")
    found = pb.Posterior.from_offers(path, columns=columns, unit_cost=0.5)
    assert found.counts.tolist() == [[0, 3], [2, 0]]
    assert found.game.loss.tolist() == [[0, -9.49, -9.49], [0, 0, -1250]]


def test_na_and_none_stay_symbols(log):
    game = pb.Game([[0, 1, 2]], [["NA", "None", "nan"]])
    path = log("action,feedback\n1,NA\n1,None\n1,None\n1,nan\n")
    assert pb.Posterior.from_log(game, path).counts.tolist() == [[1, 2, 1]]
    with pytest.raises(pb.InputError, match="keep_default_na"):
        pb.Posterior.from_log(game, pandas.read_csv(path))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("35,yes,1", r'action "35" is not in the game \(10, 30, 60, 120\)'),
        ("30,maybe,1", 'action "30" cannot show "maybe"'),
        ("30,,1", 'the "feedback" cell is empty'),
        ("30,yes", 'the "count" cell is empty'),
        ("30,yes,-1", "not a whole number"),
        ("30,yes,1.5", "not a whole number"),
        ("30,yes,1.000", "could mean 1000 or 1"),
        ("30,yes,1e11", "over the limit"),
        ("30,yes,1,000", "4 cells under a header of 3"),
        ('30,"yes,1\n60,no,1', "never closed"),
    ],
)
def test_a_bad_row_is_named(log, row, message):
    path = log(f"Title\naction,feedback,count\n10,no,1\n\n{row}\n")
    with pytest.raises(pb.InputError, match=f"log.csv, row 5: .*{message}"):
        pb.Posterior.from_log(pb.load_problem("exxon-valdez").game, path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("price,bought\n", "no offers"),
        ("cost,sold\n1,yes\n", "no header row.*found cost, sold"),
        ("price,action,bought\n1,2,yes\n", "could both be the action"),
        ('price,bought\n"1,000",yes\n', "row 2.*could mean 1000 or 1"),
        ("price;bought\n1.000;yes\n", "row 2.*could mean 1000 or 1"),
        ("price,bought\n$5,yes\n€5,no\n", "row 3.*different currencies"),
        ("price,bought\n5,NA\n", "row 2.*whether there was a sale"),
        ("price,bought\nnan,yes\n", "row 2.*not a number"),
        ("price,bought\n" + "".join(f"{k},no\n" for k in range(2000)), "1,000 distinct prices"),
        ("Offers\n9,yes\nprice,bought\n9,no\n", "row 2.*above the header"),
        ('price,bought,item\n9,yes,"5\n9,no,x\n10,no,7"\n', "row 2.*inside a quoted cell"),
    ],
    ids=range(12),
)
def test_bad_offers(log, text, message):
    with pytest.raises(pb.InputError, match=message):
        pb.Posterior.from_offers(log(text))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named_where_it_matters(log, encoding):
    path = log("price,bought\n€1,yes\n", encoding)
    with pytest.raises(pb.InputError, match=r"not UTF-8.*--encoding"):
        pb.Posterior.from_offers(path)
    assert pb.Posterior.from_offers(path, encoding=encoding).counts.tolist() == [[1, 0]]


@pytest.mark.slow
def test_ten_million_rows(log):
    path = log("price,bought\n" + "5,1\n5,0\n8,0\n8,0\n" * 2_500_000)
    assert pb.Posterior.from_offers(path).counts.tolist() == [[2.5e6, 2.5e6], [0, 5e6]]


def test_memory_does_not_grow_with_the_log(log):
    peaks = []
    for rows in (800_000, 2_400_000):  # by then, a look ahead has its full length
        lines = (f"{k:07},{k % 9},{k % 2}\n" for k in range(rows))
        path = log("id,price,bought\n" + "".join(lines))
        tracemalloc.start()
        assert pb.Posterior.from_offers(path).observations == rows
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 50_000


ODD_LINES = [
    "7,5,1,north",
    '8,5,0,"a, b"',
    '9,8,0,"two\nlines"',
    '1,5,1,"x" ',
    " 2, 5,1, north",
    "3,8,0",
    "4,8,0,north,",
    "5,8,0,north,more",
    "6,9,1,south",
    '7,5,1,"never closed',
    '"7","5","1",""',
    '7,5,1,"""north"""',
    '7,5,1,"nor"th',
    '7,5,1,nor"th"',
    '7,5,1,"',
    '7,5,"1,north"',
    "",
    ",,,",
]


@given(
    st.lists(st.tuples(st.integers(0, 60), st.sampled_from(ODD_LINES)), max_size=4),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["north", '"north"', "2026-01-01 10:15:00"]),
)
def test_batches_of_rows_are_read_as_single_rows_are(tmp_path_factory, odd, ending, other):
    lines = [f"{k + 10},{5 + 3 * (k % 2)},{k // 2 % 2},{other}" for k in range(60)]
    for position, line in odd:
        lines.insert(position, line)
    path = tmp_path_factory.getbasetemp() / "batches.csv"
    path.write_bytes(ending.join(["row,price,bought,region", *lines, ""]).encode())

    def read():
        try:
            rows = read_offers(path, None, None, None, skip=False, binned=False).rows
        except pb.InputError as error:
            return str(error)
        return rows.people.tolist(), [[x.cells, codes.tolist()] for x, codes in rows.codes.items()]

    with patch.multiple(tally, _BATCH=5, _FIRST_LOOK=41, _LONGEST_LOOK=200):
        in_batches = read()
        with patch.object(DelimitedRows, "peek", return_value=None):
            assert in_batches == read()
