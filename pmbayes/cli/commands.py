"""The commands. Each imports the library only when it runs, so that --help is instant."""

import atexit
import gc
import glob
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import click

import pmbayes as pb
from pmbayes.backends.names import STAN_DATA, names_a_model
from pmbayes.base.background import second_process
from pmbayes.base.limits import cores
from pmbayes.base.loading import names_a_file
from pmbayes.cli import options
from pmbayes.cli.destination import draws_file, judged_files, report_folder
from pmbayes.cli.options import number, several
from pmbayes.cli.output import check_folder, finish, working
from pmbayes.io import suffixes

_DEFAULT_REFERENCE = "By default a problem's exact or published draws, or else NUTS, which is pymc."
_SAMPLERS = "exact, tspm, tspm:R, gaussian, mcmc, laplace, advi or file.py:function."
_USUAL = ("tspm", "gaussian", "exact", "advi", "laplace", "nuts")  # validate's, for any target


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="pmbayes")
def pmbayes() -> None:
    """Does this fast sampler draw from the right posterior, and what does it cost if it doesn't?

    \b
    GAME is one of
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
    validate, equivalent, compare, calibrate and suite take any PyMC model or Stan program, or
      a hard problem     funnel, banana, eight-schools, mixture, ill-conditioned, heavy-tails
    diagnose and judge take draws alone.
    """


def _given(name: str) -> bool:
    source = click.get_current_context().get_parameter_source(name)
    return source is not click.core.ParameterSource.DEFAULT


def _unless_empty(samplers: tuple[str, ...]) -> dict[str, Any]:
    return {"samplers": samplers} if samplers else {}


def _game(spec: str) -> Any:
    from pmbayes.monitoring.problems import find_game

    return find_game(spec)


def _reading(given: dict[str, Any]) -> dict[str, Any]:
    """The options for LOG that were set, taken out of `given`."""
    named = {key[:-7]: given.pop(key) for key in list(given) if key.endswith("_column")}
    keys = ("unit_cost", "sheet", "encoding", "skip_unanswered", "bins", "by", "within", "pooled")
    found = {key: given.pop(key, None) for key in keys}
    found["columns"] = {
        role: name for role, name in named.items() if name not in (None, ())
    } or None
    return {key: one for key, one in found.items() if one not in (None, ()) and one is not False}


def _posterior(given: dict[str, Any]) -> Any:
    """The posterior for GAME, LOG and their options, which are taken out of `given`."""
    from pmbayes.monitoring.problems import find_posterior

    return find_posterior(*map(given.pop, ("game", "log", "prior")), **_reading(given))


def _draw_files(patterns: tuple[str, ...]) -> dict[str, Any] | None:
    """Each file under its stem, or its path if stems repeat. A pattern's files are its chains."""
    from pmbayes.base.loading import by_name
    from pmbayes.io.draws import stem

    stems = [stem(one).strip("*?_-.") or "draws" for one in patterns]
    names = by_name(stems if len(set(stems)) == len(stems) else patterns, "sampler")
    return dict(zip(names, map(_chain_files, patterns), strict=True)) or None


def _chain_files(pattern: str) -> list[str]:
    return [pattern] if Path(pattern).exists() else sorted(glob.glob(pattern)) or [pattern]


def _subject(given: dict[str, Any]) -> Any:
    """As `_posterior`, or a model's name. A Stan program's data stay in `given`."""
    if not names_a_model(given["game"]):
        return _posterior(given)
    for key in ["prior"] if given.pop("prior") is not None else _reading(given):
        flag = "naming a column" if key == "columns" else f"--{key.replace('_', '-')}"
        raise click.UsageError(f"{flag} goes with a game, not with a model")
    given["data"] = given.pop("log")
    return given.pop("game")


