"""Runs every check. It splits the draws, works out each ESS and shares out the false alarms."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain, product

import numpy as np

from pmbayes.base.arrays import Floats
from pmbayes.base.progress import Progress, silent
from pmbayes.base.tasks import in_parallel
from pmbayes.stats import doubts, findings, holdout, joint, runs
from pmbayes.stats.checks import CHECKS
from pmbayes.stats.ess import batch_checked, distinct_size, effective_size, estimate_design_effect
from pmbayes.stats.findings import Finding, QuantityTest
from pmbayes.stats.scale import ReferenceScale, Summary
from pmbayes.stats.significance import FALSE_ALARMS, Estimate
from pmbayes.stats.statistic import (
    HALF_OF_EACH,
    HALF_OF_THE_REFERENCE,
    QUANTITY,
    SCORE,
    THE_REFERENCE,
    Check,
    Sample,
    Statistic,
)
from pmbayes.stats.verdict import LEAST_ESS, Bound

_CERTAIN = 1e-7  # the p-value that a finding needs when chains mix poorly
_RELATED = 0.1  # a finding names a variable only if it correlates this much with the statistic
_LONG = 1_000_000  # a sample with this many values takes seconds to judge, so progress is shown

Outcome = tuple[list[Finding], list[Bound]]
Job = Callable[[], Outcome]


@dataclass(frozen=True, eq=False)
class Side:
    """The judged draws or the reference, with their effective sample sizes."""

    sample: Sample
    distinct: float  # a bound on every ESS, from repeated draws
    design_effect: float  # the factor by which an error that whole runs share inflates the ESS
    least_ess: float  # of any marginal, after both corrections
    mean_ess: dict[str, float]  # of each marginal's mean, by name

    def half(self, p: Floats) -> "Side":
        """The side that holds only the draws `p`, and has at most half of the ESS."""
        sample = Sample(p, self.sample.columns)
        least = min(self.least_ess / 2, sample.size)
        return replace(self, sample=sample, distinct=_distinct(sample), least_ess=least)

    def summary(self, scale: ReferenceScale, series: Floats) -> Summary:
        return scale.summarise(series, self.distinct).discounted(self.design_effect, self.least_ess)

    def mean(self, score: Statistic) -> Estimate:
        """A score's mean. Its ESS is at most its variables', whose slowness a half may not show."""
        series = score.values(self.sample)
        most = min(self.distinct, series.size, *(self.mean_ess[name] for name in score.variables))
        ess = np.fmin(effective_size(series), most) / self.design_effect
        return Estimate(series.mean(), series.var(), np.maximum(ess, 1))

    def share(self, event: Statistic, *, own_ess: bool = False) -> Estimate:
        """An event's share of the draws. Its `own_ess` is slow to compute, so that is optional."""
        series = event.values(self.sample)
        share = series.sum() / series.size
        ess = batch_checked(series, max(share * (1 - share), 0.5 / series.size), self.least_ess)
        if own_ess:
            ess = np.fmin(ess, effective_size(series.astype(float)))
        return Estimate(share, None, np.maximum(ess, 1))


@dataclass(eq=False)
class Evidence:
    """All that the checks found."""

    draws: Side
    reference: Side
    scales: dict[str, ReferenceScale]  # of each marginal, by name
    findings: list[Finding] = field(default_factory=list)
    bounds: list[Bound] = field(default_factory=list)  # on the mean and sd of each marginal
    flagged_bounds: list[Bound] = field(default_factory=list)  # on other quantities with a finding
    doubt: str = ""  # a sign of trouble that is too weak for a finding


@dataclass(eq=False)
class _Test:
    """The test that suits a statistic's kind. The reference's side is computed only once."""

    statistic: Statistic
    reference: Side
    level: float

    def run(self, draws: Side) -> Outcome:
        statistic, level, bounds = self.statistic, self.level, []
        if statistic.kind == QUANTITY:
            series, (scale, true, sd) = statistic.values(draws.sample), self._true_quantity
            if max(series.std(), sd) <= statistic.resolution:
                return [], []
            ours = draws.summary(scale, series)
            found = list(QuantityTest(statistic.name, scale, series, ours, true).findings(level))
            bounds = Bound.both(statistic.name, scale, ours, true) if statistic.bounded else []
        elif statistic.kind == SCORE:
            found = findings.of_score(statistic, draws.mean(statistic), self._true_mean, level)
        elif found := findings.of_event(statistic, draws.share(statistic), self._true_mean, level):
            share, expected = (x.share(statistic, own_ess=True) for x in (draws, self.reference))
            found = findings.of_event(statistic, share, expected, level)
        return _with_variables(found, statistic, draws.sample), bounds

    @cached_property
    def _true_quantity(self) -> tuple[ReferenceScale, Summary, float]:
        true = self.statistic.values(self.reference.sample)
        scale = ReferenceScale(true, self.statistic.resolution)
        return scale, self.reference.summary(scale, true), float(true.std())

    @cached_property
    def _true_mean(self) -> Estimate:
        estimate = self.reference.mean if self.statistic.kind == SCORE else self.reference.share
        return estimate(self.statistic)


