"""The commands that set models side by side."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click

import pmbayes as pb
from pmbayes.backends.names import STAN_DATA, names_a_model
from pmbayes.base.progress import Progress
from pmbayes.cli import arguments, options
from pmbayes.cli.destination import report_folder
from pmbayes.cli.options import command, option, repeatable
from pmbayes.cli.output import run
from pmbayes.io import suffixes


@command
@click.argument("words", nargs=-1, required=True, metavar="MODEL [DATA] MODEL [DATA]")
@repeatable("--rename", "Pair a variable of the second with the first's.", metavar="THEIRS=OURS")
@option("--tolerance", "How far the densities may disagree. Raise it for ODEs.", default=1e-6)
@options.output("pmbayes-equivalence")
@options.seed
def equivalent(words: tuple[str, ...], out: Path, **settings: Any) -> int:
    """Check that two PyMC models or Stan programs define the same posterior.

    A MODEL is model.py:function, which returns a pm.Model, or model.stan. Either may take a DATA
    file. Their parameterisations and names may differ.
    """
    models, data = _with_their_data(words)
    if len(models) != 2:
        raise click.UsageError(f"equivalent takes two models, not {len(models)}")
    out = report_folder(out)
    return run(partial(pb.equivalent, *models, data=data, **settings), out)


@command
@click.argument("name", metavar="MODEL|GAME")
@click.argument("data", required=False, metavar="[DATA|LOG]")
@click.argument("more", nargs=-1, metavar="[MODEL [DATA]]...")
@repeatable(
    "--model models",
    "One more MODEL. For a game: multinomial[:PRIOR], lognormal, loglogistic or file.py:function.",
)
@options.output("pmbayes-comparison")
@options.seed
@options.prior
@options.log_reading
def compare(name: str, data: str | None, more: tuple[str, ...], out: Path, **settings: Any) -> int:
    """Rank models of the same observations by PSIS leave-one-out.

    A MODEL is model.py:function, which returns a pm.Model, or model.stan with its DATA file. A Stan
    program must generate log_lik. With a GAME, which pmbayes --help lists, --model names models of
    its LOG.
    """
    out, models = report_folder(out), settings.pop("models")

    def work(progress: Progress) -> "pb.Comparison":
        if names_a_model(name):
            arguments.refuse_game_options(settings)
            words = [word for word in (name, data, *more, *models) if word]
            listed, shared = _with_their_data(words)
            return pb.compare(listed, data=shared, progress=progress, **settings)
        if more:
            raise click.UsageError(f"{more[0]} is one argument too many: name models with --model")
        posterior = arguments.posterior_of(name, data, settings)
        return pb.compare(posterior, models or None, progress=progress, **settings)

    return run(work, out)


def _with_their_data(words: Sequence[str]) -> tuple[list[Any], str | None]:
    """The models on a command line, each with any file of data that follows it.

    If there is only one such file, it is returned too, for the models that need data and have none.
    """
    pairs: list[tuple[str, str | None]] = []
    for word in words:
        if names_a_model(word):
            pairs.append((word, None))
        elif not word.lower().endswith(STAN_DATA):
            hint = "; judge compares draws" if suffixes.has(word, suffixes.DRAWS) else ""
            raise click.UsageError(
                f"{word} is not model.py:function, model.stan or data.json{hint}"
            )
        elif pairs and pairs[-1][1] is None:
            pairs[-1] = pairs[-1][0], word
        else:
            raise click.UsageError(f"{word} must follow the model whose data it holds")
    data_files = {data for _, data in pairs if data}
    shared = data_files.pop() if len(data_files) == 1 else None
    return [(model, data) if data else model for model, data in pairs], shared


COMMANDS = (equivalent, compare)
