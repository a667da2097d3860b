"""From a sampler's name, or a function, to a `Sampler`."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from pmbayes import limits
from pmbayes.errors import InputError, unknown
from pmbayes.games import LinearGame
from pmbayes.games.decision import Decision
from pmbayes.loading import bundled, names_a_file, user_function
from pmbayes.samplers import exact, laplace, mcmc, normal, tspm
from pmbayes.samplers.protocol import Draws, Sampler, SamplerFunction
from pmbayes.targets import Posterior

NAMES = ("exact", "tspm", "tspm:R", "gaussian", "mcmc", "laplace", "advi", "file.py:function")

SamplerSpec = str | SamplerFunction


def resolve(
    spec: SamplerSpec, game: Decision, budget: int | None = None, also: Iterable[str] = ()
) -> Sampler:
    """The sampler that `spec` names. `also` lists other names that the caller would accept."""
    if budget is not None:
        budget = limits.whole("budget", budget, 1, 10**15)
    if callable(spec):
        return Sampler(name_of(spec), spec)
    if not isinstance(spec, str):
        raise InputError(f"a sampler is a name or a function, not {spec!r}")
    if names_a_file(spec):
        return Sampler(spec, user_function(spec))
    kind = spec.strip().lower()
    if isinstance(game, LinearGame):
        if kind not in ("exact", "gaussian"):
            raise unknown("sampler for a linear game:", spec, ["exact", "gaussian", *also])
        return Sampler(spec, normal.sample, "normal", exact=True)
    if kind in ("tspm", "gaussian") or kind.startswith("tspm:"):
        threshold = _threshold(kind)
        function = partial(tspm.sample, name=spec, threshold=threshold, budget=budget)
        return Sampler(spec, function, "tspm", threshold == 1, threshold < 1, threshold)
    if kind == "exact":
        return Sampler(spec, partial(exact.sample, budget=budget), kind, exact=True)
    if kind == "mcmc":
        return Sampler(spec, mcmc.sample, kind)
    if kind in ("laplace", "advi"):
        return Sampler(
            spec, laplace.sample if kind == "laplace" else _advi, kind, approximation=True
        )
    raise unknown("sampler", spec, [*NAMES, *also])


def name_of(spec: Any) -> str:
    """The name under which a sampler, policy or model is reported."""
    if isinstance(spec, str):
        return spec
    return getattr(getattr(spec, "func", spec), "__name__", type(spec).__name__)


def _threshold(kind: str) -> float:
    if ":" not in kind:
        return float(kind == "tspm")
    try:
        threshold = float(kind.removeprefix("tspm:"))
    except ValueError:
        threshold = np.nan
    if not 0 <= threshold <= 1:
        raise InputError(f'sampler "{kind}": R must be a number from 0 to 1, as in tspm:0.01')
    return threshold


def _advi(posterior: Posterior, draws: int, rng: np.random.Generator) -> Draws:
    return bundled("advi").sample(posterior, draws, rng)
