"""The simulations that calibrate a sampler on a game: fixed designs, and adaptive play."""

import numpy as np

from pmbayes.base.arrays import Floats
from pmbayes.checking.calibration import Ranks, Simulator, quantities, rank_truth
from pmbayes.checking.sampler import Sampler, SamplerSpec
from pmbayes.monitoring.about import AboutGame
from pmbayes.monitoring.bandit import policies
from pmbayes.monitoring.bandit.trial import Trial
from pmbayes.monitoring.posteriors import Posterior
from pmbayes.monitoring.samplers import exact
from pmbayes.monitoring.targets import GameTarget
from pmbayes.stats import ranks

EVEN, UNEVEN, ADAPTIVE, PLAYED = "even design", "uneven design", "adaptive play", "draws played"
_TOO_SLOW_TO_PLAY = ("pymc", "stan", "nuts", "advi")  # their adaptive data come from exact's play
_FLOOR = 1e-10  # shares under this are tied, since samplers underflow in different ways


class GameSimulator(Simulator):
    """`plays` of each action, an uneven number, and `rounds` of Thompson sampling."""

    reversed_designs, caution = (PLAYED,), ""

    def __init__(
        self, empty: Posterior, count: int, plays: int, rounds: int, rng: np.random.Generator
    ) -> None:
        self.ranked = self.target = target = GameTarget(empty)
        target.about = AboutGame.of(empty.game, empty.prior)
        self.usual_sampler = "exact" if target.one_mode else "pymc"
        self._empty = empty
        self._plays = plays
        self._rounds = rounds
        self._own_prior = empty.prior.family == "custom"
        self._truths = (
            target.pymc_model()[0].forward(["p"], count, rng)[0]
            if self._own_prior
            else exact.sample(empty, count, rng).p
        )

    def simulate(
        self, index: int, spec: SamplerSpec, sampler: Sampler, seed: np.random.SeedSequence
    ) -> Ranks:
        game, prior, truth = self._empty.game, self._empty.prior, self._truths[index]
        data_seed, trial_seed, own_seed = seed.spawn(3)
        world, rng = np.random.default_rng(data_seed), np.random.default_rng(own_seed)
        chances = np.zeros(game.shows.shape)
        chances[game.shows] = game.signal @ truth
        chances /= chances.sum(axis=1, keepdims=True)
        uneven = np.ceil(
            world.permutation(np.geomspace(self._plays / 4, self._plays * 4, len(chances)))
        )
        for design, plays in ((EVEN, self._plays), (UNEVEN, uneven.astype(int))):
            target = GameTarget(Posterior(game, world.multinomial(plays, chances), prior))
            yield design, rank_truth(target, truth, sampler, rng, _tied)
        # Any policy gives fair data, so under a prior that exact cannot serve it plays on another.
        own_play = sampler.kind not in _TOO_SLOW_TO_PLAY and not self._own_prior
        start = Posterior(game) if self._own_prior else self._empty
        policy = policies.resolve(spec if own_play else "exact", start, None)
        horizon = policy.warmup * len(game.actions) + self._rounds
        trial = Trial(policy, start, truth, horizon, trial_seed)
        trial.play(horizon - 1)
        played = trial.belief.posterior()
        assert isinstance(played, Posterior)
        before = GameTarget(Posterior(game, played.counts, prior))
        yield ADAPTIVE, rank_truth(before, truth, sampler, rng, _tied)
        if own_play:
            trial.play(horizon)
            true = exact.sample(before.subject, ranks.RANKED, rng).p
            draws = _tied(np.vstack([trial.board.draw, true]))
            yield PLAYED, ranks.rank_statistics(quantities(before, draws), rng)


def _tied(p: Floats) -> Floats:
    """Draws (draw, outcome) in which all tiny shares are equal, as are all shares near 1."""
    floored = np.where(p > 1 - p.shape[1] * _FLOOR, 1, p.clip(_FLOOR))
    return floored / floored.sum(axis=-1, keepdims=True)
