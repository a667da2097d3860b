"""Draws made elsewhere, with one reader for each format.

A reader gives `Rows`, with a row for each draw; `chains.gather` makes one `Trace` of them.
"""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pmbayes.base.inputs import PathLike, reading
from pmbayes.base.names import Renames, fold, renames
from pmbayes.io import netcdf, suffixes
from pmbayes.io.draws import (
    arrays,
    bookkeeping,
    chains,
    coda,
    ensemble,
    labelled,
    long,
    renaming,
    stan,
    statistics,
    text,
    wide,
)
from pmbayes.io.draws.request import TO_JUDGE, Request, SizeLimit, role
from pmbayes.io.draws.rows import Rows
from pmbayes.io.draws.trace import Column, Trace
from pmbayes.io.table import InputTable

# A path, a list of its chains' paths, or any of the many libraries' objects that `read` lists.
Source = object

__all__ = ["Column", "Source", "Trace", "is_file", "is_netcdf", "made_by", "read", "stem"]

_MODEL = re.compile(r"\.(stan|toml|py(:[\w.]+)?)$", re.IGNORECASE)
_ZARR_ROOTS = ("zarr.json", ".zgroup")  # in versions 3 and 2 of the format


def read(
    source: Source,
    *,
    names: Sequence[str] = (),
    wanted: Callable[[str], bool] = lambda variable: True,
    rename: Renames = None,
    strict: bool = True,
    shapes: Mapping[str, tuple[int, ...]] | None = None,
    widths: Iterable[int] = (),
    limit: SizeLimit = TO_JUDGE,
) -> Trace:
    """The draws of one sampler.

    Parameters
    ----------
    source
        A path, a list of paths that hold its chains, ArviZ or xarray data, a dict of arrays, a
        DataFrame, an array, a CmdStanPy fit, NumPyro's MCMC, emcee's sampler or backend, or
        dynesty's results.
    names
        Headers to expect. Such a header is never taken for a draw or for bookkeeping.
    wanted
        Whether to read a variable. The limits count only those that are read.
    rename
        The writer's names of columns or variables, each with the name to read it under.
    strict
        Whether to refuse a name in `rename` that these draws lack.
    shapes, widths
        Of the model or the other side: each variable's shape, and the numbers of columns that an
        array without names may have. They settle what the draws alone leave open.
    """
    if isinstance(source, Trace):
        return source
    rename, expected = renames(rename), frozenset(map(fold, names))
    request = Request("the draws", expected, wanted, shapes, frozenset(widths), limit=limit)
    name, parts = _parts(source, renaming.widened(request, rename))
    new_names = [ours for ours in rename.values() if fold(ours) not in expected]

    def cleaned(rows: Rows) -> Rows:
        rows = bookkeeping.separate(renaming.apply(rows, rename), request, new_names)
        return bookkeeping.drop_unwanted(rows, request)

    trace = chains.gather(name, map(cleaned, parts), limit)
    if strict:
        renaming.check_used(rename, [trace])
    return trace


def _parts(source: Any, request: Request) -> tuple[str, Iterable[Rows]]:
    """The name of the source for messages, and its rows."""
    if paths := coda.chain_files(_paths(source)):
        others = f" and {len(paths) - 1} more" if len(paths) > 1 else ""
        parts = (rows for path in paths for rows in _file(path, replace(request, name=str(path))))
        return f"{paths[0]}{others}", parts
    if hasattr(source, "itertuples"):
        return request.name, [_table(_frame(source, request), request)]
    if hasattr(source, "dims") or hasattr(source, "groups"):
        return request.name, [labelled.read(source, request)]
    if hasattr(source, "get_autocorr_time"):  # emcee's sampler or backend
        return request.name, ensemble.read(source, request)
    if hasattr(source, "get_extra_fields"):  # NumPyro's MCMC
        return request.name, labelled.read_numpyro(source, request)
    keyed = isinstance(source, Mapping) or arrays.is_nested(source)
    reader = arrays.read_dict if keyed else arrays.read
    return request.name, reader(source, request)


def is_file(text: str) -> bool:
    """Whether `text` names a file of draws, to judge by its suffix."""
    return suffixes.has(text, suffixes.DRAWS)


