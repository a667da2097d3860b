"""How far draws lie from the reference's, beside how far a correct sampler's would."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.spatial.distance import pdist
from scipy.special import softmax

from pmbayes.base.arrays import Floats
from pmbayes.base.tasks import in_parallel, one_blas_thread
from pmbayes.stats import pareto

_FEATURES, _BRIDGES = 256, 100  # random features for the MMD, and simulations of a correct sampler
_RESAMPLED = 2_000_000  # the most values in all the resamples from which a floor is worked out
_LEVELS = (np.arange(100) + 0.5) / 100  # the quantiles at which a correct sampler is simulated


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
    @one_blas_thread()
    def of(
        cls,
        p: Floats,
        reference: Floats,
        chances: tuple[Floats, Floats] | None,
        noise: Floats | float,
    ) -> "Distances":
        """Compare draws (chain, draw, column). `noise` is each column's 1/ESS, over both sides."""
        rng = np.random.default_rng(0)  # the same features for every sampler
        centre, sd = reference.mean(axis=(0, 1)), reference.std(axis=(0, 1))
        scale = np.where(sd > 1e-13 * np.abs(centre), sd, np.inf)
        ours, true = (side.reshape(-1, side.shape[-1]) for side in (p, reference))
        gaps, widths = _wasserstein(ours, true, scale)
        # The gap between two ECDFs of one law is a Brownian bridge.
        steps = rng.standard_normal((_BRIDGES, len(_LEVELS))) / math.sqrt(len(_LEVELS))
        bridges = np.abs(np.cumsum(steps - steps.mean(axis=1, keepdims=True), axis=1))[:, :-1]
        each = np.sqrt(noise)[..., None] * widths @ bridges.T
        usual, pooled = rng.permuted(each, axis=1).max(axis=0).mean(), float(np.mean(noise))
        mmd, spread = _mmd(ours, true, centre, scale, rng)
        actions: tuple[float | None, float | None] = None, None
        if chances is not None:
            errors = np.sqrt(2 / np.pi * pooled * chances[1] * (1 - chances[1]).clip(0))
            actions = float(np.abs(chances[0] - chances[1]).sum() / 2), float(errors.sum() / 2)
        return cls(float(gaps.max()), float(usual), mmd, spread * pooled**0.5, *actions)


def _wasserstein(ours: Floats, true: Floats, scale: Floats) -> tuple[Floats, Floats]:
    """Each column's distance, and the steps between its true quantiles, in units of `scale`.

    The distance is the area between the two quantile functions. Those jump at the same levels in
    every column, so only the sorting is done for each.
    """
    levels = np.union1d(*(np.linspace(0, 1, len(side) + 1) for side in (ours, true)))
    middles, lengths = (levels[1:] + levels[:-1]) / 2, np.diff(levels)
    our_ranks, true_ranks = ((middles * len(side)).astype(int) for side in (ours, true))
    gaps, widths = np.empty(len(scale)), np.empty((len(scale), len(_LEVELS) - 1))
    for k in range(len(scale)):
        first, second = np.sort(ours[:, k]), np.sort(true[:, k])
        gaps[k] = np.abs(first[our_ranks] - second[true_ranks]) @ lengths
        widths[k] = np.diff(np.interp(_LEVELS * (len(true) - 1), np.arange(len(true)), second))
    return gaps / scale, widths / scale[:, None]


def _mmd(
    ours: Floats, true: Floats, centre: Floats, scale: Floats, rng: np.random.Generator
) -> tuple[float, float]:
    """The distance between the mean features, and the features' root total variance."""
    width = np.median(pdist(true[:: 1 + len(true) // 200] / scale)) or 1.0
    waves = (rng.standard_normal((len(scale), _FEATURES // 2)) / width).astype(np.float32)

    def summed(block: Floats) -> Floats:
        angles = ((block - centre) / scale).clip(-1e6, 1e6).astype(np.float32) @ waves
        return np.array([np.cos(angles).sum(axis=0), np.sin(angles).sum(axis=0)], dtype=float)

    means = []
    for side in (ours, true):
        blocks = np.array_split(side, 1 + len(side) // 1000)
        total = np.sum(list(in_parallel(partial(summed, block) for block in blocks)), axis=0)
        means.append(total / len(side) / math.sqrt(_FEATURES // 2))
    return float(np.linalg.norm(means[0] - means[1])), math.sqrt(max(1 - (means[1] ** 2).sum(), 0))


def importance(log_ratios: Floats) -> tuple[float | None, float | None]:
    """Pareto k-hat (Vehtari et al. 2024) and Kish's ESS of (chain, draw) log importance ratios."""
    if not np.isfinite(log_ratios).all():
        return math.inf, None
    ess = float(1 / (softmax(log_ratios) ** 2).sum())
    if np.ptp(log_ratios) < 1e-6:  # the densities are proportional, and there is no tail to fit
        return None, ess
    with np.errstate(all="ignore"):
        return pareto.k_hat(log_ratios), ess


def squared_bias(p: Floats, reference: Floats, reference_ess: float) -> tuple[float, float]:
    """The largest squared error of a second moment, over the variance of the square; and its floor.

    This is the measure of Hoffman and Sountsov (2022). The floor is its mean for as many
    independent draws, with the reference's own error.
    """
    squares = reference.reshape(-1, reference.shape[-1]) ** 2
    mean, sd = squares.mean(axis=0), squares.std(axis=0)
    scale = np.where(sd > 1e-13 * mean, sd, np.inf)
    size = math.ceil(1 / (1 / p[..., 0].size + 1 / reference_ess))
    rng, resamples = np.random.default_rng(0), int(np.clip(_RESAMPLED / size / len(sd), 20, 200))
    moments = [squares[rng.integers(len(squares), size=size)].mean(0) for _ in range(resamples)]
    errors = (((np.array([(p**2).mean(axis=(0, 1)), *moments]) - mean) / scale) ** 2).max(axis=1)
    return float(errors[0]), float(errors[1:].mean())
