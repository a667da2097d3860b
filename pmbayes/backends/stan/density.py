"""A Stan program as functions of its unconstrained parameters."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pmbayes.backends.stan.evaluator import Answer
from pmbayes.backends.stan.program import StanProgram
from pmbayes.base import variables
from pmbayes.base.arrays import Floats, Ints
from pmbayes.base.variables import Variable
from pmbayes.checking.density import FlatDensity, Unconstrained


class StanUnconstrained(Unconstrained):
    """A program's `Unconstrained` form, with the `held` variables in our order of columns."""

    def __init__(self, program: StanProgram, held: Sequence[Variable]) -> None:
        self._program, self._evaluator = program, program.evaluator  # the program owns the data
        self._columns = np.concatenate([program.outputs[x] for x in held])
        self._to_stan = np.argsort(self._columns[variables.free_columns(held)])
        generated = [x for x in held if program.declares("generated quantities", x.name)]
        self._generated = variables.columns(held, generated)
        self.dim = self._evaluator.dim
        self.discrete = np.zeros(self.dim, dtype=bool)

    def log_density(self, points: Floats) -> Floats:
        return np.fmax(self._evaluator.log_density(points, jacobian=True).rows[:, 0], -np.inf)

    def with_gradient(self, points: Floats) -> tuple[Floats, Floats]:
        table = self._evaluator.with_gradient(points).rows
        return np.fmax(table[:, 0], -np.inf), table[:, 1:]

    def constrain(self, points: Floats, columns: Ints | None = None) -> Floats:
        columns = np.arange(len(self._columns)) if columns is None else columns
        generated = bool(np.isin(columns, self._generated).any())
        return self._evaluator.constrain(points, self._columns[columns], generated=generated).rows

    def unconstrain(self, rows: Floats) -> Floats:
        return self._evaluator.unconstrain(rows[:, self._to_stan]).rows

    def constrained_density(self, rows: Floats) -> Answer:
        """The log density of rows of the parameters, as `Model.density_anywhere` defines it."""
        points, outside = self._evaluator.unconstrain(rows[:, self._to_stan])
        inside = ~np.isnan(points).any(axis=1)
        values, rejection = self._evaluator.log_density(points[inside], jacobian=False)
        density = np.full(len(rows), np.nan)
        density[inside] = np.where(np.isfinite(values[:, 0]), values[:, 0], -np.inf)
        return Answer(density, outside or rejection)


class StanDensity(FlatDensity):
    """The flat density of a program, whose `constrain` gives the `held` variables."""

    point_cost = 5.0

    def __init__(self, program: StanProgram, held: Sequence[Variable]) -> None:
        self._variables, self._form = held, StanUnconstrained(program, held)
        self.dim = self._form.dim

    def _evaluate(self, rows: Floats, *, gradient: bool) -> tuple[Floats, Any]:
        return self._form.with_gradient(rows) if gradient else (self._form.log_density(rows), None)

    def _constrained(self, rows: Floats) -> Floats:
        return self._form.constrain(rows)

    def _unconstrained(self, p: Floats) -> Floats:
        return self._form.unconstrain(p[:, : variables.width(variables.free(self._variables))])
