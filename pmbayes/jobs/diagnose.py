"""`diagnose`: what is wrong with one fit, as far as its own chains can show?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pmbayes.arrays import Floats
from pmbayes.calls import recorded
from pmbayes.errors import InputError
from pmbayes.io import draws as readers
from pmbayes.names import Renames, listed
from pmbayes.records import Hidden, Merged
from pmbayes.reference import health
from pmbayes.reference.health import Problem
from pmbayes.results import Result
from pmbayes.running import Progress, silent
from pmbayes.stats import mixing
from pmbayes.stats.chains import joined
from pmbayes.stats.convergence import ChainStatistics
from pmbayes.stats.ess import distinct_size
from pmbayes.targets import variables
from pmbayes.targets.given import DrawsTarget, Given
from pmbayes.targets.labels import Order
from pmbayes.targets.protocol import About

_LEAST_LENGTH = 2 * mixing.LEAST_DRAWS  # of a chain, which is split in two if it is alone


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Diagnosis(Result):
    """What `diagnose` returns.

    Attributes
    ----------
    healthy : bool
        Whether there are no `problems`. That does not prove the draws right.
    problems : each with its `kind`, the `variables` at fault, a `text` and a `remedy`
    variables : the name of each entry of `mean`, `sd`, `mcse`, `rhat`, `ess_bulk` and `ess_tail`
    draws : int
        In each of the `chains`.
    divergences, efmi, at_max_depth : None where the sampler did not record them
        How many transitions diverged, each chain's E-FMI, and how many trees were cut short.
    """

    healthy: bool
    problems: list[Problem]
    chains: int
    draws: int
    divergences: int | None
    efmi: Floats | None
    at_max_depth: int | None
    variables: list[str]
    statistics: Merged[ChainStatistics]
    p: Hidden[Floats]
    steps: Hidden[Mapping[str, np.ndarray]]

    @property
    def exit_status(self) -> int:
        """3 if it is unhealthy."""
        return 0 if self.healthy else 3

    def worst_first(self) -> list[int]:
        """The columns that vary: each problem's worst in turn, and then from the least ESS."""
        place = {name: k for k, name in enumerate(self.variables)}
        turns = sorted(
            (turn, number, place[name])
            for number, problem in enumerate(self.problems)
            for turn, name in enumerate(problem.variables)
        )
        ess = np.minimum(self.statistics.ess_bulk, self.statistics.ess_tail)
        order = dict.fromkeys([*(k for *_, k in turns), *np.argsort(ess).tolist()])
        return [k for k in order if ess[k] > 0]


@recorded
def diagnose(
    draws: Any,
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
    stored = readers.read(
        draws, names=selected, wanted=lambda name: not selected or name in selected, rename=rename
    )
    target = DrawsTarget(replace(stored, log_weights=None), selected)
    given = Given.read(stored, target, np.random.default_rng(0))  # it only resamples by weights
    given = given.in_order(Order.of(sorted_by, target.variables) if sorted_by else None)
    p, steps, names = given.p, given.steps, variables.names(given.variables)
    if joined(p).shape[1] < _LEAST_LENGTH:
        raise InputError(f"{stored.name}: chains of {p.shape[1]} draws are too short to diagnose")
    progress("Working out R-hat and ESS", 0, 0)
    statistics = ChainStatistics.of(p, least_chains=2)
    if given.importance_ess is not None:
        statistics = statistics.at_most(distinct_size(p), p[..., 0].size)
    problems = health.of_fit(p, statistics, names, steps)
    return Diagnosis(
        about=About(stored.name),
        warnings=[*stored.notes, *_cautions(given, statistics, problems)],
        healthy=not problems,
        problems=problems,
        chains=len(p),
        draws=p.shape[1],
        divergences=int(steps["diverging"].sum()) if "diverging" in steps else None,
        efmi=mixing.energy_fraction(steps["energy"]) if "energy" in steps else None,
        at_max_depth=int(steps["at_max_depth"].sum()) if "at_max_depth" in steps else None,
        variables=names,
        statistics=statistics,
        p=p,
        steps=steps,
    )


def _cautions(given: Given, statistics: ChainStatistics, problems: list[Problem]) -> list[str]:
    cautions = []
    if given.importance_ess is not None:
        cautions.append(f"The draws were resampled by weights (ESS {given.importance_ess:,.0f}).")
    elif len(given.p) == 1:
        cautions.append("One chain cannot show whether others would agree with it. Run four.")
    least = np.minimum(statistics.ess_bulk, statistics.ess_tail)
    over = ((statistics.rhat > health.RHAT) | (least < health.FIT_ESS)).sum()
    if over and not problems:
        cautions.append(
            f"In {over:,} of {len(least):,} variables, R-hat is over {health.RHAT} or the ESS is "
            f"under {health.FIT_ESS}, but by no more than chance gives in a fit of this size."
        )
    return cautions
