"""Models of one log, which differ only in their prior on p, fitted for leave-one-out."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from pmbayes.base import limits
from pmbayes.base.arrays import Floats, Ints
from pmbayes.base.compat import quiet
from pmbayes.base.errors import BudgetError, InputError, unknown
from pmbayes.base.loading import bundled, by_name, names_a_file
from pmbayes.base.progress import Progress, announcer
from pmbayes.base.seeds import stream
from pmbayes.checking.loo.fits import Fit, left_out
from pmbayes.checking.reference.obtain import obtain
from pmbayes.monitoring.posteriors import CustomPrior, Posterior, PriorSpec, on_simplex
from pmbayes.monitoring.pricing.demand import Choice, first_offers
from pmbayes.monitoring.samplers import exact
from pmbayes.monitoring.targets import GameTarget

_VALUATIONS = ("lognormal", "loglogistic")
_NAMES = ("multinomial", "multinomial:PRIOR", *_VALUATIONS, "file.py:function")
_CHAINS, _DRAWS = 4, 10_000  # of exact draws for each model


def _observed(posterior: Posterior) -> tuple[Floats, Ints]:
    """For each pair, how often it was seen and its action played; of intervals, at first offers."""
    game, counts = posterior.game, posterior.counts
    if game.past:
        sales, offers = first_offers(posterior)
        counts = np.zeros_like(counts)
        counts[: len(sales), :2] = np.column_stack([sales, offers - sales])
    return counts[game.shows].astype(float), counts.sum(axis=1)[game.pairs[:, 0]]


def _fit(posterior: Posterior, name: str, seed: int, progress: Progress) -> Fit:
    """Draw by `exact` where it can, or else by NUTS; then leave each kind of observation out."""
    progress(f"Fitting {name}", 0, 0)
    target, counts = GameTarget(posterior), posterior.pair_counts
    try:
        generators = stream(seed, name).spawn(_CHAINS)
        p = np.array([exact.sample(posterior, _DRAWS, rng).p for rng in generators])
        method, problems, ess = "exact", [], math.inf
    except (BudgetError, InputError):
        run = obtain(target, None, stream(seed, name), announcer(progress))
        p, method, problems, ess = run.p, "NUTS", run.problems, np.fmin.reduce(run.ess_bulk)
    if not on_simplex(p):
        raise InputError(f"model {name}: p must hold a probability for each outcome, and sum to 1")
    plays, rng = np.maximum(_observed(posterior)[1], 1), stream(seed, f"replicates {name}")
    table, failure = np.zeros((7, len(counts))), ""
    for column, row in enumerate(posterior.game.signal):
        chance = np.clip(p @ row, 1e-300, 1)
        elpd, k = 0.0, np.nan
        if counts[column]:
            (elpd,), (k,), failed = left_out(np.log(chance)[..., None], ess)
            failure = failure or failed
        replicates = rng.binomial(plays[column], chance) / plays[column]
        predicted = np.quantile(replicates, [0.05, 0.5, 0.95])
        table[:, column] = elpd, np.log(chance.mean()), np.log(chance.min()), k, *predicted
    elpds, in_sample, least, pareto_k = table[:4]
    return Fit(target, p, method, problems, elpds, in_sample, least, pareto_k, failure, table[4:])


def fit_models(
    posterior: Posterior, models: object, seed: int, progress: Progress
) -> dict[str, Fit]:
    """The fit of each of `models`, which are as `compare` takes them."""
    game = posterior.game
    if not posterior.pair_counts[~game.signal.all(axis=1)].any():
        raise InputError("compare needs a log with informative observations")
    has_positive_edges = game.edges is not None and game.edges[0] > 0
    alternatives = _VALUATIONS if has_positive_edges else ["multinomial:dirichlet:2"]
    specs = by_name(["multinomial", *alternatives] if models is None else models, "model")
    limits.whole("the number of models", len(specs), 1, limits.POLICIES)
    ready = {
        name: Posterior(game, posterior.counts, _prior(spec, name, posterior))
        for name, spec in specs.items()
    }
    for model in ready.values():
        model.read = posterior.read
    return {name: _fit(model, name, seed, progress) for name, model in ready.items()}


def _prior(spec: object, name: str, posterior: Posterior) -> PriorSpec:
    """The prior on p that a model's `spec` stands for."""
    if callable(spec) or names_a_file(str(spec)):
        return CustomPrior.of(posterior.game, spec, name)
    kind, _, rest = str(spec).strip().lower().partition(":")
    if kind == "multinomial":
        return str(spec).partition(":")[2] or posterior.prior
    if kind in ("gaussian", "dirichlet"):
        return str(spec)
    if (family := kind.replace("-", "")) in _VALUATIONS and not rest:
        with quiet():
            return CustomPrior.of(posterior.game, getattr(bundled("valuations"), family), name)
    raise unknown("model", str(spec), _NAMES)


def frequencies(fitted: Mapping[str, Fit]) -> tuple[list[str], Floats, dict[str, Floats]]:
    """The pairs that tell something, how often each was seen, and what each model predicts."""
    posterior = _posterior(next(iter(fitted.values())))
    game, (seen, plays) = posterior.game, _observed(posterior)
    # Of two symbols, the one that the last outcome shows says it all.
    informative = (game.shows.sum(axis=1)[game.pairs[:, 0]] > 2) | (game.signal[:, -1] > 0)
    shown = (plays > 0) & informative & ~game.signal.all(axis=1)
    return (
        [f"{game.actions[i]}: {game.symbols[y]}" for i, y in game.pairs[shown]],
        seen[shown] / plays[shown],
        {name: np.array(fit.predicted)[:, shown] for name, fit in fitted.items()},
    )


def choices(fit: Fit) -> dict[str, Any]:
    """A model's `best_action`, if the log supports one, and each action's `prob_best`."""
    posterior = _posterior(fit)
    best = Choice.of(posterior, fit.p.mean(axis=(0, 1))[None]).best
    named = {} if best is None else {"best_action": posterior.game.actions[best]}
    return named | {"prob_best": posterior.game.playable.prob_best(fit.p).tolist()}


def _posterior(fit: Fit) -> Posterior:
    assert isinstance(fit.target.subject, Posterior)
    return fit.target.subject
