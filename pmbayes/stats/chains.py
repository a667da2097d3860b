"""Chains that are not what they seem: copies, turned axes, several in one, or barely moving."""

import numpy as np
from scipy import fft

from pmbayes.base.arrays import Floats, Ints
from pmbayes.stats import mixing

LEAST_LENGTH = 20  # draws a chain, below which nothing is estimated
_USUAL = 4  # chains: so few are never taken for steps
_MANY = 16  # chains, which may be joined end to end if they are too short
_COLUMNS, _COMPARED = 8, 256  # the columns that are looked at, and the chains
_BEYOND_CHANCE = 7  # standard errors, since thousands of lags or pairs are searched
_SPARSE = 0.9  # the share of one value, from which on a few coincidences look like a pattern
_RISE = 0.08  # of an autocorrelation at one lag, that matters
_ECHO = 0.25  # of the rise at lag 2, that recurs at lag 3 if lag 1 is antithetic by under 0.75
_TIMES = 10  # autocorrelation times, that a chain needs to forget its start
_SORTED = 5  # times its random walk's reach; a Brownian path's range passes 4 once in 4,000


def separate_chains(p: Floats) -> tuple[Floats, str]:
    """The independent chains in draws (chain, draw, column), and what was amiss, if anything."""
    varying = np.flatnonzero(np.ptp(p, axis=(0, 1)) > 0)
    some = p[..., varying[:: 1 + len(varying) // _COLUMNS]]
    if not some.size:
        return p, ""
    ranks = mixing.ranks(some.reshape(-1, some.shape[-1]).T).T.reshape(some.shape)
    ranks = ranks[..., (ranks == np.median(ranks, axis=(0, 1))).mean(axis=(0, 1)) < _SPARSE]
    if ranks.size and _turned(ranks):
        return p.swapaxes(0, 1), (
            "Each chain repeats the one before it, as if they shared a seed, or the axes were "
            "(draw, chain) as emcee's are. Give each chain its own seed, and the axes in the order "
            "(chain, draw, variable)."
        )
    if copies := _twins(some[:_COMPARED]):
        first, second = (k + 1 for k in copies[0])
        return np.delete(p, [later for _, later in copies], axis=0), (
            f"Chains {first} and {second} move together, as if they shared a seed, so they are no "
            "check on each other. Give each chain its own seed."
        )
    if p.shape[1] < LEAST_LENGTH or not (lag := _period(ranks)):
        return p, ""
    length = p.shape[1] // lag
    apart = p[:, : lag * length].reshape(len(p), length, lag, -1).swapaxes(1, 2)
    return apart.reshape(-1, length, p.shape[-1]), (
        f"Draws that are {lag:,} rows apart depend on each other more than nearer ones, as if "
        f"{lag:,} chains took turns by row. Say which chain each draw is from: in a table, with a "
        'column "chain".'
    )


def joined(p: Floats) -> Floats:
    """Many chains that are too short as a few long ones, in which each shows as autocorrelation."""
    if p.shape[1] >= LEAST_LENGTH or len(p) < _MANY:
        return p
    groups = max(count for count in (4, 3, 2, 1) if len(p) % count == 0)
    return p.reshape(groups, -1, p.shape[-1])


def slowest(p: Floats) -> int | None:
    """A column in which the chains are too short for their pace to have forgotten their starts.

    With autocorrelation time τ, a squared step is about 4/τ of the variance within a chain.
    Independent draws have 2, and are never slow.
    """
    if p.shape[1] < 2:
        return None
    near = p.clip(*np.quantile(p[:, :: 1 + p.shape[1] // 500], [0.001, 0.999], axis=(0, 1)))
    with np.errstate(all="ignore"):
        steps = (np.diff(near, axis=1) ** 2).mean(axis=(0, 1)) / near.var(axis=1, ddof=1).mean(
            axis=0
        )
    steps = np.where(np.ptp(near, axis=1).any(axis=0), steps, np.inf)
    return int(steps.argmin()) if steps.min() < min(4 * _TIMES / p.shape[1], 1.2) else None


def resampled(weights: Floats, rng: np.random.Generator, count: int = 0) -> Ints:
    """Systematic resampling. It keeps the order, so the ESS still sees any autocorrelation.

    Rows whose weights rise or fall steadily, as a nested sampler's do, are no chain: those are
    shuffled.
    """
    count, total = count or len(weights), np.cumsum(weights)
    rows = np.searchsorted(total / total[-1], (rng.random() + np.arange(count)) / count, "right")
    ranks = mixing.ranks(weights)
    walked = np.linalg.norm(np.diff(ranks))
    return rng.permutation(rows) if np.ptp(ranks) > _SORTED * walked else rows


def kish(weights: Floats) -> float:
    """Kish's ESS of importance weights, summed over any chains."""
    return float((weights.sum(axis=-1) ** 2 / (weights**2).sum(axis=-1)).sum())


def _turned(ranks: Floats) -> bool:
    """Whether a draw is much more like the same draw of the next chain than like its own next."""
    if len(ranks) <= _USUAL or ranks.shape[1] < 2:
        return False
    variances = ranks.var(axis=(0, 1))
    across, along = (
        1 - (np.diff(ranks, axis=k) ** 2).mean(axis=(0, 1)) / 2 / variances for k in (0, 1)
    )
    clear = max(_RISE, _BEYOND_CHANCE / ranks[..., 0].size ** 0.5)
    return bool((across - along.clip(0) > clear).any())


def _twins(p: Floats) -> list[tuple[int, int]]:
    """The pairs of chains whose steps go up and down together, far beyond chance."""
    together = np.zeros((len(p), len(p)), dtype=bool)
    for column in np.moveaxis(p, -1, 0) if p.shape[1] >= LEAST_LENGTH else ():
        steps = np.sign(np.diff(column))
        agreed, both = np.abs(steps @ steps.T), np.abs(steps) @ np.abs(steps).T
        power = np.abs(fft.fft(steps)) ** 2 / steps.shape[1]  # steps with a rhythm agree by chance
        by_chance = np.maximum(8 * np.sqrt(both), 5 * np.sqrt(power @ power.T))  # standard errors
        together |= agreed > np.maximum(0.1 * both, by_chance)
    return [(int(a), int(b)) for a, b in np.argwhere(np.triu(together, 1))]


def _period(ranks: Floats) -> int:
    """A lag at which the autocorrelation is clearly more than any shorter one explains, or 0.

    A negative one explains as much as a positive one, since NUTS is often antithetic. If it also
    sticks at times, the two cancel at lag 1. Unlike with two chains, lag 3 then rises too.
    """
    length, series = ranks.shape[1], np.moveaxis(ranks, -1, 0)
    for values in series - series.mean(axis=2, keepdims=True):
        spectrum = fft.rfft(values, fft.next_fast_len(2 * length, real=True))
        covariance = fft.irfft((np.abs(spectrum) ** 2).sum(axis=0))[: length // 2 + 1]
        if not covariance[0] > 0:
            continue
        correlation = covariance[1:] / covariance[0]
        rise = correlation[1:] - np.maximum.accumulate(np.abs(correlation))[:-1]
        if correlation[2] - correlation[0] > _ECHO * rise[0]:
            rise[0] = 0
        if rise.max() > max(_RISE, _BEYOND_CHANCE / np.sqrt(values.size)):
            return int(rise.argmax()) + 2
    return 0
