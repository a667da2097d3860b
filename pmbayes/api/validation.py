"""`validate`: do these samplers draw from this posterior?"""

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from pmbayes import limits
from pmbayes.api import netcdf, references
from pmbayes.api.assessment import Assessment, Bench
from pmbayes.api.draws_files import read_draws
from pmbayes.api.result import Progress, Result, about_posterior, by_name, require, silent
from pmbayes.api.simulation import simulate
from pmbayes.arrays import Floats
from pmbayes.diagnostics import pictures
from pmbayes.diagnostics.verdict import DIFFERS, INCONCLUSIVE, Tolerance
from pmbayes.errors import InputError, SamplerError
from pmbayes.io import files
from pmbayes.reference import pymc_engine
from pmbayes.reference.run import Reference
from pmbayes.samplers import registry
from pmbayes.samplers.protocol import Sampler
from pmbayes.targets import AnyPosterior, Posterior

DEFAULT_SAMPLERS = ("tspm", "gaussian", "exact")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Validation(Result):
    """What `validate` returns.

    Attributes
    ----------
    reference : has `healthy`, `problems` and the draws `p`; pass it to `validate` to reuse it
    samplers : dict from each name to its `verdict`, `reason` and draws `p`
    """

    verb = "validate"
    posterior: AnyPosterior
    reference: Reference
    samplers: dict[str, Assessment]
    _tolerance: Tolerance
    _named: frozenset[str]

    @property
    def exit_status(self) -> int:
        """1 if a sampler differs unexpectedly, 3 if an answer that was asked for is missing."""
        found = self.samplers.items()
        if any(one.verdict == DIFFERS and not one.details["approximation"] for _, one in found):
            return 1
        missing = any(one.verdict == INCONCLUSIVE and name in self._named for name, one in found)
        return 3 if missing or not self.reference.healthy else 0

    def _drawn(self) -> dict[str, Floats]:
        return {name: one.p for name, one in self.samplers.items() if one.p is not None}

    def _content(self) -> dict[str, Any]:
        files_by_name = self._file_names()
        return {
            **about_posterior(self.posterior),
            "reference": references.describe_reference(self.posterior, self.reference),
            "tolerance": asdict(self._tolerance),
            "samplers": {
                name: {
                    "verdict": one.verdict,
                    "reason": one.reason,
                    **one.details,
                    "file": files_by_name.get(name),
                }
                for name, one in self.samplers.items()
            },
        }

    def _figures(self) -> dict[str, Any]:
        from pmbayes.report import validation_figures

        drawn = pictures.draw(self.posterior, self.reference.p, self._drawn())
        return validation_figures.draw(drawn, self.to_dict())

    def _file_names(self) -> dict[str, str]:
        return {
            name: f"draws-{place}-{re.sub(r'[^A-Za-z0-9]+', '-', name).strip('-')[-40:]}.nc"
            for place, name in enumerate(self._drawn(), 1)
        }

    def _attachments(self) -> dict[str, files.Content]:
        contents = {"reference.nc": netcdf.reference_writer(self.posterior, self.reference)}
        for (name, p), file in zip(self._drawn().items(), self._file_names().values(), strict=True):
            draws = netcdf.dataset(self.posterior, p, sampler=name)
            contents[file] = netcdf.writer({"posterior": draws})
        return contents


