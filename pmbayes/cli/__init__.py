"""The command line: it parses, calls and prints."""

import io
import sys
import traceback
from collections.abc import Sequence
from typing import NoReturn

import click

from pmbayes.base.advice import without_flags
from pmbayes.base.errors import InputError, SamplerError, describe, traceback_of
from pmbayes.cli.commands import pmbayes
from pmbayes.cli.output import lacked_flags


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run a command. A failure is one line on standard error, and an exit status."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A file or pipe gets UTF-8. A console gets an escape for what it cannot show.
            stream.reconfigure(
                encoding=None if stream.isatty() else "utf-8", errors="backslashreplace"
            )
    parsed = [word for word in words if word != "--traceback"]  # so every command takes it
    try:
        status = pmbayes.main(parsed or ["--help"], "pmbayes", standalone_mode=False, obj=words)
    except click.ClickException as error:
        _fail(error.format_message(), 2)
    except (InputError, OSError, SamplerError) as error:
        if "--traceback" in words:
            click.echo(traceback_of(error), err=True, nl=False)
        message = without_flags(str(error), lacked_flags(pmbayes, parsed[0]))
        _fail(message, 2 if isinstance(error, InputError | OSError) else 3)
    except (click.Abort, KeyboardInterrupt):
        _fail("interrupted", 130)
    except Exception as error:  # Python would exit with 1, which here means "differs"
        if "--traceback" in words:
            traceback.print_exc()
        _fail(f"this is a bug in pmbayes, and --traceback shows more: {describe(error)}", 4)
    sys.exit(status or 0)


def _fail(message: str, status: int) -> NoReturn:
    from pmbayes.report.terminal import printable

    click.echo(f"pmbayes: {printable(message)}", err=True)
    sys.exit(status)
