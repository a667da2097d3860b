"""Names of actions, outcomes and symbols, and how what people type is matched to them."""

import hashlib
import json
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, timedelta

import numpy as np

from pmbayes.base.errors import InputError

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([ ,.'])\d{3}(?:\1\d{3})*(?:(?!\1)[.,](\d+))?")
_GROUPED = re.compile(r"\s*[+-]?[1-9]\d{0,2}(,\d{3})+\.\d+\s*")  # 1,931.96 has one reading
_TWO_READINGS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_EQUALS = re.compile(r"=(?![^\[]*\])")  # not within an index, whose labels may hold one

Renames = Mapping[str, str] | Sequence[str] | None

_WORDS = {"na": np.nan, "<na>": np.nan, "true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
_YES = {"yes", "y", "true", "t", "1", "bought", "buy", "sold"}
_NO = {"no", "n", "false", "f", "0", "not bought", "not buy", "not sold"}


def label(value: object) -> str:
    """The name for a value: `30`, `30.0` and `" 30 "` all give "30"."""
    if isinstance(value, float | np.floating):
        return np.format_float_positional(value, precision=15, fractional=False, trim="-")
    return unicodedata.normalize("NFC", str(value)).strip()


def coordinate(value: object) -> str:
    """The label of an entry of an axis. A date has one spelling, whatever its type or unit."""
    if isinstance(value, tuple):  # of a MultiIndex
        return f"({', '.join(map(coordinate, value))})"
    if isinstance(value, date | np.datetime64 | timedelta | np.timedelta64):
        import pandas

        span = isinstance(value, timedelta | np.timedelta64)
        text = str(pandas.Timedelta(value) if span else pandas.Timestamp(value))
        return text.removesuffix(" 00:00:00")
    return label(value.decode() if isinstance(value, bytes) else value)


def escaped(name: str) -> str:
    """A variable's name as ArviZ and netCDF can hold it: with no slash, and no axis's name."""
    return {"chain": "%63hain", "draw": "%64raw"}.get(name, name.replace("/", "%2F"))


def unescaped(name: str) -> str:
    """The inverse of `escaped`."""
    return {"%63hain": "chain", "%64raw": "draw"}.get(name, name.replace("%2F", "/"))


def fold(text: str) -> str:
    """`text` without its letter case and stray spaces."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def digest(content: object) -> str:
    """A stable digest of plain lists and numbers."""
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:32]


def currency(text: str) -> str:
    """The currency signs in `text`."""
    return "".join(sign for sign in text if unicodedata.category(sign) == "Sc")


def real(value: object, *, decimal_comma: bool = True) -> float | None:
    """The number that a program wrote, or None. NaN, infinities and truth values count."""
    text = str(value).replace("−", "-")
    if "," in text and _GROUPED.fullmatch(text):
        text = text.replace(",", "")
    try:
        return float(text.replace(",", ".") if decimal_comma else text)
    except ValueError:
        return _WORDS.get(text.strip().lower())


def number(value: object, *, point_is_decimal: bool = True) -> float | None:
    """The finite number that a person wrote, or None.

    Decimal commas, grouped thousands and a currency sign are understood. "1,000" has two
    readings and is refused, unless in dollars or pounds; so is "1.000" unless `point_is_decimal`.
    """
    if not isinstance(value, str):
        value = label(value)
        point_is_decimal = True
    text = fold(value).replace("−", "-")
    if len(sign := currency(text)) == 1:
        if point_is_decimal and re.fullmatch(r"[$£] ?[1-9]\d{0,2},\d{3}", text):
            text = text.replace(",", "")
        text = text.removeprefix(sign).removesuffix(sign).strip()
    if both := _TWO_READINGS.fullmatch(text):
        if both[1] == "," or not point_is_decimal:
            raise InputError(
                f'"{value}" could mean {text.replace(both[1], "")} or '
                f"{label(float(text.replace(',', '.')))}; write it without a thousands "
                "separator, or with another number of decimals"
            )
    elif grouped := _THOUSANDS.fullmatch(text):
        text = text.replace(grouped[1], "")
    parsed = real(text) if _NUMBER.fullmatch(text.replace(",", ".")) else None
    return parsed if parsed is not None and math.isfinite(parsed) else None


def yes_or_no(value: object) -> bool | None:
    """Whether `value` says that a sale was made; None if it says neither."""
    text = re.sub(r"(?<=^[01])[.,]0+$", "", fold(re.sub("(?<=.)[_-]", " ", label(value))))
    return True if text in _YES else False if text in _NO else None


def distinct(kind: str, values: Iterable[object] | None, size: int | None) -> tuple[str, ...]:
    """`size` different names; "1", "2", ... if none are given."""
    if values is None:
        return tuple(str(index + 1) for index in range(size or 0))
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise InputError(f"{kind} must be a list of names")
    names = tuple(label(value) for value in values)
    if size is not None and len(names) != size:
        raise InputError(f"{len(names)} {kind} are named, but the matrices have {size}")
    for name, times in Counter(names).items():
        if not name:
            raise InputError(f"one of the {kind} has an empty name")
        if times > 1:
            raise InputError(f'"{name}" is in {kind} {times} times; names must differ')
    return names


def listed(names: str | Sequence[str] | None, *, split: bool = False) -> list[str]:
    """One name or several, as a list. With `split`, commas separate the names in a string."""
    if isinstance(names, str) and not split:
        return [names]
    parts = names.split(",") if isinstance(names, str) else names or ()
    return [name.strip() for name in parts if name]


def renames(spec: Renames) -> dict[str, str]:
    """The new name for each old one, from a mapping or from strings "THEIRS=OURS"."""
    if isinstance(spec, Mapping):
        pairs = [[label(theirs), label(ours)] for theirs, ours in spec.items()]
    else:
        texts = [spec] if isinstance(spec, str) else spec or ()
        pairs = [[*map(label, _EQUALS.split(str(text)))] for text in texts]
    renamed: dict[str, str] = {}
    for pair in pairs:
        if len(pair) != 2 or not all(pair):
            raise InputError(f'--rename: "{"=".join(pair)}" is not THEIRS=OURS, such as beta=b')
        theirs, ours = pair
        if renamed.setdefault(theirs, ours) != ours:
            raise InputError(f'--rename: "{theirs}" cannot be both {renamed[theirs]} and {ours}')
    return renamed


class Finder:
    """Finds the name that a value means: as spelled, else by letter case, number or yes/no."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._exact = {name: index for index, name in enumerate(names)}
        self._loose: dict[object, list[int]] = {}
        answers = [yes_or_no(name) for name in names]
        two_answers = len(names) == 2 and set(answers) == {True, False}
        for index, name in enumerate(names):
            self._loose.setdefault(fold(name), []).append(index)
            if _NUMBER.fullmatch(name):
                self._loose.setdefault(float(name), []).append(index)
            if two_answers:
                self._loose[("answer", answers[index])] = [index]

    def find(self, value: object, *, point_is_decimal: bool = True) -> int | None:
        """The index of the name, or None. Raises if several names fit."""
        text = label(value)
        if text in self._exact:
            return self._exact[text]
        fits = (
            self._loose.get(fold(text))
            or self._loose.get(("answer", yes_or_no(text)))
            or self._loose.get(number(value, point_is_decimal=point_is_decimal))
        )
        if fits and len(fits) > 1:
            choices = " or ".join(f'"{self._names[index]}"' for index in fits)
            raise InputError(f'"{text}" could mean {choices}; spell it exactly')
        return fits[0] if fits else None
