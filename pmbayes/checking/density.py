"""The log density of a posterior as a function of one vector, which gradient samplers use."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from pmbayes.base import variables
from pmbayes.base.arrays import Bools, Floats, Ints
from pmbayes.base.errors import InputError
from pmbayes.base.variables import Variable

_TRIES, _RADIUS = 100, 2.0  # as Stan seeks its starts


@dataclass
class Meter:
    """What this process has evaluated so far, and roughly what that took. It reads no clock."""

    points: int = 0
    microseconds: float = 0.0


METER = Meter()


class Unconstrained(Protocol):
    """A model as functions of unconstrained points, which are rows.

    It holds some of the model's variables, the free ones first.

    Attributes
    ----------
    discrete : which of the `dim` coordinates are whole numbers
    """

    dim: int
    discrete: Bools

    def log_density(self, points: Floats) -> Floats:
        """The log density with every Jacobian. It is −inf at a point that is rejected."""

    def with_gradient(self, points: Floats) -> tuple[Floats, Floats]:
        """The log density, and its gradient, which is 0 in the discrete coordinates."""

    def constrain(self, points: Floats, columns: Ints | None = None) -> Floats:
        """All columns of the variables, or only these. NaN stands for what cannot be computed."""

    def unconstrain(self, rows: Floats) -> Floats:
        """The points for rows of the free variables; not finite outside the constraints."""


class FlatDensity:
    """An unconstrained log density, with its Jacobians and up to a constant.

    Each method takes one point (dim,) or a batch (n, dim), and answers in kind.
    """

    dim: int
    _variables: Sequence[Variable] = ()  # what `constrain` names; with none, it gives an array
    # Rough costs in microseconds: of a call, of each point in it, and of unconstraining one.
    _call_cost, point_cost, start_cost = 20.0, 0.1, 1.0

    def logp(self, x: ArrayLike) -> Any:
        """The log density, which is −inf at a point that is ruled out."""
        values, _ = self._evaluate(self._counted(x), gradient=False)
        return values if np.ndim(x) > 1 else values[0]

    def logp_if_defined(self, rows: Floats) -> Floats:
        """As `logp`, for a batch that may lie anywhere. A NaN gives −inf, and not an error."""
        return self.logp(rows)

    def with_gradient_if_defined(self, rows: Floats) -> tuple[Floats, Floats]:
        """As `logp_and_grad`, for a batch that may lie anywhere. No NaN is an error."""
        return self._evaluate(rows, gradient=True)

    def logp_and_grad(self, x: ArrayLike) -> tuple[Any, Any]:
        """The log density and its gradient."""
        values, slopes = self._evaluate(self._counted(x), gradient=True)
        return (values, slopes) if np.ndim(x) > 1 else (values[0], slopes[0])

    def initial(self, rng: np.random.Generator) -> Floats:
        """A random point with a finite density, to start from. Seeking it is not counted."""
        for _ in range(_TRIES):
            point = self._proposed(rng)
            if np.isfinite(self._evaluate(point[None], gradient=False)[0][0]):
                return point
        raise InputError(
            f"the log density is −inf at {_TRIES} starts, such as {format_point(point)}"
        )

    def constrain(self, x: ArrayLike) -> Any:
        """Convert to what a sampler returns: for a model a dict of variables, or else an array."""
        p = self._constrained(self._rows(x))
        p = p if np.ndim(x) > 1 else p[0]
        return (
            {x.name: part for x, part in variables.split(self._variables, p)}
            if self._variables
            else p
        )

    def unconstrain(self, draws: ArrayLike | Mapping[str, ArrayLike]) -> Floats:
        """The inverse of `constrain`. It also takes an array of a model's free variables."""
        if isinstance(draws, Mapping) and self._variables:
            free = variables.free(self._variables)
            if missing := [variable.name for variable in free if variable.name not in draws]:
                raise InputError(f"the draws lack {', '.join(missing)}")
            parts = [(np.asarray(draws[x.name], dtype=float), len(x.shape)) for x in free]
            draws = np.concatenate([x.reshape(*x.shape[: x.ndim - n], -1) for x, n in parts], -1)
        p = np.asarray(draws, dtype=float)
        return self._unconstrained(p.reshape(-1, p.shape[-1])).reshape(*p.shape[:-1], self.dim)

    def _rows(self, x: ArrayLike) -> Floats:
        rows = np.array(x, dtype=float, ndmin=2, order="C")
        if rows.shape[1:] != (self.dim,):
            raise InputError(f"x has shape {np.shape(x)}, not ({self.dim},) or (n, {self.dim})")
        return rows

    def _counted(self, x: ArrayLike) -> Floats:
        rows = self._rows(x)
        METER.points += len(rows)
        METER.microseconds += self._call_cost + self.point_cost * len(rows)
        return rows

    def _evaluate(self, rows: Floats, *, gradient: bool) -> tuple[Floats, Any]:
        """The log density of each row, and at least if asked for, the gradient."""
        raise NotImplementedError

    def _proposed(self, rng: np.random.Generator) -> Floats:
        return rng.uniform(-_RADIUS, _RADIUS, self.dim)

    def _constrained(self, rows: Floats) -> Floats:
        return rows

    def _unconstrained(self, p: Floats) -> Floats:
        return self._rows(p)


class FlatUnconstrained(Unconstrained):
    """The `Unconstrained` form of a posterior that has only free and continuous variables."""

    def __init__(self, density: FlatDensity) -> None:
        self._density, self.dim = density, density.dim
        self.discrete = np.zeros(self.dim, dtype=bool)

    def log_density(self, points: Floats) -> Floats:
        return self._density.logp_if_defined(points)

    def with_gradient(self, points: Floats) -> tuple[Floats, Floats]:
        return self._density.with_gradient_if_defined(points)

    def constrain(self, points: Floats, columns: Ints | None = None) -> Floats:
        rows = self._density._constrained(points)
        return rows if columns is None else rows[:, columns]

    def unconstrain(self, rows: Floats) -> Floats:
        return self._density._unconstrained(rows)


def format_point(point: Floats) -> str:
    """Format a point for a message."""
    numbers = [f"{value:.6g}" for value in point]
    return f"x = [{', '.join(numbers if len(numbers) <= 12 else [*numbers[:12], '...'])}]"
