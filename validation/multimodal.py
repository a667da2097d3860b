"""Posteriors with several modes and known answers, each with exact draws of every mode."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from scipy import stats
from scipy.special import expit, softmax

from pmbayes.base.arrays import Floats, Ints

Draws = dict[str, np.ndarray]


@dataclass(frozen=True)
class Problem:
    """A model with its modes' weights. `draw(modes, rng)` draws exactly from each listed mode."""

    build: Callable[[], pm.Model]
    weights: Floats
    draw: Callable[[Ints, np.random.Generator], Draws]

    def sampler(self, without: int | None = None) -> Callable[..., Draws]:
        """Exact draws, perhaps `without` one mode."""
        chances = np.where(np.arange(len(self.weights)) == without, 0, self.weights)
        return lambda model, draws, rng: self.draw(
            rng.choice(len(chances), draws, p=chances / chances.sum()), rng
        )

    @property
    def lightest(self) -> int:
        """The lightest mode that holds 5% or more."""
        return int(np.where(self.weights >= 0.05, self.weights, 2).argmin())


def mixture(
    weights: Sequence[float],
    centres: ArrayLike,
    scales: ArrayLike = 1.0,
    freedom: float = 1e6,
    transform: str = "",
    bend: float = 0.0,
) -> Problem:
    """Student t modes as a Potential, so that no draw of the prior gives them away.

    `transform` puts them behind a "log" or a "logit", and `bend` curves each into a banana.
    """
    means = np.reshape(centres, (len(weights), -1)).astype(float)
    sds = np.broadcast_to(
        np.reshape(np.ones(len(weights)) * np.transpose(scales), (-1, len(weights))).T, means.shape
    )
    size = means.shape[1]

    def build() -> pm.Model:
        with pm.Model() as model:
            if transform == "log":
                x = pt.log(pm.HalfFlat("x", shape=size))
                pm.Potential("jacobian", -x.sum())
            elif transform == "logit":
                share = pm.Uniform("x", shape=size)
                x = pm.math.logit(share)
                pm.Potential("jacobian", -pt.log(share * (1 - share)).sum())
            else:
                x = pm.Flat("x", shape=size)
            z = (x - means) / sds
            if bend:
                z = pt.inc_subtensor(z[:, 1], -bend * z[:, 0] ** 2)
            terms = -(freedom + 1) / 2 * pt.log1p(z**2 / freedom) - np.log(sds)
            pm.Potential("modes", pm.math.logsumexp(np.log(weights) + terms.sum(axis=1)))
        return model

    def draw(modes: Ints, rng: np.random.Generator) -> Draws:
        z = rng.standard_t(freedom, (len(modes), size))
        if bend:
            z[:, 1] += bend * z[:, 0] ** 2
        x = means[modes] + sds[modes] * z
        return {"x": {"log": np.exp, "logit": expit}.get(transform, np.asarray)(x)}

    return Problem(build, np.array(weights), draw)


def on_a_grid(build: Callable[[], pm.Model], grid: Floats, log_density: Floats) -> Problem:
    """A problem in one variable x, whose modes the valleys part. Those under 1e-4 are left out."""
    mass = softmax(log_density)
    valleys = (log_density[1:-1] < log_density[:-2]) & (log_density[1:-1] <= log_density[2:])
    basin = np.concatenate([[0], valleys.cumsum(), [valleys.sum()]])
    weights = np.bincount(basin, mass)
    kept, step = np.flatnonzero(weights > 1e-4), grid[1] - grid[0]

    def draw(modes: Ints, rng: np.random.Generator) -> Draws:
        x = np.empty(len(modes))
        for k, mode in enumerate(kept):
            chances = mass[basin == mode] / weights[mode]
            x[modes == k] = rng.choice(grid[basin == mode], (modes == k).sum(), p=chances)
        return {"x": x + step * rng.uniform(-0.5, 0.5, len(x))}

    return Problem(build, weights[kept] / weights[kept].sum(), draw)


def aliased(frequency: float, top: float, count: int) -> Problem:
    """A cosine that is seen at whole times only, so that ω, 2π − ω and 2π + ω all fit."""
    times = np.arange(1.0, count + 1)
    seen = np.cos(frequency * times) + np.random.default_rng(0).normal(0, 0.3, count)

    def build() -> pm.Model:
        with pm.Model() as model:
            x = pm.Truncated("x", pm.Exponential.dist(0.1), upper=top)
            pm.Normal("y", pt.cos(x * times), 0.3, observed=seen)
        return model

    grid = np.linspace(0, top, 400_001)[1:-1]
    misfit = ((np.cos(np.outer(grid, times)) - seen) ** 2).sum(axis=1)
    return on_a_grid(build, grid, -0.1 * grid - misfit / 0.18)


