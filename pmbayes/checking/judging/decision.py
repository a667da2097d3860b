"""From all that is known of some draws to `match`, `differs` or `inconclusive`, with the reason."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from pmbayes.checking.judging import reasons
from pmbayes.stats.findings import Finding
from pmbayes.stats.runner import Evidence
from pmbayes.stats.verdict import DIFFERS, INCONCLUSIVE, LEAST_ESS, MATCH, Bound, Tolerance


@dataclass(frozen=True)
class Case:
    """What is known of some draws. The evidence, the flags and the vetoes decide.

    Attributes
    ----------
    evidence : the results of the tests; None if they could not be run
    is_invalid : whether the draws are plainly wrong, for example NaN or outside the support
    drifts : what exact moves of the draws found, which stand in for an unhealthy reference
    is_confounded : whether rounding or slow chains, and not a fault, could explain the findings
    is_circular : whether the same sampler drew the reference, as the last of the `vetoes` says
    explanation : a sentence on why there is no evidence, or on what confounds it
    vetoes : a sentence for each thing that rules out a match, whatever the tests say
    futility : a sentence on why more draws would not help, to replace the advice to draw more
    remarks : sentences that are added to any reason
    """

    evidence: Evidence | None = None
    is_invalid: bool = False
    drifts: Sequence[Finding] = ()
    is_confounded: bool = False
    is_circular: bool = False
    explanation: str = ""
    vetoes: Sequence[str] = ()
    futility: str = ""
    remarks: Sequence[str] = ()

    @property
    def shows_a_fault(self) -> bool:
        """Whether the verdict is `differs`."""
        has_findings = bool(self.evidence and self.evidence.findings)
        return self.is_invalid or bool(self.drifts) or (has_findings and not self.is_confounded)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Verdict:
    """A verdict, its reason in plain words, and its findings: each variable's clearest first.

    Attributes
    ----------
    verdict : "match", "differs" or "inconclusive"
    within_tolerance : bool or None
        Whether every shift and spread is shown to lie within the tolerances; None if not known.
    draws_needed : int or None
        The total that a correct sampler would need for a match, if it only lacks draws.
    ess_used : float or None
        The least ESS that the tests used, allowing for repeats and for errors that runs share.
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
    """The only place where a verdict on draws is made.

    A match needs no finding, no veto, enough precision, and no doubt: a sign short of a finding.
    """
    evidence = case.evidence
    if case.is_invalid or case.drifts:
        decided = Verdict(verdict=DIFFERS, reason=case.explanation, findings=list(case.drifts))
    elif evidence is None or (evidence.findings and case.is_confounded):
        decided = Verdict(verdict=INCONCLUSIVE, reason=case.explanation)
    elif evidence.findings:
        decided = _differs(evidence, tolerance, is_vetoed=bool(case.vetoes))
    elif case.vetoes:
        decided = Verdict(verdict=INCONCLUSIVE, reason=case.vetoes[0])
    elif not _is_precise_enough(evidence, tolerance):
        needed, reason = reasons.too_few_draws(evidence, tolerance, case.futility)
        decided = Verdict(verdict=INCONCLUSIVE, reason=reason, draws_needed=needed)
    elif evidence.doubt:
        decided = Verdict(verdict=INCONCLUSIVE, reason=f"No test failed. But {evidence.doubt}")
    else:
        reason = reasons.match(evidence, tolerance)
        decided = Verdict(verdict=MATCH, reason=reason, within_tolerance=True)
    reason = " ".join([decided.reason, *filter(None, case.remarks)])
    return replace(decided, reason=reason, ess_used=evidence.draws.least_ess if evidence else None)


def _is_precise_enough(evidence: Evidence, tolerance: Tolerance) -> bool:
    """Whether errors as large as the tolerances are ruled out. A NaN rules out nothing."""
    are_bounded = all(bound.error_range(tolerance).most < 1 for bound in evidence.bounds)
    return are_bounded and evidence.draws.least_ess >= LEAST_ESS


def _differs(evidence: Evidence, tolerance: Tolerance, *, is_vetoed: bool) -> Verdict:
    findings = reasons.plainest_first(evidence)
    within, worst = _within_tolerance(evidence, tolerance)
    reason = reasons.differs(evidence, findings, tolerance, within, worst)
    if within and (is_vetoed or evidence.doubt):
        within = None
    merged = reasons.merged(findings, evidence)
    return Verdict(verdict=DIFFERS, reason=reason, within_tolerance=within, findings=merged)


def _within_tolerance(evidence: Evidence, tolerance: Tolerance) -> tuple[bool | None, Bound | None]:
    """Whether the errors are within the tolerances (None if unknown), and the worst that is not."""
    for finding in evidence.findings:
        scale = evidence.scales.get(finding.quantity)
        if finding.aspect == "runs" or (scale and scale.constant):
            return False, None
    bounds = evidence.bounds + evidence.flagged_bounds
    variables = evidence.draws.sample.named
    flagged = {
        (x.quantity, aspect.replace("spread", "sd"))
        for x in evidence.findings
        for aspect in (x.aspect, *x.also)
    }
    least = {x: x.error_range(tolerance).least for x in bounds if (x.name, x.aspect) in flagged}
    most = {x: x.error_range(tolerance).most for x in bounds}
    if proven := [x for x in least if least[x] > 1]:
        return False, max(proven, key=lambda x: (x.name in variables, least[x]))
    if possible := [x for x in most if not most[x] < 1]:
        return None, max(possible, key=lambda x: (x.name in variables, most[x]))
    return (None if evidence.draws.least_ess < LEAST_ESS else True), None
