"""Whether a column with a name such as `draw` or `weight` is bookkeeping, or a variable.

The name only raises the question. The column's values or the other side answer it, and where
neither does, the draws are refused.
"""

import re
from collections.abc import Collection
from dataclasses import replace
from enum import Enum

import numpy as np

from pmbayes.base.arrays import Floats, Ints
from pmbayes.base.names import fold
from pmbayes.io.draws.request import Request, Unsettled, is_marked, role
from pmbayes.io.draws.rows import COUNTERS, Candidate, Mark, Rows, by_label
from pmbayes.io.draws.trace import Column

_MOSTLY = 0.9  # of a counter's steps; the rest may be restarts and gaps
_ROUNDING = 1e-3  # in a sum of weights that were written as text
# A measurement that is called "weight" stays over this share of its mean. Weights seldom do.
_LEAST_MEASUREMENT = 0.25
_LIVE_POINTS = re.compile(r"log_?l_birth|nlive")  # only a nested sampler records these
_RUNNING_TOTALS = re.compile(r"log_?(vol|z)")  # it records these too, but so may a model
_WEIGHTS = ("weight", "log_weight")
_MEANINGS = {
    "chain": "says which chain a draw is from",
    "warmup": "marks the warm-up",
    "weight": "holds importance weights",
    "log_weight": "holds log importance weights",
}
# Each is judged within the chains and after the warm-up that those before it have marked.
_ORDER = ("chain", "warmup", "draw", "iteration", "diverging", "log_weight", "weight")


class _Reading(Enum):
    BOOKKEEPING = "bookkeeping"
    VARIABLE = "variable"
    EITHER = "either"


def settled(rows: Rows, request: Request, renamed: Collection[str]) -> Rows:
    """`rows` with each candidate among its marks or its columns.

    A column that was `renamed` to a name such as `weight__` is bookkeeping.
    """
    found = replace(rows, marks=dict(rows.marks), candidates=[])
    said = [x.header for x in rows.columns if x.header in renamed and is_marked(x.header)]
    for place, column in enumerate(rows.columns if said else ()):
        if column.header in said and (kind := role(column.header)) not in (None, "other"):
            found.marks[str(kind)] = Mark(column.header, rows.values[:, place])
    variables = []
    for candidate in sorted(rows.candidates, key=lambda one: _ORDER.index(one.role)):
        reading = _reading(candidate, found, rows.candidates, request)
        if reading is _Reading.EITHER:
            raise _question(candidate, request)
        if reading is _Reading.VARIABLE:
            variables.append(candidate)
        else:
            found.marks.setdefault(candidate.role, Mark(candidate.header, candidate.values))
    wanted = [one for one in rows.candidates if one in variables and request.wants(one.header)]
    found.skipped = [*rows.skipped, *(one.header for one in variables if one not in wanted)]
    if wanted:
        columns = list(rows.columns)
        for one in reversed(wanted):
            columns.insert(one.place, Column.parse(one.header))
        added = np.column_stack([one.values for one in wanted])
        found.columns = columns
        found.values = np.insert(rows.values, [one.place for one in wanted], added, axis=1)
    return found.without(said)


def _question(candidate: Candidate, request: Request) -> Unsettled:
    name = candidate.header
    return Unsettled(
        f'{request.name}: is "{name}" a variable, or a column that {_MEANINGS[candidate.role]}? '
        f"Its values do not tell. For a variable, give --rename '{name}={name}'; otherwise, "
        f"--rename '{name}={candidate.role}__'",
        [name],
    )


def _reading(
    candidate: Candidate, rows: Rows, others: list[Candidate], request: Request
) -> _Reading:
    kind, values = candidate.role, candidate.values
    known = values[~np.isnan(values)]  # padding is refused later, as such
    if kind in _WEIGHTS:
        return _as_weights(candidate, rows, request)
    if not np.isfinite(known).all() or (known % 1).any():
        return _Reading.VARIABLE
    if kind in COUNTERS:
        return _Reading.BOOKKEEPING if _counts(values, _chains(rows)) else _Reading.VARIABLE
    counters = [one.values for one in others if one.role in COUNTERS]
    counters += [rows.marks[key].values for key in COUNTERS if key in rows.marks]
    if kind == "chain":
        if kind in rows.marks:  # it may only repeat what is known
            constant = all(np.ptp(values[chain]) == 0 for chain in _chains(rows))
            return _Reading.BOOKKEEPING if constant else _Reading.VARIABLE
        return _Reading.BOOKKEEPING if _parts_rows(values, counters) else _Reading.EITHER
    if not np.isin(known, (0, 1)).all():
        return _Reading.VARIABLE
    if kind == "diverging" or all(_leads(values, chain, counters) for chain in _chains(rows)):
        return _Reading.BOOKKEEPING
    return _Reading.EITHER


