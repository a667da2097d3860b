"""What a report holds on one sampler: its verdict, how far off it is, and how fast."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from pmbayes.base import variables
from pmbayes.base.arrays import Floats, Ints
from pmbayes.base.errors import listing, traceback_of
from pmbayes.base.records import Filled, Hidden, Omitted, Record
from pmbayes.checking.diagnosis import chains as diagnosis
from pmbayes.checking.estimating.weights import log_ratios
from pmbayes.checking.judging.decision import Case, Verdict, decide
from pmbayes.checking.judging.judge import Judge
from pmbayes.checking.moves.drift import Drift
from pmbayes.checking.moves.examination import Examination, in_words
from pmbayes.checking.moves.run import Moves
from pmbayes.checking.reference.health import Problem
from pmbayes.checking.target import HasDecisions
from pmbayes.io.draws.trace import Cost, Trace
from pmbayes.stats import distances
from pmbayes.stats.chains import LEAST_LENGTH, joined
from pmbayes.stats.convergence import ChainStatistics, distinct_draws
from pmbayes.stats.distances import Distances
from pmbayes.stats.findings import Finding
from pmbayes.stats.verdict import LEAST_ESS, Tolerance


class Consequence(Protocol):
    """A dataclass on what a sampler's error costs when its draws are acted on."""

    def sentence(self) -> str:
        """The sentence that a report gives on that cost."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Assessment(Verdict, Record):
    """What became of one sampler. Each of its JSON keys is an attribute too.

    Attributes
    ----------
    verdict : "match", "differs" or "inconclusive"
    reason : str
    within_tolerance : bool or None
        Whether all means and spreads are shown to be within the tolerances. None if not known.
    p : (chain, draw, column) array, or None
        Its draws, if it gave any that could be compared.
    ess, ess_used : float or None
        ArviZ's least bulk or tail ESS, with a repeated draw counted once; and the least that the
        verdict used, after reductions for what ArviZ cannot see.
    diagnosis : the problems that `diagnose` finds in its chains, or in an approximation's runs
    missing, extra : the variables that only the reference has, and only the draws
    extra_loss : float or None
        The posterior expected loss of one round played on these draws, less that of one played
        on the posterior's. Too little exploration makes it negative.
    pareto_k, importance_ess : float or None
        Of the ratios of the posterior to the sampler's own density, if it gave one.
    weights : (chain, draw) array, or None
        Those ratios after Pareto smoothing, with mean 1, if they can be trusted.
    good_enough : dict from each name in `accuracy` to True, False or None for undecided
        `accuracy_reasons` says why, and `draws_to_decide` how many draws in all would settle it.
    moves : what exact moves did to the draws, as in `diagnose`, if the reference is unhealthy
    """

    exact: bool = False
    approximation: bool = False
    draws: Omitted[int | None] = None
    divergences: int = 0
    missing: list[str] = field(default_factory=list)
    extra: list[str] = field(default_factory=list)
    diagnosis: list[Problem] = field(default_factory=list)
    ess: float | None = None
    statistics: Filled[ChainStatistics | None] = None
    distances: Filled[Distances | None] = None
    prob_best: Omitted[Floats | None] = None
    extra_loss: Omitted[float | None] = None
    pareto_k: float | None = None
    importance_ess: float | None = None
    cost: Filled[Cost | None] = None
    ess_per_second: Omitted[float | None] = None
    ess_per_gradient: Omitted[float | None] = None
    own_density_verdict: Omitted[str | None] = None
    own_density_reason: Omitted[str | None] = None
    regret: Omitted[Consequence | None] = None
    good_enough: Omitted[dict[str, bool | None] | None] = None
    accuracy_reasons: Omitted[dict[str, str] | None] = None
    draws_to_decide: Omitted[dict[str, int | None] | None] = None
    moves: Omitted[Moves | None] = None
    file: str | None = None
    p: Hidden[Floats | None] = None
    columns: Hidden[Ints | None] = None  # of `p`, among the reference's
    weights: Hidden[Floats | None] = None
    log_ratios: Hidden[Floats | None] = None
    untrusted: Hidden[str] = ""  # why its estimates' errors can decide nothing
    is_invalid: Hidden[bool] = False  # whether its draws are NaN, frozen or outside the support
    are_runs: Hidden[bool] = False  # whether the "chains" are separate fits
    # The target's measure of fit: its name, and its values at the draws and at the reference's.
    fit: Hidden[tuple[str, Floats, Floats] | None] = None
    notes: Hidden[tuple[str, ...]] = ()
    traceback: Hidden[str] = ""


def failed(error: Exception) -> Assessment:
    """The assessment of a sampler that gave no draws, which leaves the others unaffected."""
    verdict = decide(Case(explanation=f"No draws: {error}"), Tolerance())
    return Assessment(**vars(verdict), traceback=traceback_of(error))


def of(
    judge: Judge,
    name: str,
    trace: Trace,
    rng: np.random.Generator,
    examine: Callable[[], Examination] = Examination,
) -> Assessment:
    """Judge a trace, and measure as much of it as its draws and the reference allow.

    If the reference is unhealthy, `examine` is called to look for a bias without it.
    """
    case, (columns, p) = judge.case(trace, rng), judge.columns(trace)
    target, reference = judge.target, judge.reference
    examined = Examination() if reference.healthy or case.is_invalid else examine()
    case = _with_moves(case, examined, judge.selection.names)
    missing = [x.name for x in judge.selection.judged(target.variables) if x not in trace.variables]
    assessment = Assessment(
        **vars(decide(case, judge.tolerance)),
        draws=trace.draws[..., 0].size,
        divergences=trace.divergences,
        missing=missing,
        extra=list(trace.extra),
        cost=trace.cost,
        importance_ess=trace.importance_ess,
        untrusted=_why_untrusted(judge, case, trace),
        is_invalid=case.is_invalid,
        moves=examined.moves,
        notes=(*trace.notes, *(f"{name}: {note}" for note in _notes(judge, trace, case, missing))),
    )
    if case.is_invalid or not p.size or joined(p).shape[1] < LEAST_LENGTH:
        return assessment
    p = target.project(p)
    distinct = case.evidence.draws.distinct if case.evidence else distinct_draws(p)
    statistics = ChainStatistics.of(p, least_chains=2).at_most(distinct, p[..., 0].size)
    names, ess, cost = judge.names[columns].tolist(), statistics.ess, trace.cost
    assessment = replace(
        assessment,
        p=p,
        columns=columns,
        log_ratios=log_ratios(target, trace),
        are_runs=bool(trace.approximation),
        diagnosis=diagnosis.problems(trace, p, statistics, names, judge.selection.sorted_by),
        ess=ess,
        ess_per_second=ess / cost.seconds if cost else None,
        ess_per_gradient=ess / cost.gradients if cost and cost.gradients else None,
        statistics=statistics.among(columns, reference.p.shape[-1]),
        prob_best=target.prob_best(p) if isinstance(target, HasDecisions) else None,
    )
    if (evidence := case.evidence) and judge.has_fit(evidence.draws.sample):
        ours, true = evidence.draws.sample.derived[-1], evidence.reference.sample.derived[-1]
        assessment = replace(assessment, fit=(true.name, ours.values, true.values))
    if not reference.healthy:
        return assessment
    noise = 1 / np.fmin(statistics.ess_bulk, p[..., 0].size)
    noise += 1 / np.fmin(reference.statistics.ess_bulk[columns], reference.p[..., 0].size)
    chances = extra_loss = None
    if isinstance(target, HasDecisions):
        chances = target.prob_best(p), target.prob_best(reference.p)
        losses = target.excess_loss(reference.statistics.mean)
        extra_loss = float((chances[0] - chances[1]) @ losses)
    measured = Distances.of(p, reference.p[..., columns], chances, noise)
    assessment = replace(assessment, distances=measured, extra_loss=extra_loss)
    if assessment.log_ratios is None:
        return assessment
    pareto_k, weights_ess = distances.importance(assessment.log_ratios)
    return replace(assessment, pareto_k=pareto_k, importance_ess=weights_ess)


def _with_moves(case: Case, examined: Examination, selected: Sequence[str]) -> Case:
    """The case with what exact moves have shown.

    If only the `selected` variables are judged, a drift must bound an error of their own. Any other
    may only follow an error in the rest.
    """
    moves, problem = examined.moves, examined.problem
    if moves and (drifts := [x for x in moves.drifts if x.at_least or not selected]):
        text = f"Under exact moves the draws drift: {in_words(drifts)}. That needs no reference."
        return replace(case, drifts=list(map(_finding, drifts)), explanation=text)
    if problem is None:
        remark = examined.why_not and f"No exact moves could look for a bias: {examined.why_not}."
        if moves:
            remark = "Exact moves of the draws show no bias, which is not enough for a match."
        return replace(case, remarks=[*case.remarks, remark])
    is_judged = not selected or any(variables.root(x) in selected for x in problem.variables)
    if examined.shows_bias and is_judged and not moves:
        return Case(is_invalid=True, explanation=f"Exact moves cannot start: {problem.text}.")
    remark = f"But {problem.text}. That may be no error of the judged variables themselves."
    return replace(case, remarks=[*case.remarks, remark])


def _finding(drift: Drift) -> Finding:
    """A drift as a finding. Its size is left open, as moves only bound it."""
    name = " and ".join(drift.variables)
    return Finding(
        name, drift.aspect, math.nan, drift.p_value, "biased", drift.text, drift.variables
    )


def _why_untrusted(judge: Judge, case: Case, trace: Trace) -> str:
    """A sentence on why the errors of these draws' estimates can decide nothing, if they cannot."""
    if not judge.reference.healthy:
        return f"The reference is unhealthy: {'; '.join(judge.reference.problems)}."
    if case.evidence is None:
        return "" if case.is_invalid else case.explanation
    if case.is_circular:
        return case.vetoes[-1]
    if case.evidence.draws.least_ess < LEAST_ESS and not trace.approximation:
        return (
            "Its chains are too short, or mix too slowly, for their Monte Carlo error to be known."
        )
    return ""


def _notes(judge: Judge, trace: Trace, case: Case, missing: list[str]) -> list[str]:
    """Sentences on the variables and quantities that were not judged."""
    columns = variables.columns(judge.target.variables, judge.selection.judged(trace.variables))
    unjudged = judge.names[columns[judge.unjudged[columns]]].tolist()
    left_out = {
        f"only the reference has {listing(missing)}": missing,
        f"only its draws have {listing(trace.extra)}": trace.extra,
        f"the reference lacks, or is not finite in, {listing(unjudged)}": unjudged,
    }
    notes = [f"{why}, which was not judged." for why, names in left_out.items() if names]
    lacks_density = case.evidence and not judge.has_fit(case.evidence.draws.sample)
    if lacks_density and judge.has_density(columns[~judge.unjudged[columns]]):
        notes.append("The draws are too rounded for the log density, so it was not compared.")
    return notes
