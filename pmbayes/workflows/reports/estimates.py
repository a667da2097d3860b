"""A validation's estimates in natural units: as tables, as a forest plot, and as files."""

import math
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pmbayes.checking.estimating.table import BEST, LOSS, Estimate
from pmbayes.report import latex, style
from pmbayes.report.layout import NOTHING, Section, Table
from pmbayes.stats.verdict import MATCH
from pmbayes.workflows.validation import Validation

_ON_THE_PAGE, _IN_THE_TERMINAL, _UNASKED = 16, 12, 3  # the most scalars that are shown
_PANELS = 6
_HEADERS = {"mean": "mean", "sd": "sd", "q5": "5%", "q50": "median", "q95": "95%"}
_CAPTION = (
    "An error is the sampler's value less the reference's. Each ± is a Monte Carlo standard error, "
    "which includes the spread between runs that disagree."
)
_CORRECTED = (
    " A corrected value uses Pareto-smoothed importance weights, and is left out where they cannot "
    "be trusted."
)
Rows = dict[str, dict[str, list[Estimate]]]  # by scalar, and then by sampler


def section(result: Validation) -> Section:
    """The page's section, which shows every sampler."""
    shown = _grouped(result, _chosen(result, _ON_THE_PAGE, fill=_ON_THE_PAGE), result.samplers)
    total = sum(map(len, result.groups.values()))
    caption = _CAPTION + (_CORRECTED if any(x.corrected for x in result.estimates) else "")
    if len(shown) < total:
        caption += f" These are {len(shown)} of {total:,} scalars: estimates.csv has all."
    plot = "The plot gives each 90% interval with its median, or a probability ± 2 MCSE. "
    return Section("Estimates", plot + caption, "estimates", _wide_table(shown))


def for_terminal(result: Validation) -> list[Table]:
    """A narrow table for each sampler; or if nothing was asked, for each that does not match."""
    samplers = [name for name, x in result.samplers.items() if result.asked or x.verdict != MATCH]
    shown = _grouped(result, _chosen(result, _IN_THE_TERMINAL, fill=_UNASKED), samplers)
    tables = []
    for name in samplers:
        lines = []
        for scalar, by_sampler in shown.items():
            true = by_sampler[result.reference_name]
            for k, (row, truth) in enumerate(zip(by_sampler.get(name, ()), true, strict=False)):
                digits, statistic = _decimals(true), _HEADERS.get(row.statistic, "P")
                values = [_shown(x.value, None, digits) for x in (truth, row)]
                error = _shown(row.error, row.error_mcse, digits, "+")
                corrected = _shown(row.corrected, row.corrected_mcse, digits)
                lines.append(["" if k else scalar, statistic, *values, error, corrected])
        header = ["quantity", "", result.reference_name, name, "error", "corrected"]
        width = len(header) - all(line[-1] == NOTHING for line in lines)
        if lines:
            tables.append(Table(header[:width], [line[:width] for line in lines], names=2))
    return tables


def as_latex(result: Validation) -> str:
    """What the page shows of the table; empty if it shows none."""
    table = section(result).table
    return latex.tabular(table, _CAPTION) if table else ""


def forest(result: Validation) -> Figure | None:
    """A panel for each quantity, in its own units, with a line for each sampler."""
    shown = _grouped(result, _chosen(result, _ON_THE_PAGE, fill=_ON_THE_PAGE), result.samplers)
    panels = [[x for x in scalars if x in shown] for scalars in result.groups.values()]
    if not (panels := [scalars for scalars in panels if scalars][:_PANELS]):
        return None
    colours = {result.reference_name: "#545d68", **style.colours(result.samplers)}
    columns = min(len(panels), 3)
    height = 0.6 + max(map(len, panels)) * (0.08 + 0.075 * len(colours))
    margins, top = (0.95, 0.3, 0.15, 0.25), style.legend_height(colours)
    figure, every = style.sheet(math.ceil(len(panels) / columns), columns, height, margins, top=top)
    for spare in every[len(panels) :]:
        spare.remove()
    handles: dict[str, object] = {}
    for axes, scalars in zip(every, panels, strict=False):
        handles |= _panel(axes, [shown[scalar] for scalar in scalars], colours)
        group = next(name for name, members in result.groups.items() if scalars[0] in members)
        labels = [style.short(x.removeprefix(group).strip("[]"), 12) for x in scalars]
        axes.set_yticks(range(len(scalars)), labels)
        axes.set(title=style.short(group), ylim=(len(scalars) - 0.5, -0.5))
        axes.locator_params(axis="x", nbins=4)
    style.legend(figure, handles)
    return figure


