"""Short stretches of a chain that lie far from all its other draws: warm-up, and excursions.

R-hat and ESS work on ranks, so a few wild draws barely move them, yet can ruin a mean. "Far" is
measured against the other draws' own tail, so that a heavy tail raises no alarm.
"""

from dataclasses import dataclass

import numpy as np

from pmbayes.base.arrays import Bools, Floats, Ints
from pmbayes.stats.verdict import Tolerance

LEAST_DRAWS = 400  # with fewer other draws, their tail is not known
_TAILS = np.array([0.25, 0.05, 0.01, 0.002])  # each level of a tail is a fifth of the last
_LEVELS = 6  # a stretch is far if it lies this many more levels out: 7 sd, for a normal variable
_LEVELS_ALONE = 9  # the same for a chain's first draw, which needs no second to bear it out
_START = 10  # a stretch is warm-up only if it begins within this many draws
_AT_ONCE = 200_000  # values
_AROUND = 8  # in a single chain, an eighth on each side of a stretch is left out of the comparison


@dataclass(frozen=True)
class Stretch:
    """Draws `first` to `last` of a `chain`, all counted from 0."""

    chain: int
    first: int
    last: int
    furthest: float  # the value among them that is furthest out
    usual: tuple[float, float]  # the mean and sd of the series without its far draws
    harm: float  # the error that those cause in its mean or sd, as a multiple of the tolerance


def suspects(p: Floats) -> Ints:
    """The columns of draws (chain, draw, column) in which either search could find anything."""
    half, quarter, found = p.shape[1] // 2, p.shape[1] // 4, []
    step = max(_AT_ONCE // p[..., 0].size, 1)
    for first in range(0, p.shape[-1], step):
        some = p[..., first : first + step]
        is_suspect = np.zeros(some.shape[-1], dtype=bool)
        for signed in (some, -some):
            sustained = _three_in_a_row(signed)
            start = np.maximum(signed[:, 0].max(axis=0), sustained[:, :_START].max(axis=(0, 1)))
            is_suspect |= start > signed[:, half:].max(axis=(0, 1))
            # An excursion is compared with draws that include one of these two stretches.
            ends = signed[0, :quarter].max(axis=0), signed[-1, -quarter:].max(axis=0)
            is_suspect |= sustained.max(axis=(0, 1)) > np.minimum(*ends)
        found.append(first + np.flatnonzero(is_suspect & np.isfinite(some).all(axis=(0, 1))))
    return np.concatenate(found)


def warm_up(series: Floats) -> Stretch | None:
    """The longest start of a chain that is far from the second halves, if such starts do harm."""
    half = series.shape[1] // 2
    late = np.sort(series[:, half:], axis=None)
    if len(late) < LEAST_DRAWS / 2:
        return None
    far = _beyond(series, late, _LEVELS)
    far[:, half:] = False
    started_far = _three_in_a_row(far[:, :_START]).any(axis=1)
    started_far |= _beyond(series[:, 0], late, _LEVELS_ALONE)
    far[~started_far] = False
    if not far.any():
        return None
    last = int(np.flatnonzero(far.any(axis=0))[-1])
    return _harmful(series, far, int(far[:, last].argmax()), 0, last)


def excursion(series: Floats) -> Stretch | None:
    """A visit of one chain to where no other goes, if it does harm and is under half the chain."""
    length = series.shape[1]
    for signed in (series, -series):
        sustained = _three_in_a_row(signed)
        chain, draw = map(int, np.unravel_index(sustained.argmax(), sustained.shape))
        near = slice(None)
        if len(series) == 1:
            near = slice(max(draw - length // _AROUND, 0), draw + length // _AROUND)
        is_rest = np.ones(series.shape, bool)
        is_rest[chain, near] = False
        if is_rest.sum() < LEAST_DRAWS:
            return None
        fence = _fence(np.sort(signed[is_rest]), _LEVELS)
        if sustained[chain, draw] <= fence:
            continue
        far = (signed > fence) & ~is_rest
        draws = np.flatnonzero(far[chain])
        # A chain that wanders out along a heavy tail spends most of its time on the way.
        on_the_way = (signed > signed[is_rest].max()).sum() - len(draws)
        if on_the_way > len(draws) or len(draws) >= length / 2:
            continue
        if stretch := _harmful(series, far, chain, int(draws[0]), int(draws[-1])):
            return stretch
    return None


def _three_in_a_row(series: np.ndarray) -> np.ndarray:
    """The least of each three successive draws. Independent outliers do not come in threes."""
    return np.minimum(np.minimum(series[:, :-2], series[:, 1:-1]), series[:, 2:])


def _beyond(values: Floats, ordered: Floats, levels: int) -> Bools:
    return (values > _fence(ordered, levels)) | (-values > _fence(-ordered[::-1], levels))


def _fence(ordered: Floats, levels: int) -> float:
    """The upper tail of sorted draws, carried on for more `levels` as heavily as it ever was.

    The gaps between levels are equal in an exponential tail, and grow by a constant factor in a
    Pareto one. Ties, as among indicators and small counts, leave no tail, and so no fence.
    """
    first, second, third = np.diff(ordered[-1 - (_TAILS * len(ordered)).astype(int)])
    if not (first > 0 and second > 0):
        return np.inf
    growth = max(second / first, (third / first) ** 0.5, 1.0)
    with np.errstate(over="ignore"):
        return float(ordered[-1] + second * (growth ** np.arange(2, levels + 2)).sum())


def _harmful(series: Floats, far: Bools, chain: int, first: int, last: int) -> Stretch | None:
    mean, sd = float(series[~far].mean()), float(series[~far].std())
    shift, spread = abs(series.mean() - mean) / sd, abs(series.std() / sd - 1)
    harm = float(max(shift / Tolerance.shift, spread / Tolerance.spread))
    furthest = float(series[far][np.abs(series[far] - mean).argmax()])
    return Stretch(chain, first, last, furthest, (mean, sd), harm) if harm > 1 else None
