"""Simulation-based calibration (Talts et al. 2018; Modrák et al. 2023).

Draw a truth from the prior, data from the truth, and draws from the sampler. If the sampler is
right, the truth's rank among the draws is uniform for every quantity.
"""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import scipy

from pmbayes.base.arrays import Floats
from pmbayes.base.records import Hidden
from pmbayes.stats import pictures
from pmbayes.stats.significance import EQUIVALENCE, FALSE_ALARMS
from pmbayes.stats.verdict import DIFFERS, INCONCLUSIVE, MATCH

RANKED = 63  # each rank is taken among this many draws
_ATTENUATION = 0.95  # a shift shows in the normal scores of 64 ranks at no less than this share
_EDGE = 1e-12  # keeps the normal score of a rank finite
_SPREAD_ERROR = 2**-0.5  # the standard error of a log sd, where that of a mean in sd is 1
_SUSPECT = 4  # a mean squared error that is this many standard errors too low prevents a match
_UNSETTLED = 0.05  # the chance that a correct sampler needs more simulations than are advised
# Each test's share of the false alarms. They add up to 1.
_MEAN, _VARIANCE, _ECDF, _OUTLIERS, _DEPENDENCE = 1 / 6, 1 / 4, 1 / 3, 1 / 6, 1 / 12

Decision = tuple[str, str]  # a verdict and its reason


@dataclass(frozen=True, eq=False)
class Calibrated:
    """One sampler's verdict, with each design's ranks and their ECDF less the uniform one."""

    verdict: str
    reason: str
    designs: list[str] = field(default_factory=list)
    # Both are by design: ranks in (0, 1) as (simulation, quantity), and ECDFs as (quantity, grid).
    ranks: Hidden[dict[str, Floats]] = field(default_factory=dict, repr=False)
    ecdf: Hidden[dict[str, Floats]] = field(default_factory=dict)
    band: Hidden[Floats | None] = None
    traceback: Hidden[str] = ""


