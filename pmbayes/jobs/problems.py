"""The bundled problems, and what GAME and LOG mean on the command line."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pmbayes.errors import InputError, unknown
from pmbayes.games import Game, catalogue
from pmbayes.loading import bundled_path
from pmbayes.targets import Posterior

PROBLEMS = ("exxon-valdez", "exxon-valdez-double", "kristrom", "crime")
PRICING = "pricing"


def load_problem(name: str, prior: Any = None) -> Posterior:
    """A bundled survey with its data: exxon-valdez, exxon-valdez-double, kristrom or crime."""
    if name.lower() not in PROBLEMS:
        raise unknown("problem", name, PROBLEMS)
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
    if name.endswith((".csv", ".tsv", ".xlsx")):
        raise InputError(f"{spec} looks like a log; name the game before it, as in: pricing {spec}")
    if name.endswith(".toml") or Path(spec).is_file():
        return Game.load(spec)
    raise unknown("game", spec, [*PROBLEMS, PRICING, *catalogue.CATALOGUE, "FILE.toml"])


def find_posterior(
    spec: str,
    log: str | None,
    prior: str | None,
    columns: Mapping[str, str],
    unit_cost: float | None,
) -> Posterior:
    """The posterior for GAME and LOG. A log replaces a bundled problem's own data."""
    name = spec.strip().lower()
    if name == PRICING:
        if log is None:
            raise InputError("pricing needs a log of offers, as in: pricing offers.csv")
        return Posterior.from_offers(log, prior, unit_cost=unit_cost or 0.0, columns=columns)
    if unit_cost is not None:
        raise InputError("--unit-cost goes with the game pricing")
    if log is not None:
        return Posterior.from_log(find_game(spec), log, prior, columns=columns)
    if columns:
        raise InputError("columns are named, but there is no log")
    return (
        load_problem(name, prior) if name in PROBLEMS else Posterior(find_game(spec), None, prior)
    )
