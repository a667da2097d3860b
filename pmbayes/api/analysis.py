"""`analyze`: how hard is this game?"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pmbayes.api.result import Result, about_game, require
from pmbayes.arrays import Floats
from pmbayes.games import Game
from pmbayes.games.geometry import Geometry

_WHY = {
    "trivial": "One action is optimal everywhere, so there is nothing to learn.",
    "easy": "Every pair of neighbours can be told apart by the actions optimal on their border.",
    "hard": 'Telling "{}" from "{}" takes an action that is not optimal on their border.',
    "hopeless": 'No feedback tells "{}" from "{}".',
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Analysis(Result):
    """What `analyze` returns. Its findings are in `to_dict()`."""

    verb = "analyze"
    _findings: dict[str, Any]

    def _content(self) -> dict[str, Any]:
        return self._findings

    def _figures(self) -> dict[str, Any]:
        from pmbayes.report import cell_figures

        return cell_figures.draw(self.to_dict())


def analyze(game: Game, truth: ArrayLike | None = None) -> Analysis:
    """The game's cells, neighbours, observability and class; with a `truth`, Theorem 3's terms."""
    require(game, Game, "analyze", "a Game")
    point = None if truth is None and game.default_truth is None else game.check_truth(truth)
    geometry = Geometry(game)

    def named(indices: Any) -> Any:
        return None if indices is None else [game.actions[i] for i in indices]

    kind, pair = geometry.classify()
    trap = geometry.thompson_trap()
    findings = {
        **about_game(game),
        "class": kind,
        "deciding_pair": named(pair),
        "reason": _WHY[kind].format(*named(pair) or ()),
        **{
            status: named(geometry.having(status))
            for status in ("pareto", "degenerate", "dominated")
        },
        "duplicates": [named(group) for group in geometry.duplicates],
        "neighbors": [named(pair) for pair in geometry.neighbours],
        "neighborhoods": [named(near) for near in geometry.neighbours.values()],
        "globally_observable": kind != "hopeless",
        "locally_observable": kind in ("trivial", "easy"),
        "strongly_locally_observable": not any(geometry.pairwise_hidden()),
        "thompson_trap": named(trap),
    }
    if len(game.outcomes) == 3:
        findings["cells"] = [geometry.corners(i) for i in range(len(game.actions))]
    if point is not None:
        findings |= _theorem(geometry, point)
    return Analysis(_findings=findings)


def _theorem(geometry: Geometry, truth: Floats) -> dict[str, Any]:
    """Theorem 3 bounds regret by a constant times log T times A·N²·M·max Δ / Λ²."""
    game = geometry.game
    gaps = game.gaps(truth)
    best = int(gaps.argmin())

    def link(i: int) -> Floats | None:
        """z as the paper lays it out: A entries for the best action, then A for action i."""
        found, z = geometry.link(best, i, (best, i)), np.zeros(game.shows.shape)
        if found is None:
            return None
        z[game.shows & np.isin(np.arange(len(z)), (best, i))[:, None]] = found
        return z[[best, i]].ravel()

    links = [None if i == best else link(i) for i in range(len(gaps))]
    ratios = [
        None if z is None or gap == 0 else gap / np.linalg.norm(z)
        for gap, z in zip(gaps, links, strict=True)
    ]
    known = [ratio for ratio in ratios if ratio is not None]
    least = min(known) if known and len(known) == len(gaps) - 1 else None
    size = len(game.symbols) * len(gaps) ** 2 * len(truth)
    return {
        "truth": truth,
        "best_action": game.actions[best],
        "gaps": gaps,
        "z": links,
        "lambda_by_action": ratios,
        "lambda": least,
        "theorem_3_factor": None if least is None else size * gaps.max() / least**2,
    }
