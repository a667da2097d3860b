"""Simulation-based calibration (Talts et al. 2018; Modrák et al. 2023).

Draw a truth from the prior, data from the truth, and draws from the sampler. If the sampler is
right, the truth's rank among the draws is uniform for every quantity.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy import stats

from pmbayes.arrays import Floats
from pmbayes.bandit.policies import Run, Strategy
from pmbayes.bandit.trial import Trial
from pmbayes.diagnostics import pictures, quantities
from pmbayes.diagnostics.ess import distinct_size, effective_size
from pmbayes.diagnostics.significance import EQUIVALENCE, FALSE_ALARMS
from pmbayes.diagnostics.verdict import DIFFERS, INCONCLUSIVE, MATCH, screen, tidy
from pmbayes.errors import SamplerError
from pmbayes.samplers import exact
from pmbayes.samplers.protocol import Sampler
from pmbayes.targets import Posterior

RANKED = 63  # draws among which each rank is taken
_CHAIN_LENGTHS = (4 * RANKED, 16 * RANKED, 64 * RANKED, 256 * RANKED)
_ATTENUATION = 0.95  # a shift shows in the normal scores of 64 ranks at no less than this share
EVEN, UNEVEN, ADAPTIVE, PLAYED = "even design", "uneven design", "adaptive play", "draws played"


class WrongDraws(Exception):
    """Draws that differ from any posterior."""


@dataclass(frozen=True, eq=False)
class Calibrated:
    """One sampler's verdict. `ecdf` has, for each design, (quantity, grid) ECDF differences."""

    verdict: str
    reason: str
    ecdf: dict[str, Floats] = field(default_factory=dict)
    band: Floats | None = None


def simulate_ranks(
    prior: Posterior,
    truth: Floats,
    sampler: Sampler,
    strategy: Strategy,
    own_play: bool,
    sizes: tuple[int, int],
    seed: np.random.SeedSequence,
) -> dict[str, Floats]:
    """One simulation: for each design, the rank of each quantity as a number in (0, 1).

    `sizes` is the plays of each action in the even design, and the rounds of adaptive play after
    any warm-up. If `own_play`, the draw that the loop played last is ranked among exact draws.
    """
    game, (plays, rounds) = prior.game, sizes
    data_seed, trial_seed, own_seed = seed.spawn(3)
    world, rng = np.random.default_rng(data_seed), np.random.default_rng(own_seed)
    chances = np.zeros(game.shows.shape)
    chances[game.shows] = game.signal @ truth
    chances /= chances.sum(axis=1, keepdims=True)
    uneven = np.ceil(world.permutation(np.geomspace(plays / 4, plays * 4, len(chances))))
    data = {
        design: Posterior(game, world.multinomial(n, chances), prior.prior)
        for design, n in ((EVEN, plays), (UNEVEN, uneven.astype(int)))
    }

    def rank_truth(posterior: Posterior) -> Floats:
        return _rank(posterior, truth, _thinned(sampler, posterior, rng), rng)

    ranks = {design: rank_truth(posterior) for design, posterior in data.items()}
    horizon = strategy.warmup * len(game.actions) + rounds
    trial = Trial(game, prior.prior, truth, horizon, trial_seed)
    run = Run(strategy, trial)
    run.to(horizon - 1)
    before = trial.posterior()
    assert isinstance(before, Posterior)
    ranks[ADAPTIVE] = rank_truth(before)
    if own_play:
        run.to(horizon)
        ranks[PLAYED] = _rank(before, trial.board.draw, exact.sample(before, RANKED, rng).p, rng)
    return ranks


