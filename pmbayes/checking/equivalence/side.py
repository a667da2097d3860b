"""One of the two models that are compared."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from pmbayes.base import variables
from pmbayes.base.arrays import Floats
from pmbayes.base.variables import Variable
from pmbayes.checking.density import Unconstrained
from pmbayes.checking.engine import Settings
from pmbayes.checking.sampling import run_nuts
from pmbayes.checking.target import Model

_EXAMPLES = 12  # points that show which entries of a variable are constant, or positive
_REDUNDANCY = 4  # a correlation matrix has at most this many entries for each free one


class Side:
    """A model, whose *rows* hold its free variables and whose *points* are unconstrained.

    Attributes
    ----------
    held : the free variables, and then the derived ones that are small enough to stand in for them
    """

    def __init__(self, model: Model) -> None:
        self.model, self.name = model, model.name
        self.free = variables.free(model.all_variables)
        self.width = variables.width(self.free)
        derived = [x for x in model.all_variables if not x.free]
        self.held = [*self.free, *(x for x in derived if x.size <= _REDUNDANCY * self.width)]
        self.form = model.unconstrained(self.free, fast=False)
        self.dim = self.form.dim

    @cached_property
    def fast_form(self) -> Unconstrained:
        """The `held` variables, compiled for the many points that a Jacobian takes."""
        return self.model.unconstrained(self.held, fast=True)

    def values(self, rows: Floats, wanted: Sequence[Variable]) -> dict[str, Floats]:
        """The `wanted` variables and the free ones at each row, by name and flattened."""
        derived = [x for x in self.model.all_variables if x in wanted and not x.free]
        if derived:
            form = self.model.unconstrained([*self.free, *derived], fast=False)
            computed = form.constrain(self.form.unconstrain(rows))[:, self.width :]
            rows = np.hstack([rows, computed])
        parts = variables.split([*self.free, *derived], rows)
        return {x.name: values.reshape(len(rows), x.size) for x, values in parts}

    @cached_property
    def example_rows(self) -> Floats:
        """Some rows that keep the declared constraints, and are otherwise arbitrary."""
        rng = np.random.default_rng(0)
        points = rng.uniform(-1, 1, (_EXAMPLES, self.dim))
        return self.form.constrain(np.where(self.form.discrete, points > 0, points))

    @cached_property
    def examples(self) -> dict[str, Floats]:
        """The `held` variables at those rows, apart from any that are random or not finite."""
        values, again = (self.values(self.example_rows, self.held) for _ in range(2))
        return {name: x for name, x in values.items() if _is_usable(x, again[name])}

    def run(self, settings: Settings, rng: np.random.Generator) -> Floats:
        """The rows (chain, draw, column) of one run of NUTS, whatever its health."""
        return np.array([chain.p[:, : self.width] for chain in run_nuts(self.model, settings, rng)])


def _is_usable(values: Floats, again: Floats) -> bool:
    computed = np.isfinite(values).all(axis=1)
    return bool(computed.mean() > 0.5) and np.array_equal(values, again, equal_nan=True)
