"""A binary tree over a game's outcomes, whose splits are the coordinates of its reference."""

import numpy as np

from pmbayes.base.arrays import Floats
from pmbayes.monitoring.posteriors.posterior import Posterior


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


def stretch(posterior: Posterior) -> float:
    """1 if the logit of the share that goes left is 2 sinh(x/2), and 0 if it is x itself.

    Under α < 1 a logit has tails of length 1/α beside a narrow peak. In x they are short.
    """
    return float(posterior.prior.alpha.min() < 1)


def leaves(taken: Floats, stretched: float, x: Floats) -> Floats:
    """p, from the `paths`, the `stretch` and the coordinates."""
    logits = 2 * np.sinh(x / 2) if stretched else x
    return np.exp(-np.logaddexp(0, np.concatenate([-logits, logits], axis=-1)) @ taken)
