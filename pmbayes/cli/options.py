"""The options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def _together(*decorators: Decorator) -> Decorator:
    def apply(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def _numbers(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    try:
        return None if text is None else [float(part) for part in text.replace(",", " ").split()]
    except ValueError:
        raise click.BadParameter(f'"{text}" is not a list of numbers such as 0.5,0.3,0.2') from None


def number(flag: str, default: float | None, text: str, kind: type = int) -> Decorator:
    """A numeric option that shows its default."""
    return click.option(flag, type=kind, default=default, show_default=True, help=text)


def several(flag: str, name: str, text: str) -> Decorator:
    """An option that may be given many times."""
    return click.option(flag, name, multiple=True, metavar="NAME", help=f"{text} Repeatable.")


def out(default: str | None, text: str = "The folder for the report.") -> Decorator:
    """Where results go."""
    return click.option(
        "--out", type=click.Path(path_type=Path), default=default, show_default=True, help=text
    )


as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object instead.")
truth = click.option(
    "--truth",
    callback=_numbers,
    metavar="P1,P2,...",
    help="The outcomes' true chances. Pricing games of 2 to 7 prices default to the paper's.",
)
budget = number("--budget", None, "The most proposals a chain, or a round, may take.")
cache = click.option(
    "--cache/--no-cache", default=True, help="Whether to keep healthy references, and reuse them."
)
seeded = _together(
    number("--seed", 1, "The same seed gives the same numbers."),
    as_json,
    click.option(
        "--traceback",
        is_flag=True,
        expose_value=False,
        help="Show the traceback of a failure in your code.",
    ),
)
common = _together(
    click.option(
        "--prior",
        metavar="PRIOR",
        help="gaussian:LAMBDA, dirichlet:ALPHA or file.py:function.  [default: gaussian:0.001]",
    ),
    seeded,
)
tolerances = _together(
    number("--shift", 0.1, "The shift, in posterior sd, that a match rules out.", float),
    number("--spread", 0.1, "The relative error in sd that a match rules out.", float),
)
verdict = _together(several("--var", "var", "Judge this variable only."), tolerances)
chains = _together(
    number("--draws", 5000, "Draws a chain, for each sampler."),
    number("--chains", 4, "Chains for each sampler."),
)
log = _together(
    click.argument("log", required=False),
    click.option(
        "--action-column", "--price-column", metavar="NAME", help="LOG's header for the action."
    ),
    click.option(
        "--feedback-column",
        "--bought-column",
        metavar="NAME",
        help="LOG's header for what it showed.",
    ),
    click.option("--count-column", metavar="NAME", help="LOG's header for how many times."),
    number("--unit-cost", None, "For pricing: what each sale costs.", float),
)
