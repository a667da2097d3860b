"""What all results share: a JSON form, a report, and a record of how to reproduce them."""

import html
import platform
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from pmbayes.errors import InputError
from pmbayes.games.decision import Decision
from pmbayes.io import files
from pmbayes.samplers.registry import name_of
from pmbayes.targets import AnyPosterior
from pmbayes.targets.posterior import digest

# Called with what is being done, and if it can be counted, how much is done of how much.
Progress = Callable[[str, int, int], None]

_LIBRARIES = ("pmbayes", "pymc", "nutpie", "arviz", "numpy", "scipy", "numba")


def silent(task: str, done: int, total: int) -> None:
    """Show no progress."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result:
    """The base of every result.

    Attributes
    ----------
    seed : int or None
        The seed that was given, or else the one that was picked.
    command : str
        The command line that made it, if one did.
    """

    verb: ClassVar[str]
    seed: int | None = None
    command: str = ""
    warnings: list[str] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints and report.json holds."""
        versions = {name: metadata.version(name) for name in _LIBRARIES}
        return files.plain(
            {
                **self._content(),
                "warnings": self.warnings,
                "seed": self.seed,
                "command": self.command,
                "versions": {"python": platform.python_version(), **versions},
            }
        )

    def to_html(self) -> str:
        """The report, as one page that needs no other file and no network."""
        from pmbayes.report.page import render

        return render(self.verb, self.to_dict(), self.figures())

    def figures(self) -> dict[str, Any]:
        """The report's Matplotlib figures by name, to restyle or save for a paper."""
        from pmbayes.report.style import styled

        with styled():
            return self._figures()

    def save(self, folder: files.PathLike) -> Path:
        """Write report.html, report.json and any data beside them. Returns the report's path."""
        contents: dict[str, files.Content] = {
            **self._attachments(),
            "report.json": files.to_json(self.to_dict()),
            "report.html": self.to_html(),
        }
        files.write({Path(folder) / name: content for name, content in contents.items()})
        return Path(folder) / "report.html"

    def __str__(self) -> str:
        from pmbayes.report.terminal import as_text

        return as_text(self.verb, self.to_dict())

    __repr__ = __str__

    def _repr_html_(self) -> str:
        style = "width:100%;height:720px;border:0"
        return f'<iframe sandbox style="{style}" srcdoc="{html.escape(self.to_html())}"></iframe>'

    def _content(self) -> dict[str, Any]:
        raise NotImplementedError

    def _figures(self) -> dict[str, Any]:
        raise NotImplementedError

    def _attachments(self) -> dict[str, files.Content]:
        return {}


def about_game(game: Decision) -> dict[str, Any]:
    """The keys that say which game a result is about."""
    return {
        "game": game.name,
        "source": game.source,
        "actions": game.actions,
        "outcomes": game.outcomes,
    }


def about_posterior(posterior: AnyPosterior) -> dict[str, Any]:
    """The keys that say which posterior a result is about."""
    extra = {"prior": str(posterior.prior), "observations": posterior.observations}
    return {**about_game(posterior.game), **extra}


def stream(seed: int, name: str) -> np.random.Generator:
    """A generator for one named part of a run, so that adding a part changes no other."""
    return np.random.default_rng([seed, int(digest(name), 16)])


def by_name(specs: Any, kind: str) -> dict[str, Any]:
    """One spec, a list of them, or a mapping from names to them, as a mapping."""
    if hasattr(specs, "items"):
        pairs = [(str(name), spec) for name, spec in specs.items()]
    else:
        listed = specs if isinstance(specs, Iterable) and not isinstance(specs, str) else [specs]
        pairs = [(name_of(spec), spec) for spec in listed]
    names = [name for name, _ in pairs]
    for name in names:
        if not name.strip():
            raise InputError(f"a {kind} has an empty name")
        if names.count(name) > 1:
            raise InputError(f'{kind} "{name}" is given twice; each needs a name of its own')
    return dict(pairs)


def require(value: object, kind: Any, verb: str, what: str) -> None:
    """Refuse a first argument of the wrong kind."""
    if not isinstance(value, kind):
        raise InputError(f"{verb} takes {what}, not a {type(value).__name__}")
