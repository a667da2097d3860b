"""Which files of a report's folder an earlier run wrote."""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from pmbayes.io import netcdf

MAKER = "pmbayes, for its report"  # in the metadata of a figure that stands beside one
_FILE_OF_KEY = {"sampler": "draws.nc", "reference": "reference.nc"}  # keys of report.json
_DRAWS = re.compile(r"(reference|draws(-\d+-.*)?)\.nc")


def stale(folder: Path, rewritten: Collection[str]) -> list[Path]:
    """Draws and figures that will not be `rewritten`, known by their names and our mark inside.

    A file that the folder's report does not account for may be a user's copy, and is not listed.
    """
    try:
        report = json.loads((folder / "report.json").read_bytes())
        draws = [entry["file"] for entry in report.get("samplers", {}).values() if "file" in entry]
        draws += [name for key, name in _FILE_OF_KEY.items() if key in report]
        figures = report.get("figures", [])
    except (OSError, ValueError, AttributeError, TypeError):
        return []
    written = []
    for path in folder.iterdir():
        with suppress(OSError, ValueError):
            if path.is_symlink() or path.name in rewritten:
                continue
            if path.name in figures and MAKER.encode() in path.read_bytes():
                written.append(path)
            elif path.name in draws and _DRAWS.fullmatch(path.name):
                with netcdf.opened(path) as tree:
                    if any(node.attrs.get("pmbayes_format_version") for node in tree.subtree):
                        written.append(path)
    return written