@pmbayes.command()
@click.argument("game", default="exxon-valdez")
@options.log
@several(
    "--sampler",
    "samplers",
    f"{_SAMPLERS} By default tspm, gaussian and exact. nuts serves all. For a model: advi and "
    "laplace (the default), with fullrank-advi and smc for PyMC, or pathfinder for Stan.",
)
@click.option(
    "--draws-from",
    multiple=True,
    metavar="FILE",
    help="Draws as netCDF, Zarr, CSV, CODA, Parquet, JSON, .npy, .npz or emcee's HDF5. A quoted "
    "pattern joins chains. Repeatable.",
)
@click.option(
    "--reference",
    help="pymc, stan, exact or a saved reference.nc. Or your own: a file of draws, another Stan "
    "program, or file.py:function, which is an exact sampler or builds another model. "
    f"{_DEFAULT_REFERENCE}",
)
@number("--draws", 5000, "Draws a chain, for each sampler.")
@options.chains
@options.verdict
@number("--regret-horizon", None, "Also play each sampler for this many rounds, against exact.")
@number("--regret-trials", 40, "Trials for that.")
@options.budget
@options.cache
@options.out("pmbayes-report")
@options.common
def validate(out: Path, as_json: bool, draws_from: tuple[str, ...], **given: Any) -> int:
    """Judge samplers against a NUTS reference.

    GAME defaults to exxon-valdez. In its place may stand model.py:function, which returns a
    pm.Model, or model.stan with its data file for LOG.
    """
    sources = _draw_files(draws_from)
    out = report_folder(out, *judged_files([*given["samplers"], *(sources or ())] or _USUAL))
    with _both_cores(given):
        with working(out) as progress:
            posterior, named = _subject(given), given["reference"]
            if named is not None and (chains := _chain_files(named)) != [named]:
                given["reference"] = chains
            result = pb.validate(posterior, draws_from=sources, progress=progress, **given)
        return finish(result, out, as_json)


def _both_cores(given: dict[str, Any]) -> AbstractContextManager[None]:
    """A second process for a game's reference, whose model holds none of the user's code."""
    bundled = not names_a_model(given["game"]) and not names_a_file(given["prior"] or "")
    if (
        not bundled
        or given["reference"] not in (None, "pymc")
        or cores() < 2
        or "pymc" in sys.modules
    ):
        return nullcontext()
    if not any(map(names_a_file, given["samplers"])):
        # It saves half a second at exit, but would not flush a file that a user's code left open.
        atexit.register(gc.freeze)
    return second_process("pmbayes.workflows.validate")


@pmbayes.command()
@click.argument("reference")
@click.argument("draws", nargs=-1, required=True)
@options.verdict
@options.out("pmbayes-report")
@options.seeded
def judge(reference: str, draws: tuple[str, ...], out: Path, as_json: bool, **given: Any) -> int:
    """Judge files of DRAWS against a file of REFERENCE draws, with no model.

    A quoted pattern, such as 'fit_*.csv', joins files as chains.
    """
    sources = _draw_files(draws)
    out = report_folder(out, *judged_files([*(sources or ())]))
    with working(out) as progress:
        result = pb.judge(_chain_files(reference), sources, progress=progress, **given)
    return finish(result, out, as_json)


@pmbayes.command()
@click.argument("models", nargs=-1, required=True, metavar="MODEL [DATA] MODEL [DATA]")
@click.option(
    "--rename",
    multiple=True,
    metavar="THEIRS=OURS",
    help="Pair a variable of the second model with one of the first. Repeatable.",
)
@number("--tolerance", 1e-6, "How far the densities may disagree. Raise it for ODEs.", float)
@options.out("pmbayes-equivalence")
@options.seeded
def equivalent(models: tuple[str, ...], out: Path, as_json: bool, **given: Any) -> int:
    """Check that two PyMC models or Stan programs define the same posterior.

    A MODEL is model.py:function, which returns a pm.Model, or model.stan with its DATA.
    """
    if len(paired := with_their_data(models)) != 2:
        raise click.UsageError(f"equivalent takes two models, not {len(paired)}")
    out = report_folder(out)
    with working(out) as progress:
        result = pb.equivalent(*paired, progress=progress, **given)
    return finish(result, out, as_json)


@pmbayes.command()
@click.argument("draws", nargs=-1, required=True)
@options.choice
@options.out("pmbayes-diagnosis")
@options.as_json
def diagnose(draws: tuple[str, ...], out: Path, as_json: bool, **given: Any) -> int:
    """Say what is wrong with one fit, in which variables, and what to do.

    DRAWS is a file, or the files of its chains, such as fit_*.csv.
    """
    out = report_folder(out)
    with working(out) as progress:
        paths = [path for pattern in draws for path in _chain_files(pattern)]
        result = pb.diagnose(paths, progress=progress, **given)
    return finish(result, out, as_json)


