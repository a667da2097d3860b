"""Running a sampler for several chains, and what that cost."""

import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pmbayes.base import variables
from pmbayes.base.arrays import Floats
from pmbayes.base.errors import InputError, SamplerError
from pmbayes.base.records import Hidden
from pmbayes.checking.density import METER
from pmbayes.checking.sampler import Draws, Sampler
from pmbayes.checking.target import Target
from pmbayes.io.draws.trace import Given
from pmbayes.stats.chains import kish
from pmbayes.workflows.resolve import serving


@dataclass(frozen=True)
class Rejections:
    """Proposals that were refused, by why."""

    outside_simplex: int
    ratio_test: int


@dataclass(frozen=True, eq=False)
class Chains:
    """A sampler's draws. What it did not tell is None.

    Attributes
    ----------
    seconds : float
        For all chains, at the pace of those after the first, which alone pays for any compiling.
    gradients : int or None
        Of all chains: as the sampler reported them, or else the points that it evaluated.
    """

    given: Hidden[Given]
    log_density: Hidden[Floats | None]
    method: str
    draws: int
    proposals: int | None
    acceptance: float | None
    rejections: Rejections | None
    seconds: float
    first_call_seconds: float
    gradients: int | None

    @classmethod
    def run(
        cls, sampler: Sampler, target: Target, chains: int, draws: int, rng: np.random.Generator
    ) -> "Chains":
        """Call the sampler once a chain, each time with an independent generator."""
        parts, read, times = [], [], []
        for own in rng.spawn(chains):
            start, before = time.perf_counter(), METER.points
            with serving(target):
                raw = sampler.call(target.subject, draws, own)
            times.append(time.perf_counter() - start)
            if raw.gradients is None:
                raw = replace(raw, gradients=METER.points - before)
            part, given = _read(sampler, target, raw, draws, own)
            parts.append(part)
            read.append(given)
        if len({(one.variables, one.p.shape[1]) for one in read}) > 1:
            raise SamplerError(
                f"{sampler.name} must give the same variables and number of draws in every call"
            )
        sizes = [one.importance_ess for one in read]
        p = read[0].p if chains == 1 else np.concatenate([one.p for one in read])
        densities, count = [part.log_density for part in parts], p[..., 0].size
        proposals = rejections = None
        if all(part.proposals for part in parts):
            proposals = sum(int(part.proposals or 0) for part in parts)
            if parts[0].outside is not None:
                outside = sum(int(part.outside or 0) for part in parts)
                rejections = Rejections(outside, proposals - outside - count)
        recorded = [key for key in read[0].steps if all(key in given.steps for given in read)]
        steps = {key: np.concatenate([given.steps[key] for given in read]) for key in recorded}
        given = replace(read[0], p=p, importance_ess=sum(filter(None, sizes)) or None, steps=steps)
        if sampler.approximation and sampler.kind != "smc":  # more particles do bring SMC closer
            given = replace(given, approximation=sampler.kind)
        return cls(
            given,
            None if any(one is None for one in densities) else np.array(densities),
            str(parts[0].method),
            count,
            proposals,
            count / proposals if proposals else None,
            rejections,
            chains * float(np.mean(times[1:] or times)),
            times[0],
            sum(int(part.gradients or 0) for part in parts) or None,
        )


def _read(
    sampler: Sampler, target: Target, raw: Draws, draws: int, rng: np.random.Generator
) -> tuple[Draws, Given]:
    """One call's result, which is an array of the free variables or of all, or is labelled."""
    source: Any = raw.p
    if isinstance(source, Given):
        return raw, source
    free = tuple(variables.free(target.variables))
    named = any(hasattr(source, key) for key in ("posterior", "data_vars", "stan_variables"))
    if isinstance(source, dict) or named or (target.game is None and hasattr(source, "columns")):
        try:
            if isinstance(source, dict):
                source = {name: np.asarray(values)[None] for name, values in source.items()}
            given = Given.read(source, target, rng)
        except (InputError, ValueError) as error:
            raise SamplerError(f"{sampler.name} gave draws that cannot be used: {error}") from None
        if len(given.p) > 1 or given.importance_ess:
            return Draws(given.p, method=raw.method, gradients=raw.gradients), given
        raw, draws = replace(raw, p=given.p[0]), given.p.shape[1]
    else:
        given = Given(free if sampler.kind == "user" else target.variables, source)
    part = sampler.checked(raw, (draws, variables.width(given.variables)), rng)
    ess = None if part.weights is None else kish(np.asarray(part.weights, dtype=float))
    return part, replace(given, p=part.p[None], importance_ess=ess)
