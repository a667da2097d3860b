"""The report on whether two models define the same posterior."""

from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure

from pmbayes.base import variables
from pmbayes.report import style
from pmbayes.report.layout import Card, Document, Section, Table
from pmbayes.workflows.equivalent import Equivalence
from pmbayes.workflows.reports import validate

_PANELS = 6


def document(result: Equivalence) -> Document:
    """The verdict; then the difference, or the evidence from the references."""
    first, second = result.models
    page = Document(
        f"Same posterior? {first} and {second}",
        f"compared by {result.method}",
        cards=[Card(second, result.verdict, [result.reason])],
        explains_match=True,
        brief=Table(
            ["verdict", "variables at fault"], [[result.verdict, ", ".join(result.variables)]], 2
        ),
    )
    if result.validation is not None:
        return replace(page, sections=validate.document(result.validation).sections)
    rows = [[name, result.hints.get(name, "no simple pattern")] for name in result.variables]
    sections = [
        Section(
            "Variables at fault",
            "Moving one of these alone changes the difference of the two log densities. The hint "
            f"is the term that {second} has and {first} lacks, where a simple one fits.",
            table=Table(["variable", "hint"], rows, 2) if rows else None,
        ),
        Section(
            "The difference over the posterior",
            "The difference of the log densities at each draw of a short run, minus its median. "
            "If the posteriors are the same, it is only rounding error: check the axis.",
            "difference",
        ),
    ]
    return replace(page, sections=sections)


def figures(result: Equivalence) -> dict[str, Figure]:
    """The difference against the scalars that follow it most closely."""
    if result.validation is not None:
        return validate.figures(result.validation)
    if result.difference is None or not (shown := np.isfinite(result.difference.near_gaps)).any():
        return {}
    near, gaps = result.difference.near[shown], result.difference.near_gaps[shown]
    gaps, free = gaps - np.median(gaps), result.difference.space.variables
    chosen = variables.columns(free, [x for x in free if x.name in result.variables] or free)
    association = np.abs((gaps - gaps.mean()) @ near) / (near.std(axis=0) + 1e-300)
    columns = np.sort(chosen[np.argsort(-association[chosen])[:_PANELS]])
    figure, panels = style.grid(len(columns), 3, 2.2, min(len(columns), 3) * 2.6 + 1, sharey=True)
    for axes, column in zip(panels, columns, strict=True):
        axes.scatter(near[:, column], gaps, s=8, color=style.BLUE)
        axes.set_xlabel(style.short(variables.names(free)[column]))
    panels[0].set_ylabel("difference")
    return {"difference": figure}
