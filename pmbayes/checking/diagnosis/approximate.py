"""What is wrong with an approximate fit, as far as its own runs and densities can show.

Its draws are independent however wrong it is, so R-hat and ESS pass it. What can fault it is the
ratio of the model's density to its own (Yao et al. 2018), and other runs that end elsewhere.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from pmbayes.base import variables
from pmbayes.base.arrays import Floats
from pmbayes.checking.reference import health
from pmbayes.checking.reference.health import Problem
from pmbayes.io.draws.trace import Trace
from pmbayes.stats import disagreement, mixing, pareto
from pmbayes.stats.convergence import distinct_draws
from pmbayes.stats.ess import distinct_size, draw_hashes
from pmbayes.stats.verdict import Tolerance

PARETO_K = 0.7
_ESS = 400  # of the weights, or of resampled draws
_REPEATED = 0.01  # the share of repeats that shows resampling, and not the rounding of a file
_LEVEL = 0.1  # log ratios have a tail only if the largest is this far above their median
_COARSE = 0.2  # if written log densities lie further apart, rounding swamps the ratios
_NOISE = 2.0  # standard errors by which a weighted mean or sd must pass the tolerance
_CHANCE = 0.002  # the chance that runs which agree are faulted
_AT_ONCE = 500_000  # values that are ranked
_NUTS = "Sample with NUTS"
_BETTER = {
    "advi": f"{_NUTS}, or try a full-rank fit or a stricter test of convergence",
    "pathfinder": f"{_NUTS}, which can start from these draws",
}


@dataclass(frozen=True, eq=False)
class Importance:
    """What the importance ratios of one run show.

    Attributes
    ----------
    pareto_k : NaN if the ratios have no tail, or too few of them differ
    ess : Kish's, of the weights; or if the draws were resampled by them, of the repeats
    weights : the normalised weights; None if the draws were resampled by them
    """

    pareto_k: float
    ess: float
    weights: Floats | None

    @classmethod
    def of(cls, log_density: Floats, log_approx: Floats) -> "Importance":
        """Compute it from the model's and the approximation's log density at each draw."""
        with np.errstate(invalid="ignore"):
            ratios = log_density - log_approx
        # A table of Stan's ADVI may still start with its mean, which has 0 for both.
        is_draw = np.isfinite(ratios) & ((log_density != 0) | (log_approx != 0))
        pairs = np.column_stack([log_density, log_approx])[is_draw]
        distinct = np.unique(draw_hashes(pairs), return_index=True)[1]
        drawn, weights = ratios[is_draw], None
        if len(distinct) < (1 - _REPEATED) * len(drawn):
            shape, ess = pareto.k_hat_resampled(drawn[distinct], len(drawn)), distinct_size(pairs)
        else:
            weights = softmax(np.where(is_draw, ratios, -np.inf))
            shape, ess = pareto.k_hat(drawn), float(1 / (weights**2).sum())
        if shape is None or drawn.max() - np.median(drawn) < _LEVEL:
            shape = math.nan
        return cls(shape, ess, weights)


def why_no_ratios(trace: Trace) -> str:
    """Why the draws give no importance ratios; empty if they do."""
    if not {"log_density", "log_approx"} <= trace.stats.keys():
        return (
            "the draws lack the log density of the approximation, or that of the model with its "
            "Jacobian"
        )
    for density, approx in zip(trace.stats["log_density"], trace.stats["log_approx"], strict=True):
        # Pathfinder then still writes it for the few draws that its ELBO was estimated from.
        known = np.isfinite(density) & np.isfinite(approx) & (density != 0)
        if not known.any() or np.isnan(density).mean() > 0.5:
            return "the model's log density was not worked out, as with calculate_lp=false"
        written = np.unique(density[np.isfinite(density)])
        is_tied = 2 * len(written) < len(np.unique(approx))
        if is_tied and np.diff(written).min(initial=np.inf) > _COARSE:
            return "the model's log density has too few digits: raise CmdStan's sig_figs"
    return ""


def importance(trace: Trace) -> list[Importance]:
    """What the ratios of each run show; nothing if the draws give no ratios."""
    if not trace.approximation or why_no_ratios(trace):
        return []
    with np.errstate(all="ignore"):
        return list(map(Importance.of, trace.stats["log_density"], trace.stats["log_approx"]))


def problems(trace: Trace, p: Floats, names: Sequence[str]) -> list[Problem]:
    """All that is wrong with `p`, which holds some columns of the `trace` runs."""
    finite = np.isfinite(p).all(axis=(0, 1))
    found = list(health.of_values(finite, names))
    kept = np.flatnonzero(finite & (p != p[0, 0]).any(axis=(0, 1)))
    p, names = variables.take(p, kept), [names[k] for k in kept.tolist()]
    remedy = _BETTER.get(trace.approximation, _NUTS)
    if runs := importance(trace):
        found += _of_ratios(runs, p, names, remedy)
    if len(p) > 1 and names:
        found += _of_runs(p, names, remedy)
    return found


def unchecked(trace: Trace) -> Iterator[Problem]:
    """Report an approximation that nothing can check, so that it is never called healthy."""
    if trace.approximation and (reason := why_no_ratios(trace)):
        text = f"it is an approximation, and nothing here can show how far off it is: {reason}"
        yield Problem(
            text,
            "Check it against NUTS, with validate; or run diagnose with --model",
            "approximation",
        )


def _of_ratios(
    runs: list[Importance], p: Floats, names: Sequence[str], remedy: str
) -> Iterator[Problem]:
    """Find a high Pareto k, a low ESS of the weights, or weights that move the draws too far."""
    in_run = [f" in run {k + 1}" for k in range(len(runs))] if len(runs) > 1 else [""]
    shapes, sizes = np.array([x.pareto_k for x in runs]), np.array([x.ess for x in runs])
    if (shapes > PARETO_K).any():
        run = int(np.nanargmax(shapes))
        text = (
            f"Pareto k {shapes[run]:.2f}{in_run[run]}, over {PARETO_K}: the approximation misses "
            "part of the posterior, and importance weights cannot correct it"
        )
        yield Problem(text, remedy, "pareto_k")
    elif not sizes.min() >= _ESS:
        run, length = int(sizes.argmin()), p.shape[1]
        text = (
            f"by their importance weights, the {length:,} draws{in_run[run]} are worth "
            f"{sizes[run]:,.0f}, short of {_ESS}"
        )
        if sizes[run] > length / 2:
            remedy = f"Take {2 * _ESS:,} draws or more from the approximation"
        yield Problem(text, remedy, "approximation")
    elif names:
        errors = np.array([_shifts(draws, run) for draws, run in zip(p, runs, strict=True)])
        largest = errors.max(axis=0)
        if len(columns := health.worst_first(largest > 1, largest)):
            run = int(errors[:, columns[0]].argmax())
            values, weights = p[run, :, columns[0]], runs[run].weights
            mean = np.average(values, weights=weights)
            sd = np.average((values - mean) ** 2, weights=weights) ** 0.5
            more = (
                f": they take the mean and sd of {names[columns[0]]}{in_run[run]} from "
                f"{values.mean():.3g} and {values.std():.3g} to {mean:.3g} and {sd:.3g}"
            )
            text = "importance weights move the draws"
            yield health.naming(names, columns, text, remedy, "approximation", more)


def _shifts(draws: Floats, run: Importance) -> Floats:
    """How far the weights move each rank-normalised column, as a multiple of what is allowed."""
    if run.weights is None:
        return np.zeros(draws.shape[-1])
    if draws.size > _AT_ONCE and draws.shape[-1] > 1:
        return np.concatenate([_shifts(half, run) for half in np.array_split(draws, 2, axis=-1)])
    z = mixing.rank_normalised(draws.T[:, None])[:, 0]
    z -= z.mean(axis=1, keepdims=True)
    sd = z.std(axis=1)
    z /= np.where(sd > 0, sd, 1)[:, None]
    mean = z @ run.weights
    spread = np.where(sd > 0, np.sqrt((z**2 @ run.weights - mean**2).clip(0)) - 1, 0)
    noise = _NOISE * np.linalg.norm(run.weights - 1 / len(draws))
    kurtosis = (z**4).mean(axis=1).clip(1)  # large for a rare indicator, whose sd is noisy
    return np.maximum(
        np.abs(mean) / (Tolerance.shift + noise),
        np.abs(spread) / (Tolerance.spread + noise * np.sqrt(kurtosis - 1) / 2),
    )


def _of_runs(p: Floats, names: Sequence[str], remedy: str) -> Iterator[Problem]:
    """Find runs that differ by more than their draws' noise."""
    p = p[:, np.random.default_rng(0).permutation(p.shape[1])]  # Pathfinder's are sorted by path
    rhat = np.array([mixing.rhat(p[..., k]) for k in range(len(names))])
    size = np.array(len(p) * min(distinct_draws(run) for run in p))
    by_chance = disagreement.rhat_by_chance(size, len(p), _CHANCE / (2 * len(names)))
    if len(columns := health.worst_first(rhat > max(health.RHAT, float(by_chance)), rhat)):
        how = disagreement.which_differ(p[..., columns[0]], names[columns[0]], "run")
        remedy = f"Each run is a fit of its own, so the answer depends on the seed. {remedy}"
        yield health.naming(names, columns, "the runs disagree", remedy, "runs_apart", f": {how}")
