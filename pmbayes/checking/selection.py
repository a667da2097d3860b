"""Which variables a run looks at, under which names, and with their components in which order."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from pmbayes.base import variables
from pmbayes.base.arrays import Floats, Ints
from pmbayes.base.errors import InputError, listing
from pmbayes.base.variables import Variable
from pmbayes.checking.labels import Order
from pmbayes.checking.target import Model, OutsideSupport, Target, own_draws


@dataclass(frozen=True)
class Selection:
    """The `--var`, `--sort` and `--rename` of one run.

    Attributes
    ----------
    names : of the only variables to judge; empty for all
    order : how the components of each draw are sorted, if they are
    rename : other programs' names for the variables, each with the target's own
    """

    names: Sequence[str] = ()
    order: Order | None = None
    rename: Mapping[str, str] = field(default_factory=dict)

    @property
    def sorted_by(self) -> tuple[str, ...]:
        """The variables whose components are sorted."""
        return self.order.names if self.order else ()

    def judged(self, among: Sequence[Variable]) -> list[Variable]:
        """The variables that are judged."""
        if self.names:
            return [variable for variable in among if variable.name in self.names]
        if self.order:  # what is computed from components may depend on their order
            return [x for x in among if x.free or x.name in self.order.names]
        return list(among)

    def monitored(self, among: Sequence[Variable]) -> Ints:
        """The columns that a reference's health covers: the free and the named variables'."""
        return variables.columns(among, [x for x in among if x.free or x.name in self.names])

    def in_order(self, of: Sequence[Variable], p: Floats) -> Floats:
        """Draws `of` these variables with their components sorted, if any of them has an order."""
        if self.order is None or not any(variable.name in self.order.names for variable in of):
            return p
        return self.order.apply(of, p)


EVERYTHING = Selection()


def order_for(target: Target, names: Sequence[str]) -> Order:
    """The order that `--sort` asks for, if the model's density stays the same under it."""
    orders = [Order.of(names, target.variables, square=square) for square in (True, False)]
    if own_draws(target):
        return orders[0]
    if not isinstance(target, Model):
        raise InputError("--sort serves a model, or two sets of draws")
    point, free = target.example(), variables.free_columns(target.variables)
    same = np.arange(len(orders[0].ranks(target.variables, point)))
    exchanges = np.array([same, np.roll(same, 1), [1, 0, *same[2:]]])  # these generate all others
    for order in orders:
        points = order.apply(target.variables, np.tile(point, (3, 1)), exchanges)
        with suppress(OutsideSupport):
            fit = target.test_quantities(points[None, :, free])[-1:]
            if all(np.allclose(x.values, x.values[0, 0], 1e-9, 1e-6) for x in fit):
                return order
    raise InputError(
        f"--sort: the model's density changes when the components of {listing(names)} are "
        "exchanged. Name every variable that has a value for each component; if their priors "
        "differ, the labels have a meaning"
    )
