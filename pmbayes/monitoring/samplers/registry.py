"""From a sampler's name, or a function, to a sampler for a game."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from pmbayes.base import limits
from pmbayes.base.arrays import Floats
from pmbayes.base.errors import InputError, SamplerError, unknown
from pmbayes.base.loading import name_of
from pmbayes.checking.sampler import Draws, Sampler, SamplerSpec, users_function
from pmbayes.monitoring.games import AnyGame, LinearGame
from pmbayes.monitoring.posteriors import AnyPosterior, Posterior

NAMES = ("exact", "tspm", "tspm:R", "gaussian", "mcmc", "laplace", "advi")
LINEAR_NAMES = ("exact", "gaussian")
_PARTICLES = 1000  # weighted draws, among which one to act on is chosen


@dataclass(frozen=True)
class GameSampler(Sampler):
    """A sampler that can play in the bandit loop. `threshold` is the paper's R, for its own."""

    reference_length: int = 100_000  # these samplers are compiled, so a long reference is cheap
    threshold: float | None = None

    def run(self, posterior: AnyPosterior, draws: int, rng: np.random.Generator) -> Draws:
        """One chain for the posterior of a game."""
        shape = draws, len(posterior.game.outcomes)
        return self.checked(self.call(posterior, draws, rng), shape, rng)

    def to_act_on(self, posterior: AnyPosterior, count: int, rng: np.random.Generator) -> Floats:
        """Finite draws. A few weighted draws mean nothing, so those come from a larger batch."""
        chain = self.run(posterior, count, rng)
        if chain.weights is not None and count < _PARTICLES:
            chain = self.run(posterior, _PARTICLES, rng)
        p = chain.p if chain.weights is None else rng.permutation(chain.p)
        if not np.isfinite(p[:count]).all():
            raise SamplerError(f"{self.name} gave a draw that is not finite")
        return np.ascontiguousarray(p[:count])


def for_game(
    spec: SamplerSpec, game: AnyGame, budget: int | None = None, also: Iterable[str] = ()
) -> GameSampler:
    """The sampler that `spec` names. `also` lists other names that the caller would accept."""
    if function := users_function(spec):
        return GameSampler(name_of(spec), function)
    if sampler := builtin(str(spec), game, budget):
        return sampler
    if isinstance(game, LinearGame):
        raise unknown("sampler for a linear game:", str(spec), [*LINEAR_NAMES, *also])
    raise unknown("sampler", str(spec), [*NAMES, *also, "file.py:function"])


def builtin(name: str, game: AnyGame, budget: int | None = None) -> GameSampler | None:
    """The built-in sampler of this name, for any posterior of `game`."""
    from pmbayes.monitoring.samplers import exact, laplace, mcmc, normal, tspm  # these load Numba

    if budget is not None:
        budget = limits.whole("budget", budget, 1, 10**15)
    kind = name.strip().lower()
    if isinstance(game, LinearGame):
        linear = GameSampler(name, normal.sample, "normal", exact=True)
        return linear if kind in LINEAR_NAMES else None
    if kind in ("tspm", "gaussian") or kind.startswith("tspm:"):
        r = threshold_of(kind)
        function = partial(tspm.sample, name=name, threshold=r, budget=budget)
        return GameSampler(name, function, "tspm", exact=r == 1, approximation=r < 1, threshold=r)
    if kind == "exact":
        return GameSampler(name, partial(exact.sample, budget=budget), kind, exact=True)
    if kind == "mcmc":
        return GameSampler(name, mcmc.sample, kind)
    if kind in ("laplace", "advi"):
        fit = laplace.sample if kind == "laplace" else _advi
        return GameSampler(name, fit, kind, approximation=True, independent=True)
    return None


def threshold_of(kind: str) -> float:
    """The R of "tspm", "gaussian" or "tspm:R"."""
    if ":" not in kind:
        return 1.0 if kind == "tspm" else 0.0
    try:
        threshold = float(kind.removeprefix("tspm:"))
    except ValueError:
        threshold = np.nan
    if not 0 <= threshold <= 1:
        raise InputError(f'sampler "{kind}": R must be a number from 0 to 1, as in tspm:0.01')
    return threshold


def _advi(posterior: Posterior, draws: int, rng: np.random.Generator) -> Draws:
    from pmbayes.backends.pymc.fits import advi
    from pmbayes.monitoring.targets import GameTarget  # it imports this module

    return advi(GameTarget(posterior), draws, rng)
