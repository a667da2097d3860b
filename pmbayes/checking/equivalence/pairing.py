"""Which scalar of one model is which scalar of another."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pmbayes.base import variables
from pmbayes.base.arrays import Floats, Ints
from pmbayes.base.errors import InputError, unknown
from pmbayes.base.variables import Variable
from pmbayes.checking.engine import Settings
from pmbayes.checking.sampling import run_nuts
from pmbayes.checking.target import Model


@dataclass(frozen=True, eq=False)
class Side:
    """A model whose points are rows of `width` common columns, with its own at `places`."""

    target: Model
    places: Ints
    width: int

    def log_density(self, rows: Floats) -> Floats:
        """As `Model.density_anywhere`."""
        return self.target.density_anywhere(rows[:, self.places])

    def scattered(self, radius: float, count: int, rng: np.random.Generator) -> Floats:
        """As `Model.scattered`."""
        return self._common(self.target.scattered(radius, count, rng))

    def run(self, settings: Settings, rng: np.random.Generator) -> Floats:
        """The (chain, draw, column) draws of one run of NUTS, whatever its health."""
        chains = run_nuts(self.target, settings, rng)
        free = variables.free_columns(self.target.variables)
        return self._common(np.array([chain.p[:, free] for chain in chains]))

    def _common(self, own: Floats) -> Floats:
        rows = np.zeros((*own.shape[:-1], self.width))
        rows[..., self.places] = own
        return rows


def checked_renames(renames: Mapping[str, str], first: Model, second: Model) -> dict[str, str]:
    """From the second model's names to the first's, whichever way round each pair was given."""
    ours, theirs = (
        [*(variable.name for variable in side.variables), *variables.names(side.variables)]
        for side in (first, second)
    )
    checked = {}
    for old, new in renames.items():
        if old not in theirs and new in theirs:
            old, new = new, old
        for name, known, side in ((old, theirs, second), (new, ours, first)):
            if name not in known:
                raise unknown(f"variable of {side.name}:", name, dict.fromkeys(known))
        checked[old] = new
    return checked


def columns(
    ours: Sequence[Variable], theirs: Sequence[Variable], renames: Mapping[str, str]
) -> dict[int, int]:
    """From their columns to ours. Entries pair by label if both have the same, else in order."""
    partners = {variable.name: variable for variable in ours}
    places = {name: k for k, name in enumerate(variables.names(ours))}
    meant: list[str | None] = []
    for variable in theirs:
        partner = partners.get(renames.get(variable.name, variable.name))
        names: Sequence[str | None] = [None] * variable.size
        if partner and extent(partner) == extent(variable):
            relabelled = replace(variable, name=partner.name).names
            names = relabelled if set(relabelled) == set(partner.names) else partner.names
        meant += map(renames.get, variable.names, names)  # a scalar may have a name of its own
    pairs = {k: places[name] for k, name in enumerate(meant) if name in places}
    if len(set(pairs.values())) < len(pairs):
        raise InputError("--rename gives two variables of one model the same name")
    return pairs


def extent(variable: Variable) -> tuple[int, ...]:
    """Its shape, without axes of length 1."""
    return tuple(length for length in variable.shape if length != 1)


def sides(
    first: Model, second: Model, renames: Mapping[str, str]
) -> tuple[list[Variable], tuple[Side, Side]] | None:
    """The common variables and both models over them, if their free variables are the same."""
    backwards = {new: old for old, new in renames.items()}
    free = variables.free(first.variables), variables.free(second.variables)
    ours, our_places = _unpacked(free[0], free[1], backwards)
    theirs, their_places = _unpacked(free[1], free[0], renames)
    pairs, width = columns(ours, theirs, renames), variables.width(ours)
    if not len(pairs) == width == variables.width(theirs):
        return None
    places = np.array([pairs[k] for k in their_places])
    return ours, (Side(first, our_places, width), Side(second, places, width))


def _unpacked(
    own: list[Variable], others: list[Variable], renames: Mapping[str, str]
) -> tuple[list[Variable], Ints]:
    """PyMC packs a Cholesky factor by rows. Where the other model has it whole, so has this.

    Returns the variables, and the columns among theirs that the model itself holds.
    """
    shapes = {variable.name: variable.shape for variable in others}
    whole, held = [], []
    for variable in own:
        side = math.isqrt(2 * variable.size)
        is_triangle = variable.shape == (side * (side + 1) // 2,) and side > 1
        if is_triangle and shapes.get(renames.get(variable.name, variable.name)) == (side, side):
            whole.append(Variable(variable.name, (variables.numbered(side),) * 2))
            held.append(np.tri(side).ravel())
        else:
            whole.append(variable)
            held.append(np.ones(variable.size))
    return whole, np.flatnonzero(np.concatenate(held, axis=None))