def rank_statistics(values: Floats, rng: np.random.Generator) -> Floats:
    """Compare the first of (quantity, 1 + draws) values with the others, in four rows.

    Row 0 is its rank among `RANKED` evenly spaced draws, with ties broken at random. Row 1 is the
    rank of one of those draws, as a control. Ranks hide outliers, so row 2 is its squared error as
    a multiple of the mean one, which is 1 on average, and row 3 the mean square of such multiples.
    """
    ranked = values[:, :: (values.shape[1] - 1) // RANKED][:, : RANKED + 1]
    gaps = ranked - ranked.T[:2, :, None]
    ranks = (gaps < 0).sum(axis=-1) + (gaps == 0).sum(axis=-1) * rng.random(gaps.shape[:2])
    squares = (values - values.mean(axis=1, keepdims=True)) ** 2
    squares[np.ptp(values, axis=1) == 0] = 1
    multiples = squares / squares.mean(axis=1, keepdims=True)
    return np.array([*ranks / (RANKED + 1), multiples[:, 0], (multiples**2).mean(axis=1)])


def judge_ranks(
    results: dict[str, Floats], names: list[str], tolerance: float, reversed_: Collection[str] = ()
) -> Calibrated:
    """The verdict on each design's `rank_statistics`, as (simulation, 4, quantity).

    In the `reversed_` designs, one of the sampler's draws was ranked among the posterior's.
    """
    tests = _Tests(results, names, tolerance)
    verdict, reason = (
        tests.uniformity(reversed_) or tests.dependence() or tests.outliers() or tests.equivalence()
    )
    ranks = dict(zip(results, tests.ranks, strict=True))
    ecdf = dict(zip(results, tests.below / tests.count - pictures.GRID, strict=True))
    band = pictures.band(tests.count, tests.series)
    return Calibrated(verdict, reason, list(results), ranks, ecdf, band)


class _Tests:
    """The steps of a verdict. Arrays are (design, simulation, quantity), or (design, quantity)."""

    def __init__(self, results: dict[str, Floats], names: list[str], tolerance: float) -> None:
        self.designs, self.names, self.tolerance = list(results), names, tolerance
        rows = np.moveaxis(np.array(list(results.values())), 2, 0)
        self.ranks, _, self.errors, self.squares = rows
        self.scores, self.controls = scipy.stats.norm.ppf(rows[:2].clip(_EDGE, 1 - _EDGE))
        self.mean, self.sd = self.scores.mean(axis=1), self.scores.std(axis=1, ddof=1)
        self.count, self.series = self.ranks.shape[1], self.mean.size
        self.below = np.stack([(self.ranks <= level).sum(axis=1) for level in pictures.GRID], -1)

    def uniformity(self, reversed_: Collection[str]) -> Decision | None:
        """Test the mean and the variance of the ranks' normal scores, and the ranks' ECDF."""
        count, chi_square = self.count, (self.count - 1) * self.sd**2
        ecdf_p = _two_sided(scipy.stats.binom(count, pictures.GRID), self.below, self.below - 1)
        adjusted = [
            _two_sided(scipy.stats.norm(0, count**-0.5), self.mean, self.mean) / _MEAN,
            _two_sided(scipy.stats.chi2(count - 1), chi_square, chi_square) / _VARIANCE,
            ecdf_p.min(axis=-1) * len(pictures.GRID) / _ECDF,
        ]
        failed = np.min(adjusted, axis=0) < FALSE_ALARMS / self.series
        if not failed.any():
            return None
        effects = np.maximum(np.abs(self.mean), np.abs(np.log(self.sd)))
        design, k = np.unravel_index(np.where(failed, effects, -1).argmax(), failed.shape)
        # The truth is ranked among the sampler's draws, but a played draw among the posterior's.
        sign = 1 if self.designs[design] in reversed_ else -1
        shift, widening = sign * self.mean[design, k], sign * np.log(self.sd[design, k])
        if abs(shift) > abs(widening):
            how = f"about {abs(shift):.2f} sd too {'high' if shift > 0 else 'low'}"
        else:
            factor = np.exp(abs(widening))
            how = f"too {'wide' if widening > 0 else 'narrow'}, by a factor of about {factor:.2f}"
        return DIFFERS, (
            f"Ranks are not uniform for {failed.sum()} of {self.series} quantities and designs. "
            f"Worst: draws of {self.names[k]} are {how} ({self.designs[design]})."
        )

    def dependence(self) -> Decision | None:
        """Test that the product of two quantities' scores is the same for truth and control.

        A correct sampler's two are exchangeable, so each difference has a random sign. Hoeffding's
        inequality then bounds their sum by their squares.
        """
        level = _DEPENDENCE * FALSE_ALARMS / (self.series * len(self.names) / 2)
        for design, truth, control in zip(self.designs, self.scores, self.controls, strict=True):
            true_sums, control_sums = truth.T @ truth, control.T @ control
            a, b, c = (x.T @ x for x in (truth**2, control**2, truth * control))
            squares = a + b - 2 * c  # the sums of each pair's squared differences
            evidence = np.triu((true_sums - control_sums) ** 2 / squares, 1)
            if 2 * np.exp(-evidence.max() / 2) < level:
                first, second = np.unravel_index(evidence.argmax(), evidence.shape)
                return DIFFERS, (
                    f"Ranks look uniform, but the draws of {self.names[first]} and "
                    f"{self.names[second]} have the wrong correlation ({design})."
                )
        return None

    def outliers(self) -> Decision | None:
        """Test whether the draws spread further than the truth lies from them.

        The lower tail of a mean of values that are never negative is sub-Gaussian (Maurer 2003).
        """
        errors = self.errors.mean(axis=1)
        shortfall = (1 - errors).clip(0) * self.count**0.5
        tail = np.exp(-(shortfall**2) / self.squares.mean(axis=1) / 2)
        certain = tail < _OUTLIERS * FALSE_ALARMS / self.series
        is_large = errors < (1 + self.tolerance) ** -2
        suspect = is_large & (shortfall > _SUSPECT * self.errors.std(axis=1))
        wide = certain if certain.any() else suspect
        if not wide.any():
            return None
        design, k = np.unravel_index(np.where(wide, errors, np.inf).argmin(), wide.shape)
        reason = (
            f"Ranks look uniform, but the draws of {self.names[k]} spread "
            f"{errors[design, k] ** -0.5:.1f} times as far as the truth lies from them "
            f"({self.designs[design]}). Rare draws lie far out"
        )
        if certain.any():
            return DIFFERS, f"{reason}."
        return INCONCLUSIVE, f"{reason}: a fault, or heavy tails. Run more, or use validate."

    def equivalence(self) -> Decision:
        """Rule out a bias, and the error in spread that as many simulations can rule out."""
        margin = scipy.stats.t.isf(EQUIVALENCE, self.count - 1) / self.count**0.5
        bias = (np.abs(self.mean) + margin * self.sd).max() / _ATTENUATION
        spread = (np.abs(np.log(self.sd)).max() + margin * _SPREAD_ERROR) / _ATTENUATION
        tolerance, allowed = self.tolerance, self.tolerance * _SPREAD_ERROR
        if bias < tolerance and spread < allowed:
            designs = "1 design" if len(self.designs) == 1 else f"{len(self.designs)} designs"
            return MATCH, (
                f"Ranks are uniform over {self.count:,} simulations in {designs}. A bias of "
                f"{tolerance:g} sd and a spread {np.expm1(allowed):.0%} off are ruled out."
            )
        sure = scipy.stats.norm.isf(EQUIVALENCE) + scipy.stats.norm.isf(_UNSETTLED / self.series)
        needed = int(float(f"{max((sure / _ATTENUATION / tolerance) ** 2, 2 * self.count):.2g}"))
        return INCONCLUSIVE, (
            f"Ranks look uniform, but {self.count:,} simulations cannot rule out a bias of "
            f"{bias:.2f} sd or a spread {np.expm1(spread):.0%} off, where the tolerances are "
            f"{tolerance:g} and {np.expm1(allowed):.0%}. About {needed:,} would settle it."
        )


def _two_sided(law: "scipy.stats.rv_continuous", at: np.ndarray, before: np.ndarray) -> Floats:
    return 2 * np.minimum(law.cdf(at), law.sf(before))