def is_netcdf(path: PathLike) -> bool:
    """Whether it names a netCDF file. emcee's HDF5 has the same suffixes."""
    return suffixes.has(path, suffixes.NETCDF) and not ensemble.runs(path)


def stem(path: PathLike) -> str:
    """The file's name without its format: "draws" for draws.csv and for draws.json.zip."""
    file = Path(path)
    return Path(file.stem).stem if file.suffix.lower() in suffixes.OPENERS else file.stem


def _paths(source: Any) -> list[PathLike]:
    if type(source).__name__.startswith("CmdStan"):
        runs = getattr(source, "runset", None) or getattr(source, "_runset", source)
        source = getattr(runs, "csv_files", None) or getattr(runs, "csv_file", None)
    items = source if isinstance(source, list | tuple) else [source]
    return list(items) if all(isinstance(item, str | os.PathLike) for item in items) else []


def _file(source: PathLike, request: Request) -> list[Rows]:
    if _MODEL.search(os.fspath(source)):
        raise request.error(
            f"a model or game, where draws are expected. Run validate {source} --draws-from FILE"
        )
    with reading(source) as path:
        path.stat()
        is_store = path.is_dir() and any((path / name).exists() for name in _ZARR_ROOTS)
        suffix = ".zarr" if is_store else suffixes.format_of(path)
        if suffix in (*suffixes.FOREIGN, *suffixes.WORKBOOKS):
            raise request.error("save the draws as netCDF, .npy or CSV")
        if suffix in suffixes.BINARY and path.suffix.lower() in suffixes.OPENERS:
            raise request.error("unpack it first; only text and JSON are read compressed")
        if is_netcdf(path):
            with netcdf.opened(source) as tree:
                return [labelled.read(tree, request)]
        if suffix in suffixes.NETCDF:
            return ensemble.read_file(path, request)
        return _READERS.get(suffix, _text)(path, request)


def _text(path: Path, request: Request) -> list[Rows]:
    file = text.Text(path, request)
    if stan.wrote(file):
        return [stan.read(file, request)]
    if coda.wrote(file):
        return coda.read(path, file, request)
    return [_table(file.table(0, file.length), request)]


def _zarr(path: Path, request: Request) -> list[Rows]:
    import xarray

    with request.reading("Zarr store", needs="zarr"):
        tree = xarray.open_datatree(path, engine="zarr", consolidated=False)
        return [labelled.read(tree, request)]


def _parquet(path: Path, request: Request) -> list[Rows]:
    import pandas

    with request.reading("Parquet file", needs="pyarrow"):
        frame = pandas.read_parquet(path)
    return [_table(_frame(frame, request), request)]


_READERS = {
    ".npy": arrays.read_npy,
    ".npz": arrays.read_npz,
    ".json": arrays.read_json,
    ".zarr": _zarr,
    **dict.fromkeys(suffixes.PARQUET, _parquet),
}


def _frame(frame: Any, request: Request) -> InputTable:
    """A DataFrame as a table, with its index if that numbers the draws. Rows count from 1."""
    levels = [name for name in frame.index.names if name and name not in frame.columns]
    if any(role(str(name)) or name in ("variable", "parameter") for name in levels):
        frame = frame.reset_index(levels)
    return InputTable.of_frame(request.name, frame.set_axis(range(1, len(frame) + 1)))


def _table(table: InputTable, request: Request) -> Rows:
    if columns := long.name_and_value(table, request):
        return long.read(table, *columns, request)
    if (dataset := long.as_dataset(table)) is not None:
        return labelled.read(dataset, request)
    turing = statistics.of_turing(table.header, request)
    table.header = [turing.get(name, name) for name in table.header]
    rows = wide.read(table, request)
    if turing:
        rows.note(f"taken as Turing's statistics, not variables: {', '.join(turing)}.")
    return rows


def made_by(source: Source) -> str:
    """The sampler that pmbayes recorded in its own draws, as a file or as ArviZ data."""
    if isinstance(source, list) and source:
        return made_by(source[0])
    if isinstance(source, str | os.PathLike) and os.fspath(source).lower().endswith(".nc"):
        with netcdf.opened(source) as tree:
            return made_by(tree)
    about = getattr(getattr(source, "posterior", source), "attrs", {})
    return str(about.get("sampler", about.get("engine", ""))).strip().lower()
