"""PyMC's names for variables on the scale that its samplers work on, such as sigma_log__."""

from dataclasses import replace

from pmbayes.io.draws.request import TRANSFORMED, Request
from pmbayes.io.draws.rows import Rows
from pmbayes.names import fold


def without_copies(rows: Rows, request: Request) -> Rows:
    """Without those that the draws also hold on their own scale. The others are variables."""
    names = {*rows.skipped, *(column.variable for column in rows.columns)}
    copies = {
        name
        for name in names
        if (match := TRANSFORMED.fullmatch(name)) and match[1] in names
        if fold(name) not in request.expected
    }
    if not copies:
        return rows
    kept = [place for place, column in enumerate(rows.columns) if column.variable not in copies]
    return replace(
        rows,
        columns=[rows.columns[place] for place in kept],
        values=rows.values[:, kept],
        skipped=[name for name in rows.skipped if name not in copies],
    )
