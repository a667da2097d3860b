"""The bundled problems, and what GAME and LOG mean on the command line."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from pmbayes.backends.names import HARD, STAN_DATA, names_a_model
from pmbayes.backends.pymc.program import built
from pmbayes.base import limits
from pmbayes.base.errors import InputError, unknown
from pmbayes.base.loading import bundled_path
from pmbayes.io import suffixes
from pmbayes.monitoring.games import Game, catalogue
from pmbayes.monitoring.logs.log import LogSource
from pmbayes.monitoring.posteriors import Posterior, PriorSpec

SURVEYS = ("exxon-valdez", "exxon-valdez-double", "kristrom", "crime")
PROBLEMS = (
    *SURVEYS,
    *(f"pricing-{name}" for name in ("3-empty", "5-boundary", "5-huge", "7-early", "7-late", "50")),
    "bandit-3",
    "random-8",
)
PRICING = "pricing"


def load_problem(name: str, prior: PriorSpec = None) -> Any:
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
    if name.endswith(STAN_DATA) and Path(spec).is_file():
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
    """Whether a file could be TOML, which people also save as .txt."""
    with suppress(OSError), path.open("rb") as file:
        return b"=" in file.read(limits.GAME_FILE_BYTES)
    return False


def find_posterior(
    spec: str, log: "LogSource | None", prior: PriorSpec, **reading: Any
) -> Posterior:
    """The posterior for GAME and LOG. A log replaces that of a bundled problem or a folder.

    `reading` holds those keywords of `Posterior.from_offers` that were given.
    """
    name = spec.strip().lower()
    if name == PRICING:
        if log is None:
            raise InputError("pricing needs a log of offers, as in: pricing offers.csv")
        return Posterior.from_offers(log, prior, **reading)
    if name not in PROBLEMS and Path(spec).is_dir():
        if not Path(spec, "game.toml").exists():
            raise InputError(f"the folder {spec} holds neither game.toml nor model.stan")
        if log is None and Path(spec, "log.csv").exists():
            log = Path(spec, "log.csv")
        spec = str(Path(spec, "game.toml"))
    if for_prices := reading.keys() - {"columns", "sheet", "encoding"}:
        raise InputError(f"--{min(for_prices).replace('_', '-')} goes with the game pricing")
    if log is not None:
        return Posterior.from_log(find_game(spec), log, prior, **reading)
    if reading:
        raise InputError("columns, a sheet or an encoding are named, but there is no log")
    if name in PROBLEMS:
        return load_problem(name, prior)
    return Posterior(find_game(spec), None, prior)
