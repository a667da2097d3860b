"""A density that is given as the user's own functions, which are checked and never trusted."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pmbayes.base import limits
from pmbayes.base.arrays import Floats, Ints, evenly
from pmbayes.base.errors import InputError, located
from pmbayes.base.variables import Variable, columns, names, numbered, width
from pmbayes.checking.density import METER, FlatDensity, format_point

_Function = Callable[[Floats], ArrayLike]
_Checked = Callable[[Floats], Floats]
Shapes = Mapping[str, int | Sequence[int]]
UNNAMED = "the density"
_CHECKED = 5  # points at which the gradient is checked
_STEPS = 10.0 ** np.arange(-2, -8, -1)  # of its differences, as the density's scale is not known
_AGREE = 1e-4  # the relative error of a gradient that passes
_CLEAR = 10  # times their own error, by which differences must contradict it
_WITHOUT_GRAD = limits.REFERENCE_VARIABLES  # the most dimensions; and all of those are checked
_CHECKED_OF_EACH = 8  # coordinates of each variable of a larger density, whose gradient is checked
_AT_ONCE = 4_000_000  # values in one batch of differences
_STEP = 1e-5  # of the differences that stand in for a missing gradient


class Density(FlatDensity):
    """A target made of functions of one unconstrained vector.

    Parameters
    ----------
    logp : a function from a batch (n, dim) to n log densities, up to a constant
    dim : int, unless `variables` is given
    grad : a function from a batch to its gradients (n, dim), optional
        It is checked against finite differences. Without it they stand in, at 2·dim points more.
    exact : a function `(n, rng)` that gives n independent draws (n, dim), optional
        They are the reference, once they are checked against `logp`. Without it, NUTS makes one.
    name : str, optional
    variables : a dict from names to shapes, as in `{"mu": (), "beta": (3,)}`, optional
        The vector holds them in this order, each with its last axis fastest. Draws are then matched
        to them by name. By default the vector is the one variable `x`.
    """

    def __init__(
        self,
        logp: Callable[[Floats], ArrayLike],
        dim: int | None = None,
        grad: Callable[[Floats], ArrayLike] | None = None,
        exact: Callable[[int, np.random.Generator], ArrayLike] | None = None,
        name: str | None = None,
        *,
        variables: Shapes | None = None,
    ) -> None:
        if variables is None:
            self.dim = limits.whole("dim", dim, 1, limits.MODEL_VARIABLES)
            self.variables = [Variable("x", (numbered(self.dim),))]
        else:
            self.variables = self._variables = _declared(variables)
            self.dim = width(self.variables)
            if dim not in (None, self.dim):
                raise InputError(f"dim is {dim}, but the variables have {self.dim:,} scalars")
        if grad is None and self.dim > _WITHOUT_GRAD:
            raise InputError(f"a Density of over {_WITHOUT_GRAD:,} dimensions needs grad")
        self.name, self.grad, self.exact = str(name or UNNAMED), grad, exact
        self._logp, self.point_cost = logp, 0.03 * self.dim
        rng = np.random.default_rng(0)
        if exact is None:
            self.check_points = np.array([self.initial(rng) for _ in range(_CHECKED)])
        else:
            self.check_points = self.exact_draws(_CHECKED, rng)
        for point, value in zip(self.check_points, self._values(self.check_points), strict=True):
            if value == -np.inf:
                raise InputError(
                    f"{self.name}: logp rules out an exact draw, {format_point(point)}"
                )
            if grad is not None:
                self._check_gradient(point, value)

    def exact_draws(self, count: int, rng: np.random.Generator) -> Floats:
        """Call `exact`, and check that it gives `count` finite points."""
        assert self.exact is not None
        try:
            draws = np.array(self.exact(count, rng), dtype=float)
        except Exception as error:
            raise InputError(f"{self.name}: exact raised {located(error)}") from error
        if draws.shape != (count, self.dim) or not np.isfinite(draws).all():
            wanted = f"finite numbers of shape {(count, self.dim)}"
            raise InputError(f"{self.name}: exact must give {wanted}; it gave {draws.shape}")
        return draws

    def logp_if_defined(self, rows: Floats) -> Floats:
        values = self._call("logp", self._logp, rows, rows.shape[:1])
        return np.where(values < np.inf, values, -np.inf)

    def with_gradient_if_defined(self, rows: Floats) -> tuple[Floats, Floats]:
        if self.grad is None:
            return self.logp_if_defined(rows), self._estimated_gradients(rows, self.logp_if_defined)
        return self.logp_if_defined(rows), self._call("grad", self.grad, rows, rows.shape)

    @property
    def gradient_cost(self) -> float:
        """The rough cost in microseconds of one gradient, as NUTS asks for it."""
        return 30 + 0.1 * self.dim if self.grad else 100 + 2 * self.dim * self.point_cost

    def _evaluate(self, rows: Floats, *, gradient: bool) -> tuple[Floats, Any]:
        values = self._values(rows)
        if not gradient:
            return values, None
        if self.grad is None:
            METER.points += 2 * rows.size
            return values, self._estimated_gradients(rows, self._values)
        gradients = self._call("grad", self.grad, rows, rows.shape)
        if np.isnan(gradients).any():
            self._refuse_nan(
                "grad", self.grad, rows[np.isnan(gradients).any(axis=1) & (values > -np.inf)]
            )
        return values, gradients

    def _values(self, rows: Floats) -> Floats:
        values = self._call("logp", self._logp, rows, rows.shape[:1])
        if not (fine := values < np.inf).all():
            self._refuse_nan("logp", self._logp, rows[~fine])
            values[~fine] = -np.inf
        return values

    def _call(self, role: str, function: _Function, rows: Floats, shape: tuple[int, ...]) -> Floats:
        try:
            with np.errstate(all="ignore"):
                answer = np.array(function(rows.copy()), dtype=float)
        except Exception as error:
            where = f"for a batch {rows.shape} that starts with {format_point(rows[0])}"
            raise InputError(f"{self.name}: {role} raised {located(error)}, {where}") from error
        if answer.shape != shape:
            raise InputError(
                f"{self.name}: {role} gave shape {answer.shape}, not {shape}, for a batch "
                f"{rows.shape} that starts with {format_point(rows[0])}. Work along the last axis"
            )
        return answer

    def _refuse_nan(self, role: str, function: _Function, rows: Floats) -> None:
        """Refuse a NaN unless overflow caused it, as at the end of a trajectory that diverges."""
        for row in rows[np.isfinite(rows).all(axis=1)]:
            try:
                with np.errstate(all="ignore", over="raise", under="raise"):
                    function(row[None].copy())
            except FloatingPointError:
                continue
            advice = ". For a point that is ruled out, give -inf" if role == "logp" else ""
            raise InputError(f"{self.name}: {role} is NaN or +inf at {format_point(row)}{advice}")

    def _estimated_gradients(self, rows: Floats, logp: _Checked) -> Floats:
        """Central differences in every coordinate. They are 0 at the edge of the support."""
        parts = np.array_split(rows, min(1 + rows.size * self.dim // _AT_ONCE, len(rows)))
        every = np.arange(self.dim)
        found = [_differences(logp, x, every, _STEP * np.maximum(1, np.abs(x))) for x in parts]
        return np.nan_to_num(np.concatenate(found))

    def _check_gradient(self, point: Floats, value: float) -> None:
        """Refuse `grad` if differences at two steps agree on another value, and none confirm it."""
        (whole,) = self._evaluate(point[None], gradient=True)[1]
        checked = np.arange(self.dim)
        if self.dim > _WITHOUT_GRAD:
            each = [evenly(columns(self.variables, [x]), _CHECKED_OF_EACH) for x in self.variables]
            checked = evenly(np.concatenate(each), _AT_ONCE // self.dim)
        gradient, steps = whole[checked], _STEPS[:, None, None] * np.ones(len(checked))
        differences = np.vstack(
            [_differences(self._values, point[None], checked, x) for x in steps]
        )
        precision = np.finfo(np.float32 if float(np.float32(value)) == value else float).eps
        errors = np.abs(np.diff(differences, axis=0))
        errors += precision * (1 + abs(value) + np.abs(whole * point).sum()) / _STEPS[1:, None]
        gaps = np.abs(differences[1:] - gradient)
        is_confirmed = (gaps <= _AGREE * np.abs(gradient)).any(axis=0)
        is_wrong = (gaps > _CLEAR * errors).any(axis=0) & ~is_confirmed
        if is_wrong.any():
            k = int(is_wrong.argmax())
            where = f"coordinate {checked[k]}, {names(self.variables)[checked[k]]}"
            raise InputError(
                f"{self.name}: the gradient is wrong in {where}: grad gives "
                f"{gradient[k]:.6g}, and finite differences of logp give "
                f"{differences[1 + np.nanargmin(errors[:, k]), k]:.6g}, at {format_point(point)}"
            )


def _differences(logp: _Checked, rows: Floats, coordinates: Ints, steps: Floats) -> Floats:
    """The slope of each row in these coordinates, with a step for each. NaN at an edge."""
    count = len(coordinates)
    shifted = np.tile(rows[None, :, None], (2, 1, count, 1))
    shifted[:, :, np.arange(count), coordinates] += np.array([steps, -steps])
    sides = logp(shifted.reshape(-1, rows.shape[1])).reshape(2, len(rows), count)
    above, below = np.where(np.isfinite(sides), sides, np.nan)
    return (above - below) / (2 * steps)


def _declared(shapes: Shapes) -> list[Variable]:
    """The variables of these names and shapes."""
    if not (isinstance(shapes, Mapping) and all(isinstance(x, str) and x for x in shapes)):
        raise InputError('variables must be a dict of shapes, as in {"mu": (), "beta": (3,)}')
    most, checked = limits.MODEL_VARIABLES, {}
    for name, shape in shapes.items():
        lengths = shape if isinstance(shape, tuple | list) else [shape]
        checked[name] = [
            limits.whole(f"a length in the shape of {name}", n, 1, most) for n in lengths
        ]
    size = sum(map(math.prod, checked.values()))
    limits.whole("the number of the variables' scalars", size, 1, most)
    return [Variable(name, tuple(map(numbered, shape))) for name, shape in checked.items()]
