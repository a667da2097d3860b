"""The simulations of a calibration: a truth from the prior, data from the truth, and its rank."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Any, Protocol, cast

import numpy as np

from pmbayes.backends.pymc.target import ModelTarget
from pmbayes.backends.stan.program import checked_data
from pmbayes.backends.stan.target import StanTarget
from pmbayes.base import variables
from pmbayes.base.arrays import Floats
from pmbayes.base.errors import InputError, SamplerError, listing, located
from pmbayes.base.loading import name_of, user_function
from pmbayes.checking.sampler import Sampler
from pmbayes.checking.sampling import Chains
from pmbayes.checking.target import OutsideSupport, Target
from pmbayes.monitoring.bandit import policies
from pmbayes.monitoring.bandit.trial import Trial
from pmbayes.monitoring.posteriors import Posterior
from pmbayes.monitoring.samplers import exact
from pmbayes.monitoring.targets import GameTarget
from pmbayes.stats import ranks
from pmbayes.stats.ess import distinct_size, effective_size
from pmbayes.workflows.resolve import as_target

EVEN, UNEVEN, ADAPTIVE, PLAYED = "even design", "uneven design", "adaptive play", "draws played"
_LENGTHS = tuple(k * ranks.RANKED for k in (4, 16, 64, 256))
_WORTH = 1.5 * ranks.RANKED  # the ESS at which the draws that are ranked are nearly independent
_TOO_SLOW_TO_PLAY = ("pymc", "stan", "nuts", "advi")  # their adaptive data come from exact's play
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


class StanDesigns(Designs):
    """The user's `simulator(data, rng)`, which returns parameters and the data that it changes."""

    target: StanTarget

    def __init__(self, program: Any, data: Any, simulator: Any, rng: np.random.Generator) -> None:
        self._simulator = simulator if callable(simulator) else user_function(simulator)
        self._name, self._fixed = name_of(simulator), checked_data(data)[0] or {}
        if not isinstance(self._fixed, dict):
            raise InputError(f"{data}: a simulator needs the data as JSON")
        parameters, simulated = self._simulated(rng)
        self.target = cast(StanTarget, as_target(program, simulated))
        self._truth(parameters)

    def simulate(
        self, index: int, spec: Any, sampler: Sampler, seed: np.random.SeedSequence
    ) -> Places:
        world, rng = np.random.default_rng(seed.spawn(1)[0]), np.random.default_rng(seed)
        parameters, data = self._simulated(world)
        self.target.observe(data)
        truth = self._truth(parameters)
        try:
            yield "simulated data", place_truth(self.target, truth, sampler, rng)
        except OutsideSupport:
            if np.isfinite(self.target.density_anywhere(truth[None])).all():
                raise
            values = listing(
                map("{} = {:.3g}".format, variables.names(self.target.variables), truth)
            )
            raise OutsideSupport(
                f"{self._name} drew values outside the program's support: {values}."
            ) from None

    def _simulated(self, rng: np.random.Generator) -> tuple[Mapping[str, Any], dict[str, Any]]:
        try:
            drawn = self._simulator(deepcopy(self._fixed), rng)
        except (Exception, SystemExit) as error:
            raise InputError(f"the simulator {self._name} raised {located(error)}") from error
        match drawn:
            case Mapping() as parameters, Mapping() as data:
                return parameters, {**self._fixed, **data}
        raise InputError(f"the simulator {self._name} must return two dicts: parameters and data")

    def _truth(self, parameters: Mapping[str, Any]) -> Floats:
        free = variables.free(self.target.variables)
        for variable in free:
            value = np.asarray(parameters.get(variable.name))
            if value.shape != variable.shape or value.dtype.kind not in "iuf":
                what = f"an array of shape {variable.shape}" if variable.shape else "a number"
                raise InputError(f"the simulator {self._name} must give {variable.name} as {what}")
        return np.concatenate([parameters[x.name] for x in free], axis=None).astype(float)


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
    free = variables.free(target.variables)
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
    raise SamplerError(f"a chain of {length:,} draws had an ESS under {_WORTH:.0f}")
