"""`sample` and `summarize`: draws, and what they say about the best action."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pmbayes import limits
from pmbayes.arrays import Floats, Ints
from pmbayes.compat import inference_data
from pmbayes.errors import BudgetError, SamplerError
from pmbayes.games import Game
from pmbayes.games.catalogue import is_pricing
from pmbayes.jobs.common import Outcome, require, stream
from pmbayes.pricing import demand, doubts
from pmbayes.pricing.demand import Band, Pricing
from pmbayes.pricing.segments import Contrast, Segment, contrasts
from pmbayes.records import Hidden, Merged, Omitted, unpack
from pmbayes.reference import saved
from pmbayes.reference.obtain import obtain
from pmbayes.samplers import registry
from pmbayes.samplers.chains import Chains
from pmbayes.samplers.protocol import Draws, Sampler
from pmbayes.targets import AnyPosterior
from pmbayes.targets.protocol import OutsideSupport, Target
from pmbayes.targets.resolve import as_target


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


def _draw(
    posterior: AnyPosterior, spec: Any, draws: int, chains: int, seed: int, budget: int | None
) -> Drawn:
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
    elif sampler.kind == "exact" and budget is None and _beyond_exact(posterior, seed):
        sampler = _nuts(target, chains, draws, stream(seed, "nuts"))
        warnings.append(
            "exact cannot reach these overlapping intervals, so the draws come from NUTS and are "
            "not exact. They passed the reference's checks of health."
        )
    elif not sampler.exact:
        warnings.append(f"Draws from {sampler.name} are not exact; check them with validate.")
    run = Chains.run(sampler, target, chains, draws, stream(seed, sampler.name))
    return Drawn(sampler.name, sampler.exact, run, target, seed, warnings)


def _beyond_exact(posterior: AnyPosterior, seed: int) -> bool:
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
            "a heavier --prior, or for prices fewer of them with --bins"
        )
    flat = reference.p.reshape(-1, reference.p.shape[-1])
    parts = iter(
        flat[np.linspace(0, len(flat) - 1, chains * draws).astype(int)].reshape(chains, draws, -1)
    )
    return Sampler("nuts", lambda *_: Draws(next(parts), method="NUTS"), "nuts")


def sample(
    posterior: AnyPosterior,
    draws: int = 10_000,
    *,
    sampler: registry.SamplerSpec = "exact",
    chains: int = 1,
    seed: int | None = None,
    budget: int | None = None,
) -> Any:
    """Draw from a posterior. NUTS stands in for `exact`, and says so, under a prior of your own
    and on intervals that no envelope reaches.

    Parameters
    ----------
    draws : int
        In each chain.
    sampler : name, `file.py:function`, or a function `(posterior, draws, rng)`
    budget : int, optional
        The most proposals that a rejection sampler may spend on a chain.

    Returns
    -------
    `arviz.InferenceData` on ArviZ 0.23, `xarray.DataTree` on ArviZ 1
        With `posterior["p"]` over chain, draw and outcome, and the groups for `az.loo` and
        predictive plots. `posterior.attrs` says whether the draws are exact, by which method,
        and at what acceptance rate.
    """
    return inference_data(
        _draw(posterior, sampler, draws, chains, limits.seed(seed), budget).groups()
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Summary(Outcome):
    """What `summarize` returns."""

    drawn: Merged[Drawn]
    mean: Floats
    sd: Floats
    interval: Band
    expected_loss: Floats
    best_action: str
    prob_best: Floats
    next_batch: Ints
    pricing: Merged[Pricing | None]
    segments: Omitted[dict[str, Segment] | None] = None
    contrasts: Omitted[list[Contrast] | None] = None


def summarize(
    posterior: AnyPosterior,
    draws: int = 10_000,
    *,
    sampler: registry.SamplerSpec = "exact",
    batch: int = 100,
    seed: int | None = None,
    budget: int | None = None,
) -> Summary:
    """The posterior's means, each action's chance of being best, and how to split a `batch`.

    For a pricing game it adds demand and revenue with 95% bands, willingness to pay and any
    segments, and warns where the prior decides them. The other arguments are those of `sample`.
    """
    seed, batch = limits.seed(seed), limits.whole("batch", batch, 1, limits.COUNT)
    require(posterior, AnyPosterior, "summarize", "a Posterior")
    limits.draws(draws, len(posterior.game.actions) * (1 + len(getattr(posterior, "segments", ()))))
    drawn = _draw(posterior, sampler, draws, 1, seed, budget)
    game = posterior.game.playable if isinstance(posterior.game, Game) else posterior.game
    p, warnings, pricing = drawn.chains.given.p[0], [*posterior.warnings, *drawn.warnings], None
    try:
        OutsideSupport.check(~np.isfinite(p), "")
        drawn.target.check_support(p, 0.0)
    except OutsideSupport:
        raise SamplerError(f"{drawn.sampler} gave draws that are NaN or off the simplex") from None
    mean, chances = p.mean(axis=0), game.prob_best(p)
    if is_pricing(game):
        pricing = Pricing.of(drawn.target.subject, p, stream(seed, "pricing"))
        warnings += doubts.warnings(drawn.target.subject, p, stream(seed, "other prior"))
    segments, parts = {}, {}
    for name, own in getattr(posterior, "segments", {}).items():
        own_seed = int(stream(seed, f"segment {name}").integers(2**62))
        one = summarize(own, draws, sampler=sampler, seed=own_seed, budget=budget)
        assert one.pricing is not None
        segments[name] = Segment(
            own.read, one.drawn.exact, one.best_action, one.prob_best, one.pricing
        )
        parts[name] = one.drawn.chains.given.p[0]
        warnings += [f"{name}: {text}" for text in one.warnings if text not in warnings]
    return Summary(
        about=replace(drawn.target.about, actions=game.actions),
        seed=seed,
        warnings=warnings,
        drawn=drawn,
        mean=mean,
        sd=p.std(axis=0),
        interval=Band.of(p),
        expected_loss=game.expected_loss(mean),
        best_action=game.actions[int(game.gaps(mean).argmin())],
        prob_best=chances,
        next_batch=demand.split(chances, batch),
        pricing=pricing,
        segments=segments or None,
        contrasts=contrasts(game, parts) if parts and isinstance(game, Game) else None,
    )
