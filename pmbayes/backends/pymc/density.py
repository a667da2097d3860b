"""A PyMC model as a flat density, in PyMC's own unconstrained coordinates."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pmbayes.backends.pymc.flat import Flat
from pmbayes.backends.pymc.program import Program, compiled
from pmbayes.base import variables
from pmbayes.base.arrays import Floats
from pmbayes.base.errors import InputError
from pmbayes.base.variables import Variable
from pmbayes.checking.density import FlatDensity


class PyMCDensity(FlatDensity):
    """It compiles on first use, and follows later changes of the model's `pm.Data`."""

    point_cost, start_cost = 5.0, 50.0

    def __init__(self, program: Program, held: Sequence[Variable]) -> None:
        if discrete := program.model.discrete_value_vars:
            raise InputError(
                f"an unconstrained density cannot have the discrete variable {discrete[0].name}"
            )
        self._program, self._flat, self._variables = program, Flat(program), held
        self.dim = len(self._flat.start)

    def _compiled(self) -> Any:
        import pytensor
        import pytensor.tensor as pt
        from pymc.pytensorf import rewrite_pregrad

        (logp,), point = self._flat.of_one_vector([self._program.model.logp()])
        logp = rewrite_pregrad(logp)
        both = pt.concatenate([[logp], pytensor.grad(logp, point, disconnected_inputs="ignore")])
        return compiled([point], both, trust_input=True)

    @np.errstate(all="ignore")
    def _evaluate(self, rows: Floats, *, gradient: bool) -> tuple[Floats, Any]:
        function = self._program.once("with gradient", self._compiled)
        table = np.empty((len(rows), 1 + self.dim))
        for k, row in enumerate(rows.astype(function.maker.inputs[0].variable.dtype, copy=False)):
            table[k] = function(row)
        return np.fmax(table[:, 0], -np.inf), table[:, 1:]  # PyMC's samplers reject a NaN too

    def _proposed(self, rng: np.random.Generator) -> Floats:
        return self._flat.start + rng.uniform(-1, 1, self.dim)  # as `pm.sample` jitters

    def _constrained(self, rows: Floats) -> Floats:
        return self._flat.constrained(rows)

    def _unconstrained(self, p: Floats) -> Floats:
        parts = [values for _, values in variables.split(variables.free(self._variables), p)]
        return np.array([self._flat.unconstrained(list(x)) for x in zip(*parts, strict=True)])
