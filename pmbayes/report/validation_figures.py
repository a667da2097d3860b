"""The figures of a validation."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from pmbayes.jobs.validate import Validation
from pmbayes.report import style
from pmbayes.stats.pictures import REFERENCE, Pictures, Trace


def figures(result: Validation) -> dict[str, Figure]:
    """All of them, by name."""
    pictures, summary = result.pictures(), result.reference_
    tones = {
        name: tone
        for name, tone in style.colours(result.samplers).items()
        if pictures.points.get(name)
    }
    if not pictures.panels:
        return {}
    found = {
        "marginals": _marginals(pictures, tones),
        "chains": _chains(pictures.traces[REFERENCE]),
    }
    if summary.prob_best is not None:
        chances = {
            "reference": summary.prob_best,
            **{name: result.samplers[name].prob_best for name in tones},
        }
        found["best"] = style.chance_bars(
            result.about.actions, chances, {"reference": style.GREY, **tones}
        )
    if tones:
        traces = [
            replace(one, name=f"{style.short(name, 16)}\n{style.short(one.name, 16)}")
            for name in list(tones)[:8]
            for one in pictures.traces[name]
        ]
        found |= {"ecdf": _ecdf(pictures, tones), "traces": _chains(traces)}
    if paired := {name: tone for name, tone in tones.items() if len(pictures.points[name]) > 1}:
        found["pairs"] = _pairs(pictures, paired)
    return found


def _marginals(pictures: Pictures, tones: dict[str, str]) -> Figure:
    figure, panels = style.grid(len(pictures.panels), 3, 1.85)
    handles: dict[str, Any] = {}
    for axes, panel in zip(panels, pictures.panels, strict=True):
        handles["reference"] = axes.stairs(
            panel.density[REFERENCE], panel.edges, fill=True, color=style.GREY
        )
        for name, tone in tones.items():
            if name in panel.density:
                handles[name] = axes.stairs(
                    panel.density[name], panel.edges, color=tone, linewidth=1.2
                )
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
            if name in panel.ecdf:
                at, difference, band = panel.ecdf[name]
                axes.fill_between(at, -band, band, color=style.GREY, alpha=0.6, linewidth=0)
                axes.plot(at, difference, color=tone)
            axes.set_title(style.short(panel.name, 18), fontsize=8)
            axes.set_xticks([0, 0.5, 1], ["0", "0.5", "1"])
        for spare in panels[count:]:
            spare.remove()
    figure.supxlabel("the reference's ECDF", fontsize=9)
    return figure


def _pairs(pictures: Pictures, tones: dict[str, str]) -> Figure:
    true = pictures.points[REFERENCE]
    dots: dict[str, Any] = {"s": 3, "linewidths": 0, "rasterized": True}
    whole = all(list(pictures.points[name]) == list(true) for name in tones)
    if whole and len(true) == 3 and np.allclose(sum(true.values()), 1):
        figure, panels = style.grid(len(tones), 3, 2.7, min(len(tones), 3) * 2.9)
        for axes, (name, tone) in zip(panels, tones.items(), strict=True):
            corners = style.triangle(axes, list(true)).T
            axes.scatter(*corners @ [*true.values()], color=style.GREY, **dots)
            axes.scatter(
                *corners @ [*pictures.points[name].values()], color=tone, alpha=0.5, **dots
            )
            axes.set_title(style.short(name), color=tone)
        return figure
    columns = min(4, len(true) * (len(true) - 1) // 2)
    figure, panels = style.grid(len(tones) * columns, columns, 1.95, max(2.2 * columns, 4))
    for row, (name, tone) in enumerate(tones.items()):
        own = pictures.points[name]
        names = [one for one in own if one in true]
        pairs = [*pairwise(names), *zip(names, names[2:], strict=False)]
        panels[row * columns].set_title(
            style.short(name), loc="left", color=tone, fontweight="bold"
        )
        for axes, (x, y) in zip(panels[row * columns : (row + 1) * columns], pairs, strict=False):
            axes.scatter(true[x], true[y], color="#8b929b", **dots)
            axes.scatter(own[x], own[y], color=tone, alpha=0.45, **dots)
            axes.set(xlabel=style.short(x, 20), ylabel=style.short(y, 20))
            axes.locator_params(nbins=3)
    return figure


def _chains(traces: list[Trace]) -> Figure:
    figure, panels = style.grid(
        2 * len(traces), 2, 0.95 if len(traces) > 2 else 1.3, width_ratios=[2.2, 1]
    )
    tones, handles = style.colours(f"chain {k + 1}" for k in range(8)), {}
    for one, left, right in zip(traces, panels[::2], panels[1::2], strict=True):
        for values, shares, (label, tone) in zip(
            one.values, one.ranks, tones.items(), strict=False
        ):
            left.plot(one.draws, values, color=tone, linewidth=0.5, alpha=0.7, rasterized=True)
            handles[label] = right.stairs(
                shares, np.linspace(0, 1, len(shares) + 1), color=tone, baseline=None
            )
        left.set_ylabel(
            "\n".join(style.short(line, 16) for line in one.name.split("\n")), fontsize=8
        )
        right.set(ylim=(0, max(2, right.get_ylim()[1])), xticks=[])
    panels[-2].set_xlabel("draw")
    panels[-1].set_xlabel("rank among all chains")
    style.legend(figure, handles)
    return figure
