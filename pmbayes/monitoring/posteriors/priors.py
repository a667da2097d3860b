"""Priors on the simplex: the family ∏ pⱼ^(αⱼ − 1) · exp(−λ‖p‖²/2), or a user's PyMC model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import xlogy

from pmbayes.backends.pymc.program import Program, at_start, built, copied
from pmbayes.base.arrays import Floats, frozen
from pmbayes.base.compat import quiet
from pmbayes.base.errors import InputError, located, unknown
from pmbayes.base.loading import bundled, name_of, names_a_file
from pmbayes.base.names import label
from pmbayes.monitoring.games import Game

if TYPE_CHECKING:
    import pymc as pm

DEFAULT = "gaussian:0.001"
_LARGEST = 1e9
_SMALLEST_ALPHA = 1e-4


@dataclass(frozen=True, eq=False)
class Prior:
    """A prior. `str(prior)` is the text that names it.

    Attributes
    ----------
    family : "gaussian" or "dirichlet"
    precision : float
        The paper's λ; 0 for a Dirichlet.
    alpha : (M,) array
        All ones for a Gaussian.
    """

    family: str
    precision: float
    alpha: Floats

    @classmethod
    def parse(cls, spec: "str | Prior | None", size: int) -> "Prior":
        """The prior over `size` outcomes for `gaussian:λ` or `dirichlet:α[,α...]`."""
        if callable(spec) or isinstance(spec, CustomPrior) or names_a_file(str(spec)):
            raise InputError(
                "a prior of your own serves validate, sample, calibrate and compare on a finite "
                "game; here, use gaussian:λ or dirichlet:α"
            )
        text = DEFAULT if spec is None else str(spec)
        family, _, rest = (part.strip() for part in text.lower().partition(":"))
        if family not in ("gaussian", "dirichlet"):
            raise unknown("prior", text, ["gaussian:λ", "dirichlet:α", "file.py:function"])
        try:
            values = np.array([float(value) for value in rest.split(",")] if rest else [])
        except ValueError:
            raise InputError(f'prior "{text}": expected numbers after the colon') from None
        if family == "gaussian":
            if len(values) > 1 or not np.all((values > 0) & (values <= _LARGEST)):
                raise InputError(f'prior "{text}": λ must be one number above 0, up to 1e9')
            return cls(family, float(values[0]) if rest else 0.001, frozen(np.ones(size)))
        if len(values) not in (0, 1, size):
            raise InputError(f'prior "{text}": give one α, or {size}, one for each outcome')
        if not np.all((values >= _SMALLEST_ALPHA) & (values <= _LARGEST)):
            raise InputError(f'prior "{text}": α must lie between 0.0001 and 1e9')
        return cls(family, 0.0, frozen(np.ones(size) * (values if rest else 1)))

    def __str__(self) -> str:
        if self.family == "gaussian":
            return f"gaussian:{label(self.precision)}"
        alike = (self.alpha == self.alpha[0]).all()
        return "dirichlet:" + ",".join(map(label, self.alpha[:1] if alike else self.alpha))

    @property
    def fingerprint(self) -> str:
        """Text that only an equal prior shares."""
        return str(self)

    @property
    def weight(self) -> float:
        """About how many observations the prior is worth: M for a flat one."""
        return float(self.alpha.sum() + self.precision / len(self.alpha))

    def log_density(self, p: Floats) -> Floats:
        """The unnormalised log density along the last axis."""
        return xlogy(self.alpha - 1, p).sum(axis=-1) - self.precision / 2 * (p**2).sum(axis=-1)

    def gradient(self, p: Floats) -> Floats:
        """The gradient of `log_density` in R^M."""
        return (self.alpha - 1) / np.where(self.alpha == 1, 1.0, p) - self.precision * p


@dataclass(frozen=True, eq=False)
class CustomPrior(Prior):
    """A user's model of p. Its `family` is "custom", and its `alpha` and `weight` are NaN.

    `program` holds the model with the game's likelihood added, and no counts yet.
    """

    name: str
    program: Program
    game: Game
    signature: str

    @classmethod
    def of(cls, game: Game, spec: object, name: str) -> "CustomPrior":
        """The prior that the function `spec`, or the one that it names, gives for `game`."""
        program = _with_likelihood(built(spec, name, game), game, name)
        unknown_alpha = np.full(len(game.outcomes), np.nan)
        # Both digests are taken now, before any counts are set in the model.
        signature = program.fingerprint + program.signature
        return cls("custom", np.nan, unknown_alpha, name, program, game, signature)

    def __str__(self) -> str:
        return self.name

    @property
    def fingerprint(self) -> str:
        """A digest of the model."""
        return self.program.fingerprint

    @property
    def has_density(self) -> bool:
        """Whether p is the only free variable, so that nothing need be integrated out."""
        return [variable.name for variable in self.program.model.free_RVs] == ["p"]

    def log_density(self, p: Floats) -> Floats:
        """The model's log density, along the last axis."""
        return self._evaluate(p, gradient=False)

    def gradient(self, p: Floats) -> Floats:
        """The gradient of `log_density` in R^M."""
        return self._evaluate(p, gradient=True)

    def _evaluate(self, p: Floats, *, gradient: bool) -> Floats:
        if not self.has_density:
            raise InputError(
                f"prior {self} has free variables other than p, so p has no density of its own"
            )
        function = self.program.prior_density(gradient=gradient)
        values = np.array([function(point) for point in p.reshape(-1, p.shape[-1])])
        return values.reshape(p.shape if gradient else p.shape[:-1])


# "gaussian:λ", "dirichlet:α", a function of the game that returns a `pm.Model` with a variable p,
# "file.py:function" for one, or None for the default.
PriorSpec = str | Prior | Callable[[Game], object] | None


def prior_for(game: Game, spec: PriorSpec) -> Prior:
    """The prior that `spec` is or names. Only here may a prior run a user's code."""
    if isinstance(spec, CustomPrior):
        if spec.game.to_dict() != game.to_dict():
            raise InputError(f"prior {spec} was built for another game; pass its function")
        return spec
    if callable(spec) or names_a_file(str(spec)):
        return CustomPrior.of(game, spec, name_of(spec))
    return Prior.parse(spec, len(game.outcomes))


def _with_likelihood(model: "pm.Model", game: Game, name: str) -> Program:
    """A user's model of p, with the game's likelihood added."""
    size = len(game.outcomes)
    try:
        if "p" not in model.named_vars:
            raise InputError("it must return a pm.Model with a variable named p")
        with quiet():
            (p,) = at_start(model, model.replace_rvs_by_values([model["p"]]))
            if p.shape != (size,):
                raise InputError(f"p has shape {p.shape}, but the game has {size} outcomes")
            if not (abs(p.sum() - 1) < 1e-6 and (p >= 0).all()):
                raise InputError("p must hold a probability for each outcome, and sum to 1")
            return Program(bundled("multinomial").add_likelihood(copied(model), game), ["p"])
    except Exception as error:
        reason = error if isinstance(error, InputError) else located(error)
        raise InputError(f"model {name}: {reason}") from error
