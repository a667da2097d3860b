"""Posteriors: logs, counts, priors and log densities."""

from pmbayes.posterior.linear import LinearPosterior
from pmbayes.posterior.posterior import Posterior
from pmbayes.posterior.priors import Prior

AnyPosterior = Posterior | LinearPosterior

__all__ = ["AnyPosterior", "LinearPosterior", "Posterior", "Prior"]
