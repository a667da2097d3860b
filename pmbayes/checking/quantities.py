"""A user's own quantities: plain functions of a dict of draws."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from pmbayes.base import limits, variables
from pmbayes.base.arrays import Floats, evenly
from pmbayes.base.errors import InputError, listing, located
from pmbayes.base.loading import by_name, name_of, names_a_file, user_function
from pmbayes.base.variables import Variable
from pmbayes.checking.target import Model, Target

Function = Callable[[Mapping[str, Floats]], ArrayLike]
Quantities = Function | str | Sequence[Function | str] | Mapping[str, Function | str] | None
_TRIED, _PART = 11, 7  # draws on which a function is tried, and then some of them


@dataclass(frozen=True, eq=False)
class UserQuantity:
    """A function that has been tried.

    Attributes
    ----------
    variable : the name and shape of what it gives for one draw
    inputs : the variables that it read
    """

    function: Function
    variable: Variable
    inputs: tuple[Variable, ...]
    is_event: bool

    def reading(self, among: Sequence[Variable]) -> "UserQuantity":
        """The same quantity of another target, which has its inputs under the same names."""
        names = {variable.name for variable in self.inputs}
        return replace(self, inputs=tuple(x for x in among if x.name in names))

    def of(self, among: Sequence[Variable], p: Floats) -> Floats | None:
        """Its columns for draws (..., column) of the variables `among`; None if they lack some."""
        if not set(self.inputs) <= set(among):
            return None
        name, rows = self.variable.name, p.reshape(-1, p.shape[-1])
        values = _call(name, self.function, _Draws(among, rows))
        if values.shape[1:] != self.variable.shape:
            raise InputError(f"the quantity {name} must give the same shape for all draws")
        values = values.astype(float).reshape(len(rows), self.variable.size)
        # A comparison with NaN is false, which would pass for a value.
        values[np.isnan(rows[:, variables.columns(among, self.inputs)]).any(axis=1)] = np.nan
        return values.reshape(*p.shape[:-1], self.variable.size)


class _Draws(dict[str, Floats]):
    """Copies of each variable's draws, which note the names that are read."""

    def __init__(self, among: Sequence[Variable], rows: Floats) -> None:
        super().__init__((x.name, values.copy()) for x, values in variables.split(among, rows))
        self.count, self.read = len(rows), set[str]()

    def __getitem__(self, name: str) -> Floats:
        self.read.add(name)
        return super().__getitem__(name)


def named(specs: Quantities) -> dict[str, Function]:
    """Each function by its name, which for `file.py:function` is the function's."""
    if specs is None:
        return {}
    listed = specs if isinstance(specs, Mapping | list | tuple) else [specs]
    if isinstance(listed, Mapping):
        pairs = list(by_name(listed, "quantity").items())
    else:
        pairs = [(name_of(spec).rpartition(":")[2], spec) for spec in listed]
        by_name([name for name, _ in pairs], "quantity")  # no name may stand twice
    return {name: _function(name, spec) for name, spec in pairs}


def _function(name: str, spec: object) -> Function:
    if isinstance(spec, str) and names_a_file(spec):
        return user_function(spec)
    if not callable(spec):
        raise InputError(f"the quantity {name} must be a function, or file.py:function")
    return spec


def tried(functions: Mapping[str, Function], target: Target) -> list[UserQuantity]:
    """Try each function on a few points of the posterior's support, before anything is sampled."""
    if not functions:
        return []
    rows = evenly(target.example_draws(_TRIED), _TRIED)
    found = [_tried(name, function, target.variables, rows) for name, function in functions.items()]
    size = variables.width([quantity.variable for quantity in found])
    limits.whole("the number of the quantities' scalars", size, 1, limits.DERIVED)
    return found


def check_sorted(quantities: Sequence[UserQuantity], sorted_by: Sequence[str]) -> None:
    """Refuse a quantity that reads what a model computed before its components were sorted."""
    for quantity in quantities if sorted_by else ():
        if unsorted := [x.name for x in quantity.inputs if not x.free and x.name not in sorted_by]:
            raise InputError(
                f"the quantity {quantity.variable.name} reads {listing(unsorted)}, which may "
                "depend on the order of the components. Compute it from the sorted variables"
            )


def _tried(name: str, function: Function, among: Sequence[Variable], rows: Floats) -> UserQuantity:
    if any(variable.name == name for variable in among):
        raise InputError(f"the quantity {name} has the name of a variable; give it another")
    values = _call(name, function, draws := _Draws(among, rows))
    part = _call(name, function, _Draws(among, rows[:_PART]))
    if part.shape[1:] != values.shape[1:]:
        raise InputError(
            f"the quantity {name} gives shape {values.shape} for {len(rows)} draws, and "
            f"{part.shape} for {len(part)}. Only its first axis may count the draws"
        )
    if not np.allclose(part, values[:_PART], rtol=1e-6, atol=0, equal_nan=True):
        raise InputError(
            f"the quantity {name} gives a draw different values in two calls. It must work on each "
            "draw alone, with no random numbers, and no mean or sum along the first axis"
        )
    labels = tuple(map(variables.numbered, values.shape[1:]))
    inputs = tuple(x for x in among if x.name in draws.read or not draws.read)
    return UserQuantity(function, Variable(name, labels, free=False), inputs, values.dtype == bool)


def _call(name: str, function: Function, draws: _Draws) -> np.ndarray:
    try:
        with np.errstate(all="ignore"):
            values = np.asarray(function(draws))
    except (Exception, SystemExit) as error:
        shapes = (f"{key} {array.shape}" for key, array in draws.items())
        raise InputError(
            f"the quantity {name} raised {located(error)}. It was given a dict of {listing(shapes)}"
        ) from error
    if values.dtype.kind not in "biuf":
        raise InputError(f"the quantity {name} must give an array of real numbers or booleans")
    if values.shape[:1] != (draws.count,) or not values.size:
        raise InputError(
            f"the quantity {name} gave shape {values.shape} for {draws.count:,} draws. It must "
            "give (draws,) or (draws, ...), with a value for each draw"
        )
    return values


def evaluated(
    quantities: Sequence[UserQuantity], among: Sequence[Variable], p: Floats
) -> Iterator[tuple[UserQuantity, Floats]]:
    """Each quantity that draws of the variables `among` allow, with its columns."""
    for quantity in quantities:
        if (values := quantity.of(among, p)) is not None:
            yield quantity, values


def with_inputs(
    target: Target, quantities: Sequence[UserQuantity], among: Sequence[Variable], p: Floats
) -> tuple[tuple[Variable, ...], Floats]:
    """The draws with any derived variables that the quantities need, if a model can add them."""
    needed, free = (
        {x for quantity in quantities for x in quantity.inputs},
        target.free_draws(among, p),
    )
    if needed <= set(among) or free is None or not isinstance(target, Model):
        return tuple(among), p
    held = [x for x in target.variables if x.free or x in needed or x in among]
    form = target.unconstrained(held, fast=True)
    rows = form.constrain(form.unconstrain(free.reshape(-1, free.shape[-1])))
    completed = rows.reshape(*p.shape[:2], -1)
    completed[..., variables.columns(held, among)] = p
    return tuple(held), completed
