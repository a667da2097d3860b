"""Exact draws of `models/rising.py`, in which demand may rise with the price."""

from dataclasses import dataclass, replace

import numpy as np
import xarray
from pmbayes.base.seeds import stream

from pmbayes.base import limits
from pmbayes.base.arrays import Floats, Ints
from pmbayes.base.variables import Variable
from pmbayes.checking.reference import saved
from pmbayes.checking.sampler import Draws, Sampler
from pmbayes.checking.sampling import Chains
from pmbayes.monitoring.drawing import Drawn
from pmbayes.monitoring.posteriors import Posterior
from pmbayes.monitoring.targets import GameTarget


def prior(first: Ints) -> Floats:
    """The two shapes of the Beta prior, from the sales and refusals at each price."""
    return (first.sum(axis=0) + 0.5) / (first.sum() + 1)


def sample(first: Ints, draws: int, rng: np.random.Generator) -> Floats:
    """Draws (draw, price) of the chance of a sale. Each price's posterior is a Beta."""
    shapes = first + prior(first)
    return rng.beta(shapes[:, 0], shapes[:, 1], (draws, len(first)))


@dataclass(frozen=True, eq=False)
class RisingDrawn(Drawn):
    """Its p holds the fall in demand from each price to the next, which is negative at a rise.

    Earnings are the same linear function of p as under falling demand.
    """

    def groups(self) -> dict[str, xarray.Dataset]:
        """The draws as ArviZ's groups, with the variable `demand`, since p is no probability."""
        demand = self.chains.given.p[..., :0:-1].cumsum(axis=-1)[..., ::-1].clip(0, 1)
        held = (Variable("demand", (self.target.about.actions[: demand.shape[-1]],), ("price",)),)
        return saved.groups(
            self.target,
            held,
            demand,
            sampler=self.sampler,
            method=self.chains.method,
            seed=self.seed,
            exact=1,
            fingerprint=None,  # which is that of the posterior in which demand falls
        )


def draw(posterior: Posterior, spec: object, draws: int, chains: int, seed: int) -> RisingDrawn:
    """Draw from a log whose demand rises. `spec` names the sampler that was asked for."""
    assert posterior.read is not None
    first, target = posterior.read.first, GameTarget(posterior)
    chains = limits.whole("chains", chains, 1, limits.CHAINS)
    draws = limits.draws(draws, chains * len(posterior.game.outcomes))

    def falls(_: Posterior, count: int, rng: np.random.Generator) -> Draws:
        p = -np.diff(sample(first, count, rng), prepend=1, append=0)
        return Draws(p, method="a Beta at each price")

    target.about = replace(target.about, prior="beta:{:.3g},{:.3g}".format(*prior(first)))
    sampler = Sampler("exact", falls, "exact", exact=True)
    run = Chains.run(sampler, target, chains, draws, stream(seed, "rising"))
    warnings = []
    if spec != "exact" or posterior.has_own_prior:
        warnings.append(
            "--sampler and --prior serve the model in which demand falls, and were not used. "
            "--pooled keeps that model."
        )
    if posterior.game.past:
        warnings.append("Where demand rises, only each person's first answer is used.")
    return RisingDrawn("exact", True, run, target, seed, warnings)
