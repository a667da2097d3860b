"""The report on a comparison of models."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from pmbayes.monitoring import comparison
from pmbayes.report import style
from pmbayes.report.layout import Document, Section, Table, number, with_error
from pmbayes.workflows.compare import Comparison


def document(result: Comparison) -> Document:
    """The ranking, then what each model predicts."""
    ranked = sorted(result.models.items(), key=lambda item: item[1]["rank"])
    names, models = zip(*ranked, strict=True)
    errors = [None, *(model["diff_se"] for model in models[1:])]
    columns: dict[str, Any] = {
        "model": names,
        "best action": [model.get("best_action", "") for model in models],
        "elpd": [with_error(model["elpd"], model["elpd_se"]) for model in models],
        "difference": map(with_error, [model["elpd_diff"] for model in models], errors),
        "p_loo": [number(model["p_loo"], ".1f") for model in models],
        "weight": [number(model["weight"], ".2f") for model in models],
        "largest k-hat": [number(model["max_pareto_k"], ".2f") for model in models],
    }
    if not result.about.actions:
        del columns["best action"]
    table = Table.of(columns, names=2 if result.about.actions else 1)
    sections = [
        Section(
            "Ranking",
            "Expected log predictive density by PSIS leave-one-out, with standard errors; higher "
            "is better. Each difference from the best has its own, paired, standard error. p_loo "
            "is the effective number of parameters, and the weights are those of stacking.",
            "ranking",
            table,
        ),
        Section(
            "Posterior predictive check",
            "How often each action showed a symbol, against each model's median and 90% interval "
            "for a replicate of the log.",
            "predictive",
        ),
    ]
    lead = [result.reason]
    return Document(
        f"Model comparison: {result.about.game}", result.about.line(), lead, (), table, sections
    )


def figures(result: Comparison) -> dict[str, Figure]:
    """Differences in elpd, and observed frequencies against each model's replicates."""
    models, colours = result.models, style.colours(result.models)
    ranking, (axes,) = style.grid(1, 1, 0.5 + 0.35 * len(models))
    for name, model in models.items():
        axes.errorbar(
            model["elpd_diff"], model["rank"], xerr=model["diff_se"], fmt="o", color=colours[name]
        )
    axes.set_yticks(
        [model["rank"] for model in models.values()], [style.short(name) for name in models]
    )
    axes.axvline(0, color=style.GREY, zorder=0)
    axes.set_xlabel("elpd minus the best model's, with one standard error")
    axes.set_ylim(len(models) - 0.5, -0.5)
    if not result.about.actions or not (frequencies := comparison.frequencies(result.fitted))[0]:
        return {"ranking": ranking}
    labels, observed, predicted = frequencies
    predictive, (axes,) = style.grid(1, 1, 3.0)
    positions = np.arange(len(labels))
    handles: dict[str, Any] = {
        "observed": axes.hlines(observed, positions - 0.4, positions + 0.4, color="black")
    }
    for k, (name, (low, middle, high)) in enumerate(predicted.items()):
        offset = 0.6 * ((k + 0.5) / len(predicted) - 0.5)
        handles[name] = axes.errorbar(
            positions + offset,
            middle,
            [middle - low, high - middle],
            fmt="o",
            markersize=3.5,
            color=colours[name],
        )
    style.name_ticks(axes, labels)
    axes.set(xlabel="action: symbol", ylabel="frequency")
    style.legend(predictive, handles)
    return {"ranking": ranking, "predictive": predictive}
