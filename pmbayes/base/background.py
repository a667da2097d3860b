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
from pmbayes.base.progress import Say
from pmbayes.base.workers import Lost, Worker, tell

Answer = TypeVar("Answer")
Awaited = Callable[[], Answer]  # it waits for a job's answer, or raises the job's error

_GLANCE = 0.01  # seconds between looks at a job
_GARBAGE = 50_000  # new objects between collections. At Python's 2,000, compiling takes 1 s more.


def aside(
    job: Callable[..., Answer], say: Say | None = None, *, urgent: bool = False
) -> Awaited[Answer]:
    """Start `job` in the second process. If none is open, do it when awaited, or now if `urgent`.

    If there is a `say`, the job gets one as a keyword. What it says is heard while it is awaited.
    """
    if second := _OPEN.get():
        return second.start(job, say)
    job = partial(job, say=say) if say else job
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

    def start(self, job: Callable[..., Answer], say: Say | None) -> Awaited[Answer]:
        said: SimpleQueue[str] = SimpleQueue()
        job = partial(job, say=tell) if say else job
        started = self._sender.submit(self._worker.call, "do", job, hear=said.put)
        return partial(self._wait, started, said, say)

    def close(self) -> None:
        self._worker.close()
        self._sender.shutdown(cancel_futures=True)

    def _wait(self, started: Future[Answer], said: SimpleQueue[str], say: Say | None) -> Answer:
        while not (started.done() and said.empty()):
            with suppress(Empty):
                task = said.get(timeout=_GLANCE)
                assert say is not None
                say(task)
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
