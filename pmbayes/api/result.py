"""What all results share: a JSON form, a report, and a record of how to reproduce them."""

import html
import platform
from collections.abc import Callable, Sequence
from functools import partial, wraps
from importlib import import_module, metadata
from pathlib import Path
from typing import Any, ClassVar, ParamSpec, TypeVar

from pmbayes.errors import unknown
from pmbayes.io import files, folders
from pmbayes.records import unpack
from pmbayes.report.layout import Document
from pmbayes.running import Outcome

_LIBRARIES = ("pmbayes", "pymc", "nutpie", "arviz", "numpy", "scipy", "numba")
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result", bound="Result")


class Result(Outcome):
    """A verb's outcome, with its report. `verb` names its modules in `pmbayes.report`."""

    verb: ClassVar[str]

    @classmethod
    def of(cls: type[_Result], job: Callable[_Arguments, Outcome]) -> Callable[_Arguments, _Result]:
        """`job`, made to return this class."""

        @wraps(job)
        def run(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
            return cls(**vars(job(*arguments, **options)))

        run.__module__ = "pmbayes"  # so that pickle finds it
        return run

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints and report.json holds."""
        return files.plain({**unpack(self), "versions": _versions()})

    def to_html(self) -> str:
        """The report, as one page that needs no other file and no network."""
        from pmbayes.report.page import render

        return render(self._document(), self, _versions(), self.figures())

    def figures(self) -> dict[str, Any]:
        """The report's Matplotlib figures by name, to restyle or save for a paper."""
        from pmbayes.report.style import styled

        with styled():
            return import_module(f"pmbayes.report.{self.verb}").figures(self)

    def save(self, folder: files.PathLike, figures: str | Sequence[str] = ()) -> Path:
        """Write report.html, report.json and any data beside them. Returns the report's path.

        `figures` names formats, "pdf" or "svg", in which to write each figure too. The draws and
        figures of the folder's earlier report are removed.
        """
        from pmbayes.report import page

        formats = [one.lower() for one in ([figures] if isinstance(figures, str) else figures)]
        for one in set(formats) - set(page.FORMATS):
            raise unknown("format of figures", one, page.FORMATS)
        drawn = self.figures()
        pictures = {
            f"figure-{name}.{one}": partial(page.save, figure, form=one)
            for name, figure in drawn.items()
            for one in formats
        }
        listed = {"figures": list(pictures)} if pictures else {}
        contents: dict[str, files.Content] = {
            **self._attachments(),
            **pictures,
            "report.json": files.to_json(self.to_dict() | listed),
            "report.html": page.render(self._document(), self, _versions(), drawn),
        }
        stale = [path for path in folders.ours(Path(folder)) if path.name not in contents]
        files.write({Path(folder) / name: content for name, content in contents.items()})
        for path in stale:
            path.unlink(missing_ok=True)
        return Path(folder) / "report.html"

    def __str__(self) -> str:
        from pmbayes.report.terminal import as_text

        return as_text(self._document(), self.warnings)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        style = "width:100%;height:720px;border:0"
        return f'<iframe sandbox style="{style}" srcdoc="{html.escape(self.to_html())}"></iframe>'

    def _document(self) -> Document:
        return import_module(f"pmbayes.report.{self.verb}").document(self)

    def _attachments(self) -> dict[str, files.Content]:
        return {}


def _versions() -> dict[str, str]:
    return {
        "python": platform.python_version(),
        **{name: metadata.version(name) for name in _LIBRARIES},
    }
