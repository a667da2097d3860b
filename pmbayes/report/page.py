"""A result as one HTML file, with its figures inside it."""

import base64
import io
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

from pmbayes.io.files import FORMAT_VERSION
from pmbayes.io.folders import MAKER
from pmbayes.report.layout import Document
from pmbayes.report.style import styled

FORMATS = ("pdf", "svg")
_DPI = 140  # of dots and traces in the page, which shows 100 to the inch
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("pmbayes.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render(document: Document, result: object, figures: dict[str, Figure]) -> str:
    """The page for a result, of which the template reads the warnings and how to reproduce it."""
    images = {name: _image(figure) for name, figure in figures.items()}
    return _TEMPLATES.get_template("report.html").render(
        document=document, result=result, format_version=FORMAT_VERSION, images=images
    )


def save(figure: Figure, path: Path, form: str) -> None:
    """Write one figure as a file of its own, with no date in it."""
    date = "CreationDate" if form == "pdf" else "Date"
    with styled():
        figure.savefig(path, format=form, dpi=300, metadata={date: None, "Creator": MAKER})


def _image(figure: Figure) -> dict[str, object]:
    svg = io.BytesIO()
    with styled():
        figure.savefig(svg, format="svg", dpi=_DPI, metadata={"Date": None, "Creator": None})
    address = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
    return {"address": address, "width": round(100 * figure.get_figwidth())}
