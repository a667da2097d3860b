"""Cells, neighbours and observability, after Bartók, Pál and Szepesvári (2011).

Only differences between rows of the loss matrix enter, each scaled to a largest entry of 1. So
no answer changes when the losses are scaled or shifted.
"""

import itertools
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from pmbayes.base import limits
from pmbayes.base.arrays import Floats
from pmbayes.base.errors import InputError
from pmbayes.monitoring.games.decision import TIE, relative_loss
from pmbayes.monitoring.games.game import Game

_TOLERANCE = 1e-8  # a cell thinner than this counts as flat


class Geometry:
    """The geometry of one game, by action index. Each part is computed when it is first needed."""

    def __init__(self, game: Game) -> None:
        limits.whole(
            "the number of actions to analyse", len(game.actions), 1, limits.GEOMETRY_ACTIONS
        )
        self.game = game
        above, sizes = relative_loss(game.loss), np.abs(game.loss)
        usual = np.quantile(above[above > 0], 0.5, method="lower") if above.any() else 0.0
        precision = min(game.tie, TIE * usual) / 10 + 4 * np.spacing(sizes)
        differences = game.loss[:, None] - game.loss[None]
        differences[np.abs(differences) <= np.maximum(precision[:, None], precision)] = 0
        lengths = np.abs(differences).max(axis=2, keepdims=True)
        self._same, self._toward = lengths[..., 0] == 0, differences / np.maximum(lengths, 1e-300)
        largest = sizes[differences.any(axis=1)].max(initial=0)
        rounding = 16 * np.spacing(largest) / (lengths.max() or np.inf)
        self._flat = max(_TOLERANCE, rounding)  # a large shift costs the differences digits

    @cached_property
    def statuses(self) -> list[str]:
        """The kind of each action's cell: "pareto" (full), "degenerate" (thinner), "dominated"."""
        return [self._status(self._toward[i, ~same]) for i, same in enumerate(self._same)]

    def _status(self, rivals: Floats) -> str:
        if _depth(rivals, inside=True) > self._flat:
            return "pareto"
        return "degenerate" if _depth(rivals, inside=False) >= -self._flat else "dominated"

    def warnings(self) -> list[str]:
        """A message if one action beats another on too little of the simplex for a cell to show."""
        advantages = -self._toward.min(axis=2)
        slim = np.argwhere((advantages > 0) & (advantages < 100 * self._flat))
        if not len(slim):
            return []
        first, second = (self.game.actions[i] for i in slim[0])
        return [
            f'"{first}" beats "{second}" only on a sliver of the simplex, too thin to tell from a '
            "border, so the game cannot be classed. Bring the largest losses closer to the rest."
        ]

    def having(self, status: str) -> list[int]:
        """The actions of one status."""
        return [i for i, kind in enumerate(self.statuses) if kind == status]

    @property
    def duplicates(self) -> list[list[int]]:
        """The groups of actions that have equal losses."""
        groups = {tuple(np.flatnonzero(row).tolist()) for row in self._same if row.sum() > 1}
        return [list(group) for group in sorted(groups)]

    def neighbourhood(self, i: int, j: int) -> list[int] | None:
        """N⁺, the actions that are optimal on all of the two cells' common facet; None if none."""
        if self._same[i, j] or self.statuses[i] != "pareto" or self.statuses[j] != "pareto":
            return None
        rows, normal = self._toward[i], self._toward[i, j]
        across = rows - np.outer(rows @ normal / (normal @ normal), normal)
        ties = np.abs(across).max(axis=1) <= self._flat
        if _depth(rows[~ties], inside=True, plane=normal) <= self._flat:
            return None
        return np.flatnonzero(ties).tolist()

    @cached_property
    def neighbours(self) -> dict[tuple[int, int], list[int]]:
        """Each pair of neighbours, with its neighbourhood set."""
        pairs = itertools.combinations(self.having("pareto"), 2)
        return {pair: near for pair in pairs if (near := self.neighbourhood(*pair))}

    def possible(self, ties: Sequence[int], beats: Iterable[tuple[int, int]]) -> Floats | None:
        """A p at which the actions `ties` are best, and each i of `beats` is better than its j."""
        first, strict = ties[0], np.array([self._toward[pair] for pair in beats])
        depth, p = _deepest(
            strict.reshape(-1, len(self.game.outcomes)),
            plane=self._toward[first, ties[1]] if len(ties) > 1 else None,
            within=self._toward[first],
        )
        return p if depth > self._flat else None

    def link(self, i: int, j: int, actions: Iterable[int]) -> Floats | None:
        """The shortest z with Lᵢ − Lⱼ = Sᵀz over the signal rows of `actions`, or None."""
        rows = self.game.signal[np.isin(self.game.pairs[:, 0], list(actions))]
        z = np.linalg.lstsq(rows.T, self._toward[i, j], rcond=None)[0]
        if np.abs(z @ rows - self._toward[i, j]).max() > self._flat:
            return None
        return z * np.abs(self.game.loss[i] - self.game.loss[j]).max()

    def globally_hidden(self) -> tuple[int, int] | None:
        """A pair of neighbours whose difference in loss no actions reveal."""
        every = range(len(self._same))
        pareto = self.having("pareto")
        if all(self.link(pareto[0], j, every) is not None for j in pareto):
            return None
        return next(pair for pair in self.neighbours if self.link(*pair, every) is None)

    def refuse_hopeless(self, who: str) -> None:
        """Raise if no policy can learn the game."""
        if pair := self.globally_hidden():
            first, second = (self.game.actions[i] for i in pair)
            raise InputError(
                f'{who} cannot play a hopeless game: no feedback tells "{first}" from "{second}"'
            )

    def pairwise_hidden(self) -> Iterable[tuple[int, int]]:
        """The pairs, neighbours or not, whose difference those two alone do not reveal."""
        pairs = itertools.combinations(range(len(self._same)), 2)
        return (pair for pair in pairs if self.link(*pair, pair) is None)

    def thompson_trap(self) -> tuple[int, int] | None:
        """A pair of neighbours that Thompson sampling cannot tell apart by playing them."""
        return next((pair for pair in self.pairwise_hidden() if self.neighbourhood(*pair)), None)

    def classify(self) -> tuple[str, tuple[int, int] | None]:
        """The class, and for a hard or hopeless game the pair of neighbours that makes it so."""
        if not self.neighbours:
            return "trivial", None
        if pair := self.globally_hidden():
            return "hopeless", pair
        for pair, near in self.neighbours.items():
            if self.link(*pair, near) is None:  # their neighbourhood does not tell them apart
                return "hard", pair
        return "easy", None

    def corners(self, i: int) -> Floats:
        """The corners of a cell in order around it, when there are three outcomes."""
        polygon = list(np.eye(3))
        for normal in self._toward[i]:
            clipped = []
            for here, after in zip(polygon, polygon[1:] + polygon[:1], strict=True):
                a, b = normal @ here, normal @ after
                if a <= self._flat:
                    clipped.append(here)
                if min(a, b) < -self._flat and max(a, b) > self._flat:
                    clipped.append(here + (after - here) * a / (a - b))
            polygon = clipped
        return np.array(polygon).reshape(-1, 3)


