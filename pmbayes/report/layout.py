"""The parts of a report, which the page and the terminal both render."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

NOTHING = "–"
TRACES = (
    "Thinned traces, and each chain's share of the ranks. Chains that agree give level lines at 1."
)


@dataclass(frozen=True)
class Table:
    """Rows of text. The first `names` columns are words, and the rest numbers."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    names: int = 1

    @classmethod
    def of(cls, columns: Mapping[str, Iterable[str]], names: int = 1) -> "Table":
        """A table from the header and the cells of each column."""
        return cls([*columns], [*map(list, zip(*columns.values(), strict=True))], names)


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
    """A report. The terminal shows `title`, `about`, `brief` and its `key`, the cards and `lead`.

    Any tables in `more_brief` come before the `lead`. It leaves out the card of a match, unless
    the report `explains_match`.
    """

    title: str
    about: str
    lead: Sequence[str] = ()
    cards: Sequence[Card] = ()
    brief: Table | None = None
    sections: Sequence[Section] = ()
    explains_match: bool = False
    key: str = ""
    more_brief: Sequence[Table] = ()


def number(value: float | None, form: str = ".3g") -> str:
    """`value` in the format `form`; a dash if it is not known."""
    if value is None or not math.isfinite(value):
        return NOTHING
    return format(value, ",.0f" if form.endswith("g") and 1000 <= abs(value) < 1e15 else form)


def with_error(value: float | None, error: float | None, form: str = ",.1f") -> str:
    """A value and its standard error."""
    if error is None or math.isnan(error):
        return number(value, form)
    return f"{number(value, form)} ± {number(error, form.lstrip('+'))}"


def span(low: float, high: float, form: str = ".3g") -> str:
    """An interval, which may have no upper end."""
    if high == math.inf:
        return f"{number(low, form)} or more" if low < math.inf else "no bound"
    return f"{number(low, form)} to {number(high, form)}"


def beside(value: float | None, if_correct: float | None, form: str = ".3f") -> str:
    """A distance, and in brackets what a correct sampler would give."""
    return NOTHING if value is None else f"{number(value, form)} ({number(if_correct, form)})"


def sentences(*phrases: str) -> list[str]:
    """Each phrase with a capital and a full stop."""
    return [f"{phrase[0].upper()}{phrase[1:]}." for phrase in phrases]
