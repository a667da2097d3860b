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
from pmbayes.io.draws.request import TRANSFORMED, AmbiguousDraws, Request, is_reserved, role, unique
from pmbayes.io.draws.rows import COUNTERS, Candidate, MetaColumn, Rows, by_label
from pmbayes.io.draws.trace import Column

_MOSTLY = 0.9  # of a counter's steps; the rest may be restarts and gaps
_ROUNDING = 1e-3  # in a sum of weights that were written as text
# A measurement that is called "weight" stays over this share of its mean. Weights seldom do.
_LEAST_MEASUREMENT = 0.25
_LIVE_POINTS = re.compile(r"log_?l_birth|nlive")  # only a nested sampler records these
_RUNNING_TOTALS = re.compile(r"log_?(vol|z)")  # it records these too, but so may a model
# All that it records beside its weights, under dynesty's names and its relatives'.
_NESTED = re.compile(
    r"log_?(l|l_birth|like|likelihood|vol|z|zerr|zvar)|ncall|nlive|samples_(id|it|n)"
)
_WEIGHTS = ("weight", "log_weight")
_PURPOSES = {
    "chain": "says which chain a draw is from",
    "warmup": "marks the warm-up",
    "weight": "holds importance weights",
    "log_weight": "holds log importance weights",
}
# The order of deciding. Each column is examined in the chains and draws that earlier ones define.
_ORDER = ("chain", "warmup", "draw", "iteration", "diverging", "log_weight", "weight")


class _Meaning(Enum):
    BOOKKEEPING = "bookkeeping"
    VARIABLE = "variable"
    EITHER = "either"


def separate(rows: Rows, request: Request, renamed: Collection[str]) -> Rows:
    """`rows` with each of its candidates moved to its metadata or to its variables.

    A column that was `renamed` to a name such as `weight__` is bookkeeping.
    """
    found = replace(rows, meta=dict(rows.meta), candidates=[])
    declared = [x.header for x in rows.columns if x.header in renamed and is_reserved(x.header)]
    for position, column in enumerate(rows.columns):
        if column.header in declared and (kind := role(column.header)) != "other":
            found.meta[str(kind)] = MetaColumn(column.header, rows.values[:, position])
    variables = []
    for candidate in sorted(rows.candidates, key=lambda x: _ORDER.index(x.role)):
        meaning = _meaning(candidate, found, rows.candidates, request)
        if meaning is _Meaning.EITHER:
            raise _question(candidate, rows.name)
        if meaning is _Meaning.VARIABLE:
            variables.append(candidate)
        else:
            found.meta.setdefault(candidate.role, MetaColumn(candidate.header, candidate.values))
    wanted = [x for x in rows.candidates if x in variables and request.wants(x.header)]
    found.skipped = [*rows.skipped, *(x.header for x in variables if x not in wanted)]
    if wanted:
        found.columns = list(rows.columns)
        for candidate in reversed(wanted):
            found.columns.insert(candidate.position, Column.parse(candidate.header))
        added = np.column_stack([x.values for x in wanted])
        found.values = np.insert(rows.values, [x.position for x in wanted], added, axis=1)
    return found.without(declared)


def drop_unwanted(rows: Rows, request: Request) -> Rows:
    """Drop PyMC's transformed copies, a nested sampler's records, and unwanted new names."""
    names = unique([*(column.variable for column in rows.columns), *rows.skipped])
    unexpected = [name for name in names if fold(name) not in request.expected]
    dropped = {x for x in unexpected if (match := TRANSFORMED.fullmatch(x)) and match[1] in names}
    nested = [name for name in unexpected if _NESTED.fullmatch(fold(name))]
    if nested and rows.meta.keys() & _WEIGHTS:
        dropped.update(nested)
        rows.note(f"taken as a nested sampler's records, not variables: {', '.join(nested)}.")
    unwanted = [name for name in names if rows.renamed and not request.wants(name)]
    rows.skipped = [name for name in (*rows.skipped, *unwanted) if name not in dropped]
    return rows.without({*dropped, *unwanted})


def _question(candidate: Candidate, source: str) -> AmbiguousDraws:
    name = candidate.header
    return AmbiguousDraws(
        f'{source}: is "{name}" a variable, or a column that {_PURPOSES[candidate.role]}? '
        f"Its values do not tell. For a variable, give --rename '{name}={name}'; otherwise, "
        f"--rename '{name}={candidate.role}__'",
        [name],
    )


