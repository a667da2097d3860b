"""The sentences that explain a verdict, once `decision.py` has made it."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from pmbayes.base import limits
from pmbayes.base.errors import listing
from pmbayes.stats.findings import Finding
from pmbayes.stats.runner import Evidence
from pmbayes.stats.significance import EQUIVALENCE
from pmbayes.stats.verdict import LEAST_ESS, Bound, Tolerance

# Aspects from the plainest. Findings are listed in this order, after any lost mode.
_GROUPS = ({"runs"}, {"mean", "spread"}, {"constraint", "atom"}, {"tail", "bin"}, {"shape", "best"})
_ASPECT_ORDER = {aspect: order for order, group in enumerate(_GROUPS) for aspect in group}
_MOMENTS = ("mean", "spread")
_ONE_RUN = "If these are particles, give several runs: one alone hides the error that they share."
_SMALL = 0.3  # in posterior sd: an error that one run of particles might show by chance


def plainest_first(evidence: Evidence) -> list[Finding]:
    """The distinct findings, with those that are easiest to understand first."""
    variables = evidence.draws.sample.named

    def rank(finding: Finding) -> tuple[int, int, float]:
        if finding.aspect == "mode":
            return 0, 0, finding.size
        order = _ASPECT_ORDER.get(finding.aspect, len(_ASPECT_ORDER))
        strength = -abs(finding.size) if finding.aspect in _MOMENTS else finding.p_value
        is_direct = finding.quantity in variables or finding.aspect == "constraint"
        return 1 if is_direct else 2, order, strength

    by_text: dict[str, Finding] = {}  # both halves of the draws may have shown the same
    for finding in sorted(evidence.findings, key=rank):
        by_text.setdefault(finding.text, finding)
    return list(by_text.values())


def merged(findings: Sequence[Finding], evidence: Evidence) -> list[Finding]:
    """The findings without those that repeat an earlier one, and each quantity's clearest first.

    A wrong mean or sd also shows in the tails and the bins. A wrong dependence shows in many tests.
    """
    kept: list[Finding] = []
    for finding in findings:
        for k, earlier in enumerate(kept):
            if _repeats(finding, earlier, is_marginal=finding.quantity in evidence.scales):
                kept[k] = replace(earlier, also=(*earlier.also, finding.aspect))
                break
        else:
            kept.append(finding)
    firsts = {finding.quantity: finding for finding in reversed(kept)}
    leading = [x for x in kept if x is firsts[x.quantity] and _is_plain(x, evidence)]
    return [*leading, *(x for x in kept if x not in leading)]


def _is_plain(finding: Finding, evidence: Evidence) -> bool:
    is_variable = finding.quantity in evidence.draws.sample.named
    return is_variable or finding.aspect in ("mode", "constraint")


def _repeats(finding: Finding, earlier: Finding, *, is_marginal: bool) -> bool:
    if finding.aspect in ("mode", "constraint", "runs", "best", "atom"):
        return (finding.quantity, finding.aspect) == (earlier.quantity, earlier.aspect)
    is_same_aspect = finding.aspect == earlier.aspect
    if is_marginal:
        follows = earlier.aspect in _MOMENTS and finding.aspect not in _MOMENTS
        return finding.quantity == earlier.quantity and (follows or is_same_aspect)
    is_alike = is_same_aspect or "joint" not in (finding.aspect, earlier.aspect)
    is_joint = len(earlier.variables) > 1 or earlier.aspect == "joint"
    return is_alike and is_joint and set(finding.variables) <= set(earlier.variables)


def differs(
    evidence: Evidence,
    findings: list[Finding],
    tolerance: Tolerance,
    within: bool | None,
    worst: Bound | None,
) -> str:
    """Name the fault, give its main findings, and say whether it is `within` the tolerances."""
    first, variables = findings[0], evidence.draws.sample.named
    fault, texts = first.fault, [first.text]
    if first.quantity not in variables and first.aspect not in ("mode", "constraint"):
        marginals = [bound for bound in evidence.bounds if bound.name in variables]
        if all(bound.error_range(tolerance).most < 1 for bound in marginals):
            fault = "marginals pass, but not jointly"
    unnamed = [name for name in first.variables if name not in first.text]
    if unnamed and first.aspect != "constraint":
        texts = [f"{first.text} (chiefly in {listing(unnamed, separator=' and ')})"]
    for aspect in ("mean", "spread", "atom", "best"):
        if aspect != first.aspect:
            texts += [finding.text for finding in findings if finding.aspect == aspect][:1]
    if within:
        whose = "Means" if first.quantity in variables else "The variables' means"
        size = f"{whose} and spreads are within the tolerances"
    else:
        subject = f"The {worst.aspect} of {worst.name}" if worst else "That"
        size = f"{subject} {'may be' if within is None else 'is'} beyond the tolerances"
    reason = f"{fault.capitalize()}: {'; '.join(texts)}. {size} "
    reason += f"({tolerance.shift:g} sd, {100 * tolerance.spread:g}%)."
    if evidence.doubt and within is not False:
        reason += f" But {evidence.doubt}"
    if len(evidence.draws.sample.p) == 1 and abs(first.size) < _SMALL:
        reason += f" {_ONE_RUN}"
    return reason


def too_few_draws(
    evidence: Evidence, tolerance: Tolerance, futility: str
) -> tuple[int | None, str]:
    """How many draws a match needs, if any number will do, and why these are not enough."""
    least = evidence.draws.least_ess
    if not least >= LEAST_ESS:
        slowest = min(evidence.draws.mean_ess, key=evidence.draws.mean_ess.__getitem__)
        lack = f"the chains are too short, mix too slowly or disagree too much in {slowest} to tell"
    else:
        most = np.array([bound.error_range(tolerance).most for bound in evidence.bounds])
        worst = evidence.bounds[int(most.argmax())]
        if worst.aspect == "mean":
            lack = f"the mean of {worst.name} may be {most.max() * tolerance.shift:.2f} sd off"
        else:
            lack = f"the sd of {worst.name} may be {most.max() * tolerance.spread:.0%} off"
    sizes = f"least ESS {least:,.0f}, against {evidence.reference.least_ess:,.0f} in the reference"
    needed, advice = (None, futility) if futility else _draws_needed(evidence, tolerance)
    reason = f"No discrepancy was found, but {lack} ({sizes}). {advice}"
    return needed, f"{reason} But {evidence.doubt}" if evidence.doubt else reason


def _draws_needed(evidence: Evidence, tolerance: Tolerance) -> tuple[int | None, str]:
    """How many draws would settle the verdict, and a sentence that says so."""
    side, size = evidence.draws, evidence.draws.sample.size
    factor = max(_shortfall(evidence.bounds, tolerance), 1.5 * LEAST_ESS / side.least_ess, 2.0)
    if not factor < math.inf:
        return None, (
            "No number of draws is sure to settle it: the reference is too short for these "
            "tolerances."
        )
    needed = int(float(f"{factor * size:.2g}"))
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
    return needed, f"About {needed:,} draws in all, against these {size:,}, would settle it."


def _shortfall(bounds: Sequence[Bound], tolerance: Tolerance) -> float:
    """The factor on the draws at which a correct sampler passes every bound nine times in ten."""
    if not bounds:
        return 1.0
    errors = -ndtri(EQUIVALENCE) - ndtri(0.05 / len(bounds))
    room = {"mean": tolerance.shift, "sd": math.log1p(tolerance.spread)}
    left = np.array([(room[x.aspect] / errors) ** 2 - x.reference_variance for x in bounds])
    if not left.min() > 0:
        return math.inf
    return float((np.array([bound.draws_variance for bound in bounds]) / left).max())


def match(evidence: Evidence, tolerance: Tolerance) -> str:
    """Say what a match rules out, and for which quantities it rules out less."""
    varying = [scale for scale in evidence.scales.values() if not scale.constant]
    if not varying:
        return "All that was judged is constant, and equal on both sides."
    reason = (
        f"No discrepancy beyond Monte Carlo error. On all {len(varying):,} quantities, a shift of "
        f"{tolerance.shift:g} sd and a spread {100 * tolerance.spread:g}% off are ruled out"
    )
    caveats = []
    if heavy := sum(scale.heavy and not scale.sparse for scale in varying):
        caveats.append(f"for {heavy:,} with heavy tails, by quantiles")
    if sparse := sum(scale.sparse for scale in varying):
        caveats.append(f"for {sparse:,} with nearly always one value, only the shift")
    return f"{reason} ({'; '.join(caveats)})." if caveats else f"{reason}."
