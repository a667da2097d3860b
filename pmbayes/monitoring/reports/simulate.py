"""The report on regret."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pmbayes.base.errors import listing
from pmbayes.monitoring.bandit.results import Difference, Line, PolicyResult
from pmbayes.monitoring.commands.simulate import Simulation
from pmbayes.report import style
from pmbayes.report.layout import Document, Section, Table, number, with_error

_TRUTHS = {
    "table": "a truth for each trial, from a table",
    "prior": "a truth for each trial, drawn from the prior",
    "posterior": "a truth for each trial, drawn from the posterior that all policies start from",
}


def document(result: Simulation) -> Document:
    """Final regret, then its growth."""
    (first, *others), summaries = result.policies, result.policies.values()
    columns = {
        "policy": [first, *others],
        "regret": [with_error(summary["regret"], summary["regret_se"]) for summary in summaries],
        "median": [number(summary["regret_median"], ",.1f") for summary in summaries],
        "90%": [number(summary["regret_q90"], ",.1f") for summary in summaries],
        "99%": [number(summary["regret_q99"], ",.1f") for summary in summaries],
    }
    if others:
        gaps = [_difference(gap) for gap in result.differences if gap["against"] == first]
        columns[f"against {first}"] = ["", *gaps]
    regrets = Table.of(columns)
    costs = Table(
        ["policy", "rejections a round", "outside the simplex", "warm-up"],
        [[name, *_costs(summary)] for name, summary in result.policies.items()],
    )
    pairs = [[gap["policy"], gap["against"], _difference(gap)] for gap in result.differences]
    truth = (
        _TRUTHS[result.truth_kind]
        if result.truth is None
        else f"the truth {listing(map(number, result.truth), 12)}"
    )
    sections = [
        Section(
            "Pseudo-regret",
            f"The mean over trials with one standard error, and its quantiles, under {truth}. It "
            "includes any warm-up.",
            "regret",
            regrets,
        ),
        Section(
            "Paired differences",
            "Every policy plays against the same truths and random numbers, so the standard errors "
            "are those of paired differences.",
            table=Table(["policy", "against", "difference in regret"], pairs, 2) if pairs else None,
        ),
        Section(
            "Rejections a round",
            "Rejected proposals, including those outside the simplex, averaged over trials and "
            "nearby rounds. They are counted for Thompson sampling only. The warm-up is the number "
            "of forced plays of each action.",
            "rejections",
            costs,
        ),
    ]
    size = f"{result.trials:,} trials of {result.horizon:,} rounds"
    title = f"Regret: {result.about.game}"
    return Document(title, result.about.line(size), _lead(result), (), regrets, sections)


def _costs(summary: PolicyResult) -> list[str]:
    sign = "≥ " if summary["rejections_are_lower_bound"] else ""
    outside = number(summary["rejections_outside_simplex"])
    return [sign + number(summary["rejections"]), outside, f"{summary['warmup']:,}"]


def _difference(gap: Difference) -> str:
    return with_error(gap["difference"], gap["difference_se"], "+,.1f")


def _lead(result: Simulation) -> list[str]:
    lead = []
    if result.lower_bound == np.inf:
        lead.append("Lower bound: no policy can have logarithmic regret at this truth.")
    elif result.lower_bound is not None:
        lead.append(f"Lower bound: {number(result.lower_bound)} ln t.")
    stopped = result.earnings_without_testing
    if result.earnings and result.gain_se and stopped is not None:
        gains = ", ".join(
            f"{name} {with_error(earned - stopped, result.gain_se[name], '+,.1f')}"
            for name, earned in result.earnings.items()
        )
        lead.append(
            f"Keeping today's best price earns {stopped:,.1f} over the next {result.horizon:,} "
            f"offers. Continuing to test adds: {gains}."
        )
    return lead


def plot_bound(axes: Axes, result: Simulation) -> dict[str, Artist]:
    """C ln t, if it was asked for and is finite. Returns the legend's handle."""
    if result.lower_bound is None or result.lower_bound == np.inf:
        return {}
    bound = result.lower_bound * np.log(result.marks)
    (line,) = axes.plot(result.marks, bound, "--", color="#545d68")
    axes.set_ylim(0, max(axes.get_ylim()[1], 1.05 * bound[-1]))
    return {"C ln t, the asymptotic lower bound": line}


def plot_regret(axes: Axes, lines: dict[str, Line], tones: dict[str, str]) -> dict[str, Artist]:
    """Each policy's mean regret with one standard error. Returns the legend's handles."""
    handles: dict[str, Artist] = {}
    for name, line in lines.items():
        low, high = line.regret - line.error, line.regret + line.error
        axes.fill_between(line.round, low, high, color=tones[name], alpha=0.2, linewidth=0)
        (handles[name],) = axes.plot(line.round, line.regret, color=tones[name])
    axes.set(xlabel="round", ylabel="pseudo-regret", xlim=0, ylim=0)
    return handles


def plot_rejections(axes: Axes, lines: dict[str, Line], tones: dict[str, str]) -> dict[str, Artist]:
    """Rejections a round, for the policies that have any. Returns the legend's handles."""
    handles: dict[str, Artist] = {}
    for name, line in lines.items():
        if (line.rejections > 0).any():
            shown = np.where(line.rejections > 0, line.rejections, np.nan)
            (handles[name],) = axes.plot(line.window, shown, color=tones[name])
    style.log_axis(axes, "y")
    axes.set(xlabel="round", ylabel="rejections a round", xlim=0)
    axes.set_ylim(10 ** np.floor(np.log10(axes.get_ylim())) * [1, 10])  # whole decades, for labels
    return handles


def figures(result: Simulation) -> dict[str, Figure]:
    """The regret figure, and one of rejections if there were any."""
    drawn, lines = {}, result.lines()
    for name, plot in (("regret", plot_regret), ("rejections", plot_rejections)):
        figure, (axes,) = style.grid(1, 1, 3.2)
        if handles := plot(axes, lines, style.colours(lines)):
            style.legend(figure, handles | (plot_bound(axes, result) if name == "regret" else {}))
            drawn[name] = figure
    return drawn
