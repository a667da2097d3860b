"""Progress on standard error, and results on standard output and on disk."""

import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import click
from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeRemainingColumn

from pmbayes.base.advice import without_flags
from pmbayes.base.progress import redirected
from pmbayes.cli import destination
from pmbayes.io import files
from pmbayes.io.folders import Clash
from pmbayes.report import terminal

if TYPE_CHECKING:  # it loads NumPy, which --help does without
    from pmbayes.results import Result


@contextmanager
def working(out: Path | None) -> Iterator[Any]:
    """Yield a progress callback. What a user's code prints goes to standard error meanwhile."""
    if out is not None:
        files.check_writable(out)
    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    bar = Progress(
        SpinnerColumn(),
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.fields[count]}"),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )
    tenths = 0

    def show(task: str, done: int, total: int) -> None:
        nonlocal tenths
        task, count = terminal.printable(task), f"{done:,}/{total:,}" if total else ""
        if not bar.tasks or bar.tasks[0].description != task:
            for old in bar.task_ids:
                bar.remove_task(old)
            bar.add_task(task, total=total or None, completed=done, count=count)
            tenths = 0
            if bar.disable:
                console.print(f"{task} {count}".strip())
        current = bar.tasks[0]
        bar.update(current.id, completed=done, count=count)
        if bar.disable and total and 10 * done // total > tenths and (current.elapsed or 0) > 10:
            tenths = 10 * done // total
            console.print(f"{task} {count}, {current.time_remaining or 0:.0f} s left")

    with bar, redirect_stdout(sys.stderr), redirected(1, 2):
        yield show


def lacked_flags(program: click.Group, name: str) -> set[str]:
    """The flags that other commands have, and the command of this `name` does not."""
    flags = {
        key: {flag for option in command.params for flag in option.opts if flag.startswith("--")}
        for key, command in program.commands.items()
    }
    return set().union(*flags.values()) - flags.get(name, set()) - {"--traceback"}


def check_folder(out: Path | None) -> None:
    """Refuse --figures for a command that will write no report."""
    wanted = click.get_current_context().meta["figures"]
    if wanted and (out is None or out.suffix.lower() == ".nc"):
        raise click.UsageError("--figures needs a folder in --out")


def finish(result: Any, out: Path | None, as_json: bool, checkpoint: Path | None = None) -> int:
    """Save and print a result, and then remove its `checkpoint`. Returns the exit status."""
    context = click.get_current_context()
    words = ["pmbayes", *context.obj]
    if result.seed is not None and not any(word.startswith("--seed") for word in words):
        words += ["--seed", str(result.seed)]
    inputs = result.inputs | destination.inputs()
    lacked = lacked_flags(cast(click.Group, context.find_root().command), str(context.info_name))
    warnings = [without_flags(warning, lacked) for warning in result.warnings]
    result = replace(result, command=shlex.join(words), inputs=inputs, warnings=warnings)
    written = None
    if out is not None and hasattr(result, "save_draws") and out.suffix.lower() == ".nc":
        result.save_draws(out)
        written = f"Draws: {out}"
    elif out is not None:
        written = f"Report: {_saved(result, out, context.meta['figures'])}"
    if as_json:
        click.echo(files.to_json(result.to_dict()), nl=False)
    else:
        terminal.show(Console(), result._document(), result.warnings)
    if "--traceback" in words:
        samplers = getattr(result, "samplers", None)
        for one in samplers.values() if isinstance(samplers, dict) else ():
            click.echo(getattr(one, "traceback", ""), err=True, nl=False)
    if written:
        click.echo(terminal.printable(written), err=as_json)
    if checkpoint is not None:
        checkpoint.unlink(missing_ok=True)
    return result.exit_status


def _saved(result: "Result", out: Path, figures: Sequence[str]) -> Path:
    """Save the report, and return its page.

    A clash that shows only now, as with a file made during the run, must not cost the run.
    """
    clashes = []
    with working(None) as progress:
        progress("Writing the report", 0, 0)
        for folder in (out, *destination.beside(out)):
            try:
                page = result.save(folder, figures)
                break
            except Clash as clash:
                clashes.append(clash)
        else:
            raise clashes[0]
    if clashes:
        destination.announce(clashes[0], page.parent)
    return page
