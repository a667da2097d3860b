"""Finds the sampler that a name means, runs it for several chains, and records the cost."""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pmbayes.base import variables
from pmbayes.base.errors import InputError, SamplerError, unknown
from pmbayes.base.loading import name_of
from pmbayes.checking.density import METER
from pmbayes.checking.engine import Chain, Settings
from pmbayes.checking.reading import matched, read_for
from pmbayes.checking.sampler import Draws, Sampler, SamplerFunction, SamplerSpec, users_function
from pmbayes.checking.target import HasNuts, Target
from pmbayes.io.draws.request import TO_DIAGNOSE
from pmbayes.io.draws.trace import Cost, Rejections, Trace
from pmbayes.stats.chains import kish

NUTS = "nuts"
# A sampler function that takes the target itself, of its back end's class, in place of its subject.
TargetSampler = Callable[[Any, int, np.random.Generator], Draws]
_BEING_SAMPLED: dict[int, Target] = {}  # by the id of their subjects


def sampler_for(
    spec: SamplerSpec, target: Target, budget: int | None = None, also: Iterable[str] = ()
) -> Sampler:
    """The sampler that `spec` names. `also` lists other names that the caller would accept."""
    if function := users_function(spec):
        return Sampler(name_of(spec), function)
    name, choices = str(spec).strip().lower(), [*target.sampler_names, *also]
    if isinstance(target, HasNuts):
        if name == NUTS:
            return Sampler(str(spec), on_target(_nuts_at_defaults), NUTS)
        choices.append(NUTS)
    if sampler := target.builtin_sampler(name, budget):
        return replace(sampler, name=str(spec))
    raise unknown("sampler", str(spec), [*choices, "file.py:function"])


def run_nuts(
    target: HasNuts, settings: Settings, rng: np.random.Generator, library: str | None = None
) -> list[Chain]:
    """Run NUTS once from the library's own starting points, and do not check its health."""
    engine = target.engine(library or target.library)
    return engine.run([None] * settings.chains, settings, int(rng.integers(2**31)))


def _nuts_at_defaults(target: HasNuts, draws: int, rng: np.random.Generator) -> Draws:
    """Draw one chain at the defaults that PyMC and Stan share. Gradients include the warm-up's."""
    settings = Settings(draws, tune=1_000, target_accept=0.8, chains=1, low_rank=False)
    (chain,) = run_nuts(target, settings, rng)
    recorded = {"diverging": chain.diverging, "energy": chain.energy}
    stats = {key: values[None] for key, values in recorded.items() if values is not None}
    trace = Trace("nuts", chain.p[None], variables=target.variables, stats=stats)
    gradients = None if chain.warmup_gradients is None else chain.gradients + chain.warmup_gradients
    return Draws(trace, method=f"{target.library}'s NUTS", gradients=gradients)  # type: ignore[arg-type]


def on_target(fit: TargetSampler) -> SamplerFunction:
    """Make an ordinary sampler function of `fit`."""
    return lambda subject, draws, rng: fit(being_sampled(subject), draws, rng)


def approximation(
    name: str, fit: TargetSampler, *, independent: bool = True, particles: bool = False
) -> Sampler:
    """A back end's built-in approximation. Each call of `fit` fits it anew."""
    whole = on_target(lambda target, draws, rng: fit(target.whole, draws, rng))
    sampler = Sampler(name, whole, kind=name, approximation=True)
    return replace(sampler, independent=independent, particles=particles)


def being_sampled(subject: object) -> Target | None:
    """The target of this subject, while a sampler runs on it. It holds what has been compiled."""
    return _BEING_SAMPLED.get(id(subject))


