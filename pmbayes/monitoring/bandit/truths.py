"""What the truth of a simulation may be: one point, a table of them, or a draw for each trial."""

import os
import re
from dataclasses import dataclass
from itertools import chain, product
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from pmbayes.base import limits
from pmbayes.base.arrays import Floats
from pmbayes.base.errors import BudgetError, InputError, prefixed
from pmbayes.base.names import fold, label, number
from pmbayes.io.table import InputTable, Row, open_table
from pmbayes.monitoring.drawing import draw
from pmbayes.monitoring.games import AnyGame, numbers
from pmbayes.monitoring.logs.log import LogSource
from pmbayes.monitoring.posteriors import AnyPosterior
from pmbayes.monitoring.samplers import registry
from pmbayes.monitoring.targets import target_of

TruthSpec: TypeAlias = "ArrayLike | LogSource | None"  # also the word "prior" or "posterior"
_POOL = 10_000  # draws of a posterior, of which the truths are some
_PREFIX = re.compile(r"^(?:p|pr|prob|probability|chance|share)[ _.\[(]+(?!\d+\W?$)(.+?)[\])]?$")


@dataclass(frozen=True, eq=False)
class Truths:
    """The true p of the trials, a row each in turn. `kind`: fixed, table, prior or posterior."""

    kind: str
    rows: Floats
    mean: Floats | None  # of the posterior at the start, if it holds data

    @classmethod
    def of(cls, truth: TruthSpec, start: AnyPosterior, trials: int, seed: int) -> "Truths":
        """The truths for `truth`. For None: draws from a `start` with data, or the game's own."""
        game, word = start.game, truth.strip().lower() if isinstance(truth, str) else None
        if word == "prior" and start.observations:
            raise InputError('this run starts from data, so use the truth "posterior", not "prior"')
        pool, mean = None, None
        if start.observations:
            pool = draw(target_of(start), "exact", max(trials, _POOL), 1, seed, None).draws[0]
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
    """Draws from the prior. Each has its own generator, so more trials change no earlier one."""
    sampler = registry.for_game("exact", start.game)
    seeds = (np.random.SeedSequence(seed, spawn_key=(k, 2)) for k in range(trials))
    try:
        return np.vstack([sampler.run(start, 1, np.random.default_rng(child)).p for child in seeds])
    except BudgetError:
        raise BudgetError("exact cannot draw truths here; give a file of them") from None


def _check_size(rows: int, game: AnyGame) -> None:
    most = min(limits.TRIALS, limits.TRUTH_VALUES // len(game.outcomes))
    limits.whole("the number of truths", rows, 1, most)


def _read(source: object, game: AnyGame) -> Floats:
    """Read a table of truths. Columns go by name if the header names them, and else in order."""
    is_frame, truths = hasattr(source, "itertuples"), list[Floats]()

    def fits(cells: Row) -> bool:
        cells = _spaced(cells)
        filled = _filled(cells)
        numeric = all(number(cells[k]) is not None for k in filled)
        indexed = filled == [*range(1, len(cells))]  # as pandas and R write
        return is_frame or bool(_named(cells, game)) or (len(filled) > 1 and (numeric or indexed))

    with open_table(source, fits, lambda _: f"a row of {len(game.outcomes)} numbers") as table:
        for line, cells, _ in table.stray_lines:
            if any(0 < (number(cell) or 0) < 1 for cell in cells):
                raise table.error("not all its cells are numbers", line)
        first = _spaced(table.header)
        named, filled = _named(first, game), _filled(first)
        top = [] if _has_header(table, game) else [(table.header_row, first)]
        for line, cells in chain(top, table.rows):
            if here := _filled(cells := _spaced(cells)):
                _check_size(len(truths) + 1, game)
                with prefixed(f"{table.name}, row {line}"):
                    if not named and here[-1] > filled[-1]:
                        raise InputError("it has more values than the first row")
                    truths.append(_truth(cells, named or filled, game))
    _check_size(len(truths), game)
    return np.array(truths)


def _has_header(table: InputTable, game: AnyGame) -> bool:
    """Whether the first row holds names, or numbers its columns. It must not also be a truth."""
    if table.frame is not None:
        return True
    first = _spaced(table.header)
    filled = _filled(first)
    names = [label(first[k]) for k in filled]
    numbered = names in ([str(k + start) for k in range(len(names))] for start in (0, 1))
    if not (_named(first, game) or numbered or all(number(name) is None for name in names)):
        return False
    try:
        _truth(first, filled, game)
    except InputError:
        return True
    if filled[0] > 0:  # under the empty cell is an index
        return True
    raise InputError(
        f'{table.name}: "{",".join(names)}" could be a header or a truth; write a truth '
        f"as {','.join(f'{name}.0' for name in names)}, or remove the header"
    )


def _spaced(cells: Row) -> Row:
    """The cells, split at spaces if there is only one, as NumPy's `savetxt` writes them."""
    return label(cells[0]).split() if len(cells) == 1 else cells


def _filled(cells: Row) -> list[int]:
    return [k for k, cell in enumerate(cells) if label(cell)]


def _named(cells: Row, game: AnyGame) -> list[int] | None:
    """The column of each outcome or arm. "p_good" and "p[good]" name "good"; "p1" is a position."""
    plain = [fold(label(cell)) for cell in cells]
    bare = [_PREFIX.sub(r"\1", name) for name in plain]
    arms = [str(k + 1) for k in range(getattr(game, "arms", 0))]
    for names, wanted in product((plain, bare), (game.outcomes, arms)):
        if wanted and all(names.count(fold(name)) == 1 for name in wanted):
            return [names.index(fold(name)) for name in wanted]
    return None


def _truth(cells: Row, columns: list[int], game: AnyGame) -> Floats:
    chosen = [cells[k] for k in columns if k < len(cells)]
    values: list[Any] = [number(cell) for cell in chosen]
    if None in values:
        text = label(chosen[values.index(None)])
        raise InputError(f'"{text}" is not a number' if text else "a cell is empty")
    return game.check_truth(values)
