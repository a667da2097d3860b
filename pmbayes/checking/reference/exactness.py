"""Whether draws that are said to be exact are draws of their density.

Metropolis steps keep the distribution of exact draws, whatever the density's shape or support, and
need no gradient. Draws of another distribution drift towards the density.
"""

import warnings
from collections.abc import Sequence

import numpy as np
import scipy

from pmbayes.base import variables
from pmbayes.base.arrays import Floats
from pmbayes.base.errors import InputError, listing
from pmbayes.checking.density import FlatDensity, format_point
from pmbayes.checking.sampler import Sampler
from pmbayes.checking.target import HasDensity, Model, Target
from pmbayes.stats import changes

_PILOT = 5_000  # draws that shape the proposals, and are not tested
_FALSE_REFUSALS = 1e-6
_POINTS, _LEAST_POINTS = 20_000, 2_000  # the most and the fewest draws that are moved
_MOST_VALUES, _MICROSECONDS = 1_000_000, 2e6  # the budget: in values, and in the density's time
_SWEEPS, _MOVES = 5, 4  # each sweep makes every kind of move once
_DENSE = 200  # dimensions, past which the pilot draws are too few for a covariance
_CLUSTERS = 6

Proposal = tuple[Floats, Floats | float]  # points, and the log of their Hastings ratio


def check_builtin(target: Target, exact: Sampler) -> None:
    """Refuse a target whose `exact` sampler is the user's own, and is not of its density."""
    if not (exact.unproven and isinstance(target, HasDensity)):
        return
    density, rng = target.density(), np.random.default_rng(0)
    draws = exact.call(target.subject, _draws_wanted(density), rng).p
    if fault := _contradiction(density, draws, variables.names(target.variables), rng):
        raise InputError(
            f"{target.name}: exact does not draw from logp: {fault}. Correct whichever is "
            "wrong, or leave exact out, and NUTS makes the reference"
        )


def check_reference(target: Target, free: Floats, name: str) -> None:
    """Refuse a user's exact sampler whose draws of the `free` variables are not of the model.

    That takes a fast density, whose unconstrained coordinates hold each draw once.
    """
    if not (isinstance(target, HasDensity) and target.has_fast_density and np.isfinite(free).all()):
        return
    density, rng = target.density(), np.random.default_rng(0)
    beyond_pi = np.full(density.dim, 4.0)  # an angle's coordinate repeats
    with np.errstate(all="ignore"):
        if not np.allclose(density.unconstrain(density.constrain(beyond_pi)), beyond_pi, 1e-3):
            return
        rows = rng.permutation(free.reshape(-1, free.shape[-1]))
        draws = density.unconstrain(rows[: _draws_wanted(density)])
    if not np.isfinite(draws).all():  # some have underflowed to an end of their support
        return
    names = variables.names(variables.free(target.variables))
    if len(names) != density.dim:
        names = [f"coordinate {k}" for k in range(density.dim)]
    if fault := _contradiction(density, draws, names, rng):
        scale = ", in its unconstrained coordinates" if isinstance(target, Model) else ""
        raise InputError(
            f"the reference ({name}) does not draw from the model{scale}: {fault}. Correct "
            "whichever is wrong"
        )


def _draws_wanted(density: FlatDensity) -> int:
    """The number of draws that can be moved in a second or two, with the pilot draws."""
    cost = _SWEEPS * _MOVES * density.point_cost + density.start_cost
    most = min(_POINTS, _MOST_VALUES / density.dim, _MICROSECONDS / cost)
    return _PILOT + max(_LEAST_POINTS, int(most))


