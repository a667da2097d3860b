"""NumPy work on all cores. It holds no lock while it sorts, searches or multiplies long arrays."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from pmbayes.base.limits import cores

_MOST = 4  # threads; more would wait for Python's lock, and each needs memory of its own

Answer = TypeVar("Answer")


def side_by_side(jobs: Iterable[Callable[[], Answer]]) -> Iterator[Answer]:
    """Each job's answer, in order. The first ones run while a generator still makes the others.

    A job must draw no random numbers, and call no model or other code of the user's.
    """
    pool = ThreadPoolExecutor(min(cores(), _MOST))
    try:
        started = [pool.submit(copy_context().run, job) for job in jobs]  # keeps `np.errstate`
        for job in started:
            yield job.result()
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """BLAS's own threads would compete with ours, and make its rounding depend on the cores."""
    with _libraries().limit(limits=1, user_api="blas"):
        yield


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()
