"""What a learner knows: it takes in feedback, and gives posterior draws."""

import numpy as np

from pmbayes.base.arrays import Floats, frozen
from pmbayes.monitoring.games import AnyGame, Game
from pmbayes.monitoring.posteriors import AnyPosterior, LinearPosterior, Posterior, Prior
from pmbayes.monitoring.samplers.evidence import Evidence
from pmbayes.monitoring.samplers.registry import GameSampler


def start_of(subject: AnyGame | Posterior, prior: str | Prior | None) -> AnyPosterior:
    """The posterior before a run's first round, under a built-in prior."""
    if isinstance(subject, Posterior):
        parsed = Prior.parse(subject.prior if prior is None else prior, len(subject.game.outcomes))
        return Posterior(subject.game, subject.counts, parsed)
    if isinstance(subject, Game):
        return Posterior(subject, None, Prior.parse(prior, len(subject.outcomes)))
    return LinearPosterior(subject, (), prior)


class Belief:
    """A posterior that grows from `start`. A compiled loop adds to its arrays in place.

    Attributes
    ----------
    game : what can be played. It lacks any actions of the old data that can be played no more.
    plays : how often each action was played
    sums : array
        The summed feedback of each row of `game.signal`. In a finite game, that is its count.
    """

    def __init__(self, start: AnyPosterior, sampler: GameSampler | None = None) -> None:
        self.start, self.prior, self.sampler = start, start.prior, sampler
        self.game: AnyGame = start.game.playable
        if isinstance(start, Posterior):
            self.sums, self._past = np.split(start.pair_counts, [len(self.game.signal)])
            self.plays = np.bincount(self.game.pairs[:, 0], self.sums)
        else:
            self.sums, self.plays = start.sums.copy(), start.plays[self.game.pairs[:, 1] == 0]

    def observe(self, counts: Floats, memory: int | None = None) -> None:
        """Add a count for each row. Each multiplies the earlier ones by 1 − 1/`memory`."""
        if memory is not None and (total := counts.sum()):
            kept = (1 - 1 / memory) ** total
            self.sums *= kept
            self._past *= kept
            counts = counts * memory * (1 - kept) / total  # their order is not known
        self.sums += counts[: len(self.sums)]
        self._past += counts[len(self.sums) :]
        self.plays[:] = np.bincount(self.game.pairs[:, 0], self.sums)

    def evidence(self, sums: Floats | None = None) -> Evidence:
        """What the exact samplers work on, with other `sums` if they are given."""
        assert isinstance(self.start, Posterior)
        counts = np.append(self.sums if sums is None else sums, self._past)
        return Evidence(self.start.game, counts, self.prior)

    def posterior(self) -> AnyPosterior:
        """The present posterior. Counts that forgetting has left fractional are rounded."""
        start = self.start
        if isinstance(start, LinearPosterior):
            now = LinearPosterior(start.game, (), self.prior)
            now.plays = frozen(self.plays[start.game.pairs[:, 0]])
            now.sums = frozen(self.sums.copy())
            return now
        counts = np.zeros(start.counts.shape)
        counts[start.game.shows] = np.rint(np.append(self.sums, self._past))
        same = (counts == start.counts).all()  # then a sampler may reuse what it built
        return start if same else Posterior(start.game, counts, self.prior)

    def draws(self, count: int, rng: np.random.Generator) -> Floats:
        """(count, outcome) draws to act on."""
        assert self.sampler is not None
        return self.sampler.to_act_on(self.posterior(), count, rng)

    def natural_parameters(self, weights: Floats, precision: float) -> tuple[Floats, Floats]:
        """The precision B, and b = B·mean, as `board.absorb` would have summed them."""
        signal, plays = self.game.signal, self.plays[self.game.pairs[:, 0]]
        prior = precision * np.eye(signal.shape[1])
        return prior + (signal.T * weights * plays) @ signal, signal.T @ (weights * self.sums)
