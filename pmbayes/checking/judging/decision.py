"""From all that is known of some draws to `match`, `differs` or `inconclusive`, with the reason."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import ndtri

from pmbayes.base import limits
from pmbayes.base.errors import listing
from pmbayes.stats.findings import Finding
from pmbayes.stats.runner import Evidence
from pmbayes.stats.significance import EQUIVALENCE
from pmbayes.stats.verdict import DIFFERS, INCONCLUSIVE, LEAST_ESS, MATCH, Bound, Tolerance

# Findings are given in this order of their aspects, after a lost mode and the variables' own.
_PLAINEST = {
    "runs": -1,
    "mean": 0,
    "spread": 0,
    "constraint": 1,
    "atom": 1,
    "tail": 2,
    "bin": 2,
    "shape": 3,
    "best": 3,
}
_ONE_RUN = "If these are particles, give several runs: one alone hides the error that they share."
_SMALL = 0.3  # in posterior sd: an error that one run of particles might show by chance


@dataclass(frozen=True)
class Case:
    """All that bears on a verdict. Each text is a sentence for the reason, or empty.

    Attributes
    ----------
    broken : what is wrong at sight, such as draws that are NaN or outside the support
    obstacle : why there is no `evidence`
    excuse : what else could explain the findings, such as rounding or slow chains
    blocker : what rules out a match, whatever the tests say
    futile : why more draws would not help, should these be too few
    remarks : what any reason should add
    """

    evidence: Evidence | None = None
    broken: str = ""
    obstacle: str = ""
    excuse: str = ""
    blocker: str = ""
    futile: str = ""
    remarks: Sequence[str] = ()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Verdict:
    """A verdict, its reason in plain words, and every finding behind it, the plainest first.

    Attributes
    ----------
    verdict : "match", "differs" or "inconclusive"
    within_tolerance : bool or None
        Whether every shift and spread is shown to lie within the tolerances; None if not known.
    draws_needed : int or None
        In all chains, for a correct sampler to get a match, if too few draws are what is lacking.
    ess_used : float or None
        The least ESS that the tests used, after cuts for what ArviZ's cannot see.
    """

    verdict: str
    reason: str
    within_tolerance: bool | None = None
    draws_needed: int | None = None
    findings: list[Finding] = field(default_factory=list)
    ess_used: float | None = None

    def __repr__(self) -> str:
        return f"{type(self).__name__}(verdict={self.verdict!r}, reason={self.reason!r})"


def decide(case: Case, tolerance: Tolerance) -> Verdict:
    """The only place where a verdict on draws is made. A match needs all else to be ruled out."""
    evidence = case.evidence
    if case.broken:
        decided = Verdict(verdict=DIFFERS, reason=case.broken)
    elif evidence is None:
        decided = Verdict(verdict=INCONCLUSIVE, reason=case.obstacle)
    elif evidence.findings and case.excuse:
        decided = Verdict(verdict=INCONCLUSIVE, reason=case.excuse)
    elif evidence.findings:
        findings = _plainest_first(evidence)
        within, size = _size(evidence, tolerance)
        if within and (case.blocker or evidence.doubt):
            within = None
        reason = _differs(evidence, findings, size, tolerance, within)
        decided = Verdict(
            verdict=DIFFERS, reason=reason, within_tolerance=within, findings=findings
        )
    elif case.blocker:
        decided = Verdict(verdict=INCONCLUSIVE, reason=case.blocker)
    elif lack := _lack(evidence, tolerance):
        needed, advice = (None, case.futile) if case.futile else _advice(evidence, tolerance)
        reason = f"No discrepancy was found, but {lack}. {advice}{_but(evidence.doubt)}"
        decided = Verdict(verdict=INCONCLUSIVE, reason=reason, draws_needed=needed)
    elif evidence.doubt:
        decided = Verdict(verdict=INCONCLUSIVE, reason=f"No test failed.{_but(evidence.doubt)}")
    else:
        decided = Verdict(
            verdict=MATCH, reason=_matches(evidence, tolerance), within_tolerance=True
        )
    reason = " ".join([decided.reason, *filter(None, case.remarks)])
    return replace(decided, reason=reason, ess_used=evidence.draws.least_ess if evidence else None)


def _but(doubt: str) -> str:
    return f" But {doubt}" if doubt else ""


def _plainest_first(evidence: Evidence) -> list[Finding]:
    variables = set(evidence.draws.sample.columns.names)

    def rank(finding: Finding) -> tuple[int, int, float]:
        if finding.aspect == "mode":
            return 0, 0, finding.size
        order = _PLAINEST.get(finding.aspect, len(_PLAINEST))
        strength = -abs(finding.size) if order == 0 else finding.p_value
        own = finding.quantity in variables or finding.aspect == "constraint"
        return 1 if own else 2, order, strength

    by_text: dict[str, Finding] = {}  # both halves of the draws may have shown the same
    for finding in sorted(evidence.findings, key=rank):
        by_text.setdefault(finding.text, finding)
    return list(by_text.values())


def _size(evidence: Evidence, tolerance: Tolerance) -> tuple[bool | None, str]:
    """Whether the errors are within the tolerances, and words for that."""
    for finding in evidence.findings:
        ruler = evidence.scales.get(finding.quantity)
        if finding.aspect == "runs" or (ruler and ruler.constant):
            return False, "That is beyond the tolerances"
    bounds = evidence.bounds + evidence.flagged_bounds
    variables = evidence.draws.sample.columns.names
    flagged = {(x.quantity, x.aspect.replace("spread", "sd")) for x in evidence.findings}
    least = {x: x.error_range(tolerance).least for x in bounds if (x.name, x.aspect) in flagged}
    most = {x: x.error_range(tolerance).most for x in bounds}
    if proven := [x for x in least if least[x] > 1]:
        worst = max(proven, key=lambda x: (x.name in variables, least[x]))
        return False, f"The {worst.aspect} of {worst.name} is beyond the tolerances"
    if possible := [x for x in most if not most[x] < 1]:
        worst = max(possible, key=lambda x: (x.name in variables, most[x]))
        return None, f"The {worst.aspect} of {worst.name} may be beyond the tolerances"
    if evidence.draws.least_ess < LEAST_ESS:
        return None, "That may be beyond the tolerances"
    return True, "Means and spreads are within the tolerances"


def _differs(
    evidence: Evidence,
    findings: list[Finding],
    size: str,
    tolerance: Tolerance,
    within: bool | None,
) -> str:
    lead, variables = findings[0], set(evidence.draws.sample.columns.names)
    fault, texts = lead.fault, [lead.text]
    if lead.quantity not in variables and lead.aspect not in ("mode", "constraint"):
        own = [bound for bound in evidence.bounds if bound.name in variables]
        if all(bound.error_range(tolerance).most < 1 for bound in own):
            fault = "marginals pass, but not jointly"
    unnamed = [name for name in lead.variables if name not in lead.text]
    if unnamed and lead.aspect != "constraint":
        texts = [f"{lead.text} (chiefly in {listing(unnamed, separator=' and ')})"]
    for aspect in ("mean", "spread", "atom", "best"):
        if aspect != lead.aspect:
            texts += [finding.text for finding in findings if finding.aspect == aspect][:1]
    reason = f"{fault.capitalize()}: {'; '.join(texts)}. {size} "
    reason += f"({tolerance.shift:g} sd, {100 * tolerance.spread:g}%)."
    if within is not False:
        reason += _but(evidence.doubt)
    if len(evidence.draws.sample.p) == 1 and abs(lead.size) < _SMALL:
        reason += f" {_ONE_RUN}"
    return reason


def _lack(evidence: Evidence, tolerance: Tolerance) -> str:
    """What keeps the tolerances from being ruled out, which NaN never is."""
    least = evidence.draws.least_ess
    sizes = (
        f"(least ESS {least:,.0f}, against {evidence.reference.least_ess:,.0f} in the reference)"
    )
    if not least >= LEAST_ESS:
        slowest = min(evidence.draws.mean_ess, key=evidence.draws.mean_ess.__getitem__)
        what = f"the chains are too short, mix too slowly or disagree too much in {slowest}"
        return f"{what} to tell {sizes}"
    most = np.array([bound.error_range(tolerance).most for bound in evidence.bounds])
    if (most < 1).all():
        return ""
    worst = evidence.bounds[int(most.argmax())]
    if worst.aspect == "mean":
        return f"the mean of {worst.name} may be {most.max() * tolerance.shift:.2f} sd off {sizes}"
    return f"the sd of {worst.name} may be {most.max() * tolerance.spread:.0%} off {sizes}"


def _advice(evidence: Evidence, tolerance: Tolerance) -> tuple[int | None, str]:
    """How many draws would settle it."""
    side = evidence.draws
    factor = max(_shortfall(evidence.bounds, tolerance), 1.5 * LEAST_ESS / side.least_ess, 2.0)
    if not factor < math.inf:
        return None, (
            "No number of draws is sure to settle it: the reference is too short for these "
            "tolerances."
        )
    needed = int(float(f"{factor * side.sample.size:.2g}"))
    if needed > min(limits.DRAWS, limits.JUDGED_VALUES // side.sample.p.shape[-1]):
        return None, (
            "At this rate it would take more draws than can be judged. Make the sampler mix "
            "better, or run it for longer and thin its draws."
        )
    if side.design_effect > 1:
        return needed, (
            "Its chains differ by more than their autocorrelation explains: about "
            f"{factor:.0f} times as many independent runs ({needed:,} draws) would settle it."
        )
    return (
        needed,
        f"About {needed:,} draws in all, against these {side.sample.size:,}, would settle it.",
    )


def _shortfall(bounds: Sequence[Bound], tolerance: Tolerance) -> float:
    """The factor on the draws at which a correct sampler passes every bound nine times in ten."""
    if not bounds:
        return 1.0
    errors = -ndtri(EQUIVALENCE) - ndtri(0.05 / len(bounds))
    room = {"mean": tolerance.shift, "sd": math.log1p(tolerance.spread)}
    left = np.array(
        [(room[bound.aspect] / errors) ** 2 - bound.reference_variance for bound in bounds]
    )
    if not left.min() > 0:
        return math.inf
    return float((np.array([bound.draws_variance for bound in bounds]) / left).max())


def _matches(evidence: Evidence, tolerance: Tolerance) -> str:
    varying = [ruler for ruler in evidence.scales.values() if not ruler.constant]
    if not varying:
        return "All that was judged is constant, and equal on both sides."
    reason = (
        f"No discrepancy beyond Monte Carlo error. On all {len(varying):,} quantities, a shift of "
        f"{tolerance.shift:g} sd and a spread {100 * tolerance.spread:g}% off are ruled out"
    )
    caveats = []
    if heavy := sum(ruler.heavy and not ruler.sparse for ruler in varying):
        caveats.append(f"for {heavy:,} with heavy tails, by quantiles")
    if sparse := sum(ruler.sparse for ruler in varying):
        caveats.append(f"for {sparse:,} with nearly always one value, only the shift")
    return f"{reason} ({'; '.join(caveats)})." if caveats else f"{reason}."