@pmbayes.command()
@click.argument("problems", nargs=-1, metavar="[PROBLEM]...")
@several(
    "--sampler",
    "samplers",
    "As for validate. By default exact, gaussian and laplace; on hard, nuts, advi and laplace.",
)
@click.option("--reference", help=f"pymc, stan or exact. {_DEFAULT_REFERENCE}")
@click.option(
    "--draws", type=int, multiple=True, default=[5000], help="Draws a chain: 5000. Repeatable."
)
@number("--repeats", 1, "Runs of each sampler on each problem, at each --draws.")
@number("--timeout", None, "Seconds after which a sampler is stopped in one cell.", float)
@options.chains
@options.tolerances
@number("--jobs", None, "Processes. By default one a core.")
@options.scheduler
@options.cache
@options.out("pmbayes-suite")
@options.common
def suite(
    problems: tuple[str, ...], samplers: tuple[str, ...], out: Path, as_json: bool, **given: Any
) -> int:
    """Validate samplers on many problems. If it is stopped, the same command resumes.

    A PROBLEM is GAME [LOG], model.py:function, model.stan [DATA], or a folder with game.toml and
    log.csv or with model.stan and data.json. The default is the 12 bundled cases, and hard
    stands for the six hard problems.
    """
    tables = ["suite.csv", "suite.tex"]
    if given["repeats"] * len(given["draws"]) > 1:
        tables += ["summary.csv", "ess.tex"]
    out = report_folder(out, *tables, checkpoint="unfinished.json")
    given |= {"checkpoint": out / "unfinished.json", "samplers": samplers or None}
    with working(out) as progress:
        result = pb.suite(problems or None, progress=progress, **given)
    return finish(result, out, as_json, given["checkpoint"])


@pmbayes.command()
@click.argument("game")
@options.log
@click.option(
    "--by", metavar="COLUMN", help="For pricing: set this column's segments side by side."
)
@click.option("--sampler", default="exact", show_default=True, help=_SAMPLERS)
@number("--draws", 10_000, "How many.")
@number("--batch", 100, "The size of the next batch of actions, to be split.")
@options.budget
@options.out(
    None, "FILE.nc for the draws, or a folder for a report too. For pricing: pmbayes-pricing."
)
@options.common
def sample(out: Path | None, as_json: bool, **given: Any) -> int:
    """Draw from a posterior; for prices, give the demand curve and the best price."""
    if out is None and given["game"].strip().lower() == "pricing":
        out = Path("pmbayes-pricing")
    check_folder(out)
    if out is not None and out.suffix.lower() == ".nc":
        folder: Path | None = draws_file(out).parent
    else:
        folder = out = out and report_folder(out, "draws.nc")
    with working(folder) as progress:
        posterior = _posterior(given)
        if sys.stderr.isatty():  # a spinner that leaves no line behind
            progress("Drawing", 0, 0)
        result = pb.summarize(posterior, **given)
    return finish(result, out, as_json)


@pmbayes.command()
@click.argument("game")
@options.log
@options.truths
@several(
    "--policy",
    "policies",
    "horizon-ucb, ids, mario or hindsight, each with an optional :SAMPLER; a sampler for Thompson "
    "sampling; cbp, randcbp, pm-dmed, bpm-ts, bpm-least, feedexp3, random or file.py:Class. By "
    "default exact; with a LOG, ids too.",
)
@number("--horizon", 10_000, "Rounds a trial, with the warm-up.")
@number("--trials", 100, "Trials for each policy. With a file of truths, by default one a row.")
@number(
    "--warmup",
    None,
    "Forced plays of each action. By default the paper's for its samplers, else 0.",
)
@click.option("--lower-bound", is_flag=True, help="Draw C ln t beside the regrets.")
@options.running
@options.budget
@options.out("pmbayes-simulation")
@options.common
def simulate(policies: tuple[str, ...], out: Path, as_json: bool, **given: Any) -> int:
    """Measure the regret of policies. If it is stopped, the same command resumes.

    With a LOG, each trial starts from its posterior, and draws its truth from that.
    """
    out = report_folder(out, "trials.nc", "trials.csv", checkpoint="unfinished.sqlite")
    given["checkpoint"] = out / "unfinished.sqlite"
    if not _given("trials"):
        del given["trials"]
    with working(out) as progress:
        logged, posterior = given["log"] is not None, _posterior(given)
        result = pb.simulate(
            posterior if logged else posterior.game,
            policies=policies or (["exact", "ids"] if logged else ["exact"]),
            prior=posterior.prior,
            progress=progress,
            **given,
        )
    return finish(result, out, as_json, given["checkpoint"])


