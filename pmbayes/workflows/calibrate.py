"""`calibrate`: simulation-based calibration of samplers, on a game or a model."""

import threading
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from pmbayes.backends.names import builds_a_model
from pmbayes.backends.pymc.program import built
from pmbayes.base import limits, variables
from pmbayes.base.advice import OF_VALIDATE, without_flags
from pmbayes.base.arrays import Floats
from pmbayes.base.cluster import ClusterError, on_cluster
from pmbayes.base.errors import InputError, SamplerError, trace
from pmbayes.base.loading import by_name, name_of, portable
from pmbayes.base.progress import Progress, saying, silent
from pmbayes.base.records import Hidden
from pmbayes.base.seeds import stream
from pmbayes.checking import calibration, nuts
from pmbayes.checking.engine import Settings
from pmbayes.checking.reference.search import ENGINES
from pmbayes.checking.sampler import Draws, Sampler
from pmbayes.checking.target import OutsideSupport, Target
from pmbayes.io import files, netcdf
from pmbayes.monitoring.games import Game
from pmbayes.monitoring.posteriors import Posterior
from pmbayes.results import Result
from pmbayes.results.about import About
from pmbayes.results.calls import recorded
from pmbayes.stats.ranks import Calibrated, judge_ranks
from pmbayes.stats.verdict import DIFFERS, INCONCLUSIVE, Tolerance, exit_status
from pmbayes.workflows.resolve import as_target, is_a_model, is_stan, name_of_model

Places = dict[str, Floats]
_USUAL = ("exact",)
_TASK = 50  # simulations in a task of a cluster, each of which compiles anew
_COMPILING = threading.Lock()  # PyTensor is not safe among the threads of one Dask worker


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
    def data(self) -> Any:
        """The ranks as an `xarray.Dataset` over sampler, design, simulation and quantity."""
        import xarray

        results = self.samplers.values()
        designs = list(dict.fromkeys(design for result in results for design in result.designs))
        none = np.full((self.simulations, len(self.quantities)), np.nan)
        ranks = [[result.ranks.get(design, none) for design in designs] for result in results]
        labels = {
            "sampler": list(self.samplers),
            "design": designs,
            "simulation": range(self.simulations),
            "quantity": self.quantities,
        }
        values = np.reshape(ranks, [len(series) for series in labels.values()])
        about = {
            "pmbayes_format_version": files.FORMAT_VERSION,
            "game": self.about.game,
            "seed": self.seed,
        }
        return xarray.Dataset({"rank": (tuple(labels), values)}, labels, about)

    def _attachments(self) -> dict[str, files.Content]:
        return {"ranks.nc": partial(netcdf.write, groups={"/": self.data})}


