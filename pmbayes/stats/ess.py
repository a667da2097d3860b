"""The effective sample size (ESS): ArviZ's, and three corrections for what it cannot see."""

import math

import numpy as np
from scipy.special import chdtrc, chdtri

from pmbayes.base.arrays import Floats, Ints
from pmbayes.stats import mixing

_BATCHES = 32  # in all chains together
_AT_ONCE = 1_000_000  # values that are hashed
_FALSE_CUT = 0.05  # the chance that sound chains have their ESS cut, which costs only some power
_SHORT_CUT = 0.2  # the chance that a cut is too small


def effective_size(series: Floats) -> float:
    """The ESS for the mean of a (chain, draw) series: at most its length, and NaN if constant.

    ArviZ stops at the first small autocorrelation. Batch means also see those at longer lags.
    """
    centre, sd = series.mean(), series.std()
    if not sd > 1e-13 * abs(centre):
        return math.nan
    z = (series - centre) / sd
    return batch_checked(z, 1.0, min(float(mixing.ess(mixing.split_chains(z))), series.size))


def batch_checked(series: np.ndarray, variance: float, ess: float) -> float:
    """`ess`, or the smaller one that the batch means of a (chain, draw) series clearly show."""
    means = batches(series).mean(axis=1)
    return float(batch_limited(ess, means.var(ddof=1) / len(means) / variance, len(means)))


def batches(series: np.ndarray) -> np.ndarray:
    """A (chain, draw) series as about `_BATCHES` equal stretches, one a row."""
    count = min(max(_BATCHES // len(series), 1), series.shape[1])
    length = series.shape[1] // count
    return series[:, : count * length].reshape(-1, length)


def batch_limited(ess: float, relative_variance: Floats | float, count: int) -> Floats:
    """`ess`, or 1 / `relative_variance` if that estimate from `count` batches is clearly less."""
    clear = ess * relative_variance * (count - 1) > chdtri(count - 1, _FALSE_CUT / 5)
    return np.where(clear, 1 / np.maximum(relative_variance, 1e-300), ess)


def between_chains(series: Floats, ess: Floats) -> tuple[float, float]:
    """The variance of the chains' means, as a multiple of the variance that `ess` predicts.

    It is pooled over the related (series, chain, draw) of one quantity, and comes with
    Satterthwaite's degrees of freedom. Both are NaN if there is nothing to compare.
    """
    chains, flat = series.shape[1], series.reshape(len(series), -1)
    flat = flat - flat.mean(axis=1, keepdims=True)
    products = flat @ flat.T / flat.shape[1]
    variances = np.diag(products)
    used = (variances > 0) & (ess > 0)
    if chains == 1 or not used.any():
        return math.nan, math.nan
    ratios = series.mean(axis=2).var(axis=1, ddof=1)[used] / chains * ess[used] / variances[used]
    overlap = products[used][:, used] ** 2 / np.outer(variances[used], variances[used])
    return float(ratios.mean()), (chains - 1) * len(ratios) ** 2 / overlap.sum()


def estimate_design_effect(ratios: Floats, freedoms: Floats) -> float:
    """The factor by which the ESS is too high, given `between_chains` of each quantity.

    An error that all draws of one run share, as moved particles do, leaves no autocorrelation.
    If the ratios show one, the factor is an upper confidence bound on the worst of them.
    """
    shown = chdtrc(freedoms, ratios * freedoms) < _FALSE_CUT / len(ratios)
    bounds = ratios * freedoms / chdtri(freedoms, 1 - _SHORT_CUT)
    return float(bounds[shown].max(initial=1.0))


def distinct_size(p: Floats) -> float:
    """Kish's effective size when equal draws count as one heavy draw.

    It bounds the ESS where autocorrelation sees nothing: resampled particles, or copied chains.
    """
    repeats = np.unique(draw_hashes(p), return_counts=True)[1]
    return float(repeats.sum() ** 2 / (repeats**2).sum())


def draw_hashes(p: Floats) -> Ints:
    """A hash of each draw along the last axis."""
    rows, hashes = p.reshape(-1, p.shape[-1]), []
    factors = np.random.default_rng(0).integers(2**62, size=p.shape[-1]) | 1
    for some in np.array_split(rows, 1 + rows.size // _AT_ONCE):
        bits = np.ascontiguousarray(some, dtype=float).view(np.int64)
        hashes.append((bits ^ (bits >> 32)) @ factors)
    return np.concatenate(hashes).reshape(p.shape[:-1])
