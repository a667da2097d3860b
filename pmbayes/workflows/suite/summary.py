"""A suite's repeats as a paper reports them: means, their errors, and which are clearly best."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import ttest_ind_from_stats

from pmbayes.stats.verdict import DIFFERS, INCONCLUSIVE, MATCH
from pmbayes.workflows.suite.cells import Cell

Row = dict[str, Any]
_ERRORS, _SPEEDS = ("squared_bias", "wasserstein", "mmd"), ("ess_per_gradient", "ess_per_second")
_MEASURES = (*_ERRORS, *_SPEEDS, "squared_bias_floor", "ess", "gradients", "seconds")
# Two-sided, which also pays for having picked the leader (Hung and Fithian 2019).
_LEVEL = 0.05
# Chains that never mix still have an ESS of a few, so among those the cheapest would always lead.
LEAST_RANKED_ESS = 100


def summary(cells: Sequence[Cell]) -> list[Row]:
    """A row for each problem, sampler and number of draws."""
    repeats, rivals = defaultdict(list), defaultdict(list)
    for cell in cells:
        repeats[cell.problem, cell.sampler, cell.draws].append(cell)
    rows = [_row(same) for same in repeats.values()]
    for row in rows:
        rivals[row["problem"], row["draws"]].append(row)
    for group in rivals.values():
        for measure in _ERRORS:
            _mark_best(group, measure, 1)
        correct = [row for row in group if not row[DIFFERS]]  # the ESS of wrong draws is no merit
        for measure in _SPEEDS:
            _mark_best(correct, measure, -1)
    return rows


def _row(cells: list[Cell]) -> Row:
    row: Row = {key: getattr(cells[0], key) for key in ("problem", "sampler", "draws")}
    row |= {"repeats": len(cells), "measured": sum(x.squared_bias is not None for x in cells)}
    for verdict in (MATCH, DIFFERS, INCONCLUSIVE):
        row[verdict] = sum(cell.verdict == verdict for cell in cells) / len(cells)
    for measure in _MEASURES:
        values = [value for cell in cells if (value := getattr(cell, measure)) is not None]
        row[measure] = float(np.mean(values)) if values else None
        error = np.std(values, ddof=1) / math.sqrt(len(values)) if len(values) > 1 else None
        row[f"{measure}_se"] = None if error is None else float(error)
    return row | {"best": []}


def _mark_best(rows: list[Row], measure: str, sign: int) -> None:
    """Mark the row with the least `sign` × measure as best, if Welch's test separates it."""
    rows = sorted((x for x in rows if x[measure] is not None), key=lambda x: sign * x[measure])
    if len(rows) < 2 or any(row[f"{measure}_se"] is None or row["measured"] < 2 for row in rows):
        return
    first, *others = (
        (row[measure], row[f"{measure}_se"] * math.sqrt(row["measured"]), row["measured"])
        for row in rows
    )
    with np.errstate(all="ignore"):
        is_clear = all(
            ttest_ind_from_stats(*first, *x, equal_var=False)[1] < _LEVEL for x in others
        )
    has_mixed = measure not in _SPEEDS or (rows[0]["ess"] or 0) >= LEAST_RANKED_ESS
    if is_clear and has_mixed and rows[0]["measured"] == rows[0]["repeats"]:
        rows[0]["best"].append(measure)
