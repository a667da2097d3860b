"""What every reader returns, a row a draw, and how its bookkeeping parts it into chains."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from pmbayes.base import limits
from pmbayes.base.arrays import Floats, Ints
from pmbayes.base.errors import InputError
from pmbayes.base.names import real
from pmbayes.io.draws.trace import Column, Trace

# Roles that are also keys of `Trace.stats`.
STATISTICS = ("diverging", "energy", "depth", "at_max_depth", "log_density", "log_approx")
COUNTERS = ("draw", "iteration")
FLAGS = ("diverging", "at_max_depth")


class Mark(NamedTuple):
    """A column of bookkeeping."""

    header: str
    values: Any


@dataclass(frozen=True, eq=False)
class Candidate:
    """A column whose name has a `role`, but may be a variable's. `place` columns precede it."""

    header: str
    role: str
    values: Floats
    place: int


def chain_numbers(labels: list[Any]) -> Any:
    """Each row's chain, to sort by: its label if all are numbers, or else its turn to appear."""
    turns: dict[str, int] = {}
    codes = np.array([turns.setdefault(str(name).strip(), len(turns)) for name in labels], int)
    numbers = np.array([real(name) for name in turns], dtype=float)
    return codes if np.isnan(numbers).any() else numbers[codes]


def by_label(rows: Ints, labels: Floats) -> list[Ints]:
    """`rows` in one group for each value that they have in `labels`, keeping their order."""
    ends = np.cumsum(np.unique(labels[rows], return_counts=True)[1])
    return np.split(rows[np.argsort(labels[rows], kind="stable")], ends[:-1])


@dataclass(eq=False)
class Rows:
    """Values (row, column), and marks by their role (see `request.role`).

    `approximation` is as in `Trace`, where the writer names its method. `candidates` become
    marks or columns in `bookkeeping.settled`.
    """

    name: str
    columns: Sequence[Column]
    values: Floats
    marks: dict[str, Mark] = field(default_factory=dict)
    skipped: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    renamed: tuple[str, ...] = ()
    approximation: str = ""
    candidates: list[Candidate] = field(default_factory=list)

    def chains(self) -> list[Trace]:
        """Each chain, in the order of its draws and without its warm-up."""
        for header, times in Counter(column.header for column in self.columns).items():
            if header and times > 1:
                raise InputError(f'{self.name}: {times} columns are named "{header}"; keep one')
        if not len(self.values):
            raise InputError(f"{self.name}: no draws")
        recorded = {"log_weights": self._log_weights()} | {
            role: mark.values > 0 if role in FLAGS else mark.values
            for role, mark in self.marks.items()
            if role in STATISTICS
        }
        if "log_p" in self.marks:
            recorded["log_density"] = self.marks["log_p"].values
        unnamed = "an approximation" if "log_approx" in self.marks else ""
        return [
            Trace(
                self.name,
                _take(self.values, rows),
                tuple(self.columns),
                stats={key: _take(x, rows) for key, x in recorded.items() if x is not None},
                approximation=self.approximation or unnamed,
            )
            for rows in self._ordered(self._parted(self._after_warmup()))
        ]

    def without(self, variables: Collection[str]) -> "Rows":
        """The other variables' columns."""
        kept = [k for k, column in enumerate(self.columns) if column.variable not in variables]
        if len(kept) == len(self.columns):
            return self
        return replace(self, columns=[self.columns[k] for k in kept], values=self.values[:, kept])

    def _note(self, text: str) -> None:
        self.notes.append(f"{self.name}: {text}")

    def _log_weights(self) -> Floats | None:
        if mark := self.marks.get("log_weight"):
            self._note(f'"{mark.header}" is taken as the log importance weights of the draws.')
            return mark.values
        if not (mark := self.marks.get("weight")):
            return None
        self._note(f'"{mark.header}" is taken as the importance weights of the draws.')
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log(mark.values)

    def _after_warmup(self) -> Ints:
        if not (mark := self.marks.get("warmup")):
            return np.arange(len(self.values))
        odd = ~np.isin(mark.values, (0, 1))
        if not np.isnan(self.values[odd]).all():  # padding is refused later, as such
            raise InputError(
                f'{self.name}: "{mark.header}" would mark the warm-up, but holds '
                f"{mark.values[odd][0]:g}; write 0 and 1, or rename it if it is a variable"
            )
        kept = np.flatnonzero(mark.values != 1)
        if not len(kept):
            raise InputError(f'{self.name}: no draws, as "{mark.header}" marks all as warm-up')
        self._note(
            f'"{mark.header}" is taken to mark the warm-up: {len(self.values) - len(kept):,} of '
            f"{len(self.values):,} rows are left out."
        )
        return kept

    def _parted(self, rows: Ints) -> list[Ints]:
        if mark := self.marks.get("chain"):
            chains = by_label(rows, mark.values)
        elif mark := self._repeating_counter(rows):
            chains = self._split_at_restarts(rows, mark)
        else:
            return [rows]
        if len(chains) > limits.CHAINS:
            raise InputError(
                f'{self.name}: "{mark.header}" names {len(chains):,} chains, over the limit of '
                f"{limits.CHAINS}; keep fewer, or drop it if the draws are independent"
            )
        return chains

    def _repeating_counter(self, rows: Ints) -> Mark | None:
        """The column of draw numbers in which some number occurs twice, if there is one."""
        counters = [self.marks[role] for role in COUNTERS if role in self.marks]
        return next((x for x in counters if (np.diff(np.sort(x.values[rows])) == 0).any()), None)

    def _split_at_restarts(self, rows: Ints, counter: Mark) -> list[Ints]:
        """The chains of a table that lacks a column of chains, and numbers the draws of each."""
        numbers = counter.values[rows]
        restarts = 1 + np.flatnonzero(np.diff(numbers) <= 0)
        if (numbers[restarts] != numbers[0]).any() or numbers[1] == numbers[0]:
            raise InputError(
                f'{self.name}: "{counter.header}" repeats its numbers, and nothing tells which '
                'chain a row is from; add a column "chain"; or if the rows are one chain, give '
                f"--rename '{counter.header}=row__'"
            )
        self._note(f'read as {len(restarts) + 1} chains, one for each start of "{counter.header}".')
        return np.split(rows, restarts)

    def _ordered(self, chains: list[Ints]) -> list[Ints]:
        if not (mark := self.marks.get("draw") or self.marks.get("iteration")):
            return chains
        ordered = [rows[np.argsort(mark.values[rows], kind="stable")] for rows in chains]
        steps = np.concatenate([np.diff(mark.values[rows]) for rows in ordered])
        if (steps >= 1).all():
            return ordered
        self._note(
            f'"{mark.header}" does not number the draws of a chain once each, so the rows keep '
            'their order. If they come from several chains, tell those apart in a column "chain".'
        )
        return chains


def _take(array: np.ndarray, rows: Ints) -> np.ndarray:
    """The rows as one chain, with no copy if they stand together."""
    return array[None, slice(rows[0], rows[-1] + 1) if (np.diff(rows) == 1).all() else rows]
