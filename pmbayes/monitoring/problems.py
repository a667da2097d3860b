"""The bundled problems, and what GAME and LOG mean on the command line."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pmbayes.backends.names import HARD, names_a_model

from pmbayes.backends.functions.density import UNNAMED, Density
from pmbayes.backends.pymc.program import built
from pmbayes.base import limits
from pmbayes.base.errors import InputError, unknown
from pmbayes.base.loading import bundled_path, by_name, name_of, names_a_file
from pmbayes.io import draws, files, suffixes
from pmbayes.monitoring.games import Game, catalogue
from pmbayes.monitoring.posteriors import Posterior
from pmbayes.workflows.resolve import is_stan

SURVEYS = ("exxon-valdez", "exxon-valdez-double", "kristrom", "crime")
PROBLEMS = (
    *SURVEYS,
    *(f"pricing-{name}" for name in ("3-empty", "5-boundary", "5-huge", "7-early", "7-late", "50")),
    "bandit-3",
    "random-8",
)
PRICING = "pricing"
_STAN_DATA = (".json", ".r", ".rdump")


def load_problem(name: str, prior: Any = None) -> Any:
    """One of the 12 bundled cases, such as exxon-valdez, as a `Posterior` with its data.

    Or one of the six hard problems, such as funnel, as a `pm.Model`.
    """
    if name.lower() in HARD and prior is None:
        return built(name, name)
    if name.lower() not in PROBLEMS:
        raise unknown("problem", name, PROBLEMS if prior else [*PROBLEMS, *HARD])
    folder = bundled_path(f"problems/{name.lower()}")
    return Posterior.from_log(Game.load(folder / "game.toml"), folder / "log.csv", prior)


def find_game(spec: str) -> Game:
    """A TOML file, a catalogue name or a bundled problem."""
    name = spec.strip().lower()
    if name in PROBLEMS:
        return load_problem(name).game
    if name.split(":")[0] in catalogue.CATALOGUE:
        return catalogue.named(spec)
    if name == PRICING:
        raise InputError("pricing is built from a log, which this command does not take")
    if names_a_model(spec):
        raise InputError(
            f"{spec} is a model, and this command takes a game. For a model there are validate, "
            "equivalent, calibrate, compare and suite"
        )
    if name.endswith((".csv", ".tsv", ".xlsx")):
        raise InputError(
            f"{spec} looks like a log; name the game before it, as in: pricing {spec}. If it holds "
            f"draws, run {suffixes.for_draws(spec)}"
        )
    if name.endswith(_STAN_DATA) and Path(spec).is_file():
        raise InputError(
            f"{spec} is no game. If it holds a Stan program's data, name that first. If it holds "
            f"draws, run {suffixes.for_draws(spec)}"
        )
    if not (name.endswith(".txt") and _sets_keys(Path(spec))):
        suffixes.refuse_draws(spec, "game or model", suffixes.DRAWS)
    if name.endswith(".toml") or Path(spec).is_file():
        return Game.load(spec)
    raise unknown("game", spec, [PRICING, "FILE.toml", *HARD, *catalogue.CATALOGUE, *PROBLEMS])


def _sets_keys(path: Path) -> bool:
    """Whether it could be TOML, which people also save as .txt."""
    with suppress(OSError), path.open("rb") as file:
        return b"=" in file.read(limits.GAME_FILE_BYTES)
    return False


def find_posterior(spec: str, log: Any, prior: str | None, **reading: Any) -> Posterior:
    """The posterior for GAME and LOG. A log replaces a bundled problem's own data.

    `reading` holds those keywords of `Posterior.from_offers` that were given.
    """
    name = spec.strip().lower()
    if name == PRICING:
        if log is None:
            raise InputError("pricing needs a log of offers, as in: pricing offers.csv")
        return Posterior.from_offers(log, prior, **reading)
    for key in reading.keys() - {"columns", "sheet", "encoding"}:
        raise InputError(f"--{key.replace('_', '-')} goes with the game pricing")
    if log is not None:
        return Posterior.from_log(find_game(spec), log, prior, **reading)
    if reading:
        raise InputError("columns, a sheet or an encoding are named, but there is no log")
    return (
        load_problem(name, prior) if name in PROBLEMS else Posterior(find_game(spec), None, prior)
    )


def posed(problems: Any, prior: Any) -> dict[str, tuple[Any, Any]]:
    """A suite's problems by name, each as what `validate` takes and its `data`."""
    if isinstance(problems, Mapping):
        named = by_name(problems, "problem")
    else:
        listed = problems if isinstance(problems, list | tuple) else [problems]
        paired: list[Any] = []
        for spec in PROBLEMS if problems is None else listed:
            if isinstance(spec, str) and spec.strip().lower() == "hard":
                paired += HARD
                continue
            follows = paired and _is_path(paired[-1]) and _is_path(spec)
            if follows and Path(spec).suffix.lower() in (".csv", ".tsv", ".txt", ".xlsx", ".json"):
                spec = (paired.pop(), spec)
            paired.append(spec)
        names = [_name(spec, k) for k, spec in enumerate(paired, 1)]
        named = dict(zip(by_name(names, "problem"), paired, strict=True))
    limits.whole("the number of problems", len(named), 1, limits.PROBLEMS)
    return {name: _pose(spec, prior) for name, spec in named.items()}


