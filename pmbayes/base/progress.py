"""Progress callbacks, and keeping other output out of their way."""

import ctypes
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Called with what is being done, and if it can be counted, how much is done of how much.
Progress = Callable[[str, int, int], None]
Announce = Callable[[str], None]  # the same, for a task that cannot be counted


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


def announcer(progress: Progress) -> Announce:
    """Adapt `progress` to tasks that cannot be counted."""
    return lambda task: progress(task, 0, 0)
