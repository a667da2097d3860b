"""The depth of NUTS's trees, and whether they were cut short, where the writer does not say."""

import numpy as np

from pmbayes.base.arrays import Bools, Floats

_U_TURN = 2.5  # step size times steps, below which none is near: a unit normal's takes π
_MOST = 0.5  # of the trees
_SLOW = 1.5  # a mean squared step over the variance, which is 2 for independent draws


def depth_of(steps: Floats) -> Floats | None:
    """The depth of trees with so many leapfrog steps; None unless the longest is a whole tree."""
    with np.errstate(invalid="ignore"):
        levels = np.log2(steps + 1)
    return np.ceil(levels) if levels.max() % 1 == 0 else None


def cut_short(depth: Floats, step_size: Floats, values: Floats) -> Bools | None:
    """The deepest trees, if they plainly met a limit; None if they may have ended by themselves.

    They met one if they are most of the trees, are too short to turn in variables that warm-up has
    scaled to unit variance, and move the typical column of `values` (row, column) only a little.
    """
    deepest = depth == depth.max()
    if deepest.mean() < _MOST or not np.median(step_size[deepest]) * 2 ** depth.max() < _U_TURN:
        return None
    variances = values.var(axis=0)
    if not (varies := variances > 0).any():
        return None
    steps = np.square(np.diff(values[:, varies], axis=0)).mean(axis=0) / variances[varies]
    return deepest if np.median(steps) < _SLOW else None
