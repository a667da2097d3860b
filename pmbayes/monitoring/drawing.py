"""Draws from the posterior of a game, for use and not for judging."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pmbayes.base.seeds import stream

from pmbayes.base import limits
from pmbayes.base.errors import BudgetError, SamplerError, require
from pmbayes.base.records import Hidden, Merged, unpack
from pmbayes.checking.reference import saved
from pmbayes.checking.reference.obtain import obtain
from pmbayes.checking.sampler import Draws, Sampler
from pmbayes.checking.sampling import Chains
from pmbayes.checking.target import Target
from pmbayes.monitoring.games import Game
from pmbayes.monitoring.posteriors import AnyPosterior
from pmbayes.monitoring.samplers import registry
from pmbayes.workflows.resolve import as_target


@dataclass(frozen=True, eq=False)
class Drawn:
    """One sampler's chains."""

    sampler: str
    exact: bool
    chains: Merged[Chains]
    target: Hidden[Target]
    seed: Hidden[int]
    warnings: Hidden[list[str]]

    def groups(self) -> dict[str, Any]:
        """The draws as ArviZ's groups, with how they were made."""
        about = {
            **unpack(self),
            "exact": int(self.exact),
            "seed": self.seed,
            "warnings": " ".join(self.warnings) or None,
        }
        return saved.groups(self.target, self.target.variables, self.chains.given.p, **about)


def draw(
    posterior: AnyPosterior, spec: Any, draws: int, chains: int, seed: int, budget: int | None
) -> Drawn:
    """Run a sampler. Where `exact` cannot serve, NUTS stands in, with a warning."""
    require(posterior, AnyPosterior, "sampling", "a Posterior")
    chains = limits.whole("chains", chains, 1, limits.CHAINS)
    draws, target = limits.draws(draws, chains * len(posterior.game.outcomes)), as_target(posterior)
    sampler, warnings = registry.resolve(spec, target, budget), []
    if sampler.kind == "exact" and posterior.prior.family == "custom":
        sampler = _nuts(target, chains, draws, stream(seed, "nuts"))
        warnings.append(
            f"exact cannot serve prior {posterior.prior}, so the draws come from NUTS and "
            "are not exact."
        )
    elif sampler.kind == "exact" and budget is None and beyond_exact(posterior, seed):
        sampler = _nuts(target, chains, draws, stream(seed, "nuts"))
        warnings.append(
            "exact cannot reach these overlapping intervals, so the draws come from NUTS and are "
            "not exact. They passed the reference's checks of health."
        )
    elif not sampler.exact:
        warnings.append(f"Draws from {sampler.name} are not exact; check them with validate.")
    run = Chains.run(sampler, target, chains, draws, stream(seed, sampler.name))
    return Drawn(sampler.name, sampler.exact, run, target, seed, warnings)


def beyond_exact(posterior: AnyPosterior, seed: int) -> bool:
    """For interval data: whether a trial run accepts under one proposal in a thousand."""
    if not isinstance(posterior.game, Game) or not posterior.game.past:
        return False
    try:
        registry.for_game("exact", posterior.game, 200_000).run(posterior, 200, stream(seed, "try"))
    except BudgetError:
        return True
    return False


def _nuts(target: Target, chains: int, draws: int, rng: np.random.Generator) -> Sampler:
    """A healthy reference, thinned or lengthened to the draws that are wanted."""
    reference = obtain(target, "pymc", rng, at_least=chains * draws)
    if not reference.healthy:
        raise SamplerError(
            f"NUTS found no healthy draws under this prior: {'; '.join(reference.problems)}. Try "
            "a heavier prior; or for prices, fewer of them with --bins"
        )
    flat = reference.p.reshape(-1, reference.p.shape[-1])
    parts = iter(
        flat[np.linspace(0, len(flat) - 1, chains * draws).astype(int)].reshape(chains, draws, -1)
    )
    return Sampler("nuts", lambda *_: Draws(next(parts), method="NUTS"), "nuts")
