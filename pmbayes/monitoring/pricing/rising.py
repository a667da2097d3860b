"""Exact draws of `models/rising.py`, in which demand may rise with the price."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray

from pmbayes.base import limits
from pmbayes.base.arrays import Floats, Ints
from pmbayes.base.seeds import stream
from pmbayes.base.variables import Variable
from pmbayes.checking.reference import saved
from pmbayes.checking.sampler import Draws, Sampler
from pmbayes.checking.sampling import run_sampler
from pmbayes.checking.target import Target
from pmbayes.io.draws import Trace
from pmbayes.monitoring.posteriors import Posterior
from pmbayes.monitoring.targets import GameTarget

_METHOD = "a Beta at each price"


def prior(first: Ints) -> Floats:
    """The two shapes of the Beta prior, from the sales and refusals at each price."""
    return (first.sum(axis=0) + 0.5) / (first.sum() + 1)


def sample(first: Ints, draws: int, rng: np.random.Generator) -> Floats:
    """Draws (draw, price) of the chance of a sale. Each price's posterior is a Beta."""
    shapes = first + prior(first)
    return rng.beta(shapes[:, 0], shapes[:, 1], (draws, len(first)))


def groups(target: Target, trace: Trace, seed: int | None) -> dict[str, xarray.Dataset]:
    """The draws as ArviZ's groups, with the variable `demand`, since p is no probability."""
    demand = trace.draws[..., :0:-1].cumsum(axis=-1)[..., ::-1].clip(0, 1)
    variable = Variable("demand", (target.about.actions[: demand.shape[-1]],), ("price",))
    about: dict[str, Any] = {"sampler": trace.name, "method": _METHOD, "seed": seed, "exact": 1}
    # The target's fingerprint is that of the posterior in which demand falls.
    return saved.groups(target, (variable,), demand, fingerprint=None, **about)


def draw(target: GameTarget, spec: object, draws: int, chains: int, seed: int) -> Trace:
    """Draw from a log whose demand rises, and name that model's prior in the target's `about`.

    `spec` names the sampler that was asked for. The draws are of p: the fall in demand from each
    price to the next, which is negative at a rise. Earnings are the usual linear function of it.
    """
    posterior = target.subject
    first = posterior.read.first
    chains = limits.whole("chains", chains, 1, limits.CHAINS)
    draws = limits.draws(draws, chains * len(posterior.game.outcomes))

    def falls(_: Posterior, count: int, rng: np.random.Generator) -> Draws:
        p = -np.diff(sample(first, count, rng), prepend=1, append=0)
        return Draws(p, method=_METHOD)

    target.about = replace(target.about, prior="beta:{:.3g},{:.3g}".format(*prior(first)))
    sampler = Sampler("exact", falls, "exact", exact=True)
    trace = run_sampler(sampler, target, chains, draws, stream(seed, "rising"))
    warnings = []
    if spec != "exact" or posterior.prior_was_given:
        warnings.append(
            "--sampler and --prior serve the model in which demand falls, and were not used. "
            "--pooled keeps that model."
        )
    if posterior.game.past:
        warnings.append("Where demand rises, only each person's first answer is used.")
    return replace(trace, notes=tuple(warnings))
