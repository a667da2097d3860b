"""The numbers behind the figures of a validation, so that figures compute nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from pmbayes.base.arrays import Floats, evenly
from pmbayes.stats import mixing

PANELS = 11  # quantities shown; with more, those that differ most
GRID = np.linspace(0, 1, 51)
REFERENCE = ""  # the reference's key among the samplers' names, none of which is empty
_CHAINS = 8  # the most chains whose traces are shown

Series = dict[str, Floats]  # one quantity's (chain, draw) values, for each side that has it


@dataclass(frozen=True, eq=False)
class Panel:
    """One quantity. `ecdf` holds each sampler's ECDF less the reference's, and its band."""

    name: str
    edges: Floats
    density: dict[str, Floats]
    ecdf: dict[str, tuple[Floats, Floats, Floats]]  # the reference's ECDF, the gap, the band


@dataclass(frozen=True, eq=False)
class TracePlot:
    """One quantity's thinned chains, and each chain's ranks as a ratio to the even share."""

    name: str
    draws: Floats
    values: Floats
    ranks: Floats


@dataclass(frozen=True, eq=False)
class Pictures:
    """Panels, points for a pair plot, and each side's traces."""

    panels: list[Panel]
    points: dict[str, dict[str, Floats]]  # by side, then by quantity
    traces: dict[str, list[TracePlot]]


@lru_cache
def band_height(panels: int) -> float:
    """The z within which a correct ECDF stays on all of `GRID` in all panels, 95% of the time.

    A scaled ECDF tends to a Brownian bridge, whose largest standardised value is simulated
    (after Säilynoja, Bürkner and Vehtari 2022). Panels are joined by Bonferroni's bound.
    """
    rng, largest = np.random.default_rng(0), []
    for _ in range(20):  # in parts, to hold little memory
        steps = rng.standard_normal((2_000, len(GRID) - 1))
        bridge = np.cumsum(steps - steps.mean(axis=1, keepdims=True), axis=1)[:, :-1]
        scaled = np.abs(bridge) / np.sqrt((len(GRID) - 1) * GRID * (1 - GRID))[1:-1]
        largest.append(scaled.max(axis=1))
    return float(np.quantile(largest, 1 - 0.05 / panels))


def band(size: float, panels: int, at: Floats = GRID) -> Floats:
    """The half-width of the simultaneous 95% band for `size` independent draws."""
    return band_height(panels) * np.sqrt(at * (1 - at) / size) + 0.5 / size


def draw(quantities: dict[str, Series], paired: Sequence[str], ess: dict[str, float]) -> Pictures:
    """All that the figures show. `paired` names the quantities to plot in pairs and to trace."""
    points, traces = {}, {}
    for side in ess:
        shown = [(name, quantities[name][side]) for name in paired if side in quantities[name]]
        points[side] = {name: evenly(series.ravel(), 1200) for name, series in shown[:4]}
        traces[side] = [trace(*named) for named in shown[: 6 if side == REFERENCE else 2]]
    panels = [_panel(name, sides, ess, len(quantities)) for name, sides in quantities.items()]
    return Pictures(panels, points, traces)


def _panel(name: str, sides: Series, ess: dict[str, float], panels: int) -> Panel:
    ends = np.array([np.quantile(values, [0.002, 0.998]) for values in sides.values()])
    true = np.sort(sides[REFERENCE], axis=None)
    low, high = np.quantile(true, [0.1, 0.9])
    margin = 4 * ((high - low) or np.ptp(ends[0]))  # so that no wild tail squashes the posterior
    span = max(ends.min(), low - margin), min(ends.max(), high + margin)
    if (true == np.rint(true)).all():
        width = 1 + (span[1] - span[0]) // 50
        edges = np.arange(np.floor(span[0]) - 0.5, span[1] + width + 0.5, width)
    else:
        edges = np.histogram_bin_edges([], 50, span)
    density = {
        key: np.histogram(values, edges)[0] / values.size / np.diff(edges)
        for key, values in sides.items()
    }
    cuts = np.concatenate([[-np.inf], np.quantile(true, GRID[1:-1], method="lower"), [np.inf]])
    below = {
        key: np.searchsorted(np.sort(values, axis=None), cuts, side="right") / values.size
        for key, values in sides.items()
    }
    at = below.pop(REFERENCE)
    ecdf = {
        key: (at, shares - at, band(1 / (1 / ess[key] + 1 / ess[REFERENCE]), panels, at))
        for key, shares in below.items()
    }
    return Panel(name, edges, density, ecdf)


def trace(name: str, chains: Floats) -> TracePlot:
    """The traces and rank histograms of the first few chains of a (chain, draw) series."""
    chains, stride = chains[:_CHAINS], max(1, chains.shape[1] // 400)
    ranks = mixing.ranks(chains.ravel()).reshape(chains.shape) / chains.size
    shares = np.array([np.histogram(chain, 20, (0, 1), density=True)[0] for chain in ranks])
    return TracePlot(name, np.arange(0.0, chains.shape[1], stride), chains[:, ::stride], shares)
