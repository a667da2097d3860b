"""What the judge needs to know of a posterior, whatever kind it is."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from pmbayes.backends.pymc.program import Program
from pmbayes.backends.stan.program import StanProgram
from pmbayes.base.arrays import Bools, Floats
from pmbayes.base.errors import InputError
from pmbayes.base.records import Merged, Omitted, Record
from pmbayes.base.variables import Variable
from pmbayes.checking import matching
from pmbayes.checking.density import FlatDensity
from pmbayes.checking.labels import Order
from pmbayes.checking.predictive import Likelihood
from pmbayes.io.draws.trace import Stored
from pmbayes.monitoring.games import AnyGame
from pmbayes.monitoring.logs.intervals import Read
from pmbayes.monitoring.posteriors import AnyPosterior
from pmbayes.stats.probes import Quantity


class OutsideSupport(Exception):
    """Draws that the posterior rules out. The message is a sentence."""

    @classmethod
    def check(cls, bad: np.ndarray, what: str) -> None:
        """Raise if any draw is `bad`."""
        if bad.any():
            raise cls(f"{bad.sum():,} of {bad.size:,} draws {what}.")


@dataclass(frozen=True)
class About(Record):
    """What a result is about. For a model, `game` is its name and it has no actions or outcomes."""

    game: str
    source: str = ""
    actions: tuple[str, ...] = ()
    outcomes: tuple[str, ...] = ()
    prior: Omitted[str | None] = None
    observations: Omitted[int | None] = None
    read: Merged[Read | None] = None

    @classmethod
    def of(cls, game: AnyGame, prior: object = None, observations: int | None = None) -> "About":
        """Of a game, with its prior and the size of its log if it has them."""
        named = None if prior is None else str(prior)
        return cls(game.name, game.source, game.actions, game.outcomes, named, observations)

    @classmethod
    def after(cls, posterior: AnyPosterior) -> "About":
        """Of a posterior."""
        about = cls.of(posterior.game, posterior.prior, posterior.observations)
        return replace(about, read=getattr(posterior, "read", None))


class Target(Protocol):
    """A posterior. Draws are arrays (chain, draw, column), with the columns of `variables`.

    The methods that take draws need those of the free variables, and no others.

    Attributes
    ----------
    kind : "game", "linear", "pymc", "stan", "density" or "draws"
        It names the built-in samplers that serve the target.
    subject : what a user's sampler is handed
    game : the game, if there is one
    stored, source : the reference draws, if they are all that is known, and where they came from
    exact, published : a function `(count, rng)` of exact draws, or a file of published ones
        Where there is either, it is the usual reference.
    work : about how many numbers a gradient takes in, beyond the variables
    low_rank : whether NUTS may learn more of its metric than the diagonal
    one_mode : whether it is known to have no other, so that no scouts are needed
    order : how the components of each draw are sorted, if they are
    rename : other programs' names for its variables, each with its own
    """

    kind: str
    subject: Any
    about: About
    variables: tuple[Variable, ...]
    warnings: list[str]
    game: AnyGame | None = None
    stored: Stored | None = None
    source: Any = None
    exact: Callable[[int, np.random.Generator], Any] | None = None
    published: Path | None = None
    work: int = 0
    low_rank: bool = True
    one_mode: bool = False
    order: Order | None = None
    rename: Mapping[str, str] = {}
    derived_names: Sequence[str] = ()

    @property
    def fingerprint(self) -> str:
        """A digest of all that the posterior depends on."""
        return ""

    @property
    def signature(self) -> str:
        """A digest of what the `fingerprint` does not see, which must stay as it was released."""
        return ""

    @property
    def identity(self) -> object:
        """All that the draws of a reference depend on, or None if that cannot be told."""
        return self.fingerprint or None

    def match(self, stored: Stored) -> matching.Matched:
        """Where the variables stand among stored columns."""
        return matching.match(stored, self.variables)

    def check_support(self, p: Floats, slack: float) -> None:
        """Raise `OutsideSupport` for what is plain at sight. Sums may be `slack` off."""
        return None

    def tidy(self, p: Floats) -> Floats:
        """Draws in the support, with what rounding did to a constraint undone."""
        return p

    def derived(self, p: Floats) -> list[Quantity]:
        """Continuous functions of the draws, a measure of fit last. May raise `OutsideSupport`."""
        return []

    def events(self, p: Floats) -> list[Quantity]:
        """Discrete functions of the draws, each from 0 to 1."""
        return []

    def log_density(self, p: Floats) -> Floats | None:
        """The unnormalised log posterior, if it can be computed."""
        return None

    def density(self) -> FlatDensity:
        """The posterior as a function of one unconstrained vector."""
        raise InputError(f"{self.about.game} has no density: it is known only by its draws")

    def example(self) -> Floats:
        """Some point of the support, as a row of the variables, with no two values alike."""
        raise InputError("--sort serves a model, or two sets of draws")

    def groups(self, p: Floats, rng: np.random.Generator) -> dict[str, Any]:
        """ArviZ's posterior_predictive and observed_data, where there are any."""
        return {}

    def likelihood(self, p: Floats) -> Likelihood | None:
        """The log-likelihood of each observation, if there are any and it serves draws like `p`."""
        return None

    def pymc(self) -> tuple[Program, dict[str, Any]]:
        """The PyMC model, and the values of its `pm.Data`."""
        raise InputError(f"{self.about.game} has no PyMC model")

    def nuts(self) -> tuple[Program, dict[str, Any], Callable[[Floats], Floats]]:
        """As `pymc`, in the form that suits NUTS, with the way from its draws to the variables."""
        return *self.pymc(), np.asarray

    def stan(self) -> StanProgram:
        """The Stan program with its data."""
        raise InputError(f"{self.about.game} has no Stan program")


@dataclass(frozen=True, eq=False)
class Observed:
    """What a model's log-likelihood is of.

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


class Model(Target, Protocol):
    """A PyMC model or a Stan program, which can be compared with another."""

    def density_anywhere(self, rows: Floats) -> Floats:
        """The log density, without Jacobians, at any `rows` of its free variables.

        It is NaN outside the declared constraints, and −inf at any other point that is rejected.
        """

    def scattered(self, radius: float, count: int, rng: np.random.Generator) -> Floats:
        """Rows of the free variables, from a box around 0 in the unconstrained space."""

    def pointwise(self, p: Floats) -> Floats:
        """The (chain, draw, observation) log-likelihood."""

    def observed(self, point: Floats) -> Observed:
        """What `pointwise` is of. `point` is any row of the free variables that it allows."""

    def unscored(self) -> str:
        """A sentence on what may hold observations that `pointwise` lacks, with the way on."""
