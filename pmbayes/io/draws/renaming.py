"""`--rename`: the writer's names for columns and variables, replaced by the caller's."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from pmbayes.errors import InputError, listing
from pmbayes.io.draws.request import Request
from pmbayes.io.draws.rows import Rows
from pmbayes.io.draws.stored import Column, Stored
from pmbayes.names import fold


def widened(request: Request, rename: Mapping[str, str]) -> Request:
    """The request that also reads what is to be renamed, even if it has a bookkeeping name."""
    theirs = {*rename, *(Column.parse(name).variable for name in rename)}
    return replace(
        request,
        expected=request.expected | set(map(fold, rename)),
        wanted=lambda variable: variable in theirs or request.wanted(variable),
    )


def apply(rows: Rows, rename: Mapping[str, str]) -> Rows:
    """All renames at once, so that two names may swap. Unnamed columns are x[0], x[1], ..."""
    scalars = {Column.parse(theirs).spelled: theirs for theirs in rename}
    columns, used, origins = [], [], dict[str, str]()
    for place, column in enumerate(rows.columns):
        name = column.spelled if column.variable else f"x[{place}]"
        if (theirs := scalars.get(name)) is not None:
            column = Column.parse(rename[theirs])
        elif (theirs := column.variable) in rename:
            ours = rename[theirs]
            column = replace(column, header=ours + column.header[len(theirs) :], variable=ours)
        used.append(theirs)
        if column.variable and origins.setdefault(column.spelled, name) != name:
            raise InputError(
                f'{rows.name}: after --rename, both "{origins[column.spelled]}" and "{name}" '
                f'would be "{column.spelled}"; give one of them another name'
            )
        columns.append(column)
    return replace(rows, columns=columns, renamed=[name for name in used if name in rename])


def check_used(rename: Mapping[str, str], read: Collection[Stored]) -> None:
    """Refuse a name that none of the draws that were `read` has."""
    for theirs in rename:
        if not any(theirs in stored.renamed for stored in read):
            held = (
                name
                for stored in read
                for name in (*(column.header for column in stored.columns), *stored.skipped)
            )
            names = listing(filter(None, dict.fromkeys(held))) or "no names: write x[0], x[1], ..."
            raise InputError(f'--rename: the draws have no "{theirs}"; they have {names}')
