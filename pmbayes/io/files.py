"""Reading text, and writing files so that none is ever left half-written."""

import json
import os
import secrets
import shutil
import tempfile
import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import platformdirs

from pmbayes.base import limits
from pmbayes.base.errors import InputError
from pmbayes.base.inputs import PathLike, reading
from pmbayes.io import suffixes

if TYPE_CHECKING:
    from pandas import DataFrame

FORMAT_VERSION = 1
_FLOAT = "%.12g"

Content = str | Callable[[Path], object]


def read_toml(path: PathLike, invalid: str) -> list[tuple[str, Any]]:
    """Each key, folded, with its value. A later format version is refused."""
    from pmbayes.base.names import fold  # it loads NumPy, which --help does without

    suffixes.refuse_draws(path, "TOML file")
    with reading(path) as file:
        limits.whole(f"{path}: the size in bytes", file.stat().st_size, 0, limits.GAME_FILE_BYTES)
        text = file.read_text(encoding="utf-8-sig")
    try:
        entries = [(fold(key), value) for key, value in tomllib.loads(text).items()]
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: {invalid}: {error}") from None
    check_version(dict(entries).get("format_version", FORMAT_VERSION), path)
    return entries


def check_version(version: object, path: PathLike, newest: int = FORMAT_VERSION) -> None:
    """Refuse a file that a later release wrote."""
    if str(version) not in map(str, range(1, newest + 1)):
        raise InputError(
            f"{path}: format version {version}, but this pmbayes reads up to version {newest}; "
            "upgrade pmbayes"
        )


def plain(content: Mapping[str, object]) -> dict[str, Any]:
    """`content` in JSON's own types. NaN and infinities become None."""
    loose = json.dumps(dict(content), default=lambda x: x.tolist())
    return json.loads(loose, parse_constant=lambda _: None)


def to_json(content: Mapping[str, object]) -> str:
    """`content` as strict JSON, with the format version."""
    return json.dumps(plain({"format_version": FORMAT_VERSION, **content}), indent=1) + "\n"


def write(contents: Mapping[Path, Content]) -> None:
    """Write every file under a temporary name, and only then move them all into place.

    A content is text, or a function that writes to the path it is given.
    """
    staged: dict[Path, Path] = {}
    target = None
    try:
        for given, content in contents.items():
            target = given.resolve() if given.is_symlink() else given
            if target.is_dir():
                raise InputError(f"cannot write {target}: it is a folder")
            target.parent.mkdir(parents=True, exist_ok=True)
            staged[target] = draft = target.with_name(f".{secrets.token_hex(4)}.{target.name}")
            fill(draft, content)
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
        for target, draft in staged.items():
            draft.replace(target)
    except OSError as error:
        raise InputError(f"cannot write {target}: {error.strerror or error}") from None
    finally:
        for draft in staged.values():
            draft.unlink(missing_ok=True)


def fill(path: Path, content: Content) -> None:
    """Write to `path` directly, with no temporary file."""
    if isinstance(content, str):
        path.write_text(content, encoding="utf-8", newline="")
    else:
        content(path)


def check_writable(folder: Path) -> None:
    """Fail before a long run, rather than after it, if `folder` cannot take its results."""
    nearest = next(filter(Path.exists, (folder.absolute(), *folder.absolute().parents)))
    if not nearest.is_dir():
        raise InputError(f"cannot write in {folder}: {nearest} is a file")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"cannot write in {folder}: permission denied")


def to_csv(frame: "DataFrame", *, header: bool = True) -> str:
    """CSV with the format version. Text that would run as a formula gets an apostrophe."""
    texts = {
        name: frame[name].map(_no_formula)
        for name in frame.select_dtypes(exclude=["number", "bool"])
    }
    table = frame.assign(**texts, format_version=FORMAT_VERSION)
    return table.to_csv(index=False, header=header, float_format=_FLOAT, lineterminator="\n")


def _no_formula(cell: object) -> object:
    risky = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if risky else cell


def cache_folder() -> Path:
    """The user's cache folder; if that cannot be written, one that lasts as long as the process."""
    folder = Path(os.environ.get("PMBAYES_CACHE") or platformdirs.user_cache_path("pmbayes"))
    folder = folder.absolute()
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            return folder
    return Path(_scratch().name)


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="pmbayes-")
