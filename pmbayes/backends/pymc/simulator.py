"""The simulations that calibrate a sampler on a PyMC model."""

from typing import Any

import numpy as np
import pymc as pm
from pymc.pytensorf import extract_obs_data

from pmbayes.backends.pymc.program import copied
from pmbayes.backends.pymc.target import ModelTarget
from pmbayes.base import limits, variables
from pmbayes.base.compat import quiet
from pmbayes.base.errors import InputError
from pmbayes.checking.calibration import Ranks, Simulator, rank_truth
from pmbayes.checking.sampler import Sampler, SamplerSpec


class ModelSimulator(Simulator):
    """Draws the observed variables anew, in a copy of the model that keeps them as `pm.Data`."""

    target: ModelTarget
    usual_sampler = "pymc"

    def __init__(self, model: pm.Model, name: str, count: int, rng: np.random.Generator) -> None:
        if not model.observed_RVs:
            raise InputError(f"model {name} has no observed variable, so no data can be simulated")
        with quiet(), copied(model) as model:
            for variable in model.observed_RVs:
                _observe_through_data(model, variable)
        self.ranked = self.target = ModelTarget(model, name, ())
        size = self.target.width + self.target.data_size  # of a simulation; all are drawn now
        limits.draws(count, size, most=limits.DIAGNOSED_VALUES, name="simulations")
        free = [variable.name for variable in model.free_RVs]
        observed = [variable.name for variable in model.observed_RVs]
        drawn = self.target.pymc_model()[0].forward([*free, *observed], count, rng)
        self._free = variables.join([variable[None] for variable in drawn[: len(free)]])[0]
        self._data = dict(zip(observed, drawn[len(free) :], strict=True))

    def simulate(
        self, index: int, spec: SamplerSpec, sampler: Sampler, seed: np.random.SeedSequence
    ) -> Ranks:
        model = self.target.subject
        for name, values in self._data.items():
            data = _data_behind(model.rvs_to_values[model[name]])
            data.set_value(values[index].astype(data.dtype))
            self.target.data_values[data.name] = data.get_value()
        rng = np.random.default_rng(seed)
        yield "prior predictive", rank_truth(self.ranked, self._free[index], sampler, rng)


def _data_behind(value: Any) -> Any:
    """What is behind an observed value that was only cast, or had its axes named or ordered."""
    while value.owner and str(value.owner.op).startswith(("Cast", "XTensorFrom", "Transpose")):
        value = value.owner.inputs[0]
    return value


def _observe_through_data(model: pm.Model, observed: Any) -> None:
    """Give an observed variable a `pm.Data` of its own type: the user's may hold only integers."""
    value, name = model.rvs_to_values[observed], f"{observed.name}_observed"
    if (old := _data_behind(value)) in model.data_vars:  # it gives up its name to the new one
        name, old.name = old.name, None
        model.data_vars.remove(old)
        del model.named_vars[name]
    create = pm.dims.Data if hasattr(value.type, "dims") else pm.Data
    values = np.asarray(extract_obs_data(value), observed.dtype)
    data = create(name, values, dims=getattr(value.type, "dims", None))
    model.rvs_to_values[observed] = data.astype(observed.dtype)
    observed.get_value = data.get_value  # if y has NaNs, PyMC itself calls this one y_observed
