"""How many independent draws a fit is worth. By chance, its errors are as large as theirs."""

from typing import NamedTuple

import numpy as np

from pmbayes.base.arrays import Floats
from pmbayes.io.draws.trace import Trace
from pmbayes.stats import mixing
from pmbayes.stats.chains import joined, separate_chains
from pmbayes.stats.ess import distinct_size

_SLOWEST = 8  # columns whose ESS is worked out
_STRETCHES = 8  # of a chain, whose means show which columns those are
_AT_ONCE = 1_000_000  # values
# An approximation that repeats a few draws is held to the standard of this many. No one who runs
# it takes the repeats for Monte Carlo error, and a longer run does not remove them.
_LEAST_OF_A_FIT = 100


class Worth(NamedTuple):
    """Two effective sample sizes, each that of the slowest variable.

    Attributes
    ----------
    ess : for a mean or a spread, which one chain that gets stuck can ruin
    visits : for reaching a tail. It is the sum over chains, as a stuck one takes no visit away.
    """

    ess: float
    visits: float


def worth_of(trace: Trace, p: Floats, log_density: Floats | None) -> Worth:
    """The worth of `p`, the free variables of `trace`, with their (chain, draw) log density."""
    size, slow = p[..., 0].size, _slowest_columns(joined(p))
    series = p[..., slow] if log_density is None else np.dstack([p[..., slow], log_density])
    is_continuous = (series != np.rint(series)).any()
    most = min(distinct_size(series) if is_continuous else size, trace.importance_ess or size)
    if trace.approximation:
        most = min(max(most, _LEAST_OF_A_FIT), size)
    if trace.approximation or trace.independent or trace.exact:
        return Worth(most, most)
    by_column = np.moveaxis(joined(separate_chains(series)[0]), -1, 0)
    if not len(by_column := by_column[np.ptp(by_column, axis=(1, 2)) > 0]):
        return Worth(1, 1)
    views = np.concatenate([by_column, mixing.folded(by_column)])
    scores = mixing.rank_normalised(views[np.ptp(views, axis=(1, 2)) > 0])
    together = mixing.ess(mixing.split_chains(scores)).min()
    alone = mixing.ess(mixing.split_chains(scores[:, :, None]))
    visits = np.where(np.ptp(scores, axis=2) > 0, alone, 0).sum(axis=1).min()
    return Worth(float(min(together, most)), float(min(max(visits, together), size)))


def _slowest_columns(p: Floats) -> np.ndarray:
    """The columns in which the means of long stretches vary most, beside the draws themselves."""
    chains, length = len(p), p.shape[1] // _STRETCHES
    step, shares = max(_AT_ONCE // p[..., 0].size, 1), []
    for first in range(0, p.shape[-1], step):
        some = p[:, : length * _STRETCHES, first : first + step]
        means = some.reshape(chains, _STRETCHES, length, -1).mean(axis=2)
        shares.append(means.var(axis=(0, 1)) / (some.var(axis=(0, 1)) + 1e-300))
    return np.argsort(-np.concatenate(shares), kind="stable")[:_SLOWEST]
