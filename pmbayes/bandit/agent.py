"""A live Thompson-sampling learner, for use inside another system."""

import json
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, overload

import numpy as np

from pmbayes import limits
from pmbayes.bandit.trial import best_action
from pmbayes.errors import InputError, describe
from pmbayes.games import Game
from pmbayes.io import files
from pmbayes.samplers import registry
from pmbayes.targets import Posterior, Prior
from pmbayes.targets.logs import read_counts, whole_count


class Agent:
    """Chooses actions by Thompson sampling, and learns from feedback in any order.

    Its whole state is the counts and the generator, so an agent that is saved and loaded plays
    on exactly as it would have. It is not safe to share between threads without a lock.

    Parameters
    ----------
    game : Game
    prior : str, optional
    sampler : str
        The name of a built-in sampler.
    seed : int, optional

    Attributes
    ----------
    posterior : Posterior
        What it has learnt so far; `validate` and `sample` take it.
    """

    def __init__(
        self,
        game: Game,
        prior: str | None = None,
        *,
        sampler: str = "exact",
        seed: int | None = None,
    ) -> None:
        self.posterior = Posterior(game)
        self.posterior.prior = Prior.parse(prior, len(game.outcomes))
        # Never `file.py:function`, nor for the prior: opening a saved agent must run no code.
        if not isinstance(sampler, str) or ".py" in sampler:
            raise InputError("an agent's sampler must be the name of a built-in one")
        self._sampler = registry.for_game(sampler, game)
        self._rng = np.random.default_rng(limits.seed(seed))

    @overload
    def choose(self) -> str: ...
    @overload
    def choose(self, size: int) -> list[str]: ...
    def choose(self, size: int | None = None) -> str | list[str]:
        """The name of the action to play, or `size` of them, each from a draw of its own."""
        game = self.posterior.game
        count = 1 if size is None else limits.draws(size, len(game.outcomes), name="size")
        state = self._rng.bit_generator.state
        try:
            draws = self._sampler.run(self.posterior, count, self._rng).p
        except BaseException:
            self._rng.bit_generator.state = state
            raise
        names = [game.actions[best_action(game.loss, game.tie, p, self._rng)] for p in draws]
        return names[0] if size is None else names

    def observe(self, action: object, feedback: object, count: int = 1) -> None:
        """Learn that `action` showed `feedback`, `count` times. Both are given by name."""
        self.observe_many([(action, feedback, count)])

    def observe_many(
        self, log: Iterable[Sequence[object]] | Any, *, columns: Mapping[str, str] | None = None
    ) -> None:
        """Learn from (action, feedback[, count]) rows, a DataFrame or a log file: all or none.

        A mapping from (action, feedback) to counts, such as a `Counter`, serves too.
        """
        game = self.posterior.game
        if isinstance(log, str | Path) or hasattr(log, "itertuples"):
            added, notes = read_counts(game, log, columns)
            for note in notes:
                warnings.warn(note, stacklevel=2)
        else:
            if isinstance(log, Mapping):
                log = [(*np.ravel(np.array(pair, dtype=object)), n) for pair, n in log.items()]
            added = np.zeros_like(self.posterior.counts)
            for place, row in enumerate(log, 1):
                try:
                    if np.shape(np.asarray(row, dtype=object)) not in ((2,), (3,)):
                        raise InputError("expected (action, feedback) or (action, feedback, count)")
                    added[game.locate(row[0], row[1])] += whole_count((*row, 1)[2])
                except InputError as error:
                    raise InputError(f"observation {place}: {error}") from None
        self.posterior = Posterior(game, self.posterior.counts + added, self.posterior.prior)

    def save(self, path: files.PathLike) -> None:
        """Write the agent as JSON. The file is replaced whole or not at all."""
        state = self._rng.bit_generator.state
        content = {
            "kind": "agent",
            "game": self.posterior.game.to_dict(),
            "prior": str(Prior.parse(self.posterior.prior, len(self.posterior.game.outcomes))),
            "sampler": self._sampler.name,
            "counts": self.posterior.counts,
            # As text, since most JSON readers would round a 128-bit integer.
            "generator": {**state, "state": {key: str(n) for key, n in state["state"].items()}},
        }
        files.write({Path(path): files.to_json(content)})

    @classmethod
    def load(cls, path: files.PathLike) -> "Agent":
        """The agent that `save` wrote."""
        with files.reading(path) as file:
            text = file.read_text(encoding="utf-8-sig")
        try:
            content = json.loads(text)
            version = content["format_version"]
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{path}: truncated, or not a saved agent ({describe(error)})"
            ) from None
        files.check_version(version, path)
        try:
            game = Game.from_dict(content["game"])
            agent = cls(game, str(content["prior"]), sampler=content["sampler"])
            agent.posterior.counts = list(content["counts"])
            saved = content["generator"]
            numbers = {key: int(n) for key, n in saved["state"].items()}
            agent._rng.bit_generator.state = {**saved, "state": numbers}
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
            raise InputError(f"{path}: not a whole saved agent ({describe(error)})") from None
        return agent
