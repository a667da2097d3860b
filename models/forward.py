"""Forward draws for the exact model's two distributions. NUTS never calls them."""

from collections.abc import Callable, Sequence

import numpy as np

from pmbayes.base.arrays import Floats, Ints
from pmbayes.monitoring.games import Game
from pmbayes.monitoring.posteriors import Posterior, Prior
from pmbayes.monitoring.samplers import exact


def prior(
    alpha: Floats, precision: Floats, rng: np.random.Generator, size: Sequence[int] | None
) -> Floats:
    """Draws of p from the prior."""
    alpha = np.ravel(alpha)
    strength = float(np.ravel(precision)[0])
    shape = tuple(() if size is None else size)
    if strength == 0:
        return rng.dirichlet(alpha, shape)
    blind = Posterior(Game(np.zeros((1, len(alpha))), np.zeros((1, len(alpha)), dtype=int)))
    blind._prior = Prior("gaussian", strength, alpha)
    return exact.sample(blind, int(np.prod(shape)), rng).p.reshape(*shape, -1)


def counts(action: Ints) -> Callable[..., Floats]:
    """Draws of the counts of each row, with as many plays of its action as were `seen`."""

    def draw(
        chance: Floats, seen: Floats, rng: np.random.Generator, size: Sequence[int] | None
    ) -> Floats:
        found = np.zeros(np.shape(chance) if size is None else size)
        for rows in action == np.unique(action)[:, None]:
            shares = chance[..., rows] / chance[..., rows].sum(axis=-1, keepdims=True)
            plays = np.rint(seen[..., rows].sum(axis=-1)).astype(np.int64)
            found[..., rows] = rng.multinomial(plays, shares, found.shape[:-1])
        return found

    return draw
