"""`compare`: which model predicts the log best?"""

from dataclasses import dataclass, replace
from typing import Any, TypedDict

import numpy as np

from pmbayes import limits
from pmbayes.arrays import Floats, Ints
from pmbayes.compat import inference_data, quiet
from pmbayes.errors import BudgetError, InputError, unknown
from pmbayes.loading import bundled, names_a_file
from pmbayes.pricing.demand import first_offers
from pmbayes.records import Hidden
from pmbayes.reference import saved
from pmbayes.reference.obtain import obtain
from pmbayes.results import Result
from pmbayes.running import Progress, by_name, require, saying, silent, stream
from pmbayes.samplers import exact
from pmbayes.stats import loo
from pmbayes.targets import Posterior
from pmbayes.targets.game import GameTarget
from pmbayes.targets.posterior import on_simplex
from pmbayes.targets.priors import OwnPrior
from pmbayes.targets.protocol import About

_VALUATIONS = ("lognormal", "loglogistic")
_NAMES = ("multinomial", "multinomial:PRIOR", *_VALUATIONS, "file.py:function")
_DRAWS = 10_000  # a chain, of four


class ModelResult(TypedDict):
    """One model's place in a comparison. `rank` is 0 for the best, as in ArviZ."""

    elpd: float
    elpd_se: float
    p_loo: float
    weight: float
    rank: int
    elpd_diff: float
    diff_se: float
    max_pareto_k: float
    best_action: str
    prob_best: list[float]
    mean: list[float]
    method: str
    problems: list[str]


@dataclass(frozen=True, eq=False)
class Fit:
    """One model's draws, and for each of `game.pairs` what they predict.

    `predicted` holds the 5%, 50% and 95% points of the frequency in a replicate of the log.
    """

    target: GameTarget
    p: Floats
    method: str
    problems: list[str]
    elpd: Floats
    in_sample: Floats
    pareto_k: Floats
    predicted: Floats
    failure: str


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison(Result):
    """What `compare` returns.

    Attributes
    ----------
    models : dict from each name to its `elpd`, `elpd_se`, `p_loo`, stacking `weight`, `rank`, ...
    """

    models: dict[str, ModelResult]
    fitted: Hidden[dict[str, Fit]]

    @property
    def exit_status(self) -> int:
        """3 if some model's NUTS run is unhealthy."""
        return 3 if any(model["problems"] for model in self.models.values()) else 0

    def frequencies(self) -> tuple[list[str], Floats, dict[str, Floats]]:
        """The pairs that tell something, how often each was seen, and what each model predicts."""
        posterior = next(iter(self.fitted.values())).target.subject
        game, (seen, plays) = posterior.game, _observed(posterior)
        # Of two symbols, the one that the last outcome shows says it all.
        telling = (game.shows.sum(axis=1)[game.pairs[:, 0]] > 2) | (game.signal[:, -1] > 0)
        shown = (plays > 0) & telling & ~game.signal.all(axis=1)
        return (
            [f"{game.actions[i]}: {game.symbols[y]}" for i, y in game.pairs[shown]],
            seen[shown] / plays[shown],
            {name: fit.predicted[:, shown] for name, fit in self.fitted.items()},
        )

    @property
    def fits(self) -> dict[str, Any]:
        """Each model's draws of p as ArviZ data, which `az.loo` and `az.compare` take."""
        return {
            name: inference_data(
                saved.groups(fit.target, fit.target.variables, fit.p, method=fit.method)
            )
            for name, fit in self.fitted.items()
        }


def _observed(posterior: Posterior) -> tuple[Floats, Ints]:
    """For each pair, how often it was seen and its action played; of intervals, at first offers."""
    game, counts = posterior.game, posterior.counts
    if game.past:
        sales, offers = first_offers(posterior)
        counts = np.zeros_like(counts)
        counts[: len(sales), :2] = np.column_stack([sales, offers - sales])
    return counts[game.shows].astype(float), counts.sum(axis=1)[game.pairs[:, 0]]