def run_sampler(
    sampler: Sampler,
    target: Target,
    chains: int,
    draws: int,
    rng: np.random.Generator,
    rename: Mapping[str, str] | None = None,
) -> Trace:
    """Call the sampler once for each chain, each time with an independent generator."""
    calls, traces, seconds = [], [], []
    for chain_rng in rng.spawn(chains):
        start, points_before = time.perf_counter(), METER.points
        _BEING_SAMPLED[id(target.subject)] = target
        try:
            returned = sampler.call(target.subject, draws, chain_rng)
        finally:
            _BEING_SAMPLED.pop(id(target.subject), None)
        seconds.append(time.perf_counter() - start)
        if returned.gradients is None:
            returned = replace(returned, gradients=METER.points - points_before)
        call, trace = _read(sampler, target.whole, returned, draws, chain_rng, rename)
        traces.append(target.narrowed(trace))
        calls.append(replace(call, p=traces[-1].draws))  # the rest of a large model is let go
    if len({(trace.variables, trace.draws.shape[1]) for trace in traces}) > 1:
        raise SamplerError(
            f"{sampler.name} must give the same variables and number of draws in every call"
        )
    first = traces[0]
    p = first.draws if chains == 1 else np.concatenate([trace.draws for trace in traces])
    shared = [key for key in first.stats if all(key in trace.stats for trace in traces)]
    stats = {key: np.concatenate([trace.stats[key] for trace in traces]) for key in shared}
    if all(call.log_density is not None for call in calls):
        stats["own_log_density"] = np.array([call.log_density for call in calls])
    is_fit = sampler.approximation and not sampler.particles
    return replace(
        first,
        name=sampler.name,
        draws=p,
        stats=stats,
        importance_ess=sum(trace.importance_ess or 0 for trace in traces) or None,
        approximation=sampler.kind if is_fit else first.approximation,
        exact=sampler.exact,
        independent=sampler.independent,
        cost=_cost(calls, p[..., 0].size, seconds),
    )


def _cost(calls: list[Draws], draws: int, seconds: list[float]) -> Cost:
    proposals = rejections = None
    if all(call.proposals for call in calls):
        proposals = sum(int(call.proposals or 0) for call in calls)
        if calls[0].outside is not None:
            outside = sum(int(call.outside or 0) for call in calls)
            rejections = Rejections(outside, proposals - outside - draws)
    return Cost(
        method=str(calls[0].method),
        draws=draws,
        proposals=proposals,
        acceptance=draws / proposals if proposals else None,
        rejections=rejections,
        seconds=len(calls) * float(np.mean(seconds[1:] or seconds)),
        first_call_seconds=seconds[0],
        gradients=sum(int(call.gradients or 0) for call in calls) or None,
    )


def _read(
    sampler: Sampler,
    target: Target,
    returned: Draws,
    draws: int,
    rng: np.random.Generator,
    rename: Mapping[str, str] | None,
) -> tuple[Draws, Trace]:
    """Check what one call returned, a fit, a table, a dict or an array, and make it a trace."""
    source: Any = returned.p  # whatever a user's function returned
    if isinstance(source, Trace):
        return returned, source
    is_fit = any(hasattr(source, key) for key in ("posterior", "data_vars", "stan_variables"))
    is_table = hasattr(source, "columns") and not target.column_aliases
    if isinstance(source, dict) or is_fit or is_table:
        try:
            if isinstance(source, dict):
                source = {name: np.asarray(values)[None] for name, values in source.items()}
            trace = matched(target, read_for(target, source, rename, limit=TO_DIAGNOSE), rng)
        except (InputError, ValueError) as error:
            raise SamplerError(f"{sampler.name} gave draws that cannot be used: {error}") from None
        if len(trace.draws) > 1 or trace.importance_ess:
            return Draws(trace.draws, method=returned.method, gradients=returned.gradients), trace
        returned, draws = replace(returned, p=trace.draws[0]), trace.draws.shape[1]
    else:  # a user's array has only the free variables
        is_users = sampler.kind == "user"
        trace = Trace.of(variables.free(target.variables) if is_users else target.variables, source)
    call = sampler.checked(returned, (draws, variables.width(trace.variables)), rng)
    ess = None if call.weights is None else kish(np.asarray(call.weights, dtype=float))
    return call, replace(trace, draws=call.p[None], importance_ess=ess)