def _chains(rows: Rows) -> list[Ints]:
    """The rows of each chain, without any warm-up, as far as the marks so far tell."""
    kept = np.arange(len(rows.values))
    if "warmup" in rows.marks:
        kept = np.flatnonzero(rows.marks["warmup"].values != 1)
    return by_label(kept, rows.marks["chain"].values) if "chain" in rows.marks else [kept]


def _counts(values: Floats, chains: list[Ints]) -> bool:
    """Whether whole numbers count draws: they rise, or fill an even grid equally often."""
    parts = [values[chain][~np.isnan(values[chain])] for chain in chains]
    steps = np.concatenate([np.diff(part) for part in parts])
    if not len(steps) or (steps > 0).mean() >= _MOSTLY:
        return True
    if all(len(np.unique(part)) == len(part) for part in parts):
        gaps = np.diff(np.unique(np.concatenate(parts)))
        return bool((gaps == np.median(gaps)).mean() >= _MOSTLY)
    times = np.unique(np.concatenate(parts), return_counts=True)[1]
    return bool(np.ptp(times) == 0 and len(times) > times[0])


def _parts_rows(labels: Floats, counters: list[Floats]) -> bool:
    """Whether whole numbers name chains: in blocks, equally often, or each with its own count."""
    times = np.unique(labels, return_counts=True)[1]
    if np.count_nonzero(np.diff(labels)) == len(times) - 1 or np.ptp(times) == 0:
        return True
    pairs = (np.column_stack([labels, x]) for x in counters if not (x % 1).any())
    return any(len(np.unique(pair, axis=0)) == len(labels) for pair in pairs)


def _leads(flags: Floats, chain: Ints, counters: list[Floats]) -> bool:
    """Whether a chain's ones all come before its zeros, by their rows or by some counter."""
    ones, zeros = chain[flags[chain] == 1], chain[flags[chain] == 0]
    if not len(ones) or not len(zeros) or ones.max() < zeros.min():
        return True
    return any(counter[ones].max() < counter[zeros].min() for counter in counters)


def _as_weights(candidate: Candidate, rows: Rows, request: Request) -> _Reading:
    """Weights are normalised, or a nested sampler's, or uneven and unknown to the other side."""
    if any(is_marked(rows.marks[key].header) for key in _WEIGHTS if key in rows.marks):
        return _Reading.VARIABLE  # the weights are in a column whose name leaves no doubt
    with np.errstate(all="ignore"):
        values, is_log = candidate.values, candidate.role == "log_weight"
        weights = np.exp(values) if is_log else values
        relative = np.exp(values - values.max()) if is_log else values
        whole = np.arange(len(values))
        if not (relative >= 0).all():  # if the other side lacks it, it is refused as faulty weights
            return _Reading.VARIABLE if request.shapes is None else _Reading.BOOKKEEPING
        if any(all(_is_normalised(weights[x]) for x in by) for by in ([whole], _chains(rows))):
            return _Reading.BOOKKEEPING
        is_level = 0 < _LEAST_MEASUREMENT * relative.mean() < relative.min() < relative.max()
    if _is_nested_run(rows, request):
        return _Reading.BOOKKEEPING
    return _Reading.EITHER if request.shapes is None or is_level else _Reading.BOOKKEEPING


def _is_nested_run(rows: Rows, request: Request) -> bool:
    """Whether a nested sampler wrote the rows. Its volume only falls, and its evidence rises."""
    if request.shapes is not None and any(_RUNNING_TOTALS.fullmatch(fold(x)) for x in rows.skipped):
        return True  # the other side has no such variable
    for column, values in zip(rows.columns, rows.values.T, strict=True):
        if _RUNNING_TOTALS.fullmatch(fold(column.header)):
            runs = [values[chain] for chain in _chains(rows)]
            if all((x[1:] >= x[:-1]).all() or (x[1:] <= x[:-1]).all() for x in runs):
                return True
    names = [*(column.header for column in rows.columns), *rows.skipped]
    return any(_LIVE_POINTS.fullmatch(fold(name)) for name in names)


def _is_normalised(weights: Floats) -> bool:
    """To a sum, a mean or a largest value of 1. A variable's mean may be near 1 by chance."""
    if np.isin(weights, (0, 1)).all():  # an indicator, unless all are 1
        return bool(weights.all())
    has_sum, has_mean = abs(weights.sum() - 1) < _ROUNDING, abs(weights.mean() - 1) < _ROUNDING**2
    is_rounded = np.array_equal(weights, weights.round(3))  # so its largest may be 1 by chance
    has_top = weights.max() == 1 and (weights == 1).sum() == 1 and not is_rounded
    return bool(has_sum or has_mean or has_top)
