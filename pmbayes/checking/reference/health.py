"""The standards that chains must meet, where they fall short, and what to do about it.

A reference must meet posteriordb's. `diagnosis/chains.py` sets others for a user's own fit, with
the same tests. Each test is written so that NaN fails it.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from pmbayes.base import variables
from pmbayes.base.arrays import Bools, Floats, Ints
from pmbayes.base.errors import listing
from pmbayes.base.records import Hidden
from pmbayes.stats import disagreement, mixing, transients
from pmbayes.stats.chains import LEAST_LENGTH, joined, separate_chains
from pmbayes.stats.convergence import ChainStatistics, distinct_draws, steady_rhat
from pmbayes.stats.ess import draw_hashes
from pmbayes.stats.transients import Stretch

CHAINS, RHAT, ESS, EFMI = 4, 1.01, 10_000, 0.2
GIVEN_ESS = 1_000  # for draws that we did not make, or that are dear to make more of
ONCE_SORTED = 1.02  # the R-hat under which an exchange of labels explains a disagreement
APART = 1.1  # with a larger R-hat, chains are in different regions, and not merely short
_SETTLED = 20  # the ESS within a chain, under which it may be apart only because it is slow
_CHANCE = 0.002  # that a sound fit is faulted for its R-hat, or a variable blamed for divergences
_NOISE = 1.5  # the factor by which the ESS within chains must pass the limit, to allow a lower ESS
_MARGIN = 1.3  # on the draws that are advised, as an ESS is itself uncertain
_NEARLY = 0.9  # a variable is named if it has this share of the largest correlation
_DOMINANT = 0.5  # the least correlation with the energy for which a variable is named
_NAMED = 3  # variables in a message
_REPARAMETRISE = "Reparametrise the model: a hierarchy may need its non-centred form"


@dataclass(frozen=True)
class Problem:
    """One way in which chains fall short.

    Attributes
    ----------
    text, remedy : what is wrong, and what to do
    kind : "not_finite", "label_switching", "chains_apart", "log_density", "warm_up", "excursion",
        "frozen", "rhat", "ess", "divergences", "efmi", "tree_depth" or "layout"; for an
        approximation, "pareto_k", "approximation" or "runs_apart"; with a model, "bias" or
        "bound"; and for a reference, "modes"
    variables : the variables at fault, the worst first
    final : whether no longer run can cure it
    """

    text: str
    remedy: str
    kind: str = "modes"
    variables: Sequence[str] = ()
    final: Hidden[bool] = False


def of_layout(p: Floats) -> Iterator[Problem]:
    """Find chains that are copies of each other, or are not the chains that were run."""
    if p.shape[1] >= LEAST_LENGTH and np.isfinite(p).all():
        what, _, remedy = separate_chains(p)[1].partition(". ")
        if what:
            yield Problem(what[0].lower() + what[1:], remedy.rstrip("."), "layout")


def of_chains(
    p: Floats,
    statistics: ChainStatistics,
    names: Sequence[str],
    least_ess: float,
    *,
    allow_for_chance: bool = False,
    sorted_by: Sequence[str] = (),
) -> Iterator[Problem]:
    """Find columns of draws (chain, draw, column) whose chains disagree or whose ESS is low."""
    yield from of_values(np.isfinite(statistics.mean), names)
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
        slow &= (np.minimum(within, distinct_draws(p)) < _NOISE * least_ess) | beyond_chance
        disagrees &= beyond_chance | slow
    slow &= ~(apart & allow_for_chance)
    yield from _disagreements(p, names, np.where(disagrees, rhat, 1), apart, sorted_by)
    if slow.any():
        columns = worst_first(slow, -ess)
        text, remedy = f"ESS {ess[columns[0]]:,.0f}, short of {least_ess:,.0f}", "Draw more"
        if not apart.any():
            length = _rounded_up(_MARGIN * p.shape[1] * least_ess / ess[columns[0]])
            remedy = f"Draw about {length:,} per chain"
        remedy += ", or reparametrise what mixes slowly"
        yield naming(names, columns, text, plain_remedy(p[..., columns[0]]) or remedy, "ess")


def _disagreements(
    p: Floats, names: Sequence[str], rhat: Floats, apart: Bools, sorted_by: Sequence[str]
) -> Iterator[Problem]:
    def problem(columns: Bools, remedy: str, kind: str) -> Problem:
        worst = worst_first(columns, rhat)
        how = disagreement.which_chains(p[..., worst[0]], names[worst[0]])
        text = f"R-hat {rhat[worst[0]]:.3f}, not within {RHAT}"
        if kind != "label_switching":
            remedy = plain_remedy(p[..., worst[0]]) or remedy
        return naming(names, worst, text, remedy, kind, f": {how}")

    left = ~(rhat <= RHAT)
    roots = np.array([variables.root(name) for name in names])
    exchanged = [root for root in _exchanged(p, roots, rhat) if root not in sorted_by]
    mirrored = np.zeros(len(names), bool)
    if exchanged or sorted_by:
        for k in np.flatnonzero(left & ~np.isin(roots, [*exchanged, *sorted_by])):
            mirrored[k] = disagreement.rhat_once_mirrored(p[..., k]) < ONCE_SORTED
    if exchanged:
        count = (roots == exchanged[0]).sum()
        carried = [root for root in dict.fromkeys(roots) if (roots == root).sum() == count]
        listed = ",".join(dict.fromkeys([*sorted_by, *exchanged, *carried]))
        how = f"sort by the whole list {listed}" if sorted_by else f"add --sort {listed}"
        remedy = (
            "The labels are exchanged: the chains agree once the components are sorted. If they "
            f"mean nothing, order them in the model; or {how}"
        )
        yield problem(left & np.isin(roots, exchanged), remedy, "label_switching")
    if mirrored.any():
        share = names[worst_first(mirrored, rhat)[0]]
        remedy = (
            f"Where the labels are exchanged, {share} becomes 1 − {share}. Keep both weights as "
            "one vector, which can be sorted with the components"
        )
        if not sorted_by:
            remedy += ". diagnose itself flips it when it sorts them"
        yield problem(mirrored, remedy, "label_switching")
    left &= ~np.isin(roots, exchanged) & ~mirrored
    if (left & apart).any():
        remedy = (
            "The chains are in different places, so more draws will not help. Identify the model, "
            "or look for several modes"
        )
        yield problem(left & apart, remedy, "chains_apart")
    if (left & ~apart).any():
        yield problem(left & ~apart, "Run the chains for longer", "rhat")


def of_values(finite: Bools, names: Sequence[str]) -> Iterator[Problem]:
    """Report the columns that are not `finite` throughout."""
    if len(broken := np.flatnonzero(~finite)):
        remedy = "Find their cause in the model, or leave those variables out"
        yield naming(names, broken, "draws that are NaN or infinite", remedy, "not_finite")


def of_transients(
    p: Floats, names: Sequence[str], known: Sequence[Problem] = (), *, named: bool = True
) -> Iterator[Problem]:
    """Find warm-up that was left in, and excursions that no `known` label switching explains.

    Unless `named`, the columns are no variables, and the problems list none.
    """
    if p.shape[1] < LEAST_LENGTH:
        return
    switched = {name for x in known if x.kind == "label_switching" for name in x.variables}
    starts, visits = dict[int, Stretch](), dict[int, Stretch]()
    for k in transients.suspects(p).tolist():
        series = np.ascontiguousarray(p[..., k])
        if start := transients.warm_up(series):
            starts[k] = start
        elif names[k] not in switched and (visit := transients.excursion(series)):
            visits[k] = visit
    for kind, found in (("warm_up", starts), ("excursion", visits)):
        if not found:
            continue
        columns = sorted(found, key=lambda k: -found[k].harm)
        worst, series, name = found[columns[0]], p[..., columns[0]], names[columns[0]]
        if kind == "warm_up":
            text, how = "warm-up that was left in", f"starts as far out as {worst.furthest:.3g}"
            remedy = _discard(max(start.last for start in starts.values()) + 1)
        else:
            text = f"an excursion of chain {worst.chain + 1}"
            how = (
                f"goes as far as {worst.furthest:.3g} in draws {worst.first + 1:,} to "
                f"{worst.last + 1:,}"
            )
            remedy = (
                "One visit cannot show how much mass lies there. Look at those draws for another "
                "mode or a numerical fault, and run more chains"
            )
        more = (
            f": {name} {how}, which takes its mean and sd from {worst.usual[0]:.3g} and "
            f"{worst.usual[1]:.3g} to {series.mean():.3g} and {series.std():.3g}"
        )
        yield naming(names, np.array(columns if named else [], int), text, remedy, kind, more)


def explained_by(causes: Sequence[Problem], problems: Sequence[Problem]) -> list[Problem]:
    """The `causes`, and those `problems` that are more than their effect on R-hat and ESS."""
    covered = {name for cause in causes for name in cause.variables}
    effects = [x for x in problems if x.kind in ("rhat", "ess") and x.variables]
    effects = [x for x in effects if covered.issuperset(x.variables)]
    return [*causes, *(x for x in problems if x not in effects)]


def _discard(far: int) -> str:
    """Advise discarding twice the `far` draws, since a chain takes a while more to settle."""
    return f"The chains start far away. Discard their first {max(2 * far, 10):,} draws as warm-up"


def plain_remedy(series: Floats) -> str:
    """The remedy for a (chain, draw) series, if a trace plot would show the cause."""
    if len(disagreement.stuck(series)):
        return "That chain is stuck. Check its starting point and its step size"
    if count := disagreement.warm_up(series):
        return _discard(count)
    return ""


def _exchanged(p: Floats, roots: np.ndarray, rhat: Floats) -> list[str]:
    """The variables whose chains disagree, but agree once each draw's entries are sorted."""
    exchanged = []
    for root in dict.fromkeys(roots[worst_first(rhat >= APART, rhat)]):
        entries = np.moveaxis(np.sort(p[..., (roots == root) & (rhat > RHAT)]), -1, 0)
        if len(entries) > 1 and np.fmax.reduce(mixing.rhat(entries)) < ONCE_SORTED:
            exchanged.append(str(root))
    return exchanged


