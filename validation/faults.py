"""Known faults, planted in exact draws. Each stays on the simplex, so none is trivial to see."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq
from scipy.stats import skew

import pmbayes as pb
from pmbayes.base.arrays import Floats
from pmbayes.monitoring.samplers import exact

Source = Callable[[int, np.random.Generator], Floats]
CORRECT = ("correct, independent", "correct, autocorrelation 0.9", "correct, moved particles")
SLIGHT = "mean shifted by 0.05 sd"  # within the default tolerance


def sources(posterior: pb.Posterior) -> dict[str, Source]:
    """Three correct samplers and twelve faulty ones, each a function `(draws, rng)`."""
    game = posterior.game
    prior, half = pb.Posterior(game), pb.Posterior(game, posterior.counts // 2)

    def true(draws: int, rng: np.random.Generator) -> Floats:
        return exact.sample(posterior, draws, rng).p

    pilot = true(400_000, np.random.default_rng(0))
    j = int(np.abs(skew(pilot)).argmin())  # in the most symmetric outcome, one fault hides best

    outcome = np.eye(pilot.shape[1])[j]
    # A direction at random after whitening, so that no one marginal shows much of it.
    variances, axes = np.linalg.eigh(np.cov(pilot.T))
    whitened = np.random.default_rng(0).normal(size=len(axes) - 1)
    contrast = axes[:, 1:] @ (whitened / variances[1:] ** 0.5)

    def tilted(
        shape: Callable[[Floats], Floats], moment: int, target: float, along: Floats = outcome
    ) -> Source:
        """Tilt by exp(t·shape), so that the mean (`moment` 0) or sd (1) `along` is `target`."""
        centre, sd = (pilot @ along).mean(), (pilot @ along).std()
        z = (pilot @ along - centre) / sd

        def error(t: float) -> float:
            weights = np.exp(t * shape(z))
            mean = np.average(z, weights=weights)
            return (mean, np.average((z - mean) ** 2, weights=weights) ** 0.5)[moment] - target

        t = brentq(error, -0.25, 0.25)
        top = (t * shape(z)).max()
        return thinned(lambda p: np.exp(t * shape((p @ along - centre) / sd) - top))

    def thinned(chance: Callable[[Floats], Floats]) -> Source:
        """Keep each exact draw with this `chance`."""
        rate = chance(pilot).mean()

        def draw(draws: int, rng: np.random.Generator) -> Floats:
            p = true(int(1.2 * draws / rate) + 200, rng)
            return p[rng.random(len(p)) < chance(p)][:draws]

        return draw

    def sticky(draws: int, rng: np.random.Generator) -> Floats:
        """Repeat the last draw nine times in ten."""
        return true(draws, rng)[np.cumsum(rng.random(draws) > 0.9)]

    def particles(draws: int, rng: np.random.Generator) -> Floats:
        """Resample 1,000 exact draws, and give each one Metropolis step."""
        p = true(1_000, rng)[rng.integers(1_000, size=draws)]
        moved = p + 0.1 * (true(draws, rng) - true(draws, rng))
        gain = posterior.log_density(moved) - posterior.log_density(p)
        return np.where((gain > -rng.standard_exponential(draws))[:, None], moved, p)

    def contaminated(draws: int, rng: np.random.Generator) -> Floats:
        from_prior = rng.random((draws, 1)) < 0.02
        return np.where(from_prior, exact.sample(prior, draws, rng).p, true(draws, rng))

    def cut(share: float) -> Source:
        floor = np.quantile(posterior.log_density(pilot), share)
        return thinned(lambda p: np.heaviside(posterior.log_density(p) - floor, 0))

    def clipped(draws: int, rng: np.random.Generator) -> Floats:
        """The lowest values of the outcome that comes nearest to 0 become 0."""
        p, k = true(draws, rng), (pilot.mean(axis=0) / pilot.std(axis=0)).argmin()
        p[p[:, k] < np.quantile(pilot[:, k], 0.005), k] = 0
        return p / p.sum(axis=1, keepdims=True)

    hole = np.quantile(pilot[:, j], [0.435, 0.455])
    return {
        CORRECT[0]: true,
        CORRECT[1]: sticky,
        CORRECT[2]: particles,
        "mean shifted by 0.1 sd": tilted(lambda z: np.clip(z, -4, 4), 0, 0.1),
        "spread 10% too wide": tilted(lambda z: np.minimum(z**2, 12), 1, 1.1),
        "spread 10% too narrow": tilted(lambda z: np.minimum(z**2, 12), 1, 0.9),
        "2% of draws from the prior": contaminated,
        "outer 2% of the mass cut off": cut(0.02),
        "right marginals, wrong dependence": lambda n, rng: rewired(true(n, rng), pilot, rng),
        "half the data ignored": lambda n, rng: exact.sample(half, n, rng).p,
        "a contrast at 0.87 of its sd": tilted(lambda z: np.minimum(z**2, 12), 1, 0.87, contrast),
        "a hole of 2%": thinned(lambda p: 1.0 * (np.searchsorted(hole, p[:, j]) != 1)),
        "outer 0.3% of the mass cut off": cut(0.003),
        "0.5% of draws on a face": clipped,
        SLIGHT: tilted(lambda z: np.clip(z, -4, 4), 0, 0.05),
    }


def rare_strays(posterior: pb.Posterior, draws: int, rng: np.random.Generator) -> Floats:
    """A sampler that takes 1% of its draws from the flat prior."""
    p = exact.sample(posterior, draws, rng).p
    return np.where(rng.random((draws, 1)) < 0.01, rng.dirichlet(np.ones(p.shape[1]), draws), p)


def rewired(p: Floats, pilot: Floats, rng: np.random.Generator) -> Floats:
    """Keep every marginal, but tie the split between two outcomes to a third.

    Draws with nearly the same pᵢ + pⱼ swap their splits, so that in a quarter of such groups
    the split follows pₖ.
    """
    i, j, k = np.argsort(-pilot.std(axis=0))[:3]
    total = p[:, i] + p[:, j]
    share = p[:, i] / total
    against = -np.sign(np.corrcoef(pilot[:, i] - pilot[:, j], pilot[:, k])[0, 1])
    groups = np.argsort(total)[: len(p) // 8 * 8].reshape(-1, 8)
    groups = groups[rng.random(len(groups)) < 0.25]
    by_third = np.take_along_axis(groups, np.argsort(against * p[groups, k]), axis=1)
    share[by_third] = np.sort(share[groups])
    p[:, i], p[:, j] = share * total, (1 - share) * total
    return p
