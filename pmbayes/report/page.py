"""A result as one HTML file, with its figures inside it."""

import base64
import io
from functools import cache
from typing import Any

import jinja2
from matplotlib.figure import Figure

from pmbayes.report.documents import DOCUMENTS
from pmbayes.report.layout import Data
from pmbayes.report.style import styled


def render(verb: str, data: Data, figures: dict[str, Figure]) -> str:
    """The page for a result's JSON form and figures."""
    images = {name: _image(figure) for name, figure in figures.items()}
    return _template().render(document=DOCUMENTS[verb](data), data=data, images=images)


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pmbayes.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("report.html")


def _image(figure: Figure) -> dict[str, Any]:
    svg = io.BytesIO()
    with styled():
        figure.savefig(svg, format="svg", dpi=170, metadata={"Date": None, "Creator": None})
    address = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
    return {"address": address, "width": round(100 * figure.get_figwidth())}
