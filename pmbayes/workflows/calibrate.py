"""`calibrate`: simulation-based calibration of samplers, on a game or a model."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from pmbayes.backends.stan.program import StanData
from pmbayes.base import limits, variables
from pmbayes.base.arrays import Floats
from pmbayes.base.cluster import ClusterError
from pmbayes.base.errors import (
    OF_VALIDATE,
    InputError,
    SamplerError,
    listing,
    traceback_of,
    without_flags,
)
from pmbayes.base.loading import by_name, portable
from pmbayes.base.names import listed
from pmbayes.base.progress import Progress, silent
from pmbayes.base.records import Hidden
from pmbayes.base.tasks import run_tasks
from pmbayes.checking.calibration import Simulator
from pmbayes.checking.engine import LIBRARIES, Settings
from pmbayes.checking.sampler import Draws, Sampler, Samplers, SamplerSpec
from pmbayes.checking.sampling import on_target, run_nuts, sampler_for
from pmbayes.checking.target import HasNuts, OutsideSupport, Target
from pmbayes.io import files, netcdf
from pmbayes.io.draws.trace import Trace
from pmbayes.results import Report, Result
from pmbayes.results.calls import recorded
from pmbayes.stats.ranks import Calibrated, judge_ranks
from pmbayes.stats.verdict import DIFFERS, INCONCLUSIVE, Tolerance, exit_status
from pmbayes.workflows.resolve import ModelLike, as_marginal, as_simulator

if TYPE_CHECKING:
    import xarray

    from pmbayes.monitoring.games import Game
    from pmbayes.monitoring.posteriors import PriorSpec

Ranks = dict[str, Floats]  # of one simulation, by design
_Outcomes = Iterator[tuple[int, Ranks | Exception]]
_TASK = 50  # simulations in a task of a cluster, each of which compiles anew
_COMPILING = threading.RLock()  # PyTensor is not safe among the threads of one Dask worker


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Calibration(Result):
    """What `calibrate` returns.

    Attributes
    ----------
    samplers : dict from each name to its `verdict`, `reason` and `ranks`
    quantities : the name of each column of the ranks; the first `variables` are the model's own
    """

    simulations: int
    plays: int
    rounds: int
    tolerance: float
    quantities: list[str]
    samplers: dict[str, Calibrated]
    variables: Hidden[int]
    approximations: Hidden[frozenset[str]]

    @property
    def exit_status(self) -> int:
        """1 if a sampler differs unexpectedly, 3 if one got no answer."""
        return exit_status(
            (assessed.verdict, assessed.verdict == DIFFERS and name in self.approximations)
            for name, assessed in self.samplers.items()
        )

    @property
    def data(self) -> "xarray.Dataset":
        """The ranks as an `xarray.Dataset` over sampler, design, simulation and quantity."""
        import xarray

        results = self.samplers.values()
        designs = list(dict.fromkeys(design for result in results for design in result.designs))
        missing = np.full((self.simulations, len(self.quantities)), np.nan)
        ranks = [[result.ranks.get(design, missing) for design in designs] for result in results]
        labels = {
            "sampler": list(self.samplers),
            "design": designs,
            "simulation": range(self.simulations),
            "quantity": self.quantities,
        }
        values = np.reshape(ranks, [len(series) for series in labels.values()])
        about = {
            "pmbayes_format_version": files.FORMAT_VERSION,
            "game": self.game,
            "seed": self.seed,
        }
        return xarray.Dataset({"rank": (tuple(labels), values)}, labels, about)

    def _attachments(self) -> dict[str, files.Content]:
        return {"ranks.nc": partial(netcdf.write, groups={"/": self.data})}

    def _report(self) -> Report:
        from pmbayes.workflows.reports import calibrate

        return calibrate


@recorded
def calibrate(
    game: "Game | ModelLike",
    samplers: Samplers | None = None,
    *,
    simulations: int = 1_000,
    prior: "PriorSpec" = None,
    plays: int = 20,
    rounds: int = 50,
    tolerance: float = 0.2,
    seed: int | None = None,
    progress: Progress = silent,
    data: StanData = None,
    simulator: str | Callable[..., object] | None = None,
    scheduler: str | None = None,
    var: str | Sequence[str] = (),
) -> Calibration:
    """Check that a truth drawn from the prior ranks uniformly among each sampler's draws.

    Parameters
    ----------
    game : a `Game`; or a `pm.Model`, or a function that returns one; or a Stan file
        A model's sampler must take the data from the model that it is handed.
    samplers : as for `validate`; "pymc" and "stan" calibrate the references
        By default "exact", or NUTS where that cannot serve. On a Stan program, NUTS tests the
        program against the simulator.
    plays : int
        How often the even design plays each action. The uneven one takes 1/4 to 4 times that.
    rounds : int
        How long Thompson sampling plays after any warm-up, in the adaptive designs.
    tolerance : float
        What `match` rules out: a bias in posterior sd, and an sd off by exp(tolerance / √2).
    data, simulator : for a Stan program, a dict or a JSON file, and a function `(data, rng)`
        It returns two dicts: parameters from the prior, and the data that it drew given them.
    scheduler : str, optional
        The address of a Dask scheduler, on which to run with the same numbers.
    var : names, optional
        Rank these free variables only. A model of over 2,000 scalars needs it.
    """
    seed = limits.seed(seed)
    count = limits.whole("simulations", simulations, 10, limits.SIMULATIONS)
    plays = limits.whole("plays", plays, 1, 10**9)
    rounds = limits.whole("rounds", rounds, 2, limits.HORIZON)
    Tolerance(tolerance, tolerance)  # refuses a bad value
    make_simulator = partial(
        _simulator, listed(var), count=count, seed=seed, data=data, plays=plays, rounds=rounds
    )
    user_code: dict[str, Any] = {"subject": game, "prior": prior, "simulator": simulator}
    plan = make_simulator(**user_code)
    specs = by_name([plan.usual_sampler] if samplers is None else samplers, "sampler")
    ready = {name: _sampler(name, spec, plan.ranked) for name, spec in specs.items()}
    names = [*variables.names(variables.free(plan.ranked.variables)), *plan.ranked.quantity_names]
    limits.whole("simulations times quantities", count * len(names), 1, limits.JUDGED_VALUES)
    free = [x for x in variables.free(plan.ranked.variables) if not var or x.name in listed(var)]
    chosen = variables.columns(plan.ranked.variables, free) if var else np.arange(len(names))
    names, verdicts, warnings = [names[k] for k in chosen], {}, []
    source: Simulator | Callable[[], Simulator] = plan
    if scheduler is not None:  # each Dask worker makes its own, from code that is sent along
        source = partial(make_simulator, **{key: portable(x) for key, x in user_code.items()})
        specs = {name: portable(spec) for name, spec in specs.items()}
    for name, sampler in ready.items():
        try:
            progress(f"Calibrating {name}", 0, count)
            ranks: list[Ranks] = []
            work = partial(_simulate, source, seed, name, specs[name])
            for simulated in _in_order(work, count, scheduler, progress):
                ranks.append(simulated)
                progress(f"Calibrating {name}", len(ranks), count)
            by_design = {key: np.array([row[key][:, chosen] for row in ranks]) for key in ranks[0]}
            verdicts[name] = judge_ranks(by_design, names, tolerance, plan.reversed_designs)
        except ClusterError:
            raise
        except OutsideSupport as error:
            verdicts[name] = Calibrated(DIFFERS, str(error))
        except (SamplerError, InputError) as error:  # dropping that simulation would bias the ranks
            reason = without_flags(f"No draws: {error}", (*OF_VALIDATE, "--budget"))
            verdicts[name] = Calibrated(INCONCLUSIVE, reason, traceback=traceback_of(error))
        if verdicts[name].verdict == DIFFERS and sampler.kind == "user" and plan.caution:
            warnings.append(plan.caution.format(name=name))
    return Calibration(
        about=plan.target.about,
        seed=seed,
        warnings=warnings,
        simulations=count,
        plays=plays,
        rounds=rounds,
        tolerance=tolerance,
        quantities=names,
        samplers=verdicts,
        variables=variables.width(free),
        approximations=frozenset(name for name, sampler in ready.items() if sampler.approximation),
    )


def _simulator(names: Sequence[str], **options: Any) -> Simulator:
    """The simulator, which ranks only these variables if the model is large."""
    simulator = as_simulator(**options)
    free = [variable.name for variable in variables.free(simulator.target.variables)]
    if others := [name for name in names if name not in free]:
        raise InputError(
            f'calibrate ranks the free variables, {listing(free)}, and not "{others[0]}"'
        )
    simulator.ranked = as_marginal(simulator.target, names)
    return simulator


def _simulate(
    source: Simulator | Callable[[], Simulator],
    seed: int,
    name: str,
    spec: SamplerSpec,
    indices: range,
) -> _Outcomes:
    """Each simulation's index with its ranks, up to the first that fails, with its error."""
    with _COMPILING:
        simulator = source() if callable(source) else source
        sampler = _sampler(name, spec, simulator.ranked)
        for index in indices:
            sequence = np.random.SeedSequence(seed, spawn_key=(index,))
            try:
                yield index, dict(simulator.simulate(index, spec, sampler, sequence))
            except (OutsideSupport, SamplerError, InputError) as error:
                yield index, error
                return


