"""Which columns drifted when draws were moved, and the least error of the fit that this shows.

A column's level and spread are tested in pairs, start against end, as `assert_invariant` does. Two
more tests use all of the fit's draws, and not only the starts. They count the ends that lie beyond
every draw; and for the smallest variables, those outside the middle 90%.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import betainc, stdtr

from pmbayes.base.arrays import Floats, Ints
from pmbayes.base.variables import root
from pmbayes.checking.moves.dependence import Worth
from pmbayes.stats.changes import PairedTest, normal_scores
from pmbayes.stats.significance import FALSE_ALARMS

# With a smaller correlation of start and end, a column has forgotten its start. Until then it may
# only be following an error in another column, so its drift bounds no error of its own.
FORGOTTEN = 0.5
# The shares of the false alarms: for the level and each test of spread, each tail, and all pairs.
_OF_MOMENT, _OF_TAIL, _OF_PAIRS = 0.2, 0.15, 0.1
_MIDDLE = (0.05, 0.95)
_DESCRIBED = 20  # scalars of one variable whose drifts are put into words
_AT_ONCE = 100_000  # values that are ranked, which takes some 20 times their memory
_HINT = 2.0  # standard errors: short of a finding, but enough to back one or to withhold its size
_HOT = 0.1  # the rise of the log density, for each coordinate, past which draws began far out
_MARGIN = 2.0  # standard errors, in what a quiet result rules out
_LEAST_FACTOR, _LEAST_SHIFT = 1.1, 0.05  # a smaller bound is not worth giving

_Measure = tuple[str, Callable[[Floats], float]]  # of a column, with its name
_MEAN: _Measure = "a mean", np.mean
_MEDIAN: _Measure = "a median", np.median
_SD: _Measure = "an sd", np.std
_SPAN: _Measure = "a middle 80%", lambda x: np.ptp(np.quantile(x, [0.1, 0.9]))


@dataclass(frozen=True, eq=False)
class Fit:
    """Each column's mean, sd and extremes among all draws; and a few `leading` columns whole."""

    mean: Floats
    sd: Floats
    least: Floats
    most: Floats
    leading: Ints
    of_leading: Floats


@dataclass(frozen=True)
class Drift:
    """One change that the moves made, beyond chance.

    Attributes
    ----------
    variables : the scalar that drifted, or the two whose correlation did
    aspect : "mean", "spread", "tail" or "joint"
    at_least : float or None
        A confidence bound on the fit's error, on the side of no error: the posterior's mean less
        the fit's, in the fit's sd; the posterior's sd over the fit's; or the posterior's mass
        beyond all the draws. None if the moves did not go far enough to give one.
    text : the same in words
    """

    variables: tuple[str, ...]
    aspect: str
    at_least: float | None
    p_value: float
    text: str


class Paths(NamedTuple):
    """Tables (point, column) of the moved points. `halfway` has only the fit's leading columns."""

    before: Floats
    halfway: Floats
    after: Floats


