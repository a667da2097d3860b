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
from typing import Any, TypeVar

from pmbayes.base.errors import SamplerError
from pmbayes.base.progress import Announce
from pmbayes.base.workers import Lost, Worker, tell

Answer = TypeVar("Answer")
Awaited = Callable[[], Answer]  # it waits for a job's answer, or raises the job's error

_GLANCE = 0.01  # seconds between looks at a job
_GARBAGE = 50_000  # new objects between collections. At Python's 2,000, compiling takes 1 s more.


def in_background(
    job: Callable[..., Answer], announce: Announce | None = None, *, urgent: bool = False
) -> Awaited[Answer]:
    """Start `job` in the second process. With none, do it when awaited, or now if `urgent`.

    If there is an `announce`, the job gets one too, whose calls arrive while it is awaited.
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
    """Open one, which begins by importing `module`."""
    second = _Second(module)
    token = _OPEN.set(second)
    try:
        yield
    finally:
        _OPEN.reset(token)
        second.close()


class _Second:
    """Sends jobs one after another. A thread does that, as a busy process reads no request."""

    def __init__(self, module: str) -> None:
        self._worker, self._sender = Worker(), ThreadPoolExecutor(1)
        self._worker.hold(_Jobs)
        self._sender.submit(self._worker.call, "load", module)

    def start(self, job: Callable[..., Answer], announce: Announce | None) -> Awaited[Answer]:
        said: SimpleQueue[str] = SimpleQueue()
        job = partial(job, announce=tell) if announce else job
        started = self._sender.submit(self._worker.call, "do", job, hear=said.put)
        return partial(self._wait, started, said, announce)

    def close(self) -> None:
        self._worker.close()
        self._sender.shutdown(cancel_futures=True)

    def _wait(
        self, started: Future[Answer], said: SimpleQueue[str], announce: Announce | None
    ) -> Answer:
        while not (started.done() and said.empty()):
            with suppress(Empty):
                task = said.get(timeout=_GLANCE)
                assert announce is not None
                announce(task)
        try:
            return started.result()
        except Lost as error:
            raise SamplerError(f"the work on the second core was lost: {error}") from None


class _Jobs:
    """What the second process holds."""

    def load(self, module: str) -> None:
        gc.set_threshold(_GARBAGE)
        import_module(module)

    def do(self, job: Callable[[], Any]) -> Any:
        return job()


_OPEN: ContextVar[_Second | None] = ContextVar("second process", default=None)
