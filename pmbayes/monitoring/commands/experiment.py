"""`experiment`: a grid of games, truths and policies from one TOML file."""

from dataclasses import dataclass
from functools import partial
from itertools import product
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pmbayes.base import limits
from pmbayes.base.errors import InputError, SamplerError, listing, prefixed, unknown
from pmbayes.base.inputs import PathLike
from pmbayes.base.loading import names_a_file
from pmbayes.base.names import fold, label, number
from pmbayes.base.progress import Progress, silent
from pmbayes.base.records import Hidden
from pmbayes.io import files
from pmbayes.monitoring.bandit.plan import Plan
from pmbayes.monitoring.bandit.policies import join_spec, split_spec
from pmbayes.monitoring.commands.simulate import Simulation, run
from pmbayes.monitoring.problems import find_game
from pmbayes.results import About, Report, Result
from pmbayes.results.calls import recorded

if TYPE_CHECKING:
    import pandas

_DEFAULTS: dict[str, Any] = {
    "games": [],
    "truths": ["default"],
    "policies": ["exact", "ids"],
    "horizon": 10_000,
    "trials": None,
    "warmup": None,
    "prior": None,
    "lower_bound": False,
    "budget": None,
}
_SINGULAR = {"game": "games", "truth": "truths", "policy": "policies"}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Experiment(Result):
    """What `experiment` returns.

    Attributes
    ----------
    results : a row for each `game`, `truth` and `policy`, with the keys of `Simulation.policies`,
        and its `difference` from the first policy of that game and truth
    failures : a row for each policy that failed, with its `game`, `truth`, `policy` and `error`
    simulations : each game and truth's own result, by a title that names them
    """

    results: list[dict[str, Any]]
    failures: list[dict[str, str]]
    simulations: Hidden[dict[str, Simulation]]

    @property
    def exit_status(self) -> int:
        """3 if a policy failed anywhere."""
        return 3 if self.failures else 0

    def to_frame(self) -> "pandas.DataFrame":
        """The `results` as a pandas DataFrame."""
        import pandas

        return pandas.DataFrame(self.results)

    def _attachments(self) -> dict[str, files.Content]:
        return {"experiment.csv": files.to_csv(self.to_frame())}

    def _report(self) -> Report:
        from pmbayes.monitoring.reports import experiment

        return experiment


@recorded
def experiment(
    file: PathLike,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    checkpoint: PathLike | None = None,
    seed: int | None = None,
    progress: Progress = silent,
) -> Experiment:
    """Run `simulate` on every game and truth that `file` lists. All are checked before any runs.

    A `seed` in the file holds unless one is given. The other arguments are those of `simulate`.
    """
    path = Path(file)
    content = dict(files.read_toml(path, "not valid TOML"))
    seed = content.get("seed") if seed is None else seed
    if checkpoint is not None and seed is None:
        seed = 1
    seed = limits.seed(seed)
    with prefixed(path):
        plans = _plans(path.parent, content, seed)
    rows, simulations, warnings, errors = [], {}, [], []
    for position, ((game, truth, horizon, prior, _), plan) in enumerate(plans.items(), 1):
        on_progress = partial(_prefixed_progress, progress, f"{game} ({position} of {len(plans)})")
        title = f"{game}, truth {truth}"
        try:
            result = run(
                plan, jobs, scheduler, checkpoint, on_progress, limits.CURVE_VALUES // len(plans)
            )
        except SamplerError as error:
            warnings.append(f"{title}: No result for {error}")
            errors.append(error)
            continue
        for detail in (f", T = {horizon:,}, {result.about.prior}", f" ({position})"):
            if title in simulations:
                title += detail
        simulations[title], first = result, next(iter(result.policies))
        warnings += [f"{title}: {warning}" for warning in result.warnings]
        gaps = {gap["policy"]: gap for gap in result.differences if gap["against"] == first}
        about = {"horizon": horizon, "trials": result.trials, "prior": prior or result.about.prior}
        for name, summary in result.policies.items():
            gap = gaps.get(name, {"against": first, "difference": 0.0, "difference_se": 0.0})
            rows.append({"game": game, "truth": truth, "policy": name, **about, **summary, **gap})
    if not rows:
        raise type(errors[0])(listing(warnings, 3, "; ")) from errors[0].__cause__
    failures = [
        {"game": game, "truth": truth, "policy": name, "error": message}
        for (game, truth, *_), plan in plans.items()
        for name, message in plan.failures.items()
    ]
    return Experiment(
        about=About(path.stem),
        seed=seed,
        warnings=warnings,
        results=rows,
        failures=failures,
        simulations=simulations,
    )


