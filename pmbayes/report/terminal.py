"""A result as a short table. Users' names are never read as markup or control codes."""

import io
import unicodedata

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from pmbayes.report import layout
from pmbayes.report.layout import Document

_STYLES = {"match": "green", "differs": "red", "inconclusive": "yellow"}


def printable(text: str) -> str:
    """`text` with control characters spelled out, so that it cannot drive a terminal."""
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs") else c for c in text)


def show(console: Console, document: Document, warnings: list[str]) -> None:
    """Print a result."""

    def show_line(text: str, style: str = "") -> None:
        console.print(Text(printable(text), style))

    show_line(document.title, "bold")
    show_line(document.about, "dim")
    if document.brief:
        console.print(_table(document.brief))
    if document.key:
        show_line(document.key, "dim")
    for card in document.cards:
        if card.verdict != "match" or document.explains_match:
            show_line(f"{card.name} ({card.verdict}): {' '.join(card.lines)}")
    for table in document.more_brief:
        console.print(_table(table, tight=True))
    for line in document.lead:
        show_line(line)
    for warning in warnings:
        show_line(f"Warning: {warning}", "yellow")


def _table(cells: layout.Table, *, tight: bool = False) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=tight)
    for position, name in enumerate(cells.header):
        is_words = position < cells.names
        table.add_column(Text(name), justify="left" if is_words else "right", overflow="fold")
    for row in cells.rows:
        table.add_row(*(Text(printable(cell), _STYLES.get(cell, "")) for cell in row))
    return table


def as_text(document: Document, warnings: list[str]) -> str:
    """What `show` prints, without colour."""
    text = io.StringIO()
    show(Console(file=text, width=100, force_jupyter=False, color_system=None), document, warnings)
    return text.getvalue().rstrip()
