"""Finished trials or cells on disk, so that a run that was stopped resumes to the same numbers."""

import json
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from pmbayes.base.arrays import Floats
from pmbayes.base.errors import InputError
from pmbayes.base.names import digest
from pmbayes.io import files
from pmbayes.io.folders import Clash

_TABLE = "trials (key, trial, curves, PRIMARY KEY (key, trial))"
_ADVICE = "name another file"
_OPENING = re.compile(rb'\{\s*"format_version": 1,\s*"cells"')  # of a suite's file


class Checkpoint:
    """Each trial is one SQLite transaction, under a key for all that its numbers depend on."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def finished(self, key: str) -> Iterator[tuple[int, Floats]]:
        """The trials stored under `key`, each with its flattened curves."""
        rows = self._database.execute("SELECT trial, curves FROM trials WHERE key = ?", (key,))
        return ((trial, np.frombuffer(blob, "<f8")) for trial, blob in rows)

    def add(self, key: str, trial: int, curves: Floats) -> None:
        """Store one trial."""
        row = key, trial, curves.astype("<f8").tobytes()
        self._database.execute("INSERT OR REPLACE INTO trials VALUES (?, ?, ?)", row)


@contextmanager
def opened(path: files.PathLike | None) -> Iterator[Checkpoint]:
    """The checkpoint at `path`, made if need be; one in memory if there is no path."""
    if path is not None:
        files.check_writable(Path(path).parent)
        _check_trials(Path(path))
        Path(path).parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path or ":memory:", isolation_level=None)) as database:
            database.executescript(
                f"""
                BEGIN;
                CREATE TABLE IF NOT EXISTS {_TABLE};
                PRAGMA user_version = {files.FORMAT_VERSION};
                COMMIT;
                PRAGMA journal_mode = WAL;
                PRAGMA synchronous = NORMAL;
                """
            )
            yield Checkpoint(database)
    except sqlite3.Error as error:
        raise InputError(f"{path}: cannot use this checkpoint ({error})") from None


def check(path: Path) -> None:
    """Raise `Clash` if a command's checkpoint cannot stand at `path`, as another file does."""
    if path.is_symlink() or path.is_dir():
        raise Clash(f"{path} is not a pmbayes checkpoint")
    if path.suffix == ".json":
        _cells(path)
    else:
        _check_trials(path)


def _check_trials(path: Path) -> None:
    """Refuse any other file, and leave it as it is."""
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return
    # A read-only connection must read a write-ahead log, but would make one where there is none.
    mode = "mode=ro" if Path(f"{path.resolve()}-wal").exists() else "immutable=1"
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?{mode}", uri=True)) as database:
            schema = database.execute("SELECT sql FROM sqlite_master WHERE sql NOT NULL").fetchall()
            (version,) = database.execute("PRAGMA user_version").fetchone()
    except sqlite3.Error:
        schema = []
    if schema != [(f"CREATE TABLE {_TABLE}",)]:
        raise Clash(f"{path}: not a whole pmbayes checkpoint, so it is left as it is", _ADVICE)
    files.check_version(version, path)


class Cells:
    """A suite's finished `rows` in JSON, each under a key for all that it depends on.

    A row that fails its checksum is left out, and so is all of a file that was cut short.
    """

    def __init__(self, path: files.PathLike | None) -> None:
        self._path, self.rows = path, dict[str, dict[str, Any]]()
        if path is None:
            return
        files.check_writable(Path(path).parent)
        self.rows = _cells(Path(path))

    def add(self, rows: dict[str, dict[str, Any]]) -> None:
        """Store more."""
        self.rows |= rows
        if self._path is not None:
            cells = files.plain({"cells": self.rows})["cells"]
            checksums = {key: digest(row) for key, row in cells.items()}
            files.write({Path(self._path): files.to_json({"cells": cells, "checksums": checksums})})


def _cells(path: Path) -> dict[str, dict[str, Any]]:
    """The sound rows of a suite's checkpoint. Any other file is refused."""
    if not path.exists():
        return {}
    with files.reading(path):
        content = path.read_bytes()
    try:
        saved = json.loads(content)
        version, rows = saved["format_version"], dict(saved["cells"])
        checksums = saved.get("checksums", {key: digest(row) for key, row in rows.items()})
    except (ValueError, LookupError, TypeError, AttributeError):
        if _OPENING.match(content):
            return {}
        raise Clash(f"{path}: not a suite's checkpoint", _ADVICE) from None
    files.check_version(version, path)
    if not set(saved) <= {"format_version", "cells", "checksums"}:
        raise Clash(f"{path}: not a suite's checkpoint", _ADVICE)
    return {key: row for key, row in rows.items() if dict(checksums).get(key) == digest(row)}
