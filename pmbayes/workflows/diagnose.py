"""`diagnose`: what is wrong with one fit, as far as its draws and exact moves of them show?"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pmbayes.backends.stan.program import StanData
from pmbayes.base import limits, variables
from pmbayes.base.arrays import Floats
from pmbayes.base.errors import InputError, listing
from pmbayes.base.names import Renames, listed
from pmbayes.base.progress import Progress, silent
from pmbayes.base.records import Hidden, Merged
from pmbayes.base.seeds import stream
from pmbayes.checking import quantities as users
from pmbayes.checking.diagnosis import approximate, chains
from pmbayes.checking.diagnosis.approximate import Importance
from pmbayes.checking.diagnosis.chains import NotChecked
from pmbayes.checking.moves.examination import BIAS, Examination, examine
from pmbayes.checking.moves.run import Moves, checked_budget
from pmbayes.checking.quantities import Quantities
from pmbayes.checking.reading import DrawsTarget, advice_on_missing, matched, read_for, renames_to
from pmbayes.checking.reference import health
from pmbayes.checking.reference.health import Problem
from pmbayes.checking.selection import Order, Selection, order_for
from pmbayes.checking.target import Target
from pmbayes.io import draws as readers
from pmbayes.io.draws import renaming
from pmbayes.io.draws.request import TO_DIAGNOSE
from pmbayes.io.draws.trace import Trace
from pmbayes.results import About, Report, Result
from pmbayes.results.calls import recorded
from pmbayes.stats import mixing
from pmbayes.stats.chains import joined
from pmbayes.stats.convergence import ChainStatistics, distinct_draws
from pmbayes.workflows.resolve import PosteriorLike, as_target, with_density

_LEAST_LENGTH = 2 * mixing.LEAST_DRAWS  # of a chain, which is split in two if it is alone


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Diagnosis(Result):
    """What `diagnose` returns.

    Attributes
    ----------
    healthy : bool
        Whether there are no `problems`. That does not prove the draws right.
    problems : each with its `kind`, the `variables` at fault, a `text` and a `remedy`
    not_checked : the checks that the draws do not allow, each with its `kind` and a `reason`
    constant : the variables that never move
    approximation : str or None
        The method, if the fit is approximate. `chains` then counts its runs, and R-hat and ESS
        are NaN.
    pareto_k, importance_ess : float or None
        The Pareto k and importance ESS of an approximation's worst run.
    variables : the name of each entry of `mean`, `sd`, `mcse`, `rhat`, `ess_bulk` and `ess_tail`
    draws : int
        The length of each of the `chains`.
    divergences, efmi, at_max_depth : None where the sampler did not record them
        How many transitions diverged, each chain's E-FMI, and how many trees were cut short.
    moves : with a model, what exact moves did to the draws; None if none were made
        It has `gradients`, and for each of its `variables` a `shift`, `sd_ratio` and `correlation`.
    """

    healthy: bool
    problems: list[Problem]
    not_checked: list[NotChecked]
    constant: list[str]
    approximation: str | None
    pareto_k: float | None
    importance_ess: float | None
    chains: int
    draws: int
    divergences: int | None
    efmi: Floats | None
    at_max_depth: int | None
    variables: list[str]
    statistics: Merged[ChainStatistics]
    moves: Moves | None
    p: Hidden[Floats]
    sample_stats: Hidden[Mapping[str, np.ndarray]]
    runs: Hidden[list[Importance]]

    @property
    def exit_status(self) -> int:
        """3 if it is unhealthy."""
        return 0 if self.healthy else 3

    def worst_first(self) -> list[int]:
        """The columns that vary: first those that problems name, in turns, then by least ESS."""
        column = {name: k for k, name in enumerate(self.variables)}
        turns = sorted(
            (turn, number, column[name])
            for number, problem in enumerate(self.problems)
            for turn, name in enumerate(problem.variables)
            if name in column
        )
        ess = np.minimum(self.statistics.ess_bulk, self.statistics.ess_tail)
        order = dict.fromkeys([*(k for *_, k in turns), *np.argsort(ess).tolist()])
        constant = {column[name] for name in self.constant}
        return [k for k in order if k not in constant and np.isfinite(self.statistics.mean[k])]

    def _report(self) -> Report:
        from pmbayes.workflows.reports import diagnose

        return diagnose


@recorded
def diagnose(
    draws: readers.Source,
    *,
    model: "PosteriorLike | None" = None,
    data: StanData = None,
    var: str | Sequence[str] = (),
    sort: str | Sequence[str] = (),
    rename: Renames = None,
    quantities: Quantities = None,
    gradients: int | None = None,
    seed: int | None = None,
    progress: Progress = silent,
) -> Diagnosis:
    """Say what is wrong with one fit, in which variables, and what to do.

    With a `model`, it also moves the draws by exact HMC. What drifts then is biased. That needs no
    reference, and never shows a match.

    Parameters
    ----------
    draws : ArviZ data, a dict of arrays (chain, draw, ...), a file, or a list of chains' files
    model : any posterior that `validate` takes, optional
        The draws must then hold all its free variables.
    data, var, sort, rename, quantities : as for `validate`
    gradients : int, optional
        The most that the moves may take. By default 15,000, and up to a million for a small model.
    """
    sorted_by = listed(sort, split=True)
    selected = [*listed(var), *sorted_by] if var else []
    if model is None:
        for_a_model = {"data": data, "quantities": quantities or None, "gradients": gradients}
        if given := [name for name, value in for_a_model.items() if value is not None]:
            raise InputError(f"without a model, diagnose has no use for {listing(given)}")
        progress("Reading the draws", 0, 0)
        return _diagnosis(_read_alone(draws, selected, sorted_by, rename), sorted_by, progress)
    seed, gradients = limits.seed(seed), checked_budget(gradients)
    progress("Building the model", 0, 0)
    target = with_density(as_target(model, data, [*selected, *sorted_by]))
    variables.check_known(selected, target.variables)
    order = order_for(target, sorted_by) if sorted_by else None
    selection = Selection(selected, order, renames_to(target, rename))
    own = users.tried(users.named(quantities), target)
    users.check_sorted(own, selection.sorted_by)
    progress("Reading the draws", 0, 0)
    trace = _read_for(target, draws, selection, stream(seed, "resample"))
    examined = examine(
        target,
        trace,
        stream(seed, "moves"),
        selection=selection,
        quantities=own,
        gradients=gradients,
        progress=progress,
    )
    judged = selection.judged(trace.variables) or variables.free(trace.variables)
    p = variables.take(trace.draws, variables.columns(trace.variables, judged))
    trace = replace(trace, draws=p, variables=tuple(judged))
    found = _diagnosis(trace, sorted_by, progress, examined)
    return replace(found, seed=seed, warnings=[*target.warnings, *found.warnings])


def _read_alone(
    draws: readers.Source, selected: Sequence[str], sorted_by: Sequence[str], rename: Renames
) -> Trace:
    """The draws, with the variables that their own columns make up."""
    read = readers.read(
        draws,
        names=selected,
        wanted=lambda name: not selected or name in selected,
        rename=rename,
        limit=TO_DIAGNOSE,
    )
    target = DrawsTarget(replace(read, stats={}, approximation=""), selected)
    trace = matched(target, read, np.random.default_rng(0))  # it only resamples by weights
    if not sorted_by:
        return replace(trace, notes=read.notes)
    p, shares = Order.of(sorted_by, target.variables).with_shares(trace.variables, trace.draws)
    notes = [
        f"{name} is taken as the first component's weight: it becomes 1 − {name} in the draws "
        "whose components changed places."
        for name in shares
    ]
    return replace(trace, draws=p, notes=(*read.notes, *notes))


def _read_for(
    target: Target, draws: readers.Source, selection: Selection, rng: np.random.Generator
) -> Trace:
    """The draws of the target's variables, which must include all that are free."""
    read = read_for(target, draws, selection.rename, limit=TO_DIAGNOSE)
    renaming.check_used([x for x, ours in selection.rename.items() if x != ours], [read])
    trace = matched(target, read, rng)
    if missing := [x.name for x in variables.free(target.variables) if x not in trace.variables]:
        advice = advice_on_missing(trace, missing, "Moves start from every free variable.")
        raise InputError(f"{trace.name}: the draws lack {listing(missing)}. {advice}")
    notes = trace.notes
    if trace.extra and not selection.names:
        notes += (
            f"Not diagnosed: {listing(trace.extra)}. The model has no such variable, or computes "
            "it from others and it is large.",
        )
    return replace(trace, draws=selection.in_order(trace.variables, trace.draws), notes=notes)


