"""Gathers the case on some draws, in the same way for every kind of target."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pmbayes.base import variables
from pmbayes.base.arrays import Floats, Ints, evenly
from pmbayes.base.errors import listing
from pmbayes.base.progress import Progress, silent
from pmbayes.base.threads import one_blas_thread
from pmbayes.base.variables import Variable
from pmbayes.checking import labels
from pmbayes.checking.judging.decision import Case, Verdict, decide
from pmbayes.checking.reference import health
from pmbayes.checking.reference.run import EXACT, Reference, Search
from pmbayes.checking.target import OutsideSupport, Target
from pmbayes.io.draws.trace import Given
from pmbayes.stats import chains, disagreement
from pmbayes.stats.probes import Columns, Sample
from pmbayes.stats.rounding import Storage
from pmbayes.stats.runner import Evidence, Runner
from pmbayes.stats.verdict import Tolerance

_NARROW = 30  # the sd under which whole numbers are counts or labels, and not rounded values
_LONG = 1_000  # draws, for all of which no working sampler stays in one place
_CONVINCING = 1_000  # an ESS that draws with their axes in the wrong order would not reach
_OF_NUTS = ("diverging", "energy", "depth")  # statistics that only a Markov chain records
_MIXED = 100  # the ESS within each chain, from which on chains that are apart are not merely slow
_WASTED = 20  # draws for each effective one, from which on a fit's own error is what is left
_AXES = "Are the axes in the order (chain, draw, variable)?"
_TWO_READINGS = (
    "The columns' indices could be labels or places, and the draws differ under only one of the "
    "two readings. Write places as p.1, p.2, ..., or use labels that are not numbers."
)
_DREW_IT = "This sampler drew the reference too, so agreeing with it proves nothing."
_ITS_OWN = (
    "The reference is drawn by exact too, so agreeing with it proves nothing. Use --reference pymc."
)


class Judge:
    """A target and its reference. If any variables are `selected`, only those are judged.

    Attributes
    ----------
    unjudged : the columns that the reference lacks, or in which it is not finite
    """

    def __init__(
        self,
        target: Target,
        reference: Reference,
        tolerance: Tolerance,
        selected: Sequence[str] = (),
        progress: Progress = silent,
    ) -> None:
        self.target, self.reference, self._progress = target, reference, progress
        self.tolerance, self.selected = tolerance, selected
        self.names = np.array(variables.names(target.variables))
        self.unjudged, sd = ~np.isfinite(reference.statistics.mean), reference.statistics.sd
        whole = (reference.p == np.rint(reference.p)).all(axis=(0, 1))
        self._discrete = whole & (sd > 0) & (sd < _NARROW)
        self._latest: tuple[object, Sample, Runner | None] | None = None  # `_prepared`, by its key

    def verdict(self, given: Given, rng: np.random.Generator) -> Verdict:
        """On these draws."""
        return decide(self.case(given, rng), self.tolerance)

    def chosen(self, held: Sequence[Variable]) -> list[Variable]:
        """Those of `held` that are to be judged."""
        if self.selected:
            return [variable for variable in held if variable.name in self.selected]
        if order := self.target.order:  # what is computed from components may depend on their order
            return [variable for variable in held if variable.free or variable.name in order.names]
        return list(held)

    def columns(self, given: Given) -> tuple[Ints, Floats]:
        """The reference's columns that are judged, and the draws of those."""
        chosen = self.chosen(given.variables)
        columns = variables.columns(self.target.variables, chosen)
        kept = variables.columns(given.variables, chosen)[~self.unjudged[columns]]
        return columns[~self.unjudged[columns]], _only(given.p, kept)

    @one_blas_thread()
    def case(self, given: Given, rng: np.random.Generator) -> Case:
        """Where indices have two readings, a fault must show under both."""
        case = self._case(given, rng)
        if given.other is not None and _is_faulty(case):
            other = self._case(replace(given, p=given.p[..., given.other]), rng)
            if not _is_faulty(other):
                return Case(obstacle=_TWO_READINGS)
        return case

    def _case(self, given: Given, rng: np.random.Generator) -> Case:
        columns, p = self.columns(given)
        if not len(columns):
            return Case(obstacle="No variable is left to judge.")
        try:
            case = self._compared(p, columns, given, rng)
        except OutsideSupport as error:
            return Case(broken=str(error))
        blocker = self._lacking(given) or case.blocker
        if given.by_exact and self.reference.engine == EXACT:
            blocker = blocker or _ITS_OWN
        if given.by_reference:
            blocker = blocker or _DREW_IT
        remarks = (
            [f"The sampler recorded {given.divergences:,} divergences."]
            if given.divergences
            else []
        )
        worth_little = case.evidence is None or case.evidence.draws.least < _CONVINCING
        if len(p) > p.shape[1] and worth_little:
            remarks.append(_AXES)
        if _is_faulty(case) and not (self.target.game or self.target.order):
            true = _only(
                self.reference.p, variables.columns(self.target.variables, given.variables)
            )
            remarks.append(labels.exchanged(given.variables, given.p, true))
        return replace(case, blocker=blocker, remarks=[*case.remarks, *remarks])

    def _compared(self, raw: Floats, columns: Ints, given: Given, rng: np.random.Generator) -> Case:
        """The case on `raw`, the judged columns of `given`. May raise `OutsideSupport`."""
        names, discrete = self.names[columns], self._discrete[columns]
        _check(~np.isfinite(raw), names, "are NaN or infinite in {}")
        true = chains.joined(_only(self.reference.p, columns))
        storage = Storage(raw, true, discrete)
        self.target.check_support(raw, storage.slack)
        fractions = np.abs(raw[..., discrete] - np.rint(raw[..., discrete])) > 1e-12
        _check(fractions, names[discrete], "are not whole numbers in {}, as the reference's are")
        if chains.joined(raw).shape[1] < chains.LEAST_LENGTH:
            return Case(obstacle=f"Chains of {raw.shape[1]} draws are too short to judge.")
        truth, runner = self._prepared(true, columns, storage)
        p, tangle = chains.untangled(raw)
        stuck = _frozen(storage.apply(p), truth)
        p_joined, derived = chains.joined(p), bool(truth.derived)
        sample = self._sample(p_joined, columns, storage, truth.columns, derived=derived)
        if runner is None:
            problems = "; ".join(self.reference.problems)
            return Case(obstacle=f"The reference is unhealthy: {problems}. {self.reference.remedy}")
        if sample.p.shape[1] < chains.LEAST_LENGTH:
            return Case(obstacle=tangle)
        evidence = runner.run(sample, self.tolerance.shift, rng, independent=given.independent)
        approximation = bool(given.approximation)
        if approximation or not any(key in given.steps for key in _OF_NUTS):
            evidence.findings += runner.far_off(evidence, approximation=approximation)
        unconverged = "" if approximation else stuck or _too_slow(evidence, p)
        excuse = unconverged or _rounded(evidence, storage)
        return Case(
            evidence,
            excuse=excuse and (tangle or excuse),
            blocker=tangle or storage.hides(names.tolist()),
            futile=_few_of_use(evidence) if approximation else stuck or _settled_apart(sample),
            remarks=[] if approximation else [_disagreement(sample)],
        )

    def _lacking(self, given: Given) -> str:
        wanted = [x for x in self.chosen(self.target.variables) if x.free or self.selected]
        if not (missing := [x.name for x in wanted if x not in given.variables]):
            return ""
        flags = " ".join(f"--var {variable.name}" for variable in self.chosen(given.variables))
        advice = given.advice(missing, f"To judge what they hold, add: {flags}")
        return f"The draws lack {listing(missing)}, so they cannot match. {advice}"

    def _prepared(
        self, true: Floats, columns: Ints, storage: Storage
    ) -> tuple[Sample, Runner | None]:
        """The reference as if stored like the draws, and its runner unless it is unhealthy."""
        key, reference = (columns.tobytes(), storage.key), self.reference
        if self._latest is None or self._latest[0] != key:
            stored = self._stored(true, storage)[0]
            countable = storage.countable(stored, self._discrete[columns])
            names = self.names[columns].tolist()
            shown = Columns(
                stored,
                names,
                storage.steps,
                remainder=storage.remainder,
                arrays=_arrays(self.target.variables, columns),
                countable=countable,
            )
            try:
                truth = self._sample(true, columns, storage, shown, derived=reference.healthy)
            except OutsideSupport:  # rounded as the draws are, it has no density
                truth = self._sample(true, columns, storage, shown, derived=False)
            truth, search = replace(truth, labels=reference.labels), reference.search or Search()
            runner = Runner(truth, search.worth, self._progress) if reference.healthy else None
            self._latest = key, truth, runner
        return self._latest[1:]

    def has_density(self, columns: Ints) -> bool:
        """Whether the target's own quantities can be worked out from these columns."""
        free = variables.free_columns(self.target.variables)
        return bool(self.target.derived_names) and bool(np.isin(free, columns).all())

    def _stored(self, p: Floats, storage: Storage) -> tuple[Floats, Floats]:
        """Draws as they are compared, and as the target takes them. Tidying parts rounded ties."""
        stored = storage.apply(p)
        tidy = self.target.tidy(stored)
        return stored if storage.slack else tidy, tidy

    def _sample(
        self, raw: Floats, columns: Ints, storage: Storage, shown: Columns, *, derived: bool
    ) -> Sample:
        p, tidy = self._stored(raw, storage)
        if not (derived and self.has_density(columns)):
            return Sample(p, shown)
        is_free = np.isin(columns, variables.free_columns(self.target.variables))
        free = _only(tidy, np.flatnonzero(is_free))
        return Sample(p, shown, self.target.derived(free), self.target.events(free))


