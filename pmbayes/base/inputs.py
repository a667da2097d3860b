"""The files that a call reads: their errors, and a record of them that protects them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from pmbayes.base.errors import InputError

PathLike = str | os.PathLike[str]
_READ: ContextVar[set[Path] | None] = ContextVar("files read", default=None)


@contextmanager
def noting_reads() -> Iterator[set[Path]]:
    """Yield the set of the files that are read meanwhile, which a report must leave as they are."""
    outer, read = _READ.get(), set[Path]()
    token = _READ.set(read)
    try:
        yield read
    finally:
        _READ.reset(token)
        if outer is not None:
            outer |= read


def note_read(path: PathLike) -> None:
    """Add `path` to the files that `noting_reads` collects."""
    if (read := _READ.get()) is not None:
        read.add(Path(path).absolute())


@contextmanager
def reading(path: PathLike) -> Iterator[Path]:
    """Turn the failures of reading `path` into messages that name it."""
    note_read(path)
    try:
        yield Path(path)
    except UnicodeDecodeError:
        raise InputError(
            f'{path}: not UTF-8 text; save it as UTF-8 (in a spreadsheet, "CSV UTF-8")'
        ) from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None
