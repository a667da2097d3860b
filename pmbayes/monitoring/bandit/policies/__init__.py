"""From a policy's name, function or class to a `Policy`."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from pmbayes.base import limits
from pmbayes.base.errors import InputError
from pmbayes.base.loading import name_of, names_a_file, user_function
from pmbayes.checking.sampler import SamplerSpec
from pmbayes.monitoring.bandit.policies import user
from pmbayes.monitoring.bandit.policies.base import Policy
from pmbayes.monitoring.bandit.policies.bpm_least import BpmLeast
from pmbayes.monitoring.bandit.policies.cbp import Cbp
from pmbayes.monitoring.bandit.policies.dmed import Dmed
from pmbayes.monitoring.bandit.policies.exact import ExactThompson
from pmbayes.monitoring.bandit.policies.feedexp3 import FeedExp3
from pmbayes.monitoring.bandit.policies.hindsight import Hindsight
from pmbayes.monitoring.bandit.policies.horizon import HorizonUcb
from pmbayes.monitoring.bandit.policies.ids import Ids
from pmbayes.monitoring.bandit.policies.mario import Mario
from pmbayes.monitoring.bandit.policies.mcmc import McmcThompson
from pmbayes.monitoring.bandit.policies.normal import NormalThompson, bpm_ts
from pmbayes.monitoring.bandit.policies.thompson import Thompson
from pmbayes.monitoring.bandit.policies.tspm import TspmThompson
from pmbayes.monitoring.bandit.policies.uniform import Uniform
from pmbayes.monitoring.games import AnyGame, Game
from pmbayes.monitoring.posteriors import AnyPosterior
from pmbayes.monitoring.samplers import registry, tspm
from pmbayes.monitoring.samplers.registry import GameSampler

# A name, a sampler for Thompson sampling, a user's class, or a pair such as ("ids", sampler).
PolicySpec = SamplerSpec | type[user.Policy] | tuple[str, SamplerSpec]
Policies = PolicySpec | Sequence[PolicySpec] | Mapping[str, PolicySpec]

# Policies on a sampler's draws, written NAME or NAME:SAMPLER.
ON_DRAWS: dict[str, Callable[[Game], Policy]] = {
    "horizon-ucb": HorizonUcb,
    "ids": Ids,
    "mario": Mario,
    "hindsight": Hindsight,
}
# The others, with the numbers that may follow their names.
BASELINES: dict[str, tuple[Callable[..., Policy], str]] = {
    "random": (lambda game: Uniform(), ""),
    "bpm-ts": (bpm_ts, ":VARIANCE"),
    "bpm-least": (BpmLeast, ":VARIANCE"),
    "feedexp3": (FeedExp3, ":ETA:GAMMA"),
    "cbp": (Cbp, ""),
    "randcbp": (partial(Cbp, random=True), ""),
    "pm-dmed": (Dmed, ""),
}
_ONE_DRAW = (
    "It is called afresh for one draw a round, or for one of 1,000 if it gives weights. For a "
    "chain or a particle method, that is not the long run that validate judges."
)


def split_spec(spec: Any) -> tuple[str, Any]:
    """The name in `ON_DRAWS` that `spec` starts with, or "", and the rest of it."""
    if isinstance(spec, tuple) and len(spec) == 2 and spec[0] in ON_DRAWS:
        return spec
    head, _, rest = spec.partition(":") if isinstance(spec, str) else ("", "", "")
    head = head.strip().lower()
    return (head, rest or "exact") if head in ON_DRAWS else ("", spec)


def join_spec(kind: str, rest: str) -> str:
    """The inverse of `split_spec`."""
    return f"{kind}:{rest}" if kind else rest


def resolve(
    spec: PolicySpec, start: AnyPosterior, warmup: int | None, budget: int | None = None
) -> Policy:
    """The policy for `spec`. The warm-up is the paper's for its samplers, unless one is given."""
    game = start.game.playable
    kind, rest = split_spec(spec)
    loaded = user_function(rest) if isinstance(rest, str) and names_a_file(rest) else rest
    if not kind and (isinstance(loaded, type) or hasattr(loaded, "choose")):
        policy = _user_policy(loaded)
    elif not kind and isinstance(loaded, str) and loaded.strip().lower().split(":")[0] in BASELINES:
        policy = _baseline(loaded, game)
    else:
        also = [] if kind else [*ON_DRAWS, *BASELINES]
        sampler = registry.for_game(rest, game, budget, also=also)
        policy = (
            ON_DRAWS[kind](_require_finite(kind, game))
            if kind
            else _thompson(sampler, start, budget)
        )
        policy.sampler = sampler
        policy.compiled &= sampler.kind not in ("user", "advi", "laplace")
        if sampler.threshold is not None:
            tspm.check_prior(sampler.name, start.prior)
            policy.warmup = 10 * len(_require_finite(sampler.name, game).symbols)
    policy.name = name_of(spec)
    if warmup is not None:
        policy.warmup = limits.whole("warmup", warmup, 0, limits.HORIZON)
    return policy


def _thompson(sampler: GameSampler, start: AnyPosterior, budget: int | None) -> Policy:
    game = start.game
    if not isinstance(game, Game) and sampler.kind == "normal":
        return NormalThompson(np.ones(len(game.signal)), 0.0, start.prior.precision)
    if sampler.threshold is not None and isinstance(game, Game) and not game.past:
        return TspmThompson(len(game.outcomes), sampler.threshold, budget)
    if sampler.kind in ("exact", "mcmc"):
        return ExactThompson(budget) if sampler.kind == "exact" else McmcThompson()
    policy = Thompson()
    policy.note = _ONE_DRAW if sampler.kind == "user" else ""
    return policy


def _user_policy(loaded: Any) -> Policy:
    if not isinstance(loaded, type):
        raise InputError("pass a policy's class, not an instance: each trial makes its own")
    if not (hasattr(loaded, "choose") and hasattr(loaded, "observe")):
        raise InputError(f"a policy class needs methods choose and observe: {loaded.__name__}")
    return user.UserPolicy(loaded)


def _baseline(spec: str, game: AnyGame) -> Policy:
    name, *fields = spec.strip().lower().split(":")
    build, form = BASELINES[name]
    try:
        values = [float(field) for field in fields]
    except ValueError:
        values = [math.nan]
    if len(values) not in (0, form.count(":")) or not all(0 < x < math.inf for x in values):
        ways = f" or {name}{form}, with positive numbers" if form else ""
        raise InputError(f'policy "{spec}": write {name}{ways}')
    return build(game if name == "random" else _require_finite(name, game), *values)


def _require_finite(name: str, game: AnyGame) -> Game:
    if not isinstance(game, Game):
        raise InputError(f"{name} plays finite games only")
    return game
