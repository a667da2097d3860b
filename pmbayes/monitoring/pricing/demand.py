"""From draws of a pricing game to a decision: demand, earnings and the best price."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression

from pmbayes.base.arrays import Floats, Ints
from pmbayes.base.records import Hidden, Omitted
from pmbayes.monitoring.games import Game
from pmbayes.monitoring.logs.earnings import too_few_sales
from pmbayes.monitoring.posteriors import Posterior
from pmbayes.monitoring.pricing.willingness import Willingness
from pmbayes.monitoring.samplers.centre import likeliest

_LIFT = 1.1  # posterior mean earnings over those of the counts alone, past which the prior leads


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
        """The summary of draws (draw, M), in which the price of index `best` was chosen."""
        game, (sales, offers) = posterior.game.playable, first_offers(posterior)
        assert game.edges is not None
        curves, revenue = demand_draws(p), -game.expected_loss(p)
        regrets = candidate_game(posterior).expected_loss(p)
        regrets -= regrets.min(axis=1, keepdims=True)
        tried = np.where(offers > 0, offers, np.nan)
        observed, replicates = sales / tried, rng.binomial(offers, curves[:4000]) / tried
        if posterior.observations and not offers.any():
            observed, replicates = _turnbull(posterior), curves
        costs = np.array([float(f"{cost:.12g}") for cost in game.edges + game.loss[:, -1]])
        rises = posterior.read is not None and posterior.read.demand_rises
        return cls(
            Demand(**vars(Band.of(curves)), price=game.edges),
            Band.of(revenue),
            float(costs[best]),
            offers,
            sales,
            float(len(costs)) if rises else posterior.prior.weight,
            float(regrets[:, best].mean()),
            None if rises else Willingness.of(posterior, p, rng),
            observed,
            Band.of(replicates),
            costs if np.ptp(costs) > 1e-9 * game.edges[-1] else None,
        )


def candidate_game(posterior: Posterior) -> Game:
    """The game in which a price that a segment was never asked about is never best."""
    game = posterior.game.playable
    if posterior.read is None or posterior.read.candidates.all():
        return game
    loss = np.where(posterior.read.candidates[:, None], game.loss, np.abs(game.loss).max() + 1)
    return Game.from_dict(game.to_dict() | {"loss": loss})


def demand_draws(p: Floats) -> Floats:
    """The chance of a sale at each price, for each draw."""
    return p.reshape(-1, p.shape[-1])[:, :0:-1].cumsum(axis=1)[:, ::-1].clip(0, 1)


def first_offers(posterior: Posterior) -> tuple[Ints, Ints]:
    """The sales and offers at each price, but for those that followed an earlier answer."""
    if posterior.read is not None:
        return posterior.read.first[:, 0], posterior.read.first.sum(axis=1)
    game = posterior.game.playable
    counts = posterior.counts[: len(game.actions)]
    if posterior.game.past:  # the counts do not say which offers came first
        counts = np.zeros_like(counts)
    return np.take_along_axis(counts, game.feedback[:, -1:], axis=1)[:, 0], counts.sum(axis=1)


def _turnbull(posterior: Posterior) -> Floats:
    """Turnbull's estimate of the chance of a sale at each price."""
    return demand_draws(likeliest(posterior.game.signal, posterior.pair_counts, 1e-3))[0]


def split(chances: Floats, batch: int) -> Ints:
    """`batch` offers in proportion to `chances`, by largest remainders."""
    shares = batch * chances / chances.sum()
    offers = np.floor(shares).astype(np.int64)
    offers[np.argsort(offers - shares, kind="stable")[: batch - offers.sum()]] += 1
    return offers


@dataclass(frozen=True)
class Choice:
    """The index of the `best` price that the log supports; None if it supports none.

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
        """The choice from draws (draw, M). Only a price log, unless `pooled`, must support it."""
        game, read = candidate_game(posterior), posterior.read
        order = np.argsort(game.gaps(p.mean(axis=0)), kind="stable").tolist()
        skipped = 0
        if read is not None and not read.pooled:
            if not read.total_sales:
                return cls(None, [], 0.0)
            expected, observed = -game.expected_loss(p.mean(axis=0)), _earnings_at_mle(posterior)
            most = observed[read.candidates].max()
            supported = (observed == most) | (expected - observed <= (_LIFT - 1) * np.abs(observed))
            skipped = int(supported[order].argmax())
        if not skipped:
            return cls(order[0], [], float(game.prob_best(p)[order[0]]))
        winners = game.expected_loss(p)[:, order[skipped:]].argmin(axis=1)
        return cls(order[skipped], order[:skipped], float((winners == 0).mean()))


def _earnings_at_mle(posterior: Posterior) -> Floats:
    """What an offer at each price earns at the greatest likelihood; 0 if it hardly ever sold."""
    assert posterior.read is not None
    game, (sales, offers) = posterior.game, first_offers(posterior)
    share = sales / offers.clip(1)
    if posterior.read.demand_rises or posterior.read.layout in ("offers", "totals"):
        if not posterior.read.demand_rises and (tried := offers > 0).any():
            falling = isotonic_regression(share[tried], weights=offers[tried], increasing=False)
            share[tried] = falling.x
        share[(sales == 0) | too_few_sales(sales.astype(float))] = 0
    else:
        share = _turnbull(posterior)
        lowest = np.bincount(game.signal.argmax(axis=1), posterior.pair_counts, len(share) + 1)
        buyers = lowest[:0:-1].cumsum()[::-1]  # who are known to pay each price
        share[too_few_sales(buyers)] = 0
    return -game.playable.loss[:, -1] * share
