"""Named variables, and how they lie side by side in the columns of an array of draws."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from pmbayes.base import limits
from pmbayes.base.arrays import Floats, Ints
from pmbayes.base.errors import unknown
from pmbayes.base.names import escaped

if TYPE_CHECKING:
    from xarray import Dataset

_ROUNDED_SHARES = 1e-3  # by which shares that were written with few decimals may miss 1
_ROUNDED = 2e-5  # the relative error of a sum of numbers that have six digits


@dataclass(frozen=True)
class Variable:
    """A scalar or an array, whose last axis runs fastest.

    Attributes
    ----------
    labels : for each axis, its entries as the user writes them: names, or indices from 0 or 1
    dims : for each axis, its name
    free : whether the sampler draws it, rather than computing it from others
    """

    name: str
    labels: tuple[tuple[str, ...], ...] = ()
    dims: tuple[str, ...] = ()
    free: bool = True

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.labels))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def names(self) -> list[str]:
        """The name of each scalar, such as "beta[1]"."""
        indices = itertools.product(*self.labels)
        return [f"{self.name}[{','.join(index)}]" if index else self.name for index in indices]


def numbered(size: int) -> tuple[str, ...]:
    """The labels of an axis that has none of its own: "0", "1", ..."""
    return tuple(map(str, range(size)))


def root(name: str) -> str:
    """The variable that a scalar of this name belongs to."""
    return name.partition("[")[0]


def free(variables: Sequence[Variable]) -> list[Variable]:
    """The variables that the sampler draws."""
    return [variable for variable in variables if variable.free]


def width(variables: Sequence[Variable]) -> int:
    """The number of columns."""
    return sum(variable.size for variable in variables)


def names(variables: Sequence[Variable]) -> list[str]:
    """The name of each column."""
    return [name for variable in variables for name in variable.names]


def columns(variables: Sequence[Variable], chosen: Sequence[Variable]) -> Ints:
    """The columns of `chosen`, among those of `variables`."""
    wanted = {variable.name for variable in chosen}
    sizes = [variable.size for variable in variables]
    return np.flatnonzero(np.repeat([variable.name in wanted for variable in variables], sizes))


def take(p: Floats, chosen: Sequence[int] | Ints) -> Floats:
    """Those columns of `p`, without a copy if they stand together and in order."""
    if len(chosen) and (np.diff(chosen) == 1).all():
        return p[..., chosen[0] : chosen[-1] + 1]
    return p[..., chosen]


def free_columns(variables: Sequence[Variable]) -> Ints:
    """The columns of the free variables."""
    return columns(variables, free(variables))


def without_rounding(variables: Sequence[Variable], p: Floats) -> Floats:
    """Draws of the free variables, whose rounded sums of 1 or 0, and norms of 1, hold again."""
    parts = []
    for variable, values in split(free(variables), p):
        for axis in range(-len(variable.shape), 0):
            values = _constrained_again(values, axis)
        parts.append(values.reshape(*p.shape[:-1], -1))
    return np.concatenate(parts, axis=-1)


def _constrained_again(values: Floats, axis: int) -> Floats:
    if values.shape[axis] == 1:
        return values
    sums, lengths = values.sum(axis, keepdims=True), np.linalg.norm(values, None, axis, True)
    if np.allclose(sums, 1, atol=_ROUNDED_SHARES):
        return values / sums
    if (np.abs(sums) <= _ROUNDED * lengths).all():
        return values - sums / values.shape[axis]
    return values / lengths if np.allclose(lengths, 1, atol=_ROUNDED) else values


def split(variables: Sequence[Variable], p: np.ndarray) -> Iterator[tuple[Variable, np.ndarray]]:
    """Each variable, with its part of draws (..., column) in its own shape."""
    start = 0
    for variable in variables:
        yield variable, p[..., start : start + variable.size].reshape(p.shape[:-1] + variable.shape)
        start += variable.size


def join(arrays: Sequence[np.ndarray]) -> Floats:
    """The inverse of `split`, for arrays (chain, draw, ...)."""
    return np.concatenate([np.asarray(x, float).reshape(*x.shape[:2], -1) for x in arrays], -1)


def for_reference(variables: Sequence[Variable], selected: Sequence[str]) -> tuple[Variable, ...]:
    """What is kept of a model: the free and the selected, and then the smallest of the rest."""
    kept = {variable.name for variable in variables if variable.free or variable.name in selected}
    size = sum(variable.size for variable in variables if variable.name in kept)
    limits.whole("the number of the model's scalar variables", size, 1, limits.MODEL_VARIABLES)
    is_large = size > limits.REFERENCE_VARIABLES
    most = limits.MODEL_VARIABLES if is_large else limits.REFERENCE_VARIABLES
    room = min(limits.DERIVED, most - size)
    for variable in sorted(variables, key=lambda variable: variable.size):
        if variable.name not in kept and variable.size <= room:
            kept.add(variable.name)
            room -= variable.size
    return tuple(variable for variable in variables if variable.name in kept and variable.size)


def check_known(selected: Sequence[str], variables: Sequence[Variable]) -> None:
    """Refuse a `--var` that names no variable."""
    known = [variable.name for variable in variables]
    for name in selected:
        if name not in known:
            raise unknown("variable", name, known)


def dataset(variables: Sequence[Variable], p: Floats, attrs: Mapping[str, object]) -> "Dataset":
    """Draws (chain, draw, column) with their labels."""
    import xarray

    coordinates: dict[str, Any] = {"chain": np.arange(p.shape[0]), "draw": np.arange(p.shape[1])}
    arrays = {}
    for variable, values in split(variables, p):
        unnamed = (f"{variable.name}_dim_{k}" for k in range(len(variable.shape)))
        dims = tuple(map(escaped, variable.dims or unnamed))
        for dim, labels in zip(dims, variable.labels, strict=True):
            numbers = dim != "outcome" and all(
                label.isdecimal() and len(label) < 18 and str(int(label)) == label
                for label in labels
            )
            coordinates[dim] = np.array(labels, dtype=int if numbers else object)
        arrays[escaped(variable.name)] = ("chain", "draw", *dims), values
    return xarray.Dataset(arrays, coordinates, attrs)
