"""Files that may be compressed, opened as the one file that they hold."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from pmbayes.base.errors import InputError, describe


def _member(path: Path) -> zipfile.Path:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name[-1] != "/" and "__MACOSX" not in name]
    names = [name for name in names if name.lower().endswith(".json")] or names
    if len(names) != 1:
        raise InputError(f"{path}: {len(names)} files in the archive; zip exactly one")
    return zipfile.Path(path, names[0])


OPENERS: dict[str, Callable[[Path, Any], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": lambda path, mode: _member(path).open(mode),
}


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    """The content, which is unpacked as it is read."""
    try:
        with OPENERS.get(path.suffix.lower(), Path.open)(path, "rb") as file:
            yield file
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError) as error:
        problem = f"cut short, or not a {path.suffix[1:]} file ({describe(error)})"
        raise InputError(f"{path}: {problem}") from None


def format_of(path: Path) -> str:
    """The suffix of the content: ".csv" for draws.csv and for draws.csv.gz."""
    if path.suffix.lower() == ".zip":
        with opened(path) as file:
            return Path(file.name).suffix.lower()
    return (path.with_suffix("") if path.suffix.lower() in OPENERS else path).suffix.lower()
