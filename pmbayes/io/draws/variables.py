"""Variables with an array each, laid side by side as rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

import numpy as np

from pmbayes.base.names import coordinate
from pmbayes.io.draws.request import Request, check_size
from pmbayes.io.draws.rows import Candidate, Mark, Rows, chain_numbers
from pmbayes.io.draws.trace import Column


@dataclass(frozen=True)
class Variable:
    """An array whose values may still be on disk.

    `lead` has the places of its chain axis, if any, and of its draw axis. Each other axis has
    `labels`, and perhaps a name in `dims`.
    """

    name: str
    array: Any
    lead: Sequence[int]
    labels: Sequence[Sequence[Any]]
    dims: tuple[str, ...] = ()

    def columns(self) -> list[Column]:
        """Its scalars, with the last axis fastest."""
        if not self.labels:
            return [Column.parse(self.name)]
        texts = [list(map(coordinate, axis)) for axis in self.labels]
        return [
            Column(
                self.name and f"{self.name}[{', '.join(index)}]",
                self.name,
                index,
                self.dims,
                not self.dims,
            )
            for index in product(*texts)
        ]

    def rows(self) -> Any:
        """Its values (row, scalar), one chain after another."""
        array = np.moveaxis(np.asarray(self.array), self.lead, range(len(self.lead)))
        return array.reshape(prod(array.shape[: len(self.lead)]), prod(map(len, self.labels)))


def collect(variables: list[Variable], shape: tuple[int, ...], request: Request) -> Rows:
    """The rows of variables whose chain and draw axes have this `shape`."""
    kept: list[Variable] = []
    skipped, marks, candidates = [], {}, []
    for variable in variables:
        role = request.role(variable.name)
        own = variable.name if variable.labels else Column.parse(variable.name).variable
        numeric = variable.array.dtype.kind in "biuf"
        if role and numeric and not variable.labels and request.is_candidate(own):
            place = sum(prod(map(len, one.labels)) for one in kept)
            candidates.append(Candidate(own, role, variable.rows()[:, 0].astype(float), place))
        elif role and (role == "other" or not variable.labels):
            if role == "chain":
                marks[role] = Mark(own, chain_numbers(variable.rows()[:, 0].tolist()))
            elif numeric:
                marks.setdefault(role, Mark(own, variable.rows()[:, 0].astype(float)))
            elif role in ("weight", "log_weight", "warmup"):
                raise request.error(f'"{own}" does not hold numbers; convert it, or rename it')
        elif numeric and request.wants(own):
            kept.append(variable)
        else:
            skipped.append(own)
    widths = [prod(map(len, variable.labels)) for variable in kept]
    check_size(request.name, prod(shape), sum(widths))
    values = np.empty((prod(shape), sum(widths)))
    for variable, end, width in zip(kept, np.cumsum(widths), widths, strict=True):
        values[:, end - width : end] = variable.rows()
    if len(shape) == 2:
        marks["chain"] = Mark("chain", np.repeat(np.arange(shape[0]), shape[1]))
    columns = [column for variable in kept for column in variable.columns()]
    return Rows(request.name, columns, values, marks, skipped, candidates=candidates)
