"""`suite`: samplers down, problems across."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor, as_completed
from contextlib import redirect_stdout
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

from pmbayes import limits, problems as bundled
from pmbayes.errors import InputError, SamplerError, describe, located
from pmbayes.io import files
from pmbayes.io.checkpoint import Cells
from pmbayes.jobs.validate import Validation, validate
from pmbayes.names import digest
from pmbayes.records import unpack
from pmbayes.results import Result
from pmbayes.running import Progress, by_name, exit_status, identity, silent
from pmbayes.samplers import registry
from pmbayes.stats.verdict import DIFFERS, INCONCLUSIVE, Tolerance
from pmbayes.targets.protocol import About
from pmbayes.targets.resolve import as_target


@dataclass(frozen=True)
class Cell:
    """One sampler on one problem. The fields are those of `validate`; what is not known is None."""

    problem: str
    sampler: str
    verdict: str
    reason: str
    within_tolerance: bool | None = None
    approximation: bool = False
    wasserstein: float | None = None
    wasserstein_if_correct: float | None = None
    mmd: float | None = None
    mmd_if_correct: float | None = None
    total_variation: float | None = None
    total_variation_if_correct: float | None = None
    ess: float | None = None
    ess_used: float | None = None
    ess_per_second: float | None = None
    reference_healthy: bool | None = None
    reference_reused: bool | None = None

    @classmethod
    def of(cls, problem: str, sampler: str, report: Validation) -> "Cell":
        """From that problem's report."""
        row = files.plain(unpack(report.samplers[sampler]))
        row |= {
            "reference_healthy": report.reference.healthy,
            "reference_reused": report.reference.reused,
        }
        return cls(problem, sampler, **{x.name: row[x.name] for x in fields(cls) if x.name in row})


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Suite(Result):
    """What `suite` returns.

    Attributes
    ----------
    results : a row for each `problem` and `sampler`, with its `verdict`, distances and speed
    """

    problems: list[str]
    samplers: list[str]
    tolerance: Tolerance
    results: list[Cell]

    @property
    def exit_status(self) -> int:
        """1 if a sampler differs unexpectedly, 3 if a cell has no answer."""
        return exit_status(
            (cell.verdict, cell.verdict == DIFFERS and cell.approximation) for cell in self.results
        )

    def to_frame(self) -> Any:
        """The `results` as a pandas DataFrame."""
        import pandas

        return pandas.DataFrame(map(vars, self.results))

    def _attachments(self) -> dict[str, files.Content]:
        return {"suite.csv": files.to_csv(self.to_frame()), "suite.tex": self._report().latex(self)}


def suite(
    problems: Any = None,
    samplers: Any = ("exact", "gaussian", "laplace"),
    *,
    prior: Any = None,
    reference: str = "pymc",
    draws: int = 5_000,
    chains: int = 4,
    shift: float = 0.1,
    spread: float = 0.1,
    jobs: int | None = None,
    checkpoint: files.PathLike | None = None,
    cache: bool = True,
    seed: int | None = None,
    progress: Progress = silent,
) -> Suite:
    """Validate each sampler on each problem. A cell that fails is `inconclusive`, with the reason.

    Parameters
    ----------
    problems : a list, or a dict from names; by default the 12 bundled cases
        Each is what `validate` takes, a game's name, a pair (game, log) or (Stan file, data), or a
        folder that holds such a pair.
    prior : for the games that are given by name or by file
    reference : "pymc", "stan" or "exact"
    jobs : int, optional
        Processes; one a core by default. Only the timings depend on it.
    checkpoint : path, optional
        A file that keeps finished cells. The same call with the same `seed` resumes from it.
    samplers, draws, chains, shift, spread, cache : as for `validate`
    """
    if checkpoint is not None and seed is None:
        raise InputError("a checkpoint needs a seed, or no later run could resume from it")
    if str(reference).lower() not in ("pymc", "stan", "exact"):
        raise InputError("a suite's reference is pymc, stan or exact")
    cache, seed, tolerance = cache and seed is not None, limits.seed(seed), Tolerance(shift, spread)
    specs, posed = by_name(samplers, "sampler"), bundled.posed(problems, prior)
    limits.whole("the number of samplers", len(specs), 1, limits.POLICIES)
    for spec in specs.values():
        registry.check_known(spec)
    options = {
        "draws": limits.draws(draws, 1),
        "chains": limits.whole("chains", chains, 1, limits.CHAINS),
        "reference": reference,
        "seed": seed,
        **vars(tolerance),
    }
    jobs = limits.whole("jobs", limits.cores() if jobs is None else jobs, 1, limits.JOBS)
    store = Cells(checkpoint)
    keys = {name: checkpoint and identity(spec) for name, spec in specs.items()}
    work = partial(_column, specs, keys, options, cache, dict(store.rows))
    columns: dict[str, list[Cell]] = {}
    progress("Judging problems", 0, len(posed))
    for name, cells in _each(work, posed, min(jobs, len(posed))):
        columns[name] = [cell for _, cell in cells]
        store.add({key: unpack(cell) for key, cell in cells if key})
        progress("Judging problems", len(columns), len(posed))
    return Suite(
        about=About("suite"),
        seed=seed,
        problems=list(posed),
        samplers=list(specs),
        tolerance=tolerance,
        results=[cell for name in posed for cell in columns[name]],
    )


def _each(work: Any, posed: Mapping[str, Any], jobs: int) -> Iterator[tuple[str, Any]]:
    """Loky's processes, unlike the standard library's, need no main guard and take any function."""
    if jobs == 1:
        yield from ((name, work(name, *problem)) for name, problem in posed.items())
        return
    from loky import ProcessPoolExecutor

    pool = ProcessPoolExecutor(jobs, env={"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"})
    try:
        names = {pool.submit(work, name, *problem): name for name, problem in posed.items()}
        yield from ((names[future], future.result()) for future in as_completed(names))
    except BrokenExecutor as error:
        raise SamplerError(
            f"a process died, perhaps of a sampler's crash: {describe(error)}"
        ) from error
    finally:
        pool.shutdown(kill_workers=True)


def _column(
    specs: dict[str, Any],
    keys: dict[str, Any],
    options: dict[str, Any],
    cache: bool,
    finished: dict[str, dict[str, Any]],
    problem: str,
    subject: Any,
    data: Any,
) -> Sequence[tuple[str | None, Cell]]:
    """One problem's cells, each with a key for all that it depends on, if it is worth keeping."""
    cells: dict[str, tuple[str | None, Cell]] = {}

    def failed(name: str, error: Exception) -> None:
        ours = isinstance(error, InputError | SamplerError)
        reason = f"No draws: {error if ours else located(error)}"
        cells[name] = None, Cell(problem, name, INCONCLUSIVE, reason)

    try:
        with redirect_stdout(sys.stderr):
            target, left = as_target(subject, data), {}
            known = any(keys.values()) and target.identity
            for name, spec in specs.items():
                key = digest([problem, known, name, keys[name], options]) if known else None
                try:
                    registry.resolve(spec, target)
                except InputError as error:
                    failed(name, error)
                    continue
                if key in finished:
                    cells[name] = key, Cell(**finished[key])
                else:
                    left[name] = key
            if left:
                chosen = {name: specs[name] for name in left}
                report = validate(target, chosen, cache=cache, **options)
                cells |= {name: (key, Cell.of(problem, name, report)) for name, key in left.items()}
    except Exception as error:
        for name in specs.keys() - cells.keys():
            failed(name, error)
    return [cells[name] for name in specs]
