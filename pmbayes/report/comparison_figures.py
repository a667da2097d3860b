"""The figures of a model comparison."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from pmbayes.arrays import Floats
from pmbayes.report import style
from pmbayes.report.layout import Data


def draw(
    models: dict[str, Data], labels: list[str], observed: Floats, predicted: dict[str, Floats]
) -> dict[str, Figure]:
    """Differences in elpd, and observed frequencies against each model's replicates."""
    tones = style.colours(models)
    ranking, (axes,) = style.grid(1, 1, 0.5 + 0.35 * len(models))
    for name, model in models.items():
        axes.errorbar(
            model["elpd_diff"], model["rank"], xerr=model["diff_se"], fmt="o", color=tones[name]
        )
    axes.set_yticks(
        [model["rank"] for model in models.values()], [style.short(name) for name in models]
    )
    axes.axvline(0, color=style.GREY, zorder=0)
    axes.set(
        xlabel="elpd less the best model's, with one standard error", ylim=(len(models) - 0.5, -0.5)
    )

    predictive, (axes,) = style.grid(1, 1, 3.0)
    at = np.arange(len(labels))
    handles: dict[str, Any] = {"observed": axes.hlines(observed, at - 0.4, at + 0.4, color="black")}
    for place, (name, (low, middle, high)) in enumerate(predicted.items()):
        offset = 0.6 * ((place + 0.5) / len(predicted) - 0.5)
        handles[name] = axes.errorbar(
            at + offset,
            middle,
            [middle - low, high - middle],
            fmt="o",
            markersize=3.5,
            color=tones[name],
        )
    style.name_ticks(axes, labels)
    axes.set(xlabel="action: symbol", ylabel="frequency")
    style.legend(predictive, handles)
    return {"ranking": ranking, "predictive": predictive}
