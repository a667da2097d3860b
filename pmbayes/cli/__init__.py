"""The command line: it parses, calls and prints.

A command imports the library only when it runs, so that --help is instant.
"""

import atexit
import io
import sys
import traceback
from collections.abc import Sequence
from typing import NoReturn

import click

from pmbayes.base.errors import InputError, SamplerError, describe, traceback_of, without_flags
from pmbayes.base.memory import collect_garbage_seldom, skip_last_collection
from pmbayes.cli import games, models, samplers
from pmbayes.cli.output import missing_flags
from pmbayes.report.terminal import printable


@click.group(
    commands=[*samplers.COMMANDS, *models.COMMANDS, *games.COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="pmbayes")
def program() -> None:
    """Does this fast sampler draw from the right posterior, and what does it cost if it doesn't?

    \b
    MODEL is one of
      model.py:function  a function that returns a pm.Model
      model.stan         a Stan program, which its DATA file follows
      a hard problem     funnel, banana, eight-schools, mixture, ill-conditioned, heavy-tails
    GAME is a partial-monitoring game, one of
      a bundled survey   exxon-valdez, exxon-valdez-double, kristrom, crime
      a bundled case     pricing-3-empty, pricing-5-boundary, pricing-5-huge, pricing-7-early,
                         pricing-7-late, pricing-50, bandit-3, random-8
      a catalogue name   dp-easy:5, dp-hard:7, bernoulli-bandit:3, duelling-bandit:3,
                         apple-tasting, label-efficient, full-information:3
      pricing            built from the prices in LOG
      a TOML file
    LOG is a CSV or .xlsx file with columns action,feedback, and optionally count. For pricing:
      price,bought   price,yes,no   price,visitors,conversions   lower,upper
      bid1,answer1,bid2,answer2     bid1,bidh,bidl,answers
    """


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run a command. A failure is one line on standard error, and an exit status."""
    if arguments is None:
        collect_garbage_seldom()
        atexit.register(skip_last_collection)
    words = list(sys.argv[1:] if arguments is None else arguments)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A file or pipe gets UTF-8. A console gets an escape for what it cannot show.
            stream.reconfigure(
                encoding=None if stream.isatty() else "utf-8", errors="backslashreplace"
            )
    parsed = [word for word in words if word != "--traceback"]  # so it may stand anywhere
    try:
        status = program.main(parsed or ["--help"], "pmbayes", standalone_mode=False, obj=words)
    except click.ClickException as error:
        _fail(error.format_message(), 2)
    except (InputError, OSError, SamplerError) as error:
        if "--traceback" in words:
            click.echo(traceback_of(error), err=True, nl=False)
        message = without_flags(str(error), missing_flags(program, parsed[0]))
        _fail(message, 2 if isinstance(error, InputError | OSError) else 3)
    except (click.Abort, KeyboardInterrupt):
        _fail("interrupted", 130)
    except Exception as error:  # Python would exit with 1, which here means "differs"
        if "--traceback" in words:
            traceback.print_exc()
        _fail(f"this is a bug in pmbayes, and --traceback shows more: {describe(error)}", 4)
    sys.exit(status or 0)


def _fail(message: str, status: int) -> NoReturn:
    click.echo(f"pmbayes: {printable(message)}", err=True)
    sys.exit(status)