def validate(
    posterior: AnyPosterior,
    samplers: Any = None,
    *,
    draws_from: Any = None,
    reference: references.ReferenceSpec = "pymc",
    draws: int = 5_000,
    chains: int = 4,
    shift: float = 0.1,
    spread: float = 0.1,
    regret_horizon: int | None = None,
    regret_trials: int = 40,
    budget: int | None = None,
    seed: int | None = None,
    progress: Progress = silent,
) -> Validation:
    """Judge samplers against a NUTS reference.

    Parameters
    ----------
    samplers : a list of names and functions `(posterior, draws, rng)`, or a dict of them
        By default `tspm`, `gaussian` and `exact`, unless `draws_from` is given.
    draws_from : a list of files, or a dict from names to files, arrays or ArviZ data
        Draws made elsewhere. A list of files under one name is that sampler's chains.
    reference : "pymc", "stan", the path of a saved reference.nc, or an earlier `report.reference`
    draws, chains : int
        Each sampler is called `chains` times for `draws` draws.
    shift, spread : float
        What `match` rules out: a shift in posterior sd, and a relative error in sd.
    regret_horizon, regret_trials : int, optional
        Also play each sampler for this many rounds, and compare its regret with `exact`'s.
    budget : int, optional
        The most proposals that a rejection sampler may spend on a chain.
    """
    require(posterior, AnyPosterior, "validate", "a Posterior")
    game, seed, tolerance = posterior.game, limits.seed(seed), Tolerance(shift, spread)
    chains = limits.whole("chains", chains, 1, limits.CHAINS)
    width = chains * max(len(game.outcomes), len(game.actions))
    draws = limits.draws(draws, width, most=limits.JUDGED_VALUES)
    if regret_horizon is not None:
        limits.whole("the regret horizon", regret_horizon, 1, limits.HORIZON)
        limits.whole("regret trials", regret_trials, 2, limits.TRIALS)
    given = _read_all(draws_from, game.outcomes)
    named = by_name([] if samplers is None else samplers, "sampler")
    by_name([*named, *given], "sampler")
    usual = DEFAULT_SAMPLERS if isinstance(posterior, Posterior) else ("gaussian",)
    specs = named if named or given else by_name(usual, "sampler")
    ready = [
        replace(registry.resolve(spec, game, budget), name=name) for name, spec in specs.items()
    ]

    truth = references.obtain(posterior, reference, seed, progress)
    bench, found = Bench(posterior, truth, tolerance, seed), {}
    for sampler in ready:
        progress(f"Drawing and judging {sampler.name}", 0, 0)
        one = found[sampler.name] = bench.assess_sampler(sampler, chains, draws)
        if sampler.threshold == 0:
            one.details.update(_own_density(posterior, sampler, one, tolerance, seed, progress))
    for name, p in given.items():
        progress(f"Judging {name}", 0, 0)
        found[name] = bench.assess_draws(name, p)
    if regret_horizon is not None:
        playing = {name: spec for name, spec in specs.items() if found[name].p is not None}
        costs = _regrets(posterior, truth, playing, regret_horizon, regret_trials, seed, progress)
        for name, cost in costs.items():
            found[name].details["regret"] = cost
    return Validation(
        seed=seed,
        warnings=posterior.warnings,
        posterior=posterior,
        reference=truth,
        samplers=found,
        _tolerance=tolerance,
        _named=frozenset([*named, *given]),
    )


def _read_all(sources: Any, outcomes: tuple[str, ...]) -> dict[str, Floats]:
    if sources is None:
        return {}
    if (
        not isinstance(sources, Mapping)
        or hasattr(sources, "posterior")
        or hasattr(sources, "dims")
    ):
        listed = sources if isinstance(sources, list | tuple) else [sources]
        names = [Path(one).stem if isinstance(one, str | Path) else "draws" for one in listed]
        sources = dict(zip(by_name(names, "sampler"), listed, strict=True))
    given = {}
    for name, source in by_name(sources, "sampler").items():
        several = isinstance(source, list) and all(isinstance(one, str | Path) for one in source)
        parts = [read_draws(one, outcomes) for one in (source if several else [source])]
        if len({part.shape[1] for part in parts}) != 1:
            raise InputError(f"{name}: its files must hold equally many draws")
        given[name] = np.concatenate(parts)
    return given


def _own_density(
    posterior: AnyPosterior,
    sampler: Sampler,
    found: Assessment,
    tolerance: Tolerance,
    seed: int,
    progress: Progress,
) -> dict[str, str]:
    """Whether the Gaussian proposal draws from the density that it claims."""
    if found.p is None:
        return {"own_density_verdict": INCONCLUSIVE, "own_density_reason": found.reason}
    progress("Compiling the Gaussian proposal's model", 0, 0)
    engine = pymc_engine.engine(posterior, "gaussian")
    own = references.run(posterior, engine, "the Gaussian proposal's density", seed, progress)
    judgement = Bench(posterior, own, tolerance, seed).judge(f"own {sampler.name}", found.p)
    return {"own_density_verdict": judgement.verdict, "own_density_reason": judgement.reason}


def _regrets(
    posterior: AnyPosterior,
    reference: Reference,
    specs: dict[str, Any],
    horizon: int,
    trials: int,
    seed: int,
    progress: Progress,
) -> dict[str, dict[str, Any]]:
    """Each sampler as a policy from no data, with the posterior mean as the truth."""

    def play(name: str, spec: Any) -> tuple[Floats, int]:
        truth, prior = reference.statistics.mean, str(posterior.prior)
        result = simulate(
            posterior.game,
            truth,
            {name: spec},
            horizon=horizon,
            trials=trials,
            prior=prior,
            seed=seed,
            progress=progress,
        )
        return result.data["regret"].values[0, :, -1], result.policies[name]["warmup"]

    costs: dict[str, dict[str, Any]] = {}
    baseline = None
    for name, spec in specs.items():
        try:
            baseline = play("exact", "exact")[0] if baseline is None else baseline
            regrets, warmup = (baseline, 0) if spec == "exact" else play(name, spec)
        except SamplerError as error:
            costs[name] = {"error": str(error)}
            continue
        costs[name] = {
            "horizon": horizon,
            "trials": trials,
            "warmup": warmup,
            "regret": regrets.mean(),
            "exact_regret": baseline.mean(),
            "excess": (regrets - baseline).mean(),
            "excess_se": (regrets - baseline).std(ddof=1) / trials**0.5,
        }
    return costs
