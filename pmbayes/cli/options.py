"""The options that several commands share, and the groups in which --help lists them."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click

Function = Callable[..., Any]
Decorator = Callable[[Function], Function]

OWN = "Options"
VARIABLES = "Options that choose variables"
COMMON = "Common options"
GAME = "Options for a game"
LOG = "Options for a game's LOG"
PRICES = "Options for a LOG of prices, with the game pricing"
_HEADINGS = (OWN, VARIABLES, COMMON, GAME, LOG, PRICES)  # in the order of --help


class _GroupedOption(click.Option):
    def __init__(self, *flags: Any, group: str, **settings: Any) -> None:
        super().__init__(*flags, **settings)
        self.group = group


class _GroupedCommand(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        groups: dict[str, list[tuple[str, str]]] = {heading: [] for heading in _HEADINGS}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (row := parameter.get_help_record(ctx)):
                groups[getattr(parameter, "group", COMMON)].append(row)  # --help has no group
        for heading, rows in groups.items():
            if rows:
                with formatter.section(heading):
                    formatter.write_dl(rows)


def command(function: Function) -> click.Command:
    """Make a command whose --help lists its options in groups, its own first."""
    return click.command(cls=_GroupedCommand)(function)


def option(flags: str, text: str, group: str = OWN, **settings: Any) -> Decorator:
    """An option with this help. `flags` has its spellings, and any parameter name, with spaces."""
    settings = {"show_default": True, **settings}
    return click.option(*flags.split(), help=text, cls=_GroupedOption, group=group, **settings)


def repeatable(flags: str, text: str, group: str = OWN, metavar: str = "NAME") -> Decorator:
    """An option that may be given many times."""
    return option(flags, f"{text} Repeatable.", group, multiple=True, metavar=metavar)


def output(default: str | None, text: str = "The folder for the report.") -> Decorator:
    """--out, which the command receives, and --figures and --json, which `output.run` looks up."""
    kept = {"expose_value": False, "callback": _keep_in_context}
    formats = click.Choice(["pdf", "svg"], case_sensitive=False)
    figures = "Also write each figure in this format, beside the report. Repeatable."
    return _together(
        option("--out", text, COMMON, type=click.Path(path_type=Path), default=default),
        option("--figures", figures, COMMON, type=formats, multiple=True, **kept),
        option("--json", "Print one JSON object in place of text.", COMMON, is_flag=True, **kept),
        option("--traceback", "Show the traceback of a failure.", COMMON, is_flag=True, **kept),
    )


def was_given(name: str) -> bool:
    """Whether the command line sets this parameter, even if to its default."""
    source = click.get_current_context().get_parameter_source(name)
    return source is not click.core.ParameterSource.DEFAULT


def _keep_in_context(context: click.Context, parameter: click.Parameter, value: object) -> None:
    context.meta[str(parameter.name)] = value


def _together(*decorators: Decorator) -> Decorator:
    def apply(function: Function) -> Function:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


seed = option("--seed", "The same seed gives the same numbers.", COMMON, default=1)
scheduler = option("--scheduler", "Run on this Dask scheduler.", metavar="ADDRESS")
budget = option("--budget", "The most proposals a chain, or a round, may take.", GAME, type=int)
prior = option(
    "--prior",
    "gaussian:LAMBDA, dirichlet:ALPHA or file.py:function. By default the nearly flat "
    "gaussian:0.001, or for most logs of prices a light Dirichlet.",
    GAME,
    metavar="PRIOR",
)
chains = option("--chains", "Chains for each sampler.", default=4)
cache = option("--cache/--no-cache", "Keep healthy references, and reuse them.", default=True)
tolerances = _together(
    option("--shift", "The shift, in posterior sd, that a match rules out.", default=0.1),
    option("--spread", "The relative error in sd that a match rules out.", default=0.1),
)
quantities = repeatable(
    "--quantity quantities",
    "A function of a dict of draws, which gives a number, an array or a boolean for each.",
    metavar="FILE.py:FUNCTION",
)
gradients = option(
    "--gradients",
    "The most gradients for the exact moves of a fit, or for a large model's NUTS. By default the "
    "moves take 15,000, and up to a million on a small model.",
    type=int,
)
accuracy = repeatable(
    "--accuracy",
    "Ask whether a quantity or variable is within this of the reference, in its own units. The "
    "exit status then follows the answers.",
    metavar="NAME=TOLERANCE",
)
variables = _together(
    repeatable("--var", "Look at this variable only.", VARIABLES),
    option(
        "--sort",
        "For exchangeable labels: order each draw's components by A, and carry B along.",
        VARIABLES,
        metavar="A,B,...",
    ),
    repeatable(
        "--rename",
        "Read a column or variable of the draws under another name, as in b_x=b[2] or beta=b.",
        VARIABLES,
        metavar="THEIRS=OURS",
    ),
)
_PRICE_COLUMNS = {
    "id": "the person, who may answer often",
    "visitors": "how many saw the price",
    "conversions": "how many of those bought",
    "yes": "how many said yes",
    "no": "how many said no",
    "bid1": "the first bid",
    "answer1": "the answer to the first bid",
    "bid2": "the second bid",
    "answer2": "the answer to the second bid",
    "bidh": "the second bid after a yes",
    "bidl": "the second bid after a no",
    "answers": "both answers, as yy, yn, ny or nn",
    "lower": "the least that the valuation can be",
    "upper": "what the valuation is under",
    "wtp": "the most that a person says they would pay",
    "weight": "each answer's weight",
    "cost": "what each sale costs",
}


_named = partial(option, metavar="NAME")
log_reading = _together(
    _named("--action-column --price-column", "The column for the action.", LOG),
    _named("--feedback-column --bought-column", "The column for what the action showed.", LOG),
    _named("--count-column", "The column for how many times a row happened.", LOG),
    repeatable("--ignore-column", "A column that has no bearing on the result.", LOG),
    _named("--sheet", "The sheet of a workbook that holds the log.", LOG),
    _named("--encoding", "The log's encoding, such as cp1252.  [default: UTF-8]", LOG),
    option("--unit-cost", "What each sale costs.", PRICES, type=float),
    option("--bins", "Group the prices into this many.", PRICES, type=int),
    repeatable("--within", "Compare prices inside each value of this column.", PRICES),
    _named("--once-per once_column", "Count each person here once, at their first price.", PRICES),
    option("--pooled", "Use no other column that you did not name.", PRICES, is_flag=True),
    option("--skip-unanswered", "Pass over blanks and don't-knows.", PRICES, is_flag=True),
    *(
        _named(f"--{role}-column", f"The column for {meaning}.", PRICES)
        for role, meaning in _PRICE_COLUMNS.items()
    ),
)
