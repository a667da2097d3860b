"""The sampler contract: a function `(posterior, draws, rng)` that returns one chain."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pmbayes.base.arrays import Floats
from pmbayes.base.errors import InputError, SamplerError, raised
from pmbayes.stats.chains import resampled

_PARTICLES = 1000


@dataclass(frozen=True, eq=False)
class Draws:
    """One chain, with what its sampler knows about it. A sampler may return a bare array instead.

    Attributes
    ----------
    p : (draws, M) array
        For a model, a dict with an array (draws, ...) for each variable.
    log_density : (draws,) array, optional
        The sampler's own log density at each draw, with respect to area on the simplex, or to a
        model's untransformed variables. It may lack a constant, if that is the same in every call.
        It gives Pareto k-hat.
    weights : (draws,) array, optional
        Importance weights, not in logs. The chain is judged after resampling by them.
    proposals : int, optional
        How many proposals the draws took. It gives the acceptance rate.
    outside : int, optional
        How many of those fell outside the simplex.
    method : str
        A word on how they were made, for the report.
    gradients : int, optional
        How many gradients they took, warm-up included. By default, the points that the sampler
        evaluated through `density`.
    """

    p: Floats
    log_density: ArrayLike | None = None
    weights: ArrayLike | None = None
    proposals: int | None = None
    outside: int | None = None
    method: str = ""
    gradients: int | None = None


SamplerFunction = Callable[[Any, int, np.random.Generator], ArrayLike | Draws]


@dataclass(frozen=True)
class Sampler:
    """A sampler function and what the kit knows about it."""

    name: str
    function: SamplerFunction
    kind: str = "user"  # or the built-in's name, without its argument
    exact: bool = False
    approximation: bool = False  # built in and known to be inexact, so `differs` is a finding
    threshold: float | None = None  # the paper's R
    independent: bool = False  # its draws are known to be, given its fit

    def call(self, subject: Any, draws: int, rng: np.random.Generator) -> Draws:
        """Whatever the function gives."""
        try:
            result = self.function(subject, draws, rng)
        except (Exception, SystemExit) as error:
            if self.kind != "user" and isinstance(error, InputError | SamplerError):
                raise
            raise raised(self.name, error) from error
        return result if isinstance(result, Draws) else Draws(result)  # type: ignore[arg-type]

    def run(self, posterior: Any, draws: int, rng: np.random.Generator) -> Draws:
        """One chain for the posterior of a game."""
        shape = draws, len(posterior.game.outcomes)
        return self.checked(self.call(posterior, draws, rng), shape, rng)

    def checked(self, chain: Draws, shape: tuple[int, int], rng: np.random.Generator) -> Draws:
        """A chain of the right shape, resampled if it is weighted. Its values are not checked."""
        p, draws = self._array("draws", chain.p, shape), shape[0]
        density = None
        for what, count, least in (
            ("proposals", chain.proposals, draws),
            ("outside", chain.outside, 0),
            ("gradients", chain.gradients, 0),
        ):
            if count is not None and not (
                isinstance(count, Real) and least <= float(count) < np.inf
            ):
                raise SamplerError(
                    f"{self.name} must give {what} as one number, at least {least:,}"
                )
        if chain.weights is not None:
            weights = self._array("weights", chain.weights, (draws,))
            if not ((weights >= 0).all() and 0 < weights.sum() < np.inf):
                raise SamplerError(f"{self.name} gave negative, non-finite or all-zero weights")
            p = p[resampled(weights, rng)]
        elif chain.log_density is not None:
            density = self._array("log densities", chain.log_density, (draws,))
        return replace(chain, p=p, log_density=density)

    def to_act_on(self, posterior: Any, count: int, rng: np.random.Generator) -> Floats:
        """Finite draws. A few weighted draws mean nothing, so those come from a larger batch."""
        chain = self.run(posterior, count, rng)
        if chain.weights is not None and count < _PARTICLES:
            chain = self.run(posterior, _PARTICLES, rng)
        p = chain.p if chain.weights is None else rng.permutation(chain.p)
        if not np.isfinite(p[:count]).all():
            raise SamplerError(f"{self.name} gave a draw that is not finite")
        return np.ascontiguousarray(p[:count])

    def _array(self, what: str, values: Any, shape: tuple[int, ...]) -> Floats:
        try:
            # A user's function may reuse its buffer for the next chain.
            array = np.array(values, dtype=float, copy=self.kind == "user" or None)
        except (TypeError, ValueError) as error:
            raise SamplerError(f"{self.name} gave {what} that are not numbers") from error
        if array.shape != shape:
            raise SamplerError(f"{self.name} gave {what} of shape {array.shape}, not {shape}")
        return array
