"""What a file holds, to judge by its name."""

import os
from typing import Any

from pmbayes.base.errors import InputError
from pmbayes.io.packed import OPENERS

NETCDF = (".nc", ".nc4", ".netcdf", ".h5", ".hdf5")
PARQUET = (".parquet", ".pq")
_PICKLES = (".pkl", ".pickle", ".save")  # loading one would run whatever code it holds
_WORKSPACES = (".rds", ".rda", ".rdata", ".jls", ".jld2", ".mat")  # of R, Julia and MATLAB
FOREIGN = (*_PICKLES, *_WORKSPACES, ".feather", ".arrow", ".tar", ".tgz", ".zst")  # not read
BINARY = (*NETCDF, *PARQUET, *FOREIGN, ".npy", ".npz", ".zarr")
WORKBOOKS = (".xlsx", ".xls")
TEXT = (".csv", ".tsv", ".txt", ".dat", ".out", ".ind")
DRAWS = (*BINARY, *WORKBOOKS, *TEXT, *OPENERS, ".json")


def has(path: Any, suffixes: tuple[str, ...]) -> bool:
    """Whether it is a path with one of these suffixes."""
    is_path = isinstance(path, str | os.PathLike)
    return is_path and os.fspath(path).lower().rstrip("/").endswith(suffixes)


def for_draws(path: Any) -> str:
    """The commands that take a file of draws."""
    return f"diagnose {path}; or with a model, run validate MODEL --draws-from {path}"


def refuse_draws(path: Any, expected: str, suffixes: tuple[str, ...] = BINARY) -> None:
    """Refuse a file in a format of draws where something else is `expected`."""
    if has(path, suffixes):
        raise InputError(f"{path} is no {expected}. If it holds draws, run {for_draws(path)}")
