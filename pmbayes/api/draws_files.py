"""Draws made elsewhere: netCDF, .npy, CmdStan's CSV, or a CSV with a column an outcome."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pmbayes import limits
from pmbayes.api import netcdf
from pmbayes.arrays import Floats
from pmbayes.errors import InputError, describe, listing
from pmbayes.io import files
from pmbayes.names import Finder, fold, label

_INDEXED = re.compile(r"p\[(.+)\]|p[._](.+)|[pvx](\d.*)", re.IGNORECASE)  # R writes V1 and X30
_WEIGHTS = re.compile(r"(log[._ ]?)?weights?")
_BOOKKEEPING = {"", "chain", "draw", "iteration", "iter"}


def read_draws(source: Any, outcomes: Sequence[str]) -> Floats:
    """Draws (chain, draw, M) from a file, an array, or what ArviZ takes."""
    if not isinstance(source, str) and not hasattr(source, "__fspath__"):
        if hasattr(source, "posterior") or hasattr(source, "dims"):
            return _labelled(source, outcomes, "the draws")
        if hasattr(source, "itertuples"):
            return _columns([label(name) for name in source.columns], source, outcomes, "the draws")
        return _shaped(source, outcomes, "the draws")
    if Path(source).suffix.lower() in (".nc", ".netcdf", ".h5"):
        with netcdf.opened(source) as tree:
            return _labelled(tree, outcomes, str(source))
    with files.reading(source) as path:
        if path.suffix.lower() in (".xlsx", ".xls", ".npz", ".rds", ".parquet", ".pkl"):
            raise InputError(f"{path}: save the draws as netCDF, .npy or CSV")
        if path.suffix.lower() != ".npy":
            return _table(path, outcomes)
        try:
            array = np.load(path, mmap_mode="r", allow_pickle=False)
        except (ValueError, EOFError) as error:
            raise InputError(f"{path}: not a whole .npy array ({describe(error)})") from None
        return _shaped(array, outcomes, str(path))


def _shaped(values: Any, outcomes: Sequence[str], name: str) -> Floats:
    try:
        shape = np.shape(values)
    except ValueError:
        raise InputError(f"{name}: chains must be equally long") from None
    if len(shape) not in (2, 3) or shape[-1] != len(outcomes):
        raise InputError(
            f"{name}: shape {shape} is neither (draws, {len(outcomes)}) "
            f"nor (chains, draws, {len(outcomes)})"
        )
    count = int(np.prod(shape[:-1]))
    limits.draws(count, shape[-1], most=limits.JUDGED_VALUES, name=f"{name}: the number of draws")
    try:
        return np.array(values, dtype=float, ndmin=3)
    except (TypeError, ValueError):
        raise InputError(f"{name}: the draws are not all numbers") from None


def _labelled(data: Any, outcomes: Sequence[str], name: str) -> Floats:
    group = getattr(data, "posterior", data)
    p = group if hasattr(group, "ndim") else group.get("p")
    if p is None:
        raise InputError(f"{name}: no variable p in the group posterior")
    p = p.transpose(*(dim for dim in ("chain", "draw") if dim in p.dims), ...)
    values = _shaped(p, outcomes, name)
    labels = p[p.dims[-1]].values
    if labels.dtype.kind in "iu" and (np.diff(labels) == 1).all():  # positions, not names
        return values
    places = _places([label(value) for value in labels], outcomes)
    if places is None:
        raise InputError(
            f"{name}: its outcomes ({listing(map(label, labels))}) are not the game's "
            f"({listing(outcomes)})"
        )
    return values[..., places]


def _places(names: list[str], outcomes: Sequence[str]) -> list[int] | None:
    """Where each outcome stands among `names`, if each does exactly once."""
    finder = Finder(outcomes)
    found = [finder.find(name) for name in names]
    if any(found.count(j) != 1 for j in range(len(outcomes))):
        return None
    return [found.index(j) for j in range(len(outcomes))]


def _inner(name: str) -> str:
    found = _INDEXED.fullmatch(name)
    return found[found.lastindex or 0] if found else ""


def _outcome_columns(header: list[str], outcomes: Sequence[str]) -> list[int] | None:
    """The columns p[name]; else p.1, p[1] or p1, counted from 1 or 0; else the outcomes' names."""
    inner = [_inner(name) for name in header]
    numbered = sorted((int(text), place) for place, text in enumerate(inner) if text.isdecimal())
    counts_up = [n for n, _ in numbered] in ([*range(k, k + len(outcomes))] for k in (0, 1))
    by_position = [place for _, place in numbered] if counts_up else None
    if not any("[" in name for name in header):  # p.1 is a position even if an outcome is named 1
        return by_position or _places(header, outcomes) or _places(inner, outcomes)
    return _places(inner, outcomes) or by_position or _places(header, outcomes)


