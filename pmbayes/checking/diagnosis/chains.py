"""What is wrong with a user's own fit, and which checks its draws do not allow.

Chains are held to the standard of Vehtari et al. (2021), less what chance alone gives among many
variables. The runs of an approximation are no chains: `approximate.py` has their checks.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pmbayes.base import variables
from pmbayes.base.arrays import Bools, Floats
from pmbayes.checking.diagnosis import approximate
from pmbayes.checking.reference import health
from pmbayes.checking.reference.health import Problem
from pmbayes.io.draws.trace import Trace
from pmbayes.stats import disagreement, transients
from pmbayes.stats.chains import joined
from pmbayes.stats.convergence import ChainStatistics, steady_rhat

ESS = 400
EFMI = 0.3  # CmdStan's and ArviZ's
_DEEP = 0.01  # the share of the transitions that may stop at the greatest tree depth
_DEFAULT_DEPTH = 10  # the greatest in Stan, PyMC, nutpie, NumPyro and Turing
_PILED = 0.5  # a depth may be the limit if this share of the trees stop at it
_CHANCE = 0.0005  # the chance that sound chains are faulted for their log density
_LOG_DENSITY = "the log density"
_NOT_RECORDED = "not recorded with the draws"
# A column of such a name stays a variable, and so has every check that the log density has.
_DENSITY_NAMES = {"lp", "logp", "log_p", "log_prob", "logprob", "log_density", "potential_energy"}


@dataclass(frozen=True)
class NotChecked:
    """A check that could not be made: the `kind` of problem that it looks for, and the `reason`."""

    kind: str
    reason: str


def problems(
    trace: Trace,
    p: Floats,
    statistics: ChainStatistics,
    names: Sequence[str],
    sorted_by: Sequence[str] = (),
) -> list[Problem]:
    """All that is wrong with `p`, which holds some columns of the `trace` draws."""
    if trace.approximation:
        return approximate.problems(trace, p, names)
    stats = trace.stats
    found = [*health.of_layout(p), *health.of_divergences(p, names, stats.get("diverging"))]
    found += health.of_energy(p, names, stats.get("energy"), EFMI)
    of_chains = list(
        health.of_chains(p, statistics, names, ESS, allow_for_chance=True, sorted_by=sorted_by)
    )
    if trace.importance_ess is None:  # resampling repeats draws, and may shuffle them
        density = _log_density(stats)
        far = list(health.of_transients(p, names, of_chains))
        if density is not None and not far:
            far = list(health.of_transients(density[..., None], [_LOG_DENSITY], named=False))
        of_chains = health.explained_by(far, of_chains)
        if density is not None:
            has_warm_up = any(problem.kind == "warm_up" for problem in far)
            of_chains += _of_log_density(density[:, p.shape[1] // 2 :] if has_warm_up else density)
    return [*found, *of_chains, *_of_depth(stats)]


def _log_density(stats: Mapping[str, np.ndarray]) -> Floats | None:
    """The recorded log density, if it is usable. Stan's fixed_param writes 0 throughout."""
    density = stats.get("log_density")
    is_usable = density is not None and np.isfinite(density).all() and np.ptp(density) > 0
    return density if is_usable else None


def _of_log_density(density: Floats) -> Iterator[Problem]:
    """Find chains whose log densities differ, which may be in variables that were not saved."""
    column = density[..., None]
    rhat = steady_rhat(column, ChainStatistics.of(column, least_chains=2).rhat, health.RHAT)[0]
    if not rhat > health.RHAT:
        return
    series = joined(column)[..., 0]
    within = np.array(disagreement.ess_within(series))
    if not rhat <= disagreement.rhat_by_chance(within, len(series), _CHANCE):
        how = disagreement.which_chains(series, _LOG_DENSITY)
        remedy = health.plain_remedy(series) or (
            "The chains are not all in the same part of the posterior. Look for another mode, or "
            "a warm-up that was too short, where the log density is lower"
        )
        yield Problem(f"R-hat {rhat:.3f}, not within {health.RHAT}: {how}", remedy, "log_density")


