"""The contract between a check and the runner.

A check is one file of `checks/` and one `Check` row in `checks/__init__.py`. The file has a
function `learn(draws, reference, rng)`, which gets two `Sample`s and yields test statistics:

    def learn(draws, reference, rng):
        yield Statistic("the largest value", QUANTITY, lambda sample: sample.p.max(axis=-1))

The check runs no test itself. The runner evaluates each statistic on the judged draws and on the
reference, works out both ESS, and compares the two by the test that suits the statistic's kind.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeVar, cast

import numpy as np

from pmbayes.base.arrays import Floats, Ints, evenly
from pmbayes.stats.scale import ReferenceScale

# The kinds of statistic.
QUANTITY = "quantity"  # any number: its mean, spread, shape, tails and bins are compared
SCORE = "score"  # a number whose mean is higher in wrong draws: only that direction is tested
EVENT = "event"  # true or false, or a probability: its share of the draws is compared

# What `learn` sees. Unless it sees both sides, it gets the reference as both arguments.
THE_REFERENCE = "the reference"  # for statistics that cannot overfit it
HALF_OF_THE_REFERENCE = "half of the reference"  # the other half is used in the test
HALF_OF_EACH = "half of each"  # the other halves are used in the test, and then the two swap

_MOST_COLUMNS, _MOST_PAIRS = 400, 1_000  # in which dependence is searched for
_T = TypeVar("_T")


class Check(NamedTuple):
    """A check's function, its share of the false alarms out of about 100, and what it sees."""

    learn: Callable[["Sample", "Sample", np.random.Generator], Iterable["Statistic"]]
    weight: float
    sees: str


@dataclass(frozen=True, eq=False)
class Statistic:
    """A test statistic: a named function of one draw.

    Attributes
    ----------
    values : gives an array (chain, draw). It runs on several threads, so it must not use `rng`.
    variables : the names of the columns that it is about. By default the runner names the two
        that correlate most with it, unless `find_variables` finds them in the wrong draws.
    message : the clause to which a finding adds its figures. An event's says what is true of a
        draw. A score's is "NAME differs from the reference's" by default. A quantity needs none.
    describe : writes an event's whole finding instead, from its shares in draws and reference
    aspect, fault : the `Finding.aspect` and `Finding.fault` of a score or an event
    resolution : differences in a quantity that are smaller than this may be rounding alone
    bounded : whether the tolerances on the mean and the sd apply to this quantity
    """

    name: str
    kind: str
    values: Callable[["Sample"], np.ndarray]
    variables: Sequence[str] = ()
    message: str = ""
    describe: Callable[[float, float], str] | None = None
    find_variables: Callable[["Sample"], Sequence[str]] | None = None
    aspect: str = "joint"
    fault: str = "wrong joint shape"
    resolution: float = 0.0
    bounded: bool = False


@dataclass(frozen=True, eq=False)
class Quantity:
    """A (chain, draw) series that a target derives. Differences under `resolution` are rounding."""

    name: str
    values: Floats
    resolution: float = 0.0
    is_users: bool = False  # whether it is one of a user's own, which stand among the variables


