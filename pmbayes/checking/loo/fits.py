"""A model's fit, with how well it predicts each observation that is left out."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from pmbayes.base import limits
from pmbayes.base.arrays import Floats
from pmbayes.base.errors import InputError
from pmbayes.base.progress import Progress, announcer
from pmbayes.base.seeds import stream
from pmbayes.checking.reference.obtain import obtain
from pmbayes.checking.target import Model, Target
from pmbayes.stats import loo

_KEPT = 2_000  # draws a chain at which the log-likelihood is worked out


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


def of_model(target: Model, name: str, count: int, seed: int, progress: Progress) -> Fit:
    """Make the model's reference, thin it, and leave out each of its `count` observations."""
    progress(f"Fitting {name}", 0, 0)
    run = obtain(target, None, stream(seed, name), announcer(progress))
    kept = min(_KEPT, limits.JUDGED_VALUES // count // len(run.p))
    p = run.p[:, :: math.ceil(run.p.shape[1] / kept)]
    progress(f"Leaving out each observation of {name}", 0, 0)
    log_chance = target.pointwise(p[..., target.free_columns])
    if not np.isfinite(log_chance).all():
        raise InputError(f"model {name}: its log-likelihood is not finite at some of its draws")
    elpd, k, failure = left_out(log_chance, np.fmin.reduce(run.monitored_statistics.ess_bulk))
    in_sample = logsumexp(log_chance, axis=(0, 1)) - np.log(p[..., 0].size)
    least = log_chance.min(axis=(0, 1))
    return Fit(target, p, "NUTS", run.problems, elpd, in_sample, least, k, failure)


def left_out(log_chance: Floats, ess: float) -> tuple[Floats, Floats, str]:
    """The result of `loo.leave_one_out`, for draws with this ESS."""
    return loo.leave_one_out(log_chance, float(np.fmin(ess / log_chance[..., 0].size, 1)))
