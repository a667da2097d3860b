"""What the truth of a simulation may be: one point, a table of them, or a draw for each trial."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from pmbayes import limits
from pmbayes.arrays import Floats
from pmbayes.errors import BudgetError, InputError
from pmbayes.games import AnyGame
from pmbayes.games.decision import numbers
from pmbayes.io.table import Row, open_table
from pmbayes.jobs.drawing import draw
from pmbayes.names import fold, label, number
from pmbayes.samplers import registry
from pmbayes.targets import AnyPosterior

_POOL = 10_000  # draws of a posterior, of which the truths are some


@dataclass(frozen=True, eq=False)
class Truths:
    """A row a trial, in turn. `kind` is "fixed", "table", "prior" or "posterior"."""

    kind: str
    rows: Floats
    mean: Floats | None  # of the posterior at the start, if it holds data

    @classmethod
    def of(cls, truth: Any, start: AnyPosterior, trials: int, seed: int) -> "Truths":
        """Without a `truth`, it is drawn from `start` if that holds data, or is the game's own."""
        game, word = start.game, truth.strip().lower() if isinstance(truth, str) else None
        if word == "prior" and start.observations:
            raise InputError('a run that starts from data draws its truth from the "posterior"')
        pool, mean = None, None
        if start.observations:
            pool = draw(start, "exact", max(trials, _POOL), 1, seed, None).chains.given.p[0]
            mean = pool.mean(axis=0)
        if word in ("prior", "posterior") or (truth is None and start.observations):
            limits.whole(
                "trials times outcomes", trials * len(game.outcomes), 1, limits.TRUTH_VALUES
            )
            if pool is None:
                return cls("prior", _drawn(start, trials, seed), mean)
            return cls("posterior", np.random.default_rng(seed).permutation(pool)[:trials], mean)
        if isinstance(truth, str | os.PathLike) or hasattr(truth, "itertuples"):
            return cls("table", _read(truth, game), mean)
        if truth is None or (values := numbers("truth", truth)).ndim != 2:
            return cls("fixed", game.check_truth(truth)[None], mean)
        _check_size(len(values), game)
        return cls("table", np.array([game.check_truth(row) for row in values]), mean)


def _drawn(start: AnyPosterior, trials: int, seed: int) -> Floats:
    """Each has a generator of its own, so that adding trials changes no earlier one."""
    sampler = registry.for_game("exact", start.game)
    seeds = (np.random.SeedSequence(seed, spawn_key=(k, 2)) for k in range(trials))
    try:
        return np.vstack([sampler.run(start, 1, np.random.default_rng(one)).p for one in seeds])
    except BudgetError:
        raise BudgetError("exact cannot draw truths here; give a file of them") from None


def _check_size(rows: int, game: AnyGame) -> None:
    most = min(limits.TRIALS, limits.TRUTH_VALUES // len(game.outcomes))
    limits.whole("the number of truths", rows, 1, most)


def _read(source: Any, game: AnyGame) -> Floats:
    """Columns are taken by name if the header names the outcomes or arms, and else in order."""
    arms = getattr(game, "arms", 0)
    namings = [game.outcomes, *[tuple(str(k + 1) for k in range(arms))] * bool(arms)]

    def named(cells: Row) -> list[int] | None:
        names = [fold(label(cell)) for cell in cells]
        whole = (one for one in namings if all(names.count(fold(name)) == 1 for name in one))
        return next(([names.index(fold(name)) for name in one] for one in whole), None)

    def numeric(cells: Row) -> list[int]:
        return [k for k, cell in enumerate(cells) if number(cell) is not None]

    def fits(cells: Row) -> bool:
        filled = [k for k, cell in enumerate(cells) if label(cell)]
        return bool(named(cells)) or (len(filled) > 1 and numeric(cells) == filled)

    frame = hasattr(source, "itertuples")
    wanted = f"a row of {len(game.outcomes)} numbers"
    with open_table(source, (lambda _: True) if frame else fits, wanted) as table:
        for place, cells, _ in table.aside:
            if any(0 < (number(cell) or 0) < 1 for cell in cells):
                raise InputError(f"{table.name}, row {place}: not all its cells are numbers")
        header, columns, found = table.header, named(table.header), list[Floats]()
        counting = [label(cell) for cell in header if label(cell)]
        numbered = counting in ([str(k + one) for k in range(len(counting))] for one in (0, 1))
        if columns is None and counting == ["0", "1"] and not frame:
            raise InputError(f'{table.name}: "0,1" could be a header or a truth; write 0.0,1.0')
        first = [] if frame or columns or numbered else [(table.place, header)]
        columns = columns or ([k for k, name in enumerate(header) if name] if numbered else None)
        for rows in (first, table.rows):
            for place, cells in rows:
                if any(map(label, cells)):
                    _check_size(len(found) + 1, game)
                    try:
                        found.append(game.check_truth(_values(cells, columns)))
                    except InputError as error:
                        raise InputError(f"{table.name}, row {place}: {error}") from None
    _check_size(len(found), game)
    return np.array(found)


def _values(cells: Row, columns: list[int] | None) -> list[Any]:
    chosen = [cells[k] for k in columns if k < len(cells)] if columns else [*filter(label, cells)]
    values = [number(cell) for cell in chosen]
    if None in values:
        raise InputError(f'"{label(chosen[values.index(None)])}" is not a number')
    return values
