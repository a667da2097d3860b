"""The unconstrained space in which draws are moved, and the quantities that are watched there."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from pmbayes.base import variables
from pmbayes.base.arrays import Bools, Floats
from pmbayes.base.variables import Variable
from pmbayes.checking.quantities import UserQuantity, evaluated
from pmbayes.checking.target import HasDensity, OutsideSupport

LOG_DENSITY = "the log density"
_ROUNDED_SUM = 1e-4  # by which the rounded shares of a game may miss 1
_LEADING = 40  # columns that get keener tests, which need all their draws
_NUDGE = 1e-9  # of the way to a point of the support: enough to leave a bound
_BATCH_VALUES, _BATCH_ROWS = 40_000, 2_000  # a batch's arrays then stay in the processor's cache


class Space:
    """A posterior's *points*, which are unconstrained. Its *rows* hold the free variables.

    Attributes
    ----------
    watched : the variables and the user's quantities, which `table` holds before the log density
    leading : the first columns of the smallest of those, which are a hierarchy's top level
    is_fixed : the coordinates that HMC cannot move
    batch : how many points to work on at once
    gradients : how many have been evaluated so far
    """

    def __init__(self, target: HasDensity, quantities: Sequence[UserQuantity] = ()) -> None:
        self.target, self._quantities = target, quantities
        self.free = variables.free(target.variables)
        self.watched = [*target.variables, *(x.variable for x in quantities)]
        sizes = [variable.size for variable in self.watched]
        self.leading = np.sort(np.argsort(np.repeat(sizes, sizes), kind="stable")[:_LEADING])
        self._form = target.unconstrained(target.variables, fast=False)
        self.dim, self.gradients = self._form.dim, 0
        self.batch = int(np.clip(_BATCH_VALUES // self.dim, 1, _BATCH_ROWS))
        # A row does not tell all of some coordinates, such as the length behind a unit vector.
        probe = np.random.default_rng(0).uniform(-1, 1, (1, self.dim)) * ~self._form.discrete
        again = self._form.unconstrain(self._form.constrain(probe)[:, target.free_columns])
        self.is_fixed: Bools = self._form.discrete | (np.abs(again - probe)[0] > 1e-6)

    def with_gradient(self, points: Floats) -> tuple[Floats, Floats]:
        """The log density of each point, and its gradient."""
        self.gradients += len(points)
        return self._form.with_gradient(points)

    def fixed_variables(self, point: Floats) -> list[Variable]:
        """The free variables that stay as they are when `point` is moved."""
        rows = self._form.constrain(np.array([point, point + 1e-3 * ~self.is_fixed]))
        parts = variables.split(self.free, rows[:, self.target.free_columns])
        return [variable for variable, (first, second) in parts if np.array_equal(first, second)]

    def table(self, points: Floats, log_density: Floats) -> Floats:
        """The columns of all that is `watched`, and then the log density."""
        rows = self._form.constrain(points)
        own = [values for _, values in evaluated(self._quantities, self.target.variables, rows)]
        return np.column_stack([rows, *own, log_density])

    @np.errstate(all="ignore")
    def located(self, rows: Floats) -> Floats:
        """The point of each row, which is NaN if the row breaks a declared constraint."""
        points = np.array(self._form.unconstrain(rows))
        if (has_failed := ~np.isfinite(points).all(axis=1)).any():
            repaired = variables.without_rounding(self.free, rows[has_failed])
            points[has_failed] = self._form.unconstrain(repaired)
        counts = points[:, self._form.discrete]
        is_fine = np.isfinite(points).all(axis=1) & (counts == np.rint(counts)).all(axis=1)
        if not self._passes_check(rows):
            is_fine &= [self._passes_check(row[None]) for row in rows]
        points[~is_fine] = np.nan
        return points

    def allows(self, rows: Floats) -> Bools:
        """Which rows have a finite density. It costs no gradient."""
        points = self.located(rows)
        allowed = ~np.isnan(points[:, 0])
        if allowed.any():
            allowed[allowed] = np.isfinite(self._form.log_density(points[allowed]))
        return allowed

    def on_a_bound(self, rows: Floats, inside: Floats) -> Bools:
        """Which of these rows, that have no density, get one by the least step to one `inside`."""
        is_whole = inside == np.rint(inside)
        return self.allows(np.where(is_whole, rows, rows + _NUDGE * (inside - rows)))

    def blamed(self, row: Floats, inside: Floats) -> int | None:
        """A column whose value in `row` is enough to rule out the row `inside`, if one is."""

        def allows_with(columns: np.ndarray) -> bool:
            mixed = inside.copy()
            mixed[columns] = row[columns]
            return bool(self.allows(mixed[None])[0])

        for variable in self.free:
            columns = variables.columns(self.free, [variable])
            if allows_with(columns):
                continue
            while len(columns) > 1:
                first, second = np.array_split(columns, 2)
                columns = second if allows_with(first) else first
            return int(columns[0])
        return None

    def _passes_check(self, rows: Floats) -> bool:
        with suppress(OutsideSupport):
            self.target.check_support(rows, _ROUNDED_SUM)
            return True
        return False
