"""From a sampler's name, or a function, to a `Sampler`."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from pmbayes.backends.pymc import fits
from pmbayes.backends.stan import fits
from pmbayes.base import limits
from pmbayes.base.errors import InputError, unknown
from pmbayes.base.loading import bundled, name_of, names_a_file, user_function
from pmbayes.checking.sampler import Draws, Sampler, SamplerFunction
from pmbayes.checking.target import Target
from pmbayes.monitoring.games import AnyGame, LinearGame
from pmbayes.monitoring.posteriors import Posterior

SamplerSpec = str | SamplerFunction

NAMES = ("exact", "tspm", "tspm:R", "gaussian", "mcmc", "laplace", "advi")
_FITS: dict[str, dict[str, Callable[..., Draws]]] = {
    "pymc": {
        "advi": fits.advi,
        "fullrank-advi": partial(fits.advi, full_rank=True),
        "laplace": fits.laplace,
        "smc": fits.smc,
    },
    "stan": {name: partial(fits.sample, name=name) for name in fits.METHODS},
    "draws": {},
}
_FITS["density"] = _FITS["pymc"]
_RESAMPLING = ("smc", "pathfinder")


def resolve(
    spec: SamplerSpec, target: Target, budget: int | None = None, also: Iterable[str] = ()
) -> Sampler:
    """The sampler that `spec` names. `also` lists other names that the caller would accept."""
    if target.game is not None:
        return for_game(spec, target.game, budget, also)
    if own := _own(spec):
        return own
    kind, fits = str(spec).strip().lower(), _FITS[target.kind]
    if exact := target.exact:
        if kind == "exact":
            return Sampler(str(spec), lambda _, draws, rng: exact(draws, rng), kind, exact=True)
        also = [*also, "exact"]
    if kind not in fits:
        raise unknown(
            f"sampler for {target.about.game}:", str(spec), [*fits, *also, "file.py:function"]
        )
    return Sampler(
        str(spec),
        lambda _, draws, rng: fits[kind](target, draws, rng),
        kind,
        approximation=True,
        independent=kind not in _RESAMPLING,
    )


def for_game(
    spec: SamplerSpec, game: AnyGame, budget: int | None = None, also: Iterable[str] = ()
) -> Sampler:
    """As `resolve`, for any posterior of `game`."""
    from pmbayes.monitoring.samplers import (
        exact,
        laplace,
        mcmc,
        normal,
        tspm,  # these load Numba
    )

    if budget is not None:
        budget = limits.whole("budget", budget, 1, 10**15)
    if own := _own(spec):
        return own
    name, kind = str(spec), str(spec).strip().lower()
    if isinstance(game, LinearGame):
        if kind not in ("exact", "gaussian"):
            raise unknown("sampler for a linear game:", name, ["exact", "gaussian", *also])
        return Sampler(name, normal.sample, "normal", exact=True)
    if kind in ("tspm", "gaussian") or kind.startswith("tspm:"):
        threshold = _threshold(kind)
        whole = threshold == 1
        function = partial(tspm.sample, name=name, threshold=threshold, budget=budget)
        return Sampler(
            name, function, "tspm", exact=whole, approximation=not whole, threshold=threshold
        )
    if kind == "exact":
        return Sampler(name, partial(exact.sample, budget=budget), kind, exact=True)
    if kind == "mcmc":
        return Sampler(name, mcmc.sample, kind)
    if kind in ("laplace", "advi"):
        fit = laplace.sample if kind == "laplace" else _advi
        return Sampler(name, fit, kind, approximation=True, independent=True)
    raise unknown("sampler", name, [*NAMES, *also, "file.py:function"])


def check_known(spec: SamplerSpec, also: Iterable[str] = ()) -> None:
    """Refuse what is a sampler for no posterior at all."""
    names = dict.fromkeys([*NAMES, *also, *(name for fits in _FITS.values() for name in fits)])
    if not _own(spec):
        kind = str(spec).strip().lower()
        if kind.startswith("tspm:"):
            _threshold(kind)
        elif kind not in names:
            raise unknown("sampler", str(spec), [*names, "file.py:function"])


def is_exact(sampler: Sampler) -> bool:
    """Whether it is `exact` itself, by name or as a function."""
    from pmbayes.monitoring.samplers import exact, normal

    function = getattr(sampler.function, "func", sampler.function)
    return function in (exact.sample, normal.sample)


def _own(spec: Any) -> Sampler | None:
    if callable(spec):
        return Sampler(name_of(spec), spec)
    if not isinstance(spec, str):
        raise InputError(f"a sampler is a name or a function, not {spec!r}")
    return Sampler(spec, user_function(spec)) if names_a_file(spec) else None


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
