"""The three tests, of a quantity, a score and an event, and what each says when it fails.

Each takes a `level`, the chance that it raises a false alarm.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr

from pmbayes.base.arrays import Floats
from pmbayes.stats.ess import effective_size
from pmbayes.stats.scale import LEVELS, TAILS, Reading, ReferenceScale
from pmbayes.stats.significance import Estimate, counts_p, difference_p
from pmbayes.stats.statistic import Statistic

# A quantity's false alarms go to its two moments, its two shapes, its tails and its bins.
_MOMENT, _SHAPE, _TAILS, _BINS = 1 / 4, 1 / 16, 1 / 4, 1 / 8
_GROSS = 0.5  # in posterior sd, or as a share of the posterior's variance
_SHAPELY = 2000  # the ESS at which a mean of fourth powers is near enough to normal
_MIXED = 400  # the ESS of a chain on its own, from which on its mean is its run's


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
    variables : those that it is most about
    """

    quantity: str
    aspect: str
    size: float
    p_value: float
    fault: str
    text: str
    variables: tuple[str, ...] = ()


def of_quantity(
    name: str, ruler: ReferenceScale, series: Floats, ours: Reading, true: Reading, level: float
) -> Iterator[Finding]:
    """Its moments, shape, tails and bins. A lumpy one has only bins."""
    chances = counts_p(ours.shares, true.shares)
    if not ruler.lumpy:
        yield from _moments(name, ruler, series, ours, true, _MOMENT * level)
        yield from _shape(name, ours.shapes, true.shapes, _SHAPE * level)
        yield from _tails(name, ruler, ours, true, chances, _TAILS * level)
    yield from _bins(name, ruler, ours, true, chances, _BINS * level)


def of_score(probe: Statistic, ours: Estimate, true: Estimate, level: float) -> list[Finding]:
    """Only a difference in the learnt direction counts.

    Halves of a quasi-random or balanced set make up for each other, and so differ in the other.
    """
    variance = max(ours.variance, true.variance)
    if not (
        variance > 0 and ours.value > true.value and (chance := difference_p(ours, true)) < level
    ):
        return []
    size = float((ours.value - true.value) / math.sqrt(variance))
    text = f"{probe.name} tells the draws from the reference's, by {size:.2f} sd of its score"
    return [Finding(probe.name, probe.aspect, size, chance, probe.fault, text)]


def of_event(probe: Statistic, ours: Estimate, true: Estimate, level: float) -> list[Finding]:
    """Fisher's exact test on effective counts."""
    if not (chance := float(counts_p(ours, true)[0])) < level:
        return []
    first, second = float(ours.value[0]), float(true.value[0])
    sd = math.sqrt(max(first * (1 - first), second * (1 - second))) or 1.0
    plain = f"{probe.name} in {first:.2%} of the draws, against {second:.2%}"
    text = probe.words(first, second) if probe.words else plain
    return [Finding(probe.name, probe.aspect, (first - second) / sd, chance, probe.fault, text)]


def effects(ours: Reading, true: Reading) -> tuple[float, float]:
    """The shift in posterior sd, and the log of the ratio of the sds."""
    shift = (ours.mean.value - true.mean.value) / np.sqrt(true.spread.value)
    return float(shift), float(np.log(max(ours.spread.value / true.spread.value, 1e-300)) / 2)


def _moments(
    name: str, ruler: ReferenceScale, series: Floats, ours: Reading, true: Reading, level: float
) -> Iterator[Finding]:
    shift, widening = effects(ours, true)
    chance = difference_p(ours.mean, true.mean)
    if chance >= level and abs(shift) > _GROSS:
        chance = _every_run_p(ruler.standard(series), 0.0)
    if chance < level:
        text = f"the {'centre' if ruler.heavy else 'mean'} of {name} is {_off(shift, ruler)}"
        yield Finding(name, "mean", shift, chance, "shifted", text)
    chance = difference_p(ours.spread, true.spread)
    if chance >= level and abs(2 * widening) > math.log1p(_GROSS):
        z = ruler.standard(series)
        chance = _every_run_p((z - z.mean()) ** 2, 1.0)
    if chance < level:
        what, ratio = "spread" if ruler.heavy else "sd", math.exp(widening)
        digits = ".2f" if ratio > 0.1 else ".2g"
        text = (
            f"the {what} of {name} is {ratio:{digits}} times the posterior's{_by_quantiles(ruler)}"
        )
        yield Finding(
            name, "spread", ratio - 1, chance, "too wide" if ratio > 1 else "too narrow", text
        )