def _in_order(
    work: Callable[[range], _Outcomes], count: int, scheduler: str | None, progress: Progress
) -> Iterator[Ranks]:
    """The simulations by their index, so that a cluster fails where one machine would."""
    every = range(count)
    tasks = [every[first : first + _TASK] for first in every[::_TASK]]
    arrived: dict[int, Ranks | Exception] = {}
    with closing(run_tasks(work, tasks, scheduler=scheduler, progress=progress)) as running:
        for index in every:
            while index not in arrived:
                arrived.update([next(running)])
            if isinstance(ranks := arrived.pop(index), Exception):
                raise ranks
            yield ranks


def _sampler(name: str, spec: SamplerSpec, target: Target) -> Sampler:
    """The sampler that `validate` would use, or the NUTS of the library that `spec` names."""
    library = spec.strip().lower() if isinstance(spec, str) else ""
    if library not in LIBRARIES or not isinstance(target, HasNuts):
        return replace(sampler_for(spec, target, also=LIBRARIES), name=name)
    target.engine(library)  # compile now, or say that Stan is missing
    return Sampler(name, on_target(partial(_thinned_nuts, library)), library)


def _thinned_nuts(library: str, target: HasNuts, draws: int, rng: np.random.Generator) -> Draws:
    settings = Settings(draws=2 * draws, tune=300, chains=1, low_rank=target.library != "stan")
    (chain,) = run_nuts(target, settings, rng, library)
    return Draws(Trace.of(target.variables, chain.p[None, ::2]))  # type: ignore[arg-type]