class Comparison:
    """Tests the `paths` of some points of a `fit`, which have `dim` coordinates.

    `shares` divides the false alarms among the columns. One with no share is not tested. The last
    column is the log density.

    Attributes
    ----------
    shift, sd_ratio : the mean change in the fit's sd, and the sd of the ends over the starts'
    correlation : of the starts and the ends, or of their normal scores if that is greater
    """

    def __init__(
        self,
        paths: Paths,
        fit: Fit,
        worth: Worth,
        names: Sequence[str],
        shares: Floats,
        dim: int,
    ) -> None:
        before, halfway, after = paths
        self._before, self._after, self._fit, self._names = before, after, fit, names
        self._count, self._shares, draws = len(before), shares, len(fit.of_leading)
        worth = Worth(*(min(size, draws) for size in worth))
        # The expected change of a point has at most half the mean square of its changes.
        design_effect = 1 + self._count * max(1 / worth.ess - 1 / draws, 0) / 2
        freedom = min(worth.ess, self._count)
        self._test = PairedTest(freedom, design_effect=design_effect, is_reversible=True)
        self._size = self._count / design_effect
        # With autocorrelation time τ, a chain misses a region as 2·draws/(τ + 1) independent do.
        self._visits = 2 / (1 / worth.visits + 1 / draws)
        step = max(_AT_ONCE // self._count, 1)
        blocks = [self._measured(slice(k, k + step)) for k in range(0, len(names), step)]
        self._level, self._spread, self.correlation, *moments = np.hstack(blocks)
        self._mean, self._sd, self._kurtosis, self.shift, self.sd_ratio = moments
        leading = fit.leading
        self._widening = np.zeros(len(names))
        # A shift sends more ends outside the middle too, so their spread must have grown as well.
        has_grown = self._spread[leading] > _HINT
        self._widening[leading] = self._outside_the_middle(worth.ess) * has_grown
        # A column that has turned back had overshot, as when only the dependence was wrong.
        lately = self._errors(normal_scores(halfway, after[:, leading]))
        overall = np.array([self._level[leading], self._spread[leading]])
        self._has_turned = np.zeros((2, len(names)), dtype=bool)  # in level, and in spread
        self._has_turned[:, leading] = (lately * np.sign(overall) < -_HINT) & (abs(overall) > _HINT)
        # Points that fall from far out gain energy, which widens other columns for a while.
        self._is_hot = np.median(after[:, -1]) - np.median(before[:, -1]) > _HOT * dim
        self._is_hot &= self._level[-1] > _HINT

    def _errors(self, scores: Floats) -> Floats:
        """The change of each column's level, and of its spread about each side's own level."""
        centred = scores - scores.mean(axis=2, keepdims=True)
        return np.array([self._test.errors(scores), self._test.errors(centred**2)])

    def _outside_the_middle(self, ess: float) -> Floats:
        """By how many standard errors the ends are more often in the fit's tails."""
        draws, ends = self._fit.of_leading, self._after[:, self._fit.leading]
        with np.errstate(invalid="ignore"):  # a column that is not finite is not tested
            low, high = np.quantile(draws, _MIDDLE, axis=0)
        ours, usual = (((x < low) | (x > high)).mean(axis=0) for x in (ends, draws))
        # Given their total, the effective counts of the two sides are binomial.
        p_values = betainc(
            ours * self._size + 1e-9, usual * ess + 1, self._size / (self._size + ess)
        )
        return self._test.limit(np.clip(p_values, 1e-100, 1))

    @np.errstate(all="ignore")  # a column may be constant
    def _measured(self, columns: slice) -> Floats:
        before, after = self._before[:, columns], self._after[:, columns]
        z = normal_scores(before, after)
        centred = z - z.mean(axis=2, keepdims=True)
        correlation = centred.prod(axis=1).mean(axis=1) / z.std(axis=2).prod(axis=1)
        mean, sd = after.mean(axis=0), after.std(axis=0)
        # Ranks mix within a mode, and so hide that no point has left its own.
        plain = ((before - before.mean(axis=0)) * (after - mean)).mean(axis=0)
        correlation = np.fmax(correlation, plain / sd / before.std(axis=0))
        kurtosis = (((after - mean) ** 2 / sd**2) ** 2).mean(axis=0)
        shift = (mean - before.mean(axis=0)) / self._fit.sd[columns]
        sd_ratio = sd / before.std(axis=0)
        return np.array([*self._errors(z), correlation, mean, sd, kurtosis, shift, sd_ratio])

    def drifts(self) -> tuple[list[str], list[Drift]]:
        """The columns that drifted, those of small variables first; and the clearest drifts."""
        tested = np.flatnonzero(self._shares)
        levels = FALSE_ALARMS * self._shares[tested]
        unique, position = np.unique(levels, return_inverse=True)
        limits = self._test.limit(_OF_MOMENT * unique)[position]
        beyond = {
            "below": (self._after < self._fit.least).sum(axis=0)[tested],
            "above": (self._after > self._fit.most).sum(axis=0)[tested],
        }
        # The most extreme of all draws and ends is an end with at most this chance, and so on.
        chance = self._count / (self._count + self._visits)
        most_beyond = np.log(_OF_TAIL * levels) / math.log(chance)
        errors = np.abs([self._level, self._spread, self._widening]).max(axis=0)[tested]
        clarity = np.maximum((errors / limits) ** 2, np.maximum(*beyond.values()) / most_beyond)
        is_log_density = tested == len(self._names) - 1
        order = np.lexsort([-clarity, -levels, is_log_density])
        drifting, found, described = [], [], Counter[str]()
        for k in order[clarity[order] > 1]:
            column, limit = int(tested[k]), float(limits[k])
            drifting.append(name := self._names[column])
            described[root(name)] += 1
            if described[root(name)] > _DESCRIBED:
                continue
            its = list(self._of_moments(column, limit))
            count, side = max((counts[k], side) for side, counts in beyond.items())
            if count > most_beyond[k]:
                its.append(self._of_tail(column, count, side, chance**count, limit))
            found += sorted(its, key=lambda drift: drift.at_least is None)
        if (clarity[~is_log_density] > 1).any():
            return drifting, found
        pairs = self._of_pairs(np.intersect1d(tested, self._fit.leading))
        in_pairs = dict.fromkeys(name for drift in pairs for name in drift.variables)
        return [*in_pairs, *drifting], [*pairs, *found]

    def _of_moments(self, k: int, limit: float) -> Iterator[Drift]:
        """The drifts of a column's spread and level, the clearer first."""
        spread = max(self._spread[k], self._widening[k], key=abs)
        each: list[tuple[float, Callable[..., tuple[str, float | None, str]]]]
        each = [
            (spread, partial(self._of_spread, is_wider=spread > 0)),
            (self._level[k], self._of_level),
        ]
        for errors, describe in sorted(each, key=lambda pair: -abs(pair[0])):
            if abs(errors) > limit:
                aspect, at_least, text = describe(k, limit)
                yield Drift((self._names[k],), aspect, at_least, self._p_value(errors), text)

    def _of_level(self, k: int, limit: float) -> tuple[str, float | None, str]:
        name, sd, gap = self._names[k], self._fit.sd[k], self._mean[k] - self._fit.mean[k]
        least = abs(gap) - limit * self._sd[k] / self._size**0.5
        if self._bounds_a_shift(k) and least > _LEAST_SHIFT * sd > 0:
            side, size = "above" if gap > 0 else "below", _rounded_down(least / sd)
            text = (
                f"the mean of {name} is at least {_rounded_down(least):,g} {side} the fit's "
                f"{self._shown(k, self._fit.mean[k])}, or {size:,g} times the fit's sd"
            )
            return "mean", math.copysign(size, gap), text
        way = "up" if self._level[k] > 0 else "down"
        return "mean", None, f"{name} drifts {way}, {self._from_to(k, _MEDIAN, _MEAN)}"

    def _of_spread(self, k: int, limit: float, *, is_wider: bool) -> tuple[str, float | None, str]:
        name = self._names[k]
        with np.errstate(all="ignore"):
            ratio, margin = self._sd[k] / self._fit.sd[k], np.exp(limit * self._log_sd_error(k))
            # Points that are on their way to another mean are spread out by how far each has got.
            widening = np.sqrt(ratio**2 - self.shift[k] ** 2) / margin
            narrowing = 1 / (ratio * margin)
        if self._bounds_a_widening(k) and is_wider and _LEAST_FACTOR < widening < np.inf:
            size = _rounded_down(widening)
            return "spread", size, f"the sd of {name} is at least {size:,g} times the fit's"
        if self._bounds_a_spread(k) and not is_wider and _LEAST_FACTOR < narrowing < np.inf:
            size = _rounded_down(narrowing)
            text = f"the fit's sd of {name} is at least {size:,g} times too large"
            return "spread", 1 / size, text
        way = "widens" if is_wider else "narrows"
        return "spread", None, f"{name} {way}, {self._from_to(k, _SPAN, _SD)}"

    def _from_to(self, k: int, measure: _Measure, for_counts: _Measure) -> str:
        """Words for a column's change. The quantiles of an event or a count would show none."""
        before, after = self._before[:, k], self._after[:, k]
        words, of = for_counts if (before == np.rint(before)).all() else measure
        return f"from {words} of {self._shown(k, of(before))} to {self._shown(k, of(after))}"

    def _shown(self, k: int, value: float) -> str:
        """A column's value to four figures, or to as many as it takes to show the fit's sd."""
        in_sds = abs(value) / self._fit.sd[k] if self._fit.sd[k] > 0 else 0
        return f"{value:.{np.clip(2 + np.ceil(np.log10(1 + in_sds)), 4, 15):.0f}g}"

    def _of_tail(self, k: int, count: int, side: str, p_value: float, limit: float) -> Drift:
        """The size names no side: a direction too slow for the moves may carry the mass across."""
        name, share = self._names[k], count / self._count
        low, high = (self._shown(k, edges[k]) for edges in (self._fit.least, self._fit.most))
        extent = f"the fit's range, {low} to {high}"
        least = max(share**0.5 - limit / 2 / self._count**0.5, 0) ** 2  # a root has sd 1 / (2√n)
        if self._bounds_a_widening(k) and least >= 0.001:
            size = _rounded_down(least)
            text = (
                f"at least {100 * size:g}% of the posterior has {name} outside {extent}: "
                f"{share:.1%} of the moves end {side} it"
            )
            return Drift((name,), "tail", size, p_value, text)
        return Drift(
            (name,), "tail", None, p_value, f"{share:.1%} of the moves take {name} {side} {extent}"
        )

    def _of_pairs(self, columns: Ints) -> list[Drift]:
        """Changes of correlation among the columns of the smallest variables."""
        if len(columns) < 2:
            return []
        names = [self._names[k] for k in columns]
        scores = normal_scores(self._before[:, columns], self._after[:, columns])
        return [
            Drift(
                tuple(dict.fromkeys(names[k] for k in change.columns)),
                "joint",
                None,
                self._p_value(change.errors),
                f"{change.what} {'rises' if change.errors > 0 else 'falls'}",
            )
            for change in self._test.of_pairs(scores, names, _OF_PAIRS * FALSE_ALARMS)
        ]

    def slow(self, columns: Ints) -> Ints:
        """Those `columns` that clearly stayed near their starts, the slowest first."""
        by_chance = math.sqrt(2 * math.log(max(len(columns), 1)) / self._count)  # of the largest
        limit = math.tanh(math.atanh(FORGOTTEN) + by_chance)
        found = columns[self.correlation[columns] > limit]
        return found[np.argsort(-self.correlation[found], kind="stable")]

    def ruled_out(self, columns: Ints) -> tuple[float, float]:
        """The largest shift and ratio of sds that could hide in `columns`, if none is `slow`.

        Moves take away about 1 − correlation of a shift, and 1 − correlation² of a wrong variance.
        The errors are those of normal scores, so that a heavy tail does not swamp them.
        """
        left = np.nan_to_num(self.correlation[columns]).clip(0)
        level, spread = (np.abs(x[columns]) + _MARGIN for x in (self._level, self._spread))
        shift = level * np.sqrt(2 / (1 - left) / self._size)
        log_ratio = spread * np.sqrt(1 / (1 - left**2) / self._size)
        return float(shift.max()), float(np.exp(log_ratio.max()))

    def _bounds_a_shift(self, k: int) -> bool:
        """Whether a column's drift bounds its own error. The log density's sums up all others."""
        is_near_its_start = self.correlation[k] > FORGOTTEN  # it is NaN if all starts are equal
        return not (is_near_its_start or self._has_turned[0, k]) and k < len(self._names) - 1

    def _bounds_a_spread(self, k: int) -> bool:
        return self._bounds_a_shift(k) and not self._has_turned[1, k]

    def _bounds_a_widening(self, k: int) -> bool:
        return self._bounds_a_spread(k) and not self._is_hot

    def _log_sd_error(self, k: int) -> float:
        return math.sqrt((max(self._kurtosis[k], 3) - 1) / 4 / self._size)

    def _p_value(self, errors: float) -> float:
        return float(2 * stdtr(self._test.freedom, -abs(errors)))


def _rounded_down(size: float) -> float:
    """To two significant figures."""
    unit = 10.0 ** (math.floor(math.log10(size)) - 1)
    return float(f"{math.floor(size / unit) * unit:.2g}")
