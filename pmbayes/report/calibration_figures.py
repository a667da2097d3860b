"""The rank ECDFs of a calibration."""

from matplotlib.figure import Figure

from pmbayes.diagnostics.calibration import Calibrated
from pmbayes.diagnostics.pictures import GRID
from pmbayes.report import style


def draw(samplers: dict[str, Calibrated], outcomes: int) -> dict[str, Figure]:
    """One figure a sampler, with one panel a design."""
    groups = {
        "p": slice(outcomes),
        "expected losses": slice(outcomes, -1),
        "log-likelihood": slice(-1, None),
    }
    figures = {}
    for name, found in samplers.items():
        if found.band is None:
            continue
        figure, panels = style.grid(len(found.ecdf), 4, 2.2, sharey=True)
        handles = {}
        for axes, (design, lines) in zip(panels, found.ecdf.items(), strict=True):
            axes.fill_between(
                GRID, -found.band, found.band, color=style.GREY, alpha=0.6, linewidth=0
            )
            for group, tone in style.colours(groups).items():
                handles[group] = axes.plot(GRID, lines[groups[group]].T, color=tone, linewidth=0.9)[
                    0
                ]
            axes.set(title=design, xlabel="rank")
        panels[0].set_ylabel("ECDF difference")
        style.legend(figure, handles)
        figures[f"ranks {name}"] = figure
    return figures