class Runner:
    """Summarises a reference once, and then compares any number of samples with it.

    If the weights of its modes were estimated, their error is that of `weights_ess` independent
    draws. The `progress` callback is called for large samples only.
    """

    def __init__(
        self, reference: Sample, weights_ess: float = math.inf, progress: Progress = silent
    ) -> None:
        rng = np.random.default_rng(0)  # what is learnt from the reference is the same for all
        self._marginals = list(CHECKS[0].learn(reference, reference, rng))
        self._names, columns = [marginal.name for marginal in self._marginals], reference.columns
        derived = [ReferenceScale(x.values, x.resolution) for x in reference.derived]
        self._scales, self._progress = columns.scales + derived, progress
        self._truth, self._summaries = self._summarise(
            reference, "Reading the reference", extra_error=reference.size / weights_ess
        )
        halves = holdout.split(reference.p, rng, countable=columns.countable)
        seen, unseen = map(self._truth.half, halves)
        self._seen_half = seen.sample.p
        sides = {THE_REFERENCE: (self._truth, self._truth), HALF_OF_THE_REFERENCE: (seen, unseen)}
        self._learnt: list[tuple[Check, list[_Test]]] = []
        for check in CHECKS[1:]:
            if check.sees in sides:
                learnt_on, tested_on = sides[check.sees]
                learnt = list(check.learn(learnt_on.sample, learnt_on.sample, rng))
                tests = [_Test(statistic, tested_on, _level(check, learnt)) for statistic in learnt]
                self._learnt.append((check, tests))

    def run(
        self, draws: Sample, shift: float, rng: np.random.Generator, *, independent: bool = False
    ) -> Evidence:
        """Run every check. If draws are known to be `independent`, chains that disagree are wrong.

        A drift counts as a doubt if it is well over the tolerated `shift`.
        """
        side, summaries = self._summarise(draws, "Comparing each variable", independent=independent)
        evidence = Evidence(side, self._truth, dict(zip(self._names, self._scales, strict=True)))
        self._test_marginals(evidence, summaries, shift)
        jobs = chain(self._jobs_learnt_from_reference(side), self._jobs_on_halves(side, rng))
        for found, bounds in in_parallel(jobs):
            evidence.findings += found
            evidence.flagged_bounds += bounds
        if side.least_ess < LEAST_ESS:
            # Such chains may never have been where they are slow, so their errors are too small.
            evidence.findings = [x for x in evidence.findings if x.p_value < _CERTAIN]
        return evidence

    def far_off(self, evidence: Evidence, *, approximation: bool) -> list[Finding]:
        """A finding if the chains are separate fits that are all far off.

        Unless they are known to be runs of an `approximation`, they must look like such fits.
        """
        draws = evidence.draws.sample
        if evidence.draws.least_ess >= LEAST_ESS:  # the runs agree, so the usual tests suffice
            return []
        if not (approximation or runs.look_like_fits(draws, self._truth.sample)):
            return []
        return runs.all_far_off(draws, self._summaries, _CERTAIN, resampled=not approximation)

    def _report(self, task: str, done: int, total: int, sample: Sample) -> None:
        if sample.p.size >= _LONG:
            self._progress(task, done, total)

    def _summarise(
        self, sample: Sample, task: str, *, independent: bool = False, extra_error: float = 0.0
    ) -> tuple[Side, list[Summary]]:
        """Work out a sample's effective sizes, and the summary of each marginal."""
        distinct, summaries = _distinct(sample), []

        def summarise(k: int) -> Summary:
            return self._scales[k].summarise(self._marginals[k].values(sample), distinct)

        for summary in in_parallel(partial(summarise, k) for k in range(len(self._marginals))):
            summaries.append(summary)
            self._report(task, len(summaries), len(self._marginals), sample)
        if independent:
            effect, summaries = 1.0, [x.with_ess(min(distinct, sample.size)) for x in summaries]
        else:
            ratios, freedoms = np.transpose([x.between_chains for x in summaries])
            effect = estimate_design_effect(ratios, freedoms) * (1 + extra_error)
        smooth = [x for x, scale in zip(summaries, self._scales, strict=True) if not scale.lumpy]
        sizes = [part.ess for x in smooth or summaries for part in (x.mean, x.spread)]
        least = max(float(np.fmin.reduce(sizes, initial=sample.size)) / effect, 1.0)
        summaries = [summary.discounted(effect, least) for summary in summaries]
        mean_ess = {name: x.mean.ess for name, x in zip(self._names, summaries, strict=True)}
        return Side(sample, distinct, effect, least, mean_ess), summaries

    def _test_marginals(self, evidence: Evidence, summaries: list[Summary], shift: float) -> None:
        draws, level = evidence.draws.sample, _level(CHECKS[0], self._marginals)
        every = zip(self._marginals, self._scales, summaries, self._summaries, strict=True)
        for marginal, scale, ours, true in every:
            test = QuantityTest(marginal.name, scale, marginal.values(draws), ours, true)
            reference = marginal.values(self._truth.sample)
            found = findings.by_probabilities(list(test.findings(level)), test.series, reference)
            evidence.findings += _with_variables(found, marginal, draws)
            evidence.bounds += Bound.both(marginal.name, scale, ours, true)
            evidence.doubt = evidence.doubt or doubts.of(test, reference, shift, len(summaries))

    def _jobs_learnt_from_reference(self, draws: Side) -> Iterator[Job]:
        """One job for each check that learnt from the reference alone."""
        countable = draws.sample.columns.countable
        overlaps = countable and holdout.overlap(draws.sample.p, self._seen_half)

        def job(check: Check, tests: list[_Test]) -> Outcome:
            # Draws from the half that was learnt from keep its rules too well, which is no fault.
            fits_too_well = overlaps and check.sees == HALF_OF_THE_REFERENCE
            found = [finding for test in tests for finding in test.run(draws)[0]]
            return [x for x in found if x.size > 0 or not fits_too_well], []

        return (partial(job, *learnt) for learnt in self._learnt)

    def _jobs_on_halves(self, draws: Side, rng: np.random.Generator) -> Iterator[Job]:
        """One job for each other check and half. They learn here, in turn, as they use `rng`."""
        countable = draws.sample.columns.countable
        splits = holdout.split_both(draws.sample.p, self._truth.sample.p, rng, countable=countable)
        ours, true = list(map(draws.half, splits[0])), list(map(self._truth.half, splits[1]))
        steps = list(product((0, 1), (check for check in CHECKS if check.sees == HALF_OF_EACH)))
        for done, (half, check) in enumerate(steps):
            self._report("Comparing the variables jointly", done, len(steps), draws.sample)
            learnt = list(check.learn(ours[half].sample, true[half].sample, rng))
            tests = [_Test(x, true[1 - half], _level(check, learnt) / 2) for x in learnt]
            yield partial(self._run_on_half, tests, ours[1 - half], draws)

    def _run_on_half(self, tests: list[_Test], half: Side, whole: Side) -> Outcome:
        """Keep the findings on a half that also hold on all draws, with the figures of all draws.

        The p-value is no smaller than on the half, since nothing was learnt from that.
        """
        confirmed: list[Finding] = []
        flagged: list[Bound] = []
        for test in tests:
            on_half, bounds = test.run(half)
            p_values = {finding.aspect: finding.p_value for finding in on_half}
            on_all = replace(test, reference=self._truth).run(whole)[0] if on_half else []
            if both := [finding for finding in on_all if finding.aspect in p_values]:
                confirmed += [replace(x, p_value=max(x.p_value, p_values[x.aspect])) for x in both]
                flagged += bounds
        return confirmed, flagged


