"""What the checking core knows of a posterior.

Every posterior is a `Target`. What only some can do is a subclass that a back end mixes in, and
the core asks for it with `isinstance`. Draws are arrays (chain, draw, column), and a method that
takes them needs the columns of the free variables, and no others.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pmbayes.base.arrays import Bools, Floats, Ints
from pmbayes.base.errors import InputError
from pmbayes.base.variables import Variable, columns, free, names, take
from pmbayes.checking import matching
from pmbayes.checking.density import FlatDensity, FlatUnconstrained, Unconstrained
from pmbayes.checking.engine import Engine
from pmbayes.checking.predictive import Likelihood
from pmbayes.checking.sampler import Sampler
from pmbayes.io.draws import Trace
from pmbayes.results import About
from pmbayes.stats.statistic import Quantity

if TYPE_CHECKING:
    import xarray

_CALL_COST, _COST_OF_A_NUMBER = 1.5, 0.01  # of a gradient at its quickest, in microseconds


class OutsideSupport(Exception):
    """Draws that the posterior rules out. The message is a sentence."""

    @classmethod
    def check(cls, bad: np.ndarray, what: str) -> None:
        """Raise if any draw is `bad`."""
        if bad.any():
            raise cls(f"{bad.sum():,} of {bad.size:,} draws {what}.")


class Target:
    """A posterior whose draws can be judged.

    Attributes
    ----------
    subject : what a user's sampler is handed
    warnings : what a reader of any result on it should know
    samplers : the built-in ones by name. One named "exact" can serve as the reference.
    usual_samplers : the names of the samplers that are judged if the user names none
    default_reference : "exact", a file of published draws, or the draws themselves; None for NUTS
    quantity_names : the names of its `test_quantities`
    column_aliases : other headers under which users write its scalars, in order
    fingerprint : a digest of all that the posterior depends on; empty unless it is a `HasIdentity`
    """

    samplers: Mapping[str, Sampler] = {}
    usual_samplers: Sequence[str] = ()
    default_reference: str | Path | Trace | None = None
    quantity_names: Sequence[str] = ()
    column_aliases: Sequence[str] = ()
    fingerprint = ""

    def __init__(self, name: str, subject: object, variables: Sequence[Variable]) -> None:
        self.about, self.subject, self.variables = About(name), subject, tuple(variables)
        self.warnings: list[str] = []

    @property
    def name(self) -> str:
        """The name that messages and reports give the posterior."""
        return self.about.game

    @property
    def whole(self) -> "Target":
        """The posterior on which samplers run. It differs if this is only some of its variables."""
        return self

    def narrowed(self, trace: Trace) -> Trace:
        """Draws of the `whole`, as draws of this target."""
        return trace

    @property
    def free_columns(self) -> Ints:
        """The columns of the free variables."""
        return columns(self.variables, free(self.variables))

    @property
    def width(self) -> int:
        """The most numbers that one draw takes to store. Limits on sizes are set by it."""
        return max(len(names(self.variables)), len(self.about.actions))

    @property
    def may_have_modes(self) -> bool:
        """Whether other modes are searched for, which takes NUTS."""
        return isinstance(self, HasNuts) and not self.one_mode

    @property
    def sampler_names(self) -> Sequence[str]:
        """The names that `builtin_sampler` takes, for a message."""
        return list(self.samplers)

    def builtin_sampler(self, name: str, budget: int | None = None) -> Sampler | None:
        """The built-in sampler of this name. One that rejects has `budget` proposals a chain."""
        return self.samplers.get(name)

    def match(self, trace: Trace) -> matching.Matched:
        """Where the variables stand among the columns of draws that were read."""
        return matching.match(trace, self.variables)

    def free_draws(self, among: Sequence[Variable], p: Floats) -> Floats | None:
        """The free variables' columns of `p`, which holds those `among`; None if one is missing."""
        needed = free(self.variables)
        return take(p, columns(among, needed)) if set(needed) <= set(among) else None

    def example_draws(self, count: int) -> Floats:
        """At least `count` different rows of the variables, which take no sampling to find."""
        if (trace := own_draws(self)) is None:
            raise InputError(f"{self.name} has no example draws on which to try a quantity")
        return trace.draws.reshape(-1, trace.draws.shape[-1])

    def check_support(self, p: Floats, slack: float) -> None:
        """Raise `OutsideSupport` if a cheap check rules out a draw. Sums may be `slack` off."""

    def project(self, p: Floats) -> Floats:
        """The draws projected onto the support, which undoes what rounding did to a constraint."""
        return p

    def test_quantities(self, p: Floats) -> list[Quantity]:
        """Continuous functions of the draws that are judged too, with a measure of fit last.

        It may raise `OutsideSupport`.
        """
        return []


class HasDensity(Target, ABC):
    """A target whose log density can be evaluated.

    Attributes
    ----------
    has_fast_density : whether `density` takes some 100,000 points in a second or two
    """

    has_fast_density = False

    @abstractmethod
    def density(self) -> FlatDensity:
        """The posterior as a function of one unconstrained vector."""

    def unconstrained(self, held: Sequence[Variable], *, fast: bool) -> Unconstrained:
        """The form that holds these variables. A `fast` one may take seconds to compile."""
        return FlatUnconstrained(self.density())

    @property
    def gradient_cost(self) -> float:
        """Roughly the least microseconds that the gradient takes at each point of a batch."""
        data_size = self.data_size if isinstance(self, HasNuts) else 0
        return _CALL_COST + _COST_OF_A_NUMBER * (self.width + data_size)

    def example_draws(self, count: int) -> Floats:
        density, rng = self.density(), np.random.default_rng(0)
        drawn = density.constrain([density.initial(rng) for _ in range(count)])
        parts = drawn.values() if isinstance(drawn, dict) else [drawn]
        return np.hstack([part.reshape(count, -1) for part in parts])

    def log_density(self, p: Floats) -> Floats | None:
        """The unnormalised log posterior of the variables themselves, if it is known."""
        return None


