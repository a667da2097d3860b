"""From draws of a pricing game to a decision: demand, revenue, and the next batch of offers."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from pmbayes.arrays import Floats, Ints
from pmbayes.errors import BudgetError, listing
from pmbayes.games.decision import Decision
from pmbayes.games.game import Game
from pmbayes.samplers import exact
from pmbayes.targets import Posterior

_HEAVIER = 4  # times the prior's weight, in the check of how much the prior matters
_MISFIT = 0.002  # about the most often that a log which suits the model is said not to
_DECIDES = 0.75  # posterior sd by which a change of prior must move demand to earn a warning


@dataclass(frozen=True, eq=False)
class Band:
    """A posterior mean and a central 95% interval at each price."""

    mean: Floats
    low: Floats
    high: Floats

    @staticmethod
    def of(draws: Floats) -> "Band":
        """The band of (draw, price) values."""
        return Band(draws.mean(axis=0), *np.quantile(draws, [0.025, 0.975], axis=0))


@dataclass(frozen=True, eq=False)
class Demand(Band):
    """The chance of a sale at each `price`."""

    price: Floats


@dataclass(frozen=True, eq=False)
class Pricing:
    """What a summary adds for a pricing game. With a `unit_cost`, `revenue` is profit."""

    demand: Demand
    revenue: Band
    unit_cost: float
    offers: Ints
    sales: Ints
    prior_weight: float

    @classmethod
    def of(cls, posterior: Posterior, p: Floats) -> "Pricing":
        """From draws (draw, M)."""
        game = posterior.game
        assert game.edges is not None
        return cls(
            Demand(**vars(Band.of(demand_draws(game, p))), price=game.edges),
            Band.of(-game.expected_loss(p)),
            float(game.edges[0] + game.loss[0, -1]),
            posterior.counts.sum(axis=1),
            sales(posterior),
            posterior.prior.weight,
        )


def is_pricing(game: Decision) -> bool:
    """Whether action i offers the price `edges[i]`, and shows only whether it sold."""
    if not isinstance(game, Game) or game.edges is None or len(game.edges) != len(game.actions):
        return False
    sells = _sells(game)
    shows_sale = game.feedback == game.feedback[:, -1:]
    shows_none = game.feedback == game.feedback[:, :1]
    pays = game.loss == sells * game.loss[:, -1:]
    return bool(((shows_sale == sells) & (shows_none != sells) & pays).all())


def demand_draws(game: Game, p: Floats) -> Floats:
    """The chance of a sale at each price, for each draw."""
    return np.minimum(p.reshape(-1, p.shape[-1]) @ _sells(game).T, 1.0)


def sales(posterior: Posterior) -> Ints:
    """The sales at each price."""
    return np.take_along_axis(posterior.counts, posterior.game.feedback[:, -1:], axis=1)[:, 0]


def split(chances: Floats, batch: int) -> Ints:
    """`batch` offers in proportion to `chances`, by largest remainders."""
    shares = batch * chances / chances.sum()
    offers = np.floor(shares).astype(np.int64)
    offers[np.argsort(offers - shares, kind="stable")[: batch - offers.sum()]] += 1
    return offers


def warnings(posterior: Posterior, p: Floats, rng: np.random.Generator) -> list[str]:
    """What should make a reader doubt the curve or the best price."""
    game = posterior.game
    found = _fit_warnings(posterior, p) + _sensitivity(posterior, p, rng)
    if game.gaps(p.mean(axis=0)).argmin() in (0, len(game.actions) - 1):
        found.append("The best price is at an end of those tried; one beyond may be better.")
    return found


def _sensitivity(posterior: Posterior, p: Floats, rng: np.random.Generator) -> list[str]:
    """Draw again under a prior of another weight, and say where the answer moves."""
    alpha = posterior.prior.alpha
    if len(p) < 1000 or not posterior.counts.sum(axis=1).min() <= 100 * posterior.prior.weight:
        return []
    other = np.clip(
        alpha / _HEAVIER if alpha.min() >= 1 else np.minimum(alpha * _HEAVIER, 1), 1e-4, 1e9
    )
    rival = Posterior(
        posterior.game, posterior.counts, "dirichlet:" + ",".join(f"{a:.3g}" for a in other)
    )
    try:
        draws = exact.sample(rival, 2000, rng, budget=20_000_000 // len(alpha))
    except BudgetError:
        return [
            "How much the prior matters was not checked: exact cannot reach another prior here."
        ]
    return _prior_warnings(posterior.game, p, draws.p, str(rival.prior))


def _fit_warnings(posterior: Posterior, p: Floats) -> list[str]:
    """Where the sales lie far outside their posterior predictive distribution."""
    curves = demand_draws(posterior.game, p[:: max(1, len(p) // 500)])
    sold, offers = sales(posterior), posterior.counts.sum(axis=1)
    law = stats.binom(offers, curves)
    chances = 2 * np.minimum(law.cdf(sold).mean(axis=0), law.sf(sold - 1).mean(axis=0))
    worst = int(chances.argmin())
    if chances[worst] >= _MISFIT / len(chances):
        return []
    return [
        f"The curve does not fit the log: at {posterior.game.actions[worst]}, "
        f"{sold[worst] / offers[worst]:.0%} of {offers[worst]:,} offers sold, against "
        f"{curves[:, worst].mean():.0%} on the curve. It assumes that demand never rises with the "
        "price. Is the bought column reversed, or did the prices meet different buyers?"
    ]


def _prior_warnings(game: Game, p: Floats, other: Floats, other_prior: str) -> list[str]:
    """Where the answer changes when the draws come from `other_prior` instead."""
    ours, theirs = demand_draws(game, p), demand_draws(game, other)
    moved = np.abs(ours.mean(axis=0) - theirs.mean(axis=0))
    decided = moved > _DECIDES * np.minimum(ours.std(axis=0), theirs.std(axis=0))
    warnings = []
    if decided.any():
        worst = int(np.where(decided, moved, 0).argmax())
        warnings.append(
            f"The prior decides demand at {decided.sum()} of {len(moved)} prices "
            f"({listing(np.array(game.actions)[decided], 5)}): at {game.actions[worst]} it is "
            f"{ours[:, worst].mean():.2f}, but {theirs[:, worst].mean():.2f} under {other_prior}. "
            "Make more offers there."
        )
    losses = [game.expected_loss(side.reshape(-1, side.shape[-1])) for side in (p, other)]
    first, second = (int(loss.mean(axis=0).argmin()) for loss in losses)
    gap = losses[1][:, first] - losses[1][:, second]
    if gap.mean() > 0.25 * gap.std():
        warnings.append(
            f"The prior decides the best price: {game.actions[first]}, but "
            f"{game.actions[second]} under {other_prior}."
        )
    return warnings


def _sells(game: Game) -> np.ndarray:
    return np.triu(np.ones(game.loss.shape, dtype=bool), 1)