@pmbayes.command()
@click.argument("file")
@options.running
@options.out("pmbayes-experiment")
@options.seeded
def experiment(file: str, seed: int, out: Path, as_json: bool, **given: Any) -> int:
    """Simulate the grid of games, truths and policies in a TOML FILE. It resumes too."""
    out = report_folder(out, "experiment.csv", checkpoint="unfinished.sqlite")
    given |= {"checkpoint": out / "unfinished.sqlite", "seed": seed if _given("seed") else None}
    with working(out) as progress:
        result = pb.experiment(file, progress=progress, **given)
    return finish(result, out, as_json, given["checkpoint"])


@pmbayes.command()
@click.argument("game")
@click.argument("data", required=False)
@several(
    "--sampler",
    "samplers",
    f"pymc, stan, {_SAMPLERS} By default exact, or NUTS where that cannot serve.",
)
@click.option(
    "--simulator",
    metavar="FILE.py:FUNCTION",
    help="For a Stan program: it takes (data, rng), and returns two dicts, (parameters, data).",
)
@number("--simulations", 1000, "Truths drawn from the prior.")
@number("--plays", 20, "Plays of each action in the even design.")
@number("--rounds", 50, "Rounds of adaptive play.")
@number("--tolerance", 0.2, "The bias, in posterior sd, that a match rules out.", float)
@options.scheduler
@options.out("pmbayes-calibration")
@options.common
def calibrate(game: str, samplers: tuple[str, ...], out: Path, as_json: bool, **given: Any) -> int:
    """Run simulation-based calibration, on GAME, model.py:function, or model.stan with DATA."""
    out = report_folder(out, "ranks.nc")
    with working(out) as progress:
        result = pb.calibrate(game, samplers or None, progress=progress, **given)
    return finish(result, out, as_json)


@pmbayes.command()
@click.argument("game")
@options.truth
@several("--sampler", "samplers", f"{_SAMPLERS} By default gaussian and exact.")
@click.option("--policy", default="exact", show_default=True, help="What plays the run.")
@number("--horizon", 10_000, "Rounds.")
@number("--checkpoints", 5, "Rounds at which to validate.")
@options.out("pmbayes-audit")
@options.common
def audit(game: str, samplers: tuple[str, ...], out: Path, as_json: bool, **given: Any) -> int:
    """Validate samplers at checkpoints along one bandit run."""
    out = report_folder(out)
    with working(out) as progress:
        result = pb.audit(_game(game), progress=progress, **_unless_empty(samplers), **given)
    return finish(result, out, as_json)


@pmbayes.command()
@click.argument("game")
@options.log
@click.argument("more", nargs=-1, metavar="[MODEL [DATA]]...")
@several("--model", "models", "multinomial[:PRIOR], lognormal, loglogistic or file.py:function.")
@options.out("pmbayes-comparison")
@options.common
def compare(
    models: tuple[str, ...], more: tuple[str, ...], out: Path, as_json: bool, **given: Any
) -> int:
    """Rank models of the same observations by PSIS leave-one-out.

    In place of GAME and LOG may stand any models: model.py:function, which returns a pm.Model, or
    model.stan with its data file. A Stan program must generate log_lik.
    """
    out = report_folder(out)
    with working(out) as progress:
        if names_a_model(given["game"]):
            words = [_subject(given), given.pop("data"), *more, *models]
            subject, models = with_their_data([word for word in words if word]), ()
        elif more:
            raise click.UsageError(f"{more[0]} is one argument too many: name models with --model")
        else:
            subject = _posterior(given)
        result = pb.compare(subject, models or None, progress=progress, **given)
    return finish(result, out, as_json)


@pmbayes.command()
@click.argument("game")
@options.truth
@options.out(None, "A folder for a report, which draws the cells of three outcomes.")
@options.as_json
def analyze(game: str, truth: list[float] | None, out: Path | None, as_json: bool) -> int:
    """Classify a game as trivial, easy, hard or hopeless."""
    check_folder(out)
    out = out and report_folder(out)
    with working(out):
        result = pb.analyze(_game(game), truth)
    return finish(result, out, as_json)


def with_their_data(words: Sequence[str]) -> list[Any]:
    """The models on a command line, each Stan program with the file of data that follows it.

    A program that is followed by none takes the only one that is given.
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
        elif pairs and pairs[-1][1] is None and pairs[-1][0].lower().endswith(".stan"):
            pairs[-1] = pairs[-1][0], word
        else:
            raise click.UsageError(f"{word} must follow the Stan program whose data it holds")
    given = {data for _, data in pairs if data}
    shared = given.pop() if len(given) == 1 else None
    return [
        (model, data or shared) if model.lower().endswith(".stan") else model
        for model, data in pairs
    ]