def _is_path(spec: Any) -> bool:
    return isinstance(spec, str | os.PathLike)


def _name(spec: Any, place: int) -> str:
    if isinstance(spec, tuple) and _is_path(spec[0]):
        first, second = spec
        if not _is_path(second):
            return os.fspath(first)
        log = Path(second).stem
        return log if first == PRICING else f"{os.fspath(first)} {log}"
    if _is_path(spec):
        return os.fspath(spec)
    if isinstance(spec, Density) and spec.name != UNNAMED:
        return spec.name
    return name_of(spec) if callable(spec) else f"problem {place}"


def _pose(spec: Any, prior: Any) -> tuple[Any, Any]:
    subject, data = spec if isinstance(spec, tuple) and len(spec) == 2 else (spec, None)
    if isinstance(subject, Game):
        empty = Posterior(subject, None, prior)
        return empty if data is None else Posterior.from_log(subject, data, empty.prior), None
    if not _is_path(subject):
        return subject, data
    text, folder = os.fspath(subject), Path(subject)
    if text.strip().lower() in HARD:
        return text, data
    if folder.is_dir() and text.lower() not in (*PROBLEMS, PRICING) and not names_a_model(text):
        if not (folder / "game.toml").exists():
            raise InputError(f"the folder {text} holds neither game.toml nor model.stan")
        return _pose((folder / "game.toml", next(folder.glob("log.csv"), None)), prior)
    if not names_a_model(text):
        return find_posterior(text, data, prior), None
    with files.reading(text.rpartition(":")[0] or text if names_a_file(text) else text) as path:
        path.stat()
    return text, data


def with_their_data(words: Sequence[str]) -> list[Any]:
    """The models on a command line, each Stan program with the file of data that follows it.

    A program that is followed by none takes the only one that is given.
    """
    pairs: list[tuple[str, str | None]] = []
    for word in words:
        if names_a_model(word):
            pairs.append((word, None))
        elif not word.lower().endswith(_STAN_DATA):
            hint = "; judge compares draws" if draws.is_file(word) else ""
            raise InputError(f"{word} is not model.py:function, model.stan or data.json{hint}")
        elif pairs and pairs[-1][1] is None and is_stan(pairs[-1][0]):
            pairs[-1] = pairs[-1][0], word
        else:
            raise InputError(f"{word} must follow the Stan program whose data it holds")
    given = {data for _, data in pairs if data}
    shared = given.pop() if len(given) == 1 else None
    return [(model, data or shared) if is_stan(model) else model for model, data in pairs]