def _level(check: Check, statistics: Sequence[Statistic]) -> float:
    """The chance of a false alarm that each of a check's statistics may have, by Bonferroni."""
    return FALSE_ALARMS * check.weight / sum(row.weight for row in CHECKS) / len(statistics)


def _distinct(sample: Sample) -> float:
    return distinct_size(sample.p) if sample.columns.countable else math.inf


def _with_variables(found: list[Finding], statistic: Statistic, draws: Sample) -> list[Finding]:
    """Name the statistic's variables in each finding, or else the two that it follows most."""
    names, smooth = statistic.variables, draws.columns.smooth
    if found and statistic.find_variables:
        names = statistic.find_variables(draws)
    elif found and not names and len(smooth):
        series = joint.rows(statistic.values(draws)[..., None].astype(float), 20_000)
        features = joint.features(joint.rows(draws.z, 20_000), np.arange(2 * len(smooth)))
        with np.errstate(all="ignore"):
            y, x = ((v - v.mean(axis=0)) / v.std(axis=0) for v in (series, features))
        related = np.nan_to_num(abs(y.T @ x) / len(series)).reshape(2, -1).max(axis=0)
        closest = [k for k in np.argsort(-related)[:2] if related[k] > _RELATED]
        names = draws.columns.named(smooth[closest])
    return [replace(finding, variables=tuple(names)) for finding in found]
