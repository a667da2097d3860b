"""From a policy's name, function or class to something that can play trials."""

import math
import threading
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
from pmbayes.loading import name_of, names_a_file, user_function
from pmbayes.samplers import registry, tspm
from pmbayes.targets import Prior

BASELINES = ("random", "bpm-ts", "feedexp3")

_ONE_DRAW = (
    "It is called afresh for one draw a round, or for one of 1,000 if it gives weights. For a "
    "chain or a particle method, that is not the long run that validate judges."
)

PolicySpec = str | Callable[..., Any]


@dataclass(frozen=True)
class Strategy:
    """A policy that is ready to play."""

    name: str
    start: Callable[[Trial], Player]
    warmup: int  # plays of each action
    compiled: bool = True  # and so worth running on several threads
    thompson: bool = True
    note: str = ""  # how its play may differ from the draws that `validate` judges


class Run:
    """A strategy at play in one trial, warm-up first."""

    def __init__(self, strategy: Strategy, trial: Trial) -> None:
        self._name, self._trial, self._player = strategy.name, trial, strategy.start(trial)
        self._forced = strategy.warmup * len(trial.game.actions)

    def to(self, until: int, stop: threading.Event | None = None) -> None:
        """Play up to round `until`. Setting `stop` interrupts a run that is on another thread."""
        trial = self._trial
        while trial.round < until:
            if stop is not None and stop.is_set():
                raise InterruptedError
            try:
                if trial.round < self._forced:
                    self._player.warm_up(min(until, self._forced))
                else:
                    self._player.advance(until)
            except SamplerError as error:
                where = f"policy {self._name}, round {trial.round + 1:,}"
                raise type(error)(f"{where}: {error}") from error


def resolve(
    spec: PolicySpec, game: AnyGame, prior: Prior, warmup: int | None, budget: int | None = None
) -> Strategy:
    """The strategy for `spec`. The warm-up is the paper's for its samplers, unless one is given."""
    forced = 0 if warmup is None else limits.whole("warmup", warmup, 0, limits.HORIZON)
    ready = partial(Strategy, name_of(spec), warmup=forced)
    own = user_function(spec) if isinstance(spec, str) and names_a_file(spec) else spec
    if isinstance(own, type):
        if not (hasattr(own, "choose") and hasattr(own, "observe")):
            raise InputError(f"a policy class needs methods choose and observe: {own.__name__}")
        return ready(partial(PolicyPlayer, build=own), compiled=False, thompson=False)
    if hasattr(own, "choose"):
        raise InputError("pass a policy's class, not an instance: each trial makes its own")
    if isinstance(own, str) and own.strip().lower().split(":")[0] in BASELINES:
        return ready(_baseline(own, game), thompson=own.strip().lower().startswith("bpm-ts"))

    sampler = registry.for_game(spec, game, budget, also=BASELINES)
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
    return ready(
        partial(SamplerPlayer, sampler=sampler),
        compiled=False,
        note=_ONE_DRAW * (sampler.kind == "user"),
    )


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
