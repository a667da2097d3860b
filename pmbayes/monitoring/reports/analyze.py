"""The report on a game's geometry."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from pmbayes.base.errors import listing
from pmbayes.monitoring.commands.analyze import Analysis
from pmbayes.report import style
from pmbayes.report.layout import Document, Section, Table, number


def document(result: Analysis) -> Document:
    """The class, and each action's part in the game."""
    kinds = {
        "Pareto-optimal": result.pareto,
        "degenerate": result.degenerate,
        "dominated": result.dominated,
    }
    status = {name: kind for kind, names in kinds.items() for name in names}
    theorem = result.theorem
    for first, *others in result.duplicates:
        status |= {name: f"{status[name]}, as {first}" for name in others}
    header, rows = ["action", "status", "neighbours"], []
    for i, name in enumerate(result.about.actions):
        near = [
            other for pair in result.neighbors if name in pair for other in pair if other != name
        ]
        rows.append([name, status[name], listing(near)])
        if theorem:
            rows[-1] += [number(theorem.gaps[i]), number(theorem.lambda_by_action[i])]
    table = Table([*header, *(["gap", "Λ"] if theorem else [])], rows, names=3)
    neighbourhoods = [
        [", ".join(pair), listing(near)]
        for pair, near in zip(result.neighbors, result.neighborhoods, strict=True)
    ]
    sections = [
        Section("Cells", "Where on the simplex each action is optimal.", "cells"),
        Section("Actions", "", table=table),
        Section(
            "Neighbourhood sets",
            "The actions optimal on the whole border of two neighbours.",
            table=Table(["neighbours", "neighbourhood"], neighbourhoods, 2),
        ),
    ]
    title = f"Geometry: {result.about.game}"
    return Document(title, result.about.line(), _lead(result), (), table, sections)


def _lead(result: Analysis) -> list[str]:
    ways = {
        "globally": result.globally_observable,
        "locally": result.locally_observable,
        "strongly locally": result.strongly_locally_observable,
    }
    observable = ", ".join(f"{how} {'yes' if holds else 'no'}" for how, holds in ways.items())
    lead = [f"The game is {result.class_}. {result.reason}", f"Observable: {observable}."]
    if (trap := result.thompson_trap) and result.globally_observable:
        lead.append(
            f'Thompson sampling may have linear regret: playing "{trap[0]}" and "{trap[1]}" does '
            "not show which is better. Use the policy horizon-ucb or ids."
        )
    if theorem := result.theorem:
        lead.append(
            "Theorem 3 does not apply: the best action is tied, or playing it and some other "
            "action does not show which of the two is better."
            if theorem.lambda_ is None
            else f"Theorem 3: Λ = {number(theorem.lambda_)}, and the factor of log T is "
            f"{number(theorem.theorem_3_factor)}."
        )
    if theorem and (bound := theorem.lower_bound) is not None:
        lead.append(
            f"Lower bound: a policy that is good at every truth has regret {number(bound)} ln T or "
            "more at this one, as T grows."
            if bound < np.inf
            else "Lower bound: no policy can have logarithmic regret at this truth."
        )
    return lead


def figures(result: Analysis) -> dict[str, Figure]:
    """Full cells are filled, and degenerate ones are lines or points."""
    if result.cells is None:
        return {}
    figure, (axes,) = style.grid(1, 1, 4.2, 5.6)
    corners = style.triangle(axes, [f"outcome {name}" for name in result.about.outcomes])
    handles: dict[str, Artist] = {}
    for (name, tone), cell in zip(
        style.colours(result.about.actions).items(), result.cells, strict=True
    ):
        points = np.array(cell).reshape(-1, 3) @ corners
        if name in result.pareto:
            (handles[name],) = axes.fill(*points.T, facecolor=tone, alpha=0.45, edgecolor="white")
            x, y = points.mean(axis=0)
            axes.text(x, y, style.short(name, 14), ha="center", va="center")
        elif name in result.degenerate:
            (handles[name],) = axes.plot(*points.T, "o-", color=tone, linewidth=2.5)
    if result.theorem:
        (handles["the truth"],) = axes.plot(
            *(np.array(result.theorem.truth) @ corners), "*", color="black", markersize=9
        )
    style.legend(figure, handles)
    return {"cells": figure}
