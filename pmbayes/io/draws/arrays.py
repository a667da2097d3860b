"""Draws as arrays: one bare array or one for each variable, in memory, NumPy's files or JSON."""

import json
from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from pmbayes.base import limits
from pmbayes.base.errors import describe
from pmbayes.base.names import coordinate, label
from pmbayes.io import suffixes
from pmbayes.io.draws import axes
from pmbayes.io.draws.request import Request
from pmbayes.io.draws.rows import MetaColumn, Rows, chain_numbers
from pmbayes.io.draws.trace import Column

_NESTED = ("samples", "logwt")  # of all that dynesty records, the draws and their log weights


@dataclass(frozen=True)
class NamedArray:
    """An array whose values may still be on disk.

    `row_axes` are its chain axis, if any, and its draw axis. Each other axis has
    `labels`, and perhaps a name in `dims`.
    """

    name: str
    array: Any
    row_axes: Sequence[int]
    labels: Sequence[Sequence[object]]
    dims: tuple[str, ...] = ()

    @property
    def width(self) -> int:
        return prod(map(len, self.labels))

    def columns(self) -> list[Column]:
        """A column for each scalar, with the last axis fastest."""
        if not self.labels:
            return [Column.parse(self.name)]
        texts = [list(map(coordinate, axis)) for axis in self.labels]
        columns = []
        for index in product(*texts):
            header = f"{self.name}[{', '.join(index)}]" if self.name else ""
            columns.append(Column(header, self.name, index, self.dims, dotted=not self.dims))
        return columns

    def rows(self) -> np.ndarray:
        """The values (row, scalar), one chain after another."""
        array = np.moveaxis(np.asarray(self.array), self.row_axes, range(len(self.row_axes)))
        return array.reshape(prod(array.shape[: len(self.row_axes)]), self.width)


def collect(variables: list[NamedArray], shape: tuple[int, ...], request: Request) -> Rows:
    """The rows of variables whose chain and draw axes have this `shape`."""
    kept: list[NamedArray] = []
    rows = Rows(request.name)
    for variable in variables:
        role = request.role(variable.name)
        name = variable.name if variable.labels else Column.parse(variable.name).variable
        numeric = variable.array.dtype.kind in "biuf"
        if role == "other":
            continue
        if role and not variable.labels:
            values, position = variable.rows()[:, 0], sum(earlier.width for earlier in kept)
            if numeric:
                rows.add_meta(name, values.astype(float), position, request)
            elif role == "chain":
                rows.add_meta(name, chain_numbers(values.tolist()), position, request)
            elif role in ("weight", "log_weight", "warmup"):
                raise request.error(f'"{name}" does not hold numbers; convert it, or rename it')
        elif numeric and request.wants(name):
            kept.append(variable)
        else:
            rows.skipped.append(name)
    widths = [variable.width for variable in kept]
    request.limit.check(request.name, prod(shape), sum(widths))
    if len(shape) == 2:
        rows.meta["chain"] = MetaColumn("chain", np.repeat(np.arange(shape[0]), shape[1]))
    rows.columns = [column for variable in kept for column in variable.columns()]
    rows.values = np.empty((prod(shape), sum(widths)))
    for variable, end in zip(kept, np.cumsum(widths), strict=True):
        rows.values[:, end - variable.width : end] = variable.rows()
    return rows


def check_chains(shape: tuple[int, ...], order: str, request: Request) -> None:
    """Refuse a first axis that is too long to be the chains."""
    if shape[0] > limits.CHAINS:
        raise request.error(
            f"shape {shape} gives {shape[0]:,} chains, over the limit of {limits.CHAINS}; "
            f"the axes may be in another order than the expected {order}"
        )


def read(source: Any, request: Request) -> list[Rows]:
    """An array (draws, K) or (chains, draws, K), or a list of chains of unequal length."""
    array = _array(source)
    if array is not None and not array.ndim:
        raise request.error(
            f"cannot read draws from this {type(source).__name__}; give its results as a file, an "
            "array, a dict of arrays, a DataFrame or ArviZ data"
        )
    parts = [_array(chain) for chain in source] if array is None else [array]
    collected = []
    for part in parts:
        if part is None or (array is None and part.ndim != 2):
            raise request.error("the draws are not equally long; give each a value a column")
        if part.ndim not in (2, 3):
            raise request.error(
                f"shape {part.shape} is neither (draws, columns) nor (chains, draws, columns)"
            )
        if part.dtype.kind not in "biuf":
            raise request.error("the draws are not all numbers")
        if array is not None:
            part = axes.as_chains(part, request)
        if part.ndim == 3:
            check_chains(part.shape, "(chains, draws, columns)", request)
        variable = NamedArray("", part, range(part.ndim - 1), [range(part.shape[-1])])
        collected.append(collect([variable], part.shape[:-1], request))
        collected[-1].columns = [Column("", "")] * part.shape[-1]
    return collected


