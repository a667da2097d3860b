"""`compare`: which model predicts the log best?"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pmbayes import limits
from pmbayes.api import references
from pmbayes.api.result import Progress, Result, about_posterior, by_name, require, silent, stream
from pmbayes.arrays import Floats
from pmbayes.diagnostics import loo
from pmbayes.errors import BudgetError, InputError, unknown
from pmbayes.loading import bundled, names_a_file, user_function
from pmbayes.reference import pymc_engine
from pmbayes.reference.compat import quiet
from pmbayes.samplers import exact
from pmbayes.targets import Posterior
from pmbayes.targets.posterior import on_simplex

_VALUATIONS = ("lognormal", "loglogistic")
_NAMES = ("multinomial", "multinomial:PRIOR", *_VALUATIONS, "file.py:function")
_DRAWS = 10_000  # a chain, of four


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison(Result):
    """What `compare` returns.

    Attributes
    ----------
    models : dict from each name to its `elpd`, `elpd_se`, `rank` (0 is best, as in ArviZ),
        `elpd_diff`, `diff_se`, `max_pareto_k`, `best_action`, ...
    """

    verb = "compare"
    models: dict[str, dict[str, Any]]
    _posterior: Posterior
    _fits: dict[str, loo.Fit]

    @property
    def exit_status(self) -> int:
        """3 if some model's NUTS run is unhealthy."""
        return 3 if any(model["problems"] for model in self.models.values()) else 0

    def _content(self) -> dict[str, Any]:
        return {**about_posterior(self._posterior), "models": self.models}

    def _figures(self) -> dict[str, Any]:
        from pmbayes.report import comparison_figures

        game, counts = self._posterior.game, self._posterior.pair_counts
        plays = self._posterior.counts.sum(axis=1)[game.pairs[:, 0]]
        # Of two symbols, the one that the last outcome shows says it all.
        telling = (game.shows.sum(axis=1)[game.pairs[:, 0]] > 2) | (game.signal[:, -1] > 0)
        shown = (plays > 0) & telling & ~game.signal.all(axis=1)
        return comparison_figures.draw(
            self.models,
            [f"{game.actions[i]}: {game.symbols[y]}" for i, y in game.pairs[shown]],
            counts[shown] / plays[shown],
            {name: fit.predicted[:, shown] for name, fit in self._fits.items()},
        )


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
    ready = {name: _resolve(spec, posterior) for name, spec in specs.items()}
    fits, found, warnings = {}, {}, posterior.warnings
    for name, model in ready.items():
        p, efficiency, about = _draw(posterior, name, model, seed, progress)
        fit = fits[name] = loo.fit(posterior, p, efficiency, stream(seed, f"replicates {name}"))
        elpd, error = loo.total(fit.elpd, counts)
        mean, doubtful = p.mean(axis=(0, 1)), fit.pareto_k > loo.PARETO_K
        found[name] = {
            "elpd": elpd,
            "elpd_se": error,
            "max_pareto_k": float(np.fmax.reduce(fit.pareto_k)),
            "best_action": game.actions[int(game.gaps(mean).argmin())],
            "prob_best": game.prob_best(p).tolist(),
            "mean": mean.tolist(),
            **about,
        }
        if doubtful.any():
            warnings.append(
                f"{name}: Pareto k-hat is over {loo.PARETO_K} for {counts[doubtful].sum():,.0f} "
                "observations, so its elpd is unreliable."
            )
        if about["problems"]:
            warnings.append(f"{name}: its NUTS run is unhealthy ({'; '.join(about['problems'])}).")
    order = sorted(found, key=lambda name: -found[name]["elpd"])
    for rank, name in enumerate(order):
        difference, error = loo.total(fits[name].elpd - fits[order[0]].elpd, counts)
        found[name] |= {"rank": rank, "elpd_diff": difference, "diff_se": error}
    close = [n for n in order[1:] if -found[n]["elpd_diff"] < max(4, 2 * found[n]["diff_se"])]
    if close:
        warnings.append(
            f"The log does not separate {order[0]} from {', '.join(close)}: the difference in "
            "elpd is under 4, or within two standard errors."
        )
    return Comparison(seed=seed, warnings=warnings, models=found, _posterior=posterior, _fits=fits)


def _resolve(spec: Any, posterior: Posterior) -> Any:
    """A `Posterior` for the free multinomial, and a function of the game for any other model."""
    if callable(spec):
        return spec
    if names_a_file(str(spec)):
        with quiet():
            return user_function(spec)
    name, _, rest = str(spec).strip().lower().partition(":")
    if name == "multinomial":
        return Posterior(posterior.game, posterior.counts, rest or posterior.prior)
    if name in ("gaussian", "dirichlet"):
        return Posterior(posterior.game, posterior.counts, spec)
    if name.replace("-", "") in _VALUATIONS and not rest:
        with quiet():
            return getattr(bundled("valuations"), name.replace("-", ""))
    raise unknown("model", str(spec), _NAMES)


def _draw(
    posterior: Posterior, name: str, model: Any, seed: int, progress: Progress
) -> tuple[Floats, float, dict[str, Any]]:
    """A model's draws, their efficiency, and how they were made."""
    progress(f"Fitting {name}", 0, 0)
    if isinstance(model, Posterior):
        try:
            p = np.array(
                [exact.sample(model, _DRAWS, rng).p for rng in stream(seed, name).spawn(4)]
            )
            return p, 1.0, {"method": "exact", "problems": []}
        except BudgetError:
            engine = pymc_engine.engine(model)
    else:
        engine = pymc_engine.user_engine(posterior, model, name)
    run = references.run(posterior, engine, name, seed, progress)
    if run.p.shape[2:] != (len(posterior.game.outcomes),) or not on_simplex(run.p):
        raise InputError(f"model {name}: p must be one probability an outcome, and sum to 1")
    efficiency = float(np.fmin(np.fmin.reduce(run.statistics.ess_bulk) / run.energy.size, 1))
    return run.p, efficiency, {"method": "NUTS", "problems": run.problems}