def _depth(rivals: Floats, *, inside: bool, plane: Floats | None = None) -> float:
    """The largest t for which some p on the simplex, and on `plane`, has rivals·p ≤ −t.

    If `inside`, p must also lie t away from every face.
    """
    return _deepest(np.vstack([rivals, -np.eye(rivals.shape[1])]) if inside else rivals, plane)[0]


def _deepest(
    rows: Floats, plane: Floats | None, within: Floats | None = None
) -> tuple[float, Floats]:
    """The largest t, and its p on the simplex and `plane`, with rows·p ≤ −t and within·p ≤ 0."""
    from scipy.optimize import linprog

    size, margins = rows.shape[1], len(rows)
    rows = rows if within is None else np.vstack([rows, within])
    planes = np.array([np.ones(size)] if plane is None else [np.ones(size), plane])
    result = linprog(
        np.append(np.zeros(size), -1),
        A_ub=np.column_stack([rows, np.arange(len(rows)) < margins]),
        b_ub=np.zeros(len(rows)),
        A_eq=np.column_stack([planes, np.zeros(len(planes))]),
        b_eq=np.eye(len(planes))[0],
        bounds=[(0, None)] * size + [(None, 1)],
        options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
    )
    if result.status == 2:  # the plane misses the simplex
        return -np.inf, np.full(size, np.nan)
    if result.status != 0:
        raise ArithmeticError(f"the linear program for a cell failed: {result.message}")
    return -result.fun, result.x[:-1]
