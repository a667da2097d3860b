"""The simulations of a calibration: a truth from the prior, data from the truth, and its rank."""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

import numpy as np

from pmbayes.base import variables
from pmbayes.base.arrays import Floats
from pmbayes.base.errors import InputError, SamplerError
from pmbayes.checking.sampler import Sampler, SamplerSpec
from pmbayes.checking.sampling import run_sampler
from pmbayes.checking.target import OutsideSupport, Target
from pmbayes.io.draws.trace import Trace
from pmbayes.stats import ranks
from pmbayes.stats.ess import distinct_size, effective_size

_LENGTHS = tuple(k * ranks.RANKED for k in (4, 16, 64, 256))
_ENOUGH_ESS = 1.5 * ranks.RANKED  # with this ESS, the ranked draws are nearly independent
_WHOLE = 1e-10  # the distance within which a value counts as a whole number

Ranks = Iterator[tuple[str, Floats]]


class Simulator(Protocol):
    """A prior to calibrate on.

    Attributes
    ----------
    target : a target that stands for any of the prior's posteriors
    ranked : that target, or the `Marginal` of a large one in the variables that are ranked
    usual_sampler : the sampler to calibrate if the user names none
    reversed_designs : the designs that rank a sampler's draw among true ones, and not the reverse
    caution : a warning for when a user's sampler differs, with `{name}` for its name
    """

    target: Target
    ranked: Target
    usual_sampler: str
    reversed_designs: Sequence[str] = ()
    caution: str = (
        "The data change in every simulation. If {name} does not read them from the model that it "
        "is handed, that alone makes it differ."
    )

    def simulate(
        self, index: int, spec: SamplerSpec, sampler: Sampler, seed: np.random.SeedSequence
    ) -> Ranks:
        """One simulation: for each design, `ranks.rank_statistics` of each quantity."""


def quantities(target: Target, p: Floats) -> Floats:
    """The (quantity, draw) values of free variables (draw, column), up to rounding."""
    derived = [
        np.rint(quantity.values / (100 * quantity.resolution))
        if quantity.resolution
        else quantity.values
        for quantity in target.test_quantities(p[None])
    ]
    return np.vstack([p.T, *derived])


def rank_truth(
    target: Target,
    truth: Floats,
    sampler: Sampler,
    rng: np.random.Generator,
    tie: Callable[[Floats], Floats] = np.asarray,
) -> Floats:
    """The truth's ranks among nearly independent draws. A chain is run until its ESS suffices.

    `tie` makes equal any values that only underflow tells apart.
    """
    truth = target.narrowed(Trace.of(variables.free(target.whole.variables), truth)).draws
    is_independent = sampler.exact or sampler.approximation
    for length in (ranks.RANKED,) if is_independent and not sampler.particles else _LENGTHS:
        trace = run_sampler(sampler, target, 1, length, rng)
        p = target.free_draws(trace.variables, trace.draws)
        if p is None or p[..., 0].size < ranks.RANKED:
            raise InputError(f"{sampler.name} must give {length} draws of every free variable")
        OutsideSupport.check(~np.isfinite(p).all(axis=-1), "are NaN or infinite")
        target.check_support(p, 0.0)
        p = p.reshape(-1, p.shape[-1])
        values = quantities(target, tie(np.vstack([truth, p])))
        if is_independent:
            return ranks.rank_statistics(values, rng)
        # Draws at a vertex, or of whole numbers only, are equal by nature.
        inner = p[(np.abs(p - np.rint(p)) > _WHOLE).any(axis=1)]
        frozen = len(inner) == len(p) and not np.ptp(p, axis=0).any()
        OutsideSupport.check(np.full(len(p), frozen), "are the same: they are frozen")
        sizes = [effective_size(series[None, 1:]) for series in values]
        distinct = len(p) * (distinct_size(inner) / len(inner) if len(inner) else 1)
        if np.fmin.reduce(sizes, initial=distinct) > _ENOUGH_ESS:
            return ranks.rank_statistics(values, rng)
    raise SamplerError(f"a chain of {length:,} draws had an ESS under {_ENOUGH_ESS:.0f}")
