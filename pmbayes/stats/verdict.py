"""The three verdicts, the tolerances of a match, and the bounds that are held against them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pmbayes.base.errors import InputError
from pmbayes.stats.findings import effects
from pmbayes.stats.scale import Reading, ReferenceScale
from pmbayes.stats.significance import critical

MATCH, DIFFERS, INCONCLUSIVE = "match", "differs", "inconclusive"
LEAST_ESS = 400  # for a match, whatever the tolerances: the tail tests see nothing with fewer


def exit_status(verdicts: Iterable[tuple[str, bool]]) -> int:
    """From each verdict, and whether it is excused: 1 if one differs, else 3 if one is missing."""
    held = {verdict for verdict, excused in verdicts if not excused}
    return 1 if DIFFERS in held else 3 if INCONCLUSIVE in held else 0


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
    """A shift, or the log of a ratio of sds, with the squared standard error of each side."""

    name: str
    aspect: str  # "mean" or "sd"
    effect: float
    draws_variance: float
    reference_variance: float
    critical: float

    @classmethod
    def both(cls, name: str, ruler: ReferenceScale, ours: Reading, true: Reading) -> list["Bound"]:
        """Those of one quantity. Ties leave a sparse one no spread apart from its mean."""
        if ruler.constant:
            return []
        shift, widening = effects(ours, true)
        means, spreads = (ours.mean, true.mean), (ours.spread, true.spread)
        own, other = (mean.variance / mean.ess / true.spread.value for mean in means)
        bounds = [cls(name, "mean", shift, own, other, critical(*means))]
        if not ruler.sparse:
            own, other = (x.variance / x.ess / (2 * x.value + 1e-100) ** 2 for x in spreads)
            bounds.append(cls(name, "sd", widening, own, other, critical(*spreads)))
        return bounds

    def error_range(self, tolerance: Tolerance) -> ErrorRange:
        """How large the error may be."""
        margin = self.critical * math.sqrt(self.draws_variance + self.reference_variance)
        ends = np.array([self.effect - margin, self.effect + margin])
        if self.aspect == "mean":
            ends = ends / tolerance.shift
        else:
            ends = np.expm1(ends.clip(max=100)) / tolerance.spread
        least = np.abs(ends).min() if ends.prod() > 0 else 0.0
        return ErrorRange(float(least), float(np.abs(ends).max()))
