"""Matches stored columns to a target's scalars. All of a variable's columns decide together."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from pmbayes.base.errors import InputError, listing
from pmbayes.base.names import Finder
from pmbayes.base.variables import Variable, free, names, numbered, width
from pmbayes.io.draws.trace import Column, Trace


@dataclass(frozen=True)
class Matched:
    """The variables that were found, and the stored column of each of their scalars.

    Attributes
    ----------
    other : as `columns`, but with indices read the other way, if they may be labels or positions
    extra : the stored variables that are not among those looked for
    """

    variables: tuple[Variable, ...]
    columns: list[int]
    other: list[int]
    extra: list[str]
    notes: tuple[str, ...] = ()


def match(trace: Trace, variables: Sequence[Variable]) -> Matched:
    """Find `variables` by name, or by order if the columns have no names at all."""
    if trace.columns and _is_unnamed(trace):
        return _in_order(trace, variables)
    groups = _grouped(trace.columns)
    scalars = {name: k for k, x in enumerate(trace.columns) for name in (x.header, x.spelled)}
    found, positions, other = [], [], []
    for variable in variables:
        if not variable.shape and variable.name in scalars:
            first = second = [scalars[variable.name]]
        elif variable.name in groups:
            first, second = _locate(variable, groups[variable.name], trace)
        else:
            continue
        found.append(variable)
        positions += first
        other += second
    if not found:
        raise InputError(
            f"{trace.name}: no variable in common with the reference. It has "
            f"{listing([*groups, *trace.skipped])}, and the reference has "
            f"{listing(x.name for x in variables)}. Pair names with --rename THEIRS=OURS"
        )
    used = set(positions)
    extra = [name for name, group in groups.items() if not used.issuperset(group)]
    return Matched(tuple(found), positions, other, [*extra, *trace.skipped])


def variables_in(trace: Trace) -> tuple[Variable, ...]:
    """The variables that the columns make up. Those that fill no grid stand as scalars."""
    if _is_unnamed(trace):
        return (Variable("x", (numbered(len(trace.columns)),)),)
    found = []
    for name, group in _grouped(trace.columns).items():
        members = [trace.columns[k] for k in group]
        indices = [column.index for column in members]
        axes = _axes(indices)
        if len(set(map(len, indices))) == 1 and math.prod(map(len, axes)) == len(members):
            dims = members[0].dims
            labels = [sorted(x, key=int) if _as_positions(x) and not dims else x for x in axes]
            found.append(Variable(name, tuple(map(tuple, labels)), dims))
        else:
            found += [Variable(x.spelled) for x in members]
    if len({x.name for x in found}) < len(found):
        raise InputError(f"{trace.name}: two columns have the same name")
    return tuple(found)


def _is_unnamed(trace: Trace) -> bool:
    return not any(column.header or column.variable for column in trace.columns)


def _axes(indices: Sequence[tuple[str, ...]]) -> list[list[str]]:
    """Each axis's distinct tokens, in the order in which they first appear."""
    return [list(dict.fromkeys(axis)) for axis in zip(*indices, strict=False)]


def _grouped(columns: Sequence[Column]) -> dict[str, list[int]]:
    groups = defaultdict(list)
    for k, column in enumerate(columns):
        groups[column.variable].append(k)
    return groups


def by_order(trace: Trace, variables: Sequence[Variable]) -> tuple[str]:
    """The warning for columns that were matched by their order alone."""
    return (
        f"{trace.name}: its columns are matched by position, not by name, to "
        f"{listing(names(variables))}. If that order is wrong, name them, or use --rename.",
    )


def _in_order(trace: Trace, variables: Sequence[Variable]) -> Matched:
    count = len(trace.columns)
    for chosen in (variables, free(variables)):
        if width(chosen) == count:
            notes = by_order(trace, chosen) if count > 1 else ()
            return Matched(tuple(chosen), [*range(count)], [*range(count)], [], notes)
    raise InputError(
        f"{trace.name}: {count:,} unnamed columns, but {listing(x.name for x in chosen)} "
        f"need {width(chosen):,}. Name the columns, or give the axes in the order "
        "(chain, draw, variable)"
    )


def _locate(variable: Variable, positions: list[int], trace: Trace) -> tuple[list[int], list[int]]:
    """The stored column of each scalar of `variable`, under both ways to read its indices."""
    group = [trace.columns[k] for k in positions]
    first, source = group[0], trace.name
    if variable.size == len(group) == 1:
        return positions, positions
    indices = [column.index for column in group]
    if len(variable.shape) == 1:  # a label may hold a comma
        indices = [
            (x.header.partition("[")[2][:-1],)
            if len(x.index) > 1 and not x.dims and not _as_positions(variable.labels[0])
            else x.index
            for x in group
        ]
    elif set(first.dims) == set(variable.dims) and len(set(first.dims)) == len(variable.shape):
        order = [first.dims.index(dim) for dim in variable.dims]
        indices = [tuple(index[axis] for axis in order) for index in indices]
    axes = _axes(indices)
    shape = tuple(map(len, axes))
    if shape != variable.shape or not len(set(indices)) == len(indices) == variable.size:
        seen = listing(column.header for column in group)
        raise InputError(
            f"{source}: {variable.name} has {len(group):,} columns in the shape {shape}, but in "
            f"the reference it has {variable.size:,} in the shape {variable.shape}. Found: {seen}"
        )
    lookups = [_axis(*pair, first, source) for pair in zip(axes, variable.labels, strict=True)]

    def sorted_by_index(way: int) -> list[int]:
        at = [[x[way][token] for x, token in zip(lookups, index, strict=True)] for index in indices]
        return [position for _, position in sorted(zip(at, positions, strict=True))]

    return sorted_by_index(0), sorted_by_index(1)


def _axis(
    tokens: list[str], labels: tuple[str, ...], column: Column, source: str
) -> list[dict[str, int]]:
    """Each token's position on an axis: under the likelier way to read them, and the other."""
    by_position, in_order = _as_positions(tokens), {token: k for k, token in enumerate(tokens)}
    labels_count_up = _as_positions(labels) == {label: k for k, label in enumerate(labels)}
    if by_position and column.dims and by_position != in_order and labels_count_up:
        return [by_position, in_order]  # the reference may be a bare array in the same order
    if by_position and (column.dotted or set(tokens) != set(labels)):
        return [by_position] * 2
    finder = Finder(labels)
    by_label = {token: k for token in tokens if (k := finder.find(token)) is not None}
    if len(set(by_label.values())) == len(labels):
        if column.dims and by_position == in_order:  # as xarray's default coordinates are
            return [by_position, by_label]
        return [by_label, by_label if column.dims else by_position or by_label]
    unrelated = column.dims and not by_label and all(map(str.isdecimal, tokens))
    if _as_positions(labels) or unrelated:
        return [in_order] * 2
    raise InputError(
        f"{source}: the labels of {column.variable} ({listing(tokens)}) are not the reference's "
        f"({listing(labels)}), nor indices from 0 or 1"
    )


def _as_positions(tokens: Sequence[str]) -> dict[str, int]:
    """Each token's position, if together they count from 0 or from 1; otherwise nothing."""
    if not all(map(str.isdecimal, tokens)):
        return {}
    numbers = [int(token) for token in tokens]
    start = min(numbers)
    whole = start <= 1 and sorted(numbers) == [*range(start, start + len(numbers))]
    return {token: n - start for token, n in zip(tokens, numbers, strict=True)} if whole else {}
