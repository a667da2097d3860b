"""A table as a LaTeX tabular that needs no package. Users' names stay text."""

from collections.abc import Sequence

from pmbayes.io.files import FORMAT_VERSION
from pmbayes.report.layout import Table
from pmbayes.report.terminal import printable

_ESCAPES = str.maketrans(
    {
        **{sign: "\\" + sign for sign in "&%$#_{}"},
        **{sign: f"{{{sign}}}" for sign in "[]*"},  # after a row's end they would be its options
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "–": "--",
    }
)


def tabular(table: Table, caption: str, bold: str = "") -> str:
    """The caption stands in a comment. A number that ends in the mark `bold` is set so instead."""

    def line(row: Sequence[str], names: int) -> str:
        cells = [printable(text).translate(_ESCAPES) for text in row]
        for k in range(names, len(row)):
            if bold and row[k].endswith(bold):
                cells[k] = rf"\textbf{{{cells[k].removesuffix(bold)}}}"
        return " & ".join(cells) + r" \\"

    width, comment = len(table.header), caption.replace("±", "+/-")
    lines = [
        f"% pmbayes format version {FORMAT_VERSION}. {comment}",
        rf"\begin{{tabular}}{{{'l' * width}}}",
        *(r"\hline", line(table.header, width), r"\hline"),
        *(line(row, table.names) for row in table.rows),
        *(r"\hline", r"\end{tabular}"),
    ]
    return "\n".join(lines) + "\n"