def _contradiction(
    density: FlatDensity, draws: Floats, names: Sequence[str], rng: np.random.Generator
) -> str:
    """Say how independent `draws` (draw, dim) disagree with the density; empty if they do not."""
    draws = rng.permutation(draws)
    log_densities = density.logp(draws)
    if (outside := np.isinf(log_densities)).any():
        example = format_point(draws[outside][0])
        return f"{outside.mean():.2%} of its draws are ruled out, such as {example}"
    pilot = min(_PILOT, len(draws) // 2)
    moves = _Moves(draws[:pilot], rng)
    x, current = draws[pilot:].copy(), log_densities[pilot:].copy()
    before = np.column_stack([current, x])
    for _ in range(_SWEEPS):
        for propose in (moves.gaussian, moves.difference, moves.coordinate, moves.jump):
            with np.errstate(all="ignore"):
                proposed, log_ratio = propose(x)
                new = density.logp_if_defined(proposed)
                taken = new - current + log_ratio > -rng.exponential(size=len(x))
            x[taken], current[taken] = proposed[taken], new[taken]
    after = np.column_stack([current, x])
    found = changes.beyond_chance(before, after, ["the log density", *names], _FALSE_REFUSALS)
    if not found:
        return ""
    drift, quartiles = listing(map(str, found[:3])), _quartiles(before[:, 1:], x, names)
    return f"Metropolis steps keep exact draws as they are, but here {drift}. {quartiles}"


def _quartiles(before: Floats, after: Floats, names: Sequence[str]) -> str:
    """Give the quartiles of the coordinate that moved most, to show how the draws are off."""
    first, second = (np.quantile(x, [0.25, 0.5, 0.75], axis=0) for x in (before, after))
    width = np.maximum(first[2] - first[0], second[2] - second[0]) + 1e-300
    k = int((np.abs(second - first).max(axis=0) / width).argmax())
    old, new = (", ".join(f"{value:.3g}" for value in x[:, k]) for x in (first, second))
    return f"The quartiles of {names[k]} went from {old} to {new}"


class _Moves:
    """Proposals for a batch of points. They are fitted to `pilot` draws, which are not moved."""

    def __init__(self, pilot: Floats, rng: np.random.Generator) -> None:
        self._pilot, self._rng, self._centre = pilot, rng, np.median(pilot, axis=0)
        width = np.ptp(np.quantile(pilot, [0.16, 0.84], axis=0), axis=0) / 2
        self._scale = np.where(width > 0, width, 1.0)
        z = ((pilot - self._centre) / self._scale).clip(-30, 30)
        self._middle, self._axes, variances = z.mean(axis=0), None, z.var(axis=0)
        if z.shape[1] <= _DENSE:
            variances, self._axes = np.linalg.eigh(np.atleast_2d(np.cov(z.T)))
        self._sd = np.sqrt(variances.clip(1e-12))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of a cluster that is left empty
            labels = scipy.cluster.vq.kmeans2(z, _CLUSTERS, minit="points", seed=rng)[1]
        clusters = [pilot[labels == k] for k in np.unique(labels)]
        self._means = np.array([cluster.mean(axis=0) for cluster in clusters])
        self._spreads = np.array([cluster.std(axis=0) for cluster in clusters]) + 1e-6 * self._scale

    def gaussian(self, x: Floats) -> Proposal:
        """A step that keeps the pilot's Gaussian, so it goes far even in many dimensions (pCN)."""
        z = (x - self._centre) / self._scale - self._middle
        z = (z if self._axes is None else z @ self._axes) / self._sd
        size = self._sizes(len(x), 0.1, 3).clip(max=1)
        moved = np.sqrt(1 - size**2) * z + size * self._rng.standard_normal(z.shape)
        step = (moved - z) * self._sd
        step = step if self._axes is None else step @ self._axes.T
        return x + step * self._scale, (moved**2 - z**2).sum(axis=1) / 2

    def difference(self, x: Floats) -> Proposal:
        """A random walk along the difference of two pilot draws, which follows ridges."""
        first, second = self._rng.integers(len(self._pilot), size=(2, len(x)))
        size = self._sizes(len(x), 0.1, 3) / x.shape[1] ** 0.5
        return x + size * (self._pilot[first] - self._pilot[second]), 0.0

    def coordinate(self, x: Floats) -> Proposal:
        """A random walk in one coordinate, at times far enough to reach another mode."""
        moved, k = x.copy(), self._rng.integers(x.shape[1], size=len(x))
        size = self._sizes(len(x), 0.3, 30)[:, 0] * self._scale[k]
        moved[np.arange(len(x)), k] += size * self._rng.standard_normal(len(x))
        return moved, 0.0

    def jump(self, x: Floats) -> Proposal:
        """A map of one cluster onto another, which weighs modes. Its inverse is as likely.

        Half of the jumps only shift a point, and the others also scale it.
        """
        start, end = self._rng.integers(len(self._means), size=(2, len(x)))
        scaled = self._rng.random((len(x), 1)) < 0.5
        ratios = np.where(scaled, self._spreads[end] / self._spreads[start], 1.0)
        return self._means[end] + ratios * (x - self._means[start]), np.log(ratios).sum(axis=1)

    def _sizes(self, count: int, least: float, most: float) -> Floats:
        return np.exp(self._rng.uniform(np.log(least), np.log(most), (count, 1)))
