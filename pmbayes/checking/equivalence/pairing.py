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
    """One of the two models. Points have `width` common columns, and it uses `indices`."""

    target: Model
    indices: Ints
    width: int

    def log_density(self, rows: Floats) -> Floats:
        """The model's `density_anywhere` at rows of the common columns."""
        return self.target.density_anywhere(rows[:, self.indices])

    def scattered(self, radius: float, count: int, rng: np.random.Generator) -> Floats:
        """The model's `scattered` points, in the common columns."""
        return self._common(self.target.scattered(radius, count, rng))

    def run(self, settings: Settings, rng: np.random.Generator) -> Floats:
        """The (chain, draw, column) draws of one run of NUTS, whatever its health."""
        chains = run_nuts(self.target, settings, rng)
        free = variables.free_columns(self.target.variables)
        return self._common(np.array([chain.p[:, free] for chain in chains]))

    def _common(self, values: Floats) -> Floats:
        rows = np.zeros((*values.shape[:-1], self.width))
        rows[..., self.indices] = values
        return rows


def checked_renames(renames: Mapping[str, str], first: Model, second: Model) -> dict[str, str]:
    """Map the second model's names to the first's, whichever way round a pair was given."""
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
    """Map their columns to ours. Entries pair by label if the labels agree, else in order."""
    partners = {variable.name: variable for variable in ours}
    indices = {name: k for k, name in enumerate(variables.names(ours))}
    our_names: list[str | None] = []
    for variable in theirs:
        partner = partners.get(renames.get(variable.name, variable.name))
        names: Sequence[str | None] = [None] * variable.size
        if partner and extent(partner) == extent(variable):
            relabelled = replace(variable, name=partner.name).names
            names = relabelled if set(relabelled) == set(partner.names) else partner.names
        our_names += map(renames.get, variable.names, names)  # a scalar may have a name of its own
    pairs = {k: indices[name] for k, name in enumerate(our_names) if name in indices}
    if len(set(pairs.values())) < len(pairs):
        raise InputError("--rename gives two variables of one model the same name")
    return pairs


def extent(variable: Variable) -> tuple[int, ...]:
    """A variable's shape, without axes of length 1."""
    return tuple(length for length in variable.shape if length != 1)


def sides(
    first: Model, second: Model, renames: Mapping[str, str]
) -> tuple[list[Variable], tuple[Side, Side]] | None:
    """The common variables and both models over them, if their free variables are the same."""
    backwards = {new: old for old, new in renames.items()}
    free = variables.free(first.variables), variables.free(second.variables)
    ours, our_indices = _unpacked(free[0], free[1], backwards)
    theirs, their_indices = _unpacked(free[1], free[0], renames)
    pairs, width = columns(ours, theirs, renames), variables.width(ours)
    if not len(pairs) == width == variables.width(theirs):
        return None
    indices = np.array([pairs[k] for k in their_indices])
    return ours, (Side(first, our_indices, width), Side(second, indices, width))


def _unpacked(
    free: list[Variable], others: list[Variable], renames: Mapping[str, str]
) -> tuple[list[Variable], Ints]:
    """Make square each Cholesky factor that PyMC packs by rows and the other model has square.

    Returns the variables, and which of their columns the model itself stores.
    """
    shapes = {variable.name: variable.shape for variable in others}
    unpacked, stored = [], []
    for variable in free:
        side = math.isqrt(2 * variable.size)
        is_triangle = variable.shape == (side * (side + 1) // 2,) and side > 1
        if is_triangle and shapes.get(renames.get(variable.name, variable.name)) == (side, side):
            unpacked.append(Variable(variable.name, (variables.numbered(side),) * 2))
            stored.append(np.tri(side).ravel())
        else:
            unpacked.append(variable)
            stored.append(np.ones(variable.size))
    return unpacked, np.flatnonzero(np.concatenate(stored, axis=None))
