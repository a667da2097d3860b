"""What every reader returns, with a row for each draw, and how it is split into chains."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from pmbayes.base import limits
from pmbayes.base.arrays import Floats, Ints
from pmbayes.base.errors import InputError
from pmbayes.base.names import real
from pmbayes.io.draws.request import Request
from pmbayes.io.draws.trace import Column, Trace

# Roles that are also keys of `Trace.stats`.
STATISTICS = ("diverging", "energy", "depth", "at_max_depth", "log_density", "log_approx")
COUNTERS = ("draw", "iteration")
FLAGS = ("diverging", "at_max_depth")


class MetaColumn(NamedTuple):
    """A column of metadata, such as the chain's number, a weight or the energy."""

    header: str
    values: np.ndarray


@dataclass(frozen=True, eq=False)
class Candidate:
    """A column whose name has a `role`, but may be a variable's. `position` columns precede it."""

    header: str
    role: str
    values: Floats
    position: int


def chain_numbers(labels: Sequence[object]) -> np.ndarray:
    """The labels as floats if all are numbers; otherwise as ints, in their order of appearance."""
    seen: dict[str, int] = {}
    codes = np.array([seen.setdefault(str(name).strip(), len(seen)) for name in labels], int)
    numbers = np.array([real(name) for name in seen], dtype=float)
    return codes if np.isnan(numbers).any() else numbers[codes]


def by_label(rows: Ints, labels: Floats) -> list[Ints]:
    """`rows` in one group for each value that they have in `labels`, keeping their order."""
    ends = np.cumsum(np.unique(labels[rows], return_counts=True)[1])
    return np.split(rows[np.argsort(labels[rows], kind="stable")], ends[:-1])


