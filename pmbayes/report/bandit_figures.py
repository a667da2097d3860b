"""Regret, rejections and sampler error against the round."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pmbayes.arrays import Floats
from pmbayes.report import style
from pmbayes.report.layout import Data

Lines = dict[str, dict[str, Floats]]


def plot_regret(axes: Axes, lines: Lines, tones: dict[str, str]) -> dict[str, Any]:
    """Each policy's mean regret with one standard error. Returns the legend's handles."""
    handles = {}
    for name, line in lines.items():
        low, high = line["regret"] - line["error"], line["regret"] + line["error"]
        axes.fill_between(line["round"], low, high, color=tones[name], alpha=0.2, linewidth=0)
        (handles[name],) = axes.plot(line["round"], line["regret"], color=tones[name])
    axes.set(xlabel="round", ylabel="pseudo-regret", xlim=0, ylim=0)
    return handles


def plot_rejections(axes: Axes, lines: Lines, tones: dict[str, str]) -> dict[str, Any]:
    """Rejections a round, for the policies that have any. Returns the legend's handles."""
    handles = {}
    for name, line in lines.items():
        if (line["rejections"] > 0).any():
            shown = np.where(line["rejections"] > 0, line["rejections"], np.nan)
            (handles[name],) = axes.plot(line["window"], shown, color=tones[name])
    style.log_axis(axes, "y")
    axes.set(xlabel="round", ylabel="rejections a round", xlim=0)
    axes.set_ylim(10 ** np.floor(np.log10(axes.get_ylim())) * [1, 10])  # whole decades, for labels
    return handles


def draw_simulation(lines: Lines) -> dict[str, Figure]:
    """The regret figure, and one of rejections if there were any."""
    figures = {}
    for name, plot in (("regret", plot_regret), ("rejections", plot_rejections)):
        figure, (axes,) = style.grid(1, 1, 3.2)
        if handles := plot(axes, lines, style.colours(lines)):
            style.legend(figure, handles)
            figures[name] = figure
    return figures


def draw_audit(data: Data) -> dict[str, Figure]:
    """Two measures of error against the round."""
    measures = {
        "wasserstein": "Wasserstein distance, in sd",
        "total_variation": "total variation of actions",
    }
    figure, panels = style.grid(2, 2, 2.8)
    handles, rounds = {}, np.array(data["rounds"])
    for axes, (key, title) in zip(panels, measures.items(), strict=True):
        for name, tone in style.colours(data["samplers"]).items():
            along = data["samplers"][name]
            values = np.array([one[key] for one in along], dtype=float)
            differs = np.array([one["verdict"] == "differs" for one in along])
            (handles[name],) = axes.plot(rounds, values, "o-", color=tone, markerfacecolor="white")
            axes.plot(rounds[differs], values[differs], "o", color=tone)
        style.log_axis(axes, "x")
        axes.set(xlabel="round", ylabel=title, ylim=0)
    style.legend(figure, handles)
    return {"audit": figure}
