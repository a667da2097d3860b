"""Where a command's results go, settled before any work so that no run ends in a lost file."""

import glob
import os
from collections.abc import Callable, Sequence
from pathlib import Path

import click

from pmbayes.base.errors import InputError
from pmbayes.cli.options import was_given
from pmbayes.io import folders
from pmbayes.io.folders import Clash
from pmbayes.report.terminal import printable

_TRIES = 100  # folders beside the default one


def report_folder(out: Path, *attachments: str, checkpoint: str = "") -> Path:
    """The folder for a report with these `attachments`, whose names may be patterns.

    An --out that would cost a file is refused. The default folder gives way to one beside it.
    """
    context, read = click.get_current_context(), input_files()
    figures = [f"figure-*.{form}" for form in context.meta["figures"]]
    names = [folders.PAGE, folders.RECORD, *attachments, *figures]
    is_default = not was_given("out")

    def check(folder: Path) -> None:
        if is_default and folders.holds(folder, read):
            raise Clash(f"{folder} holds an input")
        if is_default and os.path.lexists(folder) and not folder.is_dir():
            raise Clash(f"{folder} is not a folder")
        folders.check(folder, names, read)
        if checkpoint:
            from pmbayes.io import checkpoint as checkpoints  # it loads NumPy

            checkpoints.check(folder / checkpoint)

    if is_default:
        return first_free(out, check)
    try:
        check(out)
    except Clash as clash:
        raise InputError(f"{clash.reason}; give --out another folder") from None
    return out


def first_free(out: Path, attempt: Callable[[Path], object]) -> Path:
    """`out`, or else the first folder beside it on which `attempt` raises no `Clash`."""
    stem = out / "pmbayes" if out.name in ("", "..") else out  # for "." they lie inside it
    reason = ""
    for folder in (out, *(stem.with_name(f"{stem.name}-{k}") for k in range(2, _TRIES))):
        try:
            attempt(folder)
        except Clash as clash:
            reason = reason or clash.reason
            continue
        if reason:
            click.echo(printable(f"{reason}, so the report goes to {folder}."), err=True)
        return folder
    raise InputError(f"neither {out} nor any folder beside it is free; name one with --out")


def optional_output(out: Path | None, *attachments: str) -> Path | None:
    """As `report_folder`, where a report is optional. `out` may also be a file for the draws."""
    if out is not None and not is_draws_file(out):
        return report_folder(out, *attachments)
    if click.get_current_context().meta["figures"]:
        raise click.UsageError("--figures needs a folder in --out")
    try:
        if out is not None:
            folders.check_draws_file(out, input_files())
    except Clash as clash:
        raise InputError(f"{clash.reason}; give --out another name") from None
    return out


def is_draws_file(out: Path) -> bool:
    """Whether --out names a file for the draws alone, which only `sample` writes."""
    return out.suffix.lower() == ".nc" and click.get_current_context().info_name == "sample"


def judged_files(samplers: Sequence[str]) -> list[str]:
    """The files that a verdict may write. A sampler's number depends on which others gave draws."""
    numbers = range(1, len(samplers) + 1)
    draws = [folders.draws_name(k, name) for k in numbers for name in samplers]
    return ["reference.nc", "estimates.csv", "estimates.tex", *draws]


def input_files() -> set[Path]:
    """The files that the running command's arguments name: plainly, by a pattern, or as code."""
    found = set()
    for value in click.get_current_context().params.values():
        for word in value if isinstance(value, tuple) else [value]:
            if isinstance(word, str):
                spellings = [word, word.rpartition(":")[0], *glob.glob(word)]
                found |= {Path(path) for path in spellings if os.path.exists(path)}
    return found
