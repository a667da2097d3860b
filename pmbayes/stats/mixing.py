"""R-hat and ESS as ArviZ defines them (Vehtari et al. 2021), for many series at once.

Each of them takes an array (..., chain, draw), and gives one number for each series.
"""

from functools import lru_cache

import numpy as np
from scipy import fft
from scipy.special import ndtri

from pmbayes.base.arrays import Floats, Ints

LEAST_DRAWS = 4  # in each chain; with fewer, ArviZ answers NaN
TAILS = (0.05, 0.95)
_FIRST_LAGS = 25  # they suffice for chains that mix well, and take a third of the time of an FFT


def split_chains(series: np.ndarray) -> np.ndarray:
    """Split each chain in two, so that a drift shows as a difference between chains."""
    half = series.shape[-1] // 2
    return np.concatenate([series[..., :half], series[..., -half:]], axis=-2)


def rank_normalised(series: Floats) -> Floats:
    """The normal score of each draw's rank among all chains."""
    flat = series.reshape(*series.shape[:-2], -1)
    return _score_table(flat.shape[-1])[_doubled_ranks(flat)].reshape(series.shape)


def ranks(values: Floats) -> Floats:
    """Ranks from 1 along the last axis, as from SciPy's `rankdata`, which takes 0.3 s to import."""
    return _doubled_ranks(values) / 2 + 1


def _doubled_ranks(values: Floats) -> Ints:
    """Twice each value's rank, counted from 0. Ties share their mean rank, which is then whole."""
    order, size = np.argsort(values), values.shape[-1]
    ordered, positions = np.take_along_axis(values, order, axis=-1), np.arange(size)
    rises, doubled = ordered[..., 1:] != ordered[..., :-1], 2 * positions
    if not rises.all():
        edge = np.ones((*values.shape[:-1], 1), dtype=bool)
        firsts = np.where(np.concatenate([edge, rises], axis=-1), positions, 0)
        lasts = np.where(np.concatenate([rises, edge], axis=-1), positions, size)
        doubled = np.maximum.accumulate(firsts, axis=-1)
        doubled += np.minimum.accumulate(lasts[..., ::-1], axis=-1)[..., ::-1]
    unsorted = np.empty_like(order)
    np.put_along_axis(unsorted, order, doubled, axis=-1)
    return unsorted


def folded(series: Floats) -> Floats:
    """Distances from the median, in which chains of unequal spread have unequal means."""
    return np.abs(series - np.median(series, axis=(-2, -1), keepdims=True))


def rhat(series: Floats, bulk: Floats | None = None) -> Floats:
    """The larger of the bulk's and the tails' split R-hat. `bulk` is split and rank normalised."""
    if series.shape[-2] < 2 or series.shape[-1] < LEAST_DRAWS:
        return np.full(series.shape[:-2], np.nan)
    split = split_chains(series)
    of_bulk = _plain_rhat(rank_normalised(split) if bulk is None else bulk)
    return np.fmax(of_bulk, _plain_rhat(rank_normalised(folded(split))))


def tail_ess(series: Floats) -> Floats:
    """The smaller ESS of the 5% and 95% quantiles."""
    cuts = np.quantile(series, TAILS, axis=(-2, -1), keepdims=True)
    return ess(split_chains(series <= cuts).astype(float)).min(axis=0)


def ess(split: Floats) -> Floats:
    """The ESS of the mean of chains that are already split, by Geyer's monotone sequence."""
    chains, length = split.shape[-2:]
    if 2 * length < LEAST_DRAWS:
        return np.full(split.shape[:-2], np.nan)
    for lags in (_FIRST_LAGS, length) if length > 10 * _FIRST_LAGS else (length,):
        correlation, count = _autocorrelation(split, lags), max((lags - 1) // 2, 1)
        even = correlation[..., : 2 * count : 2]
        pairs = even + correlation[..., 1 : 2 * count : 2]
        counted = np.logical_and.accumulate(pairs[..., :-1] > 0, axis=-1)
        if not counted[..., -1:].any():  # every sequence has ended
            break
    time = 2 * (np.minimum.accumulate(pairs[..., :-1], axis=-1) * counted).sum(axis=-1) - 1
    # The even lag that follows steadies the estimate for antithetic chains.
    stop = counted.sum(axis=-1, keepdims=True)
    time += np.take_along_axis(np.where(pairs >= 0, even, even.clip(0)), stop, axis=-1)[..., 0]
    size = chains * length
    is_constant = np.ptp(split, axis=(-2, -1)) < np.finfo(float).resolution
    return np.where(is_constant, size, size / np.maximum(time, 1 / np.log10(size)))


def energy_fraction(energy: Floats) -> Floats:
    """E-FMI of each chain (Betancourt 2016)."""
    with np.errstate(all="ignore"):
        return np.square(np.diff(energy)).mean(axis=-1) / energy.var(axis=-1, ddof=1)


def _autocorrelation(split: Floats, lags: int) -> Floats:
    """The first autocorrelations. Variance between chains counts as correlation that lasts."""
    length, means = split.shape[-1], split.mean(axis=-1, keepdims=True)
    centred = split - means
    if lags == _FIRST_LAGS < length:
        sums = [np.vecdot(centred[..., k:], centred[..., : length - k]) for k in range(lags)]
        covariance = np.stack(sums, axis=-1).mean(axis=-2) / length
    else:
        padded = fft.next_fast_len(2 * length, real=True)
        spectrum = fft.rfft(centred, padded)
        power = (spectrum.real**2 + spectrum.imag**2).mean(axis=-2)
        covariance = fft.irfft(power, padded)[..., :length] / length
    within = covariance[..., :1] * length / (length - 1)
    with np.errstate(all="ignore"):
        correlation = 1 - (within - covariance) / (covariance[..., :1] + means.var(axis=-2, ddof=1))
    correlation[..., 0] = 1
    return correlation


def _plain_rhat(split: Floats) -> Floats:
    between = split.mean(axis=-1).var(axis=-1, ddof=1)
    within = split.var(axis=-1, ddof=1).mean(axis=-1)
    with np.errstate(all="ignore"):
        return np.sqrt(between / within + 1 - 1 / split.shape[-1])


@lru_cache(maxsize=4)
def _score_table(size: int) -> Floats:
    """Blom's normal score for each whole and half rank, indexed by `_doubled_ranks`."""
    return ndtri((1 + np.arange(2 * size - 1) / 2 - 3 / 8) / (size + 1 / 4))
