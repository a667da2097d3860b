"""A few variables of a model that is too large for a reference to hold whole."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from pmbayes.base import limits, variables
from pmbayes.base.arrays import Floats
from pmbayes.base.errors import InputError, listing
from pmbayes.checking.engine import Engine
from pmbayes.checking.sampler import Sampler
from pmbayes.checking.target import HasDensity, HasIdentity, HasNuts, Target
from pmbayes.io.draws.trace import Trace

_DENSE = ("laplace", "fullrank-advi", "smc")  # each holds a matrix of all the variables


def is_large(target: Target) -> bool:
    """Whether it is a model with more scalars than a reference holds."""
    size = variables.width(target.variables)
    return isinstance(target, HasDensity) and size > limits.REFERENCE_VARIABLES


def require_small(target: Target) -> None:
    """Refuse a large model, with the next step."""
    if is_large(target):
        smallest = sorted(variables.free(target.variables), key=lambda variable: variable.size)
        flags = " ".join(
            f"--var {x.name}" for x in smallest[:2] if x.size < limits.REFERENCE_VARIABLES
        )
        raise InputError(
            f"{target.name} has {variables.width(target.variables):,} scalar variables, over the "
            f"limit of {limits.REFERENCE_VARIABLES:,} for a whole reference. Name a few variables "
            f"to judge, with {flags or '--var'}. To look for a bias in all of them, with no "
            "reference, run diagnose with --model"
        )


class Marginal(HasNuts, HasIdentity):
    """The posterior of the variables `names` of a `whole` one, on which the samplers run.

    Its variables are all that its draws hold, and so count as free. It has no density, and no other
    modes are searched for.
    """

    one_mode, low_rank, cacheable = True, False, False

    def __init__(
        self, whole: HasDensity, names: Sequence[str], engine: Callable[["Marginal"], Engine]
    ) -> None:
        kept = [variable for variable in whole.variables if variable.name in names]
        if (size := variables.width(kept)) > limits.REFERENCE_VARIABLES:
            raise InputError(
                f"the number of scalars in {listing(names)} is {size:,}, over the limit of "
                f"{limits.REFERENCE_VARIABLES:,}. Let the model compute the entries to judge, as a "
                "Deterministic or a transformed parameter; or run diagnose with --model"
            )
        super().__init__(whole.name, whole.subject, [replace(x, free=True) for x in kept])
        self._whole, self._engine, self.about = whole, engine, whole.about
        self.columns = variables.columns(whole.variables, kept)
        self.samplers = {name: x for name, x in whole.samplers.items() if name not in _DENSE}
        self.usual_samplers = [name for name in whole.usual_samplers if name not in _DENSE]
        self.default_reference, self.fingerprint = whole.default_reference, whole.fingerprint
        self.warnings = list(whole.warnings)
        if isinstance(whole, HasNuts):
            self.library = whole.library

    @property
    def whole(self) -> HasDensity:
        return self._whole

    @property
    def gradient_cost(self) -> float:
        return self._whole.gradient_cost

    def builtin_sampler(self, name: str, budget: int | None = None) -> Sampler | None:
        if name in _DENSE and name in self._whole.samplers:
            raise InputError(
                f"{name} needs a dense matrix, and so serves at most "
                f"{limits.REFERENCE_VARIABLES:,} variables; choose from "
                f"{listing([*self.samplers, 'nuts'])}"
            )
        return super().builtin_sampler(name, budget)

    def engine(self, library: str) -> Engine:
        if library != self.library:
            raise InputError(f"{self.name} has no program for {library}")
        return self._engine(self)

    def example_draws(self, count: int) -> Floats:
        return self._whole.example_draws(count)[:, self.columns]

    def narrowed(self, trace: Trace) -> Trace:
        """The columns of these variables, in draws of the whole model."""
        held = {variable.name for variable in trace.variables}
        kept = tuple(variable for variable in self.variables if variable.name in held)
        columns = variables.columns(trace.variables, kept)
        other = (
            trace.other_order and columns.searchsorted(np.take(trace.other_order, columns)).tolist()
        )
        return replace(trace, draws=trace.draws[..., columns], variables=kept, other_order=other)
