"""The verdict on a set of draws: `match`, `differs` or `inconclusive`. docs/verdicts.md."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.special import ndtri

from pmbayes.errors import InputError
from pmbayes.stats.findings import Finding, effects
from pmbayes.stats.ruler import Reading, Ruler
from pmbayes.stats.significance import critical

MATCH, DIFFERS, INCONCLUSIVE = "match", "differs", "inconclusive"
LEAST_ESS = 400  # for a match, whatever the tolerances: the tail tests see nothing with fewer
_ORDER = {
    "mode": 0,
    "mean": 0,
    "spread": 0,
    "atom": 1,
    "tail": 2,
    "bin": 2,
    "shape": 3,
    "best": 3,
    "joint": 4,
}


@dataclass(frozen=True)
class Tolerance:
    """What a match rules out: a shift of the mean in posterior sd, and a relative error in sd."""

    shift: float = 0.1
    spread: float = 0.1

    def __post_init__(self) -> None:
        if not (0 < self.shift < 1 and 0 < self.spread < 1):
            raise InputError("tolerances must lie between 0 and 1")


@dataclass(frozen=True)
class Judgement:
    """A verdict, its reason in plain words, and every finding behind it, the plainest first.

    Attributes
    ----------
    ess : float
        The least ESS that the tests used.
    most_ess : float
        The bound on every ESS, from repeated draws and from chains that disagree.
    within_tolerance : bool or None
        Whether every shift and spread is shown to lie within the tolerances; None if not known.
    draws_needed : int or None
        In all chains, for a correct sampler to get a match, if too few draws are what is lacking.
    """

    verdict: str
    reason: str
    findings: list[Finding] = field(default_factory=list)
    ess: float = math.nan
    within_tolerance: bool | None = None
    draws_needed: int | None = None
    most_ess: float = math.inf


@dataclass(frozen=True)
class Bound:
    """A shift, or the log of a ratio of sds, with the squared standard error of each side."""

    name: str
    aspect: str
    effect: float
    own: float
    reference: float
    critical: float

    @classmethod
    def both(cls, name: str, ruler: Ruler, found: Reading, truth: Reading) -> list["Bound"]:
        """Those of one quantity. Ties leave a lumpy one no spread apart from its mean."""
        if ruler.constant:
            return []
        shift, widening = effects(found, truth)
        means, spreads = (found.mean, truth.mean), (found.spread, truth.spread)
        own, true = (one.variance / one.ess / truth.spread.value for one in means)
        bounds = [cls(name, "mean", shift, own, true, critical(*means))]
        if not ruler.lumpy:
            own, true = (one.variance / one.ess / (2 * one.value + 1e-100) ** 2 for one in spreads)
            bounds.append(cls(name, "sd", widening, own, true, critical(*spreads)))
        return bounds

    def reach(self, tolerance: Tolerance) -> tuple[float, float]:
        """The least and the most that the error may be, as shares of its tolerance."""
        margin = self.critical * math.sqrt(self.own + self.reference)
        ends = np.array([self.effect - margin, self.effect + margin])
        ends = (
            ends / tolerance.shift if self.aspect == "mean" else np.expm1(ends) / tolerance.spread
        )
        return float(np.abs(ends).min() * (ends.prod() > 0)), float(np.abs(ends).max())


def differs(
    findings: list[Finding],
    marginals: Collection[str],
    bounds: list[Bound],
    tolerance: Tolerance,
    ess: float,
) -> Judgement:
    """The verdict when there are findings. Marginals lead, and moments before tails."""
    findings = sorted(
        findings,
        key=lambda one: (
            (one.aspect != "mode", one.fault != "a lost mode"),
            one.quantity not in marginals,
            _ORDER[one.aspect],
            -abs(one.size) if _ORDER[one.aspect] == 0 else one.p_value,
        ),
    )
    lead = findings[0]
    fault = (
        lead.fault
        if lead.quantity in marginals or lead.aspect == "mode"
        else "marginals pass, but not jointly"
    )
    also = {finding.aspect: finding.text for finding in reversed(findings)}
    others = [
        also[key]
        for key in ("mean", "spread", "atom", "best")
        if key in also and key != lead.aspect
    ]
    least, most = np.reshape([bound.reach(tolerance) for bound in bounds], (-1, 2)).T
    flagged = {(one.quantity, one.aspect.replace("spread", "sd")) for one in findings}
    least *= [(one.name, one.aspect) in flagged for one in bounds]
    within = False if (least > 1).any() else True if (most < 1).all() and ess >= LEAST_ESS else None
    size = "Means and spreads are within the tolerances"
    if not within:
        ends, how = (most, "may be") if within is None else (least, "is")
        named = ends * np.where([one.name in marginals for one in bounds], 1e100, 1) * (ends >= 1)
        worst = bounds[int(named.argmax())] if named.any() else None
        what = f"The {worst.aspect} of {worst.name}" if worst else "That"
        size = f"{what} {how} beyond the tolerances"
    reason = (
        f"{fault.capitalize()}: {'; '.join([lead.text, *others])}. {size} "
        f"({tolerance.shift:g} sd, {100 * tolerance.spread:g}%)."
    )
    return Judgement(DIFFERS, reason, findings, ess, within)


def equivalence(
    bounds: Sequence[Bound],
    tolerance: Tolerance,
    rulers: Sequence[Ruler],
    draws: int,
    ess: tuple[float, float],
    run_error: float,
) -> Judgement:
    """With no finding: a match only if the tolerances are ruled out, which NaN never is.

    `ess` is each side's least.
    """
    most = np.array([bound.reach(tolerance)[1] for bound in bounds])
    worst = bounds[int(most.argmax())]
    if not ess[0] >= LEAST_ESS:
        lack = "the chains are too short, mix too slowly or disagree too much to tell"
    elif not most.max() < 1:
        off = most.max() * (tolerance.shift if worst.aspect == "mean" else tolerance.spread)
        size = f"{off:.2f} sd" if worst.aspect == "mean" else f"{off:.0%}"
        lack = f"the {worst.aspect} of {worst.name} may be {size} off"
    else:
        count = len({bound.name for bound in bounds})
        reason = (
            f"No discrepancy beyond Monte Carlo error. On all {count:,} quantities, a shift of "
            f"{tolerance.shift:g} sd and a spread {100 * tolerance.spread:g}% off are ruled out"
        )
        lumpy = sum(one.lumpy and not one.constant for one in rulers)
        heavy = sum(one.heavy for one in rulers) - lumpy
        caveats = [f"for {heavy:,} with heavy tails, by quantiles"] * bool(heavy)
        caveats += [f"for {lumpy:,} with nearly always one value, only the shift"] * bool(lumpy)
        reason += f" ({'; '.join(caveats)})." if caveats else "."
        return Judgement(MATCH, reason, ess=ess[0], within_tolerance=True)
    factor = max(_shortfall(bounds, tolerance), 1.5 * LEAST_ESS / ess[0], 2.0)
    needed = None if not factor < math.inf else int(float(f"{factor * draws:.2g}"))
    if needed is None:
        advice = (
            "No number of draws is sure to settle it: the reference is too short for "
            "these tolerances."
        )
    elif run_error > 1:
        advice = (
            "Its chains differ by more than their autocorrelation explains: about "
            f"{factor:.0f} times as many independent runs ({needed:,} draws) would settle it."
        )
    else:
        advice = f"About {needed:,} draws in all, against these {draws:,}, would settle it."
    reason = (
        f"No discrepancy was found, but {lack} (least ESS {ess[0]:,.0f}, against "
        f"{ess[1]:,.0f} in the reference). {advice}"
    )
    return Judgement(INCONCLUSIVE, reason, ess=ess[0], draws_needed=needed)


def _shortfall(bounds: Sequence[Bound], tolerance: Tolerance) -> float:
    """The factor on the draws at which a correct sampler passes every bound nine times in ten."""
    errors = -ndtri(0.05) - ndtri(0.05 / len(bounds))
    room = {"mean": tolerance.shift, "sd": math.log1p(tolerance.spread)}
    left = np.array([(room[one.aspect] / errors) ** 2 - one.reference for one in bounds])
    return (
        float((np.array([one.own for one in bounds]) / left).max()) if left.min() > 0 else math.inf
    )
