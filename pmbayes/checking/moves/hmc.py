"""Hamiltonian Monte Carlo on a batch of points, with a Metropolis test after every move.

Its settings never depend on the point that is moved, so it is reversible however badly it is tuned.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pmbayes.base.arrays import Bools, Floats

# The log density of each row, which is not finite where it is ruled out; and its gradient.
WithGradient = Callable[[Floats], tuple[Floats, Floats]]

_ROUNDS, _TRIAL_LEAPS = 8, 8  # of the search for a step, which ends within 7% of it
TUNING_GRADIENTS = 1 + _ROUNDS * _TRIAL_LEAPS  # for each pilot point
_STEPS = (1e-7, 4.0)  # the range of that search, in units of the scale
_ACCEPTANCE = 0.6  # of the largest step
_SPAN = (0.1, 0.9)  # the quantiles whose distance measures a spread


class State(NamedTuple):
    """Points, with the log density and its gradient at each."""

    points: Floats
    log_density: Floats
    gradient: Floats


@dataclass(frozen=True, eq=False)
class Hmc:
    """A kernel whose moves take `leaps` leapfrog steps, each of at most `step` times the `scale`.

    A step is up to so many `decades` smaller. A coordinate whose scale is 0 is held fixed.
    """

    with_gradient: WithGradient
    scale: Floats
    step: float
    leaps: int = _TRIAL_LEAPS
    decades: float = 0.0

    def start(self, points: Floats) -> State:
        """The state at `points`, which costs a gradient each."""
        return State(points, *self.with_gradient(points))

    def move(self, state: State, rng: np.random.Generator) -> State:
        """One move of each point, with a random step. Most steps are near the largest."""
        steps = self.step * 10 ** (-self.decades * rng.random(len(state.points)) ** 2)
        end, chance = self.proposal(state, steps, rng)
        is_accepted = rng.random(len(chance)) < chance
        return State(
            np.where(is_accepted[:, None], end.points, state.points),
            np.where(is_accepted, end.log_density, state.log_density),
            np.where(is_accepted[:, None], end.gradient, state.gradient),
        )

    @np.errstate(all="ignore")  # a trajectory may diverge
    def proposal(
        self, state: State, steps: Floats, rng: np.random.Generator
    ) -> tuple[State, Floats]:
        """The end of a trajectory from each point, and the chance with which to accept it."""
        stride = steps[:, None] * self.scale
        momentum = rng.standard_normal(stride.shape)
        energy = (momentum**2).sum(axis=1) / 2 - state.log_density
        points, (_, log_density, gradient) = state.points.copy(), state
        has_failed = np.zeros(len(points), dtype=bool)
        for leap in range(self.leaps):
            momentum += (stride if leap else stride / 2) * gradient
            points += stride * momentum
            # So that a user's function is never called on NaN, a failed point waits at its start.
            has_failed |= ~np.isfinite(points.sum(axis=1) + log_density)
            if has_failed.any():
                points[has_failed] = state.points[has_failed]
            log_density, gradient = self.with_gradient(points)
        momentum += stride / 2 * gradient
        error = (momentum**2).sum(axis=1) / 2 - log_density - energy
        chance = np.where(has_failed | ~np.isfinite(error), 0, np.exp(-error.clip(0)))
        return State(points, log_density, gradient), chance


def diagonal_scale(points: Floats, gradients: Floats, is_fixed: Bools) -> Floats:
    """The root of each coordinate's spread over its gradient's, as in nutpie's diagonal metric."""
    spread, slope = (np.ptp(np.quantile(x, _SPAN, axis=0), axis=0) for x in (points, gradients))
    with np.errstate(all="ignore"):
        scale = np.sqrt(spread / slope)
    is_known = np.isfinite(scale) & (scale > 0)  # not for draws that are stuck
    usual = np.median(scale[is_known]) if is_known.any() else 1.0
    return np.where(is_fixed, 0, np.where(is_known, scale, usual))


def tuned(
    with_gradient: WithGradient, scale: Floats, pilots: Floats, rng: np.random.Generator
) -> Hmc:
    """A kernel with the step at which most trial moves of the `pilots` pass, by bisection."""
    trial, (low, high) = Hmc(with_gradient, scale, 1.0), _STEPS
    state = trial.start(pilots)
    for _ in range(_ROUNDS):
        step = (low * high) ** 0.5
        _, chance = trial.proposal(state, np.full(len(pilots), step), rng)
        low, high = (step, high) if chance.mean() > _ACCEPTANCE else (low, step)
    return replace(trial, step=low)
