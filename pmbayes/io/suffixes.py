"""What a file holds, to judge by its name, and how a compressed one is opened."""

import bz2
import gzip
import lzma
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from pmbayes.base.errors import InputError, describe

OPENERS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": lambda path, mode: _member(path).open(mode),
}
NETCDF = (".nc", ".nc4", ".netcdf", ".h5", ".hdf5")
PARQUET = (".parquet", ".pq")
_PICKLES = (".pkl", ".pickle", ".save")  # loading one would run whatever code it holds
_WORKSPACES = (".rds", ".rda", ".rdata", ".jls", ".jld2", ".mat")  # of R, Julia and MATLAB
FOREIGN = (*_PICKLES, *_WORKSPACES, ".feather", ".arrow", ".tar", ".tgz", ".zst")  # not read
BINARY = (*NETCDF, *PARQUET, *FOREIGN, ".npy", ".npz", ".zarr")
WORKBOOKS = (".xlsx", ".xls")
TEXT = (".csv", ".tsv", ".txt", ".dat", ".out", ".ind")
DRAWS = (*BINARY, *WORKBOOKS, *TEXT, *OPENERS, ".json")


def has(path: object, suffixes: tuple[str, ...]) -> bool:
    """Whether it is a path with one of these suffixes."""
    if not isinstance(path, str | os.PathLike):
        return False
    return os.fspath(path).lower().rstrip("/").endswith(suffixes)


def for_draws(path: object) -> str:
    """For a message, the commands that take this file of draws."""
    return f"diagnose {path}; or with a model, run validate MODEL --draws-from {path}"


def refuse_draws(path: object, expected: str, suffixes: tuple[str, ...] = BINARY) -> None:
    """Refuse a file in a format of draws where something else is `expected`."""
    if has(path, suffixes):
        raise InputError(f"{path} is no {expected}. If it holds draws, run {for_draws(path)}")


def _member(path: Path) -> zipfile.Path:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name[-1] != "/" and "__MACOSX" not in name]
    names = [name for name in names if name.lower().endswith(".json")] or names
    if len(names) != 1:
        raise InputError(f"{path}: {len(names)} files in the archive; zip exactly one")
    return zipfile.Path(path, names[0])


@contextmanager
def unpacked(path: Path) -> Iterator[IO[bytes]]:
    """Open a file that may be compressed. It is unpacked as it is read."""
    try:
        with OPENERS.get(path.suffix.lower(), Path.open)(path, "rb") as file:
            yield file
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError) as error:
        problem = f"cut short, or not a {path.suffix[1:]} file ({describe(error)})"
        raise InputError(f"{path}: {problem}") from None


def format_of(path: Path) -> str:
    """The suffix of the content: ".csv" for draws.csv and for draws.csv.gz."""
    if path.suffix.lower() == ".zip":
        with unpacked(path) as file:
            return Path(file.name).suffix.lower()
    return (path.with_suffix("") if path.suffix.lower() in OPENERS else path).suffix.lower()
