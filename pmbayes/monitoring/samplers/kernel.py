"""The one way in which functions are compiled, and the linear algebra that kernels share."""

import hashlib
import inspect
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

from pmbayes.base.arrays import Floats

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function) -> _Function:
    """Compile `function` with Numba, cached on disk and free of the GIL."""
    return _compile(function)


def leaf(function: _Function) -> _Function:
    """A kernel that makes no array, and so need not count references to those it is given.

    It is inlined too. Counting and passing arrays would otherwise take much of a round.
    """
    return _compile(function, _nrt=False, forceinline=True)


def summing(function: _Function) -> _Function:
    """A leaf whose sums may be taken in any order, and so in vector registers."""
    return _compile(function, _nrt=False, fastmath={"reassoc", "contract"})


def _compile(function: _Function, **extra: object) -> _Function:
    # Numba's cache misses edits to what a kernel takes from another file. Its files are named
    # after `__qualname__`, so put a digest of those kernels and constants there.
    taken = [
        (name, value.py_func.__qualname__ if hasattr(value, "py_func") else repr(value))
        for name, value in sorted(function.__globals__.items())
        if hasattr(value, "py_func") or (name.isupper() and isinstance(value, int | float | tuple))
    ]
    source = Path(inspect.getfile(function)).read_bytes() + repr(taken).encode()
    function.__qualname__ += "_" + hashlib.sha256(source).hexdigest()[:8]
    options = {"nogil": True, "error_model": "numpy", **extra}
    try:
        return cast(_Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # no folder is writable: the same code, compiled anew in each process
        return cast(_Function, numba.njit(**options)(function))


@leaf
def cholesky(matrix: Floats) -> bool:
    """Overwrite the lower triangle with its Cholesky factor L. False if there is none."""
    for i in range(len(matrix)):
        for j in range(i + 1):
            rest = matrix[i, j]
            for k in range(j):
                rest -= matrix[i, k] * matrix[j, k]
            if i > j:
                matrix[i, j] = rest / matrix[j, j]
            elif rest > 0:
                matrix[i, i] = math.sqrt(rest)
            else:
                return False
    return True


@leaf
def solve(factor: Floats, vector: Floats) -> None:
    """Overwrite `vector` with (L Lᵀ)⁻¹ vector."""
    for i in range(len(vector)):
        for k in range(i):
            vector[i] -= factor[i, k] * vector[k]
        vector[i] /= factor[i, i]
    for i in range(len(vector) - 1, -1, -1):
        vector[i] /= factor[i, i]
        for k in range(i):
            vector[k] -= factor[i, k] * vector[i]
