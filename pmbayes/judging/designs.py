"""The simulations of a calibration: a truth from the prior, data from the truth, and its rank."""

from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np

from pmbayes.arrays import Floats
from pmbayes.bandit import policies
from pmbayes.bandit.trial import Trial
from pmbayes.errors import InputError, SamplerError
from pmbayes.samplers import exact
from pmbayes.samplers.chains import Chains
from pmbayes.samplers.protocol import Sampler
from pmbayes.stats import ranks
from pmbayes.stats.ess import distinct_size, effective_size
from pmbayes.targets import Posterior, variables
from pmbayes.targets.game import GameTarget
from pmbayes.targets.protocol import OutsideSupport, Target
from pmbayes.targets.pymc_model import ModelTarget

EVEN, UNEVEN, ADAPTIVE, PLAYED = "even design", "uneven design", "adaptive play", "draws played"
_LENGTHS = tuple(k * ranks.RANKED for k in (4, 16, 64, 256))
_WORTH = 1.5 * ranks.RANKED  # the ESS at which the draws that are ranked are nearly independent
_TOO_SLOW_TO_PLAY = ("pymc", "stan", "advi")  # their adaptive data come from exact's play
_FLOOR = 1e-10  # shares under this are tied, since samplers underflow in different ways

Places = Iterator[tuple[str, Floats]]


class Designs(Protocol):
    """A prior to calibrate on. `target` stands for any of its posteriors."""

    target: Target

    def simulate(
        self, index: int, spec: Any, sampler: Sampler, seed: np.random.SeedSequence
    ) -> Places:
        """One simulation: for each design, `ranks.place` of each quantity."""


class GameDesigns(Designs):
    """`plays` of each action, an uneven number, and `rounds` of Thompson sampling."""

    def __init__(
        self, empty: Posterior, count: int, plays: int, rounds: int, rng: np.random.Generator
    ) -> None:
        self.target = GameTarget(empty)
        self._empty = empty
        self._plays = plays
        self._rounds = rounds
        self._own_prior = empty.prior.family == "custom"
        self._truths = (
            self.target.pymc()[0].forward(["p"], count, rng)[0]
            if self._own_prior
            else exact.sample(empty, count, rng).p
        )

    def simulate(
        self, index: int, spec: Any, sampler: Sampler, seed: np.random.SeedSequence
    ) -> Places:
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
            yield design, place_truth(target, truth, sampler, rng)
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
        yield ADAPTIVE, place_truth(before, truth, sampler, rng)
        if own_play:
            trial.play(horizon)
            true = exact.sample(before.subject, ranks.RANKED, rng).p
            yield PLAYED, ranks.place(quantities(before, np.vstack([trial.board.draw, true])), rng)


class ModelDesigns(Designs):
    """The model's own observed variables, drawn anew. `target` holds a copy of the model."""

    target: ModelTarget

    def __init__(self, model: Any, name: str, count: int, rng: np.random.Generator) -> None:
        self.target = ModelTarget.simulated(model, name)
        free = [variable.name for variable in self.target.subject.free_RVs]
        observed = [variable.name for variable in self.target.subject.observed_RVs]
        drawn = self.target.pymc()[0].forward([*free, *observed], count, rng)
        self._free = variables.join([variable[None] for variable in drawn[: len(free)]])[0]
        self._data = dict(zip(observed, drawn[len(free) :], strict=True))

    def simulate(
        self, index: int, spec: Any, sampler: Sampler, seed: np.random.SeedSequence
    ) -> Places:
        self.target.observe({name: values[index] for name, values in self._data.items()})
        rng = np.random.default_rng(seed)
        yield "prior predictive", place_truth(self.target, self._free[index], sampler, rng)


def quantities(target: Target, p: Floats) -> Floats:
    """The (quantity, draw) values of free variables (draw, column), up to rounding."""
    if target.kind == "game":
        p = target.tidy(np.where(p > 1 - len(p[0]) * _FLOOR, 1, p.clip(_FLOOR)))
    derived = [
        np.rint(quantity.values / (100 * quantity.resolution))
        if quantity.resolution
        else quantity.values
        for quantity in target.derived(p[None])
    ]
    return np.vstack([p.T, *derived])


def place_truth(
    target: Target, truth: Floats, sampler: Sampler, rng: np.random.Generator
) -> Floats:
    """Among nearly independent draws: a chain is run until it is worth more than those ranked."""
    free = [variable for variable in target.variables if variable.free]
    sure = sampler.exact or sampler.approximation
    for length in (ranks.RANKED,) if sure and sampler.kind != "smc" else _LENGTHS:
        given = Chains.run(sampler, target, 1, length, rng).given
        if not set(free) <= set(given.variables) or given.p[..., 0].size < ranks.RANKED:
            raise InputError(f"{sampler.name} must give {length} draws of every free variable")
        p = given.p[..., variables.columns(given.variables, free)]
        OutsideSupport.check(~np.isfinite(p).all(axis=-1), "are NaN or infinite")
        target.check_support(p, 0.0)
        p = p.reshape(-1, p.shape[-1])
        values = quantities(target, np.vstack([truth, p]))
        if sure:
            return ranks.place(values, rng)
        # Draws at a vertex, or of whole numbers only, are equal by nature.
        inner = p[(np.abs(p - np.rint(p)) > _FLOOR).any(axis=1)]
        frozen = len(inner) == len(p) and not np.ptp(p, axis=0).any()
        OutsideSupport.check(np.full(len(p), frozen), "are the same: they are frozen")
        sizes = [effective_size(series[None, 1:]) for series in values]
        distinct = len(p) * (distinct_size(inner) / len(inner) if len(inner) else 1)
        if np.fmin.reduce(sizes, initial=distinct) > _WORTH:
            return ranks.place(values, rng)
    raise SamplerError(f"a chain of {length:,} draws was worth fewer than {_WORTH:.0f}")
