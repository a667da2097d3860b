"""`validate` and `judge`: do these samplers, or these draws, come from this posterior?"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pmbayes import limits
from pmbayes.arrays import Floats
from pmbayes.errors import InputError, listing
from pmbayes.io import draws as readers
from pmbayes.jobs import assessment
from pmbayes.jobs.assessment import Assessment
from pmbayes.jobs.bench import Bench
from pmbayes.jobs.common import Outcome, Progress, by_name, exit_status, saying, silent, stream
from pmbayes.jobs.sources import named_sources
from pmbayes.records import Hidden
from pmbayes.reference.leads import followed
from pmbayes.reference.obtain import obtain
from pmbayes.reference.run import EXACT, Reference, ReferenceSummary
from pmbayes.samplers import registry
from pmbayes.samplers.chains import Chains
from pmbayes.samplers.protocol import Sampler
from pmbayes.stats import pictures
from pmbayes.stats.verdict import DIFFERS, INCONCLUSIVE, MATCH, Tolerance
from pmbayes.targets import variables
from pmbayes.targets.game import GameTarget
from pmbayes.targets.given import DrawsTarget, Given
from pmbayes.targets.protocol import Target
from pmbayes.targets.resolve import as_target, order_for

_USUAL = {
    "game": ("tspm", "gaussian", "exact"),
    "linear": ("gaussian",),
    "pymc": ("advi", "laplace"),
    "stan": ("advi", "laplace"),
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Validation(Outcome):
    """What `validate` and `judge` return.

    Attributes
    ----------
    reference : has `healthy`, `problems` and the draws `p`; pass it to `validate` to reuse it
    samplers : dict from each name to its `verdict`, `reason` and draws `p`
    variables : the name of each column of the reference's `p`
    """

    variables: list[str]
    reference_: ReferenceSummary
    tolerance: Tolerance
    samplers: dict[str, Assessment]
    reference: Hidden[Reference]
    target: Hidden[Target]
    named: Hidden[frozenset[str]]

    @property
    def posterior(self) -> Any:
        """What the samplers were handed."""
        return self.target.subject

    @property
    def exit_status(self) -> int:
        """1 if a sampler differs unexpectedly, 3 if an answer that was asked for is missing."""
        found = exit_status(
            (one.verdict, one.approximation if one.verdict == DIFFERS else name not in self.named)
            for name, one in self.samplers.items()
        )
        return found or 3 * (not self.reference.healthy)

    def worst_first(self) -> list[int]:
        """The columns that vary, from that on which the samplers are most wrong."""
        true, place = self.reference.statistics, {name: k for k, name in enumerate(self.variables)}
        oddness = np.zeros(len(place))
        for one in self.samplers.values():
            if (own := one.statistics) is not None:
                with np.errstate(all="ignore"):
                    gap = np.abs(own.mean - true.mean) / true.sd + np.abs(own.sd / true.sd - 1)
                oddness += np.nan_to_num(1 + gap / (1 + gap))
                oddness[[place[x.quantity] for x in one.findings if x.quantity in place]] += 2
        return [int(k) for k in np.argsort(-oddness, kind="stable") if true.ess_bulk[k] > 0]

    def pictures(self) -> pictures.Pictures:
        """The numbers behind the figures. Where only some variables fit, they are the worst."""
        worst, key = self.worst_first(), pictures.REFERENCE
        shown = sorted(worst) if len(worst) <= pictures.PANELS else worst[: pictures.PANELS]
        series: dict[str, dict[str, Floats]] = {
            self.variables[k]: {key: self.reference.p[..., k]} for k in shown
        }
        ess = {
            key: min(
                np.nan_to_num(self.reference.statistics.ess, nan=1), self.reference.p[..., 0].size
            )
        }
        for name, one in self.samplers.items():
            if one.p is None or one.columns is None:
                continue
            ess[name] = max(np.nan_to_num(one.ess or 1), 1)
            for place in np.flatnonzero(np.isin(one.columns, shown)):
                series[self.variables[one.columns[place]]][name] = one.p[..., place]
            if one.fit is not None and one.fit[2].std() > 1e-12 * abs(one.fit[2].mean()):
                series.setdefault(one.fit[0].removeprefix("the "), {key: one.fit[2]})[name] = (
                    one.fit[1]
                )
        paired = [self.variables[k] for k in (shown if len(shown) <= 4 else worst[:6])]
        return pictures.draw(series, paired, ess)


def validate(
    posterior: Any,
    samplers: Any = None,
    *,
    data: Any = None,
    draws_from: Any = None,
    var: str | Sequence[str] = (),
    sort: str | Sequence[str] = (),
    reference: Any = "pymc",
    draws: int = 5_000,
    chains: int = 4,
    shift: float = 0.1,
    spread: float = 0.1,
    regret_horizon: int | None = None,
    regret_trials: int = 40,
    budget: int | None = None,
    cache: bool = True,
    seed: int | None = None,
    progress: Progress = silent,
) -> Validation:
    """Judge samplers against a NUTS reference.

    Parameters
    ----------
    posterior : a `Posterior`, a `pm.Model` or a function that returns one, or a Stan file
    samplers : a list of names and functions `(posterior, draws, rng)`, or a dict of them
        Unless `draws_from` is given, `tspm`, `gaussian` and `exact` by default, and for a model
        `advi` and `laplace`.
    data : a dict or a file, for a Stan program
    draws_from : a list of files, or a dict from names to files, arrays or ArviZ data
        Draws made elsewhere. A list of files under one name is that sampler's chains.
    var : names, optional
        Judge these variables only.
    sort : names, optional
        Put the components of each draw in the order of the first of these variables.
    reference : "pymc", "stan", "exact", a saved reference.nc, or an earlier `report.reference`
        Or your own: an exact sampler function, a frozen SciPy distribution, another model or Stan
        program that holds the same variables, or any draws that `judge` takes.
    draws, chains : int
        Each sampler is called `chains` times for `draws` draws.
    shift, spread : float
        What `match` rules out: a shift in posterior sd, and a relative error in sd.
    regret_horizon, regret_trials : int, optional
        Also play each sampler for this many rounds, and compare its regret with `exact`'s.
    budget : int, optional
        The most proposals that a rejection sampler may spend on a chain.
    cache : bool
        Whether a healthy reference is kept in the user's cache folder, and taken from there.
        It needs a `seed`.
    """
    cache = cache and seed is not None  # no later call could ask for the same reference
    seed, tolerance = limits.seed(seed), Tolerance(shift, spread)
    selected = [var] if isinstance(var, str) else list(var or ())
    chains = limits.whole("chains", chains, 1, limits.CHAINS)
    sorted_by = _names(sort)
    target = as_target(posterior, data, [*selected, *sorted_by])
    if sorted_by:
        target.order = order_for(target, sorted_by)
    if regret_horizon is not None:
        if target.game is None:
            raise InputError("regret needs a game, and this posterior has none")
        limits.whole("the regret horizon", regret_horizon, 1, limits.HORIZON)
        limits.whole("regret trials", regret_trials, 2, limits.TRIALS)
    sources = named_sources(draws_from, target)
    named = by_name([] if samplers is None else samplers, "sampler")
    by_name([*named, *sources], "sampler")
    specs = named if named or sources else by_name(_usual(target), "sampler")
    if not specs and not sources:
        raise InputError("there is nothing to judge: give draws, or a sampler function")
    names = variables.names(target.variables)
    if specs:
        draws = limits.draws(
            draws, chains * max(len(names), len(target.about.actions)), most=limits.JUDGED_VALUES
        )
    ready = [
        replace(registry.resolve(spec, target, budget), name=name) for name, spec in specs.items()
    ]
    needed = [*selected, *sorted_by] if selected else []
    given = {
        name: Given.read(one, target, stream(seed, f"resample {name}"), needed).in_order(
            target.order
        )
        for name, one in sources.items()
    }

    say = saying(progress)
    truth = obtain(target, reference, stream(seed, "the reference"), say, selected, remember=cache)
    runs = {}
    for sampler in ready:
        say(f"Drawing from {sampler.name}")
        runs[sampler.name] = assessment.drawn(target, sampler, chains, draws, seed)
    judged = {name: run.given for name, run in runs.items() if isinstance(run, Chains)} | given
    truth = followed(target, truth, judged, stream(seed, "the judged draws' scouts"), say)
    bench, found = Bench(target, truth, tolerance, selected), {}
    for sampler in ready:
        say(f"Judging {sampler.name}")
        found[sampler.name] = one = assessment.of_sampler(bench, sampler, runs[sampler.name], seed)
        if sampler.threshold == 0:
            found[sampler.name] = _with_own_density(
                bench, sampler, one, tolerance, seed, progress, cache
            )
    for name, loaded in given.items():
        say(f"Judging {name}")
        found[name] = assessment.of_draws(bench, name, loaded, seed)
    if bench.reference.engine == EXACT:
        own = [one.name for one in ready if registry.is_exact(one)]
        for name in [
            *own,
            *(name for name, one in sources.items() if readers.made_by(one) == EXACT),
        ]:
            if found[name].verdict == MATCH:
                reason = (
                    "The reference is drawn by exact too, so agreeing with it proves nothing. "
                    "Use --reference pymc."
                )
                found[name] = replace(
                    found[name], verdict=INCONCLUSIVE, reason=reason, within_tolerance=None
                )
    if regret_horizon is not None:
        from pmbayes.jobs.regret import costs  # it loads the bandit loop

        playing = {name: spec for name, spec in specs.items() if found[name].p is not None}
        for name, cost in costs(
            bench, playing, regret_horizon, regret_trials, seed, progress
        ).items():
            found[name] = replace(found[name], regret=cost)
    for place, name in enumerate([name for name, one in found.items() if one.p is not None], 1):
        file = f"draws-{place}-{re.sub(r'[^A-Za-z0-9]+', '-', name).strip('-')[-40:]}.nc"
        found[name] = replace(found[name], file=file)
    return Validation(
        about=target.about,
        seed=seed,
        warnings=[
            *target.warnings,
            *_cautions(bench, reference, specs),
            *(note for one in found.values() for note in one.notes),
        ],
        variables=names,
        reference_=ReferenceSummary.of(bench.reference, target.game),
        tolerance=tolerance,
        samplers=found,
        reference=bench.reference,
        target=target,
        named=frozenset([*named, *given]),
    )


def judge(
    reference: Any,
    draws: Any,
    *,
    var: str | Sequence[str] = (),
    sort: str | Sequence[str] = (),
    shift: float = 0.1,
    spread: float = 0.1,
    seed: int | None = None,
    progress: Progress = silent,
) -> Validation:
    """Judge draws against reference draws, with the Monte Carlo error of both. It needs no model.

    Parameters
    ----------
    reference : ArviZ data, a dict of arrays (chain, draw, ...), a file, or a list of chains' files
    draws : the same for one sampler; or a list of several, or a dict from their names to them
    var, sort, shift, spread : as for `validate`
    """
    selected = [var] if isinstance(var, str) else list(var or ())
    target = DrawsTarget(reference, [*selected, *_names(sort)] if selected else ())
    options: dict[str, Any] = {"var": var, "sort": sort, "shift": shift, "spread": spread}
    return validate(target, draws_from=draws, seed=seed, progress=progress, **options)


def _names(sort: str | Sequence[str] | None) -> list[str]:
    names = sort.split(",") if isinstance(sort, str) else sort or ()
    return list(dict.fromkeys(name.strip() for name in names if name.strip()))


def _cautions(bench: Bench, reference: Any, specs: dict[str, Any]) -> Iterator[str]:
    """What a reader must know of the reference, beyond its health."""
    target = bench.target
    for name, spec in specs.items():
        if bench.reference.trusted and (
            spec is reference or (isinstance(spec, str) and spec == str(reference))
        ):
            yield f"{name} also drew the reference, so its verdict rests on your trust in it alone."
    unsorted = [one.name for one in target.variables if one not in bench.chosen(target.variables)]
    if target.order is not None and unsorted and not bench.selected:
        yield (
            f"{listing(unsorted)} may depend on the order of the components, and was not judged. "
            "Name it in --sort or --var to judge it."
        )


def _usual(target: Target) -> tuple[str, ...]:
    own_prior = target.kind == "game" and target.subject.prior.family == "custom"
    return _USUAL.get(target.kind, ()) + ("advi",) * own_prior


def _with_own_density(
    bench: Bench,
    sampler: Sampler,
    found: Assessment,
    tolerance: Tolerance,
    seed: int,
    progress: Progress,
    cache: bool,
) -> Assessment:
    """Whether the Gaussian proposal draws from the density that it claims."""
    verdict, reason = INCONCLUSIVE, found.reason
    if bench.reference.engine == EXACT:
        reason = "That needs a NUTS reference."
    elif found.given is not None:
        target = GameTarget(bench.target.subject, "gaussian")
        own = obtain(
            target,
            "pymc",
            stream(seed, "the Gaussian proposal's density"),
            lambda task: progress(f"{task}, for the Gaussian proposal", 0, 0),
            remember=cache,
        )
        judgement = (
            Bench(target, own, tolerance)
            .judge(found.given, stream(seed, f"judge own {sampler.name}"))
            .judgement
        )
        verdict, reason = judgement.verdict, judgement.reason
    return replace(found, own_density_verdict=verdict, own_density_reason=reason)
