"""Figures 1 to 4 of Tsuchiya, Honda and Sugiyama (2020), with `exact` beside its six policies."""

import math
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pmbayes as pb
from pmbayes.monitoring.commands.simulate import Simulation
from pmbayes.monitoring.games.catalogue import named
from pmbayes.monitoring.reports.simulate import plot_regret, plot_rejections
from pmbayes.report import style
from validation import common

POLICIES = ("random", "feedexp3", "bpm-ts", "gaussian", "tspm:0.01", "tspm", "exact")
GAMES = [f"{kind}:{size}" for kind in ("dp-easy", "dp-hard") for size in range(2, 8)]
MAIN = [name for name in GAMES if name[-1] in "357"]


def figure(
    results: Mapping[str, Simulation], games: list[str], plot: Callable[..., Any], path: Path
) -> None:
    """One panel a game. Regret is cut off just above BPM-TS's, to show the better policies."""
    with style.styled():
        sheet, panels = style.grid(len(games), 3, 2.3)
        for axes, name in zip(panels, games, strict=True):
            handles = plot(axes, results[name].lines(), style.colours(POLICIES[::-1]))
            axes.set_title(name.replace(":", ", M = "))
            axes.locator_params(axis="x", nbins=3)
            if plot is plot_regret:
                axes.set_ylim(
                    0, 1.3 * max(results[name].policies[one]["regret"] for one in POLICIES[2:])
                )
        style.legend(sheet, handles)
        sheet.savefig(path, dpi=110)


def row(name: str, result: Simulation) -> list[str]:
    """Class, regrets, `tspm`'s rejections early and late, and the gap from the known regrets."""
    found, rejections = result.policies, result.data["rejections"].sel(policy="tspm")
    horizon = int(rejections["round"][-1])
    windows = [
        (
            rejections.sel(round=horizon * end // 10)
            - rejections.sel(round=horizon * (end - 1) // 10)
        )
        / (horizon / 10)
        for end in (2, 10)
    ]
    gaps = [
        abs(found[policy]["regret"] - mean) / math.hypot(error, found[policy]["regret_se"])
        for policy, (mean, error) in common.known_regrets(name).items()
    ]
    bound = "≥ " if found["tspm"]["rejections_are_lower_bound"] else ""
    return [
        name,
        pb.analyze(named(name)).to_dict()["class"],
        *(common.regret(found[policy]) for policy in POLICIES),
        bound + " → ".join(f"{float(window.mean()):,.1f}" for window in windows),
        " → ".join(f"{float(window.median()):,.1f}" for window in windows),
        f"{max(gaps):.1f}" if gaps else "",
    ]


def main() -> None:
    """Run or resume the experiment, and write the figures and the table."""
    quick, start = common.is_quick(__doc__), time.perf_counter()
    folder = Path("pmbayes-paper") if quick else common.ROOT / "results"
    checkpoint, results = folder / "unfinished.sqlite", {}
    for name in GAMES:
        print(f"{name}, after {time.perf_counter() - start:.0f} s", file=sys.stderr)
        results[name] = pb.simulate(
            named(name), None, POLICIES, trials=6 if quick else 100, checkpoint=checkpoint, seed=1
        )
    regret, rejections = plot_regret, plot_rejections
    plans = [(MAIN, regret), (MAIN[:3], rejections), (GAMES, regret), (GAMES, rejections)]
    for number, (games, plot) in enumerate(plans, 1):
        figure(results, games, plot, folder / f"figure-{number}.png")
    header = [
        "game",
        "class",
        *(f"`{policy}`" for policy in POLICIES),
        "rejections, mean",
        "median",
        "gap",
    ]
    common.publish(
        "paper.md",
        "paper",
        common.table(header, (row(*item) for item in results.items())),
        quick=quick,
    )
    checkpoint.unlink()
    print(f"Figures in {folder}, after {time.perf_counter() - start:.0f} s", file=sys.stderr)


if __name__ == "__main__":
    main()
