"""What draws are judged as: the posterior of a game, a PyMC model, a Stan program, other draws."""

from pmbayes.targets.linear import LinearPosterior
from pmbayes.targets.posterior import Posterior
from pmbayes.targets.priors import Prior

AnyPosterior = Posterior | LinearPosterior

__all__ = ["AnyPosterior", "LinearPosterior", "Posterior", "Prior"]
