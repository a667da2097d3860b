"""The report on a grid of simulations."""

from typing import Any

from matplotlib.artist import Artist
from matplotlib.figure import Figure

from pmbayes.monitoring.commands.experiment import Experiment
from pmbayes.monitoring.reports.simulate import plot_bound, plot_regret
from pmbayes.report import style
from pmbayes.report.layout import Document, Section, Table, number, with_error


def document(result: Experiment) -> Document:
    """One table, and a panel for each game and truth."""
    header = ["game", "truth", "policy", "regret", "median", "90%", "against the first"]
    table = Table(header, [_cells(row) for row in result.results], names=3)
    caption = (
        "The mean over trials with one standard error. The last column is the difference from the "
        "first policy of that game and truth, on paired trials."
    )
    return Document(
        f"Experiment: {result.about.game}",
        f"combinations of game and truth: {len(result.simulations)}",
        brief=table,
        sections=[Section("Pseudo-regret", caption, "regret", table)],
    )


def _cells(row: dict[str, Any]) -> list[str]:
    gap = with_error(row["difference"], row["difference_se"], "+,.1f")
    return [
        *(row[key] for key in ("game", "truth", "policy")),
        with_error(row["regret"], row["regret_se"]),
        *(number(row[key], ",.1f") for key in ("regret_median", "regret_q90")),
        "" if row["policy"] == row["against"] else gap,
    ]


def figures(result: Experiment) -> dict[str, Figure]:
    """A policy has one colour in all panels."""
    figure, panels = style.grid(len(result.simulations), 3, 2.4)
    tones = style.colours(dict.fromkeys(row["policy"] for row in result.results))
    handles: dict[str, Artist] = {}
    for axes, (title, simulation) in zip(panels, result.simulations.items(), strict=True):
        handles |= plot_regret(axes, simulation.lines(), tones) | plot_bound(axes, simulation)
        axes.set_title(style.short(title, 44))
    style.legend(figure, handles)
    return {"regret": figure}
