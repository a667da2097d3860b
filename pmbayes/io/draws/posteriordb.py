"""JSON as posteriordb keeps it, zipped or not: a list of chains, each a dict of columns."""

import json
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path

from pmbayes.errors import describe
from pmbayes.io.draws.arrays import read_dict
from pmbayes.io.draws.request import Request
from pmbayes.io.draws.rows import Rows
from pmbayes.limits import JSON_BYTES


def read(path: Path, request: Request) -> list[Rows]:
    """Every chain. A lone dict is read as a dict of arrays."""
    try:
        content = json.loads(_unpacked(path, request))
    except (json.JSONDecodeError, RecursionError) as error:
        raise request.error(f"cut short, or not JSON ({describe(error)})") from None
    if isinstance(content, dict):
        return read_dict(content, request)
    if not isinstance(content, list) or not all(isinstance(chain, dict) for chain in content):
        raise request.error('expected a list of chains, as in [{"mu": [0.1, 0.3]}, {"mu": ...}]')
    return [
        replace(rows, name=request.name)
        for number, chain in enumerate(content, 1)
        for rows in read_dict(chain, replace(request, name=f"{request.name}, chain {number}"), True)
    ]


def _unpacked(path: Path, request: Request) -> bytes:
    if path.suffix.lower() != ".zip":
        _check(path.stat().st_size, request)
        return path.read_bytes()
    try:
        with zipfile.ZipFile(path) as archive:
            members = [
                member
                for member in archive.infolist()
                if member.filename.lower().endswith(".json") and "__MACOSX" not in member.filename
            ]
            if len(members) != 1:
                raise request.error(f"{len(members)} JSON files in the archive; zip exactly one")
            _check(members[0].file_size, request)
            with archive.open(members[0]) as file:
                return file.read(members[0].file_size)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise request.error(f"cut short, or not a zip file ({describe(error)})") from None


def _check(size: int, request: Request) -> None:
    if size > JSON_BYTES:
        raise request.error(
            f"{size:,} bytes of JSON, over the limit of {JSON_BYTES:,}; "
            "save the draws as netCDF or CSV"
        )
