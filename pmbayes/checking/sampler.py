"""The sampler contract: a function `(posterior, draws, rng)` that returns one chain."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from pmbayes.base.arrays import Floats
from pmbayes.base.errors import InputError, SamplerError, raised
from pmbayes.base.loading import names_a_file, user_function
from pmbayes.stats.chains import resampled

if TYPE_CHECKING:
    from pmbayes.checking.target import Target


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


# Its first argument is the target's `subject`, whose type depends on the back end.
SamplerFunction = Callable[
    [Any, int, np.random.Generator], Draws | ArrayLike | Mapping[str, ArrayLike]
]
SamplerSpec = str | SamplerFunction
Samplers = SamplerSpec | Sequence[SamplerSpec] | Mapping[str, SamplerSpec]
EXACT = "exact"


@dataclass(frozen=True)
class OwnDensity:
    """The density that an approximate sampler claims to draw from, which it is also judged on.

    `target` makes that density's target from what the sampler was handed. `name` is also a seed.
    """

    name: str
    target: "Callable[[Any], Target]"


@dataclass(frozen=True)
class Sampler:
    """A sampler function, and what is known about it.

    Attributes
    ----------
    kind : "user", or the built-in's name without its argument
    unproven : whether only the user says that it is `exact`, so that this must be checked
    approximation : whether it is built in and known to be inexact, so that `differs` is expected
    particles : whether more draws bring that approximation closer, as they do for SMC
    independent : whether its draws are known to be, given its fit
    reference_length : the draws a chain, if it serves as the reference
    """

    name: str
    function: SamplerFunction
    kind: str = "user"
    exact: bool = False
    unproven: bool = False
    approximation: bool = False
    particles: bool = False
    independent: bool = False
    reference_length: int = 25_000
    own_density: OwnDensity | None = None

    @property
    def code(self) -> object:
        """The function without any settings that are bound to it."""
        return getattr(self.function, "func", self.function)

    def call(self, subject: object, draws: int, rng: np.random.Generator) -> Draws:
        """Call the function for one chain. If it fails, the error names the sampler."""
        try:
            result = self.function(subject, draws, rng)
        except (Exception, SystemExit) as error:
            if self.kind != "user" and isinstance(error, InputError | SamplerError):
                raise
            raise raised(self.name, error) from error
        return result if isinstance(result, Draws) else Draws(result)  # type: ignore[arg-type]

    def checked(self, chain: Draws, shape: tuple[int, int], rng: np.random.Generator) -> Draws:
        """A chain of the right shape, resampled if it is weighted. Its values are not checked."""
        p, draws = self._array("draws", chain.p, shape), shape[0]
        density = None
        for what, least in (("proposals", draws), ("outside", 0), ("gradients", 0)):
            count = getattr(chain, what)
            is_valid = isinstance(count, Real) and least <= float(count) < np.inf
            if count is not None and not is_valid:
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

    def _array(self, what: str, values: ArrayLike, shape: tuple[int, ...]) -> Floats:
        try:
            # A user's function may reuse its buffer for the next chain.
            array = np.array(values, dtype=float, copy=self.kind == "user" or None)
        except (TypeError, ValueError) as error:
            raise SamplerError(f"{self.name} gave {what} that are not numbers") from error
        if array.shape != shape:
            raise SamplerError(f"{self.name} gave {what} of shape {array.shape}, not {shape}")
        return array


def users_function(spec: object) -> SamplerFunction | None:
    """The function that `spec` is, or names as `file.py:function`; None for a built-in's name."""
    if callable(spec):
        return spec
    if not isinstance(spec, str):
        raise InputError(f"a sampler is a name or a function, not {spec!r}")
    return user_function(spec) if names_a_file(spec) else None
