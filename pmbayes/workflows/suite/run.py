"""`suite`: validate each of several samplers on each of several problems."""

import math
import pickle
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import pandas

from pmbayes.backends.names import HARD
from pmbayes.base import limits
from pmbayes.base.errors import InputError, describe
from pmbayes.base.inputs import PathLike
from pmbayes.base.loading import by_name, identity, packed, portable
from pmbayes.base.progress import Progress, silent
from pmbayes.base.records import unpack
from pmbayes.base.tasks import run_tasks
from pmbayes.base.workers import InProcess, Worker
from pmbayes.checking.sampler import Samplers
from pmbayes.checking.sampling import NUTS
from pmbayes.checking.validation import Options
from pmbayes.io import files
from pmbayes.io.cells import Cells
from pmbayes.monitoring.posteriors import PriorSpec
from pmbayes.results import About, Report, Result
from pmbayes.results.calls import recorded
from pmbayes.stats.verdict import DIFFERS, INCONCLUSIVE, MATCH, Tolerance, exit_status
from pmbayes.workflows.resolve import check_sampler
from pmbayes.workflows.suite.cells import Batch, Cell, Run
from pmbayes.workflows.suite.problems import Problems, named_problems
from pmbayes.workflows.suite.summary import Row, summary

Finished = Generator[tuple[str | None, Cell], None, None]
_SAMPLERS, _SAMPLERS_IF_HARD = ("exact", "gaussian", "laplace"), (NUTS, "advi", "laplace")
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Suite(Result):
    """What `suite` returns.

    Attributes
    ----------
    results : a row for each `problem`, `sampler`, `draws` and `repeat`
        It has the `verdict`, the distances, the `squared_bias`, and the cost in `gradients`.
    summary : a dict for each `problem`, `sampler` and `draws`
        It has each measure's mean over the repeats, with a standard error such as `mmd_se`; the
        share of each verdict; and under `best`, the measures in which it leads beyond noise.
    """

    problems: list[str]
    samplers: list[str]
    draws: list[int]
    repeats: int
    chains: int
    tolerance: Tolerance
    results: list[Cell]
    summary: list[Row]

    @property
    def exit_status(self) -> int:
        """1 if a sampler differs unexpectedly, 3 if a cell has no answer."""
        return exit_status(
            (cell.verdict, cell.verdict == DIFFERS and cell.approximation) for cell in self.results
        )

    def to_frame(self) -> pandas.DataFrame:
        """The `results` as a table."""
        return pandas.DataFrame(map(vars, self.results))

    @property
    def _is_repeated(self) -> bool:
        return self.repeats * len(self.draws) > 1

    def _attachments(self) -> dict[str, files.Content]:
        from pmbayes.workflows.suite.report import latex

        rows = [row | {"best": " ".join(row["best"])} for row in self.summary]
        tables = {"suite.csv": files.to_csv(self.to_frame())}
        if self._is_repeated:
            tables["summary.csv"] = files.to_csv(pandas.DataFrame(rows))
        return {**tables, **latex(self)}

    def _report(self) -> Report:
        from pmbayes.workflows.suite import report

        return report


@recorded
def suite(
    problems: Problems = None,
    samplers: Samplers | None = None,
    *,
    prior: PriorSpec = None,
    reference: str | None = None,
    draws: int | Sequence[int] = 5_000,
    chains: int = 4,
    shift: float = 0.1,
    spread: float = 0.1,
    jobs: int | None = None,
    checkpoint: PathLike | None = None,
    cache: bool = True,
    seed: int | None = None,
    progress: Progress = silent,
    repeats: int = 1,
    timeout: float | None = None,
    scheduler: str | None = None,
) -> Suite:
    """Validate each sampler on each problem. A cell that fails is `inconclusive`, with the reason.

    Parameters
    ----------
    problems : a list, or a dict from names; by default the 12 bundled cases
        Each is what `validate` takes. "hard" stands for the six hard problems.
    prior : for the games that are given by name or by file
    reference : "pymc", "stan" or "exact", optional
        By default each problem's exact or published draws if it has them, and otherwise NUTS.
    draws, repeats : one number of draws a chain or several, and the runs at each
    timeout : float, optional
        The seconds after which a sampler is stopped in one cell, with any compiling of its own.
    scheduler : str, optional
        The address of a Dask scheduler, on which to run with the same numbers.
    jobs : int, optional
        Processes; one a core by default. Only the timings depend on it.
    checkpoint : path, optional
        A file that keeps finished cells. The same call with the same `seed` resumes from it.
    samplers, chains, shift, spread, cache : as for `validate`
        The samplers default to `exact`, `gaussian` and `laplace`, or on hard problems to `nuts`,
        `advi` and `laplace`.
    """
    if checkpoint is not None and seed is None:
        raise InputError("a checkpoint needs a seed, or no later run could resume from it")
    reference = None if reference is None else str(reference).lower()
    if reference not in (None, "pymc", "stan", "exact"):
        raise InputError("a suite's reference is pymc, stan or exact")
    if timeout is not None and not (isinstance(timeout, int | float) and 0 < timeout < math.inf):
        raise InputError("the timeout must be a number of seconds above 0")
    named = named_problems(problems, prior)
    if samplers is None:
        samplers = _SAMPLERS_IF_HARD if named.keys() <= set(HARD) else _SAMPLERS
    specs, budgets = by_name(samplers, "sampler"), _budgets(draws)
    limits.whole("the number of samplers", len(specs), 1, limits.POLICIES)
    repeats = limits.whole("repeats", repeats, 1, limits.REPEATS)
    count = len(named) * len(specs) * len(budgets) * repeats
    limits.whole("the number of cells", count, 1, limits.SUITE_CELLS)
    jobs = limits.whole("jobs", limits.cores() if jobs is None else jobs, 1, limits.JOBS)
    options = Options(
        seed=limits.seed(seed),
        reference=reference,
        chains=limits.whole("chains", chains, 1, limits.CHAINS),
        tolerance=Tolerance(shift, spread),
        cache=cache and seed is not None,
    )
    for spec in specs.values():
        check_sampler(spec, [subject for subject, _ in named.values()])
    saved = Cells(checkpoint)
    identities = {name: identity(spec) if checkpoint else None for name, spec in specs.items()}
    grid = list(product(specs, budgets, range(repeats)))
    runs = [Run(name, specs[name], identities[name], size, k) for name, size, k in grid]
    batches = [Batch(x, *named[x], runs, options, timeout, dict(saved.rows)) for x in named]
    running, warnings = _running(batches, jobs, scheduler, progress)
    cells: dict[tuple[str, tuple[str, int, int]], Cell] = {}
    progress("Judging cells", 0, count)
    with closing(running):
        for key, cell in running:
            cells[cell.problem, (cell.sampler, cell.draws, cell.repeat)] = cell
            if key and key not in saved.rows:
                saved.add(key, unpack(cell))
            progress("Judging cells", len(cells), count)
    results = _allow_for_found_modes([cells[problem, run] for problem in named for run in grid])
    return Suite(
        about=About("suite"),
        warnings=warnings,
        seed=options.seed,
        problems=list(named),
        samplers=list(specs),
        draws=budgets,
        repeats=repeats,
        chains=options.chains,
        tolerance=options.tolerance,
        results=results,
        summary=summary(results),
    )


