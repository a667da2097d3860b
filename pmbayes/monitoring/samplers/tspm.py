"""The paper's sampler: Algorithms 2 and 3 of Tsuchiya, Honda and Sugiyama (NeurIPS 2020)."""

import math
from dataclasses import replace

import numpy as np

from pmbayes.base.arrays import Floats, Ints
from pmbayes.base.errors import InputError, SamplerError
from pmbayes.checking.sampler import Draws
from pmbayes.monitoring.games import Game
from pmbayes.monitoring.posteriors import Posterior, Prior
from pmbayes.monitoring.samplers import rejection
from pmbayes.monitoring.samplers.kernel import cholesky, kernel, leaf, solve

SINGULAR = "the Gaussian proposal's precision is singular to working precision; use a larger λ"


@leaf
def project(precision: Floats, shift: Floats, reduced: Floats, centre: Floats) -> None:
    """Proposition 2: from B and b, the B̃ and b̃ of the first M − 1 entries of p."""
    last = len(shift) - 1
    corner = precision[last, last]
    for i in range(last):
        centre[i] = corner - precision[i, last] + shift[i] - shift[last]
        for j in range(last):
            reduced[i, j] = precision[i, j] - precision[i, last] - precision[j, last] + corner


@leaf
def prepare(precision: Floats, shift: Floats, factor: Floats, mean: Floats) -> bool:
    """Line 1 of Algorithm 3: the Cholesky factor of B̃, and B̃⁻¹b̃. False if B̃ is singular."""
    project(precision, shift, factor, mean)
    if not cholesky(factor):
        return False
    solve(factor, mean)
    return True


@leaf
def log_ratio(
    signal: Floats, starts: Ints, counts: Floats, p: Floats, floor: float, curvature: float
) -> float:
    """log F(p)/G(p), or some value below `floor` as soon as it must end there.

    Action i, whose rows are `starts[i]:starts[i + 1]`, adds n·(‖q − Sp‖²/2 − KL(q ‖ Sp)).
    By Pinsker's inequality that is never above 0. `curvature` scales the first term: it is 1 for
    the paper's G, and 0 gives the likelihood over the most that it could be.
    """
    total = 0.0
    for action in range(len(starts) - 1):
        plays = 0.0
        for row in range(starts[action], starts[action + 1]):
            plays += counts[row]
        if plays == 0:
            continue
        for row in range(starts[action], starts[action + 1]):
            chance = 0.0
            for j in range(len(p)):
                chance += signal[row, j] * p[j]
            seen = counts[row] / plays
            total += curvature * plays * (seen - chance) ** 2 / 2
            if seen > 0:
                total += counts[row] * math.log(chance / seen)
        if total < floor:
            break
    return total


@kernel
def fill(
    factor: Floats,
    mean: Floats,
    signal: Floats,
    starts: Ints,
    counts: Floats,
    threshold: float,
    rng: np.random.Generator,
    out: Floats,
    most: int,
) -> tuple[int, int, int]:
    """Algorithm 2, accept-reject sampling (section 3.1) with R = `threshold`: from min(G, F/R)."""
    last = len(mean)
    log_threshold = math.log(threshold) if threshold > 0 else -math.inf
    p, offset = np.empty(last + 1), np.empty(last)
    filled = proposals = outside = 0
    while filled < len(out) and proposals < most:
        proposals += 1
        # Algorithm 3, as mean + L⁻ᵀz from the last entry up. It leaves at the first entry that
        # shows the point to be outside the simplex.
        rest = 1.0
        for i in range(last - 1, -1, -1):
            value = rng.standard_normal()
            for k in range(i + 1, last):
                value -= factor[k, i] * offset[k]
            offset[i] = value / factor[i, i]
            p[i] = mean[i] + offset[i]
            rest = rest - p[i] if p[i] >= 0 else -1.0
            if rest < 0:
                break
        if rest < 0:
            outside += 1
            continue
        p[last] = rest
        if threshold > 0:
            level = log_threshold - rng.standard_exponential()  # log(R·u)
            if not level < log_ratio(signal, starts, counts, p, level, 1.0):
                continue
        for j in range(last + 1):
            out[filled, j] = p[j]
        filled += 1
    return filled, proposals, outside


def row_starts(pairs: Ints) -> Ints:
    """Where each action's rows of `game.signal` start, and where the last one's end."""
    return np.searchsorted(pairs[:, 0], np.arange(pairs[-1, 0] + 2))


def natural_parameters(game: Game, counts: Floats, precision: float) -> tuple[Floats, Floats]:
    """The paper's B = λI + Σ n SᵀS and b = Σ n Sᵀq, from the counts of `game.pairs`."""
    plays = np.bincount(game.pairs[:, 0], counts)[game.pairs[:, 0]]
    prior = precision * np.eye(len(game.outcomes))
    return prior + (game.signal.T * plays) @ game.signal, game.signal.T @ counts


def log_proposal(posterior: Posterior, p: Floats) -> Floats:
    """log G(p), along the last axis of `p`."""
    game, counts = posterior.game, posterior.pair_counts
    plays = np.bincount(game.pairs[:, 0], counts)[game.pairs[:, 0]]
    misfit = counts / np.maximum(plays, 1) - p @ game.signal.T
    return posterior.prior.log_density(p) - misfit**2 @ plays / 2


def check_prior(name: str, prior: Prior) -> None:
    """The proposal is Gaussian only under the Gaussian prior."""
    if prior.family != "gaussian":
        advice = "exact, or " if prior.family == "dirichlet" else ""
        raise InputError(
            f"{name} supports only a gaussian prior, not {prior}. Use {advice}--prior gaussian."
        )


def proposal_cost(size: int) -> float:
    """Rough nanoseconds a proposal. Most end early, in one of the two tests."""
    return 20 + 5 * size + size**2 / 4


def sample(
    posterior: Posterior,
    draws: int,
    rng: np.random.Generator,
    *,
    name: str = "tspm",
    threshold: float = 1.0,
    budget: int | None = None,
) -> Draws:
    """Independent draws from min(G, F/R): the posterior at R = 1, the proposal G at R = 0."""
    check_prior(name, posterior.prior)
    game, counts, size = posterior.game, posterior.pair_counts, len(posterior.game.outcomes)
    factor, mean = np.empty((size - 1, size - 1)), np.empty(size - 1)
    if not prepare(*natural_parameters(game, counts, posterior.prior.precision), factor, mean):
        raise SamplerError(f"{name}: {SINGULAR}")
    tables = (factor, mean, game.signal, row_starts(game.pairs), counts, threshold)
    envelope = rejection.Envelope("Gaussian proposal", fill, tables, math.nan, proposal_cost(size))
    advice = "Use exact; or raise --budget."
    chain = rejection.run(envelope, (draws, size), rng, budget, name, advice)
    if threshold == 1:
        return chain
    density = log_proposal(posterior, chain.p)
    if threshold > 0:
        seen = posterior.counts / np.maximum(posterior.counts.sum(axis=1, keepdims=True), 1)
        saturated = (posterior.counts * np.log(np.where(seen > 0, seen, 1))).sum()
        density = np.minimum(
            density, posterior.log_density(chain.p) - saturated - math.log(threshold)
        )
    return replace(chain, log_density=density)
