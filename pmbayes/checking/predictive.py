"""The groups that ArviZ's `loo` and predictive plots read, kept small however large the data."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from pmbayes.base import variables
from pmbayes.base.arrays import Floats, Ints
from pmbayes.base.variables import Variable
from pmbayes.stats.chains import LEAST_LENGTH

if TYPE_CHECKING:
    import xarray

_FOR_LOO = 2_200  # draws, from which PSIS trusts a Pareto k up to 0.7 (Vehtari et al. 2024)
_REPLICATED = 1_000_000  # values
_CHUNK = 100_000  # values that are compressed together, which fit in HDF5's cache of 1 MB


@dataclass(frozen=True, eq=False)
class Likelihood:
    """A posterior's log-likelihood, observation by observation.

    Attributes
    ----------
    name : the name of its variable in the group `log_likelihood`
    terms : a function from draws of the free variables to (chain, draw, term)
    counts : how many observations have each term, since a game's come in few kinds
    otherwise : how a user gets leave-one-out where the group is left out
    flaw : why the terms are not one for each observation, if they are not
    note : what a reader of the group should know
    """

    name: str
    terms: Callable[[Floats], Floats]
    counts: Ints
    otherwise: str
    flaw: str = ""
    note: str = ""

    def why_left_out(self, p: Floats, most: int) -> str:
        """Why there is no group of at most `most` values for these draws; empty if there is."""
        size, flaw = int(self.counts.sum()), self.flaw
        if not flaw and size * p[:, :: longest_step(p), 0].size > most:
            flaw = f"an entry for each of {size:,} observations would be too large"
        return f"Left out, as {flaw}. {self.otherwise}" if flaw else ""

    def group(self, p: Floats, most: int) -> "xarray.Dataset":
        """An entry for each observation, at as many evenly spaced draws as fit in `most` values."""
        size = int(self.counts.sum())
        step = min(math.ceil(p.shape[1] / max(most // size // len(p), 1)), longest_step(p))
        values = self.terms(p[:, ::step])
        if size > len(self.counts):
            values = np.repeat(values, self.counts, axis=-1)
        entries = Variable(self.name, (variables.numbered(size),), ("observation",))
        group = variables.dataset([entries], values, {"note": self.note} if self.note else {})
        if size > len(self.counts):  # repeats take next to no room once they are compressed
            for array in group.data_vars.values():
                rows = min(values.shape[1], max(_CHUNK // size, 1))
                array.encoding = {"zlib": True, "complevel": 1, "shuffle": False}
                array.encoding["chunksizes"] = (1, rows, size)
        return group.assign_coords(draw=step * group.draw)


def longest_step(p: Floats) -> int:
    """The thinning that leaves just enough draws for `az.loo`, and each chain enough for an ESS."""
    return max(min(p[..., 0].size // _FOR_LOO, p.shape[1] // LEAST_LENGTH), 1)


def replicates(
    observed: Sequence[Variable], data: Floats, p: Floats, draw: Callable[[Floats], Floats]
) -> "dict[str, xarray.Dataset]":
    """ArviZ's groups for the flat `data`, and for what `draw` predicts from the first draws."""
    some = draw(p[:, : max(1, _REPLICATED // len(data) // len(p))]).astype(data.dtype)
    seen = variables.dataset(observed, data[None, None], {}).isel(chain=0, draw=0, drop=True)
    return {"posterior_predictive": variables.dataset(observed, some, {}), "observed_data": seen}
