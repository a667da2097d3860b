"""Progress on standard error, and results on standard output and on disk."""

import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, cast

import click
from rich import progress as bars
from rich.console import Console

from pmbayes.base.errors import without_flags
from pmbayes.base.progress import Progress, redirected
from pmbayes.cli import destination
from pmbayes.io import files, folders
from pmbayes.report import terminal

if TYPE_CHECKING:  # it loads NumPy, which --help does without
    from pmbayes.results import Result


def run(work: Callable[..., "Result"], out: Path | None, checkpoint: Path | None = None) -> int:
    """Call `work(progress=...)`, save and print its result, and return the exit status.

    The `checkpoint` is removed once the result is safe.
    """
    context, draws_only = click.get_current_context(), out and destination.is_draws_file(out)
    if out is not None:
        files.check_writable(out.parent if draws_only else out)
    with _progress_bar() as progress:
        result = _for_command_line(work(progress=progress), context)
    written = None
    if out is not None and draws_only:
        result.save_draws(out)
        written = f"Draws: {out}"
    elif out is not None:
        # A clash that shows only now, as with a file made during the run, must not cost the run.
        folder = destination.first_free(out, partial(_save, result, context.meta["figures"]))
        written = f"Report: {folder / folders.PAGE}"
    if context.meta["json"]:
        click.echo(files.to_json(result.to_dict()), nl=False)
    else:
        terminal.show(Console(), result._document(), result.warnings)
    if "--traceback" in context.obj and isinstance(getattr(result, "samplers", None), dict):
        for assessed in result.samplers.values():
            click.echo(getattr(assessed, "traceback", ""), err=True, nl=False)
    if written:
        click.echo(terminal.printable(written), err=context.meta["json"])
    if checkpoint is not None:
        checkpoint.unlink(missing_ok=True)
    return result.exit_status


@contextmanager
def _progress_bar() -> Iterator[Progress]:
    """Yield a progress callback. What a user's code prints goes to standard error meanwhile."""
    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    bar = bars.Progress(
        bars.SpinnerColumn(),
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TextColumn("{task.fields[count]}"),
        bars.TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )
    tenths = 0  # of the task, as last printed. With no terminal, a long task prints each tenth.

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


def missing_flags(program: click.Group, name: str) -> set[str]:
    """The flags that other commands have, and the command of this `name` does not."""
    flags = {
        key: {flag for option in command.params for flag in option.opts if flag.startswith("--")}
        for key, command in program.commands.items()
    }
    return set().union(*flags.values()) - flags.get(name, set())


def _for_command_line(result: "Result", context: click.Context) -> "Result":
    """The result with the command that reproduces it, and with only advice that it can follow."""
    words = ["pmbayes", *context.obj]
    if result.seed is not None and not any(word.startswith("--seed") for word in words):
        words += ["--seed", str(result.seed)]
    inputs = result.inputs | destination.input_files()
    missing = missing_flags(cast(click.Group, context.find_root().command), str(context.info_name))
    warnings = [without_flags(warning, missing) for warning in result.warnings]
    return replace(result, command=shlex.join(words), inputs=inputs, warnings=warnings)


def _save(result: "Result", figures: Sequence[str], folder: Path) -> None:
    with _progress_bar() as progress:
        progress("Writing the report", 0, 0)
        result.save(folder, figures)
