"""The simulations that calibrate a sampler on a Stan program, from the user's own simulator."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any

import numpy as np

from pmbayes.backends.stan.program import StanData, checked_data
from pmbayes.backends.stan.target import StanTarget
from pmbayes.base import variables
from pmbayes.base.arrays import Floats
from pmbayes.base.errors import InputError, listing, located
from pmbayes.base.loading import name_of, user_function
from pmbayes.checking.calibration import Ranks, Simulator, rank_truth
from pmbayes.checking.sampler import Sampler, SamplerSpec
from pmbayes.checking.target import OutsideSupport


class StanSimulator(Simulator):
    """Calls the user's `simulator(data, rng)`, which returns parameters and the changed data."""

    target: StanTarget
    usual_sampler = "stan"

    def __init__(
        self,
        with_data: Callable[[StanData], StanTarget],
        data: StanData,
        simulator: str | Callable[..., object],
        rng: np.random.Generator,
    ) -> None:
        self._simulator = simulator if callable(simulator) else user_function(simulator)
        self._name, self._fixed = name_of(simulator), checked_data(data)[0] or {}
        if not isinstance(self._fixed, dict):
            raise InputError(f"{data}: a simulator needs the data as JSON")
        parameters, simulated = self._simulated(rng)
        self.ranked = self.target = with_data(simulated)
        self._truth(parameters)

    def simulate(
        self, index: int, spec: SamplerSpec, sampler: Sampler, seed: np.random.SeedSequence
    ) -> Ranks:
        data_rng, rng = np.random.default_rng(seed.spawn(1)[0]), np.random.default_rng(seed)
        parameters, data = self._simulated(data_rng)
        self.target.observe(data)
        truth = self._truth(parameters)
        try:
            yield "simulated data", rank_truth(self.ranked, truth, sampler, rng)
        except OutsideSupport:
            if np.isfinite(self.target.density_anywhere(truth[None])).all():
                raise
            names = variables.names(self.target.variables)
            values = listing(map("{} = {:.3g}".format, names, truth))
            raise OutsideSupport(
                f"{self._name} drew values outside the program's support: {values}."
            ) from None

    def _simulated(self, rng: np.random.Generator) -> tuple[Mapping[str, Any], dict[str, Any]]:
        try:
            drawn = self._simulator(deepcopy(self._fixed), rng)
        except (Exception, SystemExit) as error:
            raise InputError(f"the simulator {self._name} raised {located(error)}") from error
        match drawn:
            case Mapping() as parameters, Mapping() as data:
                return parameters, {**self._fixed, **data}
        raise InputError(f"the simulator {self._name} must return two dicts: parameters and data")

    def _truth(self, parameters: Mapping[str, Any]) -> Floats:
        free = variables.free(self.target.variables)
        for variable in free:
            value = np.asarray(parameters.get(variable.name))
            if value.shape != variable.shape or value.dtype.kind not in "iuf":
                what = f"an array of shape {variable.shape}" if variable.shape else "a number"
                raise InputError(f"the simulator {self._name} must give {variable.name} as {what}")
        return np.concatenate([parameters[x.name] for x in free], axis=None).astype(float)
