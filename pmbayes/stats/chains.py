"""Chains that are not what they seem: copies of one another, or several that take turns."""

import numpy as np
from scipy import fft

from pmbayes.arrays import Floats

LEAST_LENGTH = 20  # draws a chain, below which nothing is estimated
_COLUMNS = 8  # that are looked at
_COMPARED = 256  # chains among which twins are sought
MANY = 16  # chains, which may be joined end to end if they are too short


def untangled(p: Floats) -> tuple[Floats, str]:
    """The independent chains in draws (chain, draw, column), and what was amiss, if anything."""
    varying = np.flatnonzero(np.ptp(p, axis=(0, 1)) > 0)
    some = p[..., varying[:: 1 + len(varying) // _COLUMNS]]
    if not some.size:
        return p, ""
    if copies := twins(some[:_COMPARED]):
        first, second = (k + 1 for k in copies[0])
        return np.delete(p, [later for _, later in copies], axis=0), (
            f"Chains {first} and {second} move together, as if they shared a seed, so they are no "
            "check on each other. Give each chain its own seed."
        )
    if not (lag := _period(some)):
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
    if p.shape[1] >= LEAST_LENGTH or len(p) < MANY:
        return p
    groups = max(count for count in (4, 3, 2, 1) if len(p) % count == 0)
    return p.reshape(groups, -1, p.shape[-1])


def twins(p: Floats) -> list[tuple[int, int]]:
    """The pairs of chains whose steps go up and down together, far beyond chance."""
    together = np.zeros((len(p), len(p)), dtype=bool)
    for column in np.moveaxis(p[..., :: 1 + p.shape[-1] // _COLUMNS], -1, 0):
        steps = np.sign(np.diff(column))
        agreed, both = np.abs(steps @ steps.T), np.abs(steps) @ np.abs(steps).T
        power = np.abs(fft.fft(steps)) ** 2 / steps.shape[1]  # steps with a rhythm agree by chance
        together |= (agreed > 0.1 * both) & (
            agreed**2 > np.maximum(64 * both, 25 * power @ power.T)
        )
    return [(int(a), int(b)) for a, b in np.argwhere(np.triu(together, 1))]


def _period(p: Floats) -> int:
    """A lag at which the autocorrelation is clearly more than any shorter one explains, or 0."""
    length = p.shape[1]
    low, high = np.quantile(p, [0.01, 0.99], axis=(0, 1))
    series = np.moveaxis(p.clip(low, high), -1, 0)
    for values in series - series.mean(axis=2, keepdims=True):
        spectrum = fft.rfft(values, fft.next_fast_len(2 * length, real=True))
        covariance = fft.irfft((np.abs(spectrum) ** 2).sum(axis=0))[: length // 2 + 1]
        if not covariance[0] > 0:
            continue
        correlation = covariance[1:] / covariance[0]
        explained = np.maximum.accumulate(np.maximum(correlation, correlation**2))
        rise = correlation[1:] - explained[:-1]
        if rise.max() > max(0.08, 7 / np.sqrt(values.size)):
            return int(rise.argmax()) + 2
    return 0


def resampled(weights: Floats, rng: np.random.Generator, count: int = 0) -> np.ndarray:
    """Systematic resampling. It keeps the order, so the ESS still sees any autocorrelation."""
    count = count or len(weights)
    points = (rng.random() + np.arange(count)) / count
    total = np.cumsum(weights)
    return np.searchsorted(total / total[-1], points, side="right")


def kish(weights: Floats) -> float:
    """Kish's ESS of importance weights, summed over any chains."""
    return float((weights.sum(axis=-1) ** 2 / (weights**2).sum(axis=-1)).sum())