def at_max_depth(stats: Mapping[str, np.ndarray]) -> Bools | None:
    """Which trees stopped at the greatest depth allowed; None if that is not known.

    Where the limit is not recorded, the deepest trees are taken to be at it if they are as deep as
    the usual default, or if they are deeper still and make up most of the trees.
    """
    if "at_max_depth" in stats or "depth" not in stats:
        return stats.get("at_max_depth")
    deepest = np.fmax.reduce(stats["depth"], axis=None)
    flags = stats["depth"] == deepest
    if deepest == _DEFAULT_DEPTH or (deepest > _DEFAULT_DEPTH and flags.mean() >= _PILED):
        return flags
    return None


def _of_depth(stats: Mapping[str, np.ndarray]) -> Iterator[Problem]:
    if (flags := at_max_depth(stats)) is None or flags.mean() < _DEEP:
        return
    text = f"{flags.mean():.0%} of the transitions stopped at the greatest tree depth"
    if "at_max_depth" not in stats:
        text += f", taken to be {stats['depth'][flags][0]:.0f} as the draws do not record the limit"
    remedy = "Rescale or decorrelate the variables, or raise max_treedepth"
    yield Problem(text, remedy, "tree_depth")


def frozen(trace: Trace, constant: Bools, names: Sequence[str]) -> Iterator[Problem]:
    """Find variables that never move, unless something suggests that they are meant not to.

    Whole numbers may be rare counts, and part of an array may be fixed by its structure. NUTS moves
    all its parameters at once, so what stays put beside them is none of them.
    """
    if trace.approximation or "energy" in trace.stats or constant.all():
        return
    roots = np.array([variables.root(name) for name in names])
    value = trace.draws[0, 0]
    suspect = ~np.isin(roots, roots[~constant]) & ~np.isclose(value, np.rint(value), 1e-9, 0)
    if len(columns := np.flatnonzero(suspect)):
        remedy = (
            "Check that the sampler updates it. If it is a constant of the model, leave it out of "
            "the variables to diagnose"
        )
        more = f": {names[columns[0]]} is {value[columns[0]]:.3g} throughout"
        yield health.naming(names, columns, "draws that never move", remedy, "frozen", more)


def not_checked(trace: Trace, names: Sequence[str]) -> Iterator[NotChecked]:
    """The checks of `problems` that these draws do not allow."""
    stats = trace.stats
    if trace.approximation:
        yield NotChecked("rhat", "it and the ESS say nothing of an approximation's error")
        if reason := approximate.why_no_ratios(trace):
            yield NotChecked("pareto_k", reason)
        if len(trace.draws) == 1:
            yield NotChecked("runs_apart", "one run cannot show whether others would agree with it")
        return
    if len(trace.draws) == 1:
        yield NotChecked("chains_apart", "there is only one chain")
    for kind, key in (("divergences", "diverging"), ("efmi", "energy")):
        if key not in stats:
            yield NotChecked(kind, _NOT_RECORDED)
    if "depth" not in stats and "at_max_depth" not in stats:
        yield NotChecked("tree_depth", _NOT_RECORDED)
    elif at_max_depth(stats) is None:
        deepest = np.fmax.reduce(stats["depth"], axis=None)
        if (share := np.mean(stats["depth"] == deepest)) >= _DEEP:  # fewer pass under any limit
            yield NotChecked(
                "tree_depth",
                f"the draws do not record its limit; {share:.0%} of the trees reached depth "
                f"{deepest:.0f}, and were cut short if that was the limit",
            )
    if trace.importance_ess is not None:
        for kind in ("log_density", "warm_up", "excursion"):
            yield NotChecked(kind, "the draws were resampled by their weights")
        return
    if _log_density(stats) is None and _DENSITY_NAMES.isdisjoint(names):
        yield NotChecked("log_density", _NOT_RECORDED)
    if trace.draws[..., 0].size < 2 * transients.LEAST_DRAWS:
        for kind in ("warm_up", "excursion"):
            yield NotChecked(kind, "there are too few draws to be sure of finding it")