@recorded
def calibrate(
    game: Any,
    samplers: Any = _USUAL,
    *,
    simulations: int = 1_000,
    prior: Any = None,
    plays: int = 20,
    rounds: int = 50,
    tolerance: float = 0.2,
    seed: int | None = None,
    progress: Progress = silent,
    data: Any = None,
    simulator: Any = None,
    scheduler: str | None = None,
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
        Of each action in the even design. The uneven one ranges from a quarter to four times that.
    rounds : int
        Of Thompson sampling after any warm-up, for the adaptive data and the draws played.
    tolerance : float
        What `match` rules out: a bias in posterior sd, and an sd off by exp(tolerance / √2).
    data, simulator : for a Stan program, a dict or a JSON file, and a function `(data, rng)`
        It returns two dicts: parameters from the prior, and the data that it drew given them.
    scheduler : str, optional
        The address of a Dask scheduler, on which to run with the same numbers.
    """
    seed = limits.seed(seed)
    count = limits.whole("simulations", simulations, 10, limits.SIMULATIONS)
    plays = limits.whole("plays", plays, 1, 10**9)
    rounds = limits.whole("rounds", rounds, 2, limits.HORIZON)
    Tolerance(tolerance, tolerance)
    if not is_stan(game) and (data is not None or simulator is not None):
        raise InputError("only a Stan program takes data and a simulator; others draw their own")
    if prior is not None and not isinstance(game, Game):
        raise InputError("a model has its own prior")
    setting = _Setting(game, prior, data, simulator, count, plays, rounds, seed)
    plan = setting.plan()
    about, usual = plan.target.about, plan.target.kind
    if isinstance(game, Game):
        about = About.of(game, plan.target.subject.prior)
        usual = "exact" if plan.target.one_mode else "pymc"
    specs = by_name([usual] if samplers is _USUAL else samplers, "sampler")
    ready = {name: _resolve(name, spec, plan.target) for name, spec in specs.items()}
    free = variables.names(variables.free(plan.target.variables))
    names, verdicts, warnings = [*free, *plan.target.derived_names], {}, []
    limits.whole("simulations times quantities", count * len(names), 1, limits.JUDGED_VALUES)
    for name, sampler in ready.items():
        places: list[Places] = []
        if scheduler is None:
            running = setting.places(plan, specs[name], sampler, range(count))
        else:
            running = _on_cluster(setting, name, specs[name], scheduler, progress)
        try:
            progress(f"Calibrating {name}", 0, count)
            for place in running:
                places.append(place)
                progress(f"Calibrating {name}", len(places), count)
            by_design = {key: np.array([place[key] for place in places]) for key in places[0]}
            verdicts[name] = judge_ranks(by_design, names, tolerance, [calibration.PLAYED])
        except ClusterError:
            raise
        except OutsideSupport as error:
            verdicts[name] = Calibrated(DIFFERS, str(error))
        except (SamplerError, InputError) as error:  # dropping that simulation would bias the ranks
            reason = without_flags(f"No draws: {error}", (*OF_VALIDATE, "--budget"))
            verdicts[name] = Calibrated(INCONCLUSIVE, reason, traceback=trace(error))
        if verdicts[name].verdict == DIFFERS and sampler.kind == "user" and not plan.target.game:
            warnings.append(
                f"The data change in every simulation. If {name} does not read them from the model "
                "that it is handed, that alone makes it differ."
            )
    return Calibration(
        about=about,
        seed=seed,
        warnings=warnings,
        simulations=count,
        plays=plays,
        rounds=rounds,
        tolerance=tolerance,
        quantities=names,
        samplers=verdicts,
        variables=len(free),
        approximations=frozenset(name for name, sampler in ready.items() if sampler.approximation),
    )


@dataclass(frozen=True)
class _Setting:
    """The arguments from which any machine makes the same simulations."""

    subject: Any
    prior: Any
    data: Any
    simulator: Any
    count: int
    plays: int
    rounds: int
    seed: int

    def plan(self) -> calibration.Designs:
        rng = stream(self.seed, "truths")
        if not isinstance(self.subject, Game):
            return _model_designs(self.subject, self.data, self.simulator, self.count, rng)
        empty = Posterior(self.subject, None, self.prior)
        return calibration.GameDesigns(empty, self.count, self.plays, self.rounds, rng)

    def places(
        self, plan: calibration.Designs, spec: Any, sampler: Sampler, indices: range
    ) -> Iterator[Places]:
        for index in indices:
            child = np.random.SeedSequence(self.seed, spawn_key=(index,))
            yield dict(plan.simulate(index, spec, sampler, child))

    def task(self, name: str, spec: Any, first: int) -> tuple[int, list[Places] | Exception]:
        """Some simulations on a Dask worker, or the first failure among them."""
        with _COMPILING:
            plan, indices = self.plan(), range(first, min(first + _TASK, self.count))
            try:
                sampler = _resolve(name, spec, plan.target)
                return first, list(self.places(plan, spec, sampler, indices))
            except (OutsideSupport, SamplerError, InputError) as error:
                return first, error


def _on_cluster(
    setting: _Setting, name: str, spec: Any, scheduler: str, progress: Progress
) -> Iterator[Places]:
    """In their order, so that the first failure is that of one machine."""
    sent = {key: portable(getattr(setting, key)) for key in ("subject", "prior", "simulator")}
    work = partial(replace(setting, **sent).task, name, portable(spec))
    firsts, arrived = range(0, setting.count, _TASK), dict[int, Any]()
    with closing(on_cluster(work, firsts, scheduler, saying(progress))) as running:
        for first in firsts:
            while first not in arrived:
                arrived.update([next(running)])
            if isinstance(some := arrived.pop(first), Exception):
                raise some
            yield from some


def _model_designs(
    subject: Any, data: Any, simulator: Any, count: int, rng: np.random.Generator
) -> calibration.Designs:
    if is_stan(subject):
        if simulator is None:
            raise InputError(
                "a Stan program cannot simulate its own data: add --simulator file.py:function, "
                "which takes (data, rng) and returns (parameters, data)"
            )
        return calibration.StanDesigns(subject, data, simulator, rng)
    if is_a_model(subject):
        return calibration.ModelDesigns(subject, name_of_model(subject), count, rng)
    if callable(subject) or builds_a_model(str(subject)):
        return calibration.ModelDesigns(
            built(subject, name_of(subject)), name_of(subject), count, rng
        )
    raise InputError(f"calibrate takes a Game or a model, not a {type(subject).__name__}")


def _resolve(name: str, spec: Any, target: Target) -> Sampler:
    kind = spec.strip().lower() if isinstance(spec, str) else ""
    if kind not in ENGINES:
        return replace(nuts.resolve(spec, target, also=ENGINES), name=name)
    ENGINES[kind](target)  # compile now, or say that Stan is missing
    return Sampler(name, partial(_nuts, kind, target), kind)


def _nuts(engine: str, target: Target, subject: Any, draws: int, rng: np.random.Generator) -> Draws:
    settings = Settings(draws=2 * draws, tune=300, chains=1, low_rank=target.kind != "stan")
    nuts = ENGINES[engine](as_target(subject) if target.game else target)
    (walk,) = nuts.walks([None], settings, int(rng.integers(2**31)))
    return Draws(walk.p[::2])
