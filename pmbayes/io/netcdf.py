"""netCDF files of groups, as ArviZ writes them."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pmbayes.base.errors import InputError, describe
from pmbayes.base.inputs import PathLike, reading
from pmbayes.io import files, paths

if TYPE_CHECKING:
    from xarray import Dataset


def write(path: Path, groups: "dict[str, Dataset]") -> None:
    """Write datasets by group name."""
    path.write_bytes(image(groups))


def image(groups: "dict[str, Dataset]") -> bytes:
    """The bytes of such a file. HDF5 crashes if a write fails, so it writes to memory only."""
    import xarray

    tree = xarray.DataTree.from_dict(groups)
    for node in tree.subtree:
        node.attrs = paths.without_absolute(dict(node.attrs))
    with io.BytesIO() as memory:
        tree.to_netcdf(memory, engine="h5netcdf")
        tree.children = {}  # a tree's cycles would hold its arrays until the next collection
        return memory.getvalue()


@contextmanager
def opened(path: PathLike) -> Iterator[Any]:
    """The file as an `xarray.DataTree`, whose values are read only when asked for."""
    import xarray

    with reading(path) as file:
        file.stat()
    try:
        tree = xarray.open_datatree(file, engine="h5netcdf")
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: truncated, or not a netCDF-4 file ({describe(error)})") from None
    with tree, reading(path):
        for node in tree.subtree:
            files.check_version(node.attrs.get("pmbayes_format_version", 1), path)
        yield tree
