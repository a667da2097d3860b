"""The commands for partial-monitoring games and logs of prices."""

import sys
from functools import partial
from pathlib import Path
from typing import Any

import click

import pmbayes as pb
from pmbayes.base.progress import Progress
from pmbayes.cli import options
from pmbayes.cli.arguments import posterior_of
from pmbayes.cli.destination import optional_output, report_folder
from pmbayes.cli.options import command, option, repeatable, was_given
from pmbayes.cli.output import run

_SAMPLERS = "exact, tspm, tspm:R, gaussian, mcmc, laplace, advi or file.py:function"
_CHECKPOINT = "unfinished.sqlite"
_TRUTH = (
    "The outcomes' true chances, or a bandit's arms' means. Pricing games of 2 to 7 prices default "
    "to the paper's."
)


def _numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.replace(",", " ").split()]
    except ValueError:
        raise click.BadParameter(f'"{text}" is not a list of numbers such as 0.5,0.3,0.2') from None


def _truths(text: str) -> str | list[float]:
    is_file = Path(text).suffix.lower() in (".csv", ".tsv", ".txt", ".xlsx") or Path(text).is_file()
    return text if is_file or text.strip().lower() in ("prior", "posterior") else _numbers(text)


_truth = option("--truth", _TRUTH, type=_numbers, metavar="P1,P2,...")
_jobs = option("--jobs", "Threads. By default one per core.", type=int)


@command
@click.argument("game")
@click.argument("log", required=False)
@option("--by", "For pricing: set this column's segments side by side.", metavar="COLUMN")
@option("--sampler", f"{_SAMPLERS}.", default="exact")
@option("--draws", "How many to draw.", default=10_000)
@option("--batch", "How many plays of the next batch to split among the actions.", default=100)
@options.output(
    None, "FILE.nc for the draws, or a folder for a report too. For pricing: pmbayes-pricing."
)
@options.seed
@options.prior
@options.budget
@options.log_reading
def sample(game: str, log: str | None, out: Path | None, **settings: Any) -> int:
    """Draw from a game's posterior, or find the best price in a log of prices.

    pmbayes --help lists each GAME, and the layouts of a LOG.
    """
    if out is None and game.strip().lower() == "pricing":
        out = Path("pmbayes-pricing")

    def work(progress: Progress) -> "pb.Summary":
        posterior = posterior_of(game, log, settings)
        if sys.stderr.isatty():  # a spinner that leaves no line behind
            progress("Drawing", 0, 0)
        return pb.summarize(posterior, **settings)

    return run(work, optional_output(out, "draws.nc"))


@command
@click.argument("game")
@click.argument("log", required=False)
@option(
    "--truth",
    f"{_TRUTH} Or prior, to draw one for each trial, or a FILE with one in each row.",
    type=_truths,
    metavar="P1,P2,...",
)
@repeatable(
    "--policy policies",
    "horizon-ucb, ids, mario or hindsight, each with an optional :SAMPLER; a sampler for Thompson "
    "sampling; cbp, randcbp, pm-dmed, bpm-ts, bpm-least, feedexp3, random or file.py:Class. By "
    "default exact; with a LOG, ids too.",
)
@option("--horizon", "Rounds per trial, with the warm-up.", default=10_000)
@option("--trials", "Trials of each policy; or one per row of a file of truths.", default=100)
@option(
    "--warmup",
    "Forced plays of each action. By default the paper's for its samplers, or else 0.",
    type=int,
)
@option("--lower-bound", "Plot the lower bound C ln t beside the regrets.", is_flag=True)
@_jobs
@options.scheduler
@options.output("pmbayes-simulation")
@options.seed
@options.prior
@options.budget
@options.log_reading
def simulate(game: str, log: str | None, out: Path, **settings: Any) -> int:
    """Measure the regret of policies in a game.

    With a LOG, each trial starts from its posterior, and draws its truth from that. If it is
    stopped, the same command resumes.
    """
    out = report_folder(out, "trials.nc", "trials.csv", checkpoint=_CHECKPOINT)
    settings["checkpoint"] = out / _CHECKPOINT
    if not settings["policies"]:
        settings["policies"] = ["exact"] if log is None else ["exact", "ids"]
    if not was_given("trials"):
        del settings["trials"]

    def work(progress: Progress) -> "pb.Simulation":
        posterior = posterior_of(game, log, settings)
        start = posterior.game if log is None else posterior
        return pb.simulate(start, prior=posterior.prior, progress=progress, **settings)

    return run(work, out, out / _CHECKPOINT)


@command
@click.argument("file")
@_jobs
@options.scheduler
@options.output("pmbayes-experiment")
@options.seed
def experiment(file: str, seed: int, out: Path, **settings: Any) -> int:
    """Simulate the grid of games, truths and policies in a TOML FILE.

    If it is stopped, the same command resumes.
    """
    out = report_folder(out, "experiment.csv", checkpoint=_CHECKPOINT)
    settings.update(checkpoint=out / _CHECKPOINT, seed=seed if was_given("seed") else None)
    return run(partial(pb.experiment, file, **settings), out, out / _CHECKPOINT)


@command
@click.argument("game")
@_truth
@repeatable("--sampler samplers", f"{_SAMPLERS}. By default gaussian and exact.")
@option("--policy", "The policy that plays the run.", default="exact")
@option("--horizon", "Rounds in the run.", default=10_000)
@option("--checkpoints", "At how many rounds to validate.", default=5)
@options.output("pmbayes-audit")
@options.seed
@options.prior
def audit(game: str, out: Path, **settings: Any) -> int:
    """Validate samplers at checkpoints along one bandit run."""
    from pmbayes.monitoring.problems import find_game

    out = report_folder(out)
    if not settings["samplers"]:
        del settings["samplers"]
    return run(partial(pb.audit, find_game(game), **settings), out)


@command
@click.argument("game")
@_truth
@options.output(None, "A folder for a report. With three outcomes it plots each action's cell.")
def analyze(game: str, truth: list[float] | None, out: Path | None) -> int:
    """Classify a game as trivial, easy, hard or hopeless."""
    from pmbayes.monitoring.problems import find_game

    return run(lambda progress: pb.analyze(find_game(game), truth), optional_output(out))


COMMANDS = (sample, simulate, experiment, audit, analyze)
