"""Stan's approximations as samplers of any program, at Stan's own defaults."""

from typing import Any

import numpy as np

from pmbayes.checking.sampler import Draws
from pmbayes.checking.target import Target

METHODS = {"advi": "variational", "laplace": "laplace_sample", "pathfinder": "pathfinder"}


def sample(target: Target, draws: int, rng: np.random.Generator, *, name: str) -> Draws:
    """One fit. Pathfinder resamples, so each of its four paths is asked for as many draws."""
    options: dict[str, dict[str, Any]] = {
        "advi": {"require_converged": False},
        "laplace": {},
        "pathfinder": {"num_single_draws": draws},
    }
    held = {one.name for one in target.variables}
    seed = int(rng.integers(2**31))
    stored = target.stan().draws(
        METHODS[name], held.__contains__, draws=draws, seed=seed, **options[name]
    )
    return Draws(stored.values[0][:, target.match(stored).places], method=f"Stan's {name}")
