"""Finished trials on disk, so that a run that was stopped resumes to the same numbers."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from pmbayes.arrays import Floats
from pmbayes.errors import InputError
from pmbayes.io import files


class Checkpoint:
    """Each trial is one SQLite transaction, under a key for all that its numbers depend on."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def finished(self, key: str) -> dict[int, Floats]:
        """The flattened curves of the trials stored under `key`."""
        rows = self._database.execute("SELECT trial, curves FROM trials WHERE key = ?", (key,))
        return {trial: np.frombuffer(blob, "<f8") for trial, blob in rows}

    def add(self, key: str, trial: int, curves: Floats) -> None:
        """Store one trial."""
        row = key, trial, curves.astype("<f8").tobytes()
        self._database.execute("INSERT OR REPLACE INTO trials VALUES (?, ?, ?)", row)


@contextmanager
def opened(path: files.PathLike | None) -> Iterator[Checkpoint]:
    """The checkpoint at `path`, made if need be; one in memory if there is no path."""
    if path is not None:
        files.check_writable(Path(path).parent)
        Path(path).parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path or ":memory:", isolation_level=None)) as database:
            (version,) = database.execute("PRAGMA user_version").fetchone()
            files.check_version(version or files.FORMAT_VERSION, path or "")
            database.executescript(
                f"""
                PRAGMA journal_mode = WAL;
                PRAGMA synchronous = NORMAL;
                PRAGMA user_version = {files.FORMAT_VERSION};
                CREATE TABLE IF NOT EXISTS trials (key, trial, curves, PRIMARY KEY (key, trial));
                """
            )
            yield Checkpoint(database)
    except sqlite3.Error as error:
        raise InputError(
            f"{path}: cannot use this checkpoint ({error}); delete it to start anew"
        ) from None
