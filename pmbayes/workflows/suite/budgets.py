"""A suite with repeats or several budgets: the tables and curves of a paper."""

import math
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from pmbayes.report import style
from pmbayes.report.layout import NOTHING, Section, Table
from pmbayes.workflows.suite.run import Suite
from pmbayes.workflows.suite.summary import LEAST_RANKED_ESS, Row

BEST = " ★"
_MEANS = (
    f"Mean ± standard error over the repeats. The best is marked{BEST} only if Welch's test "
    "separates it from every other at 5%. In brackets: the repeats that gave a value, if not all."
)
CAPTIONS = {
    "squared_bias": "The squared error of the worst variable's second moment, divided by the "
    f"variance of its square. {_MEANS}",
    "ess_per_gradient": f"The smallest ESS per gradient. {_MEANS} A sampler that differs, or "
    f"whose mean ESS is under {LEAST_RANKED_ESS}, is never marked.",
}
_COSTS = {"gradients": "density or gradient evaluations", "seconds": "seconds"}
_PANELS = 12


def sections(result: Suite) -> list[Section]:
    """The error against each cost, and the efficiency."""
    curves = (
        "A point for each number of draws. The band is one standard error on the log scale: "
        "mean × exp(±se / mean). The dotted line is what "
        f"{result.chains * result.draws[-1]:,} independent draws would reach."
    )
    if len(result.problems) > _PANELS:
        curves += f" The first {_PANELS} problems are drawn."
    return [
        Section("Squared bias", CAPTIONS["squared_bias"], table=table(result, "squared_bias")),
        Section("Error against gradients", curves, "gradients"),
        Section("Error against time", f"{curves} For times to quote, use --jobs 1.", "seconds"),
        Section(
            "ESS per gradient",
            CAPTIONS["ess_per_gradient"],
            table=table(result, "ess_per_gradient"),
        ),
    ]


def table(result: Suite, measure: str) -> Table:
    """A measure's table, with a row for each problem and number of draws."""
    rows = {(row["problem"], row["draws"], row["sampler"]): row for row in result.summary}
    lines = [
        [
            problem,
            f"{draws:,}",
            *(_entry(rows[problem, draws, x], measure) for x in result.samplers),
        ]
        for problem in result.problems
        for draws in result.draws
    ]
    return Table(["problem", "draws", *result.samplers], lines, 2)


def _entry(row: Row, measure: str) -> str:
    """A mean and its error, rounded to the error's second figure or at most the mean's fourth."""
    mean, error = row[measure], row[f"{measure}_se"]
    if mean is None:
        return NOTHING
    text = f"{mean:.3g}"
    if error is not None and mean:
        decimals = max(1 - math.floor(math.log10(max(error, mean / 100))), 0)
        text = (
            f"{mean:.{decimals}f} ± {error:.{decimals}f}" if mean < 1e6 else f"{text} ± {error:.2g}"
        )
    if row["measured"] < row["repeats"]:
        text += f" ({row['measured']})"
    return text + (BEST if measure in row["best"] else "")


def figures(result: Suite) -> dict[str, Figure]:
    """Error against cost, in a figure for each cost that some sampler has."""
    drawn = {}
    for cost in _COSTS:
        if rows := [row for row in result.summary if row[cost] and row["squared_bias"]]:
            drawn[cost] = _curves(result, rows, cost)
    return drawn


def _curves(result: Suite, rows: list[Row], cost: str) -> Figure:
    problems = list(dict.fromkeys(row["problem"] for row in rows))[:_PANELS]
    figure, panels = style.grid(len(problems), 3, 2.5, min(style.WIDTH, 2 + 3 * len(problems)))
    handles: dict[str, Any] = {}
    for problem, axes in zip(problems, panels, strict=True):
        of_problem = [row for row in rows if row["problem"] == problem]
        for name, colour in style.colours(result.samplers).items():
            keys = cost, "squared_bias", "squared_bias_se"
            if points := [
                [row[key] or 0 for key in keys] for row in of_problem if row["sampler"] == name
            ]:
                x, mean, error = np.transpose(points)
                (handles[name],) = axes.plot(x, mean, "o-", color=colour, markersize=3)
                band = mean * np.exp(np.outer([-1, 1], error / mean))  # the error on the log scale
                axes.fill_between(x, *band, color=colour, alpha=0.2, linewidth=0)
                axes.vlines(x, *band, color=colour, alpha=0.4, linewidth=1)
        floor = max(of_problem, key=lambda row: row["draws"])["squared_bias_floor"]
        line = axes.axhline(floor, color="black", linestyle=":", linewidth=1)
        for which in "xy":
            style.log_axis(axes, which, style.power_of_ten)
        limits = {"xlim": _labelled(axes.get_xlim()), "ylim": _labelled(axes.get_ylim())}
        axes.set(title=style.short(problem), xlabel=_COSTS[cost], **limits)
    figure.supylabel("squared bias", fontsize=9)
    style.legend(figure, handles | {"independent draws": line})
    return figure


def _labelled(limits: tuple[float, float]) -> tuple[float, float]:
    """A log axis's limits, widened if they hold fewer than two powers of ten."""
    low, high = np.log10(limits)
    if math.floor(high) > math.ceil(low):
        return limits
    return 10.0 ** math.floor(low), 10.0 ** math.ceil(high)
