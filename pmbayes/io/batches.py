"""Many rows of a table at once, read by column: from Python's own cells, or by Arrow from text."""

from collections.abc import Collection, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from pmbayes.base.arrays import Ints


class Coded(NamedTuple):
    """The distinct `values` of a column in order of appearance, and each row's index among them."""

    values: list[Any]
    codes: Ints

    @classmethod
    def of(cls, cells: Sequence[Any]) -> "Coded":
        try:
            index = {cell: k for k, cell in enumerate(dict.fromkeys(cells))}
        except TypeError:  # a DataFrame may hold lists
            return cls.of([str(cell) for cell in cells])
        return cls(list(index), np.fromiter(map(index.__getitem__, cells), np.int64, len(cells)))


class Batch:
    """Rows whose cells stand in one flat list."""

    def __init__(self, cells: Sequence[Any], width: int) -> None:
        self._cells, self._width = cells, width

    def column(self, k: int) -> Sequence[Any]:
        """The cells of a column."""
        return self._cells[k :: self._width]

    def cell(self, row: int, k: int) -> Any:
        """One cell."""
        return self._cells[row * self._width + k]

    def coded(self, k: int) -> Coded:
        """A column by its distinct cells."""
        return Coded.of(self.column(k))

    def beginnings(self, k: int, length: int) -> Coded | None:
        """The same for each cell's first characters; None unless all are text."""
        cells = self.column(k)
        is_text = set(map(type, cells)) == {str}
        return Coded.of(list(map(itemgetter(slice(length)), cells))) if is_text else None

    def are_all_new(self, k: int, known: "Known") -> bool:
        """Whether a column's cells differ from each other, and from those `known`."""
        cells = self.column(k)
        return len(set(cells)) == len(cells) and known.cells.isdisjoint(cells)


class Known:
    """Some cells to look for."""

    def __init__(self, cells: Collection[Any]) -> None:
        self.cells = set(cells)
        self.as_arrow: Any = None  # made when it is first needed


class ArrowBatch(Batch):
    """Lines of which Arrow makes no Python object for each cell."""

    def __init__(self, text: bytes, separator: str, width: int) -> None:
        """It raises `ValueError` if a line has another number of cells, or for an odd quote."""
        import pyarrow
        from pyarrow import csv

        names = list(map(str, range(width)))
        copy = pyarrow.BufferOutputStream()  # Arrow's threads would hold on to Python's bytes
        copy.write(text)
        table = csv.read_csv(
            pyarrow.BufferReader(copy.getvalue()),
            csv.ReadOptions(column_names=names),
            csv.ParseOptions(delimiter=separator, quote_char=False, ignore_empty_lines=False),
            csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, "string")),
        )
        self._columns = [column.combine_chunks() for column in table.columns]
        if b'"' in text:
            self._columns = list(map(_unquoted, self._columns))

    def column(self, k: int) -> Sequence[Any]:
        return self._columns[k].to_pylist()

    def cell(self, row: int, k: int) -> Any:
        return self._columns[k][row].as_py()

    def coded(self, k: int) -> Coded:
        return _coded(self._columns[k])

    def beginnings(self, k: int, length: int) -> Coded:
        from pyarrow import compute

        return _coded(compute.utf8_slice_codeunits(self._columns[k], 0, length))

    def are_all_new(self, k: int, known: Known) -> bool:
        import pyarrow

        if known.as_arrow is None:  # a cell that is no Unicode is in no batch of this kind
            texts = {x for x in known.cells if x.encode(errors="ignore").decode() == x}
            known.as_arrow = pyarrow.array(texts, pyarrow.string())
        both = pyarrow.concat_arrays([known.as_arrow, self._columns[k]])
        return len(both.unique()) == len(both)


def _coded(column: Any) -> Coded:
    encoded = column.dictionary_encode()
    codes = np.from_dlpack(encoded.indices)  # `to_numpy` would import pandas
    return Coded(encoded.dictionary.to_pylist(), codes.astype(np.int64))


def _unquoted(column: Any) -> Any:
    """Cells without the quotes around them, as R writes text. Any other quote is a `ValueError`."""
    from pyarrow import compute

    quotes = np.from_dlpack(compute.count_substring(column, '"'))
    if not quotes.any():
        return column
    is_wrapped = compute.and_(compute.starts_with(column, '"'), compute.ends_with(column, '"'))
    if (quotes != 2 * np.from_dlpack(is_wrapped.cast("int8"))).any():
        raise ValueError("a quote does more than enclose a cell")
    return compute.utf8_trim(column, '"')