def of_energy(
    p: Floats, names: Sequence[str], energy: Floats | None, least: float = EFMI
) -> Iterator[Problem]:
    """Report a low E-FMI, with the variables that follow the energy, if any does."""
    if energy is not None and not (efmi := mixing.energy_fraction(energy).min()) >= least:
        columns = np.zeros(0, int)
        if names and math.isfinite(efmi):
            columns = _most_correlated(p, mixing.rank_normalised(energy), _DOMINANT)
        yield naming(names, columns, f"E-FMI {efmi:.2f}, short of {least}", _REPARAMETRISE, "efmi")


def of_divergences(p: Floats, names: Sequence[str], diverging: Bools | None) -> Iterator[Problem]:
    """Report any divergences, with the variables that best predict them, if any does."""
    if diverging is None or not diverging.any():
        return
    text = f"{diverging.sum():,} divergent transition{'s' if diverging.sum() > 1 else ''}"
    remedy = "Raise target_accept (Stan's adapt_delta). If they persist, reparametrise"
    columns = np.zeros(0, int)
    if names and not diverging.all():
        # A chain that is stuck diverges again and again at one point, which says no more.
        distinct = np.zeros(diverging.size, bool)
        firsts = np.unique(draw_hashes(p[diverging]), return_index=True)[1]
        distinct[np.flatnonzero(diverging)[firsts]] = True
        by_chance = -ndtri(_CHANCE / (2 * len(names))) / diverging.size**0.5
        columns = _most_correlated(p, distinct, by_chance)
    if len(columns):
        there, usual = np.median(p[diverging][:, columns[0]]), np.median(p[..., columns[0]])
        text += (
            f", mostly where {names[columns[0]]} is {'high' if there > usual else 'low'} "
            f"(its median is {there:.3g} there, and {usual:.3g} in all)"
        )
        remedy = _REPARAMETRISE
    yield Problem(text, remedy, "divergences", [names[k] for k in columns])


def _most_correlated(p: Floats, signal: np.ndarray, least: float) -> Ints:
    """The columns whose normal scores correlate most with a (chain, draw) `signal`."""
    centred = (signal - signal.mean()).ravel() / signal.std() / signal.size
    sizes = np.abs([mixing.rank_normalised(x).ravel() @ centred for x in np.moveaxis(p, -1, 0)])
    return worst_first(sizes > max(least, _NEARLY * sizes.max()), sizes)


def worst_first(chosen: Bools, badness: Floats) -> Ints:
    """The `chosen` columns, in order of falling `badness`."""
    order = np.argsort(-badness, kind="stable")
    return order[chosen[order]]


def naming(
    names: Sequence[str], columns: Ints, text: str, remedy: str, kind: str, more: str = ""
) -> Problem:
    """A problem whose text names the first few of its `columns`, and then says `more`."""
    at_fault = [names[k] for k in columns]
    where = f", in {listing(at_fault, _NAMED)}" if at_fault else ""
    return Problem(text + where + more, remedy, kind, at_fault)


def _rounded_up(count: float) -> int:
    """The count, rounded up to two significant figures."""
    unit = 10 ** max(int(math.log10(count)) - 1, 0)
    return math.ceil(count / unit) * unit