def read_npy(path: Path, request: Request) -> list[Rows]:
    """A file that `numpy.save` wrote."""
    with request.reading(".npy array", needs="numpy"):
        array = np.load(path, mmap_mode="r", allow_pickle=False)
    return read(array, request)


def read_npz(path: Path, request: Request) -> list[Rows]:
    """A file that `numpy.savez` wrote: named arrays, or a lone one without a name."""
    with request.reading(".npz file", needs="numpy"), np.load(path, allow_pickle=False) as file:
        arrays = {name: file[name] for name in (_NESTED if is_nested(file) else file)}
    return read(arrays["arr_0"], request) if [*arrays] == ["arr_0"] else read_dict(arrays, request)


def is_nested(source: Any) -> bool:
    """Whether it is dynesty's `Results`, or a dict of them."""
    keyed = isinstance(source, Mapping) or hasattr(source, "asdict")
    return keyed and all(key in source for key in _NESTED)


def read_dict(source: Mapping[str, Any], request: Request, one_chain: bool = False) -> list[Rows]:
    """Arrays that are all (chain, draw, *shape), or all (draw, *shape)."""
    if is_nested(source):
        name = "samples" if "samples" in request.expected else ""
        source = {name: source["samples"], "logwt": source["logwt"]}
    arrays = {label(key): _array(value) for key, value in source.items()}
    if ragged := [name for name, array in arrays.items() if array is None]:
        counts = {len(value) if isinstance(value, Sized) else 0 for value in source.values()}
        if one_chain or len(counts) > 1 or max(counts) > limits.CHAINS:
            raise request.error(f'the entries of "{ragged[0]}" must all have the same shape')
        chains = ({key: value[k] for key, value in source.items()} for k in range(max(counts)))
        return [rows for chain in chains for rows in read_dict(chain, request, True)]
    if not arrays:
        return []
    if not one_chain and (coordinates := axes.coordinates(arrays)):
        arrays = {name: array for name, array in arrays.items() if name not in coordinates}
        request = replace(request, has_chains=True)
    row_axes = 1 if one_chain else axes.of_dict(arrays, request)
    order = "(draw, ...)" if row_axes == 1 else "(chain, draw, ...)"
    first, shape = next((name, array.shape) for name, array in arrays.items())
    for name, array in arrays.items():
        if array.ndim < row_axes or array.shape[:row_axes] != shape[:row_axes]:
            other = "" if name == first else f', but "{first}" has {shape}'
            raise request.error(
                f'"{name}" has shape {array.shape}{other}; every array must be {order}, '
                "with the same draws"
            )
    if row_axes == 2:
        check_chains(shape, f"{order}; for one chain, add a first axis of length 1", request)
    variables = [
        NamedArray(name, array, range(row_axes), [*map(range, array.shape[row_axes:])])
        for name, array in arrays.items()
    ]
    return [collect(variables, shape[:row_axes], request)]


def _array(values: object) -> Any:
    """`values` as an array, of numbers if they are; None if they are ragged."""
    try:
        array = np.asarray(values)
    except ValueError:
        return None
    try:  # JSON spells NaN as null or "NaN"
        return array.astype(float) if array.dtype.kind in "OU" else array
    except (TypeError, ValueError, OverflowError):
        return array


def read_json(path: Path, request: Request) -> list[Rows]:
    """JSON as posteriordb keeps it, a list of chains with a dict each; or one dict of arrays."""
    with suffixes.unpacked(path) as file:
        text = file.read(limits.JSON_BYTES + 1)
    if len(text) > limits.JSON_BYTES:
        raise request.error(
            f"JSON over the limit of {limits.JSON_BYTES:,} bytes; save the draws as netCDF or CSV"
        )
    try:
        content = json.loads(text)
    except (json.JSONDecodeError, RecursionError) as error:
        raise request.error(f"cut short, or not JSON ({describe(error)})") from None
    if isinstance(content, dict):
        return read_dict(content, request)
    if not isinstance(content, list) or not all(isinstance(chain, dict) for chain in content):
        raise request.error('expected a list of chains, as in [{"mu": [0.1, 0.3]}, {"mu": ...}]')
    return [
        replace(rows, name=request.name)
        for number, chain in enumerate(content, 1)
        for rows in read_dict(chain, replace(request, name=f"{request.name}, chain {number}"), True)
    ]