def _only(p: Floats, columns: Ints) -> Floats:
    return p if len(columns) == p.shape[-1] else p[..., columns]


def _arrays(held: Sequence[Variable], columns: Ints) -> dict[str, Ints]:
    """For each vector or matrix that is judged whole, its positions among the judged `columns`."""
    positions = np.full(variables.width(held), -1)
    positions[columns] = np.arange(len(columns))
    return {
        variable.name: own.squeeze()
        for variable, own in variables.split(held, positions)
        if own.size > 1 and own.min() >= 0
    }


def _is_faulty(case: Case) -> bool:
    return bool(case.broken or (case.evidence and case.evidence.findings and not case.excuse))


def _check(bad: np.ndarray, names: np.ndarray, what: str) -> None:
    OutsideSupport.check(bad.any(axis=-1), what.format(listing(names[bad.any(axis=(0, 1))])))


def _frozen(p: Floats, truth: Sample) -> str:
    """Words for chains or a variable that never move, though the reference seldom repeats itself.

    Raises `OutsideSupport` if that cannot be a sampler that merely rejects its proposals.
    """
    some = np.sort(evenly(truth.rows, 200), axis=0)
    varied = (np.diff(some, axis=0) > 1e-12 * np.abs(some[0])).mean(axis=0) > 0.5
    columns = np.flatnonzero(varied & [not ruler.constant for ruler in truth.columns.rulers])
    p = p[..., columns]
    still = np.ptp(p, axis=1) == 0  # (chain, column)
    frozen_chains, frozen_columns = still.all(axis=1), still.all(axis=0)
    if not len(columns) or p.shape[1] < chains.LEAST_LENGTH:
        return ""
    if frozen_chains.any():
        text = f"The draws are frozen in {frozen_chains.sum()} of {len(p)} chains."
    elif frozen_columns.any():
        text = f"The draws of {truth.columns.names[columns[frozen_columns.argmax()]]} are frozen."
    else:
        return ""
    at_one_value = p[..., 0].size >= _LONG and not np.ptp(p, axis=(0, 1)).all()
    others_always_move = np.diff(p[~frozen_chains], axis=1).any(axis=-1).all()
    if at_one_value or (0 < frozen_chains.sum() < len(p) and others_always_move):
        raise OutsideSupport(text)
    return f"{text} Tune the sampler, or run it for longer."