class HasNuts(Target, ABC):
    """A target on which NUTS can run.

    Attributes
    ----------
    library : the library whose NUTS runs, unless the user asks for Stan's
    data_size : about how many numbers a gradient takes in, beyond the variables
    low_rank : whether NUTS may learn more of its metric than the diagonal
    one_mode : whether it is known to have one mode, so that no other is searched for
    """

    library = "pymc"
    data_size = 0
    low_rank = True
    one_mode = False

    @abstractmethod
    def engine(self, library: str) -> Engine:
        """That library's NUTS on this target. Raises `InputError` if it cannot run the target."""

    def compiler(self, library: str) -> str:
        """Text that tells two builds of the engine apart, where the libraries' versions do not."""
        return ""


class HasLikelihood(Target, ABC):
    """A target with observations, whose saved draws can serve `az.loo` and predictive plots."""

    @abstractmethod
    def likelihood(self, p: Floats) -> Likelihood | None:
        """The log-likelihood of each observation, if there are any and it serves draws like `p`."""

    def replicates(self, p: Floats, rng: np.random.Generator) -> "dict[str, xarray.Dataset]":
        """ArviZ's groups posterior_predictive and observed_data, where they can be made."""
        return {}


class HasIdentity(Target, ABC):
    """A target that can be recognised later, so that its references can be saved and reused.

    Files store its `fingerprint` and `signature`, so what goes into them must never change.

    Attributes
    ----------
    cacheable : whether an equal `identity` is proof enough to reuse a reference unasked
    """

    cacheable = True

    @property
    def signature(self) -> str:
        """A digest of what the `fingerprint` does not see."""
        return ""

    @property
    def identity(self) -> object:
        """All that the draws of a reference depend on, or None if that cannot be told."""
        return self.fingerprint


class HasDecisions(Target, ABC):
    """A target whose draws choose among the actions in `about`."""

    @abstractmethod
    def best_actions(self, p: Floats) -> list[Quantity]:
        """For each action, whether it is the best under each draw. These are judged too."""

    @abstractmethod
    def expected_losses(self, p: Floats) -> Floats:
        """Each action's expected loss under each draw, along the last axis."""

    @abstractmethod
    def prob_best(self, p: Floats) -> Floats:
        """Each action's chance of being best."""

    @abstractmethod
    def excess_loss(self, mean: Floats) -> Floats:
        """Each action's expected loss at this posterior mean, less the best one's."""


@dataclass(frozen=True, eq=False)
class Observed:
    """The observations to which a model's log-likelihood refers.

    Attributes
    ----------
    values : the flat values that it observes; or if it does not say, all that they might be
    kinds : "mass", "density" or both, for what its terms are; empty if it does not say
    masses : which of its terms are probability masses, if it says
    scale : the expression in `y` that it observes in place of the values, if there is one
    """

    values: list[Floats]
    kinds: set[str]
    masses: Bools | None = None
    scale: str = ""


class Model(HasDensity, HasNuts, HasLikelihood, ABC):
    """A target that is written as a program, and so can be compared with another.

    Attributes
    ----------
    all_variables : its `variables`, and those that are too large for a reference to keep
    adds_jacobians : whether it has Jacobian terms of its own, which `density_anywhere` lacks
    """

    all_variables: tuple[Variable, ...]
    has_discrete_variables = False
    adds_jacobians = False

    def example_draws(self, count: int) -> Floats:
        form, rng = self.unconstrained(self.variables, fast=False), np.random.default_rng(0)
        (centre,) = form.unconstrain(self.example()[None, self.free_columns])
        return form.constrain(centre + rng.uniform(-0.3, 0.3, (count, form.dim)) * ~form.discrete)

    @abstractmethod
    def example(self) -> Floats:
        """Some point of the support, as a row of the variables, with no two values alike."""

    @abstractmethod
    def density_anywhere(self, rows: Floats) -> Floats:
        """The log density, without Jacobians, at any `rows` of its free variables.

        It is NaN outside the declared constraints, and −inf at any other point that is rejected.
        """

    def from_prior(self, count: int, rng: np.random.Generator) -> list[Floats]:
        """Rows of the free variables from the prior, if it can be drawn from."""
        return []

    @abstractmethod
    def constants(self) -> list[float]:
        """The single numbers in the program and its data, at which a prior may have a spike."""

    @abstractmethod
    def pointwise(self, p: Floats) -> Floats:
        """The (chain, draw, observation) log-likelihood."""

    @abstractmethod
    def observed(self, point: Floats) -> Observed:
        """The observations of `pointwise`. `point` is any row of free variables in the support."""

    @abstractmethod
    def unscored(self) -> str:
        """A sentence on any term that may hold observations which `pointwise` lacks."""


def own_draws(target: Target) -> Trace | None:
    """The draws by which the target is known, if they are all that is known of it."""
    return target.default_reference if isinstance(target.default_reference, Trace) else None
