"""The posterior of a linear game, which is Gaussian."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from pmbayes.base.arrays import Floats, frozen
from pmbayes.base.errors import InputError, unknown
from pmbayes.base.names import Finder, digest, label
from pmbayes.monitoring.games import LinearGame, numbers
from pmbayes.monitoring.posteriors.priors import Prior


class LinearPosterior:
    """N(B⁻¹b, B⁻¹) over R^M, with B = λI + Σ SᵀS and b = Σ Sᵀy.

    Parameters
    ----------
    game : LinearGame
    log : pairs of an action's name and the vector that it showed
    prior : str, optional
        `gaussian:λ`.

    Attributes
    ----------
    plays, sums : (C,) arrays
        For each row of `game.signal`, how often it was seen and the sum of what it showed.
    """

    def __init__(
        self,
        game: LinearGame,
        log: Iterable[tuple[object, ArrayLike]] = (),
        prior: str | Prior | None = None,
    ) -> None:
        self.game = game
        self.prior = Prior.parse(prior, len(game.outcomes))
        if self.prior.family != "gaussian":
            raise InputError("a linear game needs a gaussian prior: its p is not on the simplex")
        plays, sums = np.zeros((2, len(game.signal)))
        actions = Finder(game.actions)
        for line, (action, shown) in enumerate(log, 1):
            index = actions.find(action)
            if index is None:
                raise unknown(f"action in row {line}:", label(action), game.actions)
            rows = game.pairs[:, 0] == index
            values = np.atleast_1d(numbers(f"row {line}", shown))
            if values.shape != (rows.sum(),):
                raise InputError(f'row {line}: action "{action}" shows {rows.sum()} numbers')
            plays[rows] += 1
            sums[rows] += values
        self.plays, self.sums = frozen(plays), frozen(sums)
        self.warnings: list[str] = []

    @property
    def observations(self) -> int:
        """The number of rounds seen."""
        return int(self.plays[self.game.pairs[:, 1] == 0].sum())

    @property
    def fingerprint(self) -> str:
        """A digest of all that the density depends on, and of the outcomes' names."""
        arrays = [array.tolist() for array in (self.game.signal, self.plays, self.sums)]
        return digest([self.game.outcomes, str(self.prior), arrays])

    def log_likelihood(self, p: ArrayLike) -> Floats:
        """The log-likelihood up to a constant, along the last axis of `p`."""
        return -(self._residuals(p) ** 2 @ self.plays) / 2

    def log_density(self, p: ArrayLike) -> Floats:
        """The unnormalised log posterior along the last axis of `p`."""
        return self.prior.log_density(np.asarray(p, dtype=float)) + self.log_likelihood(p)

    def gradient(self, p: ArrayLike) -> Floats:
        """The gradient of `log_density`."""
        pull = (self._residuals(p) * self.plays) @ self.game.signal
        return self.prior.gradient(np.asarray(p, dtype=float)) + pull

    def _residuals(self, p: ArrayLike) -> Floats:
        return self.sums / np.maximum(self.plays, 1) - np.asarray(p) @ self.game.signal.T
