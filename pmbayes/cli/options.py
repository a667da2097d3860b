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


def _truths(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    named = text and (text.strip().lower() in ("prior", "posterior") or Path(text).is_file())
    is_path = text and Path(text).suffix.lower() in (".csv", ".tsv", ".txt", ".xlsx")
    return text if named or is_path else _numbers(context, option, text)


def number(flag: str, default: float | None, text: str, kind: type = int) -> Decorator:
    """A numeric option that shows its default."""
    return click.option(flag, type=kind, default=default, show_default=True, help=text)


def several(flag: str, name: str, text: str) -> Decorator:
    """An option that may be given many times."""
    return click.option(flag, name, multiple=True, metavar="NAME", help=f"{text} Repeatable.")


def out(default: str | None, text: str = "The folder for the report.") -> Decorator:
    """Where results go."""
    return _together(
        click.option(
            "--out", type=click.Path(path_type=Path), default=default, show_default=True, help=text
        ),
        click.option(
            "--figures",
            type=click.Choice(["pdf", "svg"], case_sensitive=False),
            multiple=True,
            expose_value=False,
            callback=lambda context, _, formats: context.meta.update(figures=formats),
            help="Also write each figure in this format, beside the report. Repeatable.",
        ),
    )


_TRUTH = (
    "The outcomes' true chances, or a bandit's arms' means. Pricing games of 2 to 7 prices default "
    "to the paper's."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object instead.")
truth = click.option(
    "--truth",
    callback=_numbers,
    metavar="P1,P2,...",
    help=_TRUTH,
)
truths = click.option(
    "--truth",
    callback=_truths,
    metavar="P1,P2,...",
    help=f"{_TRUTH} Or prior, for a draw a trial, or a FILE with one a row.",
)
scheduler = click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler.")
running = _together(number("--jobs", None, "Threads. By default one a core."), scheduler)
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
        help="Show the traceback of a failure.",
    ),
)
common = _together(
    click.option(
        "--prior",
        metavar="PRIOR",
        help="gaussian:LAMBDA, dirichlet:ALPHA or file.py:function. By default the nearly flat "
        "gaussian:0.001, or for most logs of prices a light Dirichlet.",
    ),
    seeded,
)
tolerances = _together(
    number("--shift", 0.1, "The shift, in posterior sd, that a match rules out.", float),
    number("--spread", 0.1, "The relative error in sd that a match rules out.", float),
)
choice = _together(
    several("--var", "var", "Look at this variable only."),
    click.option(
        "--sort",
        metavar="A,B,...",
        help="For exchangeable labels: order each draw's components by A, and carry B along.",
    ),
    click.option(
        "--rename",
        multiple=True,
        metavar="THEIRS=OURS",
        help="Read a column or variable of the draws under another name, as in b_x=b[2] or "
        "beta=b. Repeatable.",
    ),
)
verdict = _together(choice, tolerances)
chains = number("--chains", 4, "Chains for each sampler.")
_PRICE_COLUMNS = {
    "visitors": "how many saw the price",
    "conversions": "how many of those bought",
    "yes": "how many said yes",
    "no": "how many said no",
    "bid1": "the first bid",
    "answer1": "the answer to it",
    "bid2": "the second bid",
    "answer2": "the answer to that",
    "bidh": "the second bid after a yes",
    "bidl": "the second bid after a no",
    "answers": "both answers, as yy, yn, ny or nn",
    "lower": "the least that the valuation can be",
    "upper": "what the valuation is under",
    "wtp": "the most that a person says they would pay",
}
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
    click.option(
        "--id-column", metavar="NAME", help="For pricing: the person, who may answer often."
    ),
    *(
        click.option(f"--{role}-column", metavar="NAME", help=f"For pricing: {what}.")
        for role, what in _PRICE_COLUMNS.items()
    ),
    click.option("--weight-column", metavar="NAME", help="For pricing: each answer's weight."),
    click.option("--cost-column", metavar="NAME", help="For pricing: what each sale costs."),
    several("--ignore-column", "ignore_column", "A column of LOG that has no bearing."),
    click.option(
        "--once-per",
        "once_column",
        metavar="NAME",
        help="For pricing: count each of these people once, at the first price that they saw.",
    ),
    several("--within", "within", "For pricing: compare prices inside each of its values."),
    click.option(
        "--pooled",
        is_flag=True,
        help="For pricing: the plain reading, with no column that you did not name.",
    ),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook that holds LOG."),
    click.option("--encoding", metavar="NAME", help="LOG's, such as cp1252.  [default: UTF-8]"),
    click.option(
        "--skip-unanswered", is_flag=True, help="For pricing: pass over blanks and don't-knows."
    ),
    number("--bins", None, "For pricing: group the prices into so many."),
    number("--unit-cost", None, "For pricing: what each sale costs.", float),
)
