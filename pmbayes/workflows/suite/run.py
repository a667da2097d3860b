"""`suite`: samplers down, problems across."""

import math
import pickle
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from queue import SimpleQueue
from typing import Any

import numpy as np
from pmbayes.backends.names import HARD
from pmbayes.results.about import About

from pmbayes.base import limits
from pmbayes.base.cluster import on_cluster
from pmbayes.base.errors import InputError, describe
from pmbayes.base.loading import by_name, identity, packed, portable
from pmbayes.base.progress import Progress, saying, silent
from pmbayes.base.records import unpack
from pmbayes.base.workers import Here, Worker
from pmbayes.checking.nuts import NUTS
from pmbayes.checking.validation import Options
from pmbayes.io import files
from pmbayes.io.checkpoint import Cells
from pmbayes.monitoring import problems as bundled
from pmbayes.monitoring.samplers import registry
from pmbayes.results import Result
from pmbayes.results.calls import recorded
from pmbayes.stats.verdict import DIFFERS, INCONCLUSIVE, MATCH, Tolerance, exit_status
from pmbayes.workflows.suite.cells import Batch, Cell, Run
from pmbayes.workflows.suite.summary import Row, summary

Finished = Generator[tuple[str | None, Cell], None, None]
_USUAL, _USUAL_IF_HARD = ("exact", "gaussian", "laplace"), (NUTS, "advi", "laplace")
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

    def to_frame(self) -> Any:
        """The `results` as a pandas DataFrame."""
        import pandas

        return pandas.DataFrame(map(vars, self.results))

    def _attachments(self) -> dict[str, files.Content]:
        import pandas

        rows = [row | {"best": " ".join(row["best"])} for row in self.summary]
        tables = {"suite.csv": files.to_csv(self.to_frame()), **self._report().latex(self)}
        if len(self.results) > len(self.problems) * len(self.samplers):
            tables["summary.csv"] = files.to_csv(pandas.DataFrame(rows))
        return tables


@recorded
def suite(
    problems: Any = None,
    samplers: Any = _USUAL,
    *,
    prior: Any = None,
    reference: str | None = None,
    draws: int | Sequence[int] = 5_000,
    chains: int = 4,
    shift: float = 0.1,
    spread: float = 0.1,
    jobs: int | None = None,
    checkpoint: files.PathLike | None = None,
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
        Each is what `validate` takes, a game's name, a pair (game, log) or (Stan file, data), or a
        folder that holds such a pair. "hard" stands for the six hard problems.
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
    """
    if checkpoint is not None and seed is None:
        raise InputError("a checkpoint needs a seed, or no later run could resume from it")
    reference = None if reference is None else str(reference).lower()
    if reference not in (None, "pymc", "stan", "exact"):
        raise InputError("a suite's reference is pymc, stan or exact")
    if timeout is not None and not (isinstance(timeout, int | float) and 0 < timeout < math.inf):
        raise InputError("the timeout must be a number of seconds above 0")
    posed = bundled.posed(problems, prior)
    if samplers is _USUAL and posed.keys() <= set(HARD):
        samplers = _USUAL_IF_HARD
    specs, budgets = by_name(samplers, "sampler"), _budgets(draws)
    limits.whole("the number of samplers", len(specs), 1, limits.POLICIES)
    repeats = limits.whole("repeats", repeats, 1, limits.REPEATS)
    count = len(posed) * len(specs) * len(budgets) * repeats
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
        registry.check_known(spec, also=[NUTS])
    store = Cells(checkpoint)
    known = {name: identity(spec) if checkpoint else None for name, spec in specs.items()}
    runs = [Run(x, specs[x], known[x], n, k) for x, n, k in product(specs, budgets, range(repeats))]
    batches = [Batch(x, *posed[x], runs, options, timeout, dict(store.rows)) for x in posed]
    running, warnings = _running(batches, jobs, scheduler, progress)
    cells: dict[tuple[str, str, int, int], Cell] = {}
    progress("Judging cells", 0, count)
    with closing(running):
        for key, cell in running:
            cells[cell.problem, cell.sampler, cell.draws, cell.repeat] = cell
            if key and key not in store.rows:
                store.add({key: unpack(cell)})
            progress("Judging cells", len(cells), count)
    results = _mindful_of_modes([cells[x] for x in product(posed, specs, budgets, range(repeats))])
    return Suite(
        about=About("suite"),
        warnings=warnings,
        seed=options.seed,
        problems=list(posed),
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
        here = (cell for batch in batches for cell in batch.cells(Here()))
        return here, [f"{why}, so everything ran in this process, with no guard against crashes."]
    if scheduler is not None:
        return _on_cluster(batches, scheduler, progress), []
    return _on_processes(list(_split(batches, math.ceil(jobs / len(batches)))), jobs), []


def _split(batches: list[Batch], parts: int) -> Iterator[Batch]:
    """Each part makes its problem's reference again, so they are split only to fill the workers."""
    for batch in batches:
        for first in range(min(parts, len(batch.runs))):
            yield replace(batch, runs=batch.runs[first::parts])


def _on_processes(batches: list[Batch], jobs: int) -> Finished:
    """A thread watches each worker, and takes it from batch to batch."""
    workers = [Worker(_ONE_THREAD if jobs > 1 else {}) for _ in batches[:jobs]]
    waiting, finished = iter(batches), SimpleQueue[Any]()

    def watch(worker: Worker) -> None:
        try:
            for batch in waiting:
                for cell in batch.cells(worker):
                    finished.put(cell)
        except BaseException as error:
            finished.put(error)

    with ThreadPoolExecutor(len(workers)) as threads:
        try:
            for worker in workers:
                threads.submit(watch, worker)
            for _ in range(sum(len(batch.runs) for batch in batches)):
                if isinstance(cell := finished.get(), BaseException):
                    raise cell
                yield cell
        finally:
            for worker in workers:
                worker.close()


def _on_cluster(batches: list[Batch], scheduler: str, progress: Progress) -> Finished:
    """A task is one sampler on one problem."""
    runs = [replace(run, spec=portable(run.spec)) for run in batches[0].runs]
    tasks = [
        replace(batch, subject=portable(batch.subject), runs=[x for x in runs if x.sampler == name])
        for batch in batches
        for name in dict.fromkeys(run.sampler for run in runs)
    ]
    work = partial(_task, tasks)
    with closing(on_cluster(work, range(len(tasks)), scheduler, saying(progress))) as running:
        for _, cells in running:
            yield from cells


def _task(batches: list[Batch], index: int) -> tuple[int, list[tuple[str | None, Cell]]]:
    with closing(Worker(_ONE_THREAD)) as worker:
        return index, list(batches[index].cells(worker))


def _mindful_of_modes(cells: list[Cell]) -> list[Cell]:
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
