"""Draws and references as netCDF: group `posterior`, variable `p`, (chain, draw, outcome)."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from pmbayes.arrays import Floats
from pmbayes.errors import InputError, describe
from pmbayes.io import files
from pmbayes.reference.run import Reference, Settings
from pmbayes.targets import AnyPosterior


def dataset(posterior: AnyPosterior, p: Floats, **attributes: str | int | float) -> Any:
    """Draws (chain, draw, M) as a labelled `xarray.Dataset`."""
    import xarray

    coordinates = {
        "chain": np.arange(p.shape[0]),
        "draw": np.arange(p.shape[1]),
        "outcome": np.array(posterior.game.outcomes, dtype=object),
    }
    about = {
        "pmbayes_format_version": files.FORMAT_VERSION,
        "game": posterior.game.name,
        "prior": str(posterior.prior),
        "fingerprint": posterior.fingerprint,
    }
    return xarray.Dataset({"p": (tuple(coordinates), p)}, coordinates, {**about, **attributes})


def writer(groups: dict[str, Any]) -> files.Content:
    """A function that writes datasets, by group name, to a path."""
    import xarray

    return lambda path: xarray.DataTree.from_dict(groups).to_netcdf(path, engine="h5netcdf")


@contextmanager
def opened(path: files.PathLike) -> Iterator[Any]:
    """The file as an `xarray.DataTree`, whose values are read only when asked for."""
    import xarray

    with files.reading(path) as file:
        file.stat()
    try:
        tree = xarray.open_datatree(file, engine="h5netcdf")
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: truncated, or not a netCDF-4 file ({describe(error)})") from None
    with tree, files.reading(path):
        for node in tree.subtree:
            files.check_version(
                node.attrs.get("pmbayes_format_version", files.FORMAT_VERSION), path
            )
        yield tree


def reference_writer(posterior: AnyPosterior, reference: Reference) -> files.Content:
    """A function that writes the reference with all that its health depends on."""
    import xarray

    draws = dataset(
        posterior,
        reference.p,
        engine=reference.engine,
        settings=json.dumps(asdict(reference.settings)),
        seconds=reference.seconds,
        gradients=reference.gradients,
        attempts=reference.attempts,
    )
    along = ("chain", "draw")
    stats = {"energy": (along, reference.energy), "diverging": (along, reference.diverging)}
    return writer({"posterior": draws, "sample_stats": xarray.Dataset(stats)})


def read_reference(path: Path) -> Reference:
    """A saved reference. Its health is judged again, never taken on trust."""
    with opened(path) as tree:
        try:
            about = tree["posterior"].attrs
            return Reference(
                tree["posterior/p"].values,
                tree["sample_stats/energy"].values,
                tree["sample_stats/diverging"].values.astype(bool),
                about["engine"],
                Settings(**json.loads(about["settings"])),
                float(about["seconds"]),
                int(about["gradients"]),
                int(about["attempts"]),
                about["fingerprint"],
            )
        except KeyError:
            raise InputError(f"{path}: not a reference.nc that pmbayes validate wrote") from None
