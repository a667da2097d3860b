"""The README's figures are those of the generated tables."""

import re

import pytest

from tests.support import ROOT


def rows(page, key):
    """The cells of a generated table by each row's first, without the headers."""
    text = (ROOT / "docs" / page).read_text("utf-8").split(f"<!-- {key} -->")[1].split("<!--")[0]
    lines = re.findall(r"^\| (.*) \|$", re.sub(r".*\n\| --- .*\n", "", text), re.M)
    return {first: rest for first, *rest in (line.split(" | ") for line in lines)}


def number(cell):
    return float(re.search(r"\d[\d,.]*", cell)[0].replace(",", ""))


def total(table, column):
    return sum(int(number(cells[column])) for cells in table.values())


def power():
    table = rows("accuracy.md", "power")
    always = sum(cells[:2] == ["100", "100.0%"] for cells in table.values())
    outer = number(table["outer 0.3% of the mass cut off"][1])
    return f"100 of 100 runs for each of {always} kinds; {outer:.0f} of 100 when the outer 0.3%"


def false_alarms():
    runs, differs, inconclusive, _ = rows("accuracy.md", "false alarms")["all"]
    return f"{'None' if differs == '0' else differs} of {runs} runs", f". {inconclusive} of them"


def modes():
    table = rows("accuracy.md", "modes").values()
    matched = sum(cells[3] == "`match`" for cells in table)
    caught = sum(cells[1] == "`differs`" for cells in table)
    return f"`match` on all {matched}" if matched == len(table) else "?", f"`differs` on {caught}."


def ports():
    plain, idioms = rows("accuracy.md", "equivalence"), rows("accuracy.md", "idioms")
    again = total(idioms, 3) - total(idioms, 2)
    return (
        f"All {total(plain, 2)} get `differs`. For the {total(plain, 3)} that",
        f"All {len(idioms)} get `match`",
        f"their {total(idioms, 3)} planted bugs get `differs`: {again} of them",
    )


def bias():
    table = rows("accuracy.md", "drift")
    (runs, found, _), schools = (
        table["all"],
        table["NUTS on centred eight schools, with `tau` named"],
    )
    return f"{found} of {runs} right fits", f"{schools[0]} runs of NUTS"


def speed():
    ratios = [number(cells[4]) for cells in rows("benchmarks.md", "cases").values()]
    loop = (ROOT / "docs/benchmarks.md").read_text("utf-8")
    exact = number(re.search(r"`exact`, 400 trials \| (\S+)", loop)[1])
    slower = re.search(r"dp-easy 7 \| `tspm`, 100 trials \| \S+ \| (\d+) times", loop)[1]
    return (
        f"{min(ratios):.0f} to {max(ratios):.0f} times",
        f"{exact:.1f} µs",
        f"{slower} times as long",
    )


def regret():
    ratio = number(rows("regret.md", "paper")["mean ratio to `tspm`"][3])
    least = max(number(cells[1]) for cells in rows("regret.md", "limit").values())
    return f"{ratio} times that of the paper's", f"{least} times [the least"


@pytest.mark.parametrize("figures", [power, false_alarms, modes, ports, bias, speed, regret])
def test_a_headline_figure_is_that_of_its_table(figures):
    readme, phrases = (ROOT / "README.md").read_text("utf-8"), figures()
    for phrase in [phrases] if isinstance(phrases, str) else phrases:
        assert phrase in readme


def test_a_rerun_is_quicker_than_the_plain_script_as_the_readme_says():
    assert "take [less time than a plain PyMC script]" in (ROOT / "README.md").read_text("utf-8")
    for version in "56":
        assert number(rows("benchmarks.md", f"commands on PyMC {version}")["the same again"][3]) < 1
