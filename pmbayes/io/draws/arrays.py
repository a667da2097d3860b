"""Arrays without labels: one bare array, NumPy's files, or a dict with an array a variable."""

from collections.abc import Mapping, Sized
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pmbayes.base import limits
from pmbayes.base.names import label
from pmbayes.io.draws import axes
from pmbayes.io.draws.request import Request
from pmbayes.io.draws.rows import Rows
from pmbayes.io.draws.trace import Column
from pmbayes.io.draws.variables import Variable, collect

_NESTED = ("samples", "logwt")  # of all that dynesty records, the draws and their log weights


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
        variable = Variable("", part, range(part.ndim - 1), [range(part.shape[-1])])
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


def read_dict(source: Mapping[Any, Any], request: Request, one_chain: bool = False) -> list[Rows]:
    """Arrays that are all (chain, draw, *shape), or all (draw, *shape)."""
    if is_nested(source):
        name = "samples" if "samples" in request.expected else ""
        source = {name: source["samples"], "logwt": source["logwt"]}
    arrays = {label(key): _array(value) for key, value in source.items()}
    if ragged := [name for name, array in arrays.items() if array is None]:
        counts = {len(value) if isinstance(value, Sized) else 0 for value in source.values()}
        if one_chain or len(counts) > 1 or max(counts) > limits.CHAINS:
            raise request.error(f'the entries of "{ragged[0]}" must all have the same shape')
        chains = ({key: value[at] for key, value in source.items()} for at in range(max(counts)))
        return [rows for chain in chains for rows in read_dict(chain, request, True)]
    if not arrays:
        return []
    if not one_chain and (coordinates := axes.coordinates(arrays)):
        arrays = {name: array for name, array in arrays.items() if name not in coordinates}
        request = replace(request, has_chains=True)
    lead = 1 if one_chain else axes.of_dict(arrays, request)
    order = "(draw, ...)" if lead == 1 else "(chain, draw, ...)"
    first, shape = next((name, array.shape) for name, array in arrays.items())
    for name, array in arrays.items():
        if array.ndim < lead or array.shape[:lead] != shape[:lead]:
            other = "" if name == first else f', but "{first}" has {shape}'
            raise request.error(
                f'"{name}" has shape {array.shape}{other}; every array must be {order}, '
                "with the same draws"
            )
    if lead == 2:
        check_chains(shape, f"{order}; for one chain, add a first axis of length 1", request)
    variables = [
        Variable(name, array, range(lead), [*map(range, array.shape[lead:])])
        for name, array in arrays.items()
    ]
    return [collect(variables, shape[:lead], request)]


def _array(values: Any) -> Any:
    """`values` as an array, of numbers if they are; None if they are ragged."""
    try:
        array = np.asarray(values)
    except ValueError:
        return None
    try:  # JSON spells NaN as null or "NaN"
        return array.astype(float) if array.dtype.kind in "OU" else array
    except (TypeError, ValueError, OverflowError):
        return array
