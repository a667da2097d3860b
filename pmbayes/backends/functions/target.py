"""A `Density` as a target."""

from functools import cached_property
from typing import Any

import numpy as np

from pmbayes.backends.functions.density import Density
from pmbayes.backends.functions.engine import DensityEngine
from pmbayes.backends.pymc.fits import SAMPLERS, HasPyMCModel
from pmbayes.backends.pymc.program import Program
from pmbayes.base.arrays import Floats
from pmbayes.base.loading import bundled
from pmbayes.base.names import digest
from pmbayes.checking.density import FlatDensity, format_point
from pmbayes.checking.engine import Engine
from pmbayes.checking.sampler import EXACT, Sampler
from pmbayes.checking.target import HasIdentity, OutsideSupport
from pmbayes.stats.statistic import Quantity

_BATCH = 5_000  # points in one call of the user's function
_EXACT = Sampler(EXACT, Density.exact_draws, EXACT, exact=True, unproven=True)


class DensityTarget(HasPyMCModel, HasIdentity):
    """Its reference is never cached, as edits to the functions cannot be seen."""

    subject: Density
    samplers, usual_samplers = SAMPLERS, ("nuts", "laplace")
    quantity_names = ("the log density",)
    has_fast_density, cacheable = True, False

    def __init__(self, density: Density) -> None:
        super().__init__(density.name, density, density.variables)
        self.data_size = density.dim  # it stands for the cost of a gradient
        if density.exact is not None:
            self.samplers, self.default_reference = SAMPLERS | {EXACT: _EXACT}, EXACT

    @cached_property
    def fingerprint(self) -> str:  # type: ignore[override]
        points = self.subject.check_points
        return digest([f"{x:.8g}" for x in np.append(points, self.log_density(points))])

    def density(self) -> FlatDensity:
        return self.subject

    @property
    def gradient_cost(self) -> float:
        dim = self.subject.dim
        return super().gradient_cost + (
            0 if self.subject.grad else 2 * dim * self.subject.point_cost
        )

    def log_density(self, p: Floats) -> Floats:
        rows = p.reshape(-1, p.shape[-1])
        batches = np.array_split(rows, 1 + len(rows) // _BATCH)
        return np.concatenate([self.subject.logp(some) for some in batches]).reshape(p.shape[:-1])

    def test_quantities(self, p: Floats) -> list[Quantity]:
        values = self.log_density(p)
        if (outside := np.isinf(values)).any():
            OutsideSupport.check(outside, f"are ruled out, such as {format_point(p[outside][0])}")
        return [Quantity(self.quantity_names[0], values)]

    def pymc_model(self) -> tuple[Program, dict[str, Any]]:
        return self._program, {}

    def pymc_engine(self) -> Engine:
        return DensityEngine(self, *self.pymc_model())

    @cached_property
    def _program(self) -> Program:
        return Program(bundled("black_box").build(self.subject), ["x"])
