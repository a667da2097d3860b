"""The studies that no other test imports still run, and write where the docs expect them."""

import importlib
import sys

import pytest

from validation import benchmark, common


@pytest.mark.slow
@pytest.mark.parametrize(("name", "rows"), [("linear", 2), ("reach", 3), ("sweep", 7)])
def test_a_quick_study_prints_its_table_and_changes_no_page(name, rows, monkeypatch, capsys):
    pages = {path: path.read_bytes() for path in (common.ROOT.parent / "docs").glob("*.md")}
    monkeypatch.setattr(sys, "argv", [name, "--quick"])
    importlib.import_module(f"validation.{name}").main()
    printed = capsys.readouterr().out
    assert len(printed.splitlines()) - 2 * printed.count("\n| --- ") == rows
    assert pages == {path: path.read_bytes() for path in pages}


def test_the_benchmark_says_when_tspm_stalls():
    assert benchmark.tspm_rate(common.case("exxon-valdez-double")) == "stalls"
