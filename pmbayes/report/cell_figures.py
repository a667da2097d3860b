"""The cells of a game with three outcomes."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from pmbayes.report import style
from pmbayes.report.layout import Data


def draw(data: Data) -> dict[str, Figure]:
    """Full cells are filled, and degenerate ones are lines or points."""
    if "cells" not in data:
        return {}
    figure, (axes,) = style.grid(1, 1, 4.2, 5.6)
    corners = style.triangle(axes, [f"outcome {name}" for name in data["outcomes"]])
    handles: dict[str, Any] = {}
    for (name, tone), cell in zip(
        style.colours(data["actions"]).items(), data["cells"], strict=True
    ):
        points = np.array(cell).reshape(-1, 3) @ corners
        if name in data["pareto"]:
            (handles[name],) = axes.fill(*points.T, facecolor=tone, alpha=0.45, edgecolor="white")
            x, y = points.mean(axis=0)
            axes.text(x, y, style.short(name, 14), ha="center", va="center")
        elif name in data["degenerate"]:
            (handles[name],) = axes.plot(*points.T, "o-", color=tone, linewidth=2.5)
    if "truth" in data:
        (handles["the truth"],) = axes.plot(
            *(np.array(data["truth"]) @ corners), "*", color="black", markersize=9
        )
    style.legend(figure, handles)
    return {"cells": figure}
