"""The commands that check samplers and their draws."""

import sys
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import click

import pmbayes as pb
from pmbayes.backends.names import names_a_model
from pmbayes.base.background import second_process
from pmbayes.base.limits import cores
from pmbayes.base.loading import names_a_file
from pmbayes.base.progress import Progress
from pmbayes.cli import arguments, options
from pmbayes.cli.destination import judged_files, report_folder
from pmbayes.cli.options import GAME, command, option, repeatable
from pmbayes.cli.output import run

_DEFAULT_REFERENCE = "By default a problem's exact or published draws, or else NUTS."
_DEFAULT_SAMPLERS = ("tspm", "gaussian", "exact", "advi", "laplace", "nuts")  # of any posterior


@command
@click.argument("name", default="exxon-valdez", metavar="[MODEL|GAME]")
@click.argument("data", required=False, metavar="[DATA|LOG]")
@repeatable(
    "--sampler samplers",
    "file.py:function, nuts, advi, laplace or pathfinder. For PyMC also fullrank-advi and smc; "
    "for a game, exact, tspm, tspm:R, gaussian and mcmc. By default advi and laplace, "
    "or for a game tspm, gaussian and exact.",
)
@repeatable(
    "--draws-from",
    "Judge draws made elsewhere: netCDF, Zarr, CSV, CODA, Parquet, JSON, .npy, .npz or emcee's "
    "HDF5. A quoted pattern joins files as chains.",
    metavar="FILE",
)
@option(
    "--reference",
    "pymc or stan for NUTS, exact, or a saved reference.nc. Or your own: a file of draws, another "
    "Stan program, or file.py:function, which is an exact sampler or builds another model. "
    f"{_DEFAULT_REFERENCE}",
)
@option("--draws", "Draws per chain, for each sampler.", default=5000)
@options.chains
@options.tolerances
@options.quantities
@options.accuracy
@options.gradients
@options.cache
@options.variables
@options.output("pmbayes-report")
@options.seed
@options.prior
@option("--regret-horizon", "Also play each sampler this many rounds, for regret.", GAME, type=int)
@option("--regret-trials", "Trials of that many rounds.", GAME, default=40)
@options.budget
@options.log_reading
def validate(
    name: str, data: str | None, out: Path, draws_from: tuple[str, ...], **settings: Any
) -> int:
    """Judge samplers against a NUTS reference.

    MODEL is model.py:function, which returns a pm.Model, or model.stan with its DATA file.
    pmbayes --help lists the hard problems and each GAME. The default is exxon-valdez.
    """
    sources, reference = arguments.draw_files(draws_from), settings["reference"]
    out = report_folder(out, *judged_files([*settings["samplers"], *sources] or _DEFAULT_SAMPLERS))
    if reference is not None and (chains := arguments.chain_files(reference)) != [reference]:
        settings["reference"] = chains

    def work(progress: Progress) -> "pb.Validation":
        settings.update(draws_from=sources or None, progress=progress)
        if names_a_model(name):
            arguments.refuse_game_options(settings)
            return pb.validate(name, data=data, **settings)
        return pb.validate(arguments.posterior_of(name, data, settings), **settings)

    with _both_cores(name, settings):
        return run(work, out)


def _both_cores(name: str, settings: arguments.Settings) -> AbstractContextManager[None]:
    """A second process for a game's reference, whose model holds none of the user's code."""
    has_user_code = names_a_model(name) or names_a_file(settings["prior"] or "")
    runs_pymc = settings["reference"] in (None, "pymc")
    if has_user_code or not runs_pymc or cores() < 2 or "pymc" in sys.modules:
        return nullcontext()
    return second_process("pmbayes.workflows.validate")


@command
@click.argument("reference")
@click.argument("draws", nargs=-1, required=True)
@options.tolerances
@options.quantities
@options.accuracy
@options.variables
@options.output("pmbayes-report")
@options.seed
def judge(reference: str, draws: tuple[str, ...], out: Path, **settings: Any) -> int:
    """Judge files of DRAWS against a file of REFERENCE draws, with no model.

    A quoted pattern, such as 'fit_*.csv', joins files as chains.
    """
    sources = arguments.draw_files(draws)
    out = report_folder(out, *judged_files([*sources]))
    return run(partial(pb.judge, arguments.chain_files(reference), sources, **settings), out)


