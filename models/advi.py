"""PyMC's mean-field ADVI on the exact model, as a sampler. It compiles once for a game."""

from functools import lru_cache
from typing import Any

import numpy as np
import pymc as pm
from scipy.special import log_softmax

from pmbayes.games import Game
from pmbayes.reference.compat import quiet
from pmbayes.samplers.protocol import Draws
from pmbayes.targets import Posterior

from . import multinomial

STEPS = 10_000  # PyMC's default
RATES = (0.03, 0.003, 0.0003)  # Adam's, for a third of the steps each


@lru_cache(maxsize=4)
def _compiled(game: Game) -> tuple[pm.Model, Any, Any, list[tuple[Any, Any]]]:
    model = multinomial.build(game)
    with model:
        rate = pm.Data("rate", RATES[0])
        advi = pm.ADVI(random_seed=0)
        # Without a score as its output, the step would use the same random numbers each time.
        step = advi.objective.step_function(obj_optimizer=pm.adam(learning_rate=rate), score=True)
    return model, advi.approx, step, [(state, state.get_value()) for state in step.get_shared()]


def sample(posterior: Posterior, draws: int, rng: np.random.Generator) -> Draws:
    """Fit from the start, and draw. Each call is a fit of its own."""
    with quiet():
        model, fit, step, start = _compiled(posterior.game)
        for state, value in start:
            state.set_value(rng.spawn(1)[0] if isinstance(value, np.random.Generator) else value)
        for rate in RATES:
            pm.set_data({**multinomial.data(posterior), "rate": rate}, model=model)
            for _ in range(STEPS // len(RATES)):
                step()
    mean, rho = (fit.groups[0].params_dict[name].get_value() for name in ("mu", "rho"))
    normal = rng.standard_normal((draws, len(mean)))
    sd = np.logaddexp(0, rho)
    free = mean + sd * normal
    # PyMC's simplex transform: the last coordinate is minus the sum of the others.
    log_p = log_softmax(np.column_stack([free, -free.sum(axis=1)]), axis=1)
    log_density = -(normal**2).sum(axis=1) / 2 - np.log(sd).sum() - log_p.sum(axis=1)
    return Draws(np.exp(log_p), log_density, method="mean field")
