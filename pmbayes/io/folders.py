"""A report's folder, in which pmbayes replaces only what it wrote itself and has not just read.

The last line of report.html lists the folder's files with their checksums, so a file that was
added or edited since is known to be the user's. Where that list is missing, as in the folders of
earlier releases, our files are known by the marks inside them.
"""

import hashlib
import json
import os
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from pmbayes.base.errors import InputError
from pmbayes.io import files, netcdf, paths

PAGE, RECORD = "report.html", "report.json"
MAKER = "pmbayes, for its report"  # in the metadata of a figure that stands beside one
_LIST = "<!-- pmbayes wrote: {} -->\n"
_LISTED = re.compile(rb"<!-- pmbayes wrote: (\{.*\}) -->\n")
_FILE_OF_KEY = {"sampler": "draws.nc", "reference": "reference.nc"}  # keys of report.json
# These would be taken for those of the next report, so it removes them. Other tables stay.
_OF_ONE_REPORT = re.compile(r"(reference|draws(-\d+-.*)?)\.nc|figure-.*|estimates\.(csv|tex)")
_OTHER_DATA = re.compile(r"(trials|ranks)\.nc|(trials|suite|summary|experiment)\.csv")
_GROUPS_OF_SAMPLE = {"posterior", "log_likelihood", "posterior_predictive", "observed_data"}


class Clash(InputError):
    """Writing would replace or remove an input, or a file that is not pmbayes's."""

    def __init__(self, reason: str, advice: str = "save it elsewhere") -> None:
        super().__init__(reason, advice)
        self.reason, self.advice = reason, advice

    def __str__(self) -> str:
        return f"{self.reason}; {self.advice}"


def draws_name(number: int, sampler: str) -> str:
    """The name of the file for one sampler's draws."""
    words = re.sub(r"[^A-Za-z0-9]+", "-", paths.without_absolute(sampler)).strip("-")
    return f"draws-{number}-{words[-40:]}.nc"


def check(folder: Path, names: Collection[str], inputs: Collection[Path]) -> None:
    """Raise `Clash` unless a report can go into `folder`. Its files' `names` may be patterns."""
    _check(folder, names, inputs, _written_by_us(folder))


def write(
    folder: Path, page: str, contents: Mapping[str, files.Content], inputs: Collection[Path]
) -> None:
    """Write a page and the files beside it, and remove the earlier report's draws and figures."""
    ours = _written_by_us(folder)
    _check(folder, [PAGE, *contents], inputs, ours)
    stale = [name for name in ours if name not in contents and _OF_ONE_REPORT.fullmatch(name)]
    checksums = {name: checksum for name, checksum in ours.items() if name not in stale}

    def write_listed(name: str, draft: Path) -> None:
        files.fill(draft, contents[name])
        checksums[name] = _checksum(draft)

    def write_page(draft: Path) -> None:
        text = page.rstrip("\n") + "\n"
        checksums[PAGE] = hashlib.sha256(text.encode()).hexdigest()
        files.fill(draft, text + _LIST.format(json.dumps(checksums)))

    listed = {folder / name: partial(write_listed, name) for name in contents}
    files.write({**listed, folder / PAGE: write_page})
    for name in stale:
        (folder / name).unlink(missing_ok=True)


def check_draws_file(path: Path, inputs: Collection[Path]) -> None:
    """Raise `Clash` unless `path` is free, or holds only the draws of an earlier `sample`."""
    if _is_among(path, inputs):
        raise Clash(f"{path} is an input, and the draws would replace it")
    if _is_free(path) or path.is_dir():  # `files.write` has its own words for a folder
        return
    with suppress(OSError, ValueError, KeyError), netcdf.opened(path) as tree:
        is_plain = set(tree.children) <= _GROUPS_OF_SAMPLE and len(tree["posterior"].data_vars) == 1
        if is_plain and {"pmbayes_format_version", "exact"} <= set(tree["posterior"].attrs):
            return
    raise Clash(f"{path} is not a file that sample wrote, and the draws would replace it")