def _diagnosis(
    trace: Trace, sorted_by: Sequence[str], progress: Progress, examined: Examination | None = None
) -> Diagnosis:
    """What the draws' own chains show, with what was `examined` by moving them."""
    p, sample_stats, names = trace.draws, dict(trace.stats), variables.names(trace.variables)
    if joined(p).shape[1] < _LEAST_LENGTH:
        raise InputError(f"{trace.name}: chains of {p.shape[1]} draws are too short to diagnose")
    statistics = _statistics(trace, progress)
    constant = [names[k] for k in np.flatnonzero(statistics.is_constant)]
    not_checked, examined = list(chains.not_checked(trace, names)), examined or Examination()
    if examined.why_not and not examined.shows_bias:
        not_checked.append(NotChecked(BIAS, examined.why_not))
    was_checked = examined.shows_bias or (examined.moves and examined.moves.has_mixed)
    problems = [
        *filter(None, [examined.problem]),
        *([] if was_checked else approximate.unchecked(trace)),
        *chains.problems(trace, p, statistics, names, sorted_by),
        *chains.frozen(trace, statistics.is_constant, names),
    ]
    if (cut_short := chains.at_max_depth(sample_stats)) is not None:
        sample_stats["at_max_depth"] = cut_short
    runs = approximate.importance(trace)
    return Diagnosis(
        about=About(trace.name),
        warnings=[*trace.notes, *_warnings(trace, statistics, problems, constant)],
        healthy=not problems,
        problems=problems,
        not_checked=not_checked,
        constant=constant,
        approximation=trace.approximation or None,
        pareto_k=max((x.pareto_k for x in runs if not np.isnan(x.pareto_k)), default=None),
        importance_ess=min((x.ess for x in runs), default=trace.importance_ess),
        chains=len(p),
        draws=p.shape[1],
        divergences=int(sample_stats["diverging"].sum()) if "diverging" in sample_stats else None,
        efmi=mixing.energy_fraction(sample_stats["energy"]) if "energy" in sample_stats else None,
        at_max_depth=None if cut_short is None else int(cut_short.sum()),
        variables=names,
        statistics=statistics,
        moves=examined.moves,
        p=p,
        sample_stats=sample_stats,
        runs=runs,
    )


