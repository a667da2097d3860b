"""A second process, which does a command's independent jobs while the first goes on.

Compiling, importing and writing netCDF all hold Python's lock, so threads would not do. Only a
command opens one: in a Python session, the next call should find the model already compiled.
"""

import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from importlib import import_module
from queue import Empty, SimpleQueue
from typing import TypeVar

from pmbayes.base.errors import SamplerError
from pmbayes.base.progress import Announce
from pmbayes.base.workers import LostError, Worker, send_progress

Answer = TypeVar("Answer")

_POLL = 0.01  # seconds between checks on a job


class _SecondProcess:
    """A worker, and the thread that sends it jobs, as a busy process reads no request."""

    def __init__(self, module: str) -> None:
        self._module, self.worker, self.sender = module, Worker(), ThreadPoolExecutor(1)
        self.worker.set_object(_Jobs)
        self.sender.submit(self.worker.call, "load", module)

    def renew_if_it_has(self, library: str) -> None:
        if self.worker.call("has_loaded", library):
            self.worker.stop()
            self.worker.call("load", self._module)


_OPEN: ContextVar[_SecondProcess | None] = ContextVar("second process", default=None)


def in_background(
    job: Callable[..., Answer], announce: Announce | None = None, *, urgent: bool = False
) -> Callable[[], Answer]:
    """Start `job` in the second process, and return a function that waits for its answer.

    With no second process, that function does the job, unless it is `urgent` and so done now.
    If there is an `announce`, the job gets one too, whose calls arrive during the wait.
    """
    if second := _OPEN.get():
        messages: SimpleQueue[str] = SimpleQueue()
        job = partial(job, announce=send_progress) if announce else job
        started = second.sender.submit(second.worker.call, "do", job, on_progress=messages.put)
        return partial(_wait, started, messages, announce)
    job = partial(job, announce=announce) if announce else job
    if not urgent:
        return job
    answer = job()
    return lambda: answer


@contextmanager
def second_process(module: str) -> Iterator[None]:
    """Keep a second process open meanwhile. It begins by importing `module`."""
    token = _OPEN.set(second := _SecondProcess(module))
    try:
        yield
    finally:
        _OPEN.reset(token)
        second.worker.close()
        second.sender.shutdown(cancel_futures=True)


def release(library: str) -> None:
    """After the jobs so far, replace the second process if it holds this library in memory."""
    if second := _OPEN.get():
        second.sender.submit(second.renew_if_it_has, library)


def import_meanwhile(module: str) -> None:
    """Import what will be needed later, if this process would otherwise wait for the second."""
    if _OPEN.get():
        import_module(module)


def _wait(started: Future[Answer], messages: SimpleQueue[str], announce: Announce | None) -> Answer:
    while announce and not (started.done() and messages.empty()):
        with suppress(Empty):
            announce(messages.get(timeout=_POLL))
    try:
        return started.result()
    except LostError as error:
        raise SamplerError(f"the work on the second core was lost: {error}") from None


class _Jobs:
    """The object whose methods run in the second process."""

    def load(self, module: str) -> None:
        import_module(module)

    def has_loaded(self, library: str) -> bool:
        return library in sys.modules

    def do(self, job: Callable[[], Answer]) -> Answer:
        return job()
