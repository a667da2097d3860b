"""`--rename`: the writer's names for columns and variables, replaced by the caller's."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import TypeVar

from pmbayes.base.errors import InputError, listing
from pmbayes.base.names import fold
from pmbayes.io.draws.request import Request, is_reserved, unique
from pmbayes.io.draws.rows import Rows
from pmbayes.io.draws.trace import Column, Trace

UNNAMED = "x"
_Draws = TypeVar("_Draws", Rows, Trace)


def widened(request: Request, rename: Mapping[str, str]) -> Request:
    """The request that also reads what is to be renamed, even if it has a bookkeeping name."""
    theirs = {*rename, *(Column.parse(name).variable for name in rename)}
    shapes = request.shapes
    if shapes is not None:
        old_names = {name: shapes[ours] for name, ours in rename.items() if ours in shapes}
        shapes = {**shapes, **old_names}
    return replace(
        request,
        shapes=shapes,
        expected=request.expected | set(map(fold, rename)),
        wanted=lambda variable: variable in theirs or request.wanted(variable),
    )


def apply(rows: _Draws, rename: Mapping[str, str]) -> _Draws:
    """Make all renames at once, so that two names may swap. Unnamed columns are x[0], x[1], ..."""
    if not rename:
        return rows
    scalars = {Column.parse(theirs).spelled: theirs for theirs in rename}
    columns, used, origins = [], [], dict[str, str]()
    names_unnamed = any(Column.parse(theirs).variable == UNNAMED for theirs in rename)
    for position, column in enumerate(rows.columns):
        if names_unnamed and not column.variable:
            column = Column(f"{UNNAMED}[{position}]", UNNAMED, (str(position),), dotted=True)
        name = column.spelled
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
    renamed = unique(name for name in used if name in rename)
    return replace(rows, columns=tuple(columns), renamed=renamed)


def bookkeeping(rename: Mapping[str, str]) -> dict[str, str]:
    """The renames that declare a column to be bookkeeping, as weight=weight__ does."""
    return {theirs: ours for theirs, ours in rename.items() if is_reserved(ours)}


def foreign(rename: Mapping[str, str], known: Collection[str]) -> dict[str, str]:
    """The renames for a model's reference. It keeps `known` names, or a swap would undo itself."""
    return {
        theirs: ours
        for theirs, ours in rename.items()
        if theirs not in known and Column.parse(theirs).variable not in known
    }


def for_reference(trace: Trace, rename: Mapping[str, str]) -> dict[str, str]:
    """The renames for a reference with no model: all that give it a new name, and are no swap."""
    present = {name for column in trace.columns for name in (column.variable, column.spelled)}
    new_names = {Column.parse(ours).variable for ours in rename.values()}
    return {
        theirs: ours
        for theirs, ours in rename.items()
        if Column.parse(ours).spelled not in present
        and Column.parse(theirs).variable not in new_names
    }


def check_used(rename: Collection[str], read: Collection[Trace]) -> None:
    """Refuse a name that none of the draws that were `read` has."""
    used = {theirs for trace in read for theirs in trace.renamed}
    if not (unused := [theirs for theirs in rename if theirs not in used]):
        return
    if not read:
        raise InputError(f'--rename: no draws are given in which to rename "{unused[0]}"')
    present = unique(
        name
        for trace in read
        for name in (*(column.header for column in trace.columns), *trace.skipped)
    )
    names = listing(filter(None, present)) or "no names: write x[0], x[1], ..."
    raise InputError(f'--rename: the draws have no "{unused[0]}"; they have {names}')
