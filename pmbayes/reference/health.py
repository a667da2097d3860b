"""The standards that chains must meet, where they fall short, and what to do about it.

A reference is held to posteriordb's. A user's own fit is held to that of Vehtari et al. (2021),
less what chance alone gives among its many variables. Each test is written so that NaN fails it.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from pmbayes.arrays import Bools, Floats, Ints
from pmbayes.errors import listing
from pmbayes.records import Hidden
from pmbayes.stats import disagreement, mixing
from pmbayes.stats.chains import LEAST_LENGTH, joined, untangled
from pmbayes.stats.convergence import ChainStatistics, steady_rhat
from pmbayes.stats.ess import distinct_size

CHAINS, RHAT, ESS, EFMI = 4, 1.01, 10_000, 0.2
GIVEN_ESS = 1_000  # for draws that we did not make, and so cannot make more of
FIT_ESS = 400  # for a fit that is no reference
APART = 1.1  # an R-hat from which on chains are in different places, and not merely short
_SETTLED = 20  # the ESS within a chain, under which it may be apart only because it is slow
_CHANCE = 0.002  # that a sound fit is faulted for its R-hat, or a variable blamed for divergences
_NOISE = 1.5  # the factor by which the ESS within chains must pass the limit, to excuse a lower ESS
_MARGIN = 1.3  # on the draws that are advised, as an ESS is itself uncertain
_AS_TELLING = 0.9  # times the largest correlation, from which on a variable is named with the first
_DOMINANT = 0.5  # a correlation with the energy
_DEEP = 0.01  # the share of the transitions that may stop at the greatest tree depth
_NAMED = 3  # variables in a message
_REPARAMETRISE = "Reparametrise the model: a hierarchy may need its non-centred form"


@dataclass(frozen=True)
class Problem:
    """One way in which chains fall short.

    Attributes
    ----------
    text, remedy : what is wrong, and what to do
    kind : "not_finite", "label_switching", "chains_apart", "rhat", "ess", "divergences", "efmi",
        "tree_depth", "layout", or for a reference, "modes"
    variables : those at fault, the worst first
    final : whether no longer run can cure it
    """

    text: str
    remedy: str
    kind: str = "modes"
    variables: Sequence[str] = ()
    final: Hidden[bool] = False


def of_fit(
    p: Floats, statistics: ChainStatistics, names: Sequence[str], steps: Mapping[str, np.ndarray]
) -> list[Problem]:
    """All that is wrong with draws (chain, draw, column), and with the `steps` that made them."""
    energy = steps.get("energy")
    problems = list(of_nuts(p, names, steps.get("diverging", np.zeros(0, bool)), energy))
    problems += of_chains(p, statistics, names, FIT_ESS, allow_for_chance=True)
    if (share := np.mean(steps.get("at_max_depth", False))) >= _DEEP:
        text = f"{share:.0%} of the transitions stopped at the greatest tree depth"
        remedy = "Rescale or decorrelate the variables, or raise max_treedepth"
        problems.append(Problem(text, remedy, "tree_depth"))
    return [*of_layout(p), *problems]


def of_layout(p: Floats) -> Iterator[Problem]:
    """Chains that are copies of each other, or are not the chains that were run."""
    if p.shape[1] >= LEAST_LENGTH and np.isfinite(p).all():
        what, _, remedy = untangled(p)[1].partition(". ")
        if what:
            yield Problem(what[0].lower() + what[1:], remedy.rstrip("."), "layout")


def of_chains(
    p: Floats,
    statistics: ChainStatistics,
    names: Sequence[str],
    least_ess: float,
    *,
    allow_for_chance: bool = False,
) -> Iterator[Problem]:
    """Of draws (chain, draw, column): whether the chains agree, and are worth enough."""
    names = names or [f"column {k + 1}" for k in range(p.shape[-1])]
    if len(broken := np.flatnonzero(~np.isfinite(statistics.mean))):
        text, remedy = "draws that are NaN or infinite", "Leave those variables out with --var"
        yield _naming(names, broken, text, remedy, "not_finite")
    if not (varies := statistics.ess_bulk > 0).any():
        remedy = "Nothing in it varies, so it holds no posterior"
        yield Problem(f"R-hat nan, not within {RHAT}", remedy, "rhat")
        return
    rhat = np.where(varies, steady_rhat(p, statistics.rhat, RHAT), 1)
    ess, p = np.minimum(statistics.ess_bulk, statistics.ess_tail), joined(p)
    disagrees, slow = ~(rhat <= RHAT), ess < least_ess
    within = np.full(len(rhat), np.inf)
    for k in np.flatnonzero(disagrees | (slow & allow_for_chance)):
        within[k] = disagreement.ess_within(p[..., k])
    chance = _CHANCE / (2 * varies.sum())  # R-hat is the larger of two
    beyond_chance = ~(rhat <= disagreement.rhat_by_chance(within, len(p), chance))
    apart = beyond_chance & (rhat >= APART) & (within >= _SETTLED * len(p))
    if allow_for_chance:
        slow &= (np.minimum(within, distinct_size(p)) < _NOISE * least_ess) | beyond_chance
        disagrees &= beyond_chance | slow
    slow &= ~(apart & allow_for_chance)
    yield from _disagreements(p, names, np.where(disagrees, rhat, 1), apart)
    if slow.any():
        columns = _worst_first(slow, -ess)
        text, remedy = f"ESS {ess[columns[0]]:,.0f}, short of {least_ess:,.0f}", "Draw more"
        if not apart.any():
            length = _rounded_up(_MARGIN * p.shape[1] * least_ess / ess[columns[0]])
            remedy = f"Draw about {length:,} per chain"
        remedy += ", or reparametrise what mixes slowly"
        yield _naming(names, columns, text, _plain_remedy(p[..., columns[0]]) or remedy, "ess")


def _disagreements(
    p: Floats, names: Sequence[str], rhat: Floats, apart: Bools
) -> Iterator[Problem]:
    def problem(columns: Bools, remedy: str, kind: str) -> Problem:
        worst = _worst_first(columns, rhat)
        how = disagreement.which_chains(p[..., worst[0]], names[worst[0]])
        text = f"R-hat {rhat[worst[0]]:.3f}, not within {RHAT}"
        if kind != "label_switching":
            remedy = _plain_remedy(p[..., worst[0]]) or remedy
        return _naming(names, worst, text, remedy, kind, f": {how}")

    left = ~(rhat <= RHAT)
    roots = np.array([name.partition("[")[0] for name in names])
    if exchanged := _exchanged(p, roots, rhat):
        count = (roots == exchanged[0]).sum()
        carried = [root for root in dict.fromkeys(roots) if (roots == root).sum() == count]
        remedy = (
            "The labels are exchanged: the chains agree once the components are sorted. If they "
            f"mean nothing, add --sort {','.join(dict.fromkeys([*exchanged, *carried]))}, or "
            "order them in the model"
        )
        yield problem(left & np.isin(roots, exchanged), remedy, "label_switching")
        left &= ~np.isin(roots, exchanged)
    if (left & apart).any():
        remedy = (
            "The chains are in different places, so more draws will not help. Identify the model, "
            "or use --sort if its components can be exchanged"
        )
        yield problem(left & apart, remedy, "chains_apart")
    if (left & ~apart).any():
        yield problem(left & ~apart, "Run the chains for longer", "rhat")


def _plain_remedy(series: Floats) -> str:
    """For a (chain, draw) series whose problem has a cause that a trace plot would show."""
    if len(disagreement.stuck(series)):
        return "That chain is stuck. Check its starting point and its step size"
    if count := disagreement.warm_up(series):
        return f"The chains start far away. Discard their first {2 * count:,} draws as warm-up"
    return ""


def _exchanged(p: Floats, roots: np.ndarray, rhat: Floats) -> list[str]:
    """The variables whose chains disagree, but agree once each draw's entries are sorted."""
    exchanged = []
    for root in dict.fromkeys(roots[_worst_first(rhat >= APART, rhat)]):
        entries = (roots == root) & (rhat > RHAT)
        if entries.sum() > 1 and disagreement.rhat_once_sorted(p[..., entries]) < 2 * RHAT - 1:
            exchanged.append(str(root))
    return exchanged