def _budgets(draws: Any) -> list[int]:
    budgets = [limits.draws(count, 1) for count in (draws if np.ndim(draws) else [draws])]
    if not budgets or len(set(budgets)) < len(budgets):
        raise InputError("draws must be one number, or several that all differ")
    return sorted(budgets)


def _running(
    batches: list[Batch], jobs: int, scheduler: str | None, progress: Progress
) -> tuple[Finished, list[str]]:
    """The cells as they finish, and a warning if they lack a process of their own."""
    try:
        packed(batches)
    except (pickle.PicklingError, TypeError) as error:
        why = f"A sampler or a problem cannot be sent to another process ({describe(error)})"
        if scheduler or batches[0].timeout:
            raise InputError(f"{why}, which a timeout and a scheduler need") from None
        here = (cell for batch in batches for cell in batch.cells(InProcess()))
        return here, [f"{why}, so everything ran in this process, with no guard against crashes."]
    if scheduler is not None:
        tasks = list(_by_sampler(batches))
        return run_tasks(_in_new_process, tasks, scheduler=scheduler, progress=progress), []
    return _in_processes(list(_split(batches, math.ceil(jobs / len(batches)))), jobs), []


def _split(batches: list[Batch], parts: int) -> Iterator[Batch]:
    """Split each batch, only to fill the workers: each part makes the reference again."""
    for batch in batches:
        for first in range(min(parts, len(batch.runs))):
            yield replace(batch, runs=batch.runs[first::parts])


def _by_sampler(batches: list[Batch]) -> Iterator[Batch]:
    """A cluster's tasks: each one sampler on one problem, with the user's code packed in."""
    runs = [replace(run, spec=portable(run.spec)) for run in batches[0].runs]
    for batch, name in product(batches, dict.fromkeys(run.sampler for run in runs)):
        selected = [run for run in runs if run.sampler == name]
        yield replace(batch, subject=portable(batch.subject), runs=selected)


def _in_processes(batches: list[Batch], jobs: int) -> Finished:
    """A worker goes from batch to batch, so that it imports and compiles only once."""
    workers, environment = ExitStack(), _ONE_THREAD if jobs > 1 else {}
    idle = [workers.enter_context(closing(Worker(environment))) for _ in batches[:jobs]]

    def work(batch: Batch) -> Finished:
        worker = idle.pop()
        yield from batch.cells(worker)
        idle.append(worker)

    return run_tasks(work, batches, threads=len(idle), stop=workers.close)


def _in_new_process(batch: Batch) -> Finished:
    with closing(Worker(_ONE_THREAD)) as worker:
        yield from batch.cells(worker)


def _allow_for_found_modes(cells: list[Cell]) -> list[Cell]:
    """Cells are judged apart. If one led to a mode that the reference lacks, no other can match."""
    finders = {cell.problem: cell.sampler for cell in cells if cell.found_mode}
    for k, cell in enumerate(cells):
        if cell.verdict == MATCH and cell.problem in finders and not cell.found_mode:
            reason = (
                f"It agrees with a reference that lacks a mode which {finders[cell.problem]} "
                "found. Judge the two together with validate."
            )
            cells[k] = replace(cell, verdict=INCONCLUSIVE, reason=reason, within_tolerance=None)
    return cells