def _statistics(trace: Trace, progress: Progress) -> ChainStatistics:
    p = trace.draws
    if trace.approximation:  # R-hat and ESS would all look perfect
        return ChainStatistics.of_moments(p)
    progress("Working out R-hat and ESS", 0, 0)
    statistics = ChainStatistics.of(p, least_chains=2)
    if trace.importance_ess is None:
        return statistics
    return statistics.at_most(min(distinct_draws(p), trace.importance_ess), p[..., 0].size)


def _warnings(
    trace: Trace, statistics: ChainStatistics, problems: list[Problem], constant: list[str]
) -> Iterator[str]:
    if constant:
        yield (
            f"The draws never move in {listing(constant)}. That is right for a constant of the "
            "model or a rare event, and wrong for any other parameter."
        )
    if trace.importance_ess is not None:
        yield f"The draws were resampled by weights (ESS {trace.importance_ess:,.0f})."
    elif len(trace.draws) == 1 and not trace.approximation:
        yield "One chain cannot show whether others would agree with it. Run four."
    least = np.minimum(statistics.ess_bulk, statistics.ess_tail)
    over = ((statistics.rhat > health.RHAT) | (least < chains.ESS)).sum()
    if over and not problems:
        yield (
            f"In {over:,} of {len(least):,} variables, R-hat is over {health.RHAT} or the ESS is "
            f"under {chains.ESS}, but by no more than chance gives in a fit of this size."
        )
