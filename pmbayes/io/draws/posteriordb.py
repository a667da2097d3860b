"""JSON as posteriordb keeps it, zipped or not: a list of chains, each a dict of columns."""

import json
from dataclasses import replace
from pathlib import Path

from pmbayes.base.errors import describe
from pmbayes.base.limits import JSON_BYTES
from pmbayes.io import packed
from pmbayes.io.draws.arrays import read_dict
from pmbayes.io.draws.request import Request
from pmbayes.io.draws.rows import Rows


def read(path: Path, request: Request) -> list[Rows]:
    """Every chain. A lone dict is read as a dict of arrays."""
    with packed.opened(path) as file:
        text = file.read(JSON_BYTES + 1)
    if len(text) > JSON_BYTES:
        raise request.error(
            f"JSON over the limit of {JSON_BYTES:,} bytes; save the draws as netCDF or CSV"
        )
    try:
        content = json.loads(text)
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
