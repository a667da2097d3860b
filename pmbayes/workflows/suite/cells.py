"""The cells of a suite: one run of one sampler on one problem, in a process that may be lost."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from pmbayes.backends.stan.program import StanData
from pmbayes.base import limits
from pmbayes.base.errors import InputError, SamplerError, without_flags
from pmbayes.base.names import digest
from pmbayes.base.records import unpack
from pmbayes.base.seeds import stream
from pmbayes.base.workers import InProcess, LostError, Worker
from pmbayes.checking.reference.own import published_variables
from pmbayes.checking.sampler import SamplerSpec
from pmbayes.checking.sampling import sampler_for
from pmbayes.checking.selection import Selection
from pmbayes.checking.target import HasIdentity
from pmbayes.checking.validation import Options, Validator
from pmbayes.io import files
from pmbayes.stats import distances
from pmbayes.stats.verdict import INCONCLUSIVE
from pmbayes.workflows.resolve import PosteriorLike, as_target

# A suite's --reference takes no reference of the user's own, but it does take "pymc".
_MISSING_FLAGS = ("--var", "--sort", "--rename", "--budget", "--reference FILE")


@dataclass(frozen=True)
class Cell:
    """One run. The fields are those of `validate`; what is not known is None.

    Attributes
    ----------
    draws, repeat : the draws a chain, and the run's number from 0
    gradients, seconds : the totals of all chains
    squared_bias : float or None
        The largest squared error of a variable's second moment, over the variance of its square.
    squared_bias_floor : what as many independent draws would give, on average
    found_mode : whether its draws led to a mode that the reference lacked
    """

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
    draws: int = 0
    repeat: int = 0
    gradients: int | None = None
    seconds: float | None = None
    ess_per_gradient: float | None = None
    squared_bias: float | None = None
    squared_bias_floor: float | None = None
    found_mode: bool = False


@dataclass(frozen=True)
class Run:
    """A cell that is still to be made. A checkpoint knows its sampler's code by `identity`."""

    sampler: str
    spec: SamplerSpec
    identity: str | None
    draws: int
    repeat: int


@dataclass(frozen=True)
class Batch:
    """Runs on one problem, which share its reference. `finished` are a checkpoint's rows."""

    problem: str
    subject: PosteriorLike
    data: StanData
    runs: Sequence[Run]
    options: Options
    timeout: float | None
    finished: Mapping[str, dict[str, Any]]

    def cells(self, worker: Worker | InProcess) -> Iterator[tuple[str | None, Cell]]:
        """Each run's cell, with its key in the checkpoint, or None if it should be run again."""
        worker.set_object(partial(Runner, self.subject, self.data, self.options))
        identity = None
        broken: Exception | None = None  # a failure of the problem itself, which all runs share
        try:
            if any(run.identity for run in self.runs):
                identity = worker.call("identity")
        except (InputError, SamplerError) as error:
            broken = error
        for run in self.runs:
            key = self._key(run, identity) if identity else None
            row, failure = self.finished.get(key or ""), broken
            if row is None and not broken:
                try:
                    worker.call("choose", run)
                    failure = broken = _make_reference(worker)
                    if not broken:
                        worker.call("draw", timeout=self.timeout)
                        row = worker.call("judged")
                except (InputError, SamplerError) as error:
                    failure = error
            if row is None:
                key, row = None, {"verdict": INCONCLUSIVE, "reason": f"No draws: {failure}"}
            row = {"problem": self.problem, "sampler": run.sampler, **row}
            reason = without_flags(row["reason"], _MISSING_FLAGS)
            yield key, replace(Cell(**row), reason=reason, draws=run.draws, repeat=run.repeat)

    def _key(self, run: Run, identity: object) -> str:
        """A digest of all that a cell depends on. Checkpoints store it, so it must not change."""
        options = self.options
        # Stored cells call the default reference "pymc", which given outright means NUTS.
        names: dict[object, str] = {None: "pymc", "pymc": "nuts"}
        reference = names.get(options.reference, options.reference)
        settings = {"draws": run.draws, "chains": options.chains, "reference": reference}
        settings |= {"seed": options.seed, **vars(options.tolerance)}
        repeat = [run.repeat] if run.repeat else []
        return digest([self.problem, identity, run.sampler, run.identity, settings, *repeat])


def _make_reference(worker: Worker | InProcess) -> Exception | None:
    """Have the worker make its problem's reference. Returns the error, if that fails."""
    try:
        worker.call("prepare")
    except LostError as error:
        return LostError(f"while the reference was made, {error}")
    except (InputError, SamplerError) as error:
        return error
    return None


class Runner:
    """A problem in its worker. A run takes several calls, so that only the drawing is timed out."""

    def __init__(self, subject: PosteriorLike, data: StanData, options: Options) -> None:
        self._target = as_target(subject, data)
        selection = Selection(published_variables(self._target, options.reference))
        self._options = replace(options, selection=selection)

    def identity(self) -> object:
        """What a checkpoint knows the problem by."""
        target, published = self._target, self._target.default_reference
        known = target.identity if isinstance(target, HasIdentity) else None
        if isinstance(published, Path):
            return [known, digest(published.read_bytes().hex())]
        return known

    def choose(self, run: Run) -> None:
        """Load the next run's sampler. The first repeat has the suite's own seed."""
        target, options = self._target, self._options
        self._sampler = replace(sampler_for(run.spec, target), name=run.sampler)
        self._draws = limits.draws(
            run.draws, options.chains * target.width, most=limits.JUDGED_VALUES
        )
        seed = int(stream(options.seed, f"repeat {run.repeat}").integers(2**63))
        self._seed = seed if run.repeat else options.seed

    def prepare(self) -> bool:
        """Make the reference, once. Returns whether it is healthy."""
        return self._validator.judge.reference.healthy

    def draw(self) -> None:
        """Run the sampler."""
        self._trace = self._validator.draw(self._sampler, self._draws, self._seed)

    def judged(self) -> dict[str, Any]:
        """The run's fields of a `Cell`."""
        name, first = self._sampler.name, self._validator.judge.reference
        judge, by_name = self._validator.assess({name: self._trace}, self._seed)
        assessed, reference = by_name[name], judge.reference
        row = unpack(assessed) | {
            "approximation": self._sampler.approximation,
            "reference_healthy": reference.healthy,
            "reference_reused": reference.reused,
            "found_mode": reference.p is not first.p or reference.healthy != first.healthy,
        }
        if assessed.distances and assessed.p is not None and assessed.columns is not None:
            row["squared_bias"], row["squared_bias_floor"] = distances.squared_bias(
                assessed.p, reference.p[..., assessed.columns], reference.monitored_statistics.ess
            )
        return files.plain({x.name: row[x.name] for x in fields(Cell) if x.name in row})

    @cached_property
    def _validator(self) -> Validator:
        return Validator(self._target, self._options)
