"""The studies that no other test imports still run, and write where the docs expect them."""

import importlib
import re
import sys

import pytest

from validation import common, false_alarms
from validation.benchmark.draws import tspm_rate

pytestmark = pytest.mark.thorough


@pytest.fixture
def study(monkeypatch, capsys):
    """Runs a study with --quick. Returns the cells of its tables, without their headers."""

    def run(name):
        pages = {path: path.read_bytes() for path in (common.ROOT.parent / "docs").glob("*.md")}
        monkeypatch.setattr(sys, "argv", [name, "--quick"])
        importlib.import_module(f"validation.{name}").main()
        assert pages == {path: path.read_bytes() for path in pages}
        printed = re.sub(r".*\n\| --- .*\n", "", capsys.readouterr().out)
        return [line.strip("| ").split(" | ") for line in printed.splitlines()]

    return run


@pytest.mark.slow
def test_regret_in_linear_games_grows_more_slowly_than_the_horizon(study):
    rows = study("linear")
    assert len(rows) == 2
    for _, *regrets in rows:
        early, late = (float(cell.split()[0].replace(",", "")) for cell in regrets)
        assert 0 < early < late < 5 * early  # play that never learns would lose ten times as much


@pytest.mark.slow
def test_the_reach_of_exact_names_an_envelope_and_its_rate(study):
    rows = study("reach")
    assert [row[0] for row in rows] == [
        *common.CASES[:2],
        "random, 8 outcomes and actions, 3 symbols",
    ]
    assert all(0 < float(row[1].split()[-1]) <= 1 for row in rows)


@pytest.mark.slow
def test_the_sweep_goes_from_the_proposal_to_the_posterior(study):
    rows = study("sweep")
    assert (len(rows), rows[0][1], rows[-1][1]) == (7, "differs", "match")
    for column in (2, 4):  # the error and the acceptance rate both fall
        assert float(rows[0][column]) > 2 * float(rows[-1][column])


def test_each_kind_of_correct_draws_is_judged():
    for kind in ("Gibbs, 4 × 2,000", "importance samples, 10,000"):
        assert false_alarms.verdicts(kind, 0, runs=1) == ["match"]


def test_the_benchmark_says_when_tspm_stalls():
    assert tspm_rate(common.case("exxon-valdez-double")) == "stalls"
