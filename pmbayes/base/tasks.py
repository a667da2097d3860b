"""Handing out tasks: to this thread, to several threads, or to a Dask cluster."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from contextvars import copy_context
from functools import cache
from queue import SimpleQueue
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from pmbayes.base.cluster import on_cluster
from pmbayes.base.limits import cores
from pmbayes.base.progress import Progress, announcer, silent

_threadpools = cache(ThreadpoolController)  # finding the libraries is slow
Task = TypeVar("Task")
Answer = TypeVar("Answer")
_NUMPY_THREADS = 4  # more would wait for Python's lock, and each needs memory of its own


def run_tasks(
    work: Callable[[Task], Iterable[Answer]],
    tasks: Sequence[Task],
    *,
    threads: int = 1,
    scheduler: str | None = None,
    stop: Callable[[], None] = lambda: None,
    progress: Progress = silent,
) -> Generator[Answer, None, None]:
    """Everything that `work` yields for each task, as it arrives. Close it when done with it.

    With the address of a `scheduler`, `work` and the tasks are pickled for its workers. Otherwise
    `stop` is called at the end, however that comes, and must make any running `work` return.
    """
    if scheduler is not None and tasks:
        finished = on_cluster(
            lambda index: list(work(tasks[index])), len(tasks), scheduler, announcer(progress)
        )
        with closing(finished):
            for answers in finished:
                yield from answers
    elif threads > 1:
        yield from _on_threads(work, tasks, threads, stop)
    else:
        try:
            for task in tasks:
                yield from work(task)
        finally:
            stop()


def _on_threads(
    work: Callable[[Task], Iterable[Answer]],
    tasks: Sequence[Task],
    threads: int,
    stop: Callable[[], None],
) -> Generator[Answer, None, None]:
    # Each answer in a list of its own, or a task's future when the task has ended.
    arrived: SimpleQueue[list[Answer] | Future[None]] = SimpleQueue()

    def perform(task: Task) -> None:
        for answer in work(task):
            arrived.put([answer])

    pool = ThreadPoolExecutor(threads)
    try:
        for task in tasks:
            pool.submit(perform, task).add_done_callback(arrived.put)
        for _ in tasks:
            while isinstance(message := arrived.get(), list):
                yield from message
            message.result()  # raises the task's error
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        stop()
        pool.shutdown()


def in_parallel(jobs: Iterable[Callable[[], Answer]]) -> Iterator[Answer]:
    """Run NumPy jobs on several threads, and yield their answers in order.

    NumPy releases Python's lock while it sorts, searches or multiplies long arrays.
    A job must draw no random numbers, and call no model or other code of the user's.
    """
    pool = ThreadPoolExecutor(min(cores(), _NUMPY_THREADS))
    try:
        started = [pool.submit(copy_context().run, job) for job in jobs]  # keeps `np.errstate`
        for job in started:
            yield job.result()
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Stop BLAS's threads, which compete with ours and make rounding depend on the cores."""
    with _threadpools().limit(limits=1, user_api="blas"):
        yield
