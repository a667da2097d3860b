"""A Stan program's log density and transforms, from a process that stays open between calls.

CmdStan itself cannot constrain or unconstrain a point, reads and writes only text, and stops at
the first point that it rejects. So evaluator.cpp calls the compiled model directly.

The process first sends the unconstrained dimension and the names of its outputs. A request is five
64-bit integers (see its `Request`), the indices of the wanted outputs, and the rows. The answer is
a row for each, and then the first rejection. A text comes after its length.
"""

import os
import subprocess
import threading
import weakref
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pmbayes.base.arrays import Floats, Ints
from pmbayes.base.errors import SamplerError


class _Operation(IntEnum):
    LOG_DENSITY = 0
    GRADIENT = 1
    CONSTRAIN = 2
    UNCONSTRAIN = 3


class Answer(NamedTuple):
    """A row for each point, which is NaN if Stan rejected it; and the first reason that it gave."""

    rows: Floats
    rejection: str


class Evaluator:
    """One program with its data. All columns are in Stan's order. Threads may share it.

    Attributes
    ----------
    dim : the number of unconstrained parameters
    header : the names of a draw's columns, as in CmdStan's CSV files
    """

    def __init__(self, executable: Path, data_file: Path) -> None:
        self._executable, self._data_file = executable, data_file
        self._start()

    def __reduce__(self) -> tuple[type, tuple[Path, Path]]:
        return Evaluator, (self._executable, self._data_file)

    def log_density(self, points: Floats, *, jacobian: bool) -> Answer:
        """The log density of unconstrained points, as one column."""
        return self._ask(_Operation.LOG_DENSITY, jacobian, points, np.arange(1))

    def with_gradient(self, points: Floats) -> Answer:
        """The log density with its Jacobian, and then its gradient."""
        return self._ask(_Operation.GRADIENT, True, points, np.arange(1 + self.dim))

    def constrain(self, points: Floats, columns: Ints, *, generated: bool) -> Answer:
        """These `columns` of a draw. Generated quantities are computed only if asked for."""
        return self._ask(_Operation.CONSTRAIN, generated, points, columns)

    def unconstrain(self, parameters: Floats) -> Answer:
        """The unconstrained point for each row of the parameters."""
        return self._ask(_Operation.UNCONSTRAIN, False, parameters, np.arange(self.dim))

    def _start(self) -> None:
        pipe = subprocess.PIPE
        command = [self._executable, self._data_file]
        self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe)
        self._lock, self._owner = threading.Lock(), os.getpid()
        self._stop = weakref.finalize(self, _stop, self._process, self._owner)
        self.dim, self.header = self._receive_integer(), self._receive_text().split(",")

    def _ask(self, operation: _Operation, flag: bool, rows: Floats, columns: Ints) -> Answer:
        if self._owner != os.getpid() or not self._stop.alive:  # after a fork, or a failure
            self._start()
        request = np.append([operation, flag, *rows.shape, len(columns)], columns).astype(np.int64)
        assert self._process.stdin is not None
        with self._lock:
            try:
                self._process.stdin.write(request.tobytes())
                self._process.stdin.write(np.asarray(rows, np.float64).tobytes())
                self._process.stdin.flush()
                values = np.frombuffer(self._receive(8 * len(rows) * len(columns)))
                rejection = self._receive_text()
            except BaseException:  # such as Ctrl-C, after which half an answer is left in the pipe
                self._stop()
                raise
        return Answer(values.reshape(len(rows), len(columns)), rejection)

    def _receive_text(self) -> str:
        return self._receive(self._receive_integer()).decode(errors="replace")

    def _receive_integer(self) -> int:
        return int(np.frombuffer(self._receive(8), np.int64)[0])

    def _receive(self, size: int) -> bytearray:
        assert self._process.stdout is not None and self._process.stderr is not None
        received = bytearray(self._process.stdout.read(size))
        if len(received) < size:
            why = self._process.stderr.read().decode(errors="replace")[:400] or "it crashed"
            raise SamplerError(f"Stan could not run: {why}")
        return received


def _stop(process: subprocess.Popen[bytes], owner: int) -> None:
    if os.getpid() == owner:
        process.kill()
        process.communicate()
