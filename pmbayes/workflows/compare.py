"""`compare`: which model predicts the observations best?"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NotRequired, TypedDict

import numpy as np

from pmbayes.backends.stan.program import StanData
from pmbayes.base import limits
from pmbayes.base.arrays import Floats
from pmbayes.base.compat import inference_data
from pmbayes.base.errors import InputError, listing
from pmbayes.base.loading import by_name
from pmbayes.base.progress import Progress, silent
from pmbayes.base.records import Hidden
from pmbayes.checking.loo import fits, observations
from pmbayes.checking.loo.fits import Fit
from pmbayes.checking.reference import saved
from pmbayes.monitoring import comparison
from pmbayes.monitoring.about import AboutGame
from pmbayes.monitoring.posteriors import Posterior, PriorSpec
from pmbayes.results import About, Report, Result
from pmbayes.results.calls import recorded
from pmbayes.stats import loo
from pmbayes.workflows import resolve
from pmbayes.workflows.resolve import ModelLike

if TYPE_CHECKING:
    import xarray

# A difference in elpd, under which its standard error is unreliable (Sivula et al. 2020).
_CLOSE = 4


class ModelResult(TypedDict):
    """One model's row in a comparison. `rank` is 0 for the best, as in ArviZ."""

    elpd: float
    elpd_se: float
    p_loo: float
    weight: float
    rank: int
    elpd_diff: float
    diff_se: float
    max_pareto_k: float
    best_action: NotRequired[str]
    prob_best: NotRequired[list[float]]
    mean: list[float]
    method: str
    problems: list[str]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison(Result):
    """What `compare` returns.

    Attributes
    ----------
    models : dict from each name to its `elpd`, `elpd_se`, `p_loo`, stacking `weight`, `rank`, ...
    best : str or None
        The model that ranks first, or None if the ranking cannot be trusted.
    reason : str
        A sentence that names `best`, or says why there is none.
    """

    models: dict[str, ModelResult]
    best: str | None
    reason: str
    fitted: Hidden[dict[str, Fit]]

    @property
    def exit_status(self) -> int:
        """3 if the ranking cannot be trusted."""
        return 3 if self.best is None else 0

    @property
    def fits(self) -> "dict[str, xarray.DataTree]":
        """Each model's draws as ArviZ data, which `az.loo` and `az.compare` take."""
        return {
            name: inference_data(
                saved.groups(fit.target, fit.target.variables, fit.p, method=fit.method)
            )
            for name, fit in self.fitted.items()
        }

    def _report(self) -> Report:
        from pmbayes.workflows.reports import compare

        return compare


@recorded
def compare(
    posterior: Posterior | Sequence[ModelLike] | Mapping[str, ModelLike],
    models: Sequence[PriorSpec] | Mapping[str, PriorSpec] | None = None,
    *,
    seed: int | None = None,
    progress: Progress = silent,
    data: StanData = None,
) -> Comparison:
    """Rank models of the same observations by PSIS-LOO (Vehtari, Gelman and Gabry 2017).

    Parameters
    ----------
    posterior : a list or dict of PyMC models and Stan programs; or a game's `Posterior`
        Each model is as for `equivalent`. A Stan program must generate `log_lik`. They must
        score the same observations alike: all as masses or all as densities, none in a `Potential`.
    models : for a `Posterior`, a list or dict of names, and functions `(game) -> pm.Model` of `p`
        Names are `multinomial` (under the posterior's prior), `multinomial:PRIOR`, `lognormal`,
        `loglogistic` and `file.py:function`. By default the multinomial, with both valuation
        models if the game has positive edges, and otherwise with `multinomial:dirichlet:2`.
    data : a dict or a file, for the Stan programs that come without any
    """
    seed = limits.seed(seed)
    if resolve.is_posterior(posterior):
        posterior.require_one_reading(falling=True)
        fitted = comparison.fit_models(posterior, models, seed, progress)
        counts, warnings = posterior.pair_counts, list(posterior.warnings)
        about: About = replace(AboutGame.after(posterior), actions=posterior.game.playable.actions)
    else:
        specs = _named(posterior if models is None else [posterior, models])
        progress("Compiling the models", 0, 0)
        targets = {name: resolve.as_model(spec, data) for name, spec in specs.items()}
        count = observations.shared(targets)
        fitted = {name: fits.of_model(targets[name], name, count, seed, progress) for name in specs}
        counts, warnings = np.ones(count), [x for model in targets.values() for x in model.warnings]
        about = About(listing(specs), observations=count)
    scored = _scored(fitted, counts)
    warnings += _warnings(fitted, scored, counts)
    best, reason = _best(fitted, counts)
    return Comparison(
        about=about,
        seed=seed,
        warnings=warnings,
        models=scored,
        best=best,
        reason=reason,
        fitted=fitted,
    )


