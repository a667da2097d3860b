"""The warnings that come with a demand curve and its best price."""

import numpy as np
import scipy

from pmbayes.base.arrays import Floats, Ints
from pmbayes.base.errors import BudgetError, listing
from pmbayes.monitoring.logs.earnings import rise
from pmbayes.monitoring.posteriors import Posterior
from pmbayes.monitoring.pricing.demand import Choice, candidate_game, demand_draws, first_offers
from pmbayes.monitoring.samplers import exact, mcmc

_HEAVIER = 4  # times the prior's weight, in the check of how much the prior matters
_FEWEST_DRAWS, _REFIT_DRAWS = 1000, 2000  # so that Monte Carlo error is far under _DECIDES
_OUTWEIGHS = 100  # offers at every price, over the prior's weight, past which it cannot matter
_CHAIN_OUTCOMES = 50  # the most at which that check may use a Markov chain
_MISFIT = 0.002  # about the most often that a log which suits the model is said not to
_DECIDES = 0.75  # posterior sd by which a change of prior must move demand to earn a warning


def warnings(posterior: Posterior, p: Floats, best: int, rng: np.random.Generator) -> list[str]:
    """The warnings for draws (draw, M) of `posterior`, where `best` indexes the best price."""
    game, read = candidate_game(posterior), posterior.read
    sales, offers = first_offers(posterior)
    if read is not None and read.demand_rises:
        found = _reversed_warnings(sales, offers)
    else:
        found = _rise_warnings(posterior) + _fit_warnings(posterior, p)
        found += _sensitivity(posterior, p, rng)
    tried = np.flatnonzero(read.candidates) if read else range(len(game.actions))
    if len(tried) < len(game.actions):
        others = listing(np.delete(game.actions, tried), 5)
        why = f"No one was asked about {others}"
        if read and read.left_out:
            why = (
                f"{read.left_out:,} of {read.people:,} people were left out: {others} never stood "
                f'beside the other prices within a value of "{read.within}"'
            )
        found.append(
            f"{why}, so demand there is only a guess, and is left out of the choice of the best "
            "price."
        )
    if best in (tried[0], tried[-1]):
        found.append("The best price is the lowest or highest tried; one beyond it may be better.")
    return found


def _sensitivity(posterior: Posterior, p: Floats, rng: np.random.Generator) -> list[str]:
    """Draw again under a prior of another weight, and say where the answer moves."""
    alpha = posterior.prior.alpha
    fewest_offers = first_offers(posterior)[1].min()
    if len(p) < _FEWEST_DRAWS or not fewest_offers <= _OUTWEIGHS * posterior.prior.weight:
        return []
    other = np.clip(
        alpha / _HEAVIER if alpha.min() >= 1 else np.minimum(alpha * _HEAVIER, 1), 1e-4, 1e9
    )
    prior = "dirichlet:" + ",".join(f"{a:.3g}" for a in other)
    refit = Posterior(posterior.game, posterior.counts, prior)
    try:
        draws = exact.sample(refit, _REFIT_DRAWS, rng, budget=20_000_000 // len(alpha))
    except BudgetError:
        if len(alpha) > _CHAIN_OUTCOMES:
            return ["Prior sensitivity was not checked: exact is too slow under another prior."]
        draws = mcmc.sample(refit, _REFIT_DRAWS, rng)  # only a warning rests on these
    refit.read = posterior.read
    return _prior_warnings(posterior, p, refit, draws.p)


def _rise_warnings(posterior: Posterior) -> list[str]:
    """Warn of a rise that the model rules out: under `pooled`, or without a price log."""
    sales, offers = first_offers(posterior)
    assert posterior.game.edges is not None
    where = rise(tuple(posterior.game.edges), np.column_stack([sales, offers - sales]))
    hidden = (
        f"Demand rose with the price, beyond chance: {where}. The curve assumes that it never does."
    )
    return [hidden] if where else []


def _reversed_warnings(sales: Ints, offers: Ints) -> list[str]:
    """Warn if demand rises over the whole range, which no price that ends in 9 explains."""
    share = sales[offers > 0] / offers[offers > 0]
    if share.argmin() > 0 or share.argmax() < len(share) - 1:
        return []
    return [
        "The highest price sold most often, and the lowest least. Is the bought column reversed, "
        "or were the prices offered to different buyers?"
    ]


def _fit_warnings(posterior: Posterior, p: Floats) -> list[str]:
    """Warn where the sales lie far outside their posterior predictive distribution."""
    curves = demand_draws(p[:: max(1, len(p) // 500)])
    sold, offers = first_offers(posterior)
    law = scipy.stats.binom(offers, curves)
    chances = 2 * np.minimum(law.cdf(sold).mean(axis=0), law.sf(sold - 1).mean(axis=0))
    worst = int(chances.argmin())
    if chances[worst] >= _MISFIT / len(chances):
        return []
    warning = (
        f"The curve does not fit the log: at {posterior.game.actions[worst]}, "
        f"{sold[worst] / offers[worst]:.0%} of {offers[worst]:,} offers sold, against "
        f"{curves[:, worst].mean():.0%} on the curve. It assumes that demand never rises with the "
        "price. Is the bought column reversed, or were prices offered to different buyers?"
    )
    if posterior.game.past:
        warning += " Or did the first bid sway the second answer?"
    if posterior.read and posterior.read.layout == "stacked":
        warning += " If a person's rows are not in the order of asking, ignore this warning."
    return [warning]


def _prior_warnings(posterior: Posterior, p: Floats, refit: Posterior, other: Floats) -> list[str]:
    """Warn where the answer changes with the `other` draws, of a `refit` under another prior."""
    game = candidate_game(posterior)
    ours, theirs = demand_draws(p), demand_draws(other)
    moved = np.abs(ours.mean(axis=0) - theirs.mean(axis=0))
    decided = moved > _DECIDES * np.minimum(ours.std(axis=0), theirs.std(axis=0))
    warnings = []
    if decided.any():
        worst = int(np.where(decided, moved, 0).argmax())
        warnings.append(
            f"The prior decides demand at {decided.sum()} of {len(moved)} prices "
            f"({listing(np.array(game.actions)[decided], 5)}): at {game.actions[worst]} it is "
            f"{ours[:, worst].mean():.3f}, but {theirs[:, worst].mean():.3f} under {refit.prior}. "
            "Make more offers there."
        )
    first, second = Choice.of(posterior, p).best, Choice.of(refit, other).best
    if first is None or second is None:
        return warnings
    losses = game.expected_loss(other)
    gap = losses[:, first] - losses[:, second]
    if gap.mean() > 0.25 * gap.std():
        warnings.append(
            f"The prior decides the best price: {game.actions[first]}, but "
            f"{game.actions[second]} under {refit.prior}."
        )
    return warnings
