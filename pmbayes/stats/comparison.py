"""Every test of draws against a reference, on quantities that a caller has named."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pmbayes.arrays import Floats, Ints
from pmbayes.stats import doubts, joint, modes, relations, verdict
from pmbayes.stats.ess import distinct_size, effective_size, run_error
from pmbayes.stats.findings import Finding, atom, compare
from pmbayes.stats.pairs import Gaps, Grid, by_value
from pmbayes.stats.ruler import Reading, Ruler, discounted, shares
from pmbayes.stats.rules import Rules
from pmbayes.stats.significance import FALSE_ALARMS, Estimate, counts_p, difference_p
from pmbayes.stats.verdict import Bound, Judgement, Tolerance

# The shares of the false alarms. Quantities take the rest.
_ATOMS, _EVENTS, _LEARNT, _REGIONS, _PAIRS, _TIES = 0.02, 0.04, 0.28, 0.04, 0.06, 0.02
_RIDGES, _VALUES, _RULES = 0.02, 0.01, 0.02
_PLAIN = 1e-7  # the p-value that a finding needs when chains mix poorly
_NAMED = 1 - _ATOMS - _EVENTS - _LEARNT - _REGIONS - _PAIRS - _TIES - _RIDGES - _VALUES - _RULES


@dataclass(frozen=True, eq=False)
class Quantity:
    """A (chain, draw) series. Differences under `resolution` may be rounding alone."""

    name: str
    values: Floats
    resolution: float = 0.0


@dataclass(frozen=True, eq=False)
class Sample:
    """One side: draws (chain, draw, column), functions of them, and events with values 0 to 1."""

    p: Floats
    derived: Sequence[Quantity] = ()
    events: Sequence[Quantity] = ()

    def series(self) -> Iterator[Floats]:
        """Each column, then each derived quantity."""
        for start in range(0, self.p.shape[-1], 16):  # a block at a time, for the cache's sake
            yield from np.moveaxis(self.p[..., start : start + 16], -1, 0).copy()
        yield from (one.values for one in self.derived)


@dataclass(frozen=True, eq=False)
class _Side:
    """A sample's readings, with what all its ESS are held to."""

    readings: list[Reading]
    events: Estimate
    least: float
    most: float
    run_error: float