def _named(models: Any) -> dict[str, Any]:
    """The models under their files or names, numbered where those repeat."""
    if isinstance(models, list | tuple):
        names = [resolve.default_name(spec) or "model" for spec in models]
        names = [f"{x} {k}" if names.count(x) > 1 else x for k, x in enumerate(names, 1)]
        models = dict(zip(names, models, strict=True))
    if not hasattr(models, "items"):
        raise InputError(
            f"compare takes a Posterior or several models, not a {type(models).__name__}"
        )
    limits.whole("the number of models", len(models), 2, limits.POLICIES)
    return by_name(models, "model")


def _scored(fitted: dict[str, Fit], counts: Floats) -> dict[str, ModelResult]:
    order = sorted(fitted, key=lambda name: -counts @ fitted[name].elpd)
    weights = loo.stacking(np.array([fit.elpd for fit in fitted.values()]), counts)
    scored = {}
    for (name, fit), weight in zip(fitted.items(), weights, strict=True):
        elpd, error = loo.total(fit.elpd, counts)
        difference, difference_se = loo.total(fit.elpd - fitted[order[0]].elpd, counts)
        scored[name] = ModelResult(
            elpd=elpd,
            elpd_se=error,
            p_loo=float(counts @ fit.in_sample - elpd),
            weight=float(weight),
            rank=order.index(name),
            elpd_diff=difference,
            diff_se=difference_se,
            max_pareto_k=float(np.fmax.reduce(fit.pareto_k)),
            mean=fit.p.mean(axis=(0, 1)).tolist(),
            method=fit.method,
            problems=fit.problems,
        )
        if fit.target.about.actions:
            scored[name].update(comparison.choices(fit))  # type: ignore[typeddict-item]
    return scored


def _best(fitted: dict[str, Fit], counts: Floats) -> tuple[str | None, str]:
    """The model that ranks first, unless a poor estimate may be why; and a sentence that says so.

    Where Pareto k is high, PSIS flatters a model. So the leader must keep its lead when each such
    observation counts at its lowest log-likelihood among the draws.
    """
    if unhealthy := [name for name, fit in fitted.items() if fit.problems]:
        return None, (
            f"No model is ranked first, since the NUTS run of {listing(unhealthy)} is unhealthy. "
            "Reparametrise it, or leave it out."
        )
    first, *rest = sorted(fitted, key=lambda name: -counts @ fitted[name].elpd)
    leader = fitted[first]
    unreliable = leader.pareto_k > loo.PARETO_K
    at_worst = counts @ np.where(unreliable, leader.least, leader.elpd)
    if rest and at_worst < counts @ fitted[rest[0]].elpd:
        return None, (
            f"No model is ranked first: {first} leads {rest[0]} only through "
            f"{counts[unreliable].sum():,.0f} observations whose Pareto k-hat is over "
            f"{loo.PARETO_K}. Integrate out any parameter that one observation has to itself, or "
            "refit without each of those observations."
        )
    return first, f"Ranked first: {first}."


def _warnings(
    fitted: dict[str, Fit], scored: dict[str, ModelResult], counts: Floats
) -> Iterator[str]:
    for name, fit in fitted.items():
        if doubtful := counts[fit.pareto_k > loo.PARETO_K].sum():
            yield (
                f"{name}: Pareto k-hat is over {loo.PARETO_K} for {doubtful:,.0f} observations, so "
                "its elpd is unreliable."
            )
        if fit.failure:
            yield (
                f"{name}: PSIS failed ({fit.failure}), so raw importance weights were used where "
                "it did."
            )
        if fit.problems:
            yield f"{name}: its NUTS run is unhealthy ({'; '.join(fit.problems)})."
    best, *rest = sorted(scored, key=lambda name: scored[name]["rank"])
    close = [x for x in rest if -scored[x]["elpd_diff"] < max(_CLOSE, 2 * scored[x]["diff_se"])]
    if close:
        evidence = "The log does" if fitted[best].target.about.actions else "The data do"
        yield (
            f"{evidence} not separate {best} from {', '.join(close)}: the difference in elpd is "
            f"under {_CLOSE}, or within two standard errors."
        )
