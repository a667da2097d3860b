"""Which axes of an array without labels are its chains and its draws."""

from collections.abc import Mapping
from math import prod

import numpy as np

from pmbayes.base import limits
from pmbayes.io.draws.request import AmbiguousDraws, Request, is_reserved, role
from pmbayes.io.draws.trace import Column

_FEWEST_DRAWS = 100  # that anyone would judge, so a shorter first axis may be taken for chains
_FEW_CHAINS = 16  # up to which a first axis is the chains, however short they are


def of_dict(arrays: Mapping[str, np.ndarray], request: Request) -> int:
    """How many leading axes the arrays share: 2 for (chain, draw, ...), and 1 for (draw, ...)."""
    shapes = {name: array.shape for name, array in arrays.items()}
    if any(len(shape) == 1 for shape in shapes.values()):
        return 1
    if request.has_chains or not all(shapes.values()):  # the caller refuses a scalar
        return 2
    known = {name: shape for name, shape in (request.shapes or {}).items() if name in shapes}
    for name in shapes:  # each of these is one number a draw
        if Column.parse(name).index or (is_reserved(name) and role(name) != "other"):
            known.setdefault(name, ())
    name, shape = next(iter(shapes.items()))
    for count in (1, 2) if shape[0] > 1 else ():
        if known and all(
            prod(shapes[key][count:]) == prod(its_shape) for key, its_shape in known.items()
        ):
            return count
    if _are_chains(shape):
        return 2
    # Shapes that fit the known ones in neither way are refused when they are matched.
    if known or len({its_shape[:2] for its_shape in shapes.values()}) > 1:
        return 1
    chains, advice = _describe_as_chains(shape, "add the entries")
    raise AmbiguousDraws(
        f'{request.name}: "{name}" has shape {shape}, which could be {chains}, or {shape[0]:,} '
        "draws of an array, as NumPyro's get_samples() gives. For draws of an array, add a first "
        f"axis to each entry (x[None], or group_by_chain=True). For chains, {advice}",
        list(shapes),
    )


def coordinates(arrays: Mapping[str, np.ndarray]) -> list[str]:
    """Flat entries `draw` and `chain` that number the second and first axes of all the others."""
    flat = {name: array for name, array in arrays.items() if array.ndim == 1}
    first_axes = {array.shape[:2] for array in arrays.values() if array.ndim > 1}
    if len(first_axes) != 1 or "draw" not in map(role, flat):
        return []
    lengths = dict(zip(("chain", "draw"), first_axes.pop(), strict=True))
    if lengths["chain"] == lengths["draw"] and "chain" not in map(role, flat):
        return []  # `draw` then numbers the first axis, as it does in a table
    for name, array in flat.items():
        is_count = array.dtype.kind in "iuf" and not (array % 1).any() and all(np.diff(array) > 0)
        if len(array) != lengths.get(str(role(name))) or not is_count:
            return []
    return list(flat)


def as_chains(array: np.ndarray, request: Request) -> np.ndarray:
    """A bare array of two or three axes as (draw, column) or (chain, draw, column)."""
    shape, widths = array.shape, request.widths
    if shape[-1] in widths or request.has_chains:
        return array
    if array.ndim == 2 and 1 in widths and _are_chains(shape):
        return array[..., None]
    if array.ndim == 3 and prod(shape[1:]) in widths:
        return array.reshape(len(array), -1)
    if widths:  # a width that fits neither reading is refused when the columns are matched
        return array
    if array.ndim == 2 and shape[1] >= max(shape[0], _FEWEST_DRAWS):
        raise AmbiguousDraws(
            f"{request.name}: shape {shape} could be {shape[0]:,} chains of one variable, or "
            f"{shape[0]:,} draws of {shape[1]:,} columns. For chains, give x[..., None]; for "
            "columns, x[None]",
            ["x"],
        )
    if array.ndim == 3 and not _are_chains(shape) and shape[0] > shape[1] and shape[-1] > 1:
        chains, advice = _describe_as_chains(shape, 'give a dict or .npz of "x" with')
        raise AmbiguousDraws(
            f"{request.name}: shape {shape} could be {chains}, or {shape[0]:,} draws of a matrix. "
            f"For a matrix, give x.reshape({shape[0]}, -1). For chains, {advice}",
            ["x"],
        )
    return array


def _describe_as_chains(shape: tuple[int, ...], adding: str) -> tuple[str, str]:
    """What the first two axes would be as chains and draws, and how to say that they are."""
    first, second = shape[:2]
    swap = "give x.swapaxes(0, 1)"
    if first > limits.CHAINS:
        return f"{first:,} draws of {second:,} chains", swap
    return (
        f"{first:,} chains of {second:,} draws",
        f'{adding} "chain": np.arange({first}) and "draw": np.arange({second}); or if the chains '
        f"are the second axis, as in emcee, {swap}",
    )


def _are_chains(shape: tuple[int, ...]) -> bool:
    """Whether the first axis is too short to be the draws."""
    return shape[0] <= _FEW_CHAINS or shape[0] <= min(shape[1], _FEWEST_DRAWS - 1)
