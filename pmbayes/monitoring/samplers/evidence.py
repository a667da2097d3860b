"""The view of the counts that exact samplers work on, and the structure that they look for."""

from dataclasses import dataclass, replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from pmbayes.base.arrays import Floats, Ints
from pmbayes.base.errors import InputError
from pmbayes.monitoring.games import Game
from pmbayes.monitoring.posteriors import Posterior, Prior


@dataclass(frozen=True, eq=False)
class Thresholds:
    """Evidence in which every row is a prefix or a suffix of the outcomes taken in `order`.

    With θₖ the sum of the first k + 1 of them, the likelihood is ∏ θₖ^belowₖ · (1 − θₖ)^aboveₖ.
    """

    order: Ints
    below: Floats
    above: Floats


@dataclass(frozen=True, eq=False)
class Evidence:
    """A prior, and a count for each row of `game.signal`. The counts may be fractional."""

    game: Game
    pair_counts: Floats
    prior: Prior

    @classmethod
    def of(cls, posterior: Posterior) -> "Evidence":
        """The evidence of a posterior."""
        if posterior.prior.family == "custom":
            raise InputError(
                f"this sampler supports only gaussian and dirichlet priors, not {posterior.prior}. "
                "Use advi, a sampler of your own, or the draws of NUTS from sample."
            )
        return cls(posterior.game, posterior.pair_counts, posterior.prior)

    @property
    def size(self) -> int:
        """The number of outcomes."""
        return len(self.game.outcomes)

    @cached_property
    def powers(self) -> tuple[Floats, Floats]:
        """Distinct rows aₖ and powers nₖ with density ∝ ∏ (aₖ·p)^nₖ · exp(−λ‖p‖²/2).

        The first M rows are the single outcomes, and take a Dirichlet prior's α − 1. Equal rows
        are merged, and rows of all ones or without a count are left out.
        """
        powers = self.all_powers()
        keep = (powers > 0) | (np.arange(len(powers)) < self.size)
        return layout(self.game).rows[keep], powers[keep]

    def all_powers(self) -> Floats:
        """The power of each of the layout's rows, seen or not."""
        known = layout(self.game)
        powers = np.bincount(known.merged, self.pair_counts, len(known.rows) + 1)[:-1]
        powers[: self.size] += self.prior.alpha - 1
        return powers

    def folded(self) -> "Evidence":
        """The same density under a Dirichlet prior, with the counts of single outcomes in its α."""
        single = self.game.signal.sum(axis=1) == 1
        alpha = self.prior.alpha + self.pair_counts[single] @ self.game.signal[single]
        return Evidence(self.game, self.pair_counts * ~single, replace(self.prior, alpha=alpha))

    @cached_property
    def thresholds(self) -> Thresholds | None:
        """The evidence as thresholds, if some order of the outcomes makes it so."""
        counts, nesting = self.pair_counts, layout(self.game).nesting
        if nesting is None:  # the rows seen so far may nest, though the game's do not
            nesting = _nest(self.game.signal[counts > 0])
            counts = counts[counts > 0]
        if nesting is None:
            return None
        order, slots = nesting
        levels = self.size - 1
        totals = np.bincount(slots, counts, 2 * levels + 1).astype(float)
        return Thresholds(order, totals[:levels], totals[levels : 2 * levels])


@dataclass(frozen=True, eq=False)
class Layout:
    """A game's distinct rows, single outcomes first."""

    signal: Floats  # the game's, from which this was worked out
    rows: Floats
    merged: Ints  # for each row of game.signal, its index in `rows`; len(rows) for all ones
    nesting: tuple[Ints, Ints] | None


_LAYOUTS: WeakKeyDictionary[Game, Layout] = WeakKeyDictionary()


def layout(game: Game) -> Layout:
    """The layout of `game`, worked out once."""
    if game not in _LAYOUTS or _LAYOUTS[game].signal is not game.signal:
        size = len(game.outcomes)
        indices = {row.tobytes(): j for j, row in enumerate(np.eye(size, dtype=bool))}
        merged = [
            -1 if row.all() else indices.setdefault(row.tobytes(), len(indices))
            for row in game.signal > 0
        ]
        rows = np.array([np.frombuffer(row, dtype=bool) for row in indices], dtype=float)
        _LAYOUTS[game] = Layout(
            game.signal, rows, np.array(merged) % (len(rows) + 1), _nest(game.signal)
        )
    return _LAYOUTS[game]


def _nest(rows: Floats) -> tuple[Ints, Ints] | None:
    """An order in which every row is a prefix or a suffix, and each row's slot among the counts.

    Slots run through `below`, then `above`, then one for rows of all ones.
    """
    size = rows.shape[1]
    members = rows > 0
    sides = np.vstack([members, ~members])
    sides = sides[sides.any(axis=1)]
    # No cut passes through the smallest side of any cut, so its outcomes lie at one end.
    first = sides[sides.sum(axis=1).argmin()].argmax() if len(sides) else 0
    prefixes = members == members[:, first, None]
    order = np.argsort(-prefixes.sum(axis=0), kind="stable")
    lengths = prefixes.sum(axis=1)
    if not (prefixes[:, order] == (np.arange(size) < lengths[:, None])).all():
        return None
    slots = lengths - 1 + np.where(members[:, first], 0, size - 1)
    return order, np.where(lengths == size, 2 * (size - 1), slots)
