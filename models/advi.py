"""PyMC's mean-field ADVI on the exact model, as a sampler. It compiles once for a game."""

import numpy as np

from pmbayes.samplers import pymc_fits
from pmbayes.samplers.protocol import Draws
from pmbayes.targets import Posterior
from pmbayes.targets.game import GameTarget

STEPS, RATES = pymc_fits.STEPS, pymc_fits.RATES


def sample(posterior: Posterior, draws: int, rng: np.random.Generator) -> Draws:
    """Fit from the start, and draw. Each call is a fit of its own."""
    return pymc_fits.advi(GameTarget(posterior), draws, rng)
