"""What should make a reader doubt a demand curve or its best price."""

import numpy as np
from scipy import stats

from pmbayes.arrays import Floats
from pmbayes.errors import BudgetError, listing
from pmbayes.games import Game
from pmbayes.pricing.demand import candidates, demand_draws, first_offers
from pmbayes.pricing.logs.mix import dependence
from pmbayes.samplers import exact, mcmc
from pmbayes.targets import Posterior

_HEAVIER = 4  # times the prior's weight, in the check of how much the prior matters
_FEWEST_DRAWS, _RIVAL_DRAWS = 1000, 2000  # so that Monte Carlo error is far under _DECIDES
_OUTWEIGHS = 100  # offers at every price, over the prior's weight, past which it cannot matter
_CHAIN_OUTCOMES = 50  # the most at which that check may use a Markov chain
_MISFIT = 0.002  # about the most often that a log which suits the model is said not to
_RISES = 0.05  # the most often that a flat demand is said to rise; one that falls, far less
_DECIDES = 0.75  # posterior sd by which a change of prior must move demand to earn a warning


def warnings(posterior: Posterior, p: Floats, rng: np.random.Generator) -> list[str]:
    """From draws (draw, M) of `posterior`."""
    game = candidates(posterior)
    of_prior = _sensitivity(posterior, p, rng)
    doubts = rise_warnings(posterior, rng) + _fit_warnings(posterior, p) + of_prior
    if (read := posterior.read) and read.left_out:
        doubts.append(
            f"{read.left_out:,} of {read.people:,} people were left out, since not every price "
            f'was offered at their value of "{read.within}".'
        )
    tried = np.flatnonzero(read.candidates) if read else range(len(game.actions))
    if len(tried) < len(game.actions):
        doubts.append(
            f"No one was asked about {listing(np.delete(game.actions, tried), 5)}, so demand "
            "there is only a guess, and is left out of the choice of the best price."
        )
    if game.gaps(p.mean(axis=0)).argmin() in (tried[0], tried[-1]):
        doubts.append("The best price is the lowest or highest tried; one beyond it may be better.")
    return doubts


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
    rival = Posterior(posterior.game, posterior.counts, prior)
    try:
        draws = exact.sample(rival, _RIVAL_DRAWS, rng, budget=20_000_000 // len(alpha))
    except BudgetError:
        if len(alpha) > _CHAIN_OUTCOMES:
            return ["Prior sensitivity was not checked: exact is too slow under another prior."]
        draws = mcmc.sample(rival, _RIVAL_DRAWS, rng)  # only a warning rests on these
    return _prior_warnings(candidates(posterior), p, draws.p, str(rival.prior))


def rise_warnings(posterior: Posterior, rng: np.random.Generator) -> list[str]:
    """Where a price outsold a lower one, or all prices from one on outsold those below it."""
    sales, offers = first_offers(posterior)
    tried = np.flatnonzero(offers)
    if len(tried) < 2:
        return []
    names = np.array(posterior.game.actions)[tried]
    counts = np.column_stack([sales, offers - sales])[tried].astype(float)
    pairs = np.column_stack(np.triu_indices(len(tried), 1))
    below = counts.cumsum(axis=0)[:-1]
    tables = np.vstack([counts[pairs], np.stack([below, counts.sum(axis=0) - below], axis=1)])
    shares = tables[..., 0] / tables.sum(axis=2)
    scores = np.sqrt(dependence(tables)[0]) * np.sign(shares[:, 1] - shares[:, 0])
    worst = int(scores.argmax())
    if stats.norm.sf(scores[worst]) > _RISES / len(tables):
        return []
    if worst < len(pairs):
        low, high = names[pairs[worst]]
    else:
        low, high = "lower prices", f"{names[worst - len(pairs) + 1]} or more"
    # Each price alone, under a prior that weighs one offer at the whole log's share of sales.
    alone = counts + counts.sum(axis=0) / counts.sum()
    margins = -posterior.game.playable.loss[tried, -1]
    best = int((margins * alone[:, 0] / alone.sum(axis=1)).argmax())
    earnings = margins * rng.beta(alone[:, 0], alone[:, 1], (_RIVAL_DRAWS, len(tried)))
    return [
        f"Demand rose with the price, beyond chance: {shares[worst, 1]:.1%} of offers sold at "
        f"{high}, against {shares[worst, 0]:.1%} at {low}. The curve assumes that it never does. "
        f"Without that assumption, the best price is {names[best]} "
        f"({(earnings.argmax(axis=1) == best).mean():.1%} chance of being the best)."
    ]


def _fit_warnings(posterior: Posterior, p: Floats) -> list[str]:
    """Where the sales lie far outside their posterior predictive distribution."""
    curves = demand_draws(posterior.game, p[:: max(1, len(p) // 500)])
    sold, offers = first_offers(posterior)
    law = stats.binom(offers, curves)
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
            f"{ours[:, worst].mean():.3f}, but {theirs[:, worst].mean():.3f} under {other_prior}. "
            "Make more offers there."
        )
    losses = [game.expected_loss(side) for side in (p, other)]
    first, second = (int(loss.mean(axis=0).argmin()) for loss in losses)
    gap = losses[1][:, first] - losses[1][:, second]
    if gap.mean() > 0.25 * gap.std():
        warnings.append(
            f"The prior decides the best price: {game.actions[first]}, but "
            f"{game.actions[second]} under {other_prior}."
        )
    return warnings
