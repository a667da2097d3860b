"""Where a command's results go, settled before any work so that no run ends in a lost file."""

import glob
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from pmbayes.base.errors import InputError
from pmbayes.io import folders
from pmbayes.io.folders import Clash

_TRIES = 100  # folders beside the default one


def report_folder(out: Path, *attachments: str, checkpoint: str = "") -> Path:
    """The folder for a report with these `attachments`, whose names may be patterns.

    An --out that would cost a file is refused. The default folder gives way to one beside it.
    """
    context, read = click.get_current_context(), inputs()
    figures = [f"figure-*.{form}" for form in context.meta["figures"]]
    names = [folders.PAGE, folders.RECORD, *attachments, *figures]
    is_default = context.get_parameter_source("out") is click.core.ParameterSource.DEFAULT
    first = None
    for folder in (out, *beside(out)):
        try:
            if is_default and folders.holds(folder, read):
                raise Clash(f"{folder} holds an input")
            if is_default and os.path.lexists(folder) and not folder.is_dir():
                raise Clash(f"{folder} is not a folder")
            folders.check(folder, names, read)
            if checkpoint:
                from pmbayes.io import checkpoint as checkpoints  # it loads NumPy

                checkpoints.check(folder / checkpoint)
        except Clash as clash:
            if not is_default:
                raise InputError(f"{clash.reason}; give --out another folder") from None
            first = first or clash
        else:
            if first:
                announce(first, folder)
            return folder
    raise InputError(f"neither {out} nor any folder beside it is free; name one with --out")


def draws_file(out: Path) -> Path:
    """The file for the draws alone, unless writing it would cost another."""
    try:
        folders.check_draws_file(out, inputs())
    except Clash as clash:
        raise InputError(f"{clash.reason}; give --out another name") from None
    return out


def judged_files(samplers: Sequence[str]) -> list[str]:
    """The files beside a verdict on these samplers. One that gives no draws takes no number."""
    numbers = range(1, len(samplers) + 1)
    return ["reference.nc", *(folders.draws_name(k, name) for k in numbers for name in samplers)]


def beside(out: Path) -> Iterator[Path]:
    """The folders to try in place of `out`. For "." they lie inside it."""
    stem = out / "pmbayes" if out.name in ("", "..") else out
    return (stem.with_name(f"{stem.name}-{number}") for number in range(2, _TRIES))


def announce(clash: Clash, folder: Path) -> None:
    """Say why the report goes to `folder`."""
    from pmbayes.report.terminal import printable

    click.echo(printable(f"{clash.reason}, so the report goes to {folder}."), err=True)


def inputs() -> set[Path]:
    """The files that the running command's arguments name: plainly, by a pattern, or as code."""
    found = set()
    for value in click.get_current_context().params.values():
        for word in value if isinstance(value, tuple) else [value]:
            if isinstance(word, str):
                spellings = [word, word.rpartition(":")[0], *glob.glob(word)]
                found |= {Path(one) for one in spellings if os.path.exists(one)}
    return found