@command
@click.argument("draws", nargs=-1, required=True)
@option(
    "--model",
    "Also move the draws by exact HMC, to find a bias: model.py:function, model.stan or a game.",
    metavar="MODEL|GAME",
)
@option("--data", "The model's data, or the game's log.", metavar="DATA|LOG")
@options.gradients
@options.quantities
@options.variables
@options.output("pmbayes-diagnosis")
@options.seed
@options.prior
@options.log_reading
def diagnose(draws: tuple[str, ...], model: str | None, out: Path, **settings: Any) -> int:
    """Say what is wrong with one fit, in which variables, and what to do.

    DRAWS is a file, or the files of its chains, such as fit_*.csv.
    """
    out = report_folder(out)
    paths = [path for pattern in draws for path in arguments.chain_files(pattern)]

    def work(progress: Progress) -> "pb.Diagnosis":
        if model is None or names_a_model(model):
            arguments.refuse_game_options(settings)
            return pb.diagnose(paths, model=model, progress=progress, **settings)
        posterior = arguments.posterior_of(model, settings.pop("data"), settings)
        return pb.diagnose(paths, model=posterior, progress=progress, **settings)

    return run(work, out)


@command
@click.argument("problems", nargs=-1, metavar="[PROBLEM]...")
@repeatable(
    "--sampler samplers",
    "As for validate. By default exact, gaussian and laplace; on hard, nuts, advi and laplace.",
)
@option("--reference", f"pymc or stan for NUTS, or exact. {_DEFAULT_REFERENCE}")
@option("--draws", "Draws per chain. Repeatable.", type=int, multiple=True, default=[5000])
@option("--repeats", "Runs of each sampler on each problem, at each --draws.", default=1)
@option("--timeout", "Seconds after which one run of a sampler is stopped.", type=float)
@options.chains
@options.tolerances
@option("--jobs", "Processes. By default one per core.", type=int)
@options.scheduler
@options.cache
@options.output("pmbayes-suite")
@options.seed
@options.prior
def suite(problems: tuple[str, ...], samplers: tuple[str, ...], out: Path, **settings: Any) -> int:
    """Validate samplers on many problems.

    A PROBLEM is MODEL [DATA] or GAME [LOG], as for validate, or a folder with model.stan and
    data.json or with game.toml and log.csv. The word hard stands for the six hard problems, and
    the default is the 12 bundled cases. If it is stopped, the same command resumes.
    """
    tables = ["suite.csv", "suite.tex"]
    if settings["repeats"] * len(settings["draws"]) > 1:
        tables += ["summary.csv", "ess.tex"]
    out = report_folder(out, *tables, checkpoint="unfinished.json")
    settings["checkpoint"] = checkpoint = out / "unfinished.json"
    return run(partial(pb.suite, problems or None, samplers or None, **settings), out, checkpoint)


@command
@click.argument("name", metavar="MODEL|GAME")
@click.argument("data", required=False)
@repeatable(
    "--sampler samplers",
    "As for validate, or pymc or stan for NUTS. By default exact, or NUTS where that cannot serve.",
)
@option(
    "--simulator",
    "For a Stan program: it takes (data, rng), and returns two dicts, (parameters, data).",
    metavar="FILE.py:FUNCTION",
)
@option("--simulations", "Sets of parameters drawn from the prior.", default=1000)
@repeatable("--var", "Rank this free variable only. A model of over 2,000 scalars needs it.")
@option("--tolerance", "The bias, in posterior sd, that a match rules out.", default=0.2)
@options.scheduler
@options.output("pmbayes-calibration")
@options.seed
@options.prior
@option("--plays", "Plays of each action in the even design.", GAME, default=20)
@option("--rounds", "Rounds of adaptive play.", GAME, default=50)
def calibrate(name: str, samplers: tuple[str, ...], out: Path, **settings: Any) -> int:
    """Run simulation-based calibration.

    MODEL is model.py:function, or model.stan with its DATA file. pmbayes --help lists each GAME.
    """
    out = report_folder(out, "ranks.nc")
    return run(partial(pb.calibrate, name, samplers or None, **settings), out)


COMMANDS = (validate, judge, diagnose, suite, calibrate)
