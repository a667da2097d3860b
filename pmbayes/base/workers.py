"""A process of its own for code that may crash, exit, hang or print."""

import math
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import IO, Any

from pmbayes.base.errors import InputError, SamplerError, located
from pmbayes.base.loading import packed
from pmbayes.base.memory import collect_garbage_seldom
from pmbayes.base.progress import Announce

# Unlike `multiprocessing`, this needs no main guard, and can start inside a Dask worker.
_START = "import sys; sys.path[:] = sys.argv[1:]; from pmbayes.base.workers import serve; serve()"
# Its input ends when we close it or die, however we die. It then kills its whole process group.
_WATCHDOG = ["sh", "-c", "read line; kill -s KILL 0"]
_POLL = 0.2  # seconds between checks on the process and the clock

_answers: IO[bytes] | None = None  # in a worker, the pipe to its caller


class _Progress(str):
    """A message about progress, which a worker sends ahead of its answer."""


class LostError(SamplerError):
    """The process died, or was stopped for taking too long."""


class Worker:
    """Keeps one object in another process, and calls its methods. A lost one is made anew."""

    def __init__(self, environment: Mapping[str, str] | None = None) -> None:
        self._environment = {**os.environ, **(environment or {})}
        self._processes: list[subprocess.Popen[bytes]] = []  # any watchdog, and then the worker
        self._lock, self._closed = threading.Lock(), False
        self._pickled_maker, self._is_made = b"", False

    def set_object(self, make: Callable[[], object]) -> None:
        """From now on, calls go to what `make()` returns there."""
        self._pickled_maker, self._is_made = packed(make), False

    def call(
        self,
        method: str,
        *arguments: object,
        timeout: float | None = None,
        on_progress: Announce = lambda text: None,
    ) -> Any:
        """Call a method there. It raises `InputError`, `SamplerError` or `LostError`."""
        with self._lock:
            if self._closed:
                raise LostError("the run was stopped")
            if not self._processes:
                self._start()
            ask = partial(self._ask, self._processes[-1], on_progress)
        if not self._is_made:
            ask((None, self._pickled_maker), None)
            self._is_made = True
        return ask((method, packed(arguments)), timeout)

    def close(self) -> None:
        """Kill the process and its children. Any thread may call this."""
        self._closed = True
        self.stop()

    def _start(self) -> None:
        group: dict[str, Any] = {}
        if os.name == "posix":
            self._processes = [subprocess.Popen(_WATCHDOG, stdin=subprocess.PIPE, process_group=0)]
            group = {"process_group": self._processes[0].pid}
        command, pipe = [sys.executable, "-c", _START, *map(str, sys.path)], subprocess.PIPE
        process = subprocess.Popen(command, stdin=pipe, stdout=pipe, env=self._environment, **group)
        self._processes.append(process)
        self._answers: SimpleQueue[Any] = SimpleQueue()
        threading.Thread(target=_relay, args=(process.stdout, self._answers), daemon=True).start()

    def _ask(self, process: Any, announce: Announce, request: object, timeout: float | None) -> Any:
        with suppress(OSError, ValueError):  # if it has died, the loop says how
            pickle.dump(request, process.stdin)
            process.stdin.flush()
        deadline = time.monotonic() + (timeout or math.inf)
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(Empty):
                answer = self._answers.get(timeout=_POLL)
                if isinstance(answer, BaseException):
                    raise answer
                if not isinstance(answer, _Progress):
                    return answer
                announce(str(answer))
        status = process.poll()
        self.stop()
        if status is None:
            raise LostError(
                f"it timed out: it was still running after the --timeout of {timeout:g} s"
            )
        if status < 0:
            cause = f"{signal.Signals(-status).name} ({signal.strsignal(-status)})"
            raise LostError(f"its process crashed: it died of {cause}")
        raise LostError(f"its process exited with status {status}")

    def stop(self) -> None:
        """Kill the process. The next call starts another."""
        with self._lock:
            stopped, self._processes, self._is_made = self._processes, [], False
        for process in stopped[-1:]:
            process.kill()
        for process in stopped:
            with suppress(OSError):
                process.stdin.close()  # type: ignore[union-attr]
            process.wait()


class InProcess:
    """Stands in for a `Worker` when the object cannot be sent to another process."""

    def set_object(self, make: Callable[[], Any]) -> None:
        """The object is made on the first call."""
        self._make, self._instance = make, None

    def call(self, method: str, *arguments: object, timeout: float | None = None) -> Any:
        """Call a method of the object. Nothing here could enforce a `timeout`."""
        assert timeout is None
        try:
            self._instance = self._instance or self._make()
            return getattr(self._instance, method)(*arguments)
        except Exception as error:
            raise _as_ours(error) from None


def serve() -> None:
    """The worker's own loop. It keeps its pipes private, so all output goes to standard error."""
    global _answers
    collect_garbage_seldom()
    requests, _answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout, instance = sys.stderr, None
    while requests.peek(1):
        method, content = pickle.load(requests)
        try:
            if method is None:
                instance, answer = pickle.loads(content)(), None
            else:
                answer = getattr(instance, method)(*pickle.loads(content))
        except KeyboardInterrupt as error:
            answer = error
        except Exception as error:
            answer = _as_ours(error)
        _send(answer)


def send_progress(text: str) -> None:
    """From a method that runs in a worker, send `text` to the `on_progress` of its call."""
    _send(_Progress(text))


def _send(answer: object) -> None:
    assert _answers is not None
    pickle.dump(answer, _answers)
    _answers.flush()


def _relay(pipe: IO[bytes], answers: SimpleQueue[Any]) -> None:
    with pipe, suppress(EOFError, pickle.UnpicklingError):  # both mean that the process is gone
        while pipe.readable():
            answers.put(pickle.load(pipe))


def _as_ours(error: Exception) -> Exception:
    return error if isinstance(error, InputError | SamplerError) else SamplerError(located(error))
