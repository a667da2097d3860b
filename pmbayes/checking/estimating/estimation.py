"""Adds estimates, corrections and answers on accuracy to a validation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from pmbayes.base import variables
from pmbayes.base.variables import Variable
from pmbayes.checking.estimating import accuracy, table
from pmbayes.checking.estimating.accuracy import Answer
from pmbayes.checking.estimating.table import Estimate, Estimator
from pmbayes.checking.estimating.weights import Weights
from pmbayes.checking.judging.assessment import Assessment
from pmbayes.checking.judging.judge import Judge
from pmbayes.checking.quantities import UserQuantity
from pmbayes.checking.selection import Selection
from pmbayes.checking.target import HasDecisions, Target
from pmbayes.io.draws.trace import Trace
from pmbayes.stats.chains import LEAST_LENGTH, joined
from pmbayes.stats.estimates import Measured


@dataclass(frozen=True, eq=False)
class Estimation:
    """The `rows` of the table, the scalars of each of its `groups`, and the new assessments."""

    rows: list[Estimate]
    groups: dict[str, list[str]]
    samplers: dict[str, Assessment]
    warnings: list[str]


def names_in(target: Target, selection: Selection, own: Sequence[UserQuantity]) -> list[str]:
    """What `accuracy` may name: each quantity and variable of the table, and their scalars."""
    every = [*(quantity.variable for quantity in own), *selection.judged(target.variables)]
    if isinstance(target, HasDecisions):
        every += [Variable(name, (target.about.actions,)) for name in (table.LOSS, table.BEST)]
    return list(dict.fromkeys([*(variable.name for variable in every), *variables.names(every)]))


def estimate(
    judge: Judge,
    traces: Mapping[str, Trace],
    assessed: Mapping[str, Assessment],
    tolerances: Mapping[str, float],
    reference_name: str,
) -> Estimation:
    """Measure the reference and each sampler's draws, and answer for each of the `tolerances`."""
    estimator, samplers = Estimator(judge), {}
    rows = estimator.reference_rows(reference_name)
    for name, assessment in assessed.items():
        measured: dict[str, Measured] = {}
        trace, weights = traces.get(name), Weights.of(assessment.log_ratios)
        if trace is not None and joined(trace.draws).shape[1] >= LEAST_LENGTH:
            measured, its_rows = estimator.measure(name, trace, weights)
            rows += its_rows
        answers = {
            key: _answer(estimator, key, tolerance, measured, assessment, trace)
            for key, tolerance in tolerances.items()
        }
        samplers[name] = replace(assessment, weights=weights.smoothed if weights else None)
        if answers:
            samplers[name] = replace(
                samplers[name],
                good_enough={key: x.good_enough for key, x in answers.items()},
                accuracy_reasons={key: x.reason for key, x in answers.items()},
                draws_to_decide={key: x.draws_needed for key, x in answers.items()},
            )
    warnings = [
        f"The quantity {name} is NaN or infinite in the reference, so it was not judged there."
        for name in (quantity.variable.name for quantity in judge.quantities)
        if name in estimator.incomplete
    ]
    return Estimation(table.in_order(rows, estimator.groups), estimator.groups, samplers, warnings)


def _answer(
    estimator: Estimator,
    name: str,
    tolerance: float,
    measured: Mapping[str, Measured],
    assessment: Assessment,
    trace: Trace | None,
) -> Answer:
    scalars = estimator.groups.get(name, [name])
    if trace is None or assessment.untrusted:
        return Answer(None, (assessment.untrusted or assessment.reason).rstrip("."))
    if name in estimator.incomplete or not estimator.truth.keys() >= set(scalars):
        return Answer(None, f"the reference lacks {name}, or is not finite in it")
    if not measured.keys() >= set(scalars):
        return Answer(None, f"the draws lack {name}, or are not finite in it")
    pairs = {scalar: (measured[scalar], estimator.truth[scalar]) for scalar in scalars}
    chains, length, _ = trace.draws.shape
    answer = accuracy.answer(pairs, tolerance, (chains, length))
    if assessment.is_invalid and answer.good_enough is not False:  # their mixing was not checked
        return Answer(None, assessment.reason.rstrip("."))
    return answer
