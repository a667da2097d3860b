"""`diagnose`: what is wrong with one fit, as far as its own draws can show?"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pmbayes.base import variables
from pmbayes.base.arrays import Floats
from pmbayes.base.errors import InputError, listing
from pmbayes.base.names import Renames, listed
from pmbayes.base.progress import Progress, silent
from pmbayes.base.records import Hidden, Merged
from pmbayes.checking.diagnosis import approximate, chains
from pmbayes.checking.diagnosis.approximate import Importance
from pmbayes.checking.diagnosis.chains import NotChecked
from pmbayes.checking.reading import DrawsTarget, matched
from pmbayes.checking.reference import health
from pmbayes.checking.reference.health import Problem
from pmbayes.checking.selection import Order
from pmbayes.io import draws as readers
from pmbayes.io.draws.trace import Trace
from pmbayes.results import About, Report, Result
from pmbayes.results.calls import recorded
from pmbayes.stats import mixing
from pmbayes.stats.chains import joined
from pmbayes.stats.convergence import ChainStatistics, distinct_draws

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
    var: str | Sequence[str] = (),
    sort: str | Sequence[str] = (),
    rename: Renames = None,
    progress: Progress = silent,
) -> Diagnosis:
    """Say what is wrong with one fit, in which variables, and what to do. It needs no model.

    Parameters
    ----------
    draws : ArviZ data, a dict of arrays (chain, draw, ...), a file, or a list of chains' files
    var, sort, rename : as for `validate`
    """
    sorted_by = listed(sort, split=True)
    selected = [*listed(var), *sorted_by] if var else []
    progress("Reading the draws", 0, 0)
    read = readers.read(
        draws, names=selected, wanted=lambda name: not selected or name in selected, rename=rename
    )
    target = DrawsTarget(replace(read, stats={}, approximation=""), selected)
    trace = matched(target, read, np.random.default_rng(0))  # it only resamples by weights
    notes, names = list(read.notes), variables.names(trace.variables)
    if sorted_by:
        p, shares = Order.of(sorted_by, target.variables).with_shares(trace.variables, trace.draws)
        trace = replace(trace, draws=p)
        notes += [
            f"{name} is taken as the first component's weight: it becomes 1 − {name} in the draws "
            "whose components changed places."
            for name in shares
        ]
    p, sample_stats = trace.draws, dict(trace.stats)
    if joined(p).shape[1] < _LEAST_LENGTH:
        raise InputError(f"{read.name}: chains of {p.shape[1]} draws are too short to diagnose")
    progress("Working out R-hat and ESS", 0, 0)
    statistics = ChainStatistics.of(p, least_chains=2)
    if trace.importance_ess is not None:
        most = min(distinct_draws(p), trace.importance_ess)
        statistics = statistics.at_most(most, p[..., 0].size)
    is_constant = np.isfinite(statistics.mean) & np.isnan(statistics.ess_bulk)
    constant = [names[k] for k in np.flatnonzero(is_constant)]
    problems = [
        *approximate.unchecked(trace),
        *chains.problems(trace, p, statistics, names, sorted_by),
        *chains.frozen(trace, is_constant, names),
    ]
    if trace.approximation:
        unknown = np.full(len(names), np.nan)
        statistics = ChainStatistics(statistics.mean, statistics.sd, *[unknown] * 4)
    if (cut_short := chains.at_max_depth(sample_stats)) is not None:
        sample_stats["at_max_depth"] = cut_short
    runs = approximate.importance(trace)
    return Diagnosis(
        about=About(read.name),
        warnings=[*notes, *_warnings(trace, statistics, problems, constant)],
        healthy=not problems,
        problems=problems,
        not_checked=list(chains.not_checked(trace, names)),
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
        p=p,
        sample_stats=sample_stats,
        runs=runs,
    )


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
