"""The path from draws to a verdict: the same for every kind of target."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pmbayes.arrays import Floats, Ints
from pmbayes.errors import listing
from pmbayes.reference.run import Reference, Search
from pmbayes.stats.chains import LEAST_LENGTH, joined, untangled
from pmbayes.stats.comparison import Comparison, Sample
from pmbayes.stats.rounding import Storage
from pmbayes.stats.verdict import DIFFERS, INCONCLUSIVE, MATCH, Judgement, Tolerance
from pmbayes.targets import labels, variables
from pmbayes.targets.given import Given
from pmbayes.targets.protocol import OutsideSupport, Target
from pmbayes.targets.variables import Variable

_ONE_RUN = "If these are particles, give several runs: one alone hides the error that they share."
_AXES = " Are the axes in the order (chain, draw, variable)?"
_ROUNDED = "The draws are rounded too coarsely for this posterior. Save more digits."


@dataclass(frozen=True, eq=False)
class Judged:
    """A judgement, with the draws that could be compared and the `columns` that they stand for."""

    judgement: Judgement
    columns: Ints
    p: Floats | None = None
    fit: tuple[str, Floats, Floats] | None = (
        None  # a measure of it: its name, ours, the reference's
    )
    notes: tuple[str, ...] = ()


class Bench:
    """A target and its reference. If any variables are `selected`, only those are judged."""

    def __init__(
        self,
        target: Target,
        reference: Reference,
        tolerance: Tolerance,
        selected: Sequence[str] = (),
    ) -> None:
        self.target = target
        self.reference = reference
        self._tolerance = tolerance
        self.selected = selected
        p, self._names = reference.p, np.array(variables.names(target.variables))
        self._finite = np.isfinite(reference.statistics.mean)
        sd = reference.statistics.sd
        self._discrete = (p == np.rint(p)).all(axis=(0, 1)) & (sd > 0) & (sd < 30)
        self._latest: tuple[object, Sample, Comparison | None, str] | None = None

    def judge(self, given: Given, rng: np.random.Generator, *, independent: bool = False) -> Judged:
        """The verdict. Where indices have two readings, `differs` must hold under both."""
        found = self._judge(given, rng, independent)
        if found.judgement.verdict != DIFFERS:
            return found
        if given.other is None:
            return self._with_hint(found, given)
        if (
            self._judge(
                replace(given, p=given.p[..., given.other]), rng, independent
            ).judgement.verdict
            == DIFFERS
        ):
            return found
        reason = (
            "The columns' indices could be labels or places, and the draws differ under only one "
            "of the two readings. Write places as p.1, p.2, ..., or use labels that "
            "are not numbers."
        )
        return replace(found, judgement=Judgement(INCONCLUSIVE, reason))

    def _with_hint(self, found: Judged, given: Given) -> Judged:
        if found.p is None or not self.reference.healthy or self.target.game or self.target.order:
            return found
        true = self.reference.p[..., variables.columns(self.target.variables, given.variables)]
        if not (hint := labels.exchanged(given.variables, given.p, true)):
            return found
        reason = f"{found.judgement.reason} {hint}."
        return replace(found, judgement=replace(found.judgement, reason=reason))

    def chosen(self, held: Sequence[Variable]) -> list[Variable]:
        """Those of `held` that are to be judged."""
        if self.selected or self.target.order is None:
            return [one for one in held if not self.selected or one.name in self.selected]
        # What is computed from the components may depend on their order.
        return [one for one in held if one.free or one.name in self.target.order.names]

    def _judge(self, given: Given, rng: np.random.Generator, independent: bool) -> Judged:
        chosen, every = self.chosen(given.variables), self.target.variables
        columns = variables.columns(every, chosen)
        p = (
            given.p
            if len(chosen) == len(given.variables)
            else given.p[..., variables.columns(given.variables, chosen)]
        )
        notes = []
        if not (finite := self._finite[columns]).all():
            notes.append(
                f"{listing(self._names[columns[~finite]])} is not finite in the reference, or "
                "not held by it, and was not judged."
            )
            columns, p = columns[finite], p[..., finite]
        if not len(columns):
            return Judged(Judgement(INCONCLUSIVE, "No variable is left to judge."), columns)
        try:
            OutsideSupport.check(~np.isfinite(p).all(axis=-1), "are NaN or infinite")
            found = self._compare(p, columns, rng, independent)
        except OutsideSupport as error:
            return Judged(Judgement(DIFFERS, str(error)), columns)
        needed = [
            one.name
            for one in self.chosen(every)
            if (one.free or self.selected) and one not in chosen
        ]
        if needed and found.judgement.verdict != DIFFERS and self.reference.healthy:
            flags = " ".join(f"--var {one.name}" for one in chosen)
            reason = (
                f"The draws lack {listing(needed)}, so they cannot match. To judge what they "
                f"hold, add: {flags}"
            )
            found = replace(
                found,
                judgement=replace(
                    found.judgement,
                    verdict=INCONCLUSIVE,
                    reason=reason,
                    within_tolerance=None,
                    draws_needed=None,
                ),
            )
        return replace(found, notes=(*notes, *found.notes))

    def _compare(
        self, raw: Floats, columns: Ints, rng: np.random.Generator, independent: bool
    ) -> Judged:
        whole = len(columns) == len(self._names)
        true = joined(self.reference.p if whole else self.reference.p[..., columns])
        discrete = self._discrete[columns]
        storage, names = Storage(raw, true, discrete), self._names[columns].tolist()
        self.target.check_support(raw, storage.slack)
        fractions = (np.abs(raw[..., discrete] - np.rint(raw[..., discrete])) > 1e-12).any(axis=-1)
        OutsideSupport.check(
            fractions,
            f"are not whole numbers in {listing(np.array(names)[discrete])}, as the "
            "reference's are",
        )
        advice = _AXES if len(raw) > raw.shape[1] else ""
        raw = joined(raw)
        if raw.shape[1] < LEAST_LENGTH:
            return Judged(
                Judgement(
                    INCONCLUSIVE, f"Chains of {raw.shape[1]} draws are too short to judge.{advice}"
                ),
                columns,
            )
        truth, comparison, note = self._prepared(true, columns, storage)
        if frozen := _frozen(storage.apply(raw), truth.p, names):
            return Judged(Judgement(DIFFERS, frozen), columns)
        p, tangle = untangled(raw)
        sample = self._sample(p, columns, storage, derived=bool(truth.derived))
        judged = Judged(
            Judgement(INCONCLUSIVE, tangle), columns, raw, notes=(note,) if note else ()
        )
        if comparison is None:
            problems = "; ".join(self.reference.problems)
            reason = f"The reference is unhealthy: {problems}. {self.reference.remedy}"
            return replace(judged, judgement=Judgement(INCONCLUSIVE, reason))
        if p.shape[1] < LEAST_LENGTH:
            return judged
        found = comparison.judge(sample, self._tolerance, rng, independent=independent)
        places = {name: k for k, name in enumerate(names)}
        blurred = found.findings and all(
            one.aspect != "mode" and storage.explains(one, places.get(one.quantity))
            for one in found.findings
        )
        if blurred or (found.verdict == MATCH and storage.hides()):
            found = Judgement(INCONCLUSIVE, _ROUNDED, ess=found.ess, most_ess=found.most_ess)
        elif tangle and found.verdict != DIFFERS:
            found = Judgement(INCONCLUSIVE, tangle, ess=found.ess, most_ess=found.most_ess)
        elif len(p) == 1 and found.findings and abs(found.findings[0].size) < 0.3:
            found = replace(found, reason=f"{found.reason} {_ONE_RUN}")
        if found.verdict == INCONCLUSIVE:
            found = replace(found, reason=found.reason + advice)
        fit = (
            (truth.derived[-1].name, sample.derived[-1].values, truth.derived[-1].values)
            if truth.derived
            else None
        )
        return replace(judged, judgement=found, fit=fit)

    def _prepared(
        self, true: Floats, columns: Ints, storage: Storage
    ) -> tuple[Sample, Comparison | None, str]:
        """The reference as if stored like the draws. Most often that is as for the last draws."""
        key = columns.tobytes(), storage.key
        if self._latest is None or self._latest[0] != key:
            note, healthy = "", self.reference.healthy
            try:
                truth = self._sample(true, columns, storage, derived=healthy)
            except OutsideSupport:
                truth = self._sample(true, columns, storage, derived=False)
                note = (
                    "The draws are too rounded for the log density to be computed, so it "
                    "was not compared."
                )
            comparison = None
            if healthy:
                countable = storage.countable(truth.p, self._discrete[columns])
                comparison = Comparison(
                    truth,
                    self._names[columns].tolist(),
                    storage.steps,
                    countable=countable,
                    worth=(self.reference.search or Search()).worth,
                    labels=self.reference.labels,
                )
            self._latest = key, truth, comparison, note
        return self._latest[1:]

    def _sample(self, p: Floats, columns: Ints, storage: Storage, *, derived: bool) -> Sample:
        target, stored = self.target, storage.apply(p)
        tidy = target.tidy(stored)
        p = stored if storage.slack else tidy  # tidying would part the ties that rounding made
        free = variables.columns(target.variables, [one for one in target.variables if one.free])
        if not derived or not np.isin(free, columns).all():
            return Sample(p)
        own = tidy if len(free) == len(columns) else tidy[..., np.isin(columns, free)]
        return Sample(p, target.derived(own), target.events(own))


def _frozen(p: Floats, true: Floats, names: list[str]) -> str:
    """What never moves in the draws, though it seldom repeats itself in the reference."""
    some = true.reshape(-1, true.shape[-1])[:: 1 + true[..., 0].size // 200]
    moves = (np.diff(np.sort(some, axis=0), axis=0) > 1e-12 * np.abs(some[0])).mean(axis=0) > 0.5
    still = (np.ptp(p, axis=1) == 0)[:, moves]
    if moves.any() and (frozen := still.all(axis=1)).any():
        return f"The draws are frozen in {frozen.sum()} of {len(p)} chains."
    if still.all(axis=0).any():
        return (
            f"The draws of {np.array(names)[moves][still.all(axis=0).argmax()]} are frozen: "
            "it never moves."
        )
    return ""
