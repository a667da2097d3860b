"""A model's fit, with how well it predicts each observation that is left out."""

import math
from dataclasses import dataclass

import numpy as np
from pmbayes.base.seeds import stream
from scipy.special import logsumexp

from pmbayes.base import limits, variables
from pmbayes.base.arrays import Floats, Ints
from pmbayes.base.errors import BudgetError, InputError
from pmbayes.base.progress import Progress, saying
from pmbayes.checking.reference.obtain import obtain
from pmbayes.checking.target import Model, Target
from pmbayes.monitoring.posteriors import Posterior
from pmbayes.monitoring.posteriors.posterior import on_simplex
from pmbayes.monitoring.pricing.demand import first_offers
from pmbayes.monitoring.samplers import exact
from pmbayes.monitoring.targets import GameTarget
from pmbayes.stats import loo

_CHAINS, _DRAWS = 4, 10_000  # of a game's model
_KEPT = 2_000  # draws a chain of any other, at which its log-likelihood is worked out


@dataclass(frozen=True, eq=False)
class Fit:
    """One model's draws, and what they predict for each observation, or each of `game.pairs`.

    `least` is each observation's lowest log-likelihood among the draws. `predicted` holds the 5%,
    50% and 95% points of a pair's frequency in a replicate of the log.
    """

    target: Target
    p: Floats
    method: str
    problems: list[str]
    elpd: Floats
    in_sample: Floats
    least: Floats
    pareto_k: Floats
    failure: str
    predicted: Floats | None = None


def observed(posterior: Posterior) -> tuple[Floats, Ints]:
    """For each pair, how often it was seen and its action played; of intervals, at first offers."""
    game, counts = posterior.game, posterior.counts
    if game.past:
        sales, offers = first_offers(posterior)
        counts = np.zeros_like(counts)
        counts[: len(sales), :2] = np.column_stack([sales, offers - sales])
    return counts[game.shows].astype(float), counts.sum(axis=1)[game.pairs[:, 0]]


def of_game(posterior: Posterior, name: str, seed: int, progress: Progress) -> Fit:
    """Draw by `exact` where it can, or else by NUTS; then leave each kind of observation out."""
    progress(f"Fitting {name}", 0, 0)
    target, counts = GameTarget(posterior), posterior.pair_counts
    try:
        generators = stream(seed, name).spawn(_CHAINS)
        p = np.array([exact.sample(posterior, _DRAWS, rng).p for rng in generators])
        method, problems, ess = "exact", [], math.inf
    except (BudgetError, InputError):
        run = obtain(target, None, stream(seed, name), saying(progress))
        p, method, problems, ess = run.p, "NUTS", run.problems, np.fmin.reduce(run.ess_bulk)
    if not on_simplex(p):
        raise InputError(f"model {name}: p must hold a probability for each outcome, and sum to 1")
    plays, rng = np.maximum(observed(posterior)[1], 1), stream(seed, f"replicates {name}")
    table, failure = np.zeros((7, len(counts))), ""
    for column, row in enumerate(posterior.game.signal):
        chance = np.clip(p @ row, 1e-300, 1)
        elpd, k = 0.0, np.nan
        if counts[column]:
            (elpd,), (k,), failed = _left_out(np.log(chance)[..., None], ess)
            failure = failure or failed
        replicates = rng.binomial(plays[column], chance) / plays[column]
        predicted = np.quantile(replicates, [0.05, 0.5, 0.95])
        table[:, column] = elpd, np.log(chance.mean()), np.log(chance.min()), k, *predicted
    elpds, in_sample, least, pareto_k = table[:4]
    return Fit(target, p, method, problems, elpds, in_sample, least, pareto_k, failure, table[4:])


def of_model(target: Model, name: str, count: int, seed: int, progress: Progress) -> Fit:
    """Make its reference, thin that, and leave each of its `count` observations out."""
    progress(f"Fitting {name}", 0, 0)
    run = obtain(target, None, stream(seed, name), saying(progress))
    kept = min(_KEPT, limits.JUDGED_VALUES // count // len(run.p))
    p = run.p[:, :: math.ceil(run.p.shape[1] / kept)]
    progress(f"Leaving out each observation of {name}", 0, 0)
    log_chance = target.pointwise(p[..., variables.free_columns(target.variables)])
    if not np.isfinite(log_chance).all():
        raise InputError(f"model {name}: its log-likelihood is not finite at some of its draws")
    elpd, k, failure = _left_out(log_chance, np.fmin.reduce(run.gated_statistics.ess_bulk))
    in_sample = logsumexp(log_chance, axis=(0, 1)) - np.log(p[..., 0].size)
    least = log_chance.min(axis=(0, 1))
    return Fit(target, p, "NUTS", run.problems, elpd, in_sample, least, k, failure)


def _left_out(log_chance: Floats, ess: float) -> tuple[Floats, Floats, str]:
    return loo.leave_one_out(log_chance, float(np.fmin(ess / log_chance[..., 0].size, 1)))
