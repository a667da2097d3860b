"""A live learner, for use inside another system."""

import json
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias, overload

import numpy as np

from pmbayes.base import limits
from pmbayes.base.errors import InputError, describe, prefixed, unknown
from pmbayes.base.inputs import PathLike, reading
from pmbayes.checking.sampler import SamplerFunction
from pmbayes.io import files
from pmbayes.monitoring.bandit.belief import Belief
from pmbayes.monitoring.bandit.policies import ON_DRAWS
from pmbayes.monitoring.bandit.policies.base import Policy
from pmbayes.monitoring.bandit.policies.thompson import Thompson
from pmbayes.monitoring.games import Game
from pmbayes.monitoring.games.catalogue import with_price
from pmbayes.monitoring.logs.log import LogSource, read_counts, whole_count
from pmbayes.monitoring.posteriors import Posterior, Prior
from pmbayes.monitoring.samplers import registry

Observations: TypeAlias = "Iterable[Sequence[object]] | Mapping[Sequence[object], int] | LogSource"
_POLICIES = ("thompson", "horizon-ucb", "ids", "mario")
# The arguments that each format version holds. A file takes the first version that suffices.
_STORED = {1: (), 2: ("policy", "memory"), 3: ("policy", "memory", "horizon")}


class Agent:
    """Chooses actions from its posterior, and learns from feedback in any order.

    Its whole state is the counts, the generator and how often it has chosen, so one that is saved
    and loaded plays on exactly as it would have. Threads that share it need a lock.

    Parameters
    ----------
    game : Game, or a Posterior to start from
    prior : str, optional
    sampler : the name of a built-in sampler, or a function `(posterior, draws, rng)`
    policy : "thompson" (the default), "horizon-ucb", "ids" or "mario"
    horizon : int, optional
        How many actions it will choose. It needs "horizon-ucb", and makes that the default policy.
        Past the horizon, it plans for as many actions again as it has chosen.
    memory : int, optional
        About how many of its last observations count. Each one shrinks all before it by 1/memory.
    seed : int, optional

    Attributes
    ----------
    posterior : Posterior
        What it has learnt so far; `validate` and `sample` take it.
    """

    def __init__(
        self,
        game: Game | Posterior,
        prior: str | None = None,
        *,
        sampler: str | SamplerFunction = "exact",
        policy: str | None = None,
        horizon: int | None = None,
        memory: int | None = None,
        seed: int | None = None,
    ) -> None:
        start = game if isinstance(game, Posterior) else Posterior(game)
        # Never `file.py:function`, nor for the prior: opening a saved agent must run no code.
        belief = Prior.parse(start.prior if prior is None else prior, len(start.game.outcomes))
        if not callable(sampler) and (not isinstance(sampler, str) or ".py" in sampler):
            raise InputError("an agent's sampler must be a function, or a built-in one's name")
        if policy is None:
            policy = "thompson" if horizon is None else "horizon-ucb"
        self._kind = str(policy).strip().lower()
        if self._kind not in _POLICIES:
            raise unknown("policy for an agent:", str(policy), _POLICIES)
        self._horizon = self._chosen = 0
        if self._kind == "horizon-ucb":
            if horizon is None:
                raise InputError("horizon-ucb needs horizon=N, the number of actions to choose")
            self._horizon = limits.whole("horizon", horizon, 1, limits.HORIZON)
        elif horizon is not None:
            raise InputError(f"{self._kind} takes no horizon; horizon-ucb does")
        self._memory = None if memory is None else limits.whole("memory", memory, 2, limits.COUNT)
        self._sampler = registry.for_game(sampler, start.game)
        self._rng = np.random.default_rng(limits.seed(seed))
        self._policy: tuple[Game, Policy] | None = None
        self.posterior = Posterior(start.game, None, belief)
        self._fractions = np.zeros(start.counts.shape)  # what rounding to whole counts left over
        self._learn(start.counts)
        self._policy_for(start.game)

    @overload
    def choose(self) -> str: ...
    @overload
    def choose(self, size: int) -> list[str]: ...
    def choose(self, size: int | None = None) -> str | list[str]:
        """The name of the action to play, or `size` of them, each chosen as if it were the next.

        Thompson sampling spreads a batch over the plausible actions. `ids` and `horizon-ucb` expect
        feedback soon, and may give a whole batch to one action.
        """
        game = self.posterior.game
        count = 1 if size is None else limits.draws(size, len(game.outcomes), name="size")
        chosen = self._chosen + count
        left = self._horizon - chosen if chosen <= self._horizon else chosen
        left = min(left, self._memory or left)  # what it learns is of no use once forgotten
        policy = self._policy_for(game).on(Belief(self.posterior, self._sampler), left + 1)
        state = self._rng.bit_generator.state
        try:
            names = [game.actions[action] for action in policy.choose(self._rng, count)]
        except BaseException:
            self._rng.bit_generator.state = state
            raise
        self._chosen = chosen
        return names[0] if size is None else names

    def observe(self, action: object, feedback: object, count: int = 1) -> None:
        """Learn that `action` showed `feedback`, `count` times. Both are given by name."""
        self.observe_many([(action, feedback, count)])

    def observe_many(self, log: Observations, *, columns: Mapping[str, str] | None = None) -> None:
        """Learn from (action, feedback[, count]) rows, a DataFrame or a log file: all or none.

        A mapping from (action, feedback) to counts, such as a `Counter`, serves too. Under a
        `memory`, the rows of one call count as equally old.
        """
        game = self.posterior.game
        if isinstance(log, str | os.PathLike) or hasattr(log, "itertuples"):
            added, notes = read_counts(game, log, columns)
            for note in notes:
                warnings.warn(note, stacklevel=2)
        else:
            if isinstance(log, Mapping):
                log = [(*np.ravel(np.array(pair, dtype=object)), n) for pair, n in log.items()]
            added = np.zeros_like(self.posterior.counts)
            for line, row in enumerate(log, 1):
                with prefixed(f"observation {line}"):
                    if np.shape(np.asarray(row, dtype=object)) not in ((2,), (3,)):
                        raise InputError("expected (action, feedback) or (action, feedback, count)")
                    count = whole_count(row[2]) if len(row) == 3 else 1
                    added[game.locate(row[0], row[1])] += count
        self._learn(added)

    def add_price(self, price: float) -> None:
        """Make `price` a candidate too, in a pricing game. All that was learnt is kept.

        A Dirichlet's α is halved between the two parts of the gap, so what it says of the old
        prices stays exactly as it was.
        """
        game, index = with_price(self.posterior.game, price)
        prior = self.posterior.prior
        if prior.family == "dirichlet":
            alpha = np.insert(prior.alpha, index, prior.alpha[index])
            alpha[index : index + 2] = max(alpha[index] / 2, 1e-4)
            prior = Prior(prior.family, 0.0, alpha)
        prior = Prior.parse(prior, len(game.outcomes))
        self.posterior = Posterior(game, np.insert(self.posterior.counts, index, 0, axis=0), prior)
        self._fractions = np.insert(self._fractions, index, 0, axis=0)

    def save(self, path: PathLike) -> None:
        """Write the agent as JSON. The file is replaced whole or not at all."""
        state, game = self._rng.bit_generator.state, self.posterior.game
        content: dict[str, Any] = {
            "kind": "agent",
            "game": game.to_dict(),
            "prior": str(Prior.parse(self.posterior.prior, len(game.outcomes))),
            "sampler": self._sampler.name,
            "counts": self.posterior.counts,
            # As text, since most JSON readers would round a 128-bit integer.
            "generator": {**state, "state": {key: str(n) for key, n in state["state"].items()}},
        }
        users_sampler = self._sampler.kind == "user"
        if users_sampler or self._kind != "thompson" or self._memory or game.past:
            more = {"policy": self._kind, "memory": self._memory, "fractions": self._fractions}
            content |= {"format_version": 2, "own_sampler": users_sampler, **more}
        if self._horizon:
            content |= {"format_version": 3, "horizon": self._horizon, "chosen": self._chosen}
        files.write({Path(path): files.to_json(content)})

    @classmethod
    def load(cls, path: PathLike, sampler: str | SamplerFunction | None = None) -> "Agent":
        """The agent that `save` wrote. A file holds no code, so pass your own `sampler` again."""
        with reading(path) as file:
            text = file.read_text(encoding="utf-8-sig")
        try:
            content = json.loads(text)
            version = content["format_version"]
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{path}: truncated, or not a saved agent ({describe(error)})"
            ) from None
        files.check_version(version, path, max(_STORED))
        if content.get("own_sampler") and sampler is None:
            raise InputError(
                f'{path}: this agent drew with your function "{content.get("sampler")}", which a '
                "file does not hold; pass it again, as in Agent.load(path, sampler=function)"
            )
        try:
            stored = _STORED[int(version)]
            agent = cls(
                Game.from_dict(content["game"]),
                str(content["prior"]),
                sampler=content["sampler"] if sampler is None else sampler,
                **{key: content[key] for key in stored},
            )
            agent.posterior.counts = list(content["counts"])
            if agent._horizon:
                agent._chosen = limits.whole("chosen", content["chosen"], 0, 2**62)
            if stored:
                agent._fractions[...] = np.reshape(content["fractions"], agent._fractions.shape)
                if not (np.abs(agent._fractions) <= 0.5).all():
                    raise ValueError('its "fractions" must lie between -0.5 and 0.5')
            saved = content["generator"]
            numbers = {key: int(n) for key, n in saved["state"].items()}
            agent._rng.bit_generator.state = {**saved, "state": numbers}
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
            raise InputError(
                f"{path}: not a whole saved agent of format version {version} ({describe(error)})"
            ) from None
        return agent

    def _policy_for(self, game: Game) -> Policy:
        if self._policy is None or self._policy[0] is not game:
            build = ON_DRAWS.get(self._kind, lambda _: Thompson())
            self._policy = game, build(game.playable)
        return self._policy[1]

    def _learn(self, added: np.ndarray) -> None:
        belief, shows = Belief(self.posterior), self.posterior.game.shows
        fractions = np.zeros(shows.shape)
        if self._fractions.shape == shows.shape:  # or the posterior was replaced
            belief.observe(self._fractions[shows])
        belief.observe(added[shows], self._memory)
        posterior = belief.posterior()
        assert isinstance(posterior, Posterior)
        fractions[shows] = belief.evidence().pair_counts - posterior.pair_counts
        self.posterior, self._fractions = posterior, fractions
