"""Runs every check. It alone halves the draws, settles the ESS and shares out the false alarms."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain, product

import numpy as np

from pmbayes.base.arrays import Floats
from pmbayes.base.threads import side_by_side
from pmbayes.stats import doubts, findings, holdout, joint, runs
from pmbayes.stats.checks import CHECKS, HALF_OF_EACH, HALF_OF_THE_REFERENCE, THE_REFERENCE, Check
from pmbayes.stats.ess import batch_checked, distinct_size, effective_size, run_error
from pmbayes.stats.findings import Finding
from pmbayes.stats.scale import Reading, ReferenceScale
from pmbayes.stats.significance import FALSE_ALARMS, Estimate
from pmbayes.stats.statistic import QUANTITY, SCORE, Sample, Statistic
from pmbayes.stats.verdict import LEAST_ESS, Bound

_PLAIN = 1e-7  # the p-value that a finding needs when chains mix poorly
_TELLING = 0.1  # a correlation with a probe, from which on a variable is named in its finding
_LONG = 1_000_000  # values in a sample, from which on judging it takes seconds

Shown = tuple[list[Finding], list[Bound]]


@dataclass(frozen=True, eq=False)
class Side:
    """A sample, and what it is worth.

    Attributes
    ----------
    distinct : a bound on every ESS, from repeated draws
    design_effect : the factor by which ArviZ's ESS is too high, from an error that whole runs share
    least_ess : the least ESS of any marginal, after both
    mean_ess : the ESS of each marginal's mean
    """

    sample: Sample
    distinct: float
    design_effect: float
    least_ess: float
    mean_ess: dict[str, float]

    def half(self, p: Floats) -> "Side":
        """No half is worth more than its share of the whole."""
        sample = Sample(p, self.sample.columns)
        least = min(self.least_ess / 2, sample.size)
        return replace(self, sample=sample, distinct=_distinct(sample), least_ess=least)

    def reading(self, ruler: ReferenceScale, series: Floats) -> Reading:
        """Of a quantity."""
        return ruler.read(series, self.distinct).discounted(self.design_effect, self.least_ess)

    def mean(self, series: Floats, variables: Sequence[str]) -> Estimate:
        """Of a score. One half may never show how slowly its variables move."""
        most = min(self.distinct, series.size, *(self.mean_ess[name] for name in variables))
        ess = np.fmin(effective_size(series), most) / self.design_effect
        return Estimate(series.mean(), series.var(), 1).worth(ess)

    def share(self, series: Floats, *, closely: bool = False) -> Estimate:
        """Of an event. Its own ESS, which takes longer to find, is only looked at `closely`."""
        share = series.sum() / series.size
        ess = batch_checked(series, max(share * (1 - share), 0.5 / series.size), self.least_ess)
        if closely:
            ess = np.fmin(ess, effective_size(series.astype(float)))
        return Estimate(np.array([share]), None, 1).worth(np.array([ess]))


@dataclass(eq=False)
class Evidence:
    """All that the checks found.

    Attributes
    ----------
    bounds : on the mean and spread of each marginal
    flagged_bounds : on those of each learnt quantity that has a finding
    rulers : each marginal's, by name
    doubt : a sign of trouble that is too weak for a finding
    """

    draws: Side
    reference: Side
    scales: dict[str, ReferenceScale]
    findings: list[Finding] = field(default_factory=list)
    bounds: list[Bound] = field(default_factory=list)
    flagged_bounds: list[Bound] = field(default_factory=list)
    doubt: str = ""


@dataclass(eq=False)
class _Test:
    """The test that suits a probe's kind. Its reference's side is worked out once for all draws."""

    probe: Statistic
    reference: Side
    level: float

    def on(self, draws: Side) -> Shown:
        """What it finds in these draws."""
        probe, ours, bounds = self.probe, self.probe.values(draws.sample), []
        if probe.kind == QUANTITY:
            ruler, true, sd = self._quantity
            if max(ours.std(), sd) <= probe.resolution:
                return [], []
            reading = draws.reading(ruler, ours)
            shown = list(findings.of_quantity(probe.name, ruler, ours, reading, true, self.level))
            bounds = Bound.both(probe.name, ruler, reading, true) if probe.bounded else []
        elif probe.kind == SCORE:
            mean = draws.mean(ours, probe.variables)
            shown = findings.of_score(probe, mean, self._mean, self.level)
        elif shown := findings.of_event(probe, draws.share(ours), self._share, self.level):
            true_share = self.reference.share(probe.values(self.reference.sample), closely=True)
            shown = findings.of_event(
                probe, draws.share(ours, closely=True), true_share, self.level
            )
        return _with_variables(shown, probe, draws.sample), bounds

    @cached_property
    def _quantity(self) -> tuple[ReferenceScale, Reading, float]:
        true = self.probe.values(self.reference.sample)
        ruler = ReferenceScale(true, self.probe.resolution)
        return ruler, self.reference.reading(ruler, true), float(true.std())

    @cached_property
    def _mean(self) -> Estimate:
        return self.reference.mean(self.probe.values(self.reference.sample), self.probe.variables)

    @cached_property
    def _share(self) -> Estimate:
        return self.reference.share(self.probe.values(self.reference.sample))


class Runner:
    """A reference, read once, to compare any number of samples with.

    If the weights of its modes were estimated, their error is that of `worth` independent draws.
    `progress` hears of long work only.
    """

    def __init__(
        self,
        reference: Sample,
        worth: float = math.inf,
        progress: Callable[[str, int, int], None] | None = None,
    ) -> None:
        rng = np.random.default_rng(0)  # what is learnt from the reference is the same for all
        self._marginals = list(CHECKS[0].learn(reference, reference, rng))
        self._names, columns = [probe.name for probe in self._marginals], reference.columns
        self._rulers = columns.scales + [
            ReferenceScale(x.values, x.resolution) for x in reference.derived
        ]
        self._progress = progress
        self._truth, self._readings = self._read(
            reference, "Reading the reference", extra_error=reference.size / worth
        )
        seen, unseen = map(self._truth.half, holdout.of_one(reference.p, rng, columns.countable))
        self._seen_half = seen.sample.p
        sides = {THE_REFERENCE: (self._truth, self._truth), HALF_OF_THE_REFERENCE: (seen, unseen)}
        self._learnt: list[tuple[Check, list[_Test]]] = []
        for check in CHECKS[1:]:
            if check.sees in sides:
                learnt_on, tested_on = sides[check.sees]
                probes = list(check.learn(learnt_on.sample, learnt_on.sample, rng))
                tests = [_Test(probe, tested_on, _level(check, probes)) for probe in probes]
                self._learnt.append((check, tests))

    def run(
        self, draws: Sample, shift: float, rng: np.random.Generator, *, independent: bool = False
    ) -> Evidence:
        """If draws are known to be `independent`, chains that disagree are a fault.

        A drift counts as a doubt if it is well over the tolerated `shift`.
        """
        side, readings = self._read(draws, "Comparing each variable", independent=independent)
        evidence = Evidence(side, self._truth, dict(zip(self._names, self._rulers, strict=True)))
        self._test_marginals(evidence, readings, shift)
        jobs = chain(self._learnt_jobs(side), self._jobs_on_halves(side, rng))
        for shown, bounds in side_by_side(jobs):
            evidence.findings += shown
            evidence.flagged_bounds += bounds
        if side.least_ess < LEAST_ESS:
            # Such chains may never have been where they are slow, so their errors are too small.
            evidence.findings = [x for x in evidence.findings if x.p_value < _PLAIN]
        return evidence

    def far_off(self, evidence: Evidence, *, approximation: bool) -> list[Finding]:
        """A finding if the chains are separate fits that are all far off.

        Unless they are known to be runs of an `approximation`, they must look like such fits.
        """
        draws = evidence.draws.sample
        if (
            evidence.draws.least_ess >= LEAST_ESS
        ):  # the runs agree, so the usual tests have the power
            return []
        if not (approximation or runs.look_like_fits(draws, self._truth.sample)):
            return []
        return runs.all_far_off(draws, self._readings, _PLAIN, resampled=not approximation)

    def _count(self, task: str, done: int, total: int, sample: Sample) -> None:
        if self._progress and sample.p.size >= _LONG:
            self._progress(task, done, total)

    def _read(
        self, sample: Sample, task: str, *, independent: bool = False, extra_error: float = 0.0
    ) -> tuple[Side, list[Reading]]:
        """What a sample is worth, and the reading of each marginal."""
        distinct, readings = _distinct(sample), []

        def read(probe: Statistic, ruler: ReferenceScale) -> Reading:
            return ruler.read(probe.values(sample), distinct)

        pairs = zip(self._marginals, self._rulers, strict=True)
        for reading in side_by_side(partial(read, *pair) for pair in pairs):
            readings.append(reading)
            self._count(task, len(readings), len(self._marginals), sample)
        if independent:
            design_effect, readings = 1.0, [x.worth(min(distinct, sample.size)) for x in readings]
        else:
            design_effect = run_error(*np.transpose([x.scatter for x in readings])) * (
                1 + extra_error
            )
        smooth = [x for x, ruler in zip(readings, self._rulers, strict=True) if not ruler.lumpy]
        sizes = [part.ess for x in smooth or readings for part in (x.mean, x.spread)]
        least = max(float(np.fmin.reduce(sizes, initial=sample.size)) / design_effect, 1.0)
        readings = [reading.discounted(design_effect, least) for reading in readings]
        mean_ess = {name: x.mean.ess for name, x in zip(self._names, readings, strict=True)}
        return Side(sample, distinct, design_effect, least, mean_ess), readings

    def _test_marginals(self, evidence: Evidence, readings: list[Reading], shift: float) -> None:
        draws, level = evidence.draws.sample, _level(CHECKS[0], self._marginals)
        every = zip(self._marginals, self._rulers, readings, self._readings, strict=True)
        for probe, ruler, ours, true in every:
            series = probe.values(draws)
            shown = findings.of_quantity(probe.name, ruler, series, ours, true, level)
            evidence.findings += _with_variables(list(shown), probe, draws)
            evidence.bounds += Bound.both(probe.name, ruler, ours, true)
            evidence.doubt = evidence.doubt or doubts.of(
                probe.name, ruler, series, probe.values(self._truth.sample), shift, len(readings)
            )

    def _learnt_jobs(self, draws: Side) -> Iterator[Callable[[], Shown]]:
        """One for each check that learnt from the reference alone."""
        countable = draws.sample.columns.countable
        overlaps = countable and holdout.overlap(draws.sample.p, self._seen_half)

        def tested(check: Check, tests: list[_Test]) -> Shown:
            fits_too_well = overlaps and check.sees == HALF_OF_THE_REFERENCE  # which is no fault
            shown = [finding for test in tests for finding in test.on(draws)[0]]
            return [x for x in shown if x.size > 0 or not fits_too_well], []

        return (partial(tested, *learnt) for learnt in self._learnt)

    def _jobs_on_halves(
        self, draws: Side, rng: np.random.Generator
    ) -> Iterator[Callable[[], Shown]]:
        """One for each other check and each half. They learn here, in turn, as they use `rng`."""
        whole, countable = (draws, self._truth), self._truth.sample.columns.countable
        parts = holdout.both([side.sample.p for side in whole], rng, countable=countable)
        ours, true = ([side.half(p) for p in pair] for side, pair in zip(whole, parts, strict=True))
        steps = list(product((0, 1), (check for check in CHECKS if check.sees == HALF_OF_EACH)))
        for done, (half, check) in enumerate(steps):
            self._count("Comparing the variables jointly", done, len(steps), draws.sample)
            probes = list(check.learn(ours[half].sample, true[half].sample, rng))
            tests = [_Test(probe, true[1 - half], _level(check, probes) / 2) for probe in probes]
            yield partial(self._on_half, tests, ours[1 - half], draws)

    def _on_half(self, tests: list[_Test], half: Side, whole: Side) -> Shown:
        """A finding on one half must hold for all the draws too, and its figures are theirs."""
        held: list[Finding] = []
        flagged: list[Bound] = []
        for test in tests:
            shown, bounds = test.on(half)
            on_all = replace(test, reference=self._truth).on(whole)[0] if shown else []
            if confirmed := list(_confirmed(shown, on_all)):
                held += confirmed
                flagged += bounds
        return held, flagged


def _level(check: Check, probes: Sequence[Statistic]) -> float:
    """The chance of a false alarm that each of a check's probes may have, by Bonferroni's bound."""
    return FALSE_ALARMS * check.weight / sum(row.weight for row in CHECKS) / len(probes)


def _distinct(sample: Sample) -> float:
    return distinct_size(sample.p) if sample.columns.countable else math.inf


def _confirmed(on_half: list[Finding], on_all: list[Finding]) -> Iterator[Finding]:
    """Those on all draws, with the p-values of the half, from which nothing was learnt."""
    chances = {finding.aspect: finding.p_value for finding in on_half}
    for finding in on_all:
        if finding.aspect in chances:
            yield replace(finding, p_value=max(finding.p_value, chances[finding.aspect]))


def _with_variables(shown: list[Finding], probe: Statistic, draws: Sample) -> list[Finding]:
    """Each finding with the probe's variables, or else with the two that it follows most."""
    names, smooth = list(probe.variables), draws.columns.smooth
    if shown and probe.culprits:
        names = list(probe.culprits(draws))
    elif shown and not names and len(smooth):
        series = joint.rows(probe.values(draws)[..., None].astype(float), 20_000)
        features = joint.features(joint.rows(draws.z, 20_000), np.arange(2 * len(smooth)))
        with np.errstate(all="ignore"):
            standard = [(x - x.mean(axis=0)) / x.std(axis=0) for x in (series, features)]
        ties = (
            np.nan_to_num(abs(standard[0].T @ standard[1]) / len(series)).reshape(2, -1).max(axis=0)
        )
        names = draws.columns.named(smooth[k] for k in np.argsort(-ties)[:2] if ties[k] > _TELLING)
    return [replace(finding, variables=tuple(names)) for finding in shown]
