"""A suite's finished cells on disk, so that a suite that was stopped resumes where it was.

The file is JSON with one cell on each line. A new cell is written over the closing braces, so its
cost does not grow with the file, and a kill can damage no line but the last.
"""

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from pmbayes.base.errors import InputError
from pmbayes.base.inputs import PathLike, reading
from pmbayes.base.names import digest
from pmbayes.io import files
from pmbayes.io.folders import Clash

Row = dict[str, Any]
_VERSION = 2  # version 1 listed the checksums apart, if at all
_START = f'{{"format_version": {_VERSION}, "cells": {{'
_END = "\n}}\n"
_ANY_START = re.compile(rb'\{\s*"format_version": (\d+),\s*"cells"')
_VERSION_1_KEYS = {"format_version", "cells", "checksums"}


class Cells:
    """The finished `rows`, each under a key for all that it depends on."""

    def __init__(self, path: PathLike | None) -> None:
        self._path = None if path is None else Path(path)
        self._is_written = False  # by this run
        if self._path is not None:
            files.check_writable(self._path.parent)
        self.rows = {} if self._path is None else read(self._path)

    def add(self, key: str, row: Row) -> None:
        """Store a finished cell. The first of a run rewrites the file, and later ones append."""
        self.rows[key] = row
        if self._path is None:
            return
        if not (self._is_written and self._path.exists()):
            lines = ",\n".join(_line(*entry) for entry in self.rows.items())
            files.write({self._path: f"{_START}\n{lines}{_END}"})
            self._is_written = True
            return
        try:
            with self._path.open("r+b") as file:
                file.seek(-len(_END), os.SEEK_END)
                file.write(f",\n{_line(key, row)}{_END}".encode())
        except OSError as error:
            raise InputError(f"cannot write {self._path}: {error.strerror or error}") from None


def read(path: Path) -> dict[str, Row]:
    """The rows that pass their checksums. A file that is no suite's checkpoint is refused."""
    if not path.exists():
        return {}
    with reading(path):
        content = path.read_bytes()
    if not (start := _ANY_START.match(content)):
        raise Clash(f"{path}: not a suite's checkpoint", "name another file")
    files.check_version(int(start[1]), path, _VERSION)
    if int(start[1]) == 1:
        return _read_version_1(path, content)
    rows = {}
    for line in content.splitlines()[1:]:
        with suppress(ValueError, LookupError, AttributeError, TypeError):  # a damaged line
            ((key, row),) = json.loads(b"{" + line.rstrip(b",") + b"}").items()
            if row.pop("checksum") == digest([key, row]):
                rows[key] = row
    return rows


def _line(key: str, row: Row) -> str:
    plain = files.plain(row)
    return f"{json.dumps(key)}: {json.dumps(plain | {'checksum': digest([key, plain])})}"


def _read_version_1(path: Path, content: bytes) -> dict[str, Row]:
    try:
        saved = json.loads(content)
        rows = dict(saved["cells"])
        checksums = dict(saved.get("checksums", {key: digest(row) for key, row in rows.items()}))
    except (ValueError, TypeError):  # it was cut short
        return {}
    if not set(saved) <= _VERSION_1_KEYS:
        raise Clash(f"{path}: not a suite's checkpoint", "name another file")
    return {key: row for key, row in rows.items() if checksums.get(key) == digest(row)}
