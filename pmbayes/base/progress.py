"""What every run shares: progress, seeds, and names for what it is given."""

import ctypes
import os
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from pmbayes.base.errors import InputError
from pmbayes.base.loading import code_digest, name_of, names_a_file
from pmbayes.base.names import digest

# Called with what is being done, and if it can be counted, how much is done of how much.
Progress = Callable[[str, int, int], None]
Say = Callable[[str], None]  # the same, for a task that cannot be counted


def silent(task: str, done: int, total: int) -> None:
    """Show no progress."""


@contextmanager
def redirected(descriptor: int, to: int) -> Iterator[None]:
    """Send a standard stream elsewhere for compiled code and child processes too."""
    kept = os.dup(descriptor)
    try:
        os.dup2(to, descriptor)
        yield
    finally:
        if sys.__stdout__ is not None:
            sys.__stdout__.flush()
        if os.name == "posix":
            ctypes.CDLL(None).fflush(None)  # what C has printed may still be in its buffer
        os.dup2(kept, descriptor)
        os.close(kept)


@contextmanager
def muted() -> Iterator[None]:
    """Discard standard error itself, to which nutpie's Rust writes a backtrace if a chain fails."""
    with open(os.devnull, "wb") as nowhere, redirected(2, nowhere.fileno()):
        yield


def stream(seed: int, name: str) -> np.random.Generator:
    """A generator for one named part of a run, so that adding a part changes no other."""
    return np.random.default_rng([seed, int(digest(name), 16)])


def saying(progress: Progress) -> Say:
    """`progress` for tasks that cannot be counted."""
    return lambda task: progress(task, 0, 0)


def by_name(specs: Any, kind: str) -> dict[str, Any]:
    """One spec, a list of them, or a mapping from names to them, as a mapping."""
    if hasattr(specs, "items"):
        pairs = [(str(name), spec) for name, spec in specs.items()]
    else:
        listed = specs if isinstance(specs, Iterable) and not isinstance(specs, str) else [specs]
        pairs = [(name_of(spec), spec) for spec in listed]
    names = [name for name, _ in pairs]
    for name in names:
        if not name.strip():
            raise InputError(f"a {kind} has an empty name")
        if names.count(name) > 1:
            raise InputError(f'{kind} "{name}" is given twice; each needs a name of its own')
    return dict(pairs)


def require(value: object, kind: Any, verb: str, what: str) -> None:
    """Refuse a first argument of the wrong kind."""
    if not isinstance(value, kind):
        raise InputError(f"{verb} takes {what}, not a {type(value).__name__}")


def identity(spec: Any) -> str:
    """Text by which a checkpoint knows a sampler or policy again. It changes with a user's code."""
    if isinstance(spec, str):
        return spec + (code_digest(spec) if names_a_file(spec) else "")
    import cloudpickle

    try:
        return cloudpickle.dumps(spec).hex()
    except (pickle.PicklingError, TypeError) as error:
        raise InputError(f"a checkpoint cannot recognise {name_of(spec)} again: {error}") from None
