"""Stan's approximations as samplers of any program, at Stan's own defaults."""

from functools import partial
from typing import Any, cast

import numpy as np

from pmbayes.backends.stan.program import StanProgram
from pmbayes.checking.reading import matched
from pmbayes.checking.sampler import Draws
from pmbayes.checking.sampling import approximation
from pmbayes.checking.target import Target

_METHODS = {"advi": "variational", "laplace": "laplace_sample", "pathfinder": "pathfinder"}


def sample(target: Target, draws: int, rng: np.random.Generator, *, name: str) -> Draws:
    """One fit. Pathfinder resamples, so each of its four paths is asked for as many draws."""
    options: dict[str, dict[str, Any]] = {
        "advi": {"require_converged": False},
        "laplace": {},
        "pathfinder": {"num_single_draws": draws},
    }
    names = {variable.name for variable in target.variables}
    seed = int(rng.integers(2**31))
    trace = cast(StanProgram, target.subject).draws(
        _METHODS[name], names.__contains__, draws=draws, seed=seed, **options[name]
    )
    return Draws(matched(target, trace, rng), method=f"Stan's {name}")  # type: ignore[arg-type]


SAMPLERS = {
    name: approximation(name, partial(sample, name=name), independent=name != "pathfinder")
    for name in _METHODS
}
