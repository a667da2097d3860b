"""Simulation-based calibration (Talts et al. 2018; Modrák et al. 2023).

Draw a truth from the prior, data from the truth, and draws from the sampler. If the sampler is
right, the truth's rank among the draws is uniform for every quantity.
"""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
from scipy import stats

from pmbayes.arrays import Floats
from pmbayes.records import Hidden
from pmbayes.stats import pictures
from pmbayes.stats.significance import EQUIVALENCE, FALSE_ALARMS
from pmbayes.stats.verdict import DIFFERS, INCONCLUSIVE, MATCH

RANKED = 63  # draws among which each rank is taken
_ATTENUATION = 0.95  # a shift shows in the normal scores of 64 ranks at no less than this share


@dataclass(frozen=True, eq=False)
class Calibrated:
    """One sampler's verdict.

    Attributes
    ----------
    ranks : for each design, a (simulation, quantity) array of numbers in (0, 1)
    ecdf : for each design, their ECDF less the uniform one, as (quantity, grid)
    """

    verdict: str
    reason: str
    designs: list[str] = field(default_factory=list)
    ranks: Hidden[dict[str, Floats]] = field(default_factory=dict, repr=False)
    ecdf: Hidden[dict[str, Floats]] = field(default_factory=dict)
    band: Hidden[Floats | None] = None
    traceback: Hidden[str] = ""


def place(values: Floats, rng: np.random.Generator) -> Floats:
    """Where the first of (quantity, 1 + draws) values stands among the others, in three rows.

    One is its rank among `RANKED` evenly spaced draws, with ties broken at random. Ranks are
    bounded, and hide outliers. So the next is its squared error as a multiple of the mean one,
    which is 1 on average, and the last is the mean square of all such multiples.
    """
    stride = (values.shape[1] - 1) // RANKED
    gaps = values[:, stride::stride][:, :RANKED] - values[:, :1]
    ranks = ((gaps < 0).sum(axis=1) + ((gaps == 0).sum(axis=1) + 1) * rng.random(len(gaps))) / (
        RANKED + 1
    )
    squares = (values - values.mean(axis=1, keepdims=True)) ** 2
    squares[np.ptp(values, axis=1) == 0] = 1
    multiples = squares / squares.mean(axis=1, keepdims=True)
    return np.array([ranks, multiples[:, 0], (multiples**2).mean(axis=1)])


def judge_ranks(
    places: dict[str, Floats], names: list[str], tolerance: float, reversed_: Collection[str] = ()
) -> Calibrated:
    """The verdict on each design's (simulation, 3, quantity) results of `place`.

    In the `reversed_` designs, one of the sampler's draws was placed among the posterior's. The
    false alarms go to the ranks' normal scores, to their ECDF, and to the squared errors.
    """
    ranks = {design: one[:, 0] for design, one in places.items()}
    errors, squares = (
        np.array([one[:, k].mean(axis=0) for one in places.values()]) for k in (1, 2)
    )
    designs, table = list(ranks), np.array(list(ranks.values()))  # (design, simulation, quantity)
    count, series = table.shape[1], table.shape[0] * table.shape[2]
    below = np.stack([(table <= level).sum(axis=1) for level in pictures.GRID], axis=-1)
    ecdf = dict(zip(designs, below / count - pictures.GRID, strict=True))
    band = pictures.band(count, series)
    scores = stats.norm.ppf(np.clip(table, 1e-12, 1 - 1e-12))
    mean, variance = scores.mean(axis=1), scores.var(axis=1, ddof=1)
    chi_square = (count - 1) * variance
    tests = [
        4 * _two_sided(stats.norm(0, count**-0.5), mean, mean),
        4 * _two_sided(stats.chi2(count - 1), chi_square, chi_square),
        3
        * len(pictures.GRID)
        * _two_sided(stats.binom(count, pictures.GRID), below, below - 1).min(axis=-1),
    ]
    failed = np.min(tests, axis=0) < FALSE_ALARMS / series

    def found(verdict: str, reason: str) -> Calibrated:
        return Calibrated(verdict, reason, designs, ranks, ecdf, band)

    effects = np.maximum(np.abs(mean), np.abs(np.log(variance)) / 2)
    if failed.any():
        design, k = np.unravel_index(np.where(failed, effects, -1).argmax(), failed.shape)
        # The truth is ranked among the sampler's draws, but a played draw among the posterior's.
        sign = 1 if designs[design] in reversed_ else -1
        shift, widening = sign * mean[design, k], sign * np.log(variance[design, k]) / 2
        how = (
            f"about {abs(shift):.2f} sd too {'high' if shift > 0 else 'low'}"
            if abs(shift) > abs(widening)
            else f"too {'wide' if widening > 0 else 'narrow'}, by a factor of about "
            f"{np.exp(abs(widening)):.2f}"
        )
        reason = (
            f"Ranks are not uniform for {failed.sum()} of {series} quantities and designs. "
            f"Worst: draws of {names[k]} are {how} ({designs[design]})."
        )
        return found(DIFFERS, reason)
    # The lower tail of a mean of values that are never negative is sub-Gaussian (Maurer 2003).
    lack = (1 - errors).clip(0) * count**0.5
    certain = 6 * np.exp(-(lack**2) / squares / 2) < FALSE_ALARMS / series
    seen = np.array([one[:, 1].std(axis=0) for one in places.values()])
    if (wide := certain | ((errors < (1 + tolerance) ** -2) & (lack > 4 * seen))).any():
        design, k = np.unravel_index(np.where(wide, errors - certain, np.inf).argmin(), wide.shape)
        reason = (
            f"Ranks look uniform, but the draws of {names[k]} spread "
            f"{errors[design, k] ** -0.5:.1f} "
            f"times as far as the truth lies from them ({designs[design]}). Rare draws lie far out"
        )
        return (
            found(DIFFERS, f"{reason}.")
            if certain.any()
            else found(
                INCONCLUSIVE, f"{reason}: a fault, or heavy tails. Run more, or use validate."
            )
        )
    doubt = stats.t.isf(EQUIVALENCE, count - 1) / count**0.5
    shifts = np.abs(mean) + doubt * np.sqrt(variance)
    spreads = np.expm1(np.abs(np.log(variance)) / 2 + doubt / 2**0.5)
    most = max(shifts.max(), spreads.max()) / _ATTENUATION
    if most < tolerance:
        reason = (
            f"Ranks are uniform over {count:,} simulations in {len(designs)} "
            f"design{'s' * (len(designs) > 1)}. A bias of "
            f"{tolerance:g} sd and a spread {100 * tolerance:g}% off are ruled out."
        )
        return found(MATCH, reason)
    sure = stats.norm.isf(EQUIVALENCE) + stats.norm.isf(0.05 / series)
    needed = int(float(f"{max((sure / _ATTENUATION / tolerance) ** 2, 2 * count):.2g}"))
    reason = (
        f"Ranks look uniform, but {count:,} simulations cannot rule out a bias of {most:.2f} sd, "
        f"over the tolerance of {tolerance:g}. About {needed:,} would settle it."
    )
    return found(INCONCLUSIVE, reason)


def _two_sided(law: stats.rv_continuous, at: np.ndarray, before: np.ndarray) -> Floats:
    return 2 * np.minimum(law.cdf(at), law.sf(before))
