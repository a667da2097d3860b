"""From draws of a pricing game to a decision: demand, revenue, and the next batch of offers."""

from dataclasses import dataclass

import numpy as np

from pmbayes.base.arrays import Floats, Ints
from pmbayes.base.records import Hidden, Omitted
from pmbayes.monitoring.games import Game
from pmbayes.monitoring.posteriors import Posterior
from pmbayes.monitoring.pricing.willingness import Willingness
from pmbayes.monitoring.samplers.centre import find_centre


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
    """What a summary adds for a pricing game. With a `unit_cost`, `revenue` is profit.

    Attributes
    ----------
    unit_cost, unit_costs : that of the best price, and that of each price if they differ
    willingness_to_pay : None where demand rises, since no valuations could give such a curve
    offers, sales : at each price; where people answered several times, their first answers
    loss_if_stopped : what an offer at the best price loses to the truly best one
    observed : the shares that sold; if no offers are known, Turnbull's estimate of them
    predicted : the same in a replicate of the log
    """

    demand: Demand
    revenue: Band
    unit_cost: float
    offers: Ints
    sales: Ints
    prior_weight: float
    loss_if_stopped: float
    willingness_to_pay: Willingness | None
    observed: Hidden[Floats]
    predicted: Hidden[Band]
    unit_costs: Omitted[Floats | None] = None

    @property
    def gain(self) -> str:
        """The word for what an offer earns."""
        return "profit" if self.unit_cost or self.unit_costs is not None else "revenue"

    @classmethod
    def of(cls, posterior: Posterior, p: Floats, best: int, rng: np.random.Generator) -> "Pricing":
        """From draws (draw, M), and the index of the `best` price."""
        game, (sales, offers) = posterior.game.playable, first_offers(posterior)
        assert game.edges is not None
        curves, revenue = demand_draws(game, p), -game.expected_loss(p)
        regrets = candidates(posterior).expected_loss(p)
        regrets -= regrets.min(axis=1, keepdims=True)
        tried = np.where(offers > 0, offers, np.nan)
        observed, replicates = sales / tried, rng.binomial(offers, curves[:4000]) / tried
        if posterior.observations and not offers.any():
            observed, replicates = demand_draws(game, turnbull(posterior))[0], curves
        costs = np.array([float(f"{cost:.12g}") for cost in game.edges + game.loss[:, -1]])
        rises = posterior.read is not None and posterior.read.demand_rises
        return cls(
            Demand(**vars(Band.of(curves)), price=game.edges),
            Band.of(revenue),
            float(costs[best]),
            offers,
            sales,
            1.0 * len(costs) if rises else posterior.prior.weight,
            float(regrets[:, best].mean()),
            None if rises else Willingness.of(posterior, p, rng),
            observed,
            Band.of(replicates),
            costs if np.ptp(costs) > 1e-9 * game.edges[-1] else None,
        )


def candidates(posterior: Posterior) -> Game:
    """The game in which a price that a segment was never asked about is never best."""
    game = posterior.game.playable
    if posterior.read is None or posterior.read.candidates.all():
        return game
    loss = np.where(posterior.read.candidates[:, None], game.loss, np.abs(game.loss).max() + 1)
    return Game.from_dict(game.to_dict() | {"loss": loss})


def demand_draws(game: Game, p: Floats) -> Floats:
    """The chance of a sale at each price, for each draw."""
    return p.reshape(-1, p.shape[-1])[:, :0:-1].cumsum(axis=1)[:, ::-1].clip(0, 1)


def first_offers(posterior: Posterior) -> tuple[Ints, Ints]:
    """The sales and offers at each price, but for those that followed an earlier answer."""
    if posterior.read is not None:
        return posterior.read.first[:, 0], posterior.read.first.sum(axis=1)
    game = posterior.game.playable
    counts = posterior.counts[: len(game.actions)] * (not posterior.game.past)
    return np.take_along_axis(counts, game.feedback[:, -1:], axis=1)[:, 0], counts.sum(axis=1)


def turnbull(posterior: Posterior) -> Floats:
    """The p of greatest likelihood, a hair inside the simplex."""
    counts, size = posterior.pair_counts, len(posterior.game.outcomes)
    rows = np.vstack([np.eye(size), posterior.game.signal[counts > 0]])
    return find_centre(rows, np.append(np.full(size, 1e-3), counts[counts > 0]), 0.0)


def split(chances: Floats, batch: int) -> Ints:
    """`batch` offers in proportion to `chances`, by largest remainders."""
    shares = batch * chances / chances.sum()
    offers = np.floor(shares).astype(np.int64)
    offers[np.argsort(offers - shares, kind="stable")[: batch - offers.sum()]] += 1
    return offers