def _columns(header: list[str], frame: Any, outcomes: Sequence[str], name: str) -> Floats:
    keys = [fold(column).strip("._") for column in header]
    places = _outcome_columns(header, outcomes)
    if places is None:
        places = [place for place, key in enumerate(keys) if key not in _BOOKKEEPING]
        # Unnamed columns stand in the game's order, but a misspelt name might hide another order.
        finder = Finder(outcomes)
        misplaced = any(
            finder.find(_inner(header[place]) or header[place]) not in (None, j)
            for j, place in enumerate(places)
        )
        if len(places) != len(outcomes) or (misplaced and not all(key.isdecimal() for key in keys)):
            raise InputError(
                f"{name}: expected a column for each outcome ({listing(outcomes)}), or p.1 to "
                f"p.{len(outcomes)}; found {listing(header)}"
            )
    for place, key in enumerate(keys):
        if place not in places and _WEIGHTS.fullmatch(key):
            raise InputError(
                f'{name}: column "{header[place]}" would be ignored; resample by it and drop it, '
                "or return the weights in pmbayes.Draws"
            )
    values = _shaped(frame.iloc[:, places], outcomes, name)[0]
    if "chain" not in keys:
        return values[None]
    chain = frame.iloc[:, keys.index("chain")].astype(str).to_numpy()
    return _shaped([values[chain == one] for one in dict.fromkeys(chain)], outcomes, name)


def _table(path: Path, outcomes: Sequence[str]) -> Floats:
    import pandas

    comments: list[tuple[int, str]] = []
    top: list[tuple[int, str]] = []
    with path.open(encoding="utf-8-sig") as file:
        for place, line in enumerate(file):
            if line.startswith("#"):
                comments.append((place, line))
            elif len(top) < 100 and line.strip(" \t\r\n,;"):
                top.append((place, line))
    if not top:
        raise InputError(f"{path}: no draws in the file")
    separator = next((mark for mark in ";\t," if mark in top[-1][1]), " ")
    rows = [
        (place, next(csv.reader([line], delimiter=separator, skipinitialspace=True)))
        for place, line in top
    ]
    start, header = _header(rows, outcomes)
    above = [line for place, line in comments if place < start]
    if header is None and above:  # NumPy writes its header as a comment
        spellings = [above[-1], above[-1][1:].lstrip()]
        named = ([label(cell) for cell in line.split(separator)] for line in spellings)
        header = next((names for names in named if _outcome_columns(names, outcomes)), None)
    skipped = {*range(start), *(line for line, _ in comments)}
    try:
        frame = pandas.read_csv(
            path,
            sep=separator,
            header=None,
            skiprows=sorted(skipped),
            skipinitialspace=True,
            decimal="," if separator != "," and "," in top[-1][1] else ".",
            encoding="utf-8-sig",
            keep_default_na=False,
            na_values=["nan", "NaN", "NAN", "NA", "-nan"],
            nrows=limits.JUDGED_VALUES // len(outcomes) + 1,
        )
    except ValueError as error:
        raise InputError(f"{path}: not a table of draws ({describe(error)})") from None
    frame = _without_gaps(frame, path, "," if separator != "," else "")
    header = header or [str(n) for n in range(frame.shape[1])]
    if any(header[frame.shape[1] :]) or len(header) < frame.shape[1]:
        raise InputError(f"{path}: {len(header)} names in the header, but {frame.shape[1]} columns")
    draws = _columns(header[: frame.shape[1]], frame, outcomes, str(path))
    return draws[:, _stan_warmup([line for _, line in comments]) :]


def _header(
    rows: list[tuple[int, list[str]]], outcomes: Sequence[str]
) -> tuple[int, list[str] | None]:
    """The line at which the draws start, and the header above them if there is one."""
    least, header = max(len(outcomes) - 1, 2), None
    for place, row in rows:
        cells = [label(cell) for cell in row]
        filled = [cell for cell in cells if cell]
        numeric = sum(map(_is_number, filled)) >= len(outcomes) or all(map(_is_number, filled))
        # 0,1,2 is a header, as are the outcomes' own names; but not below another header.
        names = all(map(str.isdecimal, filled)) or _places(cells, outcomes)
        if len(filled) < least:
            continue
        if numeric and not (names and len(header or ()) < len(cells)):
            return place, header
        header = cells
    return rows[0][0] + 1, [label(cell) for cell in rows[0][1]]


def _without_gaps(frame: Any, path: Path, comma: str) -> Any:
    """Drop the empty rows and columns. An empty cell elsewhere is a truncated file, not a NaN."""
    empty = frame.eq("")
    if not empty.any(axis=None):
        return frame
    frame = frame.loc[~empty.all(axis=1), ~empty.all(axis=0)]
    if (gaps := frame.eq("").any(axis=1).to_numpy()).any():
        raise InputError(
            f"{path}: draw {gaps.argmax() + 1} has an empty cell; is the file cut short?"
        )
    return frame.replace(comma, ".", regex=True) if comma else frame


def _is_number(cell: str) -> bool:
    try:
        float("nan" if cell == "NA" else cell.replace(",", "."))
    except ValueError:
        return False
    return True


def _stan_warmup(comments: list[str]) -> int:
    """The rows of warm-up that CmdStan's comments say it saved before the draws."""
    settings = dict(re.findall(r"#\s*(save_warmup|num_warmup|thin)\s*=\s*(\w+)", "".join(comments)))
    if settings.get("save_warmup") not in ("1", "true"):
        return 0
    return -(-int(settings.get("num_warmup", 0)) // int(settings.get("thin", 1)))