def of_nuts(
    p: Floats, names: Sequence[str], diverging: Bools, energy: Floats | None
) -> Iterator[Problem]:
    """What NUTS itself reports, with the variables that it goes with."""
    if diverging.any():
        yield _divergences(p, names, diverging)
    if energy is not None and not (efmi := mixing.energy_fraction(energy).min()) >= EFMI:
        text, columns = f"E-FMI {efmi:.2f}, short of {EFMI}", np.zeros(0, int)
        if names and math.isfinite(efmi):
            ties = np.abs(disagreement.correlations(p, mixing.scores(energy)))
            columns = _worst_first(ties > max(_DOMINANT, _AS_TELLING * ties.max()), ties)
        yield _naming(names, columns, text, _REPARAMETRISE, "efmi")


def _divergences(p: Floats, names: Sequence[str], diverging: Bools) -> Problem:
    """With the variables whose values tell best which draws diverged, if any does."""
    text = f"{diverging.sum():,} divergent transition{'s' if diverging.sum() > 1 else ''}"
    columns = np.zeros(0, int)
    if names and not diverging.all():
        # A chain that is stuck diverges again and again at one point, which says no more.
        distinct = np.zeros(diverging.size, bool)
        firsts = np.unique(p[diverging], axis=0, return_index=True)[1]
        distinct[np.flatnonzero(diverging)[firsts]] = True
        ties = np.abs(disagreement.correlations(p, distinct))
        by_chance = -ndtri(_CHANCE / (2 * len(ties))) / diverging.size**0.5
        columns = _worst_first(ties > max(by_chance, _AS_TELLING * ties.max()), ties)
    if not len(columns):
        remedy = "Raise target_accept (Stan's adapt_delta). If they persist, reparametrise"
        return Problem(text, remedy, "divergences")
    there, usual = np.median(p[diverging][:, columns[0]]), np.median(p[..., columns[0]])
    text += (
        f", mostly where {names[columns[0]]} is {'high' if there > usual else 'low'} "
        f"(its median is {there:.3g} there, and {usual:.3g} in all)"
    )
    return Problem(text, _REPARAMETRISE, "divergences", [names[k] for k in columns])


def _worst_first(chosen: Bools, badness: Floats) -> Ints:
    order = np.argsort(-badness, kind="stable")
    return order[chosen[order]]


def _naming(
    names: Sequence[str], columns: Ints, text: str, remedy: str, kind: str, more: str = ""
) -> Problem:
    at_fault = [names[k] for k in columns]
    where = f", in {listing(at_fault, _NAMED)}" if at_fault else ""
    return Problem(text + where + more, remedy, kind, at_fault)


def _rounded_up(count: float) -> int:
    """To two figures."""
    unit = 10 ** max(int(math.log10(count)) - 1, 0)
    return math.ceil(count / unit) * unit
