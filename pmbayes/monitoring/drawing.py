"""Draws from the posterior of a game, for use and not for judging."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from pmbayes.base import limits
from pmbayes.base.errors import BudgetError, SamplerError
from pmbayes.base.records import unpack
from pmbayes.base.seeds import stream
from pmbayes.base.variables import Variable
from pmbayes.checking.reference import saved
from pmbayes.checking.reference.obtain import obtain
from pmbayes.checking.sampler import Draws, Sampler, SamplerSpec
from pmbayes.checking.sampling import run_sampler
from pmbayes.checking.target import Target
from pmbayes.io.draws import Trace
from pmbayes.monitoring.games import Game
from pmbayes.monitoring.posteriors import AnyPosterior
from pmbayes.monitoring.pricing import rising
from pmbayes.monitoring.pricing.demand import demand_draws
from pmbayes.monitoring.samplers import registry
from pmbayes.monitoring.targets import AnyGameTarget

if TYPE_CHECKING:
    import xarray


def draw(
    target: AnyGameTarget, spec: SamplerSpec, draws: int, chains: int, seed: int, budget: int | None
) -> Trace:
    """Run a sampler. Where `exact` cannot serve, NUTS stands in, and the trace's notes say so."""
    posterior, chains = target.subject, limits.whole("chains", chains, 1, limits.CHAINS)
    draws = limits.draws(draws, chains * len(posterior.game.outcomes))
    if target.about.demand_rises:
        return _draw_rising(target, spec, draws, chains, seed)
    sampler: Sampler = registry.for_game(spec, posterior.game, budget)
    notes = []
    if sampler.kind == "exact" and posterior.prior.family == "custom":
        sampler = _nuts(target, chains, draws, stream(seed, "nuts"))
        notes.append(
            f"exact cannot serve prior {posterior.prior}, so the draws come from NUTS and "
            "are not exact."
        )
    elif sampler.kind == "exact" and budget is None and beyond_exact(posterior, seed):
        sampler = _nuts(target, chains, draws, stream(seed, "nuts"))
        notes.append(
            "exact cannot reach these overlapping intervals, so the draws come from NUTS and are "
            "not exact. They passed the reference's checks of health."
        )
    elif not sampler.exact:
        notes.append(f"Draws from {sampler.name} are not exact; check them with validate.")
    trace = run_sampler(sampler, target, chains, draws, stream(seed, sampler.name))
    return replace(trace, notes=tuple(notes))


def _draw_rising(target: AnyGameTarget, spec: object, draws: int, chains: int, seed: int) -> Trace:
    """Draw from the model in which demand may rise, and name its prior in the target's `about`."""
    posterior, notes = target.subject, []
    prior = "beta:{:.3g},{:.3g}".format(*rising.prior(posterior.read.first))
    target.about = replace(target.about, prior=prior)
    sampler = Sampler("exact", rising.sample_p, "exact", exact=True)
    trace = run_sampler(sampler, target, chains, draws, stream(seed, "rising"))
    if spec != "exact" or posterior.prior_was_given:
        notes.append(
            "--sampler and --prior serve the model in which demand falls, and were not used. "
            "--pooled keeps that model."
        )
    if posterior.game.past:
        notes.append("Where demand rises, only each person's first answer is used.")
    return replace(trace, notes=tuple(notes))


def groups(target: AnyGameTarget, trace: Trace, seed: int | None) -> "dict[str, xarray.Dataset]":
    """The draws as ArviZ's groups, with how they were made."""
    if target.about.demand_rises:  # then p is no probability, and the fingerprint is not its own
        demand = demand_draws(trace.draws).reshape(*trace.draws.shape[:2], -1)
        variable = Variable("demand", (target.about.actions[: demand.shape[-1]],), ("price",))
        about: dict[str, Any] = {"sampler": trace.name, "method": rising.METHOD, "seed": seed}
        return saved.groups(target, (variable,), demand, fingerprint=None, **about, exact=1)
    about = {"sampler": trace.name, "exact": int(trace.exact), **unpack(trace.cost)}
    about |= {"seed": seed, "warnings": " ".join(trace.notes) or None}
    return saved.groups(target, target.variables, trace.draws, **about)


def beyond_exact(posterior: AnyPosterior, seed: int) -> bool:
    """Whether interval data make `exact` accept under one proposal in a thousand."""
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