@dataclass(eq=False)
class Rows:
    """Values (row, column), and the metadata in `meta`, by role (see `request.role`).

    `approximation` is as in `Trace`, where the writer names its method. `candidates` become
    metadata or columns in `bookkeeping.separate`.
    """

    name: str
    columns: Sequence[Column] = ()
    values: Floats = field(default_factory=lambda: np.empty((0, 0)))
    meta: dict[str, MetaColumn] = field(default_factory=dict)
    skipped: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    renamed: tuple[str, ...] = ()
    approximation: str = ""
    resampled: bool = True  # what Pathfinder does, unless its file says otherwise
    candidates: list[Candidate] = field(default_factory=list)

    def chains(self) -> list[Trace]:
        """Each chain, in the order of its draws and without its warm-up."""
        for header, times in Counter(column.header for column in self.columns).items():
            if header and times > 1:
                raise InputError(f'{self.name}: {times} columns are named "{header}"; keep one')
        if not len(self.values):
            raise InputError(f"{self.name}: no draws")
        recorded = {"log_weights": self._log_weights()} | {
            role: meta.values > 0 if role in FLAGS else meta.values
            for role, meta in self.meta.items()
            if role in STATISTICS
        }
        if "log_p" in self.meta:
            recorded["log_density"] = self.meta["log_p"].values
        unnamed = "an approximation" if "log_approx" in self.meta else ""
        chains = self._in_draw_order(self._split_into_chains(self._after_warmup()))
        return [
            Trace(
                self.name,
                _take(self.values, rows),
                tuple(self.columns),
                stats={key: _take(x, rows) for key, x in recorded.items() if x is not None},
                approximation=self.approximation or unnamed,
                resampled=self.approximation == "pathfinder" and self.resampled,
            )
            for rows in chains
        ]

    def add_meta(self, header: str, values: np.ndarray, position: int, request: Request) -> None:
        """Add a column whose name has a role, and which follows `position` of the `columns`."""
        role = str(request.role(header))
        if request.is_candidate(header) and values.dtype.kind == "f":
            self.candidates.append(Candidate(header, role, values, position))
        else:
            self.meta.setdefault(role, MetaColumn(header, values))

    def without(self, variables: Collection[str]) -> "Rows":
        """These rows without the columns of `variables`."""
        kept = [k for k, column in enumerate(self.columns) if column.variable not in variables]
        if len(kept) == len(self.columns):
            return self
        return replace(self, columns=[self.columns[k] for k in kept], values=self.values[:, kept])

    def note(self, text: str) -> None:
        """Tell the user something about this source."""
        self.notes.append(f"{self.name}: {text}")

    def _log_weights(self) -> Floats | None:
        if meta := self.meta.get("log_weight"):
            self.note(f'"{meta.header}" is taken as the log importance weights of the draws.')
            return meta.values
        if not (meta := self.meta.get("weight")):
            return None
        self.note(f'"{meta.header}" is taken as the importance weights of the draws.')
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log(meta.values)

    def _after_warmup(self) -> Ints:
        if not (meta := self.meta.get("warmup")):
            return np.arange(len(self.values))
        invalid = ~np.isin(meta.values, (0, 1))
        if not np.isnan(self.values[invalid]).all():  # padding is refused later, as such
            raise InputError(
                f'{self.name}: "{meta.header}" would mark the warm-up, but holds '
                f"{meta.values[invalid][0]:g}; write 0 and 1, or rename it if it is a variable"
            )
        kept = np.flatnonzero(meta.values != 1)
        if not len(kept):
            raise InputError(f'{self.name}: no draws, as "{meta.header}" marks all as warm-up')
        self.note(
            f'"{meta.header}" is taken to mark the warm-up: {len(self.values) - len(kept):,} of '
            f"{len(self.values):,} rows are left out."
        )
        return kept

    def _split_into_chains(self, rows: Ints) -> list[Ints]:
        if meta := self.meta.get("chain"):
            chains = by_label(rows, meta.values)
        elif meta := self._repeating_counter(rows):
            chains = self._split_at_restarts(rows, meta)
        else:
            return [rows]
        if len(chains) > limits.CHAINS:
            raise InputError(
                f'{self.name}: "{meta.header}" names {len(chains):,} chains, over the limit of '
                f"{limits.CHAINS}; keep fewer, or drop it if the draws are independent"
            )
        return chains

    def _repeating_counter(self, rows: Ints) -> MetaColumn | None:
        """The column of draw numbers in which some number occurs twice, if there is one."""
        counters = [self.meta[role] for role in COUNTERS if role in self.meta]
        return next((x for x in counters if (np.diff(np.sort(x.values[rows])) == 0).any()), None)

    def _split_at_restarts(self, rows: Ints, counter: MetaColumn) -> list[Ints]:
        """The chains of a table that lacks a column of chains, and numbers the draws of each."""
        numbers = counter.values[rows]
        restarts = 1 + np.flatnonzero(np.diff(numbers) <= 0)
        if (numbers[restarts] != numbers[0]).any() or numbers[1] == numbers[0]:
            raise InputError(
                f'{self.name}: "{counter.header}" repeats its numbers, and nothing tells which '
                'chain a row is from; add a column "chain"; or if the rows are one chain, give '
                f"--rename '{counter.header}=row__'"
            )
        self.note(f'read as {len(restarts) + 1} chains, one for each start of "{counter.header}".')
        return np.split(rows, restarts)

    def _in_draw_order(self, chains: list[Ints]) -> list[Ints]:
        if not (meta := self.meta.get("draw") or self.meta.get("iteration")):
            return chains
        ordered = [rows[np.argsort(meta.values[rows], kind="stable")] for rows in chains]
        steps = np.concatenate([np.diff(meta.values[rows]) for rows in ordered])
        if (steps >= 1).all():
            return ordered
        self.note(
            f'"{meta.header}" does not number the draws of a chain once each, so the rows keep '
            'their order. If they come from several chains, tell those apart in a column "chain".'
        )
        return chains


def _take(array: np.ndarray, rows: Ints) -> np.ndarray:
    """The rows as one chain, with no copy if they stand together."""
    if (np.diff(rows) == 1).all():
        return array[None, rows[0] : rows[-1] + 1]
    return array[None, rows]
