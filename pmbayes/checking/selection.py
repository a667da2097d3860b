"""Which variables a run looks at, under which names, and with their components in which order."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import scipy

from pmbayes.base import variables
from pmbayes.base.arrays import Floats, Ints, evenly
from pmbayes.base.errors import InputError, listing
from pmbayes.base.variables import Variable
from pmbayes.checking.target import Model, OutsideSupport, Target, own_draws
from pmbayes.stats import disagreement, mixing

_LOOKED_AT = 2_000  # draws a side
_APART, _CLOSE = 1.0, 0.3  # gaps between means, in sd, before and after sorting
_AGREE = 1.01  # the R-hat up to which chains agree
_GAIN = 4  # the factor by which flipping a weight must shrink its R-hat − 1


@dataclass(frozen=True)
class Order:
    """Sorts the components of each draw by the first of `names`, and carries the others along.

    `axes` holds, for each of them, the axes that count the components.
    """

    names: tuple[str, ...]
    axes: tuple[tuple[int, ...], ...]

    @classmethod
    def of(cls, names: Sequence[str], among: Sequence[Variable], *, square: bool = True) -> "Order":
        """With `square`, both axes of a K × K matrix are components, as in a transition matrix."""
        variables.check_known(names, among)
        key, *_ = chosen = [next(x for x in among if x.name == name) for name in names]
        if not key.shape or key.shape[0] < 2:
            raise InputError(f"--sort: {key.name} has no components to put in order")
        count, axes = key.shape[0], list[tuple[int, ...]]()
        for variable in chosen:
            fitting = [axis for axis, size in enumerate(variable.shape) if size == count]
            if not fitting:
                raise InputError(
                    f"--sort: {variable.name} lacks the {count} components of {key.name}"
                )
            same_dim = [k for k in fitting if key.dims and variable.dims[k : k + 1] == key.dims[:1]]
            if variable is key:
                axes.append((0,))
            elif square and variable.shape == (count, count):
                axes.append((0, 1))
            else:
                axes.append(((same_dim or fitting)[0],))
        return cls(tuple(names), tuple(axes))

    def ranks(self, among: Sequence[Variable], p: Floats) -> Ints:
        """The order of each draw's components, least first. A matrix goes by its first column."""
        parts = {variable.name: values for variable, values in variables.split(among, p)}
        if self.names[0] not in parts:
            raise InputError(f"the draws lack {self.names[0]}, which --sort orders by")
        key = parts[self.names[0]]
        return np.argsort(key.reshape(*key.shape[: p.ndim], -1)[..., 0], axis=-1, kind="stable")

    def apply(self, among: Sequence[Variable], p: Floats, ranks: Ints | None = None) -> Floats:
        """Draws (..., column) with their components sorted, or put in the order of `ranks`."""
        flat = p.reshape(-1, p.shape[-1])
        ranks = self.ranks(among, flat) if ranks is None else ranks
        parts, axes = [], dict(zip(self.names, self.axes, strict=True))
        for variable, values in variables.split(among, flat):
            for axis in axes.get(variable.name, ()):
                others = tuple(k for k in range(1, values.ndim) if k != axis + 1)
                values = np.take_along_axis(values, np.expand_dims(ranks, others), axis + 1)
            parts.append(values.reshape(len(flat), -1))
        return np.hstack(parts).reshape(p.shape)

    def with_shares(self, among: Sequence[Variable], p: Floats) -> tuple[Floats, list[str]]:
        """Sorted draws (chain, draw, column), and the mixture weights that were flipped with them.

        With two components, the weight of the first becomes 1 minus itself when they change
        places. A scalar is taken for that weight if its chains disagree, and agree once it does.
        """
        ranks, ordered, flipped_names = self.ranks(among, p), self.apply(among, p), []
        scalars = [x for x in among if x.size == 1 and ranks.shape[-1] == 2]
        for variable, column in zip(scalars, variables.columns(among, scalars), strict=True):
            share = p[..., column]
            if disagreement.is_share(share):
                flipped = np.where(ranks[..., 0] == 1, 1 - share, share)
                before, after = (mixing.rhat(mixing.split_chains(x)) for x in (share, flipped))
                if before > _AGREE and after - 1 < (before - 1) / _GAIN:
                    ordered[..., column] = flipped
                    flipped_names.append(variable.name)
        return ordered, flipped_names


@dataclass(frozen=True)
class Selection:
    """The `--var`, `--sort` and `--rename` of one run.

    Attributes
    ----------
    names : the only variables to judge; empty for all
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

    def needed(self, among: Sequence[Variable]) -> list[Variable]:
        """The variables that draws must hold: those that are named, or else the free ones."""
        return self.judged(among) if self.names else variables.free(among)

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
    point, free = target.example(), target.free_columns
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


def label_switching_hint(among: Sequence[Variable], *pair: Floats) -> str:
    """A hint, if two sets of draws differ in a vector, but agree once each draw of it is sorted."""
    sides = [variables.split(among, evenly(p.reshape(-1, p.shape[-1]), _LOOKED_AT)) for p in pair]
    switched = []
    for (variable, first), (_, second) in zip(*sides, strict=True):
        if len(variable.shape) == 1 and variable.size > 1:
            gap = _gap(first, second)
            if gap > _APART and _gap(np.sort(first), np.sort(second)) < _CLOSE:
                switched.append((gap, variable, first.mean(axis=0), second.mean(axis=0)))
    if not switched:
        return ""
    _, key, first, second = max(switched, key=lambda entry: entry[0])
    partners = scipy.optimize.linear_sum_assignment(np.subtract.outer(first, second) ** 2)[1]
    moved = [name for k, name in enumerate(key.names) if partners[k] != k] or key.names
    carried = [x.name for x in among if x.shape == key.shape and x is not key and x.free]
    return (
        f"{listing(moved[:-1])} and {moved[-1]} are exchanged: the draws agree once they are "
        f"sorted. If the labels mean nothing, add --sort {','.join([key.name, *carried])}."
    )


def _gap(first: Floats, second: Floats) -> float:
    """The largest difference of the columns' means, in the smaller of their sds."""
    sd = np.minimum(first.std(axis=0), second.std(axis=0)) + 1e-300
    return float((np.abs(first.mean(axis=0) - second.mean(axis=0)) / sd).max())
