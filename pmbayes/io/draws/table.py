"""Cells under a header, from a text file or a DataFrame, a batch of rows at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from pmbayes.arrays import Floats, Ints
from pmbayes.io.draws.request import Request, role
from pmbayes.names import label

BATCH_CELLS = 200_000
_WORDS = {"na": np.nan, "<na>": np.nan, "true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}

Batches = Iterator[tuple[Ints, Any]]


def number(cell: object, decimal_comma: bool = True) -> float | None:
    """The number in a cell, or None. NaN, infinities and truth values count."""
    text = str(cell).replace("−", "-")
    try:
        return float(text.replace(",", ".") if decimal_comma else text)
    except ValueError:
        return _WORDS.get(text.strip().lower())


@dataclass(frozen=True)
class Table:
    """A table of `length` rows, of which `top` holds the first few.

    `batches(places)` gives the numbers of some rows, for messages, and their cells in the
    columns at `places`. A table without a header has only empty names.
    """

    header: list[str]
    length: int
    top: Any
    batches: Callable[[list[int]], Batches]
    decimal_comma: bool = False

    @classmethod
    def of_frame(cls, frame: Any) -> "Table":
        """A DataFrame, with the levels of its index that say which draw a row is."""
        levels = [
            name
            for name in frame.index.names
            if name not in frame.columns and (role(str(name)) or name in ("variable", "parameter"))
        ]
        frame = frame.reset_index(levels) if levels else frame

        def batches(places: list[int]) -> Batches:
            step = 10 * BATCH_CELLS // len(places)
            for start in range(0, len(frame), step):
                cells = frame.iloc[start : start + step, places].to_numpy()
                yield np.arange(len(cells)) + start + 1, cells

        top = frame.iloc[:100].to_numpy(dtype=object)
        return cls([label(name) for name in frame.columns], len(frame), top, batches)

    def holds_numbers(self, place: int) -> bool:
        """Whether a column starts with any number at all."""
        return any(number(cell) is not None for cell in self.top[:, place])

    def numbers(self, cells: Any, rows: Ints, places: list[int], request: Request) -> Floats:
        """A batch as numbers. Empty cells and text are refused."""
        try:
            return cells.astype(float)
        except (TypeError, ValueError):
            found = [number(cell, self.decimal_comma) for cell in cells.flat]
        if None not in found:
            return np.array(found).reshape(cells.shape)
        row, column = divmod(found.index(None), len(places))
        where = self.header[places[column]] or places[column] + 1
        if cell := label(cells[row, column]):
            problem = f'the draws are not all numbers: column {where} holds "{cell[:40]}"'
        else:
            problem = f"column {where} has an empty cell; is the file cut short?"
        raise request.error(problem, rows[row])


class Labels(dict[Any, int]):
    """Numbers the labels of a column as they appear."""

    def __missing__(self, key: Any) -> int:
        self[key] = len(self)
        return self[key]

    def codes(self, cells: Any) -> Ints:
        """The number of each cell's label."""
        return np.array([self[str(cell).strip()] for cell in cells.tolist()], dtype=np.int64)

    def sortable(self, codes: Any) -> Any:
        """The labels of `codes` if all are numbers, so that they sort; else the codes."""
        found = np.array([number(key) for key in self], dtype=float)
        return codes if np.isnan(found).any() else found[codes.astype(np.int64)]
