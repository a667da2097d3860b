"""How far draws lie from the reference's, beside how far a correct sampler's would."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import pdist
from scipy.special import softmax

from pmbayes.arrays import Floats
from pmbayes.compat import psis_loo

_BLOCKS, _WAVES, _BRIDGES = 1000, 256, 100


@dataclass(frozen=True)
class Distances:
    """Estimates from finite draws, so a correct sampler's are small rather than zero.

    Each `_if_correct` is about the mean for correct draws with the same ESS.

    Attributes
    ----------
    wasserstein : float
        The largest 1-Wasserstein distance among the marginals, in posterior sd.
    mmd : float
        The maximum mean discrepancy (Gretton et al. 2012) of the standardised draws, under a
        Gaussian kernel as wide as their median distance, by random Fourier features.
    total_variation : float or None
        Between the chances with which Thompson sampling would play each action.
    """

    wasserstein: float
    wasserstein_if_correct: float
    mmd: float
    mmd_if_correct: float
    total_variation: float | None
    total_variation_if_correct: float | None

    @classmethod
    def of(
        cls, p: Floats, reference: Floats, chances: tuple[Floats, Floats] | None, noise: float
    ) -> "Distances":
        """Of draws (chain, draw, column). `noise` is the sum of 1/ESS over the two sides."""
        rng = np.random.default_rng(0)  # the same features for every sampler
        centre, sd = reference.mean(axis=(0, 1)), reference.std(axis=(0, 1))
        scale = np.where(sd > 1e-13 * np.abs(centre), sd, np.inf)
        ours, true = (side.reshape(-1, side.shape[-1]) for side in (p, reference))
        gaps, widths = np.empty(len(sd)), np.empty((len(sd), _BLOCKS // 10 - 1))
        for k in range(len(sd)):
            first, second = (_quantiles((x[:, k] - centre[k]) / scale[k]) for x in (ours, true))
            gaps[k], widths[k] = np.abs(first - second).mean(), np.diff(second[5::10])
        # The gap between two ECDFs of one law is a Brownian bridge.
        steps = rng.standard_normal((_BRIDGES, _BLOCKS // 10)) / math.sqrt(_BLOCKS // 10)
        bridges = np.abs(np.cumsum(steps - steps.mean(axis=1, keepdims=True), axis=1))[:, :-1]
        usual = rng.permuted(widths @ bridges.T, axis=1).max(axis=0).mean()
        mmd, spread = _mmd(ours, true, centre, scale, rng)
        actions: tuple[float | None, float | None] = None, None
        if chances is not None:
            errors = np.sqrt(2 / np.pi * noise * chances[1] * (1 - chances[1]).clip(0))
            actions = float(np.abs(chances[0] - chances[1]).sum() / 2), float(errors.sum() / 2)
        return cls(float(gaps.max()), float(usual * noise**0.5), mmd, spread * noise**0.5, *actions)


def _quantiles(values: Floats) -> Floats:
    """The mean of each of `_BLOCKS` equal shares of the sorted values."""
    running = np.append(0, np.cumsum(np.sort(values))) / len(values)
    ends = np.linspace(0, len(values), _BLOCKS + 1)
    return np.diff(np.interp(ends, np.arange(len(running)), running)) * _BLOCKS


def _mmd(
    ours: Floats, true: Floats, centre: Floats, scale: Floats, rng: np.random.Generator
) -> tuple[float, float]:
    """The distance between the mean features, and the features' root total variance."""
    width = np.median(pdist(true[:: 1 + len(true) // 200] / scale)) or 1.0
    waves = (rng.standard_normal((len(scale), _WAVES // 2)) / width).astype(np.float32)
    means = []
    for side in (ours, true):
        total = np.zeros((2, _WAVES // 2))
        for block in np.array_split(side, 1 + len(side) // 1000):
            angles = ((block - centre) / scale).clip(-1e6, 1e6).astype(np.float32) @ waves
            total += np.cos(angles).sum(axis=0), np.sin(angles).sum(axis=0)
        means.append(total / len(side) / math.sqrt(_WAVES // 2))
    return float(np.linalg.norm(means[0] - means[1])), math.sqrt(max(1 - (means[1] ** 2).sum(), 0))


def importance(log_ratios: Floats) -> tuple[float | None, float | None]:
    """Pareto k-hat (Vehtari et al. 2024) and Kish's ESS of (chain, draw) log importance ratios."""
    if not np.isfinite(log_ratios).all():
        return math.inf, None
    ess = float(1 / (softmax(log_ratios) ** 2).sum())
    if np.ptp(log_ratios) < 1e-6:  # the densities are proportional, and there is no tail to fit
        return None, ess
    try:
        # Leave-one-out smooths the ratios 1/likelihood, so it is given their inverse.
        return float(psis_loo(log_ratios.max() - log_ratios[..., None])[1][0]), ess
    except ValueError:  # the largest ratios are tied, or too few
        return None, ess