def _too_slow(evidence: Evidence, p: Floats) -> str:
    """Words for chains whose pace could explain all the findings."""
    if not evidence.findings or (slow := chains.slowest(p)) is None:
        return ""
    return (
        f"The chains mix too slowly in {evidence.draws.sample.columns.names[slow]} to have "
        f"forgotten their starts, which may be why {evidence.findings[0].text}. Run them for "
        "longer."
    )


def _rounded(evidence: Evidence, storage: Storage) -> str:
    """Words for rounding that could explain all the findings."""
    names = evidence.draws.sample.columns.names
    return storage.explains(evidence.findings, names) if evidence.findings else ""


def _few_of_use(evidence: Evidence) -> str:
    """Words for runs of an approximation that are worth far less than their draws."""
    if evidence.draws.sample.size < _WASTED * evidence.draws.least:
        return ""
    return (
        "The runs of this approximation disagree, or repeat a few draws. That is an error of the "
        "fits, which more draws from them cannot remove: improve the fit, or use MCMC."
    )


def _settled_apart(sample: Sample) -> str:
    """Words for chains that each mix well, though in different places."""
    if (k := _furthest_apart(sample)) is None:
        return ""
    if not disagreement.ess_within(sample.z[..., k]) > _MIXED * len(sample.p):
        return ""
    return (
        "Each chain mixes well in a place of its own, so longer chains will not settle it. They "
        "may be stuck in different modes, or be different fits."
    )


def _disagreement(sample: Sample) -> str:
    if (k := _furthest_apart(sample)) is None:
        return ""
    return f"The chains disagree in {sample.columns.names[sample.columns.smooth[k]]}."


def _furthest_apart(sample: Sample) -> int | None:
    """The column of `z` in which the chains' means lie far apart, beside the spread within each."""
    if not 1 < len(sample.p) <= chains.LEAST_LENGTH or not len(sample.columns.smooth):
        return None
    means, within = sample.z.mean(axis=1), sample.z.var(axis=1).mean(axis=0)
    rhat = np.sqrt(1 + means.var(axis=0, ddof=1) / (within + 1e-300))
    return int(rhat.argmax()) if rhat.max() > health.APART and within[rhat.argmax()] else None
