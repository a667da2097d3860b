"""The tests of a quantity, a score and an event, and what each says when it fails.

Each takes a `level`, the chance that it raises a false alarm.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import stdtr

from pmbayes.base.arrays import Floats
from pmbayes.stats.ess import effective_size
from pmbayes.stats.scale import LEVELS, TAILS, ReferenceScale, Summary
from pmbayes.stats.significance import Estimate, counts_p, difference_p
from pmbayes.stats.statistic import Statistic

# A quantity's false alarms go to its two moments, its two shapes, its tails and its bins.
_MOMENT, _SHAPE, _TAILS, _BINS = 1 / 4, 1 / 16, 1 / 4, 1 / 8
_GROSS = 0.5  # an error this large, in posterior sd or as a share of the variance, is gross
_SHAPE_ESS = 2000  # the ESS at which a mean of fourth powers is near enough to normal
_MIXED = 400  # a chain with this ESS on its own has a mean that stands for its run
_COUNTS = 100  # whole numbers that take more values are described as measurements are
_SHAPE_WORDS = (
    ("is more left-skewed", "is more right-skewed"),
    ("has lighter tails", "has heavier tails"),
)


@dataclass(frozen=True)
class Finding:
    """One discrepancy beyond Monte Carlo error.

    Attributes
    ----------
    aspect : "mean", "spread", "tail", "bin", "shape", "atom", "mode", "best", "joint",
        "constraint", or "runs" for runs of an approximation that are all far off
    size : float
        In posterior sd of the `quantity`: how far its mean, its sd or a quantile is off, or how
        wide a bin is. An event counts as a quantity that is 0 or 1.
    fault, text : a heading such as "too narrow", and a clause with the details
    variables : the variables that it is most about
    also : the aspect of each other failed test that says the same, and was merged into it
    """

    quantity: str
    aspect: str
    size: float
    p_value: float
    fault: str
    text: str
    variables: tuple[str, ...] = ()
    also: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class QuantityTest:
    """Compares a quantity's (chain, draw) `series`, summarised as `ours`, with the reference."""

    name: str
    scale: ReferenceScale
    series: Floats
    ours: Summary
    true: Summary

    def findings(self, level: float) -> Iterator[Finding]:
        """Test the moments, shape, tails and bins. A quantity made of ties has only bins."""
        p_values = counts_p(self.ours.shares, self.true.shares)
        if not self.scale.lumpy:
            yield from self._moments(_MOMENT * level)
            yield from self._shape(_SHAPE * level)
            yield from self._tails(p_values, _TAILS * level)
        yield from self._bins(p_values, _BINS * level)

    def _moments(self, level: float) -> Iterator[Finding]:
        name, scale = self.name, self.scale
        shift, widening = self.ours.effects(self.true)
        p_value = difference_p(self.ours.mean, self.true.mean)
        if p_value >= level and abs(shift) > _GROSS:
            p_value = _every_run_p(scale.standard(self.series), 0.0)
        if p_value < level:
            text = f"the {'centre' if scale.heavy else 'mean'} of {name} is {_off(shift, scale)}"
            yield Finding(name, "mean", shift, p_value, "shifted", text)
        p_value = difference_p(self.ours.spread, self.true.spread)
        if p_value >= level and abs(2 * widening) > math.log1p(_GROSS):
            z = scale.standard(self.series)
            p_value = _every_run_p((z - z.mean()) ** 2, 1.0)
        if p_value < level:
            what, ratio = "spread" if scale.heavy else "sd", math.exp(widening)
            times = f"{ratio:.2f}" if ratio > 0.1 else f"{ratio:.2g}"
            text = f"the {what} of {name} is {times} times the posterior's{by_quantiles(scale)}"
            fault = "too wide" if ratio > 1 else "too narrow"
            yield Finding(name, "spread", ratio - 1, p_value, fault, text)

    def _shape(self, level: float) -> Iterator[Finding]:
        for k in range(len(self.ours.shapes.value)):
            ours, true = (Estimate(*(x[k] for x in side.shapes)) for side in (self.ours, self.true))
            p_value = difference_p(ours, true)
            if min(ours.ess, true.ess) >= _SHAPE_ESS and p_value < level:
                size = float(ours.value - true.value)
                too_low, too_high = _SHAPE_WORDS[k]
                text = f"{self.name} {too_high if size > 0 else too_low} than in the reference"
                yield Finding(self.name, "shape", size, p_value, "wrong shape", text)

    def _tails(self, p_values: Floats, level: float) -> Iterator[Finding]:
        """Test the worst quantile below the median, the median, and the worst above it."""
        ours, true, middle = self.ours, self.true, len(TAILS) // 2
        for side in np.split(np.arange(len(TAILS)), [middle, middle + 1]):
            k = side[p_values[side].argmin()]
            if not p_values[k] < level / len(TAILS):
                continue
            at = LEVELS[TAILS[k]]
            size = (ours.quantiles[TAILS[k]] - true.quantiles[TAILS[k]]) / self.scale.sd
            outward = (true.shares.value[k] - ours.shares.value[k]) * (at - 0.5)
            fault = "tails too heavy" if outward > 0 else "tails too light" if outward else "skewed"
            what = {0: "least value", 1: "largest value"}.get(at, f"{100 * at:g}% quantile")
            text = f"the {what} of {self.name} is {_off(size, self.scale)}"
            yield Finding(self.name, "tail", size, p_values[k], fault, text)

    def _bins(self, p_values: Floats, level: float) -> Iterator[Finding]:
        """Test the worst interval. For a quantity made of ties, the tails count among them."""
        name, scale = self.name, self.scale
        first = 0 if scale.lumpy else len(TAILS)
        k = first + p_values[first:].argmin()
        if not p_values[k] < level / (len(p_values) - first):
            return
        if scale.constant:
            furthest = self.ours.quantiles[np.abs(self.ours.quantiles - scale.median).argmax()]
            text = f"{name} is always {scale.median:.6g}, but the draws reach {furthest:.6g}"
            yield Finding(name, "bin", 1.0, p_values[k], "a wrong constant", text)
            return
        low, high = np.append(-np.inf, scale.cuts)[[scale.low[k], scale.high[k]]]
        share, true = self.ours.shares.value[k], self.true.shares.value[k]
        fault = "a hole" if share < true / 2 else "wrong shape"
        where = _between(low, high, includes_high=scale.high[k] > 1)  # cut 0 is below all values
        text = f"{share:.2%} of the draws of {name} lie {where}, against {true:.2%}"
        yield Finding(name, "bin", min((high - low) / scale.sd, 1.0), p_values[k], fault, text)


