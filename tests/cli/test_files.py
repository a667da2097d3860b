"""No command costs a file that it read or that is not its own, or tells where its inputs lie."""

import base64
import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pandas
import pytest

import pmbayes as pb
from pmbayes.io import files, folders, netcdf
from pmbayes.io.paths import without_absolute
from pmbayes.results import Result
from tests.support import rng

JUDGE = ["judge", "a.npz", "b.npz"]


def contents(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def fit(path, seed=1):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    np.savez(path, mu=rng(seed).normal(size=(4, 200)))
    return path


@pytest.fixture(autouse=True)
def no_figures(request, monkeypatch):
    """Drawing them is most of a small report's time."""
    if "figures" not in request.node.name:
        monkeypatch.setattr(Result, "figures", lambda self: {})


@pytest.fixture
def report(cli):
    fit("a.npz"), fit("b.npz", 2)
    cli(*JUDGE)
    return Path("pmbayes-report")


@pytest.mark.parametrize("spelling", ["plain", "dots", "link", "linked folder", "pattern"])
def test_a_report_on_an_earlier_ones_files_goes_beside_them(cli, report, spelling):
    Path("link.nc").symlink_to(report / "reference.nc")
    Path("linked").symlink_to(report)
    reference = {
        "plain": report / "reference.nc",
        "dots": report.absolute() / ".." / report / "reference.nc",
        "link": "link.nc",
        "linked folder": "linked/reference.nc",
        "pattern": "pmbayes-report/ref*.nc",
    }[spelling]
    before = contents(report)
    refused = cli("judge", reference, "b.npz", "--out", "linked")
    assert refused.status == 2 and "reference.nc is an input" in refused.err
    done = cli("judge", reference, "b.npz")
    assert "goes to pmbayes-report-2" in done.err and "pmbayes-report-2/report.html" in done.out
    assert contents(report) == before


def test_save_keeps_what_the_result_was_made_from(report):
    result, before = pb.diagnose(report / "draws-1-b.nc"), contents()
    with pytest.raises(pb.InputError, match=r"draws-1-b\.nc is an input"):
        result.save(report)
    assert contents() == before
    pb.diagnose("a.npz").save(report)
    assert sorted(os.listdir(report)) == ["report.html", "report.json"]


@pytest.mark.parametrize(
    ("words", "name"),
    [
        ("diagnose a.npz", "report.html"),
        ("diagnose a.npz", "report.json"),
        ("diagnose a.npz --figures pdf", "figure-traces.pdf"),
        ("judge a.npz a.npz", "draws-1-a.nc"),
        ("validate crime", "draws-3-exact.nc"),
        ("validate crime", "reference.nc"),
        ("equivalent funnel banana", "report.html"),
        ("suite", "suite.csv"),
        ("suite", "suite.tex"),
        ("suite --repeats 2", "summary.csv"),
        ("suite", "unfinished.json"),
        ("sample crime", "draws.nc"),
        ("simulate dp-easy:3", "trials.csv"),
        ("simulate dp-easy:3", "unfinished.sqlite"),
        ("experiment grid.toml", "experiment.csv"),
        ("calibrate dp-easy:3", "ranks.nc"),
        ("audit dp-easy:3", "report.json"),
        ("compare crime", "report.html"),
        ("analyze crime", "report.html"),
    ],
)
def test_an_out_with_a_users_file_is_refused_before_any_work(cli, monkeypatch, words, name):
    monkeypatch.setattr("pmbayes.cli.output._progress_bar", None)  # all work runs under it
    fit("a.npz")
    Path(name).write_text('{"mine": 1}')
    before, done = contents(), cli(*words.split(), "--out", ".")
    assert done.status == 2 and name in done.err and "give --out another" in done.err
    assert contents() == before


@pytest.mark.parametrize("name", ["report.html", "reference.nc"])
def test_a_file_that_was_edited_is_the_users(cli, report, name):
    assert "goes to" not in cli(*JUDGE).err
    with (report / name).open("ab") as file:
        file.write(b"my notes")
    before = contents(report)
    assert "goes to pmbayes-report-2" in cli(*JUDGE).err
    assert contents(report) == before


def test_a_link_is_not_written_through(cli, report):
    Path("o").mkdir()
    Path("o/report.html").symlink_to((report / "report.html").absolute())
    before = contents()
    assert cli(*JUDGE, "--out", "o").status == 2
    assert contents() == before


def test_a_folder_without_a_list_is_known_by_its_marks(cli, report):
    """Earlier releases wrote no list."""
    page = report / "report.html"
    page.write_text(page.read_text().partition("<!-- pmbayes wrote")[0])
    shutil.copy(report / "draws-1-b.nc", report / "draws-2-kept.nc")
    assert "goes to" not in cli("judge", "b.npz", "a.npz").err
    expected = ["draws-1-a.nc", "draws-2-kept.nc", "reference.nc", "report.html", "report.json"]
    assert sorted(os.listdir(report)) == sorted([*expected, "estimates.csv", "estimates.tex"])


def test_a_file_that_appears_during_the_run_costs_neither_it_nor_the_run(cli, monkeypatch):
    diagnose = pb.diagnose

    def meanwhile(*arguments, **options):
        Path("report.html").write_text("mine")
        return diagnose(*arguments, **options)

    monkeypatch.setattr(pb, "diagnose", meanwhile)
    assert "pmbayes-2/report.html" in cli("diagnose", fit("a.npz"), "--out", ".").out
    assert Path("report.html").read_text() == "mine"


def test_draws_replace_only_those_of_an_earlier_sample(cli, report):
    words = ["sample", "crime", "--draws", "100", "--out"]
    assert [cli(*words, "x.nc").status, cli(*words, "x.nc").status] == [0, 0]
    Path("mine.nc").write_text("mine")
    before = contents()
    assert [cli(*words, path).status for path in ("mine.nc", report / "reference.nc")] == [2, 2]
    with pytest.raises(pb.InputError, match="not a file that sample wrote"):
        pb.summarize(pb.load_problem("crime"), 100).save_draws("mine.nc")
    assert contents() == before


def test_no_file_of_a_report_nor_its_figures_holds_an_absolute_path(cli, tmp_path_factory):
    home = tmp_path_factory.mktemp("secret") / "Jane O'Doe"
    given = [fit(home / part / "fit.npz", seed) for seed, part in enumerate(["a", "b", "c"])]
    cli("judge", *given, "--out", Path("o").absolute())
    names = [*json.loads(Path("o/report.json").read_text())["samplers"]]
    assert names == [".../b/fit.npz", ".../c/fit.npz"]
    found = [*os.listdir("o"), *(one.decode("latin-1") for one in contents("o").values())]
    figures = re.findall('base64,([^"]+)', Path("o/report.html").read_text())
    found += [base64.b64decode(figure).decode() for figure in figures]
    assert figures and not [
        text[:50] for text in found if re.search("secret|Jane|O.{1,9}Doe", text)
    ]
    with netcdf.opened("o/reference.nc") as tree:
        assert tree["posterior"].attrs["game"] == ".../fit.npz"


def test_the_call_and_a_samplers_error_hold_no_absolute_path(tmp_path):
    def broken(posterior, draws, rng):
        return np.load(tmp_path / "lost.npy")

    reference = tmp_path / "p.npy"
    np.save(reference, pb.sample(pb.load_problem("crime"), 500, seed=1).posterior["p"])
    result = pb.validate(pb.load_problem("crime"), [broken], reference=reference, seed=1)
    result.save(tmp_path / "o")
    assert ".../lost.npy" in result.to_dict()["samplers"]["broken"]["reason"]
    assert ".../p.npy" in result.to_html()
    assert not [path for path, held in contents(tmp_path / "o").items() if bytes(tmp_path) in held]


@pytest.mark.parametrize(
    ("text", "short"),
    [
        ("ids:/no/such/own.py:draw", "ids:.../own.py:draw"),
        ("--out={here}/o {here}/logs/a.csv", "--out=o logs/a.csv"),
        ("read file:///no/such/a.csv.", "read .../a.csv."),
        (r"no file 'C:\Users\me\a.csv'", "no file '.../a.csv'"),
        *((text, text) for text in ["9 /month", "/shop/cart", "yes / no", "1/2", "../a/b.csv"]),
        ("https://example.org/a/b.csv", "https://example.org/a/b.csv"),
    ],
)
def test_only_absolute_paths_are_shortened(cli, text, short):
    assert without_absolute(text.format(here=Path.cwd())) == short


def test_a_samplers_file_is_not_named_after_its_folders():
    assert folders.draws_name(2, "/home/me/own.py:draw") == "draws-2-own-py-draw.nc"


def test_a_csv_file_has_its_version_and_no_formula():
    rows = [("=a,b", 1 / 3, None), ('say "c"', -2e-30, 1.0)]
    frame = pandas.DataFrame(rows, columns=["name", "x", "y"])
    assert '\n"\'=a,b",0.333333333333,,1\n' in files.to_csv(frame)
