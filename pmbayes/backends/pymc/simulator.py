"""The simulations that calibrate a sampler on a PyMC model."""

from typing import Any

import numpy as np

from pmbayes.backends.pymc.target import ModelTarget
from pmbayes.base import variables
from pmbayes.checking.calibration import Ranks, Simulator, rank_truth
from pmbayes.checking.sampler import Sampler, SamplerSpec


class ModelSimulator(Simulator):
    """The model's own observed variables, drawn anew. `target` holds a copy of the model."""

    target: ModelTarget
    usual_sampler = "pymc"

    def __init__(self, model: Any, name: str, count: int, rng: np.random.Generator) -> None:
        self.target = ModelTarget.simulated(model, name)
        free = [variable.name for variable in self.target.subject.free_RVs]
        observed = [variable.name for variable in self.target.subject.observed_RVs]
        drawn = self.target.pymc_model()[0].forward([*free, *observed], count, rng)
        self._free = variables.join([variable[None] for variable in drawn[: len(free)]])[0]
        self._data = dict(zip(observed, drawn[len(free) :], strict=True))

    def simulate(
        self, index: int, spec: SamplerSpec, sampler: Sampler, seed: np.random.SeedSequence
    ) -> Ranks:
        self.target.observe({name: values[index] for name, values in self._data.items()})
        rng = np.random.default_rng(seed)
        yield "prior predictive", rank_truth(self.target, self._free[index], sampler, rng)
