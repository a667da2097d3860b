"""From the words of a command line to the arguments of the library's functions."""

import glob
from pathlib import Path
from typing import Any

import click

import pmbayes as pb
from pmbayes.base.loading import by_name

Settings = dict[str, Any]  # a command's options, by the names of the library's parameters
_READING = ("unit_cost", "sheet", "encoding", "skip_unanswered", "bins", "by", "within", "pooled")


def posterior_of(game: str, log: str | None, settings: Settings) -> "pb.Posterior":
    """A game's posterior. The prior and the log's options are taken out of `settings`."""
    from pmbayes.monitoring.problems import find_posterior

    return find_posterior(game, log, settings.pop("prior"), **_pop_log_options(settings))


def refuse_game_options(settings: Settings) -> None:
    """Check that no option for a game was given with a model, and take them out of `settings`."""
    misplaced = ["prior"] if settings.pop("prior") is not None else [*_pop_log_options(settings)]
    if misplaced:
        key = misplaced[0]
        flag = "naming a column" if key == "columns" else f"--{key.replace('_', '-')}"
        raise click.UsageError(f"{flag} goes with a game, not with a model")


def _pop_log_options(settings: Settings) -> Settings:
    """Take the log's options out of `settings`, and return those that were set."""
    flags = [key for key in settings if key.endswith("_column")]
    columns = {key.removesuffix("_column"): settings.pop(key) for key in flags}
    found = {key: settings.pop(key, None) for key in _READING}
    found["columns"] = {role: name for role, name in columns.items() if name not in (None, ())}
    return {key: x for key, x in found.items() if x not in (None, (), {}) and x is not False}


def draw_files(patterns: tuple[str, ...]) -> dict[str, list[str]]:
    """Each pattern's files, which are one sampler's chains, under its stem if that is unique."""
    from pmbayes.io.draws import stem

    stems = [stem(pattern).strip("*?_-.") or "draws" for pattern in patterns]
    names = by_name(stems if len(set(stems)) == len(stems) else patterns, "sampler")
    return dict(zip(names, map(chain_files, patterns), strict=True))


def chain_files(pattern: str) -> list[str]:
    """The files that a pattern matches. A file's own name, or one that matches none, stays."""
    return [pattern] if Path(pattern).exists() else sorted(glob.glob(pattern)) or [pattern]
