"""`experiment`: a grid of games, truths and policies from one TOML file."""

import tomllib
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from pmbayes import limits
from pmbayes.bandit.policies import parts
from pmbayes.errors import InputError, unknown
from pmbayes.io import files
from pmbayes.jobs.simulate import USUAL_TRIALS, Plan, Simulation
from pmbayes.loading import names_a_file
from pmbayes.names import fold, label, number
from pmbayes.problems import find_game
from pmbayes.records import Hidden
from pmbayes.running import Outcome, Progress, silent
from pmbayes.targets.protocol import About

_USUAL: dict[str, Any] = {
    "games": [],
    "truths": ["default"],
    "policies": ["exact", "ids"],
    "horizon": 10_000,
    "trials": USUAL_TRIALS,
    "warmup": None,
    "prior": None,
    "lower_bound": False,
    "budget": None,
}
_SINGULAR = {"game": "games", "truth": "truths", "policy": "policies"}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Experiment(Outcome):
    """What `experiment` returns.

    Attributes
    ----------
    results : a row for each `game`, `truth` and `policy`, with the keys of `Simulation.policies`,
        and its `difference` from the first policy of that game and truth
    simulations : each game and truth's own result, by a title that names them
    """

    results: list[dict[str, Any]]
    simulations: Hidden[dict[str, Simulation]]


def experiment(
    file: files.PathLike,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    checkpoint: files.PathLike | None = None,
    seed: int | None = None,
    progress: Progress = silent,
) -> Experiment:
    """Run `simulate` on every game and truth that `file` lists. All are checked before any runs.

    A `seed` in the file holds unless one is given. The other arguments are those of `simulate`.
    """
    path = Path(file)
    content = _load(path)
    seed = content.get("seed") if seed is None else seed
    if checkpoint is not None and seed is None:
        seed = 1
    seed, plans = limits.seed(seed), dict[tuple[Any, ...], Plan]()
    try:
        shared = _USUAL | _keys(content, "seed", "grid", "format_version")
        grids = content.get("grid", [{}])
        if not isinstance(grids, list) or not all(isinstance(one, dict) for one in grids):
            raise InputError("write each grid under [[grid]]")
        for grid in (shared | _keys(one) for one in grids):
            cells = list(product(grid["games"], grid["truths"]))
            limits.whole("the number of games and truths", len(plans) + len(cells), 0, limits.CELLS)
            if not cells:
                raise InputError('it lists no games, as in games = ["dp-easy:5"], or no truths')
            for game, truth in cells:
                name = truth if isinstance(truth, str) else str(truth).strip("[]")
                setting = {k: v for k, v in grid.items() if k not in ("games", "truths")}
                key = label(game), name, grid["horizon"], grid["prior"], repr(setting)
                if key in plans:
                    raise InputError(f"{game} with truth {name} is listed twice")
                plans[key] = _plan(path.parent, label(game), truth, grid, seed)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None

    rows, simulations, warnings = [], {}, []
    for place, ((game, truth, horizon, prior, _), plan) in enumerate(plans.items(), 1):
        say = partial(_say, progress, f"{game} ({place} of {len(plans)})")
        found = plan.run(jobs, scheduler, checkpoint, say, limits.CURVE_VALUES // len(plans))
        title = f"{game}, truth {truth}"
        title += f", T = {horizon:,}, {found.about.prior}" * (title in simulations)
        title += f" ({place})" * (title in simulations)
        simulations[title], first = found, next(iter(found.policies))
        warnings += [f"{title}: {one}" for one in found.warnings]
        gaps = {one["policy"]: one for one in found.differences if one["against"] == first}
        about = {"horizon": horizon, "trials": found.trials, "prior": prior or found.about.prior}
        for name, one in found.policies.items():
            gap = gaps.get(name, {"against": first, "difference": 0.0, "difference_se": 0.0})
            rows.append({"game": game, "truth": truth, "policy": name, **about, **one, **gap})
    return Experiment(
        about=About(path.stem), seed=seed, warnings=warnings, results=rows, simulations=simulations
    )


def _say(progress: Progress, where: str, task: str, done: int, total: int) -> None:
    progress(f"{where}: {task}", done, total)


def _load(path: Path) -> dict[str, Any]:
    with files.reading(path):
        limits.whole(f"{path}: the size in bytes", path.stat().st_size, 0, limits.GAME_FILE_BYTES)
        text = path.read_text(encoding="utf-8-sig")
    try:
        content = {fold(key): value for key, value in tomllib.loads(text).items()}
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: not valid TOML: {error}") from None
    files.check_version(content.get("format_version", files.FORMAT_VERSION), path)
    return content


def _keys(table: dict[str, Any], *others: str) -> dict[str, Any]:
    found = {}
    for given, value in table.items():
        key = _SINGULAR.get(fold(given), fold(given))
        if key in others:
            continue
        if key not in _USUAL:
            raise unknown("key", given, [*_USUAL, *others])
        if key in found:
            raise InputError(f"{key} is given twice, once as {given}")
        if key == "lower_bound" and not isinstance(value, bool):
            raise InputError(f"{given} must be true or false, without quotes")
        one = not isinstance(value, list) or all(isinstance(x, int | float) for x in value or "-")
        found[key] = [value] if key in _SINGULAR.values() and one else value
        if key not in _SINGULAR.values() and isinstance(value, list | dict):
            raise InputError(f"{given} takes one value; for another, add a [[grid]]")
    return found


def _plan(folder: Path, game: str, truth: Any, grid: dict[str, Any], seed: int) -> Plan:
    """Files are named from the folder of the experiment's own."""

    def located(spec: str) -> str:
        kind, rest = parts(spec)
        return f"{kind}:" * bool(kind) + str(folder / rest) if names_a_file(rest) else spec

    if isinstance(truth, str) and None not in (typed := [*map(number, truth.split(","))]):
        truth = typed
    elif isinstance(truth, str) and fold(truth) != "prior":
        truth = None if fold(truth) == "default" else folder / truth
    options = {key: value for key, value in grid.items() if key not in _SINGULAR.values()}
    try:
        subject = find_game(str(folder / game) if game.lower().endswith(".toml") else game)
        policies = {name: located(name) for name in map(label, grid["policies"])}
        return Plan(subject, truth, policies, seed=seed, **options)
    except InputError as error:
        raise InputError(f"{game}: {error}") from None
