"""The parts of a report, which the page and the terminal both render."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

Data = dict[str, Any]  # a result's `to_dict()`
NOTHING = "–"


@dataclass(frozen=True)
class Table:
    """Rows of text. The first `names` columns are words, and the rest numbers."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    names: int = 1


@dataclass(frozen=True)
class Card:
    """A verdict, at the top of a page."""

    name: str
    verdict: str
    lines: Sequence[str]


@dataclass(frozen=True)
class Section:
    """A heading and a caption, with the figure of that name and a table, where there are any."""

    title: str
    caption: str
    figure: str = ""
    table: Table | None = None


@dataclass(frozen=True)
class Document:
    """A report. The terminal shows `title`, `about`, `brief`, the cards' lines and `lead`."""

    title: str
    about: str
    lead: Sequence[str] = ()
    cards: Sequence[Card] = ()
    brief: Table | None = None
    sections: Sequence[Section] = field(default_factory=list)


def number(value: float | None, form: str = ".3g") -> str:
    """`value` in the format `form`; a dash if it is not known."""
    if value is None:
        return NOTHING
    return format(value, ",.0f" if form.endswith("g") and 1000 <= abs(value) < 1e15 else form)


def with_error(value: float | None, error: float | None, form: str = ",.1f") -> str:
    """A value and its standard error."""
    return number(value, form) + ("" if error is None else f" ± {number(error, form.lstrip('+'))}")


def about(data: Data, *more: str) -> str:
    """One line on the game, and the log and prior if there are any."""
    parts = [f"{len(data['actions'])} actions, {len(data['outcomes'])} outcomes"]
    if "observations" in data:
        parts.append(f"{data['observations']:,} observations")
    if "prior" in data:
        parts.append(f"prior {data['prior']}")
    return " · ".join([*parts, *more])
