"""The effective sample size of many series at once.

It is ArviZ's estimator for a mean (Vehtari et al. 2021), which the tests hold it to. A verdict
needs it for hundreds of series, and ArviZ takes them one at a time.
"""

import numpy as np
from scipy import fft, stats

from pmbayes.arrays import Floats

_SUSPICION = 0.05  # the chance that sound chains have their ESS cut, which costs only some power
_DOUBT = 0.2  # the chance that the cut is too small


def effective_size(series: Floats) -> Floats:
    """The ESS of each (..., chain, draw) series: at most its length, and NaN if constant."""
    half = series.shape[-1] // 2
    split = np.concatenate([series[..., :half], series[..., -half:]], axis=-2)
    means = split.mean(axis=-1, keepdims=True)
    length = fft.next_fast_len(2 * half, real=True)
    spectrum = fft.rfft(split - means, length)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=-2)
    covariance = fft.irfft(power, length)[..., : half - half % 2] / half
    within = covariance[..., :1] * half / (half - 1)
    with np.errstate(invalid="ignore", divide="ignore"):
        correlation = 1 - (within - covariance) / (covariance[..., :1] + means.var(axis=-2, ddof=1))
    correlation[..., 0] = 1
    pairs = correlation[..., ::2] + correlation[..., 1::2]
    # Geyer's initial monotone sequence.
    time = 2 * np.maximum(np.minimum.accumulate(pairs, axis=-1), 0).sum(axis=-1) - 1
    return split.shape[-2] * half / np.maximum(time, 1)


def scatter(series: Floats, ess: Floats) -> tuple[float, float]:
    """How the means of whole chains scatter, as a multiple of the variance that `ess` predicts.

    It is pooled over the related (series, chain, draw) of one quantity, and comes with
    Satterthwaite's degrees of freedom. Both are NaN if there is nothing to compare.
    """
    chains, series, ess = series.shape[1], series[ess > 0], ess[ess > 0]
    if chains == 1 or not len(series):
        return np.nan, np.nan
    flat = series.reshape(len(series), -1)
    ratios = series.mean(axis=2).var(axis=1, ddof=1) / chains * ess / flat.var(axis=1)
    return float(ratios.mean()), (chains - 1) * len(flat) ** 2 / (np.corrcoef(flat) ** 2).sum()


def run_error(ratios: Floats, freedoms: Floats) -> float:
    """The factor by which an ESS is too high, given the `scatter` of each quantity.

    An error that all draws of one run share, as moved particles do, leaves no autocorrelation.
    If the scatter shows one, the factor is an upper confidence bound on the worst ratio.
    """
    shown = stats.chi2.sf(ratios * freedoms, freedoms) < _SUSPICION / len(ratios)
    bounds = ratios * freedoms / stats.chi2.ppf(_DOUBT, freedoms)
    return float(bounds[shown].max(initial=1.0))


def distinct_size(p: Floats) -> float:
    """Kish's effective size when equal draws count as one heavy draw.

    It bounds the ESS where autocorrelation sees nothing: resampled particles, or copied chains.
    """
    repeats = np.unique(identities(p), return_counts=True)[1]
    return float(repeats.sum() ** 2 / (repeats**2).sum())


def identities(p: Floats) -> Floats:
    """One number a draw, which two draws share only if they are equal."""
    return (p * np.sqrt(np.arange(2.0, p.shape[-1] + 2))).sum(axis=-1)
