"""The posterior of a finite game: a prior and counts."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import xlogy

from pmbayes.base import limits
from pmbayes.base.arrays import Floats, Ints, frozen
from pmbayes.base.errors import InputError, SamplerError, prefixed
from pmbayes.base.names import digest
from pmbayes.monitoring.games import Game, numbers
from pmbayes.monitoring.logs.intervals import LogRecord, counts_in, pricing_prior
from pmbayes.monitoring.logs.layouts import ColumnNames
from pmbayes.monitoring.logs.log import LogSource, read_counts
from pmbayes.monitoring.logs.offers import read_offers
from pmbayes.monitoring.logs.reading import Reading
from pmbayes.monitoring.logs.resolve import Resolution, resolve
from pmbayes.monitoring.posteriors.priors import DEFAULT, Prior, PriorSpec, prior_for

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
    read : after `from_offers`, the `layout` that it found, the `people` and `total_sales`, the
        columns by which it was `adjusted`, and why it is `undecided` if it has no single answer
    segments : after `from_offers` with `by` or with several products, each one's own posterior;
        on the same prices, unless their products or currencies differ
    readings : where the ways to read a log disagree, each one's posterior under its flags
    """

    def __init__(
        self, game: Game, counts: ArrayLike | None = None, prior: PriorSpec = None
    ) -> None:
        if not isinstance(game, Game):
            raise InputError(f"a Posterior needs a Game, not a {type(game).__name__}")
        self.game = game
        self.prior, self.counts = prior, counts

    @property
    def prior(self) -> Prior:
        """The prior. Assign to it as to the argument."""
        return self._prior

    @prior.setter
    def prior(self, spec: PriorSpec) -> None:
        self._prior = prior_for(self.game, spec)
        self.prior_was_given = spec is not None

    @property
    def counts(self) -> Ints:
        """The counts, read-only. Assign to them as to the argument."""
        return self._counts

    @counts.setter
    def counts(self, counts: ArrayLike | None) -> None:
        self._counts = frozen(_checked(self.game, counts))
        self.notes: list[str] = []  # the `warnings` about the log, which hold under any model
        self.read: LogRecord | None = None
        self.segments: dict[str, Posterior] = {}
        self.readings: dict[str, Posterior] = {}

    @classmethod
    def from_log(
        cls,
        game: Game,
        log: LogSource,
        prior: PriorSpec = None,
        *,
        columns: ColumnNames | None = None,
        sheet: str | None = None,
        encoding: str | None = None,
    ) -> "Posterior":
        """The posterior after `log`: a CSV or .xlsx path, or a DataFrame.

        `columns` maps "action", "feedback" or "count" to the log's own header for it.
        """
        counts, notes = read_counts(cls(game).game, log, columns, sheet, encoding)
        posterior = cls(game, counts, prior)
        posterior.notes = notes
        return posterior

    @classmethod
    def from_offers(
        cls,
        log: LogSource,
        prior: PriorSpec = None,
        *,
        unit_cost: float = 0.0,
        columns: ColumnNames | None = None,
        sheet: str | None = None,
        encoding: str | None = None,
        skip_unanswered: bool = False,
        bins: int | None = None,
        by: str | None = None,
        within: str | Sequence[str] | None = None,
        pooled: bool = False,
    ) -> "Posterior":
        """The posterior of the pricing game on the prices in a log, in any of its layouts.

        A column that plainly holds counts, people, weights, costs, periods or products is used.
        If another would change the best price, `read.undecided` says so and `readings` has both.

        Parameters
        ----------
        columns : mapping, optional
            From a role to the log's own header for it. The roles are price, bought, count, id, yes,
            no, visitors, conversions, bid1, answer1, bid2, answer2, bidh, bidl, answers, lower,
            upper, wtp, weight, cost, once, and ignore, which may be a list.
        skip_unanswered : bool
            Whether to pass over blank and "don't know" answers, and count them.
        bins : int, optional
            The most prices to keep. Others are grouped with their neighbours.
        by : str, optional
            The header of a column that divides people into `segments`.
        within : str or list of str, optional
            The headers of columns, such as a region. Prices are compared inside each of their
            values, and averaged by traffic. `counts` are then reweighted ones.
        pooled : bool
            Whether to keep the plain reading: only the columns that are named, demand that falls,
            and the price with the highest posterior mean.
        """
        bins = None if bins is None else limits.whole("bins", bins, 1, limits.ACTIONS)
        named = {"by": by, "within": within}
        columns = {**(columns or {}), **{k: name for k, name in named.items() if name is not None}}
        unit_cost = float(numbers("the unit cost", unit_cost))
        offers = read_offers(log, columns, sheet, encoding, skip=skip_unanswered, binned=bool(bins))
        if unit_cost and offers.currencies_differ:
            raise InputError("one --unit-cost cannot apply to several currencies; split the log")
        resolution = resolve(offers, unit_cost, bins, pooled=pooled)
        posterior = cls._from_resolution(resolution, prior, offers.skipped, pooled)
        readings = [resolution.reading, *(part.reading for part in resolution.segments.values())]
        readings += resolution.alternatives.values()
        used = {use.column for reading in readings for use in reading.adjusted}
        if resolution.apart and not resolution.undecided:  # the currencies differ
            segments, parts = posterior.segments, resolution.segments
            largest = max(parts, key=lambda name: parts[name].reading.rows.people.sum())
            posterior = copy(segments[largest])
            assert posterior.read is not None
            posterior.read = replace(posterior.read, only_segment=largest, skipped=offers.skipped)
            posterior.segments = segments
        posterior.notes = offers.notes(used) + posterior.notes
        return posterior

    @classmethod
    def _from_resolution(
        cls,
        resolution: Resolution,
        prior: PriorSpec,
        skipped: int,
        pooled: bool,
        whole: Reading | None = None,
    ) -> "Posterior":
        """The posterior of a resolved log. A segment has the `whole` log's prices too."""
        reading, shared = resolution.reading, None if resolution.apart else resolution.reading
        game, given_prior = reading.game(whole), prior
        counts = counts_in(game, reading.counts)
        if prior is None:  # the smallest segment needs a light prior most
            parts = resolution.segments.values() if shared else ()
            tables = (counts_in(game, part.reading.counts) for part in parts)
            prior = pricing_prior(game, min(tables, key=np.sum, default=counts))
        # A prior for one product's prices does not fit those of all together.
        posterior = cls(game, counts, None if resolution.apart else prior)
        read = reading.read(skipped, pooled=pooled or resolution.apart, segment=whole is not None)
        posterior.read = replace(read, undecided=resolution.undecided, pooled=pooled)
        posterior.notes = [] if resolution.apart else list(reading.notes)
        for flags, alternative in resolution.alternatives.items():
            posterior.readings[flags] = cls._from_resolution(
                Resolution(alternative), given_prior, skipped, pooled, whole
            )
        for name, part in resolution.segments.items():
            with prefixed(f'segment "{name}"'):
                inherited = (prior or DEFAULT) if shared else given_prior
                posterior.segments[name] = cls._from_resolution(part, inherited, 0, pooled, shared)
        for each in (posterior, *posterior.segments.values()):
            each.prior_was_given = given_prior is not None
        return posterior

    def require_one_reading(self, *, falling: bool = False) -> None:
        """Raise `SamplerError` if a log has no single posterior, or none of `falling` demand."""
        if self.read is not None and self.read.undecided:
            raise SamplerError(f"the log has no single reading. {self.read.undecided}")
        if falling and self.read is not None and self.read.demand_rises:
            raise SamplerError(
                f"demand rises with the price in this log ({self.read.demand_rises}), which only "
                "sample allows for. To assume that it falls, use --pooled"
            )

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
        read, informative, warnings = self.read, self._informative()[1].sum(), list(self.notes)
        if read and read.undecided:
            warnings.append(f"The log has no single reading. {read.undecided}")
        elif read and read.demand_rises:
            rises = f"Demand rises with the price: {read.demand_rises}."
            warnings.append(f"{rises} This posterior rules that out; sample allows it.")
        elif informative == 0:
            warnings.append("The log holds nothing informative, so this is the prior.")
        elif self.prior.weight > _SWAMPED * informative:
            warnings.append(
                f"The prior {self.prior} weighs as much as {self.prior.weight:,.0f} observations, "
                f"against {informative:,.0f} informative ones in the log, so it shapes the answer."
            )
        return warnings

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
