"""Correct samplers of every kind, written plainly, on posteriors whose exact draws are known."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import stats
from scipy.special import softmax

from pmbayes.base.arrays import Floats

Rng = np.random.Generator


@dataclass(frozen=True)
class Density:
    """A log density of points (..., dimension) of about unit scale, its gradient, and its draws."""

    log: Callable[[Floats], Floats]
    gradient: Callable[[Floats], Floats]
    exact: Callable[[tuple[int, ...], Rng], Floats]


def skewed(size: int) -> Density:
    """An AR(1) series with coefficient 0.5, whose innovations are logs of Gamma(3)."""
    mixing = np.eye(size) - 0.5 * np.eye(size, k=1)
    return Density(
        lambda x: (3 * x @ mixing - np.exp(x @ mixing)).sum(axis=-1),
        lambda x: (3 - np.exp(x @ mixing)) @ mixing.T,
        lambda shape, rng: np.log(rng.gamma(3, size=(*shape, size))) @ np.linalg.inv(mixing),
    )


def funnel(size: int = 10) -> Density:
    """Neal's funnel. The first coordinate is the log variance of the others."""

    def log(x: Floats) -> Floats:
        v, squares = x[..., 0], (x[..., 1:] ** 2).sum(axis=-1)
        return -(v**2) / 18 - squares * np.exp(-v) / 2 - (size - 1) * v / 2

    def gradient(x: Floats) -> Floats:
        v, rest = x[..., :1], x[..., 1:]
        along = -v / 9 + (rest**2).sum(axis=-1, keepdims=True) * np.exp(-v) / 2 - (size - 1) / 2
        return np.concatenate([along, -rest * np.exp(-v)], axis=-1)

    def exact(shape: tuple[int, ...], rng: Rng) -> Floats:
        v = rng.normal(0, 3, (*shape, 1))
        return np.concatenate([v, np.exp(v / 2) * rng.normal(size=(*shape, size - 1))], axis=-1)

    return Density(log, gradient, exact)


def metropolis(density: Density, x: Floats, length: int, step: float, rng: Rng) -> Floats:
    """Random-walk Metropolis from each row of `x`, as (chain, draw, dimension)."""
    draws, log_density = [], density.log(x)
    for _ in range(length):
        moved = x + step * rng.normal(size=x.shape)
        new = density.log(moved)
        taken = new - log_density > -rng.exponential(size=len(x))
        x, log_density = np.where(taken[:, None], moved, x), np.where(taken, new, log_density)
        draws.append(x)
    return np.stack(draws, axis=1)


def hmc(density: Density, x: Floats, length: int, step: float, rng: Rng, leaps: int = 5) -> Floats:
    """HMC from each row of `x` with a jittered step size, as (chain, draw, dimension)."""
    draws = []
    with np.errstate(all="ignore"):
        for _ in range(length):
            start, size = rng.normal(size=x.shape), step * rng.uniform(0.5, 1.5, (len(x), 1))
            moved, momentum = x, start + size / 2 * density.gradient(x)
            for leap in range(leaps):
                moved = moved + size * momentum
                kick = size / 2 if leap == leaps - 1 else size
                momentum = momentum + kick * density.gradient(moved)
            gain = density.log(moved) - density.log(x) + (start**2 - momentum**2).sum(axis=1) / 2
            x = np.where((gain > -rng.exponential(size=len(x)))[:, None], moved, x)
            draws.append(x)
    return np.stack(draws, axis=1)


def normal_gamma(shape: tuple[int, ...], rng: Rng) -> Floats:
    """A precision from Gamma(4, 2), and three normals that have it."""
    precision = rng.gamma(4, 1 / 2, (*shape, 1))
    return np.concatenate([precision, rng.normal(size=(*shape, 3)) / precision**0.5], axis=-1)


def gibbs(chains: int, length: int, rng: Rng) -> Floats:
    """A Gibbs sampler for `normal_gamma`."""
    draws, normals = [], normal_gamma((chains,), rng)[:, 1:]
    for _ in range(length):
        precision = rng.gamma(5.5, 1 / (2 + (normals**2).sum(axis=1, keepdims=True) / 2))
        normals = rng.normal(size=normals.shape) / precision**0.5
        draws.append(np.hstack([precision, normals]))
    return np.stack(draws, axis=1)


def rare_indicators(shape: tuple[int, ...], rng: Rng) -> Floats:
    """A normal, and 20 indicators whose chances run from 1 in 20,000 to 1 in 100."""
    on = rng.random((*shape, 20)) < np.geomspace(5e-5, 0.01, 20)
    return np.concatenate([rng.normal(size=(*shape, 1)), on], axis=-1)


def rare_counts(shape: tuple[int, ...], rng: Rng) -> Floats:
    """Ten Poisson counts whose means run from 0.0005 to 0.1, and no continuous variable."""
    return rng.poisson(np.geomspace(5e-4, 0.1, 10), (*shape, 10)).astype(float)


def lazy(draws: Floats, stay: float, rng: Rng) -> Floats:
    """A random-scan Gibbs sampler, made from `draws` of independent variables.

    At each step, each variable keeps its value with the chance `stay`.
    """
    steps = np.arange(draws.shape[1])[:, None]
    latest = np.maximum.accumulate(np.where(rng.random(draws.shape) < stay, 0, steps), axis=1)
    return np.take_along_axis(draws, latest, axis=1)


def importance(density: Density, count: int, rng: Rng) -> tuple[Floats, Floats]:
    """Draws of a Student t that is fitted to a pilot, and their weights."""
    pilot = density.exact((500,), rng)
    proposal = stats.multivariate_t(pilot.mean(axis=0), 1.3 * np.cov(pilot.T), df=5)
    x = proposal.rvs(count, random_state=rng)
    return x, softmax(density.log(x) - proposal.logpdf(x))


def nested(size: int, live: int, rng: Rng) -> tuple[Floats, Floats]:
    """Perfect nested sampling of a standard normal under a flat prior on a ball, unshuffled."""
    count = round(live * (size * np.log(12) + 9))
    radii = 12 * np.exp(-rng.exponential(1 / live, count).cumsum() / size)
    directions = rng.normal(size=(count, size))
    x = radii[:, None] * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    return x, softmax(-(radii**2) / 2 - np.arange(count) / live)
