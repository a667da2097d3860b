"""Handing out tasks: to this thread, to several threads, or to a Dask cluster."""

from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from queue import SimpleQueue
from typing import TypeVar

from pmbayes.base.cluster import on_cluster
from pmbayes.base.progress import Progress, announcer, silent

Task = TypeVar("Task")
Answer = TypeVar("Answer")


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
        whole = partial(_all_answers, work, tasks)
        with closing(on_cluster(whole, len(tasks), scheduler, announcer(progress))) as finished:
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


def _all_answers(
    work: Callable[[Task], Iterable[Answer]], tasks: Sequence[Task], index: int
) -> list[Answer]:
    return list(work(tasks[index]))


def _on_threads(
    work: Callable[[Task], Iterable[Answer]],
    tasks: Sequence[Task],
    threads: int,
    stop: Callable[[], None],
) -> Generator[Answer, None, None]:
    # Each answer in a list of its own, a task's error, or None when a task has ended.
    arrived: SimpleQueue[list[Answer] | BaseException | None] = SimpleQueue()

    def perform(task: Task) -> None:
        try:
            for answer in work(task):
                arrived.put([answer])
        except BaseException as error:
            arrived.put(error)
        arrived.put(None)

    pool = ThreadPoolExecutor(threads)
    try:
        for task in tasks:
            pool.submit(perform, task)
        for _ in tasks:
            while (message := arrived.get()) is not None:
                if isinstance(message, BaseException):
                    raise message
                yield from message
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        stop()
        pool.shutdown()
