"""The report on a calibration."""

from matplotlib.figure import Figure

from pmbayes.report import style
from pmbayes.report.layout import Card, Document, Section, Table
from pmbayes.stats.pictures import GRID
from pmbayes.workflows.calibrate import Calibration


def document(result: Calibration) -> Document:
    """Verdicts, then each sampler's rank ECDFs."""
    samplers = result.samplers
    caption = (
        "The ECDF of each quantity's ranks minus the uniform CDF, with an approximate 95% band "
        "for all lines at once. The truth is ranked among the "
        'sampler\'s draws; under "draws played", the draw that the loop played is ranked among '
        "exact draws."
    )
    return Document(
        f"Calibration: {result.about.game}",
        result.about.line(f"{result.simulations:,} simulations"),
        cards=[Card(name, x.verdict, [x.reason]) for name, x in samplers.items()],
        brief=Table(["sampler", "verdict"], [[name, x.verdict] for name, x in samplers.items()], 2),
        sections=[
            Section(f"Ranks: {name}", caption, f"ranks {name}")
            for name, x in samplers.items()
            if x.designs
        ],
    )


def figures(result: Calibration) -> dict[str, Figure]:
    """One figure a sampler, with one panel a design."""
    last_derived = max(result.variables, len(result.quantities) - 1)
    groups = {
        "p" if result.about.outcomes else "variables": slice(result.variables),
        "expected losses": slice(result.variables, -1),
        result.quantities[-1].removeprefix("the "): slice(last_derived, None),
    }
    groups = {group: rows for group, rows in groups.items() if result.quantities[rows]}
    drawn = {}
    for name, found in result.samplers.items():
        if found.band is None:
            continue
        band, count = found.band, len(found.ecdf)
        figure, panels = style.grid(count, 4, 2.2, min(style.WIDTH, 4.4 * count), sharey=True)
        handles = {}
        for axes, (design, lines) in zip(panels, found.ecdf.items(), strict=True):
            axes.fill_between(GRID, -band, band, color=style.GREY, alpha=0.6, linewidth=0)
            for group, colour in style.colours(groups).items():
                shown = lines[groups[group]][:200]
                handles[group] = axes.plot(GRID, shown.T, color=colour, linewidth=0.9)[0]
            axes.set(title=design, xlabel="rank")
        panels[0].set_ylabel("ECDF difference")
        style.legend(figure, handles)
        drawn[f"ranks {name}"] = figure
    return drawn
