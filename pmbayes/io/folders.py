"""Which files of a report's folder an earlier run wrote."""

import json
import re
from contextlib import suppress
from pathlib import Path

from pmbayes.io import netcdf

MAKER = "pmbayes, for its report"  # in the metadata of a figure that stands beside one


def ours(folder: Path) -> list[Path]:
    """Draws and figures, known by their names and by our mark inside.

    A file that the folder's report does not account for may be a user's copy, and is not listed.
    """
    try:
        report = json.loads((folder / "report.json").read_bytes())
        listed = [one.get("file") for one in report.get("samplers", {}).values() if "file" in one]
        listed += ["draws.nc"] * ("sampler" in report) + ["reference.nc"] * ("reference" in report)
        figures = report.get("figures", [])
    except (OSError, ValueError, AttributeError, TypeError):
        return []
    found = []
    for path in folder.iterdir():
        with suppress(OSError, ValueError):
            if path.is_symlink():
                continue
            if path.name in figures and MAKER.encode() in path.read_bytes():
                found.append(path)
            elif path.name in listed and re.fullmatch(
                r"(reference|draws(-\d+-.*)?)\.nc", path.name
            ):
                with netcdf.opened(path) as tree:
                    marks = [node.attrs.get("pmbayes_format_version") for node in tree.subtree]
                found += [path] * any(marks)
    return found
