"""What draws are judged as: the posterior of a game, a PyMC model, a Stan program, other draws."""

from pmbayes.monitoring.posteriors.linear import LinearPosterior
from pmbayes.monitoring.posteriors.posterior import Posterior
from pmbayes.monitoring.posteriors.priors import Prior

AnyPosterior = Posterior | LinearPosterior

__all__ = ["AnyPosterior", "LinearPosterior", "Posterior", "Prior"]
