"""Absolute paths, shortened so that a report tells its readers nothing of its author's machine."""

import copy
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import is_dataclass
from pathlib import PurePath
from typing import TypeVar, cast

_Value = TypeVar("_Value")
_START = re.compile(r"(?<![\w/\\.~*)\]-])(?:file://)?(/(?!/)|[A-Za-z]:[/\\])")
_SEPARATORS = re.compile(r"/+" if os.sep == "/" else r"[/\\]+")
_REST = re.compile(r"(?:[^\s/\\'\",;:]+[/\\]+)*[\w.*?+@%~-]*")
_SUFFIX = re.compile(r"\.[A-Za-z]\w{0,7}\.?$")
_LONGEST = 1_000  # characters in which to look for the end of a folder's name
_ELIDED = "..."


def without_absolute(value: _Value) -> _Value:
    """`value` with every absolute path in its text shortened, in containers and dataclasses too.

    A path below the working folder becomes relative to it. Any other keeps its last part, as in
    `.../draws.csv`, or as many parts as tell it from the other paths in `value`.
    """
    found = set[str]()

    def collect(text: str) -> str:
        found.update(path for _, _, path in _paths(text))
        return text

    def shorten(text: str) -> str:
        for start, end, path in reversed(list(_paths(text))):
            text = text[:start] + _short(path, found) + text[end:]
        return text

    _mapped(value, collect, {})
    return cast(_Value, _mapped(value, shorten, {})) if found else value


def _paths(text: str) -> Iterator[tuple[int, int, str]]:
    """Each absolute path in `text`, after the indices at which it starts and ends.

    A label such as "/month" or "/shop/cart" is none: a path starts in a folder that exists, or
    ends in a file's suffix. Only the disk can tell whether a space belongs to a folder's name.
    """
    end = 0
    while match := _START.search(text, end):
        first, end = match.start(1), match.end()
        for separator in _SEPARATORS.finditer(text, end, end + _LONGEST):
            if not os.path.isdir(text[first : separator.end()]):
                break
            end = separator.end()
        on_disk = end > match.end()
        rest = _REST.match(text, end)
        assert rest is not None  # it matches the empty string
        end = rest.end()
        path = text[first:end]
        elsewhere = len(re.findall(r"[/\\]", path)) > 1 and _SUFFIX.search(path)
        if on_disk or elsewhere or os.path.isfile(path):
            yield match.start(), end, path


def _short(path: str, all_paths: set[str]) -> str:
    here, whole = os.getcwd(), PurePath(path)
    for name in (here, os.environ.get("PWD", here)):  # they differ behind a link
        is_deep = len(PurePath(name).parts) > 2  # from / or /home, a relative path tells as much
        is_below = whole.is_relative_to(name) and ".." not in whole.parts
        if is_deep and is_below and os.path.realpath(name) == here:
            return whole.relative_to(name).as_posix()
    mine = _parts(path)
    others = [parts for parts in map(_parts, all_paths) if parts != mine]
    kept = 1
    while kept < len(mine) and any(parts[-kept:] == mine[-kept:] for parts in others):
        kept += 1
    return "/".join([_ELIDED, *mine[-kept:]])


def _parts(path: str) -> list[str]:
    return [part for part in re.split(r"[/\\]", path) if part]


def _mapped(value: object, change: Callable[[str], str], done: dict[int, object]) -> object:
    """A copy with `change` made to each string. `done` holds the dataclasses that were copied."""
    if type(value) is str:
        return change(value) if "/" in value or "\\" in value else value
    if type(value) is dict:
        entries: dict[object, object] = {}
        for key, entry in value.items():
            name = _mapped(key, change, done)
            while name in entries:  # one file was named in two ways
                name = f"./{name}"
            entries[name] = _mapped(entry, change, done)
        return entries
    if isinstance(value, list | tuple | set | frozenset):
        make = getattr(value, "_make", type(value))  # a named tuple has its own
        return make([_mapped(entry, change, done) for entry in value])
    is_ours = is_dataclass(value) and type(value).__module__.startswith("pmbayes.")
    if not is_ours or not hasattr(value, "__dict__"):
        return value
    if id(value) not in done:
        duplicate = done[id(value)] = copy.copy(value)
        for name, entry in vars(value).items():
            vars(duplicate)[name] = _mapped(entry, change, done)
    return done[id(value)]
