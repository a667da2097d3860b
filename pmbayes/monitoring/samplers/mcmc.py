"""A Markov chain for posteriors that no envelope reaches. Its draws are not exact.

A sweep slice-samples (Neal 2003) along M − 1 directions that whiten the posterior, which handles
strong correlation, and then trades mass between M pairs of outcomes on the logit scale, which
handles the faces of the simplex and α below 1.
"""

import math
from typing import NamedTuple

import numpy as np

from pmbayes.base.arrays import Floats
from pmbayes.checking.sampler import Draws
from pmbayes.monitoring.posteriors import Posterior
from pmbayes.monitoring.samplers.centre import typical_point, whitening
from pmbayes.monitoring.samplers.evidence import Evidence
from pmbayes.monitoring.samplers.exact.gamma import TINY
from pmbayes.monitoring.samplers.kernel import kernel, leaf
from pmbayes.monitoring.samplers.rejection import slice_size

BURN_IN = 200  # sweeps from the centre before the first draw
SWEEPS = 2  # between draws
_SHRINKS = 200  # after these a slice is narrower than rounding, and the chain stays where it is


class Tables(NamedTuple):
    """The density, as in `Evidence.powers`, and the directions along which a sweep moves."""

    members: Floats  # the rows, transposed; the first M are the outcomes
    powers: Floats
    precision: float
    moves: Floats  # (direction, row): the direction's effect on the row


@leaf
def _along(
    chance: Floats, move: Floats, powers: Floats, size: int, precision: float, step: float
) -> float:
    """The change in log density when each aₖ·p moves by `step` times `move`."""
    change = 0.0
    for k in range(size):
        if chance[k] + step * move[k] < TINY:
            return -math.inf
        change -= precision * step * move[k] * (chance[k] + step * move[k] / 2)
    for k in range(len(powers)):
        if powers[k] != 0 and move[k] != 0:
            change += powers[k] * math.log1p(step * move[k] / chance[k])
    return change


@kernel
def sweep(target: Tables, rng: np.random.Generator, p: Floats, sweeps: int) -> None:
    """Move `p` in place.

    Each bracket has a fixed width and a uniform position around the current point, which keeps the
    move reversible.
    """
    members, powers, precision, moves = target
    size, count = members.shape
    chance = np.empty(count)
    for _ in range(sweeps):
        total = p.sum()
        for k in range(count):
            chance[k] = 0.0
        for j in range(size):
            for k in range(count):
                chance[k] += members[j, k] * p[j] / total
        for move in moves:
            level, low = -rng.standard_exponential(), -8 * rng.random()
            high = low + 8
            for _ in range(_SHRINKS):
                step = low + (high - low) * rng.random()
                if _along(chance, move, powers, size, precision, step) > level:
                    for k in range(count):
                        chance[k] += step * move[k]
                    break
                low, high = (step, high) if step < 0 else (low, step)
        for i in range(size):
            hop = 1 if rng.random() < 0.5 else 1 + int((size - 1) * rng.random())
            _trade(target, rng, chance, i, (i + hop) % size)
        for j in range(size):
            p[j] = chance[j]


@leaf
def _trade(target: Tables, rng: np.random.Generator, chance: Floats, i: int, j: int) -> None:
    """Slice-sample log(pᵢ/pⱼ) with pᵢ + pⱼ held. The Jacobian adds 1 to both powers."""
    members, powers, precision = target.members, target.powers, target.precision
    size, count = members.shape
    old_i, old_j = chance[i], chance[j]
    logit = math.log(old_i) - math.log(old_j)
    width = 8 / min(powers[i] + 1, powers[j] + 1, 1.0)
    level, low = -rng.standard_exponential(), -width * rng.random()
    high = low + width
    for _ in range(_SHRINKS):
        step = low + (high - low) * rng.random()
        new_i = (old_i + old_j) / (1 + math.exp(-logit - step))
        new_j = (old_i + old_j) / (1 + math.exp(logit + step))
        shift = new_i - old_i if old_i < old_j else old_j - new_j
        change = (powers[i] + 1) * math.log(new_i / old_i) + (powers[j] + 1) * math.log(
            new_j / old_j
        )
        change -= precision * shift * (old_i - old_j + shift)
        for k in range(size, count):
            if members[i, k] != members[j, k] and powers[k] != 0:
                change += powers[k] * math.log1p(
                    (members[i, k] - members[j, k]) * shift / chance[k]
                )
        if min(new_i, new_j) >= TINY and change > level:
            chance[i], chance[j] = new_i, new_j
            for k in range(size, count):
                chance[k] += (members[i, k] - members[j, k]) * shift
            return
        low, high = (step, high) if step < 0 else (low, step)


@kernel
def _chain(target: Tables, rng: np.random.Generator, p: Floats, out: Floats) -> None:
    for row in out:
        sweep(target, rng, p, SWEEPS)
        for j in range(len(p)):
            row[j] = p[j]


def tune(evidence: Evidence) -> tuple[Floats, Floats]:
    """A start and the directions. They depend on the counts alone, never on the chain."""
    rows, powers = evidence.powers
    start, weights = typical_point(rows, powers, evidence.prior.precision)
    return start, whitening(rows, weights, evidence.prior.precision, start)[0]


def draw_cost(rows: Floats) -> float:
    """Rough nanoseconds a draw."""
    return 60.0 * SWEEPS * rows.size


def sample(posterior: Posterior, draws: int, rng: np.random.Generator) -> Draws:
    """One autocorrelated chain, after a burn-in."""
    evidence = Evidence.of(posterior)
    rows, powers = evidence.powers
    p, directions = tune(evidence)
    target = Tables(rows.T.copy(), powers, posterior.prior.precision, directions @ rows.T)
    out, stride = np.empty((BURN_IN // SWEEPS + draws, len(p))), slice_size(draw_cost(rows))
    for start in range(0, len(out), stride):
        _chain(target, rng, p, out[start : start + stride])
    return Draws(out[BURN_IN // SWEEPS :], method="slice sampling")
