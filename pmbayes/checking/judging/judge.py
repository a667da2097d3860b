"""Runs the checks on some draws, in the same way for every kind of target."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from pmbayes.base import variables
from pmbayes.base.arrays import Floats, Ints, evenly
from pmbayes.base.errors import listing
from pmbayes.base.progress import Progress, silent
from pmbayes.base.tasks import one_blas_thread
from pmbayes.base.variables import Variable
from pmbayes.checking.judging.decision import Case, Verdict, decide
from pmbayes.checking.quantities import UserQuantity, evaluated, with_inputs
from pmbayes.checking.reading import advice_on_missing
from pmbayes.checking.reference import health
from pmbayes.checking.reference.run import Reference, Search
from pmbayes.checking.sampler import EXACT
from pmbayes.checking.selection import EVERYTHING, Selection, label_switching_hint
from pmbayes.checking.target import HasDecisions, HasNuts, OutsideSupport, Target
from pmbayes.io.draws.trace import Trace
from pmbayes.stats import chains, disagreement
from pmbayes.stats.rounding import Storage
from pmbayes.stats.runner import Evidence, Runner
from pmbayes.stats.statistic import Columns, Quantity, Sample
from pmbayes.stats.verdict import Tolerance

_NARROW = 30  # whole numbers with a smaller sd are counts or labels, and not rounded values
_LONG = 1_000  # no working sampler keeps one value for this many draws
_CONVINCING = 1_000  # an ESS that draws with their axes in the wrong order would not reach
_NUTS_STATS = ("diverging", "energy", "depth")  # statistics that only a Markov chain records
_MIXED = 100  # chains that disagree are not merely slow if each has this ESS on its own
_WASTED = 20  # with this many draws for each effective one, only the fits' own error is left
_AXES = "Are the axes in the order (chain, draw, variable)?"
_NOT_WHOLE = "are not whole numbers in {}, as the reference's are"
_AMBIGUOUS_INDICES = (
    "The columns' indices could be labels or positions, and the draws differ under only one of the "
    "two readings. Write positions as p.1, p.2, ..., or use labels that are not numbers."
)
_STUCK_APART = (
    "Each chain mixes well in a place of its own, so longer chains will not settle it. They may be "
    "stuck in different modes, or be different fits."
)
_DREW_THE_REFERENCE = "This sampler drew the reference too, so agreeing with it proves nothing."
_EXACT_AGAINST_ITSELF = "The reference is drawn by exact too, so agreeing with it proves nothing."


class Judge:
    """Judges draws of a target against its reference, in the variables of a `selection`.

    The user's own `quantities` are judged beside them.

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
        quantities: Sequence[UserQuantity] = (),
    ) -> None:
        self.target, self.reference, self._progress = target, reference, progress
        self.tolerance, self.selection = tolerance, selection
        self.quantities = quantities
        self.names = np.array(variables.names(target.variables))
        self.unjudged, sd = ~np.isfinite(reference.statistics.mean), reference.statistics.sd
        whole = (reference.p == np.rint(reference.p)).all(axis=(0, 1))
        self._discrete = whole & (sd > 0) & (sd < _NARROW)
        self._latest: tuple[object, Sample, Runner | None] | None = None  # `_prepared`, by its key

    def verdict(self, trace: Trace, rng: np.random.Generator) -> Verdict:
        """The verdict on the draws of `trace`."""
        return decide(self.case(trace, rng), self.tolerance)

    def columns(self, trace: Trace) -> tuple[Ints, Floats]:
        """The reference's columns that are judged, and the draws of those."""
        chosen = self.selection.judged(trace.variables)
        columns = variables.columns(self.target.variables, chosen)
        kept = variables.columns(trace.variables, chosen)[~self.unjudged[columns]]
        return columns[~self.unjudged[columns]], _select(trace.draws, kept)

    @one_blas_thread()
    def case(self, trace: Trace, rng: np.random.Generator) -> Case:
        """Run the checks. If indices could be labels or positions, a fault must show for both."""
        case = self._case(trace, rng)
        if trace.other_order is not None and case.shows_a_fault:
            other = self._case(replace(trace, draws=trace.draws[..., trace.other_order]), rng)
            if not other.shows_a_fault:
                return Case(explanation=_AMBIGUOUS_INDICES)
        return case

    def _case(self, trace: Trace, rng: np.random.Generator) -> Case:
        columns, p = self.columns(trace)
        if not len(columns):
            return Case(explanation="No variable is left to judge.")
        try:
            case = self._compared(p, columns, trace, rng)
        except OutsideSupport as error:
            return Case(is_invalid=True, explanation=str(error))
        vetoes, remarks = [*self._missing_variables(trace), *case.vetoes], list(case.remarks)
        is_exact_twice = trace.by_exact and self.reference.engine == EXACT
        if is_exact_twice:
            advice = " Use --reference pymc." if isinstance(self.target, HasNuts) else ""
            vetoes.append(_EXACT_AGAINST_ITSELF + advice)
        elif trace.by_reference:
            vetoes.append(_DREW_THE_REFERENCE)
        if trace.divergences:
            remarks.append(f"The sampler recorded {trace.divergences:,} divergences.")
        has_low_ess = case.evidence is None or case.evidence.draws.least_ess < _CONVINCING
        if len(p) > p.shape[1] and has_low_ess:
            remarks.append(_AXES)
        may_need_sorting = not isinstance(self.target, HasDecisions) and not self.selection.order
        if case.shows_a_fault and may_need_sorting:
            shared = variables.columns(self.target.variables, trace.variables)
            true = _select(self.reference.p, shared)
            remarks.append(label_switching_hint(trace.variables, trace.draws, true))
        is_circular = is_exact_twice or trace.by_reference
        return replace(case, vetoes=vetoes, remarks=remarks, is_circular=is_circular)

    def _compared(self, raw: Floats, columns: Ints, trace: Trace, rng: np.random.Generator) -> Case:
        """The case on `raw`, the judged columns of `trace`. May raise `OutsideSupport`."""
        names, discrete = self.names[columns], self._discrete[columns]
        _refuse_any(~np.isfinite(raw), names, "are NaN or infinite in {}")
        true = chains.joined(_select(self.reference.p, columns))
        storage = Storage(raw, true, discrete)
        self.target.check_support(raw, storage.slack)
        fractions = np.abs(raw[..., discrete] - np.rint(raw[..., discrete])) > 1e-12
        _refuse_any(fractions, names[discrete], _NOT_WHOLE)
        if chains.joined(raw).shape[1] < chains.LEAST_LENGTH:
            return Case(explanation=f"Chains of {raw.shape[1]} draws are too short to judge.")
        own, true_own, own_names = self._own_quantities(trace, columns, storage)
        _refuse_any(~np.isfinite(own), np.array(own_names), "are NaN or infinite in {}")
        truth, runner = self._prepared(true, columns, storage, _listed(true_own, own_names))
        # `bad_layout` is a sentence on duplicated or mixed-up chains.
        p, bad_layout = chains.separate_chains(np.dstack([raw, own]) if own_names else raw)
        p, own = p[..., : len(columns)], chains.joined(p[..., len(columns) :])
        frozen = _frozen(storage.apply(p), truth)
        derived = self.has_fit(truth)
        sample = self._sample(chains.joined(p), columns, storage, truth.columns, derived=derived)
        sample = replace(sample, derived=[*_listed(own, own_names), *sample.derived])
        if runner is None:
            problems, remedy = "; ".join(self.reference.problems), self.reference.remedy
            return Case(explanation=f"The reference is unhealthy: {problems}. {remedy}")
        if sample.p.shape[1] < chains.LEAST_LENGTH:
            return Case(explanation=bad_layout)
        evidence = runner.run(sample, self.tolerance.shift, rng, independent=trace.independent)
        approximation = bool(trace.approximation)
        if approximation or not any(key in trace.stats for key in _NUTS_STATS):
            evidence.findings += runner.far_off(evidence, approximation=approximation)
        if approximation:
            confounder, futility, remark = "", _wasted_runs(evidence), ""
        else:
            remark, stuck_apart = _disagreement(sample)
            confounder, futility = frozen or _too_slow(evidence, p), frozen or stuck_apart
        if evidence.findings and not confounder:
            confounder = storage.explains(evidence.findings, sample.columns.names)
        return Case(
            evidence,
            is_confounded=bool(confounder),
            explanation=bad_layout or confounder,  # a bad layout is then the likelier cause
            vetoes=[veto for veto in (bad_layout, storage.hides(names.tolist())) if veto],
            futility=futility,
            remarks=[remark],
        )

    def _own_quantities(
        self, trace: Trace, columns: Ints, storage: Storage
    ) -> tuple[Floats, Floats, list[str]]:
        """The user's quantities in the draws and in the reference, both rounded alike; and names.

        Those that the draws do not allow, or that are not finite in the reference, are left out.
        """
        if not self.quantities:
            return trace.draws[..., :0], self.reference.p[..., :0], []
        every, sides = self.target.variables, []
        among, drawn = with_inputs(self.target, self.quantities, trace.variables, trace.draws)
        held = variables.columns(every, among)
        for p in (drawn.copy(), self.reference.p[..., held]):
            judged = np.flatnonzero(np.isin(held, columns))
            p[..., judged] = self._stored(p[..., judged], storage)[0]
            found = list(evaluated(self.quantities, among, p))
            sides.append(np.dstack([p[..., :0], *(values for _, values in found)]))
        names = np.array(variables.names([quantity.variable for quantity, _ in found]), dtype=str)
        known = np.isfinite(sides[1]).all(axis=(0, 1))
        return sides[0][..., known], chains.joined(sides[1][..., known]), names[known].tolist()

    def has_fit(self, sample: Sample) -> bool:
        """Whether the sample holds the target's own quantities, with its measure of fit last."""
        return bool(sample.derived) and not sample.derived[-1].is_users

    def _missing_variables(self, trace: Trace) -> Iterator[str]:
        """A veto, if the draws lack a variable that must be judged."""
        needed = self.selection.needed(self.target.variables)
        if missing := [x.name for x in needed if x not in trace.variables]:
            flags = " ".join(f"--var {x.name}" for x in self.selection.judged(trace.variables))
            advice = advice_on_missing(trace, missing, f"To judge what they hold, add: {flags}")
            yield f"The draws lack {listing(missing)}, so they cannot match. {advice}"

    def _prepared(
        self, true: Floats, columns: Ints, storage: Storage, own: list[Quantity]
    ) -> tuple[Sample, Runner | None]:
        """The reference as if stored like the draws, and its runner unless it is unhealthy."""
        key, reference = (columns.tobytes(), storage.key, [x.name for x in own]), self.reference
        if self._latest is None or self._latest[0] != key:
            stored = self._stored(true, storage)[0]
            described = Columns(
                stored,
                self.names[columns].tolist(),
                storage.steps,
                remainder=storage.remainder,
                arrays=_arrays(self.target.variables, columns),
                countable=storage.countable(stored),
            )
            try:
                truth = self._sample(true, columns, storage, described, derived=reference.healthy)
            except OutsideSupport:  # rounded as the draws are, it has no density
                truth = self._sample(true, columns, storage, described, derived=False)
            truth = replace(truth, labels=reference.labels, derived=[*own, *truth.derived])
            search = reference.search or Search()
            runner = Runner(truth, search.ess, self._progress) if reference.healthy else None
            self._latest = key, truth, runner
        return self._latest[1:]

    def has_density(self, columns: Ints) -> bool:
        """Whether the target's own quantities can be worked out from these columns."""
        return bool(self.target.quantity_names and np.isin(self.target.free_columns, columns).all())

    def _stored(self, p: Floats, storage: Storage) -> tuple[Floats, Floats]:
        """The draws to compare, and their projection onto the support, which the target takes."""
        stored = storage.apply(p)
        projected = self.target.project(stored)
        # Rounded draws are compared as they are, since projecting them would break their ties.
        return stored if storage.slack else projected, projected

    def _sample(
        self, raw: Floats, columns: Ints, storage: Storage, described: Columns, *, derived: bool
    ) -> Sample:
        p, projected = self._stored(raw, storage)
        if not (derived and self.has_density(columns)):
            return Sample(p, described)
        free = _select(projected, np.flatnonzero(np.isin(columns, self.target.free_columns)))
        events = self.target.best_actions(free) if isinstance(self.target, HasDecisions) else []
        return Sample(p, described, self.target.test_quantities(free), events)


