"""The tests on one quantity, and what each says when it fails."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr

from pmbayes.arrays import Floats
from pmbayes.stats.ess import effective_size
from pmbayes.stats.ruler import LEVELS, TAILS, Reading, Ruler
from pmbayes.stats.significance import Estimate, counts_p, difference_p

_GROSS = 0.5  # in posterior sd, or as a share of the posterior's variance
_SHAPELY = 2000  # the ESS at which a mean of fourth powers is near enough to normal


@dataclass(frozen=True)
class Finding:
    """One discrepancy beyond Monte Carlo error."""

    quantity: str
    aspect: str  # mean, spread, tail, bin, shape, atom, best or joint
    size: float  # in posterior sd; for `spread` the log of the ratio; for `best` a probability
    p_value: float
    fault: str
    text: str


def effects(found: Reading, truth: Reading) -> tuple[float, float]:
    """The shift in posterior sd, and the log of the ratio of the sds."""
    shift = (found.mean.value - truth.mean.value) / np.sqrt(truth.spread.value)
    return float(shift), float(np.log(max(found.spread.value / truth.spread.value, 1e-300)) / 2)


def compare(
    name: str, ruler: Ruler, series: Floats, found: Reading, truth: Reading, level: float
) -> Iterator[Finding]:
    """Moments, shape, tails and bins. `level` is the chance of a false alarm in all of them."""
    if not ruler.lumpy:
        yield from _moments(name, ruler, series, found, truth, level / 4)
        yield from _shape(name, found.shapes, truth.shapes, level / 16)
    chances, cut = counts_p(found.shares, truth.shares), len(TAILS)
    for side in np.split(np.arange(cut), [cut // 2, cut // 2 + 1]):
        k = side[chances[side].argmin()]
        if chances[k] < level / 4 / cut and not ruler.lumpy:
            at = LEVELS[TAILS[k]]
            size = (found.quantiles[TAILS[k]] - truth.quantiles[TAILS[k]]) / ruler.sd
            outward = (truth.shares.value[k] - found.shares.value[k]) * (at - 0.5)
            fault = "tails too heavy" if outward > 0 else "tails too light" if outward else "skewed"
            what = {0: "least value", 1: "largest value"}.get(at, f"{100 * at:g}% quantile")
            text = f"the {what} of {name} is {_off(size)}"
            yield Finding(name, "tail", size, chances[k], fault, text)
    first = 0 if ruler.lumpy else cut
    k = first + chances[first:].argmin()
    if chances[k] < level / 8 / (len(chances) - first):
        low, high = np.append(-np.inf, ruler.cuts)[[ruler.low[k], ruler.high[k]]]
        ours, true = found.shares.value[k], truth.shares.value[k]
        start, end = f"{low:.4g}", f"{high:.4g}"
        where = f"at {end}" if start == end else f"between {start} and {end}"
        text = f"{ours:.2%} of the draws of {name} lie {where}, against {true:.2%}"
        fault = "a hole" if ours < true / 2 else "wrong shape"
        size = math.inf if ruler.constant else (high - low) / ruler.sd
        yield Finding(name, "bin", min(size, 1.0), chances[k], fault, text)


def _moments(
    name: str, ruler: Ruler, series: Floats, found: Reading, truth: Reading, level: float
) -> Iterator[Finding]:
    shift, widening = effects(found, truth)
    chance = difference_p(found.mean, truth.mean)
    if chance >= level and abs(shift) > _GROSS:
        chance = _every_run_p(ruler.standard(series), 0.0)
    if chance < level:
        text = f"the {'centre' if ruler.heavy else 'mean'} of {name} is {_off(shift)}"
        yield Finding(name, "mean", shift, chance, "shifted", text + _by_quantiles(ruler))
    chance = difference_p(found.spread, truth.spread)
    if chance >= level and abs(2 * widening) > math.log1p(_GROSS):
        z = ruler.standard(series)
        chance = _every_run_p((z - z.mean()) ** 2, 1.0)
    if chance < level:
        what = "spread" if ruler.heavy else "sd"
        fault = "too wide" if widening > 0 else "too narrow"
        text = f"the {what} of {name} is {math.exp(widening):.2f} times the posterior's"
        yield Finding(name, "spread", widening, chance, fault, text + _by_quantiles(ruler))


def _shape(name: str, found: Estimate, truth: Estimate, level: float) -> Iterator[Finding]:
    words = (("leans left", "leans right"), ("has lighter tails", "has heavier tails"))
    for k in range(len(found.value)):
        ours, true = (Estimate(*(part[k] for part in side)) for side in (found, truth))
        if min(ours.ess, true.ess) >= _SHAPELY and (chance := difference_p(ours, true)) < level:
            size = float(ours.value - true.value)
            text = f"{name} {words[k][size > 0]}, beside the posterior"
            yield Finding(name, "shape", size, chance, "wrong shape", text)


def _every_run_p(series: Floats, true: float) -> float:
    """A t test with one value a chain, for runs that each mix well but disagree, as fits do.

    Their ESS is then tiny, and would hide an error that all of them share.
    """
    means = series.mean(axis=1)
    if len(means) < 3 or not effective_size(series - means[:, None]) > 400 * len(means):
        return 1.0
    t = abs(means.mean() - true) / means.std(ddof=1) * math.sqrt(len(means))
    return float(2 * stdtr(len(means) - 1, -t))


def atom(
    name: str, ruler: Ruler, series: Floats, reference: Floats, level: float
) -> Iterator[Finding]:
    """One value that the draws keep coming back to, though they seldom repeat any other.

    A chain that stays where it is counts once. Where many values repeat, the draws are rounded,
    discrete or resampled, and the bins judge them.
    """
    moved = np.diff(series, prepend=np.nan) != 0
    values, visits = np.unique(series[moved], return_counts=True)
    value, hits, total = values[visits.argmax()], visits.max(), visits.sum()
    if hits < 10 or len(values) < 0.8 * visits[visits < 10].sum() or len(values) < total / 2:
        return
    true = (np.abs(reference - value) <= max(ruler.resolution, 1e-12 * abs(value))).mean()
    sides = ((hits / total, total), (true, min(reference.size, 4 * total)))
    chance = counts_p(*(Estimate(np.array([q]), None, np.array([n])) for q, n in sides))[0] * total
    if chance < level and true < 5e-4:
        share = (series == value).mean()
        text = f"{share:.2%} of the draws of {name} are exactly {value:.4g}, against {true:.2%}"
        yield Finding(name, "atom", 1.0, chance, "an atom", text)


def _off(size: float) -> str:
    return f"{abs(size):.2f} sd too {'high' if size > 0 else 'low'}"


def _by_quantiles(ruler: Ruler) -> str:
    return " (by quantiles)" if ruler.heavy else ""