def squared(prior_mean: float) -> Problem:
    """Only the square is seen, so the prior alone tells the signs apart."""

    def build() -> pm.Model:
        with pm.Model() as model:
            pm.Normal("y", pm.Normal("x", prior_mean, 2) ** 2, 0.5, observed=[9.2, 8.7, 9.1])
        return model

    grid = np.linspace(-5, 5, 400_001)
    fit = stats.norm.logpdf([[9.2], [8.7], [9.1]], grid**2, 0.5).sum(axis=0)
    return on_a_grid(build, grid, fit + stats.norm.logpdf(grid, prior_mean, 2))


def switch(chances: Sequence[float], centres: Sequence[float], sds: Sequence[float]) -> Problem:
    """A discrete variable that no sampler moves, since x would have to move with it."""

    def build() -> pm.Model:
        with pm.Model() as model:
            z = pm.Categorical("z", chances)
            pm.Normal("x", pt.as_tensor(centres)[z], pt.as_tensor(sds)[z])
        return model

    def draw(modes: Ints, rng: np.random.Generator) -> Draws:
        return {"z": modes, "x": rng.normal(np.take(centres, modes), np.take(sds, modes))}

    return Problem(build, np.array(chances), draw)


def _directions(count: int, size: int, length: float, seed: int) -> Floats:
    directions = np.random.default_rng(seed).normal(size=(count, size))
    return length * directions / np.linalg.norm(directions, axis=1, keepdims=True)


# The search was tuned on these,
TUNED: dict[str, Callable[[], Problem]] = {
    "two normals, 20 sd apart": lambda: mixture([0.7, 0.3], [0, 20]),
    "two normals, 7 sd apart": lambda: mixture([0.8, 0.2], [0, 7]),
    "three t modes in 10 dimensions": lambda: mixture(
        [0.6, 0.3, 0.1], _directions(3, 10, 25, 1), freedom=8
    ),
    "a narrow mode beside a broad one": lambda: mixture([0.8, 0.2], [[0, 0], [9, 0]], [1, 0.05]),
    "two modes in 50 dimensions": lambda: mixture([0.75, 0.25], [[0] * 50, [3] * 50]),
    "three aliased frequencies": lambda: aliased(1.1, 9, 20),
    "a sign symmetry": lambda: squared(0.5),
    "a discrete switch": lambda: switch([0.5, 0.5], [0, 12], [1, 1]),
    "two normals, 5 sd apart": lambda: mixture([0.9, 0.1], [0, 5]),
    "a far mode": lambda: mixture([0.6, 0.4], [[0, 0], [400, 300]]),
    "four modes in 5 dimensions": lambda: mixture(
        [0.5, 0.3, 0.14, 0.06], _directions(4, 5, 12, 2), [1, 0.7, 1.2, 0.5]
    ),
}
# and not on these.
HELD_OUT: dict[str, Callable[[], Problem]] = {
    "five normals": lambda: mixture(
        [0.4, 0.25, 0.2, 0.1, 0.05], [0, -30, 14, 45, 90], [1, 2, 0.5, 3, 1]
    ),
    "six exchanged labels": lambda: mixture([1 / 6] * 6, list(permutations([-4, 0, 5])), 0.3),
    "behind a log": lambda: mixture([0.65, 0.35], [[0, 0], [7, -5]], 0.3, transform="log"),
    "behind a logit": lambda: mixture([0.5, 0.4, 0.1], [-4, 0.5, 5], 0.2, transform="logit"),
    "two bananas": lambda: mixture([0.6, 0.4], [[0, 0], [14, -6]], bend=0.5),
    "a broad mode beside a narrow one": lambda: mixture(
        [0.85, 0.15], [[0] * 3, [30] * 3], [0.1, 4]
    ),
    "an oblique mode in 50 dimensions": lambda: mixture([0.9, 0.1], _directions(2, 50, 10, 3)),
    "five aliased frequencies": lambda: aliased(2.3, 15.5, 30),
    "a discrete switch of three": lambda: switch([0.7, 0.2, 0.1], [0, 30, -9], [1, 3, 0.2]),
    "two t modes that touch": lambda: mixture([0.7, 0.3], [[0, 0], [4, 5]], freedom=10),
    "a far mode in 4 dimensions": lambda: mixture(
        [0.8, 0.2], [[1, 1, 1, 1], [-90, 60, 1, 150]], 0.2
    ),
    "a needle in 20 dimensions": lambda: mixture([0.8, 0.2], _directions(2, 20, 8, 4), [1, 0.05]),
}
