"""The contract between the checks and the runner.

A check is a function `learn(draws, reference, rng)` that yields probes. A probe is a named
function of a draw. The runner compares each probe's values on the two sides, by the test that
suits its kind, so a check holds no statistics of its own.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from pmbayes.base.arrays import Floats, Ints, evenly
from pmbayes.stats.scale import ReferenceScale

QUANTITY = "quantity"  # any number: its mean, spread, shape, tails and bins are compared
SCORE = "score"  # a number whose mean is higher in wrong draws
EVENT = "event"  # 0 or 1, or a chance between: its share is compared
_SEARCHED, _PAIRS = 400, 1_000  # columns, and pairs of them, that the checks of pairs look at


@dataclass(frozen=True, eq=False)
class Statistic:
    """A function from a `Sample` to one value a draw, as an array (chain, draw).

    Attributes
    ----------
    variables : the columns that it is about, by name
    culprits : or else a function that finds them in wrong draws; or else the runner guesses
    words : for an event, the finding's text from its share in the draws and in the reference.
        By default "NAME in 3.00% of the draws, against 1.00%".
    aspect, fault : what the finding of a score or an event is called
    resolution : differences of a quantity under this may be rounding alone
    bounded : whether the tolerances on mean and spread apply to this quantity
    """

    name: str
    kind: str
    values: Callable[["Sample"], np.ndarray]
    variables: Sequence[str] = ()
    culprits: Callable[["Sample"], Sequence[str]] | None = None
    words: Callable[[float, float], str] | None = None
    aspect: str = "joint"
    fault: str = "wrong joint shape"
    resolution: float = 0.0
    bounded: bool = False


@dataclass(frozen=True, eq=False)
class Quantity:
    """A target's own (chain, draw) series. Differences under `resolution` may be rounding alone."""

    name: str
    values: Floats
    resolution: float = 0.0


class Columns:
    """What the whole reference (chain, draw, column) shows of its columns.

    Attributes
    ----------
    rulers : each column's scale and quantiles
    steps : the step of each column's rounding
    noise : in posterior sd, that step, or the `remainder` by which a share may be off if it was
        computed as 1 minus the others. Ranks magnify that among tiny shares.
    arrays : the columns of each vector or matrix variable, in its own shape
    countable : whether two equal draws must be one draw repeated, unlike discrete ones
    smooth : the columns that are not nearly always one value
    searched : the first few hundred that vary at all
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
        self.smooth = np.flatnonzero([not ruler.lumpy for ruler in self.scales])
        self.searched = np.flatnonzero([not ruler.constant for ruler in self.scales])[:_SEARCHED]
        self._some = evenly(reference.reshape(-1, len(steps)), 4_000)
        self.noise = steps / [ruler.sd for ruler in self.scales]
        for k in np.flatnonzero(remainder).tolist():
            self.noise[k] = max(self.noise[k], self._effect(k, remainder[k]))

    def _effect(self, column: int, error: float) -> float:
        """The root mean square by which an error in a column moves it on the standard scale."""
        ruler, values = self.scales[column], self._some[:, column]
        inside = values[(values > values.min()) & (values < values.max())]  # the ends are ties
        moves = ruler.standard(inside + error / 2) - ruler.standard(inside - error / 2)
        return float(np.sqrt((moves**2).sum() / len(values)))

    def named(self, columns: Iterable[int]) -> list[str]:
        """The names of some columns."""
        return [self.names[k] for k in columns]

    @cached_property
    def dependence(self) -> Floats:
        """For each two `searched` columns, how much their values or their sizes go together."""
        scores = [self.scales[k].standard(self._some[:, k]) for k in self.searched]
        z = np.array(scores, ndmin=2).clip(-3, 3)
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.atleast_2d(np.nan_to_num(abs(np.corrcoef(z)) + abs(np.corrcoef(abs(z)))))

    @cached_property
    def pairs(self) -> Ints:
        """Pairs of columns: if there are too many, neighbours and those that depend most."""
        if len(self.searched) < 2:
            return np.empty((0, 2), dtype=int)
        first, second = np.triu_indices(len(self.searched), 1)
        worth = self.dependence[first, second] + np.where(second == first + 1, 0.1, 0)
        return self.searched[np.column_stack([first, second])[np.argsort(-worth)[:_PAIRS]]]


@dataclass(frozen=True, eq=False)
class Sample:
    """One side's draws `p` (chain, draw, column), or half of them.

    Attributes
    ----------
    derived, events : the target's own functions of the draws. A half has none.
    labels : the mode of each draw, for a whole reference that has several
    """

    p: Floats
    columns: Columns
    derived: Sequence[Quantity] = ()
    events: Sequence[Quantity] = ()
    labels: Ints | None = None
    _remembered: dict[object, Any] = field(default_factory=dict)

    @property
    def size(self) -> int:
        """The number of draws."""
        return self.p[..., 0].size

    @property
    def rows(self) -> Floats:
        """The draws as (draw, column)."""
        return self.p.reshape(self.size, -1)

    @cached_property
    def z(self) -> Floats:
        """The `smooth` columns, on the scale where the reference has mean 0 and sd 1."""
        scores = [self.columns.scales[k].standard(self.p[..., k]) for k in self.columns.smooth]
        return np.moveaxis(np.reshape(scores, (-1, *self.p.shape[:2])), 0, -1)

    def gridded(self, column: int) -> tuple[Floats, Ints]:
        """A column's values, and the cell of its ruler's `grid` in which each lies."""
        return self.once(_gridded, column)

    def once(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """`function(self, *arguments)`, worked out once for the probes or checks that share it."""
        if (key := (function, *arguments)) not in self._remembered:
            self._remembered[key] = function(self, *arguments)
        return self._remembered[key]


def _gridded(sample: Sample, column: int) -> tuple[Floats, Ints]:
    values = np.ascontiguousarray(sample.p[..., column])
    return values, np.searchsorted(sample.columns.scales[column].grid, values).astype(np.int16)
