"""PyMC's mean-field ADVI on the exact model, as a sampler. It compiles once for a game."""

import numpy as np

from pmbayes.backends.pymc import fits
from pmbayes.checking.sampler import Draws
from pmbayes.monitoring.posteriors import Posterior
from pmbayes.monitoring.targets import GameTarget

STEPS, RATES = fits.STEPS, fits.RATES


def sample(posterior: Posterior, draws: int, rng: np.random.Generator) -> Draws:
    """Fit from the start, and draw. Each call is a fit of its own."""
    return fits.advi(GameTarget(posterior), draws, rng)
