"""The numbers behind the figures of a validation, so that figures compute nothing."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import stats

from pmbayes.arrays import Floats
from pmbayes.diagnostics import quantities
from pmbayes.diagnostics.ess import distinct_size, effective_size
from pmbayes.targets import AnyPosterior

PANELS = 11  # outcomes shown; with more, those that differ most
GRID = np.linspace(0, 1, 51)
REFERENCE = ""  # the reference's key among the samplers' names, none of which is empty


@dataclass(frozen=True, eq=False)
class Panel:
    """One quantity. `ecdf` holds each sampler's ECDF less the reference's, and its band."""

    name: str
    edges: Floats
    density: dict[str, Floats]
    ecdf: dict[str, tuple[Floats, Floats]]


@dataclass(frozen=True, eq=False)
class Pictures:
    """Panels, points for a pair plot, and the reference's traces and rank histograms."""

    panels: list[Panel]
    pair_names: list[str]
    points: dict[str, Floats]
    trace_names: list[str]
    trace_draws: Floats
    traces: Floats  # (outcome, chain, thinned draw)
    ranks: Floats  # (outcome, chain, bin), as a ratio to the even share


@lru_cache
def band_height(panels: int) -> float:
    """The z within which a correct ECDF stays on all of `GRID` in all panels, 95% of the time.

    A scaled ECDF tends to a Brownian bridge, whose largest standardised value is simulated
    (after Säilynoja, Bürkner and Vehtari 2022). Panels are joined by Bonferroni's bound.
    """
    steps = np.random.default_rng(0).standard_normal((40_000, len(GRID) - 1))
    bridge = np.cumsum(steps - steps.mean(axis=1, keepdims=True), axis=1)[:, :-1]
    scaled = np.abs(bridge) / np.sqrt((len(GRID) - 1) * GRID * (1 - GRID))[1:-1]
    return float(np.quantile(scaled.max(axis=1), 1 - 0.05 / panels))


def band(size: float, panels: int) -> Floats:
    """The half-width on `GRID` of the simultaneous 95% band for `size` independent draws."""
    return band_height(panels) * np.sqrt(GRID * (1 - GRID) / size) + 0.5 / size


def draw(posterior: AnyPosterior, reference: Floats, samplers: dict[str, Floats]) -> Pictures:
    """All that the figures show of a reference and the samplers' draws."""
    sides = {REFERENCE: reference, **samplers}
    mean, sd = reference.mean(axis=(0, 1)), reference.std(axis=(0, 1)) + 1e-300
    oddness = sum(
        np.abs(p.mean(axis=(0, 1)) - mean) / sd + np.abs(p.std(axis=(0, 1)) / sd - 1)
        for p in sides.values()
    )
    oddest = np.argsort(-np.asarray(oddness), kind="stable")
    names = quantities.names(posterior.game)
    series = {
        names[j]: {key: p[..., j] for key, p in sides.items()} for j in sorted(oddest[:PANELS])
    }
    fit = {key: posterior.log_likelihood(p) for key, p in sides.items()}
    if fit[REFERENCE].std() > quantities.rounding(posterior)[-1]:
        series["log-likelihood"] = fit
    most = {key: distinct_size(p) for key, p in sides.items()}
    pair, traced = sorted(oddest[:4]), sorted(oddest[:6])
    stride = max(1, reference.shape[1] // 400)
    return Pictures(
        panels=[_panel(name, values, most, len(series)) for name, values in series.items()],
        pair_names=[names[j] for j in pair],
        points={key: _some(p, 1200)[:, pair] for key, p in sides.items()},
        trace_names=[names[j] for j in traced],
        trace_draws=np.arange(0.0, reference.shape[1], stride),
        traces=np.moveaxis(reference[:, ::stride, traced], -1, 0),
        ranks=np.array([_rank_histogram(reference[..., j]) for j in traced]),
    )


def _panel(name: str, sides: dict[str, Floats], most: dict[str, float], panels: int) -> Panel:
    ends = np.array([np.quantile(values, [0.002, 0.998]) for values in sides.values()])
    reach = 2 * np.ptp(ends[0])  # so that one wild sampler does not squash the posterior
    span = max(ends.min(), ends[0, 0] - reach), min(ends.max(), ends[0, 1] + reach)
    edges = np.histogram_bin_edges([], 50, span)
    density = {
        key: np.histogram(values, edges)[0] / values.size / np.diff(edges)
        for key, values in sides.items()
    }
    thinned = {
        key: np.sort(_some(values, int(np.fmin(effective_size(values), most[key]))))
        for key, values in sides.items()
    }
    true = thinned.pop(REFERENCE)
    cuts = np.concatenate([[-np.inf], np.quantile(true, GRID[1:-1]), [np.inf]])
    ecdf = {
        key: (
            np.searchsorted(values, cuts, side="right") / len(values) - GRID,
            band(1 / (1 / len(values) + 1 / len(true)), panels),
        )
        for key, values in thinned.items()
    }
    return Panel(name, edges, density, ecdf)


def _some(chains: Floats, size: int) -> Floats:
    """About `size` draws, evenly spaced through all chains."""
    flat = chains.reshape(-1, *chains.shape[2:])
    return flat[np.unique(np.linspace(0, len(flat) - 1, max(size, 2)).astype(int))]


def _rank_histogram(chains: Floats) -> Floats:
    ranks = stats.rankdata(chains).reshape(chains.shape) / chains.size
    return np.array([np.histogram(chain, 20, (0, 1), density=True)[0] for chain in ranks])