def by_probabilities(found: list[Finding], series: Floats, true: Floats) -> list[Finding]:
    """For an indicator or a count, one finding that gives a probability. Others stay."""
    if not found or (series != np.rint(series)).any() or (true != np.rint(true)).any():
        return found
    values = np.union1d(series, true)
    if len(values) > _COUNTS or np.ptp(true) == 0:
        return found
    first, *others = found
    name = first.quantity
    if values.tolist() == [0, 1]:
        text = _in_share_of_draws(f"{name} is true", series.mean(), true.mean())
    else:
        ours, expected = (
            np.bincount(np.searchsorted(values, x.ravel()), minlength=len(values)) / x.size
            for x in (series, true)
        )
        ours, expected = (np.append(x, np.cumsum(x)[1:-2]) for x in (ours, expected))
        events = [f"{x:g}" for x in values] + [f"at most {x:g}" for x in values[1:-2]]
        pooled = (ours + expected) / 2
        k = (np.abs(ours - expected) / np.sqrt(pooled * (1 - pooled) + 1e-300)).argmax()
        text = _in_share_of_draws(f"{name} is {events[k]}", ours[k], expected[k])
    return [replace(first, text=text, also=tuple(x.aspect for x in others))]


def of_score(score: Statistic, ours: Estimate, true: Estimate, level: float) -> list[Finding]:
    """Test whether the score's mean is higher in the draws than in the reference.

    The halves of a quasi-random or balanced set make up for each other, so theirs may be lower.
    """
    variance = max(ours.variance, true.variance)
    if not (variance > 0 and ours.value > true.value and difference_p(ours, true) < level):
        return []
    size = float((ours.value - true.value) / math.sqrt(variance))
    message = score.message or f"{score.name} differs from the reference's"
    text = f"{message} (effect size {size:.2f})"
    return [Finding(score.name, score.aspect, size, difference_p(ours, true), score.fault, text)]


def of_event(event: Statistic, ours: Estimate, true: Estimate, level: float) -> list[Finding]:
    """Test the event's share of the draws, by Fisher's exact test on effective counts."""
    if not (p_value := float(counts_p(ours, true))) < level:
        return []
    share, expected = float(ours.value), float(true.value)
    sd = math.sqrt(max(share * (1 - share), expected * (1 - expected))) or 1.0
    describe = event.describe or partial(_in_share_of_draws, event.message or event.name)
    text = describe(share, expected)
    return [Finding(event.name, event.aspect, (share - expected) / sd, p_value, event.fault, text)]


def by_quantiles(scale: ReferenceScale) -> str:
    """The remark that follows a figure which was measured on normal scores."""
    return " (by quantiles)" if scale.heavy else ""


def _every_run_p(series: Floats, true: float) -> float:
    """A t test with one value a chain, for runs that each mix well but disagree, as fits do.

    Their ESS is then tiny, and would hide an error that all of them share.
    """
    means = series.mean(axis=1)
    if len(means) < 3 or not effective_size(series - means[:, None]) > _MIXED * len(means):
        return 1.0
    t = abs(means.mean() - true) / means.std(ddof=1) * math.sqrt(len(means))
    return float(2 * stdtr(len(means) - 1, -t))


def _off(size: float, scale: ReferenceScale) -> str:
    return f"{abs(size):.2f} sd too {'high' if size > 0 else 'low'}{by_quantiles(scale)}"


def _in_share_of_draws(clause: str, share: float, true: float) -> str:
    return f"{clause} in {share:.2%} of the draws, against {true:.2%} in the reference"


def _between(low: float, high: float, *, includes_high: bool) -> str:
    """Words for an interval. A cut that stands just clear of 0 is shown as 0."""
    start, end = (f"{cut:.4g}" if abs(cut) > 1e-300 else "0" for cut in (low, high))
    if low == -np.inf:
        return f"at or below {end}" if includes_high else f"below {end}"
    return f"at {end}" if start == end else f"between {start} and {end}"
