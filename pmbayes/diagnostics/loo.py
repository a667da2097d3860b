"""Leave-one-out comparison of models of one log.

Observations with the same action and symbol have the same likelihood. So PSIS runs on one column
for each such pair, which leaves out one observation, and the results are weighted by the counts.
"""

from dataclasses import dataclass

import numpy as np

from pmbayes.arrays import Floats
from pmbayes.reference.compat import psis_loo
from pmbayes.targets import Posterior

PARETO_K = 0.7  # above this PSIS is unreliable


@dataclass(frozen=True, eq=False)
class Fit:
    """For each of `game.pairs`: its leave-one-out log density, k-hat, and predicted frequency.

    `predicted` holds the 5%, 50% and 95% points of the frequency in a replicate of the log.
    """

    elpd: Floats
    pareto_k: Floats
    predicted: Floats


def fit(posterior: Posterior, p: Floats, efficiency: float, rng: np.random.Generator) -> Fit:
    """PSIS-LOO from a model's draws (chain, draw, M), whose ESS is `efficiency` of their number."""
    game, counts = posterior.game, posterior.pair_counts
    elpd, pareto_k = np.zeros(len(counts)), np.full(len(counts), np.nan)
    plays = np.maximum(posterior.counts.sum(axis=1)[game.pairs[:, 0]], 1)
    predicted = np.empty((3, len(counts)))
    for column, row in enumerate(game.signal):
        chance = np.clip(p @ row, 1e-300, 1)
        replicate = rng.binomial(plays[column], chance) / plays[column]
        predicted[:, column] = np.quantile(replicate, [0.05, 0.5, 0.95])
        if counts[column] == 0:
            continue
        log_chance = np.log(chance)
        if np.ptp(log_chance) < 1e-9:  # as for a price that always sells: nothing to smooth
            elpd[column] = log_chance.mean()
        else:
            (elpd[column],), (k,) = psis_loo(log_chance[..., None], efficiency)
            pareto_k[column] = np.inf if np.isnan(k) else k
    return Fit(elpd, pareto_k, predicted)


def total(pointwise: Floats, counts: Floats) -> tuple[float, float]:
    """The sum over all observations, and its standard error."""
    mean = np.average(pointwise, weights=counts)
    return float(counts @ pointwise), float(np.sqrt(counts @ (pointwise - mean) ** 2))