def compare(
    posterior: Posterior,
    models: Any = None,
    *,
    seed: int | None = None,
    progress: Progress = silent,
) -> Comparison:
    """Rank models of the posterior's log by PSIS-LOO (Vehtari, Gelman and Gabry 2017).

    Parameters
    ----------
    models : a list or dict of names, and functions `(game) -> pm.Model` that define `p`
        Names are `multinomial` (under the posterior's prior), `multinomial:PRIOR`, `lognormal`,
        `loglogistic` and `file.py:function`. By default the multinomial, with both valuation
        models if the game has positive edges, and otherwise with `multinomial:dirichlet:2`.
    """
    require(posterior, Posterior, "compare", "a Posterior")
    game, counts, seed = posterior.game, posterior.pair_counts, limits.seed(seed)
    if not counts[~game.signal.all(axis=1)].any():
        raise InputError("compare needs a log with informative observations")
    rivals = (
        _VALUATIONS if game.edges is not None and game.edges[0] > 0 else ["multinomial:dirichlet:2"]
    )
    specs = by_name(["multinomial", *rivals] if models is None else models, "model")
    limits.whole("the number of models", len(specs), 1, limits.POLICIES)
    ready = {
        name: Posterior(game, posterior.counts, _prior(spec, name, posterior))
        for name, spec in specs.items()
    }
    for model in ready.values():
        model.read = posterior.read
    fits = {name: fit(model, name, seed, progress) for name, model in ready.items()}
    order = sorted(fits, key=lambda name: -counts @ fits[name].elpd)
    weights = loo.stacking(np.array([fit.elpd for fit in fits.values()]), counts)
    scored: dict[str, ModelResult] = {}
    warnings = posterior.warnings
    for (name, one), weight in zip(fits.items(), weights, strict=True):
        elpd, error = loo.total(one.elpd, counts)
        difference, spread = loo.total(one.elpd - fits[order[0]].elpd, counts)
        mean, doubtful = one.p.mean(axis=(0, 1)), one.pareto_k > loo.PARETO_K
        scored[name] = ModelResult(
            elpd=elpd,
            elpd_se=error,
            p_loo=float(counts @ one.in_sample - elpd),
            weight=float(weight),
            rank=order.index(name),
            elpd_diff=difference,
            diff_se=spread,
            max_pareto_k=float(np.fmax.reduce(one.pareto_k)),
            best_action=game.actions[int(game.gaps(mean).argmin())],
            prob_best=game.playable.prob_best(one.p).tolist(),
            mean=mean.tolist(),
            method=one.method,
            problems=one.problems,
        )
        if doubtful.any():
            warnings.append(
                f"{name}: Pareto k-hat is over {loo.PARETO_K} for {counts[doubtful].sum():,.0f} "
                "observations, so its elpd is unreliable."
            )
        if one.failure:
            warnings.append(
                f"{name}: PSIS failed ({one.failure}), so unsmoothed importance weights "
                "stand in there."
            )
        if one.problems:
            warnings.append(f"{name}: its NUTS run is unhealthy ({'; '.join(one.problems)}).")
    close = [n for n in order[1:] if -scored[n]["elpd_diff"] < max(4, 2 * scored[n]["diff_se"])]
    if close:
        warnings.append(
            f"The log does not separate {order[0]} from {', '.join(close)}: the difference in "
            "elpd is under 4, or within two standard errors."
        )
    about = replace(About.after(posterior), actions=game.playable.actions)
    return Comparison(about=about, seed=seed, warnings=warnings, models=scored, fitted=fits)


def _prior(spec: Any, name: str, posterior: Posterior) -> Any:
    """Models of one log differ only in their prior on p."""
    if callable(spec) or names_a_file(str(spec)):
        return OwnPrior.of(posterior.game, spec, name)
    kind, _, rest = str(spec).strip().lower().partition(":")
    if kind == "multinomial":
        return str(spec).partition(":")[2] or posterior.prior
    if kind in ("gaussian", "dirichlet"):
        return spec
    if kind.replace("-", "") in _VALUATIONS and not rest:
        with quiet():
            return OwnPrior.of(
                posterior.game, getattr(bundled("valuations"), kind.replace("-", "")), name
            )
    raise unknown("model", str(spec), _NAMES)


def fit(posterior: Posterior, name: str, seed: int, progress: Progress) -> Fit:
    """Draw by `exact` where it can, or else by NUTS; then leave each kind of observation out."""
    progress(f"Fitting {name}", 0, 0)
    target, game, counts = GameTarget(posterior), posterior.game, posterior.pair_counts
    try:
        p = np.array(
            [exact.sample(posterior, _DRAWS, rng).p for rng in stream(seed, name).spawn(4)]
        )
        method, problems, efficiency = "exact", [], 1.0
    except (BudgetError, InputError):
        run = obtain(target, "pymc", stream(seed, name), saying(progress))
        p, method, problems = run.p, "NUTS", run.problems
        efficiency = float(np.fmin(np.fmin.reduce(run.statistics.ess_bulk) / p[..., 0].size, 1))
    if not on_simplex(p):
        raise InputError(f"model {name}: p must be one probability an outcome, and sum to 1")
    plays = np.maximum(_observed(posterior)[1], 1)
    rng = stream(seed, f"replicates {name}")
    table, failure = np.zeros((6, len(counts))), ""
    for column, row in enumerate(game.signal):
        chance = np.clip(p @ row, 1e-300, 1)
        elpd, k, failed = (
            loo.leave_one_out(chance, efficiency) if counts[column] else (0, np.nan, "")
        )
        replicate = np.quantile(
            rng.binomial(plays[column], chance) / plays[column], [0.05, 0.5, 0.95]
        )
        table[:, column], failure = (elpd, np.log(chance.mean()), k, *replicate), failure or failed
    return Fit(target, p, method, problems, table[0], table[1], table[2], table[3:], failure)
