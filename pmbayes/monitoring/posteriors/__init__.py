"""The posteriors of finite and linear games, and their priors."""

from pmbayes.monitoring.posteriors.linear import LinearPosterior
from pmbayes.monitoring.posteriors.posterior import Posterior
from pmbayes.monitoring.posteriors.priors import Prior, PriorSpec

AnyPosterior = Posterior | LinearPosterior

__all__ = ["AnyPosterior", "LinearPosterior", "Posterior", "Prior", "PriorSpec"]
