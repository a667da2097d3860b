"""A `Density` as a target."""

from functools import cached_property
from typing import Any

import numpy as np
from pmbayes.results.about import About

from pmbayes.backends.functions.density import Density
from pmbayes.backends.pymc.program import Program
from pmbayes.base.arrays import Floats
from pmbayes.base.loading import bundled
from pmbayes.base.names import digest
from pmbayes.base.variables import Variable, numbered
from pmbayes.checking.density import FlatDensity, spelled
from pmbayes.checking.target import OutsideSupport, Target
from pmbayes.stats.probes import Quantity

_BATCH = 5_000  # points in one call of the user's function


class DensityTarget(Target):
    """One variable x. Its reference is never cached, as the functions may change unseen."""

    kind, derived_names = "density", ("the log density",)

    def __init__(self, density: Density) -> None:
        self.subject, self.about, self.warnings = density, About(density.name), []
        self.variables = (Variable("x", (numbered(density.dim),)),)
        self.work = density.dim
        if density.exact is not None:
            self.exact = density.exact_draws

    @cached_property
    def fingerprint(self) -> str:
        points = self.subject._witnesses
        return digest([f"{x:.8g}" for x in np.append(points, self.log_density(points))])

    @property
    def identity(self) -> object:
        return None

    def density(self) -> FlatDensity:
        return self.subject

    def log_density(self, p: Floats) -> Floats:
        rows = p.reshape(-1, p.shape[-1])
        batches = np.array_split(rows, 1 + len(rows) // _BATCH)
        return np.concatenate([self.subject.logp(some) for some in batches]).reshape(p.shape[:-1])

    def derived(self, p: Floats) -> list[Quantity]:
        values = self.log_density(p)
        if (outside := np.isinf(values)).any():
            OutsideSupport.check(outside, f"are ruled out, such as {spelled(p[outside][0])}")
        return [Quantity(self.derived_names[0], values)]

    def pymc(self) -> tuple[Program, dict[str, Any]]:
        return self._program, {}

    @cached_property
    def _program(self) -> Program:
        return Program(bundled("black_box").build(self.subject), ["x"])
