"""One sampler on a bench: run it, judge it, and measure how far off it is."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pmbayes.arrays import Floats, Ints
from pmbayes.errors import InputError, SamplerError, listing, trace
from pmbayes.jobs.bench import Bench
from pmbayes.jobs.common import stream
from pmbayes.records import Hidden, Merged, Omitted, unpack
from pmbayes.samplers.chains import Chains
from pmbayes.samplers.protocol import Sampler
from pmbayes.stats import distances
from pmbayes.stats.convergence import ChainStatistics
from pmbayes.stats.distances import Distances
from pmbayes.stats.ess import distinct_size
from pmbayes.stats.findings import Finding
from pmbayes.stats.verdict import INCONCLUSIVE
from pmbayes.targets import variables
from pmbayes.targets.given import Given
from pmbayes.targets.protocol import Target


@dataclass(frozen=True)
class Regret:
    """A sampler's regret as a policy, against exact draws' on the same trials and warm-up."""

    horizon: int
    trials: int
    warmup: int
    regret: float
    exact_regret: float
    excess: float
    excess_se: float
    note: str


@dataclass(frozen=True)
class NoRegret:
    """Why a sampler could not play."""

    error: str


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Assessment:
    """What became of one sampler.

    Attributes
    ----------
    verdict : "match", "differs" or "inconclusive"
    reason : str
    within_tolerance : bool or None
        Whether all means and spreads are shown to be within the tolerances. None if not known.
    p : (chain, draw, column) array, or None
        Its draws, if it gave any that could be compared.
    ess : float or None
        The least ESS that the verdict used.
    missing, extra : the variables that only the reference has, and only the draws
    extra_loss : float or None
        The posterior expected loss of one round played on these draws, less that of one played
        on the posterior's. Too little exploration makes it negative.
    pareto_k, importance_ess : float or None
        Of the ratios of the posterior to the sampler's own density, if it gave one.
    """

    verdict: str
    reason: str
    within_tolerance: bool | None = None
    draws_needed: int | None = None
    exact: bool = False
    approximation: bool = False
    draws: Omitted[int | None] = None
    findings: list[Finding] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    extra: list[str] = field(default_factory=list)
    ess: float | None = None
    statistics: Merged[ChainStatistics | None] = None
    distances: Merged[Distances | None] = None
    prob_best: Omitted[Floats | None] = None
    extra_loss: Omitted[float | None] = None
    pareto_k: float | None = None
    importance_ess: float | None = None
    run: Merged[Chains | None] = None
    ess_per_second: Omitted[float | None] = None
    own_density_verdict: Omitted[str | None] = None
    own_density_reason: Omitted[str | None] = None
    regret: Omitted[Regret | NoRegret | None] = None
    file: str | None = None
    p: Hidden[Floats | None] = None
    columns: Hidden[Ints | None] = None  # of `p`, among the reference's
    given: Hidden[Given | None] = None
    fit: Hidden[tuple[str, Floats, Floats] | None] = None
    notes: Hidden[tuple[str, ...]] = ()
    traceback: Hidden[str] = ""

    def __repr__(self) -> str:
        return f"Assessment(verdict={self.verdict!r}, reason={self.reason!r})"

    @property
    def details(self) -> dict[str, Any]:
        """All else that report.json holds for it."""
        return {
            key: one
            for key, one in unpack(self).items()
            if key not in ("verdict", "reason", "file")
        }


def drawn(
    target: Target, sampler: Sampler, chains: int, draws: int, seed: int
) -> Chains | Assessment:
    """Run the sampler. If it fails, that is its verdict and nobody else's loss."""
    try:
        run = Chains.run(sampler, target, chains, draws, stream(seed, sampler.name))
        return replace(run, given=run.given.in_order(target.order))
    except (SamplerError, InputError) as error:
        return Assessment(verdict=INCONCLUSIVE, reason=f"No draws: {error}", traceback=trace(error))


def of_sampler(bench: Bench, sampler: Sampler, run: Chains | Assessment, seed: int) -> Assessment:
    """Judge and measure what `drawn` gave."""
    if isinstance(run, Assessment):
        found = run
    else:
        found = replace(
            of_draws(bench, sampler.name, run.given, seed, independent=sampler.independent), run=run
        )
        if found.ess is not None:
            found = replace(found, ess_per_second=found.ess / run.seconds)
        if found.distances is not None and run.log_density is not None:
            found = _with_importance(bench, found, run.given, run.log_density)
    return replace(found, exact=sampler.exact, approximation=sampler.approximation)


def of_draws(
    bench: Bench, name: str, given: Given, seed: int, *, independent: bool = False
) -> Assessment:
    """Judge and measure draws."""
    judged = bench.judge(given, stream(seed, f"judge {name}"), independent=independent)
    target = bench.target
    reference = bench.reference
    judgement, p, columns = judged.judgement, judged.p, judged.columns
    missing = [one.name for one in bench.chosen(target.variables) if one not in given.variables]
    sides = {"the reference has": missing, "its draws have": given.extra}
    notes = [
        f"{name}: only {side} {listing(names)}, which was not judged."
        for side, names in sides.items()
        if names
    ]
    found = Assessment(
        verdict=judgement.verdict,
        reason=judgement.reason,
        within_tolerance=judgement.within_tolerance,
        draws_needed=judgement.draws_needed,
        draws=given.p[..., 0].size,
        findings=judgement.findings,
        missing=missing,
        extra=given.extra,
        importance_ess=given.importance_ess,
        fit=judged.fit,
        notes=(*given.notes, *notes, *(f"{name}: {note}" for note in judged.notes)),
    )
    if p is None:
        return found
    p, game = target.tidy(p), target.game
    tested = judgement.ess > 0
    statistics = ChainStatistics.of(p).at_most(
        judgement.most_ess if tested else distinct_size(p), p[..., 0].size
    )
    found = replace(
        found,
        p=p,
        columns=columns,
        given=given,
        ess=judgement.ess if tested else min(statistics.ess, p[..., 0].size),
        statistics=statistics.among(columns, reference.p.shape[-1]),
        prob_best=game.prob_best(p) if game else None,
    )
    if not reference.healthy:
        return found
    sizes = (
        min(np.nanmedian(one.ess_bulk), x[..., 0].size)
        for one, x in ((statistics, p), (reference.statistics, reference.p))
    )
    noise = sum(1 / size for size in sizes)
    chances = (game.prob_best(p), game.prob_best(reference.p)) if game else None
    true = reference.p if len(columns) == reference.p.shape[-1] else reference.p[..., columns]
    extra = (
        float((chances[0] - chances[1]) @ game.gaps(reference.statistics.mean))
        if game and chances
        else None
    )
    return replace(found, distances=Distances.of(p, true, chances, noise), extra_loss=extra)


def _with_importance(bench: Bench, found: Assessment, given: Given, own: Floats) -> Assessment:
    free = [one for one in bench.target.variables if one.free]
    if not set(free) <= set(given.variables):
        return found
    density = bench.target.log_density(given.p[..., variables.columns(given.variables, free)])
    if density is None:
        return found
    pareto_k, ess = distances.importance(density - own)
    return replace(found, pareto_k=pareto_k, importance_ess=ess)
