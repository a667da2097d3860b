"""Chains that are not what they seem: copied, transposed, interleaved, or barely moving."""

import numpy as np
from scipy import fft

from pmbayes.base.arrays import Floats, Ints
from pmbayes.stats import mixing

LEAST_LENGTH = 20  # from shorter chains, nothing is estimated
_USUAL = 4  # with no more chains than this, the axes are never taken to be transposed
_MANY = 16  # so many chains may be joined end to end if they are too short
_COLUMNS, _COMPARED = 8, 256  # the most columns, and the most chains, that are examined
_BEYOND_CHANCE = 7  # standard errors, since thousands of lags or pairs are searched
_SPARSE = 0.9  # if one value has this share, a few coincidences look like a pattern
_RISE = 0.08  # a smaller rise in the autocorrelation at one lag is ignored
_ECHO = 0.25  # this share of a rise at lag 2 recurs at lag 3 if lag 1 is antithetic by under 0.75
_TIMES = 10  # a chain needs this many autocorrelation times to forget its start
_SORTED = 5  # a random walk's range passes 4 times the norm of its steps only once in 4,000


def separate_chains(p: Floats) -> tuple[Floats, str]:
    """The independent chains in draws (chain, draw, column), and what was amiss, if anything."""
    varying = np.flatnonzero(np.ptp(p, axis=(0, 1)) > 0)
    some = p[..., varying[:: 1 + len(varying) // _COLUMNS]]
    if not some.size:
        return p, ""
    ranks = mixing.ranks(some.reshape(-1, some.shape[-1]).T).T.reshape(some.shape)
    ranks = ranks[..., (ranks == np.median(ranks, axis=(0, 1))).mean(axis=(0, 1)) < _SPARSE]
    if ranks.size and _is_transposed(ranks):
        return p.swapaxes(0, 1), (
            "Each chain repeats the one before it, as if they shared a seed, or the axes were "
            "(draw, chain) as emcee's are. Give each chain its own seed, and the axes in the order "
            "(chain, draw, variable)."
        )
    if p.shape[1] >= LEAST_LENGTH and (copies := _duplicated(some[:_COMPARED])):
        first, second = (k + 1 for k in copies[0])
        return np.delete(p, [later for _, later in copies], axis=0), (
            f"Chains {first} and {second} move together, as if they shared a seed, so they are no "
            "check on each other. Give each chain its own seed."
        )
    if p.shape[1] < LEAST_LENGTH or not (lag := _interleaving(ranks)):
        return p, ""
    length = p.shape[1] // lag
    apart = p[:, : lag * length].reshape(len(p), length, lag, -1).swapaxes(1, 2)
    return apart.reshape(-1, length, p.shape[-1]), (
        f"Draws that are {lag:,} rows apart depend on each other more than nearer ones, as if "
        f"{lag:,} chains took turns by row. Say which chain each draw is from: in a table, with a "
        'column "chain".'
    )


def joined(p: Floats) -> Floats:
    """Join many short chains into a few long ones. Their differences become autocorrelation."""
    if p.shape[1] >= LEAST_LENGTH or len(p) < _MANY:
        return p
    groups = max(count for count in (4, 3, 2, 1) if len(p) % count == 0)
    return p.reshape(groups, len(p) // groups * p.shape[1], p.shape[-1])


def slowest(p: Floats) -> int | None:
    """The column in which the chains mix too slowly to have forgotten their starts, if any.

    With autocorrelation time τ, a squared step is about 4/τ of the variance within a chain.
    Independent draws have 2, and are never slow.
    """
    if p.shape[1] < 2:
        return None
    near = p.clip(*np.quantile(p[:, :: 1 + p.shape[1] // 500], [0.001, 0.999], axis=(0, 1)))
    with np.errstate(all="ignore"):
        within = near.var(axis=1, ddof=1).mean(axis=0)
        steps = (np.diff(near, axis=1) ** 2).mean(axis=(0, 1)) / within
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
    is_sorted = np.ptp(ranks) > _SORTED * np.linalg.norm(np.diff(ranks))
    return rng.permutation(rows) if is_sorted else rows


def kish(weights: Floats) -> float:
    """Kish's ESS of importance weights, summed over any chains."""
    return float((weights.sum(axis=-1) ** 2 / (weights**2).sum(axis=-1)).sum())


def _is_transposed(ranks: Floats) -> bool:
    """Whether a draw is much more like the same draw of the next chain than like its own next."""
    if len(ranks) <= _USUAL or ranks.shape[1] < 2:
        return False
    variances = ranks.var(axis=(0, 1))
    across, along = (
        1 - (np.diff(ranks, axis=k) ** 2).mean(axis=(0, 1)) / 2 / variances for k in (0, 1)
    )
    clear = max(_RISE, _BEYOND_CHANCE / ranks[..., 0].size ** 0.5)
    return bool((across - along.clip(0) > clear).any())


def _duplicated(p: Floats) -> list[tuple[int, int]]:
    """The pairs of chains whose steps go up and down together, far beyond chance."""
    together = np.zeros((len(p), len(p)), dtype=bool)
    for column in np.moveaxis(p, -1, 0):
        steps = np.sign(np.diff(column))
        agreed, both = np.abs(steps @ steps.T), np.abs(steps) @ np.abs(steps).T
        power = np.abs(fft.fft(steps)) ** 2 / steps.shape[1]  # steps with a rhythm agree by chance
        by_chance = np.maximum(8 * np.sqrt(both), 5 * np.sqrt(power @ power.T))  # standard errors
        together |= agreed > np.maximum(0.1 * both, by_chance)
    return [(int(a), int(b)) for a, b in np.argwhere(np.triu(together, 1))]


def _interleaving(ranks: Floats) -> int:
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
