"""Names for the array types that every layer passes around."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

_Array = TypeVar("_Array", bound=NDArray[Any])


def frozen(array: _Array) -> _Array:
    """Make `array` read-only, so that a user's sampler cannot edit what it is judged against."""
    array.setflags(write=False)
    return array


def evenly(rows: np.ndarray, count: int) -> np.ndarray:
    """At most `count` rows, evenly spaced and in order."""
    return rows[np.linspace(0, len(rows) - 1, min(count, len(rows))).astype(int)]
