"""How far a difference of densities moves the posterior."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from pmbayes.base.arrays import Floats
from pmbayes.checking.engine import Settings
from pmbayes.checking.equivalence.pairing import Side
from pmbayes.checking.reference import health
from pmbayes.stats import distances, loo
from pmbayes.stats.convergence import ChainStatistics

_RUN = Settings(draws=500, tune=300, target_accept=0.9, chains=2, low_rank=False)
_MIN_ESS_SHARE = 0.3  # the weights' effective sample size must be this share of the draws
REWEIGHTED, TWO_RUNS = "reweighting a short run", "a short run of each"


@dataclass(frozen=True)
class Effect:
    """The second model's posterior against the first's, in the scalar where each changes most.

    Attributes
    ----------
    shift : how far the mean of `shifted` moves, in the first model's sds
    ratio : the second model's sd of `scaled`, divided by the first's
    method : "reweighting a short run" or "a short run of each"
    converged : whether the chains of those runs agree
    """

    shifted: str
    shift: float
    scaled: str
    ratio: float
    method: str
    pareto_k: float | None
    converged: bool

    @classmethod
    def of(
        cls, sides: tuple[Side, Side], names: list[str], rng: np.random.Generator, *, covered: bool
    ) -> "Effect":
        """Estimate it, by importance weights if the first support has `covered` the second."""
        runs = [sides[0].run(_RUN, rng)]
        ours = theirs = runs[0].reshape(-1, len(names))
        with np.errstate(invalid="ignore"):
            log_ratios = sides[1].log_density(ours) - sides[0].log_density(ours)
        pareto_k, ess = distances.importance(log_ratios[None])
        weights = None
        if covered and (pareto_k or 0) <= loo.PARETO_K and (ess or 0) > _MIN_ESS_SHARE * len(ours):
            weights = softmax(log_ratios)
        else:
            runs.append(sides[1].run(_RUN, rng))
            theirs = runs[1].reshape(-1, len(names))
        (mean, sd), (other_mean, other_sd) = _moments(ours, None), _moments(theirs, weights)
        varies = sd > 1e-12 * np.abs(mean)
        shifts = np.divide(other_mean - mean, sd, out=np.zeros(len(sd)), where=varies)
        ratios = np.divide(other_sd, sd, out=np.ones(len(sd)), where=varies)
        shifted, scaled = np.abs(shifts).argmax(), np.abs(np.log(ratios + 1e-300)).argmax()
        return cls(
            shifted=names[shifted],
            shift=float(shifts[shifted]),
            scaled=names[scaled],
            ratio=float(ratios[scaled]),
            method=TWO_RUNS if weights is None else REWEIGHTED,
            pareto_k=pareto_k,
            converged=all(ChainStatistics.of(run).rhat_of_varying < health.APART for run in runs),
        )

    def __str__(self) -> str:
        if abs(self.shift) < 0.005 and abs(self.ratio - 1) < 0.005:
            moved = "That moves no mean by 0.01 sd, and no sd by 1%"
        else:
            moved = (
                f"That moves the mean of {self.shifted} by about {self.shift:+.2g} sd, and makes "
                f"the sd of {self.scaled} {self.ratio:.3g} times as large"
            )
        doubt = "" if self.converged else ", whose chains disagree"
        return f"{moved} (from {self.method}{doubt})."


def _moments(rows: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    mean = np.average(rows, axis=0, weights=weights)
    return mean, np.average((rows - mean) ** 2, axis=0, weights=weights) ** 0.5