def _select(p: Floats, columns: Ints) -> Floats:
    """Those columns of `p`, without a copy if they are all of them."""
    return p if len(columns) == p.shape[-1] else p[..., columns]


def _listed(p: Floats, names: Sequence[str]) -> list[Quantity]:
    """Each column as one of the user's quantities, whose last few digits may be rounding."""
    columns = np.ascontiguousarray(np.moveaxis(p, -1, 0))
    return [
        Quantity(name, values, 1e-13 * float(np.median(np.abs(values))), is_users=True)
        for name, values in zip(names, columns, strict=True)
    ]


def _arrays(every: Sequence[Variable], columns: Ints) -> dict[str, Ints]:
    """For each vector or matrix that is judged whole, its positions among the judged `columns`."""
    positions = np.full(variables.width(every), -1)
    positions[columns] = np.arange(len(columns))
    parts = variables.split(every, positions)
    return {x.name: part.squeeze() for x, part in parts if part.size > 1 and part.min() >= 0}


def _refuse_any(bad: np.ndarray, names: np.ndarray, what: str) -> None:
    OutsideSupport.check(bad.any(axis=-1), what.format(listing(names[bad.any(axis=(0, 1))])))


def _frozen(p: Floats, truth: Sample) -> str:
    """A sentence on chains or a variable that never move, though the reference's do.

    Raises `OutsideSupport` if that cannot be a sampler that merely rejects its proposals.
    """
    some = np.sort(evenly(truth.rows, 200), axis=0)
    varied = (np.diff(some, axis=0) > 1e-12 * np.abs(some[0])).mean(axis=0) > 0.5
    columns = np.flatnonzero(varied & [not scale.constant for scale in truth.columns.scales])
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
    """A sentence on slow mixing, if it could explain all the findings."""
    if not evidence.findings or (slow := chains.slowest(p)) is None:
        return ""
    first = evidence.findings[0]
    return (
        f"The chains mix too slowly in {evidence.draws.sample.columns.names[slow]} to have "
        f"forgotten their starts, which may be why {first.text}. Run them for longer."
    )


def _wasted_runs(evidence: Evidence) -> str:
    """A sentence on the runs of an approximation, if their ESS is far below their size."""
    if evidence.draws.sample.size < _WASTED * evidence.draws.least_ess:
        return ""
    return (
        "The runs of this approximation disagree, or repeat a few draws. That is an error of the "
        "fits, which more draws from them cannot remove: improve the fit, or use MCMC."
    )


def _disagreement(sample: Sample) -> tuple[str, str]:
    """Sentences on chains whose means lie far apart: in what, and why more draws will not help."""
    if not 1 < len(sample.p) <= chains.LEAST_LENGTH or not len(sample.columns.smooth):
        return "", ""
    means, within = sample.z.mean(axis=1), sample.z.var(axis=1).mean(axis=0)
    rhat = np.sqrt(1 + means.var(axis=0, ddof=1) / (within + 1e-300))
    worst = int(rhat.argmax())
    if not (rhat[worst] > health.APART and within[worst]):
        return "", ""
    remark = f"The chains disagree in {sample.columns.names[sample.columns.smooth[worst]]}."
    each_mixes = disagreement.ess_within(sample.z[..., worst]) > _MIXED * len(sample.p)
    return remark, _STUCK_APART if each_mixes else ""
