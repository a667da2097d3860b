"""From a policy's name, function or class to something that can play trials."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from pmbayes import limits
from pmbayes.bandit import baselines
from pmbayes.bandit.exact_player import ExactPlayer
from pmbayes.bandit.mcmc_player import McmcPlayer
from pmbayes.bandit.python_players import PolicyPlayer, SamplerPlayer
from pmbayes.bandit.trial import Player, Trial
from pmbayes.bandit.tspm_player import TspmPlayer
from pmbayes.errors import InputError, SamplerError
from pmbayes.games import AnyGame, Game
from pmbayes.loading import names_a_file, user_function
from pmbayes.posterior import Prior
from pmbayes.samplers import registry, tspm

BASELINES = ("random", "bpm-ts", "feedexp3")

PolicySpec = str | Callable[..., Any]


@dataclass(frozen=True)
class Strategy:
    """A policy that is ready to play."""

    name: str
    start: Callable[[Trial], Player]
    warmup: int  # plays of each action
    compiled: bool = True  # and so worth running on several threads
    thompson: bool = True

    def begin(self, trial: Trial) -> Callable[[int], None]:
        """A function that works toward a round for a moment, warm-up first."""
        player, forced = self.start(trial), self.warmup * len(trial.game.actions)

        def advance(until: int) -> None:
            try:
                if trial.round < forced:
                    player.warm_up(min(until, forced))
                else:
                    player.advance(until)
            except SamplerError as error:
                raise type(error)(
                    f"policy {self.name}, round {trial.round + 1:,}: {error}"
                ) from error

        return advance


def resolve(
    spec: PolicySpec, game: AnyGame, prior: Prior, warmup: int | None, budget: int | None = None
) -> Strategy:
    """The strategy for `spec`. The warm-up is the paper's for its samplers, unless one is given."""
    forced = 0 if warmup is None else limits.whole("warmup", warmup, 0, limits.HORIZON)
    ready = partial(Strategy, registry.name_of(spec), warmup=forced)
    own = user_function(spec) if isinstance(spec, str) and names_a_file(spec) else spec
    if isinstance(own, type):
        if not (hasattr(own, "choose") and hasattr(own, "observe")):
            raise InputError(f"a policy class needs methods choose and observe: {own.__name__}")
        return ready(partial(PolicyPlayer, build=own), compiled=False, thompson=False)
    if hasattr(own, "choose"):
        raise InputError("pass a policy's class, not an instance: each trial makes its own")
    if isinstance(own, str) and own.strip().lower().split(":")[0] in BASELINES:
        return ready(_baseline(own, game), thompson=own.strip().lower().startswith("bpm-ts"))

    sampler = registry.resolve(spec, game, budget, also=BASELINES)
    if sampler.threshold is not None:
        assert isinstance(game, Game)
        tspm.check_prior(sampler.name, prior)
        start = partial(TspmPlayer, threshold=sampler.threshold, budget=budget)
        return ready(start, warmup=10 * len(game.symbols) if warmup is None else forced)
    compiled: dict[str, Callable[[Trial], Player]] = {
        "exact": partial(ExactPlayer, budget=budget),
        "mcmc": McmcPlayer,
        "normal": baselines.linear_thompson,
    }
    if sampler.kind in compiled:
        return ready(compiled[sampler.kind])
    return ready(partial(SamplerPlayer, sampler=sampler), compiled=False)


def _baseline(spec: str, game: AnyGame) -> Callable[[Trial], Player]:
    name, *fields = spec.strip().lower().split(":")
    try:
        values = [float(field) for field in fields]
    except ValueError:
        values = [math.nan]
    if name == "random" and not values:
        return baselines.RandomPlayer
    if not isinstance(game, Game):
        raise InputError(f"{spec} plays finite games only")
    if all(0 < value < math.inf for value in values):
        if name == "bpm-ts" and len(values) <= 1:
            return partial(baselines.bpm_ts, variance=values[0] if values else 1.0)
        if name == "feedexp3" and (not values or (len(values) == 2 and values[1] <= 1)):
            pareto, links = baselines.feedexp3_links(game)
            return partial(baselines.FeedExp3Player, pareto=pareto, links=links, tuning=values)
    raise InputError(
        f'policy "{spec}": write random, bpm-ts[:VARIANCE] or feedexp3[:ETA:GAMMA], '
        "with positive numbers and GAMMA up to 1"
    )
