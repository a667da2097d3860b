"""Finished trials on disk, so that a simulation that was stopped resumes to the same numbers."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from pmbayes.base.arrays import Floats
from pmbayes.base.errors import InputError
from pmbayes.base.inputs import PathLike
from pmbayes.io import cells, files
from pmbayes.io.folders import Clash

_TABLE = "trials (key, trial, curves, PRIMARY KEY (key, trial))"
_ADVICE = "name another file"


class Checkpoint:
    """Each trial is one SQLite transaction, keyed by the run's settings and seed."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def finished(self, key: str) -> Iterator[tuple[int, Floats]]:
        """The trials stored under `key`, each with its curves of regret, flattened."""
        rows = self._database.execute("SELECT trial, curves FROM trials WHERE key = ?", (key,))
        return ((trial, np.frombuffer(blob, "<f8")) for trial, blob in rows)

    def add(self, key: str, trial: int, curves: Floats) -> None:
        row = key, trial, curves.astype("<f8").tobytes()
        self._database.execute("INSERT OR REPLACE INTO trials VALUES (?, ?, ?)", row)


@contextmanager
def opened(path: PathLike | None) -> Iterator[Checkpoint]:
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
    """Raise `Clash` if `path` holds anything but a checkpoint: of a suite in JSON, or of trials."""
    if path.is_symlink() or path.is_dir():
        raise Clash(f"{path} is not a pmbayes checkpoint")
    if path.suffix == ".json":
        cells.read(path)
    else:
        _check_trials(path)


def _check_trials(path: Path) -> None:
    """Refuse a file that is not a checkpoint of trials, without changing it."""
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return
    # Without a write-ahead log, use `immutable`, since `mode=ro` would create one.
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
