"""Healthy references, remembered in the user's cache folder."""

import json
import zipfile
import zlib
from contextlib import suppress
from dataclasses import asdict, fields
from functools import cache
from importlib import metadata
from pathlib import Path

import numpy as np

from pmbayes.arrays import Ints
from pmbayes.errors import InputError
from pmbayes.io import files
from pmbayes.loading import bundled_path
from pmbayes.names import digest
from pmbayes.reference.run import Reference, Settings
from pmbayes.stats.convergence import ChainStatistics

BYTES = 1_000_000_000  # of all entries; those used longest ago go first
_LIBRARIES = ("pymc", "pytensor", "nutpie", "numba", "numpy", "scipy", "arviz")
_NUMBERS = ("engine", "seconds", "gradients", "attempts", "fingerprint")


def entry(*depends_on: object) -> Path:
    """The file for a reference that depends on these, and on the code that makes it."""
    return files.cache_folder() / f"reference-{digest([_code(), *depends_on])}.npz"


@cache
def _code() -> list[object]:
    package = Path(__file__).parent.parent
    folders = (package / "reference", package / "targets", package / "stats", bundled_path(""))
    sources = sorted(path for folder in folders for path in folder.glob("*.*"))
    return [[zlib.crc32(path.read_bytes()) for path in sources], *map(metadata.version, _LIBRARIES)]


def load(path: Path, gated: Ints | None = None) -> Reference | None:
    """The entry, unless it is missing or damaged: the archive's checksums cover all of it."""
    try:
        with np.load(path) as saved:
            about = json.loads(saved["about"].item())
            files.check_version(about.pop("format_version"), path)
            about["settings"] = Settings(**about["settings"])
            found = Reference(
                saved["p"], saved.get("energy"), saved["diverging"], gated=gated, **about
            )
            known = {one.name: saved[one.name] for one in fields(ChainStatistics)}
            vars(found)["statistics"] = ChainStatistics(**known)
    except (OSError, ValueError, LookupError, TypeError, EOFError, RuntimeError, zipfile.error):
        return None
    with suppress(OSError):
        path.touch()
    return found


def store(path: Path, reference: Reference) -> None:
    """Keep it if there is room. It appears whole or not at all, so processes need no lock."""
    about = {key: getattr(reference, key) for key in _NUMBERS}
    arrays = {
        "about": files.to_json({**about, "settings": asdict(reference.settings), "reused": True}),
        **{key: getattr(reference, key) for key in ("p", "energy", "diverging")},
        **asdict(reference.statistics),
    }
    kept = {key: one for key, one in arrays.items() if one is not None}
    with suppress(InputError):  # a full disk costs the next run time, and this one nothing
        files.write({path: lambda draft: np.savez(draft, **kept)})
    entries = []
    for one in path.parent.glob("*reference-*.npz"):  # a killed process may leave a draft
        with suppress(OSError):
            entries.append((one.stat().st_mtime, one.stat().st_size, one))
    total = 0
    for _, size, one in sorted(entries, reverse=True):
        if (total := total + size) > BYTES:
            with suppress(OSError):
                one.unlink()
