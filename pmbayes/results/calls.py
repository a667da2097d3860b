"""A call of one of the public functions, written out so that its report can show it."""

import inspect
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import wraps
from typing import ParamSpec, TypeVar

from pmbayes.base.inputs import noting_reads
from pmbayes.results import Result

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result", bound=Result)
_LONGEST = 200  # characters of an argument, past which it is data and not a setting


def recorded(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Decorate a command, so that its result keeps the call, with its seed, and the files read."""

    @wraps(function)
    def recording(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        with noting_reads() as read:
            result = function(*args, **kwargs)
        names = inspect.signature(function).parameters
        words = [_argument(value, name) for name, value in zip(names, args, strict=False)]
        settings = {name: value for name, value in kwargs.items() if name != "progress"}
        if result.seed is not None:
            settings["seed"] = result.seed
        words += [f"{name}={_argument(value, name)}" for name, value in settings.items()]
        call = f"pb.{function.__name__}({', '.join(words)})"
        return replace(result, call=call, inputs=frozenset(read))

    return recording


def _argument(value: object, parameter: str) -> str:
    """An argument as it would be typed. A model or an array stands as its parameter's name."""
    typed = _typed(value)
    return parameter if typed is None or len(typed) > _LONGEST else typed


def _typed(value: object) -> str | None:
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if value is None or isinstance(value, str | int | float):
        return repr(float(value) if isinstance(value, float) else value)  # as NumPy's are too
    if inspect.isfunction(value) or inspect.isclass(value):
        return value.__name__ if value.__name__.isidentifier() else None
    if not isinstance(value, Mapping | list | tuple) or len(value) > _LONGEST:
        return None
    entries = [_typed(x) for x in (value.values() if isinstance(value, Mapping) else value)]
    if None in entries:
        return None
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key!r}: {x}" for key, x in zip(value, entries, strict=True)) + "}"
    listed = ", ".join(map(str, entries))
    return f"({listed})" if isinstance(value, tuple) and len(value) > 1 else f"[{listed}]"
