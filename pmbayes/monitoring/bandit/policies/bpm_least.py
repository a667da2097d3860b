"""BPM-Least (Vanchinathan, Bartók and Krause 2014), on the Gaussian of BPM-TS.

It plays the least-played action among those whose cell meets a confidence ellipsoid.
"""

import math

import numpy as np

from pmbayes.base.arrays import Floats
from pmbayes.monitoring.bandit.policies.base import Generator, Policy
from pmbayes.monitoring.bandit.policies.normal import bpm_ts
from pmbayes.monitoring.games import Game

RISK = 0.05  # δ, the most chance that the ellipsoid ever loses the truth


class BpmLeast(Policy):
    """BPM-Least. Like Thompson sampling, it never plays an action only to learn."""

    compiled = False

    def __init__(self, game: Game, variance: float = 1.0) -> None:
        self._bpm, self._variance, self._loss = bpm_ts(game, variance), variance, game.loss
        size = len(game.outcomes)
        self._simplex = np.vstack([np.eye(size), np.ones(size), -np.ones(size)])
        self._floors = np.append(np.zeros(len(game.actions) + size), [1, -1])

    def choose(self, rng: Generator, count: int) -> list[int]:
        distances = self.distances()
        plausible = distances <= max(distances.min(), 1)  # the nearest, if it meets none
        return [int(np.where(plausible, self.belief.plays, np.inf).argmin())] * count

    def distances(self) -> Floats:
        """The distance from the mean to each cell, in radii of Abbasi-Yadkori et al. (2011)."""
        precision, shift = self._bpm.natural_parameters(self.belief)
        scales, axes = np.linalg.eigh(precision)
        log_growth = np.log(scales * self._variance).sum()
        radius = self._variance**-0.5 + math.sqrt(log_growth - 2 * math.log(RISK))
        root, mean = axes * radius / np.sqrt(scales), axes @ (shift @ axes / scales)
        cells = (np.vstack([self._loss - loss, self._simplex]) for loss in self._loss)
        return np.array([_shortest(cell @ root, self._floors - cell @ mean) for cell in cells])


def _shortest(rows: Floats, floors: Floats) -> float:
    """The least |x| with rows · x ≥ floors, by Lawson and Hanson's dual. Vast if there is none."""
    from scipy.optimize import nnls

    system = np.vstack([rows.T, floors])
    system /= np.abs(system).max(axis=0).clip(1e-300)
    residual = nnls(system, np.eye(len(system))[-1])[1]
    return math.sqrt(max(residual**-2 - 1, 0)) if residual > 1e-100 else math.inf