def _meaning(
    candidate: Candidate, rows: Rows, others: list[Candidate], request: Request
) -> _Meaning:
    kind, values = candidate.role, candidate.values
    known = values[~np.isnan(values)]  # padding is refused later, as such
    if kind in _WEIGHTS:
        return _meaning_of_weights(candidate, rows, request)
    if not np.isfinite(known).all() or (known % 1).any():
        return _Meaning.VARIABLE
    if kind in COUNTERS:
        return _Meaning.BOOKKEEPING if _counts_draws(values, _chains(rows)) else _Meaning.VARIABLE
    counters = [other.values for other in others if other.role in COUNTERS]
    counters += [rows.meta[key].values for key in COUNTERS if key in rows.meta]
    if kind == "chain":
        if kind in rows.meta:  # it may only repeat what is known
            constant = all(np.ptp(values[chain]) == 0 for chain in _chains(rows))
            return _Meaning.BOOKKEEPING if constant else _Meaning.VARIABLE
        return _Meaning.BOOKKEEPING if _names_chains(values, counters) else _Meaning.EITHER
    if not np.isin(known, (0, 1)).all():
        return _Meaning.VARIABLE
    if kind == "diverging" or all(
        _ones_come_first(values, chain, counters) for chain in _chains(rows)
    ):
        return _Meaning.BOOKKEEPING
    return _Meaning.EITHER


def _chains(rows: Rows) -> list[Ints]:
    """The rows of each chain, without any warm-up, as far as the metadata tell so far."""
    kept = np.arange(len(rows.values))
    if "warmup" in rows.meta:
        kept = np.flatnonzero(rows.meta["warmup"].values != 1)
    return by_label(kept, rows.meta["chain"].values) if "chain" in rows.meta else [kept]


def _counts_draws(values: Floats, chains: list[Ints]) -> bool:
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


def _names_chains(labels: Floats, counters: list[Floats]) -> bool:
    """Whether whole numbers name chains: in blocks, equally often, or each with its own count."""
    times = np.unique(labels, return_counts=True)[1]
    if np.count_nonzero(np.diff(labels)) == len(times) - 1 or np.ptp(times) == 0:
        return True
    pairs = (np.column_stack([labels, x]) for x in counters if not (x % 1).any())
    return any(len(np.unique(pair, axis=0)) == len(labels) for pair in pairs)


def _ones_come_first(flags: Floats, chain: Ints, counters: list[Floats]) -> bool:
    """Whether a chain's ones all come before its zeros, by their rows or by some counter."""
    ones, zeros = chain[flags[chain] == 1], chain[flags[chain] == 0]
    if not len(ones) or not len(zeros) or ones.max() < zeros.min():
        return True
    return any(counter[ones].max() < counter[zeros].min() for counter in counters)


def _meaning_of_weights(candidate: Candidate, rows: Rows, request: Request) -> _Meaning:
    """Importance weights are normalised, or a nested sampler's, or uneven and not in the model."""
    if any(is_reserved(rows.meta[key].header) for key in _WEIGHTS if key in rows.meta):
        return _Meaning.VARIABLE  # the weights are in a column whose name leaves no doubt
    with np.errstate(all="ignore"):
        values, is_log = candidate.values, candidate.role == "log_weight"
        weights = np.exp(values) if is_log else values
        relative = np.exp(values - values.max()) if is_log else values
        if not (relative >= 0).all():  # if the other side lacks it, it is refused as faulty weights
            return _Meaning.VARIABLE if request.shapes is None else _Meaning.BOOKKEEPING
        if _is_normalised(weights) or all(_is_normalised(weights[x]) for x in _chains(rows)):
            return _Meaning.BOOKKEEPING
        is_narrow = 0 < _LEAST_MEASUREMENT * relative.mean() < relative.min() < relative.max()
    if _is_nested_run(rows, request):
        return _Meaning.BOOKKEEPING
    return _Meaning.EITHER if request.shapes is None or is_narrow else _Meaning.BOOKKEEPING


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
    """Whether the sum, mean or largest value is 1. A variable's mean may be near 1 by chance."""
    if np.isin(weights, (0, 1)).all():  # an indicator, unless all are 1
        return bool(weights.all())
    has_sum, has_mean = abs(weights.sum() - 1) < _ROUNDING, abs(weights.mean() - 1) < _ROUNDING**2
    is_rounded = np.array_equal(weights, weights.round(3))  # so its largest may be 1 by chance
    has_top = weights.max() == 1 and (weights == 1).sum() == 1 and not is_rounded
    return bool(has_sum or has_mean or has_top)
