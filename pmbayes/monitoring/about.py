"""What a result on a game is about."""

from dataclasses import dataclass, replace

from pmbayes.base.records import Merged
from pmbayes.monitoring.games import AnyGame
from pmbayes.monitoring.logs.intervals import LogRecord
from pmbayes.monitoring.posteriors import AnyPosterior, Posterior
from pmbayes.results import About


@dataclass(frozen=True)
class AboutGame(About):
    """A game, with what was `read` from its price log if it has one."""

    read: Merged[LogRecord | None] = None

    @classmethod
    def of(
        cls, game: AnyGame, prior: object = None, observations: int | None = None
    ) -> "AboutGame":
        """The heading for a game, with its prior and the size of its log if it has them."""
        named = None if prior is None else str(prior)
        return cls(game.name, game.source, game.actions, game.outcomes, named, observations)

    @classmethod
    def after(cls, posterior: AnyPosterior) -> "AboutGame":
        """A posterior's game, prior and log."""
        about = cls.of(posterior.game, posterior.prior, posterior.observations)
        return replace(about, read=posterior.read) if isinstance(posterior, Posterior) else about

    def _data(self) -> list[str]:
        if self.read is None:
            return super()._data()
        return [self.read.summary, *(use.phrase for use in self.read.adjusted or ())]
