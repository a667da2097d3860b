"""The best price that a log supports, apart from those that lead only through the prior."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression

from pmbayes.base.arrays import Floats
from pmbayes.monitoring.logs.outlook import sparse
from pmbayes.monitoring.posteriors import Posterior
from pmbayes.monitoring.pricing.demand import candidates, demand_draws, first_offers, turnbull

_LIFT = 1.1  # posterior mean earnings over those of the counts alone, past which the prior leads


@dataclass(frozen=True)
class Choice:
    """The index of the `best` price; None if the log supports none.

    Attributes
    ----------
    worth_testing : the prices that earn more on average, but only through the prior
    chance : that no price but those earns more than the best
    """

    best: int | None
    worth_testing: list[int]
    chance: float

    @classmethod
    def of(cls, posterior: Posterior, p: Floats) -> "Choice":
        """From draws (draw, M). Only a price log that is not `pooled` has its leaders checked."""
        game, read = candidates(posterior), posterior.read
        order = np.argsort(game.gaps(p.mean(axis=0)), kind="stable").tolist()
        passed = 0
        if read is not None and not read.pooled:
            if not read.total_sales:
                return cls(None, [], 0.0)
            hoped, shown = -game.expected_loss(p.mean(axis=0)), _shown(posterior)
            most = shown[read.candidates].max()
            supported = (shown == most) | (hoped - shown <= (_LIFT - 1) * np.abs(shown))
            passed = int(supported[order].argmax())
        if not passed:
            return cls(order[0], [], float(game.prob_best(p)[order[0]]))
        winners = game.expected_loss(p)[:, order[passed:]].argmin(axis=1)
        return cls(order[passed], order[:passed], float((winners == 0).mean()))


def _shown(posterior: Posterior) -> Floats:
    """What an offer at each price earns at the greatest likelihood; 0 if it hardly ever sold."""
    assert posterior.read is not None
    game, (sales, offers) = posterior.game, first_offers(posterior)
    share = sales / offers.clip(1)
    if posterior.read.demand_rises or posterior.read.layout in ("offers", "totals"):
        if not posterior.read.demand_rises and (tried := offers > 0).any():
            falling = isotonic_regression(share[tried], weights=offers[tried], increasing=False)
            share[tried] = falling.x
        share[(sales == 0) | sparse(sales.astype(float))] = 0
    else:
        share = demand_draws(game, turnbull(posterior))[0]
        lowest = np.bincount(game.signal.argmax(axis=1), posterior.pair_counts, len(share) + 1)
        buyers = lowest[:0:-1].cumsum()[::-1]  # who are known to pay each price
        share[sparse(buyers)] = 0
    return -game.playable.loss[:, -1] * share