def _thinned(sampler: Sampler, posterior: Posterior, rng: np.random.Generator) -> Floats:
    """`RANKED` nearly independent draws: a chain is run until it is worth more than that."""
    if sampler.exact or sampler.approximation:
        return sampler.run(posterior, RANKED, rng).p
    for length in _CHAIN_LENGTHS:
        chain = sampler.run(posterior, length, rng).p[None]
        if wrong := screen(posterior, chain):
            raise (WrongDraws if wrong.verdict == DIFFERS else SamplerError)(wrong.reason)
        chain = tidy(posterior, chain)
        values = quantities.values(posterior, chain)
        varies = values.std(axis=(1, 2)) > quantities.rounding(posterior)
        if (
            np.fmin.reduce(effective_size(values[varies]), initial=distinct_size(chain))
            > 1.5 * RANKED
        ):
            return chain[0, length // RANKED - 1 :: length // RANKED]
    raise SamplerError(f"a chain of {length:,} draws was worth fewer than {1.5 * RANKED:.0f}")


def _rank(posterior: Posterior, point: Floats, draws: Floats, rng: np.random.Generator) -> Floats:
    """Ties, which include differences of rounding alone, are broken at random."""
    gaps = quantities.values(posterior, draws) - quantities.values(posterior, point[None])
    rounding = quantities.rounding(posterior)[:, None]
    below, tied = (gaps < -rounding).sum(axis=1), (np.abs(gaps) <= rounding).sum(axis=1)
    return (below + (tied + 1) * rng.random(len(gaps))) / (len(draws) + 1)


def judge_ranks(ranks: dict[str, Floats], names: list[str], tolerance: float) -> Calibrated:
    """The verdict on (simulation, quantity) ranks for each design.

    Half of the false alarms go to the mean and variance of the ranks' normal scores, and half to
    exact binomial tests of their ECDF.
    """
    designs, table = list(ranks), np.array(list(ranks.values()))  # (design, simulation, quantity)
    count, series = table.shape[1], table.shape[0] * table.shape[2]
    below = np.stack([(table <= level).sum(axis=1) for level in pictures.GRID], axis=-1)
    ecdf = dict(zip(designs, below / count - pictures.GRID, strict=True))
    band = pictures.band(count, series)
    scores = stats.norm.ppf(np.clip(table, 1e-12, 1 - 1e-12))
    mean, variance = scores.mean(axis=1), scores.var(axis=1, ddof=1)
    tests = [
        4 * _two_sided(stats.norm(0, count**-0.5), mean, mean),
        4 * _two_sided(stats.chi2(count - 1), (count - 1) * variance, (count - 1) * variance),
        2
        * len(pictures.GRID)
        * _two_sided(stats.binom(count, pictures.GRID), below, below - 1).min(axis=-1),
    ]
    failed = np.min(tests, axis=0) < FALSE_ALARMS / series
    effects = np.maximum(np.abs(mean), np.abs(np.log(variance)) / 2)
    if failed.any():
        design, k = np.unravel_index(np.where(failed, effects, -1).argmax(), failed.shape)
        # The truth is ranked among the sampler's draws, but a played draw among the posterior's.
        sign = 1 if designs[design] == PLAYED else -1
        shift, widening = sign * mean[design, k], sign * np.log(variance[design, k]) / 2
        how = (
            f"about {abs(shift):.2f} sd too {'high' if shift > 0 else 'low'}"
            if abs(shift) > abs(widening)
            else f"too {'wide' if widening > 0 else 'narrow'}, by a factor of about "
            f"{np.exp(abs(widening)):.2f}"
        )
        reason = (
            f"Ranks are not uniform for {failed.sum()} of {series} quantities and designs. "
            f"Worst: draws of {names[k]} are {how} ({designs[design]})."
        )
        return Calibrated(DIFFERS, reason, ecdf, band)
    doubt = stats.t.isf(EQUIVALENCE, count - 1) / count**0.5
    shifts = np.abs(mean) + doubt * np.sqrt(variance)
    spreads = np.expm1(np.abs(np.log(variance)) / 2 + doubt / 2**0.5)
    most = max(shifts.max(), spreads.max()) / _ATTENUATION
    if most < tolerance:
        reason = (
            f"Ranks are uniform over {count:,} simulations in {len(designs)} designs. A bias of "
            f"{tolerance:g} sd and a spread {100 * tolerance:g}% off are ruled out."
        )
        return Calibrated(MATCH, reason, ecdf, band)
    reason = (
        f"Ranks look uniform, but {count:,} simulations cannot rule out a bias of {most:.2f} sd, "
        f"over the tolerance of {tolerance:g}. Run more."
    )
    return Calibrated(INCONCLUSIVE, reason, ecdf, band)


def _two_sided(law: stats.rv_continuous, at: np.ndarray, before: np.ndarray) -> Floats:
    return 2 * np.minimum(law.cdf(at), law.sf(before))
