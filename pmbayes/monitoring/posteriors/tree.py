"""Unconstrained coordinates for a game's posterior: the splits of a binary tree over outcomes."""

from typing import Any

import numpy as np
from scipy.special import expit

from pmbayes.base.arrays import Floats
from pmbayes.checking.density import FlatDensity
from pmbayes.monitoring.posteriors import LinearPosterior
from pmbayes.monitoring.posteriors.posterior import Posterior


def paths(posterior: Posterior) -> Floats:
    """Which outcomes go left at each of the M − 1 splits, and below that, which go right.

    A part is split by the row of most counts that divides it, and of equal ones the most even.
    Where no row does, it is halved.
    """
    rows, counts = posterior.game.signal > 0, posterior.pair_counts
    parts, sides = [np.ones(rows.shape[1], dtype=bool)], []
    for part in parts:  # it grows as they are split
        if (size := part.sum()) == 1:
            continue
        inside = rows[:, part].sum(axis=1)
        evenness = np.minimum(inside, size - inside) / size
        priority = (counts + evenness) * (evenness > 0) * (counts > 0)
        left = part & (rows[priority.argmax()] if priority.any() else part.cumsum() <= size // 2)
        sides.append((left, part & ~left))
        parts += sides[-1]
    return np.concatenate(np.swapaxes(sides, 0, 1)).astype(float)


def stretch(posterior: Posterior) -> float:
    """1 if the logit of the share that goes left is 2 sinh(x/2), and 0 if it is x itself.

    Under α < 1 a logit has tails of length 1/α beside a narrow peak. In x they are short.
    """
    return float(posterior.prior.alpha.min() < 1)


def leaves(taken: Floats, stretched: float, x: Floats) -> Floats:
    """The p at the coordinates `x`, given the tree's `paths` and its `stretch`."""
    logits = 2 * np.sinh(x / 2) if stretched else x
    return np.exp(-np.logaddexp(0, np.concatenate([-logits, logits], axis=-1)) @ taken)


class LinearDensity(FlatDensity):
    """The posterior of a linear game, whose p is unconstrained already."""

    def __init__(self, posterior: LinearPosterior) -> None:
        self._posterior, self.dim = posterior, len(posterior.game.outcomes)

    def _evaluate(self, rows: Floats, *, gradient: bool) -> tuple[Floats, Any]:
        slopes = self._posterior.gradient(rows) if gradient else None
        return self._posterior.log_density(rows), slopes


class SimplexDensity(FlatDensity):
    """The posterior of a finite game in the logits of the splits. The Jacobian is ∏ pⱼ."""

    def __init__(self, posterior: Posterior) -> None:
        self._posterior, self._paths = posterior, paths(posterior)
        self.dim = len(posterior.game.outcomes) - 1
        self._call_cost, self.point_cost = 100.0, 0.2 * self.dim

    @np.errstate(all="ignore")  # far out, a share underflows to 0
    def _evaluate(self, rows: Floats, *, gradient: bool) -> tuple[Floats, Any]:
        p = self._constrained(rows)
        values = self._posterior.log_density(p) + np.log(p).sum(axis=1)
        values[~np.isfinite(values)] = -np.inf
        if not gradient:
            return values, None
        by_log_p = p * self._posterior.gradient(p) + 1
        left, right = np.split(by_log_p @ self._paths.T, 2, axis=1)
        return values, left * expit(-rows) - right * expit(rows)

    def _constrained(self, rows: Floats) -> Floats:
        return leaves(self._paths, 0, rows)

    def _unconstrained(self, p: Floats) -> Floats:
        left, right = np.split(np.log(p @ self._paths.T), 2, axis=1)
        return left - right
