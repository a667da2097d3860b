"""The cases with known answers, and where studies write their tables."""

import argparse
import json
import os
import platform
import re
from collections.abc import Iterable, Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

import pmbayes as pb
from pmbayes.monitoring.problems import PROBLEMS

ROOT = Path(__file__).parent
CASES, case = sorted(PROBLEMS), pb.load_problem


def expected(name: str) -> dict[str, Any]:
    """A case's known answers under the default prior."""
    return json.loads((ROOT / "cases" / f"{name}.json").read_text(encoding="utf-8"))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A Markdown table."""
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def machine() -> str:
    """The hardware and versions that timings belong to."""
    info = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", info.read_text()) if info.exists() else []
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in ("pymc", "nutpie", "numba"))
    processor = names[0] if names else platform.machine()
    return f"{processor}, {os.cpu_count()} cores; Python {platform.python_version()}, {versions}"


def publish(page: str, name: str, text: str, *, quick: bool = False) -> None:
    """Print `text`, and unless the run was a quick one, put it between its marks in a docs page."""
    print(text, flush=True)
    if quick:
        return
    path = ROOT.parent / "docs" / page
    start, end = f"<!-- {name} -->", f"<!-- /{name} -->"
    before, rest = path.read_text(encoding="utf-8").split(start)
    path.write_text(f"{before}{start}\n{text}\n{end}{rest.split(end)[1]}", encoding="utf-8")


def known_regrets(game: str) -> dict[str, list[float]]:
    """Each policy's regret and its error, from a separate implementation; empty if unknown."""
    return json.loads((ROOT / "cases" / "regret.json").read_text(encoding="utf-8")).get(game, {})


def regret(policy: Mapping[str, Any]) -> str:
    """A policy's regret with its standard error, for a table."""
    return f"{policy['regret']:,.0f} ± {policy['regret_se']:,.0f}"


def is_quick(description: str | None) -> bool:
    """Parse the command line of a study whose only option is --quick."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--quick", action="store_true", help="a small run, which changes no page")
    return parser.parse_args().quick


def pricing_posterior(size: int, offers: int) -> pb.Posterior:
    """dp-easy after `offers` at each price, when valuations are uniform."""
    sold = np.random.default_rng(size).binomial(offers, 1 - np.arange(size) / size)
    return pb.Posterior(pb.games.dp_easy(size), np.column_stack([sold, offers - sold]))
