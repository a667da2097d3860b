"""The posteriors of finite and linear games, and their priors."""

from pmbayes.monitoring.posteriors.linear import LinearPosterior
from pmbayes.monitoring.posteriors.posterior import Posterior, on_simplex
from pmbayes.monitoring.posteriors.priors import CustomPrior, Prior, PriorSpec

AnyPosterior = Posterior | LinearPosterior

__all__ = [
    "AnyPosterior",
    "CustomPrior",
    "LinearPosterior",
    "Posterior",
    "Prior",
    "PriorSpec",
    "on_simplex",
]
