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
from pmbayes.checking.judging.decision import Case, Verdict, decide
from pmbayes.checking.reading import advice_on_missing
from pmbayes.checking.reference import health
from pmbayes.checking.reference.run import Reference, Search
from pmbayes.checking.sampler import EXACT
from pmbayes.checking.selection import EVERYTHING, Selection, label_switching_hint
from pmbayes.checking.target import HasDecisions, OutsideSupport, Target
from pmbayes.io.draws.trace import Trace
from pmbayes.stats import chains, disagreement
from pmbayes.stats.rounding import Storage
from pmbayes.stats.runner import Evidence, Runner
from pmbayes.stats.statistic import Columns, Sample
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
    """Judges draws of a target against its reference, in the variables of a `selection`.

    Attributes
    ----------
    unjudged : the columns that the reference lacks, or in which it is not finite
    """

    def __init__(
        self,
        target: Target,
        reference: Reference,
        tolerance: Tolerance,
        selection: Selection = EVERYTHING,
        progress: Progress = silent,
    ) -> None:
        self.target, self.reference, self._progress = target, reference, progress
        self.tolerance, self.selection = tolerance, selection
        self.names = np.array(variables.names(target.variables))
        self.unjudged, sd = ~np.isfinite(reference.statistics.mean), reference.statistics.sd
        whole = (reference.p == np.rint(reference.p)).all(axis=(0, 1))
        self._discrete = whole & (sd > 0) & (sd < _NARROW)
        self._latest: tuple[object, Sample, Runner | None] | None = None  # `_prepared`, by its key

    def verdict(self, trace: Trace, rng: np.random.Generator) -> Verdict:
        """On these draws."""
        return decide(self.case(trace, rng), self.tolerance)

    def columns(self, trace: Trace) -> tuple[Ints, Floats]:
        """The reference's columns that are judged, and the draws of those."""
        chosen = self.selection.judged(trace.variables)
        columns = variables.columns(self.target.variables, chosen)
        kept = variables.columns(trace.variables, chosen)[~self.unjudged[columns]]
        return columns[~self.unjudged[columns]], _only(trace.draws, kept)

    @one_blas_thread()
    def case(self, trace: Trace, rng: np.random.Generator) -> Case:
        """Where indices have two readings, a fault must show under both."""
        case = self._case(trace, rng)
        if trace.other_order is not None and _is_faulty(case):
            other = self._case(replace(trace, draws=trace.draws[..., trace.other_order]), rng)
            if not _is_faulty(other):
                return Case(obstacle=_TWO_READINGS)
        return case

    def _case(self, trace: Trace, rng: np.random.Generator) -> Case:
        columns, p = self.columns(trace)
        if not len(columns):
            return Case(obstacle="No variable is left to judge.")
        try:
            case = self._compared(p, columns, trace, rng)
        except OutsideSupport as error:
            return Case(broken=str(error))
        blocker = self._lacking(trace) or case.blocker
        if trace.by_exact and self.reference.engine == EXACT:
            blocker = blocker or _ITS_OWN
        if trace.by_reference:
            blocker = blocker or _DREW_IT
        remarks = (
            [f"The sampler recorded {trace.divergences:,} divergences."]
            if trace.divergences
            else []
        )
        worth_little = case.evidence is None or case.evidence.draws.least_ess < _CONVINCING
        if len(p) > p.shape[1] and worth_little:
            remarks.append(_AXES)
        if _is_faulty(case) and not (isinstance(self.target, HasDecisions) or self.selection.order):
            true = _only(
                self.reference.p, variables.columns(self.target.variables, trace.variables)
            )
            remarks.append(label_switching_hint(trace.variables, trace.draws, true))
        return replace(case, blocker=blocker, remarks=[*case.remarks, *remarks])

    def _compared(self, raw: Floats, columns: Ints, trace: Trace, rng: np.random.Generator) -> Case:
        """The case on `raw`, the judged columns of `trace`. May raise `OutsideSupport`."""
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
        p, tangle = chains.separate_chains(raw)
        stuck = _frozen(storage.apply(p), truth)
        p_joined, derived = chains.joined(p), bool(truth.derived)
        sample = self._sample(p_joined, columns, storage, truth.columns, derived=derived)
        if runner is None:
            problems = "; ".join(self.reference.problems)
            return Case(obstacle=f"The reference is unhealthy: {problems}. {self.reference.remedy}")
        if sample.p.shape[1] < chains.LEAST_LENGTH:
            return Case(obstacle=tangle)
        evidence = runner.run(sample, self.tolerance.shift, rng, independent=trace.independent)
        approximation = bool(trace.approximation)
        if approximation or not any(key in trace.stats for key in _OF_NUTS):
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

    def _lacking(self, trace: Trace) -> str:
        wanted = [
            x
            for x in self.selection.judged(self.target.variables)
            if x.free or self.selection.names
        ]
        if not (missing := [x.name for x in wanted if x not in trace.variables]):
            return ""
        flags = " ".join(
            f"--var {variable.name}" for variable in self.selection.judged(trace.variables)
        )
        advice = advice_on_missing(trace, missing, f"To judge what they hold, add: {flags}")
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
            runner = Runner(truth, search.ess, self._progress) if reference.healthy else None
            self._latest = key, truth, runner
        return self._latest[1:]

    def has_density(self, columns: Ints) -> bool:
        """Whether the target's own quantities can be worked out from these columns."""
        free = variables.free_columns(self.target.variables)
        return bool(self.target.quantity_names) and bool(np.isin(free, columns).all())

    def _stored(self, p: Floats, storage: Storage) -> tuple[Floats, Floats]:
        """Draws as they are compared, and as the target takes them. Tidying parts rounded ties."""
        stored = storage.apply(p)
        projected = self.target.project(stored)
        return stored if storage.slack else projected, projected

    def _sample(
        self, raw: Floats, columns: Ints, storage: Storage, shown: Columns, *, derived: bool
    ) -> Sample:
        p, projected = self._stored(raw, storage)
        if not (derived and self.has_density(columns)):
            return Sample(p, shown)
        is_free = np.isin(columns, variables.free_columns(self.target.variables))
        free = _only(projected, np.flatnonzero(is_free))
        events = self.target.best_actions(free) if isinstance(self.target, HasDecisions) else []
        return Sample(p, shown, self.target.test_quantities(free), events)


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
    columns = np.flatnonzero(varied & [not ruler.constant for ruler in truth.columns.scales])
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
    if evidence.draws.sample.size < _WASTED * evidence.draws.least_ess:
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
