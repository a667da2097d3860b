"""A second process, which does a command's independent jobs while the first goes on.

Compiling, importing and writing netCDF all hold Python's lock, so threads would not do. Only a
command opens one: in a Python session, the next call should find the model already compiled.
"""

import gc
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
_GC_THRESHOLD = 50_000  # objects between collections. At Python's 2,000, compiling takes 1 s more.


def in_background(
    job: Callable[..., Answer], announce: Announce | None = None, *, urgent: bool = False
) -> Callable[[], Answer]:
    """Start `job` in the second process, and return a function that waits for its answer.

    With no second process, that function does the job, unless it is `urgent` and so done now.
    If there is an `announce`, the job gets one too, whose calls arrive during the wait.
    """
    if second := _OPEN.get():
        return second.start(job, announce)
    job = partial(job, announce=announce) if announce else job
    if not urgent:
        return job
    answer = job()
    return lambda: answer


@contextmanager
def second_process(module: str) -> Iterator[None]:
    """Keep a second process open meanwhile. It begins by importing `module`."""
    second = _SecondProcess(module)
    token = _OPEN.set(second)
    try:
        yield
    finally:
        _OPEN.reset(token)
        second.close()


class _SecondProcess:
    """Sends jobs one after another. A thread does that, as a busy process reads no request."""

    def __init__(self, module: str) -> None:
        self._worker, self._sender = Worker(), ThreadPoolExecutor(1)
        self._worker.set_object(_Jobs)
        self._sender.submit(self._worker.call, "load", module)

    def start(self, job: Callable[..., Answer], announce: Announce | None) -> Callable[[], Answer]:
        messages: SimpleQueue[str] = SimpleQueue()
        job = partial(job, announce=send_progress) if announce else job
        started = self._sender.submit(self._worker.call, "do", job, on_progress=messages.put)
        return partial(self._wait, started, messages, announce)

    def close(self) -> None:
        self._worker.close()
        self._sender.shutdown(cancel_futures=True)

    def _wait(
        self, started: Future[Answer], messages: SimpleQueue[str], announce: Announce | None
    ) -> Answer:
        while not (started.done() and messages.empty()):
            with suppress(Empty):
                task = messages.get(timeout=_POLL)
                assert announce is not None
                announce(task)
        try:
            return started.result()
        except LostError as error:
            raise SamplerError(f"the work on the second core was lost: {error}") from None


class _Jobs:
    """The object whose methods run in the second process."""

    def load(self, module: str) -> None:
        gc.set_threshold(_GC_THRESHOLD)
        import_module(module)

    def do(self, job: Callable[[], Answer]) -> Answer:
        return job()


_OPEN: ContextVar[_SecondProcess | None] = ContextVar("second process", default=None)
