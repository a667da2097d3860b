"""Healthy references, remembered in the user's cache folder."""

import hashlib
import io
import json
import re
from contextlib import suppress
from dataclasses import asdict, fields
from importlib import metadata
from pathlib import Path

import numpy as np

from pmbayes.base.arrays import Ints
from pmbayes.base.errors import InputError
from pmbayes.base.loading import own_digest
from pmbayes.base.names import digest
from pmbayes.checking.reference import saved
from pmbayes.checking.reference.run import Reference
from pmbayes.io import files
from pmbayes.stats.convergence import ChainStatistics

BYTES = 1_000_000_000  # of all entries; those used longest ago go first
_LIBRARIES = ("pymc", "pytensor", "nutpie", "numba", "numpy", "scipy", "arviz")
_ARRAYS = ("p", "energy", "diverging", "labels")
# A killed process may leave a draft, which has a prefix.
_ENTRY = re.compile(r"(\.[0-9a-f]{8}\.)?reference-[0-9a-f]{32}\.npz")
_CHECKSUM = 32  # bytes of SHA-256, which stand before the archive


def entry(*depends_on: object) -> Path:
    """The file for a reference that depends on these, and on the code that makes it."""
    code = [own_digest(), *map(metadata.version, _LIBRARIES)]
    return files.cache_folder() / f"reference-{digest([code, *depends_on])}.npz"


def load(path: Path, monitored: Ints | None = None) -> Reference | None:
    """The entry, unless it is missing, or any byte of it has changed."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    checksum, archive = content[:_CHECKSUM], content[_CHECKSUM:]
    if hashlib.sha256(archive).digest() != checksum:
        return None
    with np.load(io.BytesIO(archive)) as arrays:
        about = json.loads(arrays["about"].item())
        stored = {key: arrays.get(key) for key in _ARRAYS}
        reference = saved.restored(about, **stored, monitored=monitored, reused=True)
        known = {field.name: arrays[field.name] for field in fields(ChainStatistics)}
    vars(reference)["statistics"] = ChainStatistics(**known)
    with suppress(OSError):
        path.touch()
    return reference


def store(path: Path, reference: Reference) -> None:
    """Store a reference if there is room. The file appears whole, so processes need no lock."""
    arrays = {
        "about": files.to_json(saved.attributes(reference)),
        **{key: getattr(reference, key) for key in _ARRAYS},
        **asdict(reference.statistics),
    }
    archive = io.BytesIO()
    np.savez(archive, **{key: array for key, array in arrays.items() if array is not None})
    content = hashlib.sha256(archive.getbuffer()).digest() + archive.getbuffer()
    with suppress(InputError):  # a full disk costs the next run time, and this one nothing
        files.write({path: lambda draft: draft.write_bytes(content)})
    entries = []
    for file in path.parent.glob("*reference-*.npz"):
        if not _ENTRY.fullmatch(file.name):  # the folder may be one that the user keeps files in
            continue
        with suppress(OSError):
            entries.append((file.stat().st_mtime, file.stat().st_size, file))
    total = 0
    for _, size, file in sorted(entries, reverse=True):
        if (total := total + size) > BYTES:
            with suppress(OSError):
                file.unlink()
