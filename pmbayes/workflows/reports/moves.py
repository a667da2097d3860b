"""The part of a diagnosis on what exact moves did to the draws."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pmbayes.base import variables
from pmbayes.base.arrays import Floats
from pmbayes.base.errors import listing
from pmbayes.checking.moves.run import Moves
from pmbayes.report import style
from pmbayes.report.layout import Section, Table, number

_PANELS, _ROWS = 8, 30
_SHOWN = (0.005, 0.995)  # the quantiles between which a histogram is drawn


def lines(moves: Moves) -> list[str]:
    """Sentences on what was done, and on what a quiet result means."""
    done = f"Exact HMC moved {moves.starts:,} of the draws, with {moves.gradients:,} gradients"
    said = [f"{done}." if moves.drifts else f"{done}, and nothing drifted.", *moves.ruled_out]
    if moves.held_fixed:
        said.append(
            f"Held fixed, and so not checked: {listing(moves.held_fixed)}. HMC moves no discrete "
            "variable or unit vector, and the others were checked only given those."
        )
    return said


def sections(moves: Moves | None) -> list[Section]:
    """The before-and-after plot with its table, and each drift in words."""
    if moves is None:
        return []
    rows = [[drift.text, number(drift.p_value, ".0e")] for drift in moves.drifts[:_ROWS]]
    return [
        Section(
            "Before and after exact moves",
            "Right draws keep their distribution. The shift is in the fit's sd. A variable whose "
            "correlation of start and end is near 1 has barely moved, and may hide any error.",
            "moves",
            table(moves),
        ),
        Section(
            "What drifted",
            "Short moves go only part of the way, so the true errors may be much larger. The "
            "p-values are unadjusted. report.json has more.",
            table=Table(["finding", "p-value"], rows) if rows else None,
        ),
    ]


def table(moves: Moves) -> Table:
    """The variables that moved most."""
    columns = {"shift": (moves.shift, "+.2f"), "sd ratio": (moves.sd_ratio, ".2f")}
    columns["correlation"] = moves.correlation, ".2f"
    rows = [
        [moves.variables[k], *(number(values[k], form) for values, form in columns.values())]
        for k in _worst_first(moves)
    ]
    return Table(["after exact moves", *columns], rows)


def figure(moves: Moves) -> Figure:
    """Histograms of the starts and of the ends."""
    shown = _worst_first(moves)
    drawn, panels = style.grid(len(shown), 4, 1.7, min(2.2 * len(shown) + 1, style.WIDTH))
    for axes, k in zip(panels, shown, strict=True):
        _histograms(axes, moves.before[:, k], moves.after[:, k])
        axes.set(title=style.short(moves.variables[k]), yticks=[])
        axes.spines["left"].set_visible(False)
    style.legend(drawn, dict(zip(("the fit", "after the moves"), panels[0].patches, strict=True)))
    return drawn


def _histograms(axes: Axes, before: Floats, after: Floats) -> None:
    low, high = np.quantile([before, after], _SHOWN)
    is_a_scale = 0 < 30 * low < high  # on a plain axis, the neck of a funnel would be lost
    space = np.geomspace if is_a_scale else np.linspace
    edges = space(low, high if high > low else low + 1, int(len(before) ** 0.5) + 10)
    axes.stairs(np.histogram(before, edges)[0], edges, fill=True, color=style.GREY)
    axes.stairs(np.histogram(after, edges)[0], edges, color=style.RED, linewidth=1.4)
    if is_a_scale:
        style.log_axis(axes, "x")
    else:
        axes.locator_params("x", nbins=3)


def _worst_first(moves: Moves) -> list[int]:
    """The columns that drifted, and then those that changed most; each variable's first of all."""
    column = {name: k for k, name in enumerate(moves.variables)}
    with np.errstate(all="ignore"):
        change = np.abs(moves.shift) + np.abs(np.log(moves.sd_ratio))
    largest = [k for k in np.argsort(-change).tolist() if np.isfinite(change[k])]
    order = list(dict.fromkeys([*(column[name] for name in moves.drifting), *largest]))
    firsts: dict[str, int] = {}
    for k in order[: len(moves.drifting) or None]:
        firsts.setdefault(variables.root(moves.variables[k]), k)
    return list(dict.fromkeys([*firsts.values(), *order]))[:_PANELS]
