"""The draws of one sampler, whether they were read from a file or made here."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from pmbayes.base.arrays import Floats
from pmbayes.base.variables import Variable

_BRACKETS = re.compile(r"([^\[]+)\[(.+)\]")
_MADE_NAME = re.compile(r"(.+?)((?:\.+[0-9]+)+)\.")  # R's make.names turns b[1, 2] into b.1..2.
_DOTS = re.compile(r"(.+?)((?:\.[0-9]+)+)")


@dataclass(frozen=True)
class Column:
    """The name of one scalar in the draws.

    Attributes
    ----------
    header : str
        As the writer spelled it: "beta.1", "beta[a, b]", "low". Empty if there was none.
    variable, index : str, tuple of str
        "beta" and ("a", "b"). A header without an index is all `variable`.
    dims : tuple of str
        The name of each axis of `index`, where the format has names.
    dotted : bool
        The index is a position and never a label, as in "beta.1" or in a bare array.
    """

    header: str
    variable: str
    index: tuple[str, ...] = ()
    dims: tuple[str, ...] = ()
    dotted: bool = False

    @classmethod
    def parse(cls, header: str) -> "Column":
        """The column that a header names. "sigma.y" and "0.5" have no index."""
        if match := _BRACKETS.fullmatch(header):
            index = match[2].replace("][", ",").split(",")
            return cls(header, match[1].strip(), tuple(part.strip() for part in index))
        if (match := _MADE_NAME.fullmatch(header)) and any(map(str.isalpha, match[1])):
            return cls(header, match[1], tuple(re.findall("[0-9]+", match[2])))
        if (match := _DOTS.fullmatch(header)) and any(map(str.isalpha, match[1])):
            return cls(header, match[1], tuple(match[2][1:].split(".")), dotted=True)
        return cls(header, header)

    @property
    def spelled(self) -> str:
        """The name, in one spelling for every writer: "beta[1,2]"."""
        return f"{self.variable}[{','.join(self.index)}]" if self.index else self.variable


@dataclass(frozen=True)
class Rejections:
    """The proposals that a rejection sampler refused, by cause."""

    outside_simplex: int
    ratio_test: int


@dataclass(frozen=True)
class Cost:
    """What it took to make a trace. What the sampler did not tell is None.

    Attributes
    ----------
    seconds : float
        For all chains, at the pace of those after the first, which alone pays for any compiling.
    gradients : int or None
        Of all chains: as the sampler reported them, or else the points that it evaluated.
    """

    method: str
    draws: int
    proposals: int | None
    acceptance: float | None
    rejections: Rejections | None
    seconds: float
    first_call_seconds: float
    gradients: int | None


@dataclass(frozen=True, eq=False)
class Trace:
    """The draws of one sampler, without warm-up or bookkeeping.

    A reader labels the `columns` as the writer did. Matching them to a target gives `variables`.

    Attributes
    ----------
    name : the file, the sampler, or "the draws"
    draws : (chain, draw, column) array
    stats : (chain, draw) arrays, for those of these that were recorded
        `diverging`, `energy`, `depth` and `at_max_depth` of NUTS; `log_weights`; the model's
        `log_density` and an approximation's `log_approx`, as a file gives them; and the
        `own_log_density` that a sampler function returned.
    notes : warnings for the user
    skipped : the variables that were not read, as unwanted or as holding no numbers
    extra : the variables that the draws have, and the target does not
    renamed : the writer's names that `rename` replaced
    other_order : the columns' order under another reading of their indices, if there is one
    importance_ess : the ESS of the weights by which the draws were resampled, if they were
    approximation : the method, such as "advi", if each "chain" is one run of an approximate fit
    resampled : whether that fit has resampled its draws by their importance ratios already
    exact : whether the sampler is known to be
    independent : whether the draws are known to be, given the sampler's fit
    by_exact, by_reference : whether our `exact` drew them, or the user's reference function did
    cost : None unless they were made here
    """

    name: str
    draws: Floats
    columns: tuple[Column, ...] = ()
    variables: tuple[Variable, ...] = ()
    stats: Mapping[str, np.ndarray] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()
    extra: tuple[str, ...] = ()
    renamed: tuple[str, ...] = ()
    other_order: list[int] | None = None
    importance_ess: float | None = None
    approximation: str = ""
    resampled: bool = False
    exact: bool = False
    independent: bool = False
    by_exact: bool = False
    by_reference: bool = False
    cost: Cost | None = None

    @classmethod
    def of(cls, variables: Sequence[Variable], draws: Floats) -> "Trace":
        """Draws whose columns are those of `variables`."""
        return cls("the draws", draws, variables=tuple(variables))

    @property
    def divergences(self) -> int:
        """How many transitions diverged."""
        return int(np.sum(self.stats.get("diverging", 0)))