class Columns:
    """What the whole reference shows of each column, which is one scalar variable.

    Attributes
    ----------
    scales : each column's scale and quantiles
    steps : the step to which each column was rounded, or 0
    noise : each column's rounding error in posterior sd. It includes the `remainder` by which a
        share may be off if it was computed as 1 minus the others.
    arrays : the column indices of each vector or matrix variable, in the variable's shape
    countable : whether two equal draws must be one draw repeated, which discrete ones need not be
    smooth : the indices of the columns that are not nearly always one value. Use these for moments.
    searched : the indices of the first 400 columns that vary at all, rare indicators included
    """

    def __init__(
        self,
        reference: Floats,
        names: Sequence[str],
        steps: Floats,
        *,
        remainder: Floats,
        arrays: Mapping[str, Ints],
        countable: bool,
    ) -> None:
        self.names, self.steps, self.countable = list(names), steps, countable
        self.scales = [ReferenceScale(reference[..., k], step / 2) for k, step in enumerate(steps)]
        self.arrays = arrays
        self.smooth = np.flatnonzero([not scale.lumpy for scale in self.scales])
        varying = np.flatnonzero([not scale.constant for scale in self.scales])
        self.searched = varying[:_MOST_COLUMNS]
        self._some = evenly(reference.reshape(-1, len(steps)), 4_000)
        self.noise = steps / [scale.sd for scale in self.scales]
        for k in np.flatnonzero(remainder).tolist():
            # On a scale of ranks, the same error moves tiny shares the most.
            scale, values, half = self.scales[k], self._some[:, k], remainder[k] / 2
            inside = values[(values > values.min()) & (values < values.max())]  # the ends are ties
            moves = scale.standard(inside + half) - scale.standard(inside - half)
            self.noise[k] = max(self.noise[k], np.sqrt((moves**2).sum() / len(values)))

    def named(self, columns: Iterable[int]) -> list[str]:
        return [self.names[k] for k in columns]

    @cached_property
    def dependence(self) -> Floats:
        """For each two `searched` columns, the correlation of their values plus that of |z|."""
        scores = [self.scales[k].standard(self._some[:, k]) for k in self.searched]
        z = np.array(scores, ndmin=2).clip(-3, 3)
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.atleast_2d(np.nan_to_num(abs(np.corrcoef(z)) + abs(np.corrcoef(abs(z)))))

    @cached_property
    def pairs(self) -> Ints:
        """Up to 1,000 pairs of column indices. The most dependent, and neighbours, come first."""
        if len(self.searched) < 2:
            return np.empty((0, 2), dtype=int)
        first, second = np.triu_indices(len(self.searched), 1)
        priority = self.dependence[first, second] + np.where(second == first + 1, 0.1, 0)
        return self.searched[np.column_stack([first, second])[np.argsort(-priority)[:_MOST_PAIRS]]]


@dataclass(frozen=True, eq=False)
class Sample:
    """The judged draws or the reference, or half of either."""

    p: Floats  # (chain, draw, column)
    columns: Columns
    derived: Sequence[Quantity] = ()  # the target's quantities; a half has none
    events: Sequence[Quantity] = ()  # the target's events; a half has none
    labels: Ints | None = None  # each draw's mode, for a whole reference that has several
    _cache: dict[object, object] = field(default_factory=dict)

    @property
    def size(self) -> int:
        """The number of draws."""
        return self.p[..., 0].size

    @cached_property
    def named(self) -> set[str]:
        """The names of the variables' scalars, and of the user's own quantities."""
        return {*self.columns.names, *(x.name for x in self.derived if x.is_users)}

    @property
    def rows(self) -> Floats:
        """The draws as (draw, column)."""
        return self.p.reshape(self.size, -1)

    @cached_property
    def z(self) -> Floats:
        """The `smooth` columns, on the scale where the reference has mean 0 and sd 1."""
        scores = [self.columns.scales[k].standard(self.p[..., k]) for k in self.columns.smooth]
        return np.moveaxis(np.reshape(scores, (-1, *self.p.shape[:2])), 0, -1)

    def gridded(self, k: int) -> tuple[Floats, Ints]:
        """The values of column `k`, and the cell of its scale's `grid` in which each lies."""
        return self.once(Sample._gridded, k)

    def _gridded(self, k: int) -> tuple[Floats, Ints]:
        values = np.ascontiguousarray(self.p[..., k])
        return values, np.searchsorted(self.columns.scales[k].grid, values).astype(np.int16)

    def once(self, function: Callable[..., _T], *arguments: object) -> _T:
        """`function(self, *arguments)`, cached for the statistics or checks that share it."""
        if (key := (function, *arguments)) not in self._cache:
            self._cache[key] = function(self, *arguments)
        return cast(_T, self._cache[key])
