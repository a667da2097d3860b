"""The figures of a validation."""

import math
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from pmbayes.report import style
from pmbayes.stats.pictures import REFERENCE, Pictures, TracePlot
from pmbayes.workflows.reports import estimates
from pmbayes.workflows.validation import Validation


def figures(result: Validation) -> dict[str, Figure]:
    """Every figure that the draws allow, by name."""
    pictures, reference = result.pictures(), result.reference_name
    every = style.colours(result.samplers)
    colours = {name: colour for name, colour in every.items() if pictures.points.get(name)}
    if not pictures.panels:
        return {}
    found = {
        "marginals": _marginals(pictures, colours, reference),
        "chains": chains(pictures.traces[REFERENCE]),
    }
    if plot := estimates.forest(result):
        found["estimates"] = plot
    if result.reference.prob_best is not None:
        chances = {name: result.samplers[name].prob_best for name in colours}
        chances = {reference: result.reference.prob_best, **chances}
        found["best"] = style.chance_bars(result.actions, chances, every | {reference: style.GREY})
    if colours:
        traces = [
            replace(trace, name=f"{style.short(name, 16)}\n{style.short(trace.name, 16)}")
            for name in list(colours)[:8]
            for trace in pictures.traces[name]
        ]
        found |= {"ecdf": _ecdf(pictures, colours), "traces": chains(traces)}
    if paired := {
        name: colour for name, colour in colours.items() if len(pictures.points[name]) > 1
    }:
        found["pairs"] = _pairs(pictures, paired)
    return found


def _marginals(pictures: Pictures, colours: dict[str, str], reference: str) -> Figure:
    count, top = len(pictures.panels), style.legend_height([reference, *colours])
    figure, panels = style.sheet(
        math.ceil(count / 3), min(count, 3), 1.85, (0.2, 0.4, 0.2, 0.25), top=top
    )
    handles: dict[str, Any] = {}
    for spare in panels[count:]:
        spare.remove()
    for axes, panel in zip(panels, pictures.panels, strict=False):
        handles[reference] = axes.stairs(
            panel.density[REFERENCE], panel.edges, fill=True, color=style.GREY
        )
        for name, colour in colours.items():
            if name in panel.density:
                handles[name] = axes.stairs(
                    panel.density[name], panel.edges, color=colour, linewidth=1.2
                )
        axes.set(title=style.short(panel.name), yticks=[])
        axes.spines["left"].set_visible(False)
        axes.locator_params(axis="x", nbins=4)
    style.legend(figure, handles)
    return figure


def _ecdf(pictures: Pictures, colours: dict[str, str]) -> Figure:
    """One row a sampler, each on its own scale, so that a gross error hides no small one."""
    count = len(pictures.panels)
    columns = min(count, 6)
    per_sampler = math.ceil(count / columns)
    figure, all_panels = style.sheet(
        per_sampler * len(colours), columns, 1.5, (0.1, 0.22, 0.1, 0.42), bottom=0.25
    )
    for axes in all_panels:  # room on the left for the scale
        x, y, width, height = axes.get_position().bounds
        axes.set_position((0.06 + 0.94 * x, y, 0.94 * width, height))
    for row, (name, colour) in enumerate(colours.items()):
        panels = all_panels[row * per_sampler * columns :][: per_sampler * columns]
        above = panels[0].get_position().y1 + 0.26 / figure.get_figheight()
        figure.text(0.005, above, style.short(name, 80), color=colour, fontweight="bold")
        curves = [panel.ecdf[name][1:] for panel in pictures.panels if name in panel.ecdf]
        reach = 1.05 * np.abs(curves).max(initial=1e-6)
        for k, (axes, panel) in enumerate(zip(panels, pictures.panels, strict=False)):
            if name in panel.ecdf:
                at, difference, band = panel.ecdf[name]
                axes.fill_between(at, -band, band, color=style.GREY, alpha=0.6, linewidth=0)
                axes.plot(at, difference, color=colour)
            axes.set_title(style.short(panel.name, 18), fontsize=8)
            axes.set(xlim=(0, 1), ylim=(-reach, reach))
            axes.set_xticks([0, 1], ["0", "1"])
            if k % columns:
                axes.set_yticks([])
        for spare in panels[count:]:
            spare.remove()
    figure.supxlabel("the reference's ECDF", fontsize=9)
    return figure


def _pairs(pictures: Pictures, colours: dict[str, str]) -> Figure:
    true = pictures.points[REFERENCE]
    dots: dict[str, Any] = {"s": 3, "linewidths": 0, "rasterized": True}
    whole = all(list(pictures.points[name]) == list(true) for name in colours)
    if whole and len(true) == 3 and np.allclose(sum(true.values()), 1):
        figure, panels = style.grid(len(colours), 3, 2.7, min(len(colours), 3) * 2.9)
        for axes, (name, colour) in zip(panels, colours.items(), strict=True):
            corners = style.triangle(axes, list(true)).T
            axes.scatter(*corners @ [*true.values()], color=style.GREY, **dots)
            axes.scatter(
                *corners @ [*pictures.points[name].values()], color=colour, alpha=0.5, **dots
            )
            axes.set_title(style.short(name), color=colour)
        return figure
    columns = min(4, len(true) * (len(true) - 1) // 2)
    figure, panels = style.sheet(
        len(colours), columns, 2.1, (0.7, 0.5, 0.1, 0.35), max(2.2 * columns, 4)
    )
    for row, (name, colour) in enumerate(colours.items()):
        points = pictures.points[name]
        names = [variable for variable in points if variable in true]
        pairs = [*pairwise(names), *zip(names, names[2:], strict=False)]
        panels[row * columns].set_title(
            style.short(name), loc="left", color=colour, fontweight="bold", pad=14
        )
        for axes, (x, y) in zip(panels[row * columns : (row + 1) * columns], pairs, strict=False):
            axes.scatter(true[x], true[y], color="#8b929b", **dots)
            axes.scatter(points[x], points[y], color=colour, alpha=0.45, **dots)
            axes.set(xlabel=style.short(x, 20), ylabel=style.short(y, 20))
            axes.locator_params(nbins=3)
            axes.xaxis.set_label_coords(0.5, -0.22)
            axes.yaxis.set_label_coords(-0.37 if columns > 1 else -0.16, 0.5)
    return figure


def chains(traces: list[TracePlot]) -> Figure:
    """A row for each variable: its trace, and each chain's share of the ranks."""
    height = 1.05 if len(traces) > 2 else 1.3
    figure, panels = style.sheet(
        len(traces), 2, height, (0.9, 0.22, 0.15, 0.15), top=0.25, bottom=0.2, widths=[2, 1]
    )
    colours, handles = style.colours(f"chain {k + 1}" for k in range(8)), {}
    for trace, left, right in zip(traces, panels[::2], panels[1::2], strict=True):
        for values, shares, (label, colour) in zip(
            trace.values, trace.ranks, colours.items(), strict=False
        ):
            left.plot(trace.draws, values, color=colour, linewidth=0.5, alpha=0.7, rasterized=True)
            handles[label] = right.stairs(
                shares, np.linspace(0, 1, len(shares) + 1), color=colour, baseline=None
            )
        label = "\n".join(style.short(line, 16) for line in trace.name.split("\n"))
        left.set_ylabel(label, fontsize=8)
        left.yaxis.set_label_coords(-0.12, 0.5)
        left.locator_params(axis="x", nbins=4)
        right.set(ylim=(0, max(2, right.get_ylim()[1])), xticks=[])
    panels[-2].set_xlabel("draw")
    panels[-1].set_xlabel("rank among all chains")
    style.legend(figure, handles)
    return figure