def holds(folder: Path, inputs: Collection[Path]) -> bool:
    """Whether one of `inputs` is the folder or lies in it, under any of their names."""
    parents = {up for path in inputs for up in (*path.absolute().parents, *path.resolve().parents)}
    return _is_among(folder, [*inputs, *parents])


def _check(
    folder: Path, names: Collection[str], inputs: Collection[Path], ours: Collection[str]
) -> None:
    for path in sorted(folder.iterdir()) if folder.is_dir() else ():
        # Where the disk ignores letter case, Report.html is report.html.
        lower = path.with_name(path.name.lower())
        spellings = [path.name, lower.name] if _is_among(lower, [path]) else [path.name]
        is_replaced = any(fnmatchcase(spelling, name) for spelling in spellings for name in names)
        is_removed = path.name in ours and _OF_ONE_REPORT.fullmatch(path.name)
        if (is_replaced or is_removed) and _is_among(path, inputs):
            raise Clash(f"{path} is an input, and a new report there would replace it")
        if is_replaced and path.name not in ours and not _is_free(path):
            raise Clash(
                f"{path} was not written by pmbayes, or was changed since, and a report there "
                "could replace it"
            )


def _is_free(path: Path) -> bool:
    """Whether nothing would be lost there. An empty file is how `mktemp` reserves a name."""
    if path.is_symlink():
        return False
    return not path.exists() or (path.is_file() and not path.stat().st_size)


def _is_among(path: Path, others: Collection[Path]) -> bool:
    for other in others:
        with suppress(OSError):
            if os.path.samefile(path, other):
                return True
    return False


def _written_by_us(folder: Path) -> dict[str, str]:
    """The files that are as pmbayes wrote them, with their checksums. A link is never ours."""
    if not folder.is_dir():
        return {}
    regular = {path.name: path for path in folder.iterdir() if path.is_file()}
    regular = {name: path for name, path in regular.items() if not path.is_symlink()}
    page = b""
    with suppress(OSError, KeyError):
        page = regular[PAGE].read_bytes()
    if not (match := _LISTED.search(page)):
        return {name: _checksum(regular[name]) for name in _recognised(regular)}
    with suppress(OSError, ValueError):
        listed = json.loads(match[1])
        now = {name: _checksum(regular[name]) for name in listed.keys() & regular.keys()}
        now[PAGE] = hashlib.sha256(page.replace(match[0], b"")).hexdigest()
        return {name: now[name] for name in listed if now.get(name) == listed[name]}
    return {}


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _recognised(regular: Mapping[str, Path]) -> list[str]:
    """Our files among those of a folder that has no list of them.

    Draws and figures that its report.json does not account for may be a user's copies.
    """
    names = [PAGE]
    with suppress(OSError, ValueError, LookupError, AttributeError, TypeError):
        report = json.loads(regular[RECORD].read_bytes())
        if "format_version" in report and "pmbayes" in report["versions"]:
            names += [RECORD, "suite.tex", "ess.tex", *filter(_OTHER_DATA.fullmatch, regular)]
            names += [name for key, name in _FILE_OF_KEY.items() if key in report]
            names += ["estimates.csv", "estimates.tex"] if "estimates" in report else []
            names += report.get("figures", [])
            names += [
                entry["file"] for entry in report.get("samplers", {}).values() if "file" in entry
            ]
    return [name for name in names if name in regular and _has_our_mark(regular[name])]


def _has_our_mark(path: Path) -> bool:
    with suppress(OSError, ValueError):
        if path.suffix == ".nc":
            with netcdf.opened(path) as tree:
                return any(node.attrs.get("pmbayes_format_version") for node in tree.subtree)
        if path.suffix == ".csv":
            with path.open("rb") as file:
                return file.readline().endswith(b",format_version\n")
        marks = {".html": 'name="pmbayes-format-version"', ".json": "pmbayes", ".tex": "% pmbayes"}
        return marks.get(path.suffix, MAKER).encode() in path.read_bytes()
    return False
