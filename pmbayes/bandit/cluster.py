"""Trials on a Dask cluster, which runs a lost worker's trials again."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from importlib import metadata
from typing import Any

import cloudpickle
from threadpoolctl import threadpool_limits

from pmbayes.arrays import Floats
from pmbayes.bandit.experiment import Finished, Setting
from pmbayes.bandit.policies.base import Policy
from pmbayes.errors import InputError, SamplerError
from pmbayes.loading import own_digest, user_modules

PATIENCE = 15  # seconds for a scheduler to answer, and for it to have a worker
_KEPT = "With a checkpoint, as on the command line, the same run resumes from its finished trials."


def on_cluster(
    setting: Setting,
    policy: Policy,
    indices: Sequence[int],
    address: str,
    say: Callable[[str], None],
) -> Finished:
    """Trials as they finish."""
    try:
        from distributed import KilledWorker, as_completed
    except ImportError:
        raise InputError(
            '--scheduler needs Dask: in your clone of pmbayes, run pip install ".[cluster]"'
        ) from None
    for module in user_modules():  # the workers may not have the user's file
        cloudpickle.register_pickle_by_value(module)
    job = cloudpickle.dumps((setting, policy))
    version = f"{metadata.version('pmbayes')}+{own_digest()}"
    with _connected(address) as client:
        try:
            futures = client.map(_task(), indices, job=job, version=version, pure=False)
            waiting = as_completed(futures, loop=client.loop)
            for future in _watched(client, waiting, address, say):
                if isinstance(result := future.result(), str):
                    raise InputError(
                        f"a worker of {address} has {result}, and this machine has pmbayes "
                        f"{version}. Install the same on every worker. {_KEPT}"
                    )
                future.release()
                yield result
        except (OSError, CancelledError):
            raise InputError(
                f"the Dask scheduler at {address} stopped answering. {_KEPT}"
            ) from None
        except KilledWorker:
            raise SamplerError(f"several workers died on one trial of {policy.name}") from None


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    from distributed import Client

    # They print tracebacks of what we say in one line. Dask gives the second a level of its own.
    logs = map(logging.getLogger, ("distributed", "distributed.client"))
    levels = {log: log.level for log in logs}
    for log in levels:
        log.setLevel(logging.CRITICAL)
    try:
        try:
            client = Client(address, timeout=PATIENCE / 2, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"no Dask scheduler answers at {address} ({error})") from None
        with client:
            yield client
    finally:
        for log, level in levels.items():
            log.setLevel(level)


def _watched(client: Any, waiting: Any, address: str, say: Callable[[str], None]) -> Iterator[Any]:
    """The futures as they finish, for as long as the scheduler answers and has a worker."""
    asked = staffed = time.monotonic()
    while not waiting.is_empty():
        if waiting.has_ready():
            yield next(waiting)
            staffed = time.monotonic()
            continue
        time.sleep(0.01)
        if time.monotonic() < asked + 1:
            continue
        if client.status != "running":
            raise ConnectionError
        workers = client.sync(client.scheduler.ncores, callback_timeout=PATIENCE)
        asked = time.monotonic()
        if workers:
            staffed = asked
        elif asked < staffed + PATIENCE:
            say(f"Waiting for the scheduler at {address} to have a worker")
        else:
            raise InputError(
                f"the Dask scheduler at {address} has had no workers for {PATIENCE} seconds. "
                f"Start one with: dask worker {address}. {_KEPT}"
            )


def _task() -> Callable[..., Any]:
    """A local function travels by value, so a worker can run it with any pmbayes, or none."""

    def run(index: int, job: bytes, version: str) -> Any:
        from importlib import import_module

        try:
            theirs = import_module("pmbayes")
        except ImportError:
            return "no pmbayes"
        try:
            from pmbayes.bandit.cluster import play
            from pmbayes.loading import own_digest as digest
        except ImportError as error:
            return f"another version of pmbayes, or a broken one ({error})"
        own = f"{theirs.__version__}+{digest()}"
        return play(index, job) if own == version else f"another version, pmbayes {own}"

    return run


def play(index: int, job: bytes) -> tuple[int, Floats]:
    """One trial, on a worker."""
    try:
        setting, policy = cloudpickle.loads(job)
    except ImportError as error:
        raise InputError(f"a worker cannot import what the policy needs ({error})") from None
    with threadpool_limits(1, "blas"):
        return setting.play(policy, index)
