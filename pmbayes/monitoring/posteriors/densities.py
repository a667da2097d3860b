"""A game's posterior as a flat density."""

from typing import Any

import numpy as np
from scipy.special import expit

from pmbayes.base.arrays import Floats
from pmbayes.checking.density import FlatDensity
from pmbayes.monitoring.posteriors import LinearPosterior, Posterior, tree


class LinearDensity(FlatDensity):
    """Its p is unconstrained already."""

    def __init__(self, posterior: LinearPosterior) -> None:
        self._posterior, self.dim = posterior, len(posterior.game.outcomes)

    def _evaluate(self, rows: Floats, *, gradient: bool) -> tuple[Floats, Any]:
        return self._posterior.log_density(rows), gradient and self._posterior.gradient(rows)


class SimplexDensity(FlatDensity):
    """In the logits of the splits of the reference's `tree`, whose Jacobian is the product of p."""

    def __init__(self, posterior: Posterior) -> None:
        self._posterior, self._paths = posterior, tree.paths(posterior)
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
        return tree.leaves(self._paths, 0, rows)

    def _unconstrained(self, p: Floats) -> Floats:
        left, right = np.split(np.log(p @ self._paths.T), 2, axis=1)
        return left - right
