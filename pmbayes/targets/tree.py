"""A binary tree over a game's outcomes, whose splits are the coordinates of its reference."""

import numpy as np

from pmbayes.arrays import Floats
from pmbayes.targets.posterior import Posterior


def paths(posterior: Posterior) -> Floats:
    """Which outcomes go left at each of the M − 1 splits, and below that, which go right.

    A part is split by the row of most counts that divides it, and of equal ones the most even.
    Where no row does, it is halved.
    """
    rows, counts = posterior.game.signal > 0, posterior.pair_counts
    parts, sides = [np.ones(rows.shape[1], dtype=bool)], []
    for part in parts:  # it grows as they are split
        if (size := part.sum()) == 1:
            continue
        inside = rows[:, part].sum(axis=1)
        evenness = np.minimum(inside, size - inside) / size
        worth = (counts + evenness) * (evenness > 0) * (counts > 0)
        left = part & (rows[worth.argmax()] if worth.any() else part.cumsum() <= size // 2)
        sides.append((left, part & ~left))
        parts += sides[-1]
    return np.concatenate(np.swapaxes(sides, 0, 1)).astype(float)


def leaves(taken: Floats, logits: Floats) -> Floats:
    """p, from the `paths` and the logits of the shares that go left."""
    return np.exp(-np.logaddexp(0, np.concatenate([-logits, logits], axis=-1)) @ taken)
