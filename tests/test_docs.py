"""The manual's examples, links and limits."""

import io
import json
import pkgutil
import re
import shlex
from contextlib import redirect_stdout
from pathlib import Path

import pytest

import pmbayes as pb
from pmbayes.base import limits
from tests.support import ROOT, needs_stan

PAGES = {path.name: path for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}


NUMBER = r"\d[\d,]*(?:\.\d+)?(?:e[-+]\d+)?"


def is_quoted_from(quote, printed):
    """The same words, and about the same numbers: another processor gives NUTS other draws."""
    quote, printed = (" ".join(text.replace("─", "").split()) for text in (quote, printed))
    found = re.search(f"({NUMBER})".join(map(re.escape, re.split(NUMBER, quote))), printed)
    if not found:
        return False
    said, seen = (
        [float(one.replace(",", "")) for one in numbers]
        for numbers in (re.findall(NUMBER, quote), found.groups())
    )
    return said == pytest.approx(seen, rel=0.2, abs=0.02)


def run_page(name, cli):
    """Save each block that has a title, run the others, and check the output that is quoted."""
    text, names, ran, printed = PAGES[name].read_text(encoding="utf-8"), {}, 0, ""
    for language, title, code in re.findall(r'```(\w+)(?: title="(.*?)")?\n(.*?)```', text, re.S):
        if title:
            Path(title).write_text(code, encoding="utf-8")
        elif language == "python":
            with redirect_stdout(io.StringIO()) as out:
                exec(compile(code, name, "exec"), names)
            ran, printed = ran + 1, out.getvalue()
        elif language == "sh":
            for line in re.findall(r"^pmbayes .*", code, re.M):
                if ".stan" in line:
                    needs_stan()
                done = cli(*shlex.split(line, comments=True)[1:])
                assert done.status == int(line.partition("# exit status")[2] or 0), (line, done.err)
                ran, printed = ran + 1, done.out
        elif language == "output":
            assert is_quoted_from(code, printed), printed
    return ran


def test_a_stale_quote_is_noticed():
    assert is_quoted_from("is 0.22\ntimes", "the sd is 0.23 times that")
    assert not is_quoted_from("is 0.22 times", "the sd is 0.5 times that")
    assert not is_quoted_from("was 0.22 times", "the sd is 0.22 times that")


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "README.md",
        pytest.param("bench.md", marks=pytest.mark.longest),
        pytest.param("commands.md", marks=pytest.mark.longest),
        "diagnose.md",
        "estimates.md",
        "large.md",
        "logs.md",
        "models.md",
        "paper.md",
        pytest.param("ports.md", marks=pytest.mark.longest),
        "policies.md",
        "pricing.md",
        "python.md",
        "reference.md",
        "samplers.md",
        "verdicts.md",
    ],
)
def test_examples_run(name, cli):
    assert run_page(name, cli) > 0


@pytest.mark.slow
@pytest.mark.longest
def test_the_tutorial_names_the_fault_and_its_cost(cli):
    run_page("tutorial.md", cli)
    first, second = (
        json.loads(Path(name, "report.json").read_text())["samplers"]["advi"]
        for name in ("first", "second")
    )
    assert first["reason"].startswith("Too narrow") and second["verdict"] == "match"
    found = json.loads(Path("pmbayes-report/report.json").read_text())["samplers"]
    faulty = found["shortcut.py:shared"]
    assert (faulty["verdict"], found["exact"]["verdict"]) == ("differs", "match")
    assert faulty["reason"].startswith("Shifted: the mean of p[")
    assert faulty["regret"]["excess"] > 4.5 * faulty["regret"]["excess_se"]
    assert "Cost in regret over 1,000 rounds" in Path("pmbayes-report/report.html").read_text()


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere_and_no_table_is_empty(name):
    text = PAGES[name].read_text(encoding="utf-8")
    assert "-->\n<!-- /" not in text
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = PAGES[name].parent / (file or name)
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in titles]


LIMITS = {  # how each row of the table begins
    "actions, or distinct prices": "ACTIONS",
    "outcomes": "OUTCOMES",
    "(action, symbol) pairs": "SIGNAL_ENTRIES",
    "actions for `analyze`": "GEOMETRY_ACTIONS",
    "for the lower bound": "BOUND_SIZE",
    "count of one action": "COUNT",
    "bytes in a game": "GAME_FILE_BYTES",
    "cells of a sheet": "SHEET_CELLS",
    "people": "PEOPLE",
    "segments": "SEGMENTS",
    "values of the column": "GROUPS",
    "draws per chain": "DRAWS",
    "chains": "CHAINS",
    "all draws": "DRAWN_VALUES",
    "the same, for draws that are judged": "JUDGED_VALUES",
    "the same, for draws that are diagnosed": "DIAGNOSED_VALUES",
    "columns in a set of draws": "VARIABLES",
    "scalars of a model": "MODEL_VARIABLES",
    "a budget of gradients": "GRADIENTS",
    "bytes of draws in JSON": "JSON_BYTES",
    "scalars that a model's reference holds": "REFERENCE_VARIABLES",
    "of those, transformed": "DERIVED",
    "observations in `compare`": "OBSERVATIONS",
    "horizon": "HORIZON",
    "trials": "TRIALS",
    "trials times outcomes": "TRUTH_VALUES",
    "games and truths": "CELLS",
    "policies, models": "POLICIES",
    "problems in a suite": "PROBLEMS",
    "repeats": "REPEATS",
    "a suite's cells": "SUITE_CELLS",
    "threads": "JOBS",
    "simulations": "SIMULATIONS",
}


def test_each_stated_limit_is_that_of_its_own_constant():
    text = PAGES["limits.md"].read_text(encoding="utf-8").partition("## Budgets")[0]
    stated = {}
    for row, limit in re.findall(r"^\| (.*) \| ([\d,]+) \|$", text, re.M):
        start = max((start for start in LIMITS if row.startswith(start)), key=len)
        stated[LIMITS[start]] = int(limit.replace(",", ""))
    (millions,) = re.findall(r"keeps up to (\d+) million values", text)
    stated["CURVE_VALUES"] = int(millions) * 10**6
    constants = {name: value for name, value in vars(limits).items() if name.isupper()}
    assert stated == {name: constants[name] for name in constants.keys() - {"LOSS", "ALLOCATIONS"}}


def test_the_api_reference_lists_only_members_that_exist():
    text = PAGES["api.md"].read_text(encoding="utf-8")
    listed = re.findall(r"^::: (\S+)\n +options:\n +members: \[(.*?)\]", text, re.M | re.S)
    assert len(listed) == text.count("members:") > 10
    for name, members in listed:
        owner = pkgutil.resolve_name(name)
        known = {*dir(owner), *getattr(owner, "__dataclass_fields__", ())}
        assert set(re.findall(r"\w+", members)) <= known, name


def test_every_public_name_has_a_docstring_and_is_in_the_api_reference():
    listed = re.findall(r"^::: pmbayes\.(.*)", PAGES["api.md"].read_text(encoding="utf-8"), re.M)
    for name in set(pb.__all__) - {"games", "testing"}:
        assert getattr(pb, name).__doc__ and name in listed, name
    for module in ("games", "testing"):
        for name in set(getattr(pb, module).__all__) - set(pb.__all__):
            assert f"{module}.{name}" in listed
