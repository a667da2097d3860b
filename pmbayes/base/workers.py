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
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import IO, Any

from pmbayes.base.errors import InputError, SamplerError, located
from pmbayes.base.loading import packed

# Unlike `multiprocessing`, this needs no main guard, and can start inside a Dask worker.
_START = "import sys; sys.path[:] = sys.argv[1:]; from pmbayes.base.workers import serve; serve()"
# Its input ends when we close it or die, however we die. It then kills its whole process group.
_WATCHDOG = ["sh", "-c", "read line; kill -s KILL 0"]
_GLANCE = 0.2  # seconds between looks at the process and the clock

_answers: IO[bytes] | None = None  # in a worker, the pipe to its caller


@dataclass(frozen=True)
class _Told:
    text: str


class Lost(SamplerError):
    """The process died, or was stopped for taking too long."""


class Worker:
    """Holds one object in another process, and calls its methods. A lost one is made anew."""

    def __init__(self, environment: Mapping[str, str] | None = None) -> None:
        self._environment = {**os.environ, **(environment or {})}
        self._processes: list[subprocess.Popen[bytes]] = []  # any watchdog, and then the worker
        self._lock, self._closed = threading.Lock(), False
        self._recipe, self._is_made = b"", False

    def hold(self, make: Callable[[], Any]) -> None:
        """From now on, calls go to what `make()` returns there."""
        self._recipe, self._is_made = packed(make), False

    def call(
        self,
        method: str,
        *arguments: Any,
        timeout: float | None = None,
        hear: Callable[[str], None] = lambda text: None,
    ) -> Any:
        """Raises what the method raised, as an error of ours, or `Lost`. It may `tell` `hear`."""
        with self._lock:
            if self._closed:
                raise Lost("the run was stopped")
            if not self._processes:
                self._start()
            process, answers = self._processes[-1], self._answers
        if not self._is_made:
            self._ask(process, answers, (None, self._recipe), None, hear)
            self._is_made = True
        return self._ask(process, answers, (method, packed(arguments)), timeout, hear)

    def close(self) -> None:
        """Kill the process and its children. Any thread may call this."""
        self._closed = True
        self._stop()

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

    def _ask(
        self, process: Any, answers: Any, request: Any, timeout: float | None, hear: Any
    ) -> Any:
        with suppress(OSError, ValueError):  # if it has died, the loop says how
            pickle.dump(request, process.stdin)
            process.stdin.flush()
        deadline = time.monotonic() + (timeout or math.inf)
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(Empty):
                answer = answers.get(timeout=_GLANCE)
                if isinstance(answer, BaseException):
                    raise answer
                if not isinstance(answer, _Told):
                    return answer
                hear(answer.text)
        status = process.poll()
        self._stop()
        if status is None:
            raise Lost(f"it timed out: it was still running after the --timeout of {timeout:g} s")
        if status < 0:
            cause = f"{signal.Signals(-status).name} ({signal.strsignal(-status)})"
            raise Lost(f"its process crashed: it died of {cause}")
        raise Lost(f"its process exited with status {status}")

    def _stop(self) -> None:
        with self._lock:
            stopped, self._processes, self._is_made = self._processes, [], False
        for process in stopped[-1:]:
            process.kill()
        for process in stopped:
            with suppress(OSError):
                process.stdin.close()  # type: ignore[union-attr]
            process.wait()


class Here:
    """As a `Worker`, in this process, for what cannot be sent to another."""

    def hold(self, make: Callable[[], Any]) -> None:
        """The object is made on the first call."""
        self._make, self._held = make, None

    def call(self, method: str, *arguments: Any, timeout: float | None = None) -> Any:
        """Raises what the method raised, as an error of ours. It cannot keep a `timeout`."""
        assert timeout is None
        try:
            self._held = self._held or self._make()
            return getattr(self._held, method)(*arguments)
        except Exception as error:
            raise _as_ours(error) from None


def serve() -> None:
    """The worker's own loop. It keeps its pipes private, so all output goes to standard error."""
    global _answers
    requests, _answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout, held = sys.stderr, None
    while requests.peek(1):
        method, content = pickle.load(requests)
        try:
            if method is None:
                held, answer = pickle.loads(content)(), None
            else:
                answer = getattr(held, method)(*pickle.loads(content))
        except KeyboardInterrupt as error:
            answer = error
        except Exception as error:
            answer = _as_ours(error)
        _send(answer)


def tell(text: str) -> None:
    """From a method that runs in a worker, to the `hear` of its call."""
    _send(_Told(text))


def _send(answer: Any) -> None:
    assert _answers is not None
    pickle.dump(answer, _answers)
    _answers.flush()


def _relay(pipe: IO[bytes], answers: SimpleQueue[Any]) -> None:
    with pipe, suppress(EOFError, pickle.UnpicklingError):  # both mean that the process is gone
        while pipe.readable():
            answers.put(pickle.load(pipe))


def _as_ours(error: Exception) -> Exception:
    return error if isinstance(error, InputError | SamplerError) else SamplerError(located(error))
