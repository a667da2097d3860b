"""Tasks on a Dask cluster, which runs a lost worker's tasks again."""

import logging
import pickle
import time
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from importlib import metadata
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from pmbayes.base.errors import InputError, SamplerError
from pmbayes.base.loading import own_digest, packed
from pmbayes.base.progress import Announce

Answer = TypeVar("Answer")
PATIENCE = 15  # seconds for a scheduler to answer, and for it to have a worker
_RESUMES = "With a checkpoint, as on the command line, the same run resumes from what it finished."


class ClusterError(InputError):
    """A fault of the cluster, which says nothing of a sampler."""


def on_cluster(
    work: Callable[[int], list[Answer]], count: int, address: str, announce: Announce
) -> Generator[list[Answer], None, None]:
    """What `work` returns for each index under `count`, as they finish."""
    try:
        from distributed import KilledWorker, as_completed
    except ImportError:
        raise ClusterError(
            '--scheduler needs Dask: in your clone of pmbayes, run pip install ".[cluster]"'
        ) from None
    job = packed(work)
    version = f"{metadata.version('pmbayes')}+{own_digest()}"
    with _connected(address) as client:
        try:
            futures = client.map(_task(), range(count), job=job, version=version, pure=False)
            waiting = as_completed(futures, loop=client.loop)
            for future in _watched(client, waiting, address, announce):
                if isinstance(result := future.result(), str):
                    raise ClusterError(
                        f"a worker of {address} has {result}, and this machine has pmbayes "
                        f"{version}. Install the same on every worker. {_RESUMES}"
                    )
                future.release()
                yield result
        except (OSError, CancelledError):
            raise ClusterError(
                f"the Dask scheduler at {address} stopped answering. {_RESUMES}"
            ) from None
        except KilledWorker:
            raise SamplerError(f"several workers died on the same task. {_RESUMES}") from None


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    from distributed import Client

    with ExitStack() as cleanup:
        # They print tracebacks of what we say in one line. Dask gives the second its own level.
        for log in map(logging.getLogger, ("distributed", "distributed.client")):
            cleanup.callback(log.setLevel, log.level)
            log.setLevel(logging.CRITICAL)
        try:
            client = Client(address, timeout=PATIENCE / 2, set_as_default=False)
        except (OSError, ValueError) as error:
            raise ClusterError(f"no Dask scheduler answers at {address} ({error})") from None
        yield cleanup.enter_context(client)


def _watched(client: Any, waiting: Any, address: str, announce: Announce) -> Iterator[Any]:
    """The futures as they finish, for as long as the scheduler answers and has a worker."""
    asked = had_worker = time.monotonic()
    while not waiting.is_empty():
        if waiting.has_ready():
            yield next(waiting)
            had_worker = time.monotonic()
            continue
        time.sleep(0.01)
        if time.monotonic() < asked + 1:
            continue
        if client.status != "running":
            raise ConnectionError
        workers = client.sync(client.scheduler.ncores, callback_timeout=PATIENCE)
        asked = time.monotonic()
        if workers:
            had_worker = asked
        elif asked < had_worker + PATIENCE:
            announce(f"Waiting for the scheduler at {address} to have a worker")
        else:
            raise ClusterError(
                f"the Dask scheduler at {address} has had no workers for {PATIENCE} seconds. "
                f"Start one with: dask worker {address}. {_RESUMES}"
            )


def _task() -> Callable[..., Any]:
    """The function for a worker. Being local, it is pickled by value, and needs no pmbayes."""

    def run(index: int, job: bytes, version: str) -> Any:
        try:
            from pmbayes import __version__  # type: ignore[attr-defined]
        except ImportError:
            return "no pmbayes"
        try:
            from pmbayes.base.cluster import perform
            from pmbayes.base.loading import own_digest as digest
        except ImportError as error:
            return f"another version of pmbayes, or a broken one ({error})"
        if (installed := f"{__version__}+{digest()}") != version:
            return f"another version, pmbayes {installed}"
        return perform(index, job)

    return run


def perform(index: int, job: bytes) -> list[object]:
    """Do one task, on a worker."""
    try:
        work = pickle.loads(job)
    except ImportError as error:
        raise ClusterError(f"a worker cannot import what your code needs ({error})") from None
    with threadpool_limits(1, "blas"):
        return work(index)
