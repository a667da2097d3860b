"""A finite partial-monitoring game."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pmbayes.base import limits
from pmbayes.base.arrays import Floats, frozen
from pmbayes.base.errors import InputError, listing, prefixed, unknown
from pmbayes.base.names import Finder, distinct, label
from pmbayes.io.files import PathLike, read_toml
from pmbayes.monitoring.games.decision import Decision, numbers, rectangle

_KEYS = ("loss", "feedback", "actions", "outcomes", "symbols", "edges", "name", "source", "past")
_ROUNDING = 2e-3  # 0.333, 0.333, 0.333 is a truth; 0.33, 0.33, 0.33 is a mistake


class Game(Decision):
    """A game in which playing action i under outcome j shows only the symbol `feedback[i][j]`.

    Parameters
    ----------
    loss, feedback : (N, M) matrices
        The paper's L and H. Symbols may be text or numbers.
    actions, outcomes : names, optional
        "1", "2", ... by default.
    symbols : names, optional
        The order of the columns of `Posterior.counts`. By default whole numbers ascend, and
        other symbols stand as they first appear in `feedback`.
    edges : M - 1 increasing numbers, optional
        The values that divide ordered outcomes, such as prices.
    name, source : text, optional
        A title and a credit for reports.
    past : int, optional
        So many last actions only hold past evidence, such as a survey's follow-up questions.
        No policy plays them.

    Attributes
    ----------
    feedback : (N, M) int array
        Indices into `symbols`.
    pairs : (C, 2) int array
        Every (action, symbol) that can be seen, in order.
    signal : (C, M) array
        For each pair, the 0/1 row of the outcomes that show it: the paper's S, without its
        empty rows.
    """

    def __init__(
        self,
        loss: ArrayLike,
        feedback: ArrayLike | Sequence[Sequence[object]],
        *,
        actions: Iterable[object] | None = None,
        outcomes: Iterable[object] | None = None,
        symbols: Iterable[object] | None = None,
        edges: ArrayLike | None = None,
        name: str = "game",
        source: str = "",
        past: int = 0,
    ) -> None:
        super().__init__(loss, actions, outcomes, name)
        self.source = label(source)
        rows = rectangle("feedback", feedback)
        if (len(rows), len(rows[0])) != self.loss.shape:
            raise InputError(
                f"feedback is {len(rows)} by {len(rows[0])}, but loss is "
                f"{len(self.actions)} by {len(self.outcomes)}"
            )
        self.symbols, indices = _index_symbols([entry for row in rows for entry in row], symbols)
        self.feedback = frozen(np.array(indices, dtype=np.int64).reshape(self.loss.shape))
        size = len(self.actions) * len(self.symbols)
        limits.whole("actions times symbols", size, 1, limits.SIGNAL_ENTRIES)
        shows = np.zeros((len(self.actions), len(self.symbols)), dtype=bool)
        np.put_along_axis(shows, self.feedback, True, axis=1)
        self.shows = frozen(shows)
        self.pairs = frozen(np.ascontiguousarray(np.argwhere(shows)))
        size = len(self.pairs) * len(self.outcomes)
        limits.whole("(action, symbol) pairs times outcomes", size, 1, limits.SIGNAL_ENTRIES)
        self.signal = frozen((self.feedback[self.pairs[:, 0]] == self.pairs[:, 1:]).astype(float))
        self.edges = None if edges is None else frozen(numbers("edges", edges))
        if self.edges is not None and (
            self.edges.shape != (len(self.outcomes) - 1,) or (np.diff(self.edges) <= 0).any()
        ):
            raise InputError(f"edges must be {len(self.outcomes) - 1} increasing numbers")
        self.past = limits.whole("past", past, 0, len(self.actions) - 1)
        self._playable = None
        if self.past:
            fields = self.to_dict()
            kept = {key: fields[key][: -self.past] for key in ("loss", "feedback", "actions")}
            self._playable = Game.from_dict({**fields, **kept, "past": 0})

    @property
    def playable(self) -> "Game":
        """The game without its `past` actions."""
        return self._playable or self

    @classmethod
    def load(cls, path: PathLike) -> "Game":
        """Read a game from a TOML file whose keys are this class's arguments."""
        entries = read_toml(path, "not a valid TOML game")
        fields = {key: value for key, value in entries if key != "format_version"}
        with prefixed(path):
            distinct("keys", (key for key, _ in entries), None)
            return cls.from_dict({"name": Path(path).stem, **fields})

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> "Game":
        """The inverse of `to_dict`."""
        for key in fields:
            if key not in _KEYS:
                raise unknown("key", key, _KEYS)
        for key in ("loss", "feedback"):
            if key not in fields:
                raise InputError(f"the {key} matrix is missing")
        return cls(**fields)

    def to_dict(self) -> dict[str, Any]:
        """The game as plain lists, under the keys of a game file."""
        return {
            "name": self.name,
            "source": self.source,
            "actions": list(self.actions),
            "outcomes": list(self.outcomes),
            "symbols": list(self.symbols),
            "edges": None if self.edges is None else self.edges.tolist(),
            "loss": self.loss.tolist(),
            "feedback": [[self.symbols[y] for y in row] for row in self.feedback.tolist()],
            **({"past": self.past} if self.past else {}),
        }

    @property
    def arms(self) -> int:
        """K if the outcomes are named by all patterns of K zeros and ones, as a bandit's; or 0."""
        length = len(self.outcomes[0])
        patterns = all(len(name) == length and not name.strip("01") for name in self.outcomes)
        return length if length > 1 and patterns and len(self.outcomes) == 2**length else 0

    def check_truth(self, truth: ArrayLike | None) -> Floats:
        """`truth` as a point of the simplex. A rounding error in its sum is forgiven.

        Where each outcome says which arms win, it may be the means of independent arms.
        """
        if truth is not None and self.arms and np.shape(numbers("truth", truth)) == (self.arms,):
            means = numbers("truth", truth)
            if not ((means >= 0) & (means <= 1)).all():
                raise InputError("each arm's mean must lie between 0 and 1")
            wins = np.array([list(name) for name in self.outcomes]) == "1"
            return np.where(wins, means, 1 - means).prod(axis=1)
        values = super().check_truth(truth)
        if (values < 0).any():
            raise InputError(f"truth has a negative probability, {values.min():g}")
        if abs(values.sum() - 1) > _ROUNDING:
            raise InputError(f"truth sums to {values.sum():g}, not 1")
        return values / values.sum()

    def locate(
        self, action: object, symbol: object, *, point_is_decimal: bool = True
    ) -> tuple[int, int]:
        """The indices of an observation given by name, as a log would spell it."""
        actions, symbols = _finder(tuple(self.actions)), _finder(tuple(self.symbols))
        i = actions.find(action, point_is_decimal=point_is_decimal)
        if i is None:
            raise InputError(
                f'action "{label(action)}" is not in the game ({listing(self.actions)})'
            )
        y = symbols.find(symbol, point_is_decimal=point_is_decimal)
        if y is None and self.past:  # whose symbols would hide that the others are yes and no
            shown = np.flatnonzero(self.shows[i])
            among_shown = _finder(tuple(self.symbols[s] for s in shown)).find(symbol)
            y = None if among_shown is None else int(shown[among_shown])
        if y is None or not self.shows[i, y]:
            possible = listing(self.symbols[s] for s in np.flatnonzero(self.shows[i]))
            raise InputError(
                f'action "{self.actions[i]}" cannot show "{label(symbol)}" (it shows: {possible})'
            )
        return i, y


@lru_cache(maxsize=16)
def _finder(names: tuple[str, ...]) -> Finder:
    return Finder(names)


def _index_symbols(
    entries: list[Any], given: Iterable[object] | None
) -> tuple[tuple[str, ...], list[int]]:
    """The symbols in order, and each entry's index among them."""
    try:
        seen = list(dict.fromkeys(entries))
    except TypeError:
        raise InputError("each entry of feedback must be one word or number") from None
    if any(isinstance(entry, float | np.floating) and not np.isfinite(entry) for entry in seen):
        raise InputError("feedback has a non-finite number; put a symbol such as nan in quotes")
    if all(isinstance(entry, Integral) for entry in seen):
        seen.sort()
    used = dict.fromkeys(label(entry) for entry in seen)
    symbols = distinct("symbols", used if given is None else given, None)
    position = {symbol: index for index, symbol in enumerate(symbols)}
    for symbol in used:
        if symbol not in position:
            raise InputError(f'feedback shows "{symbol}", which is not in symbols')
    index = {entry: position[label(entry)] for entry in seen}
    return symbols, [index[entry] for entry in entries]
