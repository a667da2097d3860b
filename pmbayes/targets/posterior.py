"""The posterior of a finite game: a prior and counts."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import xlogy

from pmbayes import limits
from pmbayes.arrays import Floats, Ints, frozen
from pmbayes.errors import InputError, prefixed
from pmbayes.games import Game
from pmbayes.games.decision import numbers
from pmbayes.names import digest
from pmbayes.pricing.logs.intervals import Answers, Read, pricing_prior
from pmbayes.pricing.logs.log import read_counts
from pmbayes.pricing.logs.offers import read_offers
from pmbayes.targets.priors import Prior, prior_for

SUM_TOLERANCE = 1e-5 + 1e-12  # draws from files are rounded, and their sums are again
_SWAMPED = 0.1  # the prior's weight, as a share of the observations, past which we warn


class Posterior:
    """prior(p) · ∏ (signal row · p) ^ count, over the simplex.

    Parameters
    ----------
    game : Game
    counts : (N, A) whole numbers, optional
        How often each action showed each of `game.symbols`. Without them this is the prior.
        A DataFrame is read by its labels: actions down, symbols across.
    prior : str or function, optional
        `gaussian:λ` (by default the paper's, λ = 0.001), `dirichlet:α`, or a function of the game
        that returns a `pm.Model` with a variable `p`. That may be named as `file.py:function`.

    Attributes
    ----------
    read : after `from_offers`, the `layout` that it found, and the `people` and `total_sales`
    segments : after `from_offers` with `by`, each segment's own posterior; in the same game,
        unless their currencies differ
    """

    def __init__(self, game: Game, counts: ArrayLike | None = None, prior: Any = None) -> None:
        if not isinstance(game, Game):
            raise InputError(f"a Posterior needs a Game, not a {type(game).__name__}")
        self.game = game
        self.prior, self.counts = prior, counts

    @property
    def prior(self) -> Prior:
        """The prior. Assign to it as to the argument."""
        return self._prior

    @prior.setter
    def prior(self, spec: Any) -> None:
        self._prior = prior_for(self.game, spec)

    @property
    def counts(self) -> Ints:
        """The counts, read-only. Assign to them as to the argument."""
        return self._counts

    @counts.setter
    def counts(self, counts: ArrayLike | None) -> None:
        self._counts = frozen(_checked(self.game, counts))
        self._about_log: list[str] = []
        self.read: Read | None = None
        self.segments: dict[str, Posterior] = {}

    @classmethod
    def from_log(
        cls,
        game: Game,
        log: Any,
        prior: Any = None,
        *,
        columns: Mapping[str, str] | None = None,
        sheet: str | None = None,
        encoding: str | None = None,
    ) -> "Posterior":
        """The posterior after `log`: a CSV or .xlsx path, or a DataFrame.

        `columns` maps "action", "feedback" or "count" to the log's own header for it.
        """
        counts, notes = read_counts(cls(game).game, log, columns, sheet, encoding)
        posterior = cls(game, counts, prior)
        posterior._about_log = notes
        return posterior

    @classmethod
    def from_offers(
        cls,
        log: Any,
        prior: Any = None,
        *,
        unit_cost: float = 0.0,
        columns: Mapping[str, str] | None = None,
        sheet: str | None = None,
        encoding: str | None = None,
        skip_unanswered: bool = False,
        bins: int | None = None,
        by: str | None = None,
        within: str | None = None,
    ) -> "Posterior":
        """The posterior of the pricing game on the prices in a log, in any of its layouts.

        Parameters
        ----------
        columns : mapping, optional
            From a role to the log's own header for it. The roles are price, bought, count, id, yes,
            no, visitors, conversions, bid1, answer1, bid2, answer2, bidh, bidl, answers, lower,
            upper and wtp.
        skip_unanswered : bool
            Whether to pass over blank and "don't know" answers, and count them.
        bins : int, optional
            The most prices to keep. Others are grouped with their neighbours.
        by : str, optional
            The header of a column that divides people into `segments`.
        within : str, optional
            The header of a column, such as a date. Prices are compared inside each of its values,
            and averaged by traffic. `counts` are then reweighted ones.
        """
        bins = None if bins is None else limits.whole("bins", bins, 1, limits.ACTIONS)
        named = {"by": by, "within": within}
        columns = {**(columns or {}), **{k: name for k, name in named.items() if name is not None}}
        answers = read_offers(
            log, columns, sheet, encoding, skip=skip_unanswered, binned=bool(bins)
        )
        if not answers.currencies_differ:
            return cls._from_answers(answers, prior, unit_cost, bins)
        if unit_cost:
            raise InputError("one --unit-cost cannot apply to several currencies; split the log")
        logs, segments = answers.segments(), {}
        for name, own in logs.items():
            with prefixed(f'segment "{name}"'):
                segments[name] = cls._from_answers(own, prior, 0.0, bins)
        largest = max(logs, key=lambda name: logs[name].counts.total())
        posterior = copy(segments[largest])
        assert posterior.read is not None
        posterior.read = replace(posterior.read, only_segment=largest)
        posterior._about_log, posterior.segments = answers.notes + logs[largest].notes, segments
        return posterior

    @classmethod
    def _from_answers(
        cls, answers: Answers, prior: Any, unit_cost: float, bins: int | None
    ) -> "Posterior":
        answers.bin(bins or limits.ACTIONS)
        game = answers.game(unit_cost)
        parts = {name: segment.table(game) for name, segment in answers.segments().items()}
        counts, read = answers.table(game)
        if prior is None:  # the smallest segment needs a light prior most
            least = min((table for table, _ in parts.values()), key=np.sum, default=counts)
            prior = pricing_prior(game, least)
        posterior = cls(game, counts, prior)
        posterior._about_log, posterior.read = answers.notes, read
        for name, (counts, read) in parts.items():
            posterior.segments[name] = cls(game, counts, posterior.prior)
            posterior.segments[name].read = read
        return posterior

    def __repr__(self) -> str:
        return (
            f"<Posterior of {self.game.name!r}: {self.observations:,} observations, {self.prior}>"
        )

    @property
    def observations(self) -> int:
        """The number of rounds seen."""
        return int(self.counts.sum())

    @property
    def pair_counts(self) -> Floats:
        """The counts of `game.pairs`, so one for each row of `game.signal`."""
        return self.counts[self.game.shows].astype(float)

    @property
    def warnings(self) -> list[str]:
        """What a reader of any result should know about this posterior."""
        informative = self._informative()[1].sum()
        if informative == 0:
            return [*self._about_log, "The log holds nothing informative, so this is the prior."]
        if self.prior.weight > _SWAMPED * informative:
            return [
                *self._about_log,
                f"The prior {self.prior} weighs as much as {self.prior.weight:,.0f} observations, "
                f"against {informative:,.0f} informative ones in the log, so it shapes the answer.",
            ]
        return list(self._about_log)

    @property
    def fingerprint(self) -> str:
        """A digest of all that the density depends on, and of the outcomes' names."""
        seen = self.pair_counts > 0
        rows = sorted(zip(self.game.signal[seen].tolist(), self.pair_counts[seen], strict=True))
        return digest([self.game.outcomes, self.prior.fingerprint, rows])

    def log_likelihood(self, p: ArrayLike) -> Floats:
        """Σ count · log(signal row · p), along the last axis of `p`."""
        rows, counts = self._informative()
        return xlogy(counts, np.asarray(p, dtype=float) @ rows.T).sum(-1)

    def log_density(self, p: ArrayLike) -> Floats:
        """The unnormalised log posterior along the last axis of `p`; −inf off the simplex."""
        points = np.asarray(p, dtype=float)
        inside = (points >= 0).all(axis=-1) & (np.abs(points.sum(axis=-1) - 1) <= SUM_TOLERANCE)
        with np.errstate(invalid="ignore"):
            value = self.prior.log_density(points) + self.log_likelihood(points)
        return np.where(inside, value, -np.inf)[()]

    def gradient(self, p: ArrayLike) -> Floats:
        """The gradient of `log_density` in R^M. Only its part along the simplex has meaning."""
        points, (rows, counts) = np.asarray(p, dtype=float), self._informative()
        return self.prior.gradient(points) + (counts / (points @ rows.T)) @ rows

    def _informative(self) -> tuple[Floats, Floats]:
        """The rows of `game.signal` that were seen and rule out some outcome, and their counts."""
        counts = self.pair_counts
        seen = (counts > 0) & ~self.game.signal.all(axis=1)
        return self.game.signal[seen], counts[seen]


def on_simplex(p: Floats) -> bool:
    """Whether every draw along the last axis is a probability vector, up to rounding."""
    return bool((np.abs(p.sum(axis=-1) - 1) <= SUM_TOLERANCE).all() and (p >= -1e-12).all())


def _by_label(game: Game, frame: Any, values: Floats) -> Floats:
    table = np.zeros(game.shows.shape)
    for i, y in np.argwhere(values):
        with prefixed("counts is read by its labels"):
            table[game.locate(frame.index[i], frame.columns[y])] += values[i, y]
    return table


def _checked(game: Game, counts: ArrayLike | None) -> Ints:
    if counts is None:
        return np.zeros(game.shows.shape, dtype=np.int64)
    table = numbers("counts", counts)
    if hasattr(counts, "itertuples"):
        table = _by_label(game, counts, table)
    if table.shape != game.shows.shape:
        raise InputError(
            f"counts has shape {table.shape}; it needs {game.shows.shape}: "
            "a row for each action, and a column for each of game.symbols"
        )
    for wrong, problem in (
        ((table < 0) | (table != np.floor(table)), "not a whole number of 0 or more"),
        (table > limits.COUNT, f"over the limit of {limits.COUNT:,}"),
        ((table > 0) & ~game.shows, "but that action cannot show that symbol"),
    ):
        if wrong.any():
            i, y = np.argwhere(wrong)[0]
            raise InputError(
                f'counts, row {i + 1}: action "{game.actions[i]}" with "{game.symbols[y]}" '
                f"has {table[i, y]:g}, {problem}"
            )
    return table.astype(np.int64)