def _prefixed_progress(progress: Progress, where: str, task: str, done: int, total: int) -> None:
    progress(f"{where}: {task}", done, total)


def _plans(folder: Path, content: dict[str, Any], seed: int) -> dict[tuple[Any, ...], Plan]:
    """The plans of an experiment, each under its game, truth, horizon, prior and whole setting."""
    shared = _DEFAULTS | _keys(content, "seed", "grid", "format_version")
    grids = content.get("grid", [{}])
    if not isinstance(grids, list) or not all(isinstance(grid, dict) for grid in grids):
        raise InputError("write each grid under [[grid]]")
    plans: dict[tuple[Any, ...], Plan] = {}
    for grid in grids:
        setting = shared | _keys(grid)
        cells = list(product(setting.pop("games"), setting.pop("truths")))
        limits.whole("the number of games and truths", len(plans) + len(cells), 0, limits.CELLS)
        if not cells:
            raise InputError('it lists no games or no truths; for example, games = ["dp-easy:5"]')
        for game, truth in cells:
            name = truth if isinstance(truth, str) else str(truth).strip("[]")
            key = label(game), name, setting["horizon"], setting["prior"], repr(setting)
            if key in plans:
                raise InputError(f"{game} with truth {name} is listed twice")
            plans[key] = _plan(folder, label(game), truth, setting, seed)
    return plans


def _keys(table: dict[str, Any], *others: str) -> dict[str, Any]:
    settings = {}
    for given, value in table.items():
        key = _SINGULAR.get(fold(given), fold(given))
        if key in others:
            continue
        if key not in _DEFAULTS:
            raise unknown("key", given, [*_DEFAULTS, *others])
        if key in settings:
            raise InputError(f"{key} is given twice, once as {given}")
        if key == "lower_bound" and not isinstance(value, bool):
            raise InputError(f"{given} must be true or false, without quotes")
        # A list of numbers is one truth, and not several.
        lone = not isinstance(value, list) or (value and all(isinstance(x, Real) for x in value))
        settings[key] = [value] if key in _SINGULAR.values() and lone else value
        if key not in _SINGULAR.values() and isinstance(value, list | dict):
            raise InputError(f"{given} takes one value; for another, add a [[grid]]")
    return settings


def _plan(folder: Path, game: str, truth: Any, setting: dict[str, Any], seed: int) -> Plan:
    """The plan for one game and truth. Paths are relative to the experiment's `folder`."""

    def located(spec: str) -> str:
        kind, rest = split_spec(spec)
        return join_spec(kind, str(folder / rest)) if names_a_file(rest) else spec

    if isinstance(truth, str) and None not in (typed := [*map(number, truth.split(","))]):
        truth = typed
    elif isinstance(truth, str) and fold(truth) != "prior":
        truth = None if fold(truth) == "default" else folder / truth
    with prefixed(game):
        subject = find_game(str(folder / game) if game.lower().endswith(".toml") else game)
        policies = {name: located(name) for name in map(label, setting["policies"])}
        options = {key: value for key, value in setting.items() if key != "policies"}
        return Plan(subject, truth, policies, seed=seed, **options)
