"""The look that all figures share. Nothing here touches pyplot or the user's own settings."""

import math
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import cycle, pairwise
from typing import Any

import matplotlib
import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pmbayes.report.terminal import printable

GREY = "#b9bec6"
WIDTH = 8.8  # inches
# Okabe and Ito's colours, which readers with colour blindness can tell apart.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#8c8c8c")
BLUE, RED = _COLOURS[:2]
_FONTS: dict[Any, Any] = {
    "text.parse_math": False,  # "$5 to $10" is a name, not a formula
    "pdf.fonttype": 42,  # TrueType: journals refuse Type 3
    "ps.fonttype": 42,
    "svg.fonttype": "none",  # the reader's browser has fonts for every script
}
_SETTINGS = _FONTS | {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "axes.titley": 1.0,  # finding a place for each title would take a tenth of the time
    "axes.formatter.limits": (-3, 6),  # so that no tick's label outgrows a fixed margin
    "svg.hashsalt": "pmbayes",
}
_CORNERS = np.array([[0, 0], [1, 0], [0.5, math.sqrt(3) / 2]])


@contextmanager
def styled() -> Iterator[None]:
    """Draw and save figures within this."""
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        yield


class _Figure(Figure):
    """A figure that keeps TrueType fonts when a user saves it, whatever their settings."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with matplotlib.rc_context(_FONTS):
            super().savefig(*arguments, **options)


def colours(names: Iterable[str]) -> dict[str, str]:
    return dict(zip(names, cycle(_COLOURS)))


def short(name: str, most: int = 28) -> str:
    """A name that fits a label."""
    return printable(name if len(name) <= most else name[: most - 1] + "…")


def grid(
    count: int, columns: int, height: float, width: float = WIDTH, **shared: Any
) -> tuple[Figure, list[Axes]]:
    """A figure of `count` panels, each `height` inches high."""
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    figure = _Figure(figsize=(width, rows * height + 0.45), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def sheet(
    rows: int,
    columns: int,
    height: float,
    margins: tuple[float, float, float, float],
    width: float = WIDTH,
    *,
    top: float = 0.0,
    bottom: float = 0.0,
    widths: Sequence[float] | None = None,
) -> tuple[Figure, list[Axes]]:
    """Cells `height` inches high, each with `margins` of so many inches: left, below, right, above.

    It draws in half the time of a `grid`, which measures every label to find its margins.
    """
    left, below, right, above = margins
    total = rows * height + top + bottom
    figure = _Figure(figsize=(width, total))
    edges = np.cumsum([0, *(widths or [1] * columns)], dtype=float)
    edges *= width / edges[-1]
    return figure, [
        figure.add_axes(
            (
                (start + left) / width,
                (bottom + row * height + below) / total,
                (end - start - left - right) / width,
                (height - below - above) / total,
            )
        )
        for row in reversed(range(rows))
        for start, end in pairwise(edges)
    ]


def legend_height(names: Collection[str]) -> float:
    """The inches that `legend` takes."""
    return 0.15 + 0.2 * math.ceil(len(names) / _legend_columns(names))


def _legend_columns(names: Collection[str]) -> int:
    return max(1, min(len(names), 110 // (8 + min(40, max(map(len, names), default=0)))))


def legend(figure: Figure, handles: dict[str, Any]) -> None:
    """One legend above the panels. Labels are passed apart, or "_name" would be hidden."""
    names = [short(name, 40) for name in handles]
    position: Any = "outside upper center" if figure.get_layout_engine() else "upper center"
    figure.legend(list(handles.values()), names, loc=position, ncols=_legend_columns(names))


def name_ticks(axes: Axes, names: Sequence[str]) -> None:
    """Label the positions 0, 1, ... with as many of `names` as fit."""
    step = math.ceil(len(names) / 25)
    shown = [short(name, 22) for name in names[::step]]
    slant: dict[str, Any] = (
        {"rotation": 40, "ha": "right"} if len(shown) * max(map(len, shown)) > 90 else {}
    )
    axes.set_xticks(range(0, len(names), step), shown, **slant)


def power_of_ten(value: float) -> str:
    """A short label, such as 10⁻³, for an axis that spans many."""
    exponent = str(round(math.log10(value)))
    return "10" + exponent.translate(str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"))


def log_axis(axes: Axes, which: str, label: Callable[[float], str] = "{:,.10g}".format) -> None:
    """A log scale whose labels need no formula."""
    (axes.set_xscale if which == "x" else axes.set_yscale)("log")
    axis = axes.xaxis if which == "x" else axes.yaxis
    axis.set_major_formatter(lambda value, _: label(value))
    axis.set_minor_formatter(lambda value, _: "")


def triangle(axes: Axes, names: Sequence[str]) -> np.ndarray:
    """Draw the simplex of three outcomes. Returns the matrix that takes p onto it."""
    axes.fill(*_CORNERS.T, fill=False, color="#545d68", linewidth=0.8)
    for (x, y), name, side in zip(_CORNERS, names, ("left", "right", "center"), strict=True):
        axes.text(
            x, y + (0.03 if y else -0.03), short(name, 18), ha=side, va="bottom" if y else "top"
        )
    axes.set(aspect="equal", xlim=(-0.03, 1.03), ylim=(-0.1, 0.97))
    axes.set_axis_off()
    return _CORNERS


def chance_bars(
    actions: Sequence[str], chances: Mapping[str, Any], palette: dict[str, str]
) -> Figure:
    """Each action's chance of being best, in one bar for each entry of `chances`."""
    figure, (axes,) = grid(1, 1, 2.3)
    width, handles = 0.8 / len(chances), {}
    for position, (name, heights) in enumerate(chances.items()):
        at = np.arange(len(actions)) + (position + 0.5) * width - 0.4
        bars = handles[name] = axes.bar(at, heights, width, color=palette[name])
        if len(actions) * len(chances) <= 20:
            axes.bar_label(bars, [f"{h:.1%}" if h >= 5e-4 else "" for h in heights], fontsize=7.5)
    name_ticks(axes, actions)
    axes.yaxis.set_major_formatter(lambda value, _: f"{100 * value:g}%")
    axes.set(xlabel="action", ylabel="chance of being best")
    axes.margins(y=0.1)
    if len(chances) > 1:
        legend(figure, handles)
    return figure
