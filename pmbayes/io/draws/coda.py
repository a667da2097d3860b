"""CODA, from JAGS and BUGS: a file of "iteration value" lines for each chain, and an index."""

import re
from pathlib import Path

import numpy as np

from pmbayes.base.inputs import PathLike, reading
from pmbayes.io.draws.arrays import read_dict
from pmbayes.io.draws.request import Request
from pmbayes.io.draws.rows import Rows
from pmbayes.io.draws.text import Text
from pmbayes.io.draws.trace import Column

_ENTRY = re.compile(r"\s*(\S.*?)\s+(\d+)\s+(\d+)\s*")  # a name, with its first and last line
_CHAIN = re.compile(r"(?!.*index\.)(?P<stem>(?P<run>.*?)(chain)?\d*)\.(txt|out)(\.(gz|bz2|xz))?")
_SUMMARY = re.compile(r"(.*)(chain0|index0|table\d+)\.txt")
_COUNTED_LINES = 10  # lines; no draws rise by equal steps for so long


def chain_files(paths: list[PathLike]) -> list[PathLike]:
    """The same paths, with each index replaced by its chains, and without JAGS's summaries."""
    expanded: list[PathLike] = []
    for path in paths:
        index, chains = Path(path), []
        if index.name.lower().endswith(("index.txt", ".ind")) and index.is_file():
            neighbours = sorted(index.parent.iterdir())
            chains = [file for file in neighbours if index.name.lower() in _index_names(file)]
        expanded += [file for file in chains if file not in map(Path, paths)] if chains else [path]
    return [path for path in expanded if not _is_summary(Path(path))] or expanded


def _is_summary(path: Path) -> bool:
    """Whether the file holds JAGS's means, or a monitor such as pD that pools the chains."""
    if not (match := _SUMMARY.fullmatch(path.name)):
        return False
    index = "index.txt" if match[2].startswith("table") else "index0.txt"
    return path.with_name(match[1] + index).is_file()


def wrote(file: Text) -> bool:
    """Whether the file has two unnamed columns, of which the first counts iterations."""
    if file.header.names != ["", ""] or file.length < _COUNTED_LINES:
        return False
    cells = [row[0].strip() for row in file.table(0, _COUNTED_LINES).top]
    if not all(map(str.isdecimal, cells)):
        return False
    steps = np.diff([int(cell) for cell in cells])
    return bool(steps[0] > 0 and (steps == steps[0]).all())


def read(path: Path, file: Text, request: Request) -> list[Rows]:
    """The chain in `file`, whose variables the index beside it names."""
    index = _index(path, request)
    with reading(index):
        lines = index.read_text(encoding="utf-8-sig").strip().splitlines()
    entries = [entry for line in lines if (entry := _ENTRY.fullmatch(line))]
    spans = {entry[1]: slice(int(entry[2]) - 1, int(entry[3])) for entry in entries}
    if (
        len(spans) < len(lines)
        or sum(span.stop - span.start for span in spans.values()) != file.length
    ):
        raise request.error(
            f"{index.name} does not index its {file.length:,} lines; is one of them cut short, "
            "or from another run?"
        )
    table = file.table(0, file.length)
    iterations, values = np.concatenate([*map(table.numbers, table.batches([0, 1]))]).T
    wanted = [name for name in spans if request.wants(Column.parse(name).variable)] or [*spans]
    for name in wanted:
        if not np.array_equal(iterations[spans[name]], iterations[spans[wanted[0]]]):
            raise request.error(
                f"{wanted[0]} and {name} were monitored at different iterations; give their "
                "monitors the same start and thinning"
            )
    (rows,) = read_dict({name: values[spans[name]] for name in wanted}, request, one_chain=True)
    rows.skipped += [Column.parse(name).variable for name in spans if name not in wanted]
    return [rows]


def _index_names(chain: Path) -> tuple[str, ...]:
    """CODAindex.txt for CODAchain1.txt, codaIndex.txt for coda1.txt, and jags.ind for jags.out."""
    if not (match := _CHAIN.fullmatch(chain.name.lower())):
        return ()
    return (f"{match['run']}index.txt", f"{match['stem']}.ind", f"{match['run']}.ind")


def _index(path: Path, request: Request) -> Path:
    names = _index_names(path)
    neighbours = {file.name.lower(): file for file in path.parent.iterdir()}
    if index := next((neighbours[name] for name in names if name in neighbours), None):
        return index
    raise request.error(
        "its first column counts iterations, as in a CODA chain, but no index is beside it; put "
        "CODAindex.txt beside CODAchain1.txt, or name the columns in a header"
    )