def _every_run_p(series: Floats, true: float) -> float:
    """A t test with one value a chain, for runs that each mix well but disagree, as fits do.

    Their ESS is then tiny, and would hide an error that all of them share.
    """
    means = series.mean(axis=1)
    if len(means) < 3 or not effective_size(series - means[:, None]) > _MIXED * len(means):
        return 1.0
    t = abs(means.mean() - true) / means.std(ddof=1) * math.sqrt(len(means))
    return float(2 * stdtr(len(means) - 1, -t))


def _shape(name: str, ours: Estimate, true: Estimate, level: float) -> Iterator[Finding]:
    words = (
        ("is more left-skewed", "is more right-skewed"),
        ("has lighter tails", "has heavier tails"),
    )
    for k in range(len(ours.value)):
        first, second = (Estimate(*(part[k] for part in side)) for side in (ours, true))
        if (
            min(first.ess, second.ess) >= _SHAPELY
            and (chance := difference_p(first, second)) < level
        ):
            size = float(first.value - second.value)
            text = f"{name} {words[k][size > 0]} than in the reference"
            yield Finding(name, "shape", size, chance, "wrong shape", text)


def _tails(
    name: str, ruler: ReferenceScale, ours: Reading, true: Reading, chances: Floats, level: float
) -> Iterator[Finding]:
    """The worst quantile below the median, the median, and the worst above it."""
    middle = len(TAILS) // 2
    for side in np.split(np.arange(len(TAILS)), [middle, middle + 1]):
        k = side[chances[side].argmin()]
        if chances[k] < level / len(TAILS):
            at = LEVELS[TAILS[k]]
            size = (ours.quantiles[TAILS[k]] - true.quantiles[TAILS[k]]) / ruler.sd
            outward = (true.shares.value[k] - ours.shares.value[k]) * (at - 0.5)
            fault = "tails too heavy" if outward > 0 else "tails too light" if outward else "skewed"
            what = {0: "least value", 1: "largest value"}.get(at, f"{100 * at:g}% quantile")
            text = f"the {what} of {name} is {_off(size, ruler)}"
            yield Finding(name, "tail", size, chances[k], fault, text)


def _bins(
    name: str, ruler: ReferenceScale, ours: Reading, true: Reading, chances: Floats, level: float
) -> Iterator[Finding]:
    """The worst interval. For a lumpy quantity, the tails count among them."""
    first = 0 if ruler.lumpy else len(TAILS)
    k = first + chances[first:].argmin()
    if chances[k] < level / (len(chances) - first):
        low, high = np.append(-np.inf, ruler.cuts)[[ruler.low[k], ruler.high[k]]]
        share, expected = ours.shares.value[k], true.shares.value[k]
        start, end = f"{low:.4g}", f"{high:.4g}"
        where = f"at {end}" if start == end else f"between {start} and {end}"
        text = f"{share:.2%} of the draws of {name} lie {where}, against {expected:.2%}"
        fault = "a hole" if share < expected / 2 else "wrong shape"
        if ruler.constant:
            furthest = ours.quantiles[np.abs(ours.quantiles - ruler.median).argmax()]
            text = f"{name} is always {ruler.median:.6g}, but the draws reach {furthest:.6g}"
            fault = "a wrong constant"
        width = 1.0 if ruler.constant else min((high - low) / ruler.sd, 1.0)
        yield Finding(name, "bin", width, chances[k], fault, text)


def _off(size: float, ruler: ReferenceScale) -> str:
    return f"{abs(size):.2f} sd too {'high' if size > 0 else 'low'}{_by_quantiles(ruler)}"


def _by_quantiles(ruler: ReferenceScale) -> str:
    return " (by quantiles)" if ruler.heavy else ""
