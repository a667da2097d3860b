"""Compiles a model for nutpie, with its two C wrappers cached on disk.

PyTensor caches the model's own functions. But nutpie wraps them in closures, which Numba cannot
cache, and compiling those takes nine tenths of the time. So the wrappers are written here as source
text, and are cached under PyTensor's key for the graph that they call.

This is the only module that uses private parts of nutpie and PyTensor's Numba cache.
"""

import hashlib
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from unittest.mock import patch

import numba
import numpy as np
import nutpie
import pymc as pm
from nutpie import compile_pymc
from pytensor.link.numba.cache import (
    CACHED_SRC_FUNCTIONS,
    NUMBA_CACHE_PATH,
    compile_numba_function_src,
)

_DOUBLES = numba.types.CPointer(numba.types.double)
_SIZE, _STATUS, _USER_DATA = numba.types.uint64, numba.types.int64, numba.types.voidptr
_WORD = np.dtype(np.uint64).itemsize
_PATCHING = threading.Lock()
_ASKED_FOR: list[str] = []  # the names of the wrappers of the model that is being compiled
# The statuses are nutpie's. A positive one rejects the point, and a negative one ends the run.
_LOG_DENSITY = """
def NAME(dim, x, gradient, density, user_data):
    if dim != {dim}:
        return -1
    words = numba.carray(user_data, ({words},), np.uint64)
    try:
        value, slopes = inner(numba.carray(x, ({dim},)), {data})
        density[0] = value.item()
        for k in range({dim}):
            gradient[k] = slopes[k]
            if not np.isfinite(gradient[k]):
                return 3
        if not np.isfinite(density[0]):
            return 4
    except Exception:
        return 1
    return 0
"""
_EXPAND = """
def NAME(dim, width, x, row, user_data):
    if dim != {dim} or width != {width}:
        return -1
    words = numba.carray(user_data, ({words},), np.uint64)
    try:
        (values,) = inner(numba.carray(x, ({dim},)), {data})
        if len(values) != {width}:
            return -2
        for k in range({width}):
            row[k] = values[k]
    except Exception:
        return -2
    return 0
"""


def compiled_for_nuts(model: pm.Model, names: Sequence[str]) -> Any:
    """What `nutpie.compile_pymc_model` gives, and with the same draws."""
    ours = {"_make_c_logp_func": _log_density, "_make_c_expand_func": _expand}
    with _PATCHING:
        _ASKED_FOR.clear()
        try:
            with patch.multiple(compile_pymc, **ours):  # type: ignore[call-overload]
                return nutpie.compile_pymc_model(model, var_names=names, cache=True)
        except Exception:
            # The graph has no key, or a cached file is damaged and can raise anything. nutpie's own
            # wrappers give the same draws, or raise the model's own error.
            for file in [x for name in _ASKED_FOR for x in NUMBA_CACHE_PATH.glob(f"*{name}*")]:
                file.unlink(missing_ok=True)
            return nutpie.compile_pymc_model(model, var_names=names)


def _log_density(dim: int, *rest: Any) -> tuple[Callable[..., int], Any]:
    signature = _STATUS(_SIZE, _DOUBLES, _DOUBLES, _DOUBLES, _USER_DATA)
    return _wrapper(_LOG_DENSITY, {"dim": dim}, *rest), signature


def _expand(dim: int, width: int, *rest: Any) -> tuple[Callable[..., int], Any]:
    signature = _STATUS(_SIZE, _SIZE, _DOUBLES, _DOUBLES, _USER_DATA)
    return _wrapper(_EXPAND, {"dim": dim, "width": width}, *rest), signature


def _wrapper(
    template: str,
    sizes: Mapping[str, int],
    inner: Any,
    user_data: np.ndarray,
    keys: Sequence[str],
    data: Mapping[str, np.ndarray],
) -> Callable[..., int]:
    """A function that calls `inner` with the `pm.Data` that these `keys` have in `user_data`."""
    record = user_data.dtype["shared"]
    arrays = ", ".join(_array(record, key, data[key]) for key in keys)
    source = template.format(**sizes, words=record.itemsize // _WORD, data=arrays)
    key = hashlib.sha256((CACHED_SRC_FUNCTIONS[inner.py_func] + source).encode()).hexdigest()
    name = f"wrapper_{key[:16]}"  # so that no two compiled wrappers can share a symbol
    _ASKED_FOR.append(name)
    scope = {"numba": numba, "np": np, "inner": inner, "__name__": __name__}
    scope["pointer"] = compile_pymc.address_as_void_pointer
    return compile_numba_function_src(source.replace("NAME", name), name, scope, cache_key=key)


def _array(record: Any, key: str, like: np.ndarray) -> str:
    """The expression for an array of data, by its offsets, as its key is new in each process."""
    address, shape = (
        (record.fields[field][1] + record[field].fields[key][1]) // _WORD
        for field in ("data", "shape")
    )
    lengths = "".join(f"np.intp(words[{shape + axis}]), " for axis in range(like.ndim))
    return f"numba.carray(pointer(words[{address}]), ({lengths}), np.{like.dtype.type.__name__})"
