"""What all results share: a JSON form, a report, and a record of how to reproduce them."""

import html
import platform
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self

from pmbayes.base.errors import unknown
from pmbayes.base.inputs import PathLike
from pmbayes.base.names import listed
from pmbayes.base.records import Hidden, Merged, Omitted, Record, unpack
from pmbayes.io import files, folders, paths
from pmbayes.report.layout import Document

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LIBRARIES = ("pmbayes", "pymc", "nutpie", "arviz", "numpy", "scipy", "numba")


@dataclass(frozen=True)
class About(Record):
    """The first keys of every result's JSON. `game` holds the name of a model too."""

    game: str
    source: str = ""
    actions: tuple[str, ...] = ()
    outcomes: tuple[str, ...] = ()
    prior: Omitted[str | None] = None
    observations: Omitted[int | None] = None

    def line(self, *more: str) -> str:
        """The line under a report's title."""
        parts = []
        if self.actions:
            parts.append(f"{len(self.actions)} actions, {len(self.outcomes)} outcomes")
        parts += self._data()
        if self.prior is not None:
            parts.append(f"prior {self.prior}")
        return " · ".join([*parts, *more])

    def _data(self) -> list[str]:
        return [] if self.observations is None else [f"{self.observations:,} observations"]


class Report(Protocol):
    """A module with the words and the figures of one kind of result."""

    def document(self, result: Any, /) -> Document:
        """What the page and the terminal say."""

    def figures(self, result: Any, /) -> "dict[str, Figure]":
        """The figures that the document's sections name."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result(Record):
    """The base of what every command's function returns. Each of its JSON keys is an attribute too.

    Attributes
    ----------
    seed : int or None
        The seed that was given, or else the one that was picked.
    command : str
        The command line that made it, if one did.
    call : str
        The call in Python that made it. A model or an array stands there by its parameter's name.
    inputs : set of Path
        The files that the call read, which `save` never replaces.
    """

    about: Merged[About]
    warnings: list[str] = field(default_factory=list)
    seed: int | None = None
    command: str = ""
    call: Hidden[str] = ""
    inputs: Hidden[frozenset[Path]] = frozenset()
    format_version: ClassVar[int] = files.FORMAT_VERSION

    @property
    def versions(self) -> dict[str, str]:
        """The versions of Python, pmbayes and its libraries."""
        libraries = {name: metadata.version(name) for name in _LIBRARIES}
        return {"python": platform.python_version(), **libraries}

    @property
    def exit_status(self) -> int:
        """What the command exits with."""
        return 0

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints and report.json holds. Absolute paths are shortened."""
        content = {"format_version": self.format_version, **unpack(self._shareable())}
        return paths.without_absolute(files.plain(content | {"versions": self.versions}))

    def to_html(self) -> str:
        """The report, as one page that needs no other file and no network."""
        return self._page(self.figures())

    def figures(self) -> "dict[str, Figure]":
        """The report's Matplotlib figures by name, to restyle or save for a paper."""
        from pmbayes.report.style import styled

        with styled():
            return self._report().figures(self._shareable())

    def save(self, folder: PathLike, figures: str | Sequence[str] = ()) -> Path:
        """Write report.html, report.json and any data beside them. Returns the report's path.

        `figures` names formats, "pdf" or "svg", in which to write each figure too. The draws and
        figures of the folder's earlier report are removed. If that would cost a file that this
        result was made from, or one that pmbayes did not write, it raises `InputError` instead.
        """
        # These come first, so that a second process can make them meanwhile.
        attachments = self._shareable()._attachments()
        from pmbayes.report import page

        formats = [form.lower() for form in listed(figures)]
        if wrong := [form for form in formats if form not in page.FORMATS]:
            raise unknown("format of figures", wrong[0], page.FORMATS)
        drawn = self.figures()
        pictures = {
            f"figure-{name}.{form}": partial(page.save, figure, form=form)
            for name, figure in drawn.items()
            for form in formats
        }
        figure_files = {"figures": list(pictures)} if pictures else {}
        record = files.to_json(self.to_dict() | figure_files)
        contents: dict[str, files.Content] = {**attachments, **pictures, folders.RECORD: record}
        folders.write(Path(folder), self._page(drawn), contents, self.inputs)
        return Path(folder) / folders.PAGE

    def __str__(self) -> str:
        from pmbayes.report.terminal import as_text

        return as_text(self._document(), self.warnings)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        style = "width:100%;height:720px;border:0"
        return f'<iframe sandbox style="{style}" srcdoc="{html.escape(self.to_html())}"></iframe>'

    def _shareable(self) -> Self:
        """A copy without absolute paths, from which everything that may be sent on is made."""
        result, words = paths.without_absolute((self, shlex.split(self.command)))
        return replace(result, command=shlex.join(words))

    def _page(self, figures: "dict[str, Figure]") -> str:
        from pmbayes.report.page import render

        result = self._shareable()
        return render(paths.without_absolute(result._document()), result, figures)

    def _report(self) -> Report:
        """The report's module. A subclass imports it only here, as it loads Matplotlib."""
        raise NotImplementedError

    def _document(self) -> Document:
        return self._report().document(self)

    def _attachments(self) -> dict[str, files.Content]:
        return {}