def _panel(
    axes: Axes, scalars: Sequence[dict[str, list[Estimate]]], colours: dict[str, str]
) -> dict[str, object]:
    handles: dict[str, object] = {}
    for position, (name, colour) in enumerate(colours.items()):
        offset = 0.8 * ((position + 0.5) / len(colours) - 0.5)
        drawn = [(k + offset, *_interval(x[name])) for k, x in enumerate(scalars) if name in x]
        if drawn:
            heights, lows, middles, highs = zip(*drawn, strict=True)
            axes.hlines(heights, lows, highs, color=colour)
            (handles[name],) = axes.plot(middles, heights, "o", color=colour, markersize=3.5)
    return handles


def _interval(rows: list[Estimate]) -> list[float]:
    if len(rows) > 1:
        return [row.value or 0 for row in rows[2:]]
    value, mcse = rows[0].value or 0, rows[0].mcse or 0
    return [max(value - 2 * mcse, 0), value, min(value + 2 * mcse, 1)]


def _chosen(result: Validation, most: int, fill: int) -> list[str]:
    """What was asked about, or a game's own quantities; then the worst, up to `fill` in all."""
    leading = result.asked or ([LOSS, BEST] if result.about.actions else [])
    known = {x: None for scalars in result.groups.values() for x in scalars}
    each = max(most // max(len(leading), 1), 1)
    chosen = [x for name in leading for x in _worst(result, result.groups.get(name, [name]), each)]
    chosen = [x for x in dict.fromkeys(chosen) if x in known][:most]
    return chosen + _worst(result, [x for x in known if x not in chosen], fill - len(chosen))


def _worst(result: Validation, scalars: list[str], count: int) -> list[str]:
    """The `count` scalars with the clearest errors, in their own order."""
    clearest = dict.fromkeys(scalars, 0.0)
    for row in result.estimates:
        if row.quantity in clearest and row.error and row.error_mcse:
            clearest[row.quantity] = max(clearest[row.quantity], abs(row.error) / row.error_mcse)
    kept = set(sorted(scalars, key=lambda name: -clearest[name])[: max(count, 0)])
    return [name for name in scalars if name in kept]


def _grouped(result: Validation, scalars: list[str], samplers: Collection[str]) -> Rows:
    found: Rows = {scalar: {} for scalar in scalars}
    for (scalar, name), rows in groupby(result.estimates, lambda x: (x.quantity, x.sampler)):
        if scalar in found and (name in samplers or name == result.reference_name):
            found[scalar][name] = list(rows)
    return found


def _wide_table(shown: Rows) -> Table | None:
    """A column for each statistic. An event's probability stands under the mean."""
    lines, header = [], ["quantity", "draws", *_HEADERS.values()]
    for scalar, by_sampler in shown.items():
        true = next(iter(by_sampler.values()))
        block = [line for rows in by_sampler.values() for line in _lines(rows, _decimals(true))]
        name = scalar if len(true) > 1 else f"P({scalar})"
        lines += [["" if k else name, *line] for k, line in enumerate(block)]
    padded = [line + [""] * (len(header) - len(line)) for line in lines]
    return Table(header, padded, names=2) if lines else None


def _lines(rows: list[Estimate], digits: int) -> Iterator[list[str]]:
    """One sampler's values of one scalar, and then its errors and its corrected values."""
    yield [rows[0].sampler, *(_shown(row.value, None, digits) for row in rows)]
    if any(row.error is not None for row in rows):
        yield ["(error)", *(_shown(row.error, row.error_mcse, digits, "+") for row in rows)]
    if any(row.corrected is not None for row in rows):
        yield ["(corrected)", *(_shown(row.corrected, row.corrected_mcse, digits) for row in rows)]


def _decimals(true: list[Estimate]) -> int:
    """Enough to show a hundredth of the posterior sd, given the reference's rows of a scalar."""
    if len(true) == 1:
        rare = min(true[0].value or 0, 1 - (true[0].value or 0))
        return 4 if rare < 0.01 else 3
    return 2 - math.floor(math.log10(true[1].value)) if true[1].value else 3


def _shown(value: float | None, mcse: float | None, digits: int, sign: str = "") -> str:
    if value is None:
        return NOTHING
    if not -6 < digits < 9:
        return f"{value:{sign}.4g}" + ("" if mcse is None else f" ± {mcse:.1g}")
    form = f",.{max(digits, 0)}f"
    if mcse is None:
        return f"{value:{sign}z{form}}"
    # An error is rounded up, so that none is shown as 0.
    return f"{value:{sign}z{form}} ± {math.ceil(mcse * 10**digits) / 10**digits:{form}}"
