"""The report on regret."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pmbayes.errors import listing
from pmbayes.jobs.simulate import Line, Simulation
from pmbayes.report import style
from pmbayes.report.layout import Document, Section, Table, about, number, with_error


def document(result: Simulation) -> Document:
    """Final regret, then its growth."""
    table = Table(
        ["policy", "regret", "rejections a round", "outside the simplex", "warm-up"],
        [
            [
                name,
                with_error(one["regret"], one["regret_se"]),
                ("≥ " if one["rejections_are_lower_bound"] else "") + number(one["rejections"]),
                number(one["rejections_outside_simplex"]),
                f"{one['warmup']:,}",
            ]
            for name, one in result.policies.items()
        ],
    )
    truth = listing((number(p) for p in result.truth), 12)
    sections = [
        Section(
            "Pseudo-regret",
            f"The mean over trials with one standard error, under the truth {truth}. It includes "
            "the warm-up, which is given in plays of each action.",
            "regret",
            table,
        ),
        Section(
            "Rejections a round",
            "Of both kinds, averaged over trials and nearby rounds.",
            "rejections",
        ),
    ]
    size = f"{result.trials:,} trials of {result.horizon:,} rounds"
    return Document(
        f"Regret: {result.about.game}", about(result.about, size), brief=table, sections=sections
    )


def plot_regret(axes: Axes, lines: dict[str, Line], tones: dict[str, str]) -> dict[str, Any]:
    """Each policy's mean regret with one standard error. Returns the legend's handles."""
    handles = {}
    for name, line in lines.items():
        low, high = line.regret - line.error, line.regret + line.error
        axes.fill_between(line.round, low, high, color=tones[name], alpha=0.2, linewidth=0)
        (handles[name],) = axes.plot(line.round, line.regret, color=tones[name])
    axes.set(xlabel="round", ylabel="pseudo-regret", xlim=0, ylim=0)
    return handles


def plot_rejections(axes: Axes, lines: dict[str, Line], tones: dict[str, str]) -> dict[str, Any]:
    """Rejections a round, for the policies that have any. Returns the legend's handles."""
    handles = {}
    for name, line in lines.items():
        if (line.rejections > 0).any():
            shown = np.where(line.rejections > 0, line.rejections, np.nan)
            (handles[name],) = axes.plot(line.window, shown, color=tones[name])
    style.log_axis(axes, "y")
    axes.set(xlabel="round", ylabel="rejections a round", xlim=0)
    axes.set_ylim(10 ** np.floor(np.log10(axes.get_ylim())) * [1, 10])  # whole decades, for labels
    return handles


def figures(result: Simulation) -> dict[str, Figure]:
    """The regret figure, and one of rejections if there were any."""
    found, lines = {}, result.lines()
    for name, plot in (("regret", plot_regret), ("rejections", plot_rejections)):
        figure, (axes,) = style.grid(1, 1, 3.2)
        if handles := plot(axes, lines, style.colours(lines)):
            style.legend(figure, handles)
            found[name] = figure
    return found