class Comparison:
    """A reference, read once, to compare any number of samples with.

    `steps` is each column's rounding. If draws repeat by nature, as discrete ones do, a repeat
    is no sign of resampling, and `countable` is False.
    The reference is `worth` at most so many draws. `labels` gives the mode of each.
    """

    def __init__(
        self,
        reference: Sample,
        names: Sequence[str],
        steps: Floats,
        *,
        countable: bool = True,
        worth: float = math.inf,
        labels: Ints | None = None,
    ) -> None:
        self._reference, self._columns, self._countable = reference, list(names), countable
        self._names = [*names, *(one.name for one in reference.derived)]
        resolutions = [*steps / 2, *(one.resolution for one in reference.derived)]
        self._rulers = list(map(Ruler, reference.series(), resolutions))
        self._truth = self._read(reference, independent=False, worth=worth)
        self._labels = labels
        self._grid = Grid.of(reference.p, self._rulers)
        self._relations = list(relations.among(reference.p, self._grid.columns, self._grid.ties))
        self._noise = np.array(
            [step / ruler.sd for step, ruler in zip(steps, self._rulers, strict=False)]
        )
        self._gaps = Gaps.of(reference.p, self._rulers)
        self._rules = Rules(reference.p, self._grid, countable=countable)
        self._ridges = [
            (column, miss, Ruler(true), true)
            for column, miss in relations.ridges(
                reference.p, self._grid.columns, self._grid.ties, self._noise
            )
            for true in [np.array([miss(chain) for chain in reference.p])]
        ]
        some = reference.p[0, :: 1 + reference.p.shape[1] // 500]
        wide = np.array([len(ruler.cuts) > 20 for ruler in self._rulers[: len(names)]])
        self._whole = np.flatnonzero((some % 1 == 0).all(axis=0) & (steps <= 1) & wide)

    def judge(
        self,
        sample: Sample,
        tolerance: Tolerance,
        rng: np.random.Generator,
        *,
        independent: bool = False,
    ) -> Judgement:
        """The verdict. If draws are known to be `independent`, chains that disagree are a fault."""
        found, truth = self._read(sample, independent=independent), self._truth
        findings: list[Finding] = []
        bounds, level = [], FALSE_ALARMS / len(self._names)
        sides = sample.series(), self._reference.series(), found.readings, truth.readings
        for name, ruler, ours, true, *both in zip(self._names, self._rulers, *sides, strict=True):
            findings += compare(name, ruler, ours, both[0], both[1], _NAMED * level)
            findings += atom(name, ruler, ours, true, _ATOMS * level)
            bounds += Bound.both(name, ruler, *both)
        chances = counts_p(found.events, truth.events)
        for k in np.flatnonzero(chances * len(chances) < _EVENTS * FALSE_ALARMS).tolist():
            name, ours, true = sample.events[k].name, found.events.value[k], truth.events.value[k]
            text = f"{name} is {ours:.2%}, against {true:.2%}"
            findings.append(Finding(name, "best", ours - true, chances[k], "wrong decisions", text))
        jointly, contrasts = self._jointly(sample, found, rng)
        jointly += self._in_pairs(sample, found, rng)
        jointly += self._broken_relations(sample, found)
        jointly += self._across_ridges(sample, found)
        jointly += self._ties(sample, found)
        findings += self._modes(sample, found)
        ess = found.least, truth.least
        jointly += self._rules.findings(sample.p, self._columns, ess, _RULES * FALSE_ALARMS)
        if found.least < verdict.LEAST_ESS:
            # Such chains may never have been where they are slow, so their errors are too small.
            findings, jointly = (
                [one for one in some if one.p_value < _PLAIN] for some in (findings, jointly)
            )
        if findings or jointly:
            judged = verdict.differs(
                findings + jointly, set(self._columns), bounds + contrasts, tolerance, found.least
            )
        else:
            draws = sample.p[..., 0].size
            judged = verdict.equivalence(
                bounds, tolerance, self._rulers, draws, ess, found.run_error
            )
        if judged.within_tolerance is not False and (doubt := self._doubt(sample, tolerance)):
            if judged.verdict == verdict.MATCH:
                judged = replace(judged, verdict=verdict.INCONCLUSIVE, reason="No test failed.")
            judged = replace(judged, reason=f"{judged.reason} But {doubt}", within_tolerance=None)
        return replace(judged, most_ess=found.most)

    def _doubt(self, sample: Sample, tolerance: Tolerance) -> str:
        level, sides = doubts.CHANCE / len(self._names), (sample.series(), self._reference.series())
        for name, ruler, ours, true in zip(self._names, self._rulers, *sides, strict=True):
            if doubt := doubts.far_out(name, ruler, ours, true, level) or doubts.drift(
                name, ruler, ours, tolerance.shift, level
            ):
                return doubt
        return ""

    def _in_pairs(
        self, sample: Sample, found: _Side, rng: np.random.Generator
    ) -> Iterator[Finding]:
        halves = joint.both_halves((sample.p, self._reference.p), rng, by_value=self._countable)
        most = [[self._most(half) for half in fold] for fold in zip(*halves, strict=True)]
        for fold, (i, j), scores in self._grid.crossed(*halves):
            name = f"how {self._columns[i]} and {self._columns[j]} lie together"
            # One half may never show how slowly a column moves.
            caps = [
                min(cap, side.readings[i].mean.ess, side.readings[j].mean.ess)
                for cap, side in zip(most[fold], (found, self._truth), strict=True)
            ]
            yield from self._separated(name, scores, caps, found, _PAIRS * FALSE_ALARMS / 5)
        for k in self._whole:
            name, level = self._columns[k], _VALUES * FALSE_ALARMS / 2 / len(self._whole)
            sides = ([half[..., k] for half in side] for side in halves)
            for caps, scores in zip(most, by_value(*sides), strict=True):
                for one in self._separated(
                    f"which values {name} takes", scores, caps, found, level
                ):
                    yield replace(one, quantity=name, fault="wrong shape")

    def _across_ridges(self, sample: Sample, found: _Side) -> Iterator[Finding]:
        for column, miss, ruler, true in self._ridges:
            ours = np.array([miss(chain) for chain in sample.p])
            first, second = (
                ruler.read(x, side.least).discounted(side.run_error, side.least)
                for x, side in ((ours, found), (true, self._truth))
            )
            name = f"{self._columns[column]}, given the variables that nearly fix it,"
            level = _RIDGES * FALSE_ALARMS / len(self._ridges)
            yield from compare(name, ruler, ours, first, second, level)

    def _broken_relations(self, sample: Sample, found: _Side) -> Iterator[Finding]:
        for column, relation in self._relations:
            if not (broken := relation(sample.p)).any():
                continue
            ours, true = (
                Estimate(np.array([x.mean()]), None, np.array([side.least]))
                for x, side in ((broken, found), (relation(self._reference.p), self._truth))
            )
            ours = ours.worth(np.fmin(ours.ess, effective_size(broken.astype(float))))
            chance = counts_p(ours, true)[0]
            if chance * len(self._relations) < _PAIRS * FALSE_ALARMS / 5:
                name = self._columns[column]
                text = (
                    f"{name} is a function of other variables, which {broken.mean():.2%} of "
                    "the draws break"
                )
                yield Finding(
                    f"how {name} is made", "joint", 1.0, chance, "wrong joint shape", text
                )

    def _modes(self, sample: Sample, found: _Side) -> Iterator[Finding]:
        if self._labels is None:
            return
        true_p = self._reference.p
        classify, low = modes.classifier(true_p, self._labels), np.arange(self._labels.max() + 1)
        ours, true = (
            discounted(
                shares(classify(p), low, low + 1, side.least), p[..., 0].size, 1.0, side.least
            )
            for p, side in ((sample.p, found), (true_p, self._truth))
        )
        chances, each = counts_p(ours, true), [true_p[self._labels == k] for k in low]
        for k in np.flatnonzero(chances * len(chances) < _TIES * FALSE_ALARMS):
            where = modes.whereabouts(self._columns, each[k], each)
            fault, text = modes.words(where, ours.value[k], true.value[k])
            yield Finding(
                "the modes", "mode", ours.value[k] - true.value[k], chances[k], fault, text
            )

    def _ties(self, sample: Sample, found: _Side) -> Iterator[Finding]:
        if self._gaps is None:
            return
        ours, true = (
            discounted(shares(cells, 0 * upto, upto, side.least), cells.size, 1.0, side.least)
            for cells, side in ((self._gaps.cells(sample.p), found), (self._gaps.true, self._truth))
            for upto in [1 + np.arange(len(self._gaps.cuts))]
        )
        chances = counts_p(ours, true)
        if chances[k := chances.argmin()] * len(chances) < _TIES * FALSE_ALARMS:
            text = (
                f"two variables lie within {self._gaps.cuts[k]:.2g} of each other in "
                f"{ours.value[k]:.2%} of the draws, against {true.value[k]:.2%}"
            )
            size = ours.value[k] - true.value[k]
            yield Finding("the closest two", "joint", size, chances[k], "wrong joint shape", text)

    def _separated(
        self, name: str, scores: list[Floats], most: list[float], found: _Side, level: float
    ) -> Iterator[Finding]:
        """The test of a learnt score's mean, on draws and reference that it was not learnt from.

        Only a difference in the learnt direction counts. Halves of a quasi-random or balanced
        set make up for each other, and so differ in the other.
        """
        ours, true = (
            Estimate(x.mean(), x.var(), 1).worth(
                np.fmin(effective_size(x), min(cap, x.size)) / side.run_error
            )
            for x, cap, side in zip(scores, most, (found, self._truth), strict=True)
        )
        variance = max(ours.variance, true.variance)
        if (
            variance > 0
            and ours.value > true.value
            and (chance := difference_p(ours, true)) < level
        ):
            distance = float((ours.value - true.value) / math.sqrt(variance))
            text = f"{name} tells the draws from the reference's, by {abs(distance):.2f} sd"
            yield Finding(name, "joint", distance, chance, "wrong joint shape", text)

    def _most(self, p: Floats) -> float:
        return distinct_size(p) if self._countable else math.inf

    def _read(self, sample: Sample, *, independent: bool, worth: float = math.inf) -> _Side:
        most, draws = self._most(sample.p), sample.p[..., 0].size
        readings = [
            ruler.read(one, most) for ruler, one in zip(self._rulers, sample.series(), strict=True)
        ]
        excess = 1.0 if independent else run_error(*np.transpose([one.scatter for one in readings]))
        excess *= 1 + draws / worth
        if independent:
            readings = [_at(one, min(most, draws)) for one in readings]
        smooth = [one for one, ruler in zip(readings, self._rulers, strict=True) if not ruler.lumpy]
        sizes = [part.ess for one in smooth or readings for part in (one.mean, one.spread)]
        least = max(float(np.fmin.reduce(sizes, initial=draws)) / excess, 1.0)
        events = [
            (one.values.mean(), 0, np.minimum(effective_size(one.values), most))
            for one in sample.events
        ]
        chances = discounted(Estimate(*np.reshape(events, (-1, 3)).T), draws, excess, least)
        return _Side(
            [one.discounted(excess, least) for one in readings],
            chances,
            least,
            max(min(most, draws) / excess, 1.0),
            excess,
        )

    def _jointly(
        self, sample: Sample, found: _Side, rng: np.random.Generator
    ) -> tuple[list[Finding], list[Bound]]:
        """Findings on learnt quantities and on regions, and the bounds of contrasts that differ."""
        kept = [k for k in range(len(self._columns)) if not self._rulers[k].lumpy]
        if len(kept) < 2:
            return [], []
        names = [self._columns[k] for k in kept]
        noise = self._noise[kept]
        sides = (found, self._truth)
        ours, true = (self._standard(one, kept) for one in (sample, self._reference))
        findings, bounds = list(self._regions(ours, true, noise, found, rng)), []
        mine, theirs = joint.both_halves((ours, true), rng, by_value=self._countable)
        for fold in (0, 1):
            tested = mine[1 - fold], theirs[1 - fold]
            most = [self._most(z) for z in tested]
            # No half is worth more than its share of the whole.
            least = [
                min(side.least / 2, z[..., 0].size) for side, z in zip(sides, tested, strict=True)
            ]
            learnt = list(joint.learn(mine[fold], theirs[fold], names, noise, rng))
            level = _LEARNT * FALSE_ALARMS / 2 / len(learnt)
            for one in learnt:
                values = [one.values(z) for z in tested]
                if max(series.std() for series in values) <= one.resolution:
                    continue
                if one.kind == "score":
                    findings += self._separated(one.name, values, most, found, level)
                    continue
                ruler = Ruler(values[1], one.resolution)
                both = [
                    ruler.read(x, cap).discounted(side.run_error, floor)
                    for x, cap, side, floor in zip(values, most, sides, least, strict=True)
                ]
                shown = list(compare(one.name, ruler, values[0], both[0], both[1], level))
                findings += shown
                if shown and one.kind == "contrast":
                    bounds += Bound.both(one.name, ruler, *both)
        return findings, bounds

    def _standard(self, sample: Sample, kept: list[int]) -> Floats:
        z, wanted = np.empty((len(kept), *sample.p.shape[:2])), set(kept)
        columns = ((k, one) for k, one in enumerate(sample.series()) if k in wanted)
        for out, (k, series) in zip(z, columns, strict=False):
            out[...] = self._rulers[k].standard(series)
        return np.moveaxis(z, 0, -1)

    def _regions(
        self, ours: Floats, true: Floats, noise: Floats, found: _Side, rng: np.random.Generator
    ) -> Iterator[Finding]:
        if noise.max() > 0.01 or not self._countable:  # a tie could lie on a border
            return
        cells = list(map(joint.regions(true, noise, rng), (ours, true)))
        low = np.arange(max(one.max() for one in cells) + 1)
        first, second = (
            shares(one, low, low + 1, side.least)
            for one, side in zip(cells, (found, self._truth), strict=True)
        )
        chances = counts_p(first.worth(first.ess), second.worth(second.ess))
        if chances[k := chances.argmin()] * len(chances) < _REGIONS * FALSE_ALARMS:
            text = (
                f"one region holds {first.value[k]:.2%} of the draws, against {second.value[k]:.2%}"
            )
            size = first.value[k] - second.value[k]
            yield Finding(
                "the joint distribution", "joint", size, chances[k], "wrong joint shape", text
            )


def _at(reading: Reading, ess: float) -> Reading:
    mean, spread, found = reading.mean, reading.spread, reading.shares
    return replace(
        reading,
        mean=mean.worth(ess),
        spread=spread.worth(ess),
        shapes=reading.shapes.worth(0 * reading.shapes.value + ess),
        shares=found.worth(0 * found.value + ess),
    )
