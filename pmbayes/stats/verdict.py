"""The three verdicts, the tolerances of a match, and the bounds that are compared with those."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pmbayes.base.errors import InputError
from pmbayes.stats.scale import ReferenceScale, Summary
from pmbayes.stats.significance import critical

MATCH, DIFFERS, INCONCLUSIVE = "match", "differs", "inconclusive"
LEAST_ESS = 400  # for a match, whatever the tolerances: the tail tests see nothing with fewer


def exit_status(verdicts: Iterable[tuple[str, bool]]) -> int:
    """1 if a verdict differs, else 3 if one is inconclusive, of those that are not excused."""
    counted = {verdict for verdict, excused in verdicts if not excused}
    return 1 if DIFFERS in counted else 3 if INCONCLUSIVE in counted else 0


@dataclass(frozen=True)
class Tolerance:
    """What a match rules out: a shift of the mean in posterior sd, and a relative error in sd."""

    shift: float = 0.1
    spread: float = 0.1

    def __post_init__(self) -> None:
        if not (0 < self.shift < 1 and 0 < self.spread < 1):
            raise InputError("tolerances must lie between 0 and 1")


class ErrorRange(NamedTuple):
    """The least and the most that an error may be, as shares of its tolerance."""

    least: float
    most: float


@dataclass(frozen=True)
class Bound:
    """A confidence interval on a quantity's shift in posterior sd, or on its log ratio of sds."""

    name: str
    aspect: str  # "mean" or "sd"
    effect: float
    draws_variance: float  # the squared Monte Carlo error that comes from the draws
    reference_variance: float  # the same from the reference
    critical: float  # the interval's half-width in standard errors

    @classmethod
    def both(cls, name: str, scale: ReferenceScale, ours: Summary, true: Summary) -> list["Bound"]:
        """The bounds on a quantity's mean and sd. A sparse one's sd follows from its mean."""
        if scale.constant:
            return []
        shift, widening = ours.effects(true)
        means, spreads = (ours.mean, true.mean), (ours.spread, true.spread)
        errors = [x.variance / x.ess / true.spread.value for x in means]
        bounds = [cls(name, "mean", shift, errors[0], errors[1], critical(*means))]
        if not scale.sparse:
            errors = [x.variance / x.ess / (2 * x.value + 1e-100) ** 2 for x in spreads]
            bounds.append(cls(name, "sd", widening, errors[0], errors[1], critical(*spreads)))
        return bounds

    def error_range(self, tolerance: Tolerance) -> ErrorRange:
        """The sizes of error that lie within the interval."""
        margin = self.critical * math.sqrt(self.draws_variance + self.reference_variance)
        ends = np.array([self.effect - margin, self.effect + margin])
        if self.aspect == "mean":
            ends = ends / tolerance.shift
        else:
            ends = np.expm1(ends.clip(max=100)) / tolerance.spread
        least = np.abs(ends).min() if ends.prod() > 0 else 0.0
        return ErrorRange(float(least), float(np.abs(ends).max()))
