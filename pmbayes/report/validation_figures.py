"""The figures of a validation."""

from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from pmbayes.diagnostics.pictures import GRID, REFERENCE, Pictures
from pmbayes.report import style
from pmbayes.report.layout import Data


def draw(pictures: Pictures, data: Data) -> dict[str, Figure]:
    """All of them, by name."""
    tones = {
        name: tone
        for name, tone in style.colours(data["samplers"]).items()
        if name in pictures.points
    }
    chances = {name: data["samplers"][name]["prob_best"] for name in tones}
    figures = {
        "marginals": _marginals(pictures, tones),
        "best": style.chance_bars(
            data["actions"],
            {"NUTS reference": data["reference"]["prob_best"], **chances},
            {"NUTS reference": style.GREY, **tones},
        ),
        "chains": _chains(pictures),
    }
    if tones:
        figures |= {"ecdf": _ecdf(pictures, tones), "pairs": _pairs(pictures, tones)}
    return figures


def _marginals(pictures: Pictures, tones: dict[str, str]) -> Figure:
    figure, panels = style.grid(len(pictures.panels), 3, 1.85)
    handles: dict[str, Any] = {}
    for axes, panel in zip(panels, pictures.panels, strict=True):
        handles["NUTS reference"] = axes.stairs(
            panel.density[REFERENCE], panel.edges, fill=True, color=style.GREY
        )
        for name, tone in tones.items():
            handles[name] = axes.stairs(panel.density[name], panel.edges, color=tone, linewidth=1.2)
        axes.set(title=style.short(panel.name), yticks=[])
        axes.spines["left"].set_visible(False)
        axes.locator_params(axis="x", nbins=4)
    style.legend(figure, handles)
    return figure


def _ecdf(pictures: Pictures, tones: dict[str, str]) -> Figure:
    """One row a sampler, each on its own scale, so that a gross error hides no small one."""
    count = len(pictures.panels)
    columns = min(count, 6)
    per_sampler = -(-count // columns)
    figure = Figure(
        figsize=(style.WIDTH, (1.25 * per_sampler + 0.5) * len(tones)), layout="constrained"
    )
    for part, (name, tone) in zip(
        figure.subfigures(len(tones), squeeze=False).flat, tones.items(), strict=True
    ):
        panels = list(
            part.subplots(per_sampler, columns, sharex=True, sharey=True, squeeze=False).flat
        )
        part.suptitle(style.short(name, 80), x=0.005, ha="left", color=tone, fontweight="bold")
        for axes, panel in zip(panels, pictures.panels, strict=False):
            difference, band = panel.ecdf[name]
            axes.fill_between(GRID, -band, band, color=style.GREY, alpha=0.6, linewidth=0)
            axes.plot(GRID, difference, color=tone)
            axes.set_title(style.short(panel.name, 18), fontsize=8)
            axes.set_xticks([0, 0.5, 1], ["0", "0.5", "1"])
        for spare in panels[count:]:
            spare.remove()
    figure.supxlabel("the reference's ECDF", fontsize=9)
    return figure


def _pairs(pictures: Pictures, tones: dict[str, str]) -> Figure:
    names, true = pictures.pair_names, pictures.points[REFERENCE]
    dots: dict[str, Any] = {"s": 3, "linewidths": 0, "rasterized": True}
    if len(names) == 3 and np.allclose(true.sum(axis=1), 1):
        figure, panels = style.grid(len(tones), 3, 2.7, min(len(tones), 3) * 2.9)
        for axes, (name, tone) in zip(panels, tones.items(), strict=True):
            corners = style.triangle(axes, names)
            axes.scatter(*(true @ corners).T, color=style.GREY, **dots)
            axes.scatter(*(pictures.points[name] @ corners).T, color=tone, alpha=0.5, **dots)
            axes.set_title(style.short(name), color=tone)
        return figure
    pairs = sorted(combinations(range(len(names)), 2), key=lambda pair: pair[1] - pair[0])[:4]
    figure, panels = style.grid(
        len(tones) * len(pairs),
        len(pairs),
        1.75,
        max(2.2 * len(pairs), 4),
        sharex="col",
        sharey="col",
    )
    for place, axes in enumerate(panels):
        (name, tone), pair = (
            list(tones.items())[place // len(pairs)],
            list(pairs[place % len(pairs)]),
        )
        axes.scatter(*true[:, pair].T, color="#8b929b", **dots)
        axes.scatter(*pictures.points[name][:, pair].T, color=tone, alpha=0.45, **dots)
        axes.set_ylabel(style.short(names[pair[1]], 20))
        axes.locator_params(nbins=3)
        if place % len(pairs) == 0:
            axes.set_title(style.short(name), loc="left", color=tone, fontweight="bold")
        if place >= len(panels) - len(pairs):
            axes.set_xlabel(style.short(names[pair[0]], 20))
    return figure


def _chains(pictures: Pictures) -> Figure:
    figure, panels = style.grid(
        2 * len(pictures.traces), 2, 0.95, sharex="col", width_ratios=[2.2, 1]
    )
    tones = style.colours(f"chain {k + 1}" for k in range(pictures.traces.shape[1]))
    handles = {}
    for place, name in enumerate(pictures.trace_names):
        trace, ranks = panels[2 * place : 2 * place + 2]
        for chain, (label, tone) in enumerate(tones.items()):
            trace.plot(
                pictures.trace_draws,
                pictures.traces[place, chain],
                color=tone,
                linewidth=0.5,
                alpha=0.7,
            )
            shares = pictures.ranks[place, chain]
            handles[label] = ranks.stairs(
                shares, np.linspace(0, 1, len(shares) + 1), color=tone, baseline=None
            )
        trace.set_ylabel(style.short(name, 16), fontsize=8)
        ranks.set_ylim(0, max(2, ranks.get_ylim()[1]))
    panels[-2].set_xlabel("draw")
    panels[-1].set_xlabel("rank among all chains")
    style.legend(figure, handles)
    return figure
