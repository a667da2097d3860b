"""`analyze`: how hard is this game?"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pmbayes.base.arrays import Floats
from pmbayes.base.errors import InputError, require
from pmbayes.base.records import Merged, Omitted
from pmbayes.monitoring.about import AboutGame
from pmbayes.monitoring.games import Game, Geometry
from pmbayes.monitoring.games.lower_bound import lower_bound
from pmbayes.results import Report, Result
from pmbayes.results.calls import recorded

_WHY = {
    "trivial": "One action is optimal everywhere, so there is nothing to learn.",
    "easy": "Every pair of neighbours can be told apart by the actions optimal on their border.",
    "hard": 'Telling "{}" from "{}" takes an action that is not optimal on their border.',
    "hopeless": 'No feedback tells "{}" from "{}".',
}


@dataclass(frozen=True, eq=False)
class Theorem:
    """Theorem 3's terms at a truth. Each z has A entries of the best action, then A of another."""

    truth: Floats
    best_action: str
    gaps: Floats
    z: list[Floats | None]
    lambda_by_action: list[float | None]
    lambda_: float | None
    theorem_3_factor: float | None
    lower_bound: float | None  # C, in regret ≥ C ln T; infinite if no policy reaches that rate


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Analysis(Result):
    """What `analyze` returns. Actions are given by name."""

    class_: str
    deciding_pair: list[str] | None
    reason: str
    pareto: list[str]
    degenerate: list[str]
    dominated: list[str]
    duplicates: list[list[str]]
    neighbors: list[list[str]]
    neighborhoods: list[list[str]]
    globally_observable: bool
    locally_observable: bool
    strongly_locally_observable: bool
    thompson_trap: list[str] | None
    cells: Omitted[list[Floats] | None] = None
    theorem: Merged[Theorem | None]

    def _report(self) -> Report:
        from pmbayes.monitoring.reports import analyze

        return analyze


@recorded
def analyze(game: Game, truth: ArrayLike | None = None) -> Analysis:
    """The game's cells, neighbours, observability and class; at a `truth`, bounds on regret."""
    require(game, Game, "analyze", "a Game")
    point = None if truth is None and game.default_truth is None else game.check_truth(truth)
    geometry = Geometry(game)

    def named(indices: Iterable[int] | None) -> list[str]:
        return [game.actions[i] for i in indices or ()]

    if doubts := geometry.warnings():
        raise InputError(doubts[0])
    kind, pair = geometry.classify()
    bound, warnings = None, []
    try:
        bound = None if point is None else lower_bound(game, point)
    except InputError as error:
        warnings.append(f"No lower bound: {error}.")
    return Analysis(
        about=AboutGame.of(game),
        warnings=warnings,
        class_=kind,
        deciding_pair=named(pair) or None,
        reason=_WHY[kind].format(*named(pair)),
        pareto=named(geometry.having("pareto")),
        degenerate=named(geometry.having("degenerate")),
        dominated=named(geometry.having("dominated")),
        duplicates=[named(group) for group in geometry.duplicates],
        neighbors=[named(pair) for pair in geometry.neighbours],
        neighborhoods=[named(near) for near in geometry.neighbours.values()],
        globally_observable=kind != "hopeless",
        locally_observable=kind in ("trivial", "easy"),
        strongly_locally_observable=not any(geometry.pairwise_hidden()),
        thompson_trap=named(geometry.thompson_trap()) or None,
        cells=[geometry.corners(i) for i in range(len(game.actions))]
        if len(game.outcomes) == 3
        else None,
        theorem=None if point is None else _theorem(geometry, point, bound),
    )


def _theorem(geometry: Geometry, truth: Floats, bound: float | None) -> Theorem:
    """Theorem 3 bounds regret by a constant times log T times A·N²·M·max Δ / Λ²."""
    game = geometry.game
    gaps = game.gaps(truth)
    best = int(gaps.argmin())

    def link(i: int) -> Floats | None:
        entries, z = geometry.link(best, i, (best, i)), np.zeros(game.shows.shape)
        if entries is None:
            return None
        z[game.shows & np.isin(np.arange(len(z)), (best, i))[:, None]] = entries
        return z[[best, i]].ravel()

    links = [None if i == best else link(i) for i in range(len(gaps))]
    ratios = [
        None if z is None or gap == 0 or not z.any() else gap / np.linalg.norm(z)
        for gap, z in zip(gaps, links, strict=True)
    ]
    known = [ratio for ratio in ratios if ratio is not None]
    least = min(known) if known and len(known) == len(gaps) - 1 else None
    size = len(game.symbols) * len(gaps) ** 2 * len(truth)
    factor = None if least is None else size * gaps.max() / least**2
    return Theorem(truth, game.actions[best], gaps, links, ratios, least, factor, bound)
