"""The table of estimates, with a row for each quantity, sampler and statistic."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from pmbayes.base import variables
from pmbayes.base.arrays import Floats
from pmbayes.base.tasks import in_parallel
from pmbayes.base.variables import Variable
from pmbayes.checking import quantities
from pmbayes.checking.estimating.weights import Weights
from pmbayes.checking.judging.judge import Judge
from pmbayes.checking.target import HasDecisions
from pmbayes.io.draws.trace import Trace
from pmbayes.stats.ess import draw_hashes
from pmbayes.stats.estimates import Dependence, Measured, measure

_CONTRADICTED = 3.0  # standard errors between a corrected estimate and the reference's
LOSS, BEST = "expected_loss", "best"  # a game's own quantities, with an entry for each action


@dataclass(frozen=True)
class Estimate:
    """One row of `estimates`. What is not known is None.

    Attributes
    ----------
    quantity : a scalar, such as "beta[1]", of a variable or of one of your quantities
    statistic : "mean", "sd", "q5", "q50" or "q95"; or for an event, "probability"
    value, mcse : the estimate, and its Monte Carlo standard error
        Where chains or runs disagree, that includes the sd between them.
    error, error_mcse : the value less the reference's, with the standard error of both
    corrected, corrected_mcse : the estimate under Pareto-smoothed importance weights
        It is None unless the sampler's density is known, and the weights can be trusted for it.
    pareto_k : of those weights, for this statistic of this quantity
    """

    quantity: str
    sampler: str
    statistic: str
    value: float | None
    mcse: float | None
    error: float | None = None
    error_mcse: float | None = None
    corrected: float | None = None
    corrected_mcse: float | None = None
    pareto_k: float | None = None


class Scalar(NamedTuple):
    """One scalar's (chain, draw) `series`, and the variable or quantity that it belongs to."""

    group: str
    series: Floats
    is_event: bool


class Estimator:
    """Measures a judge's reference once, and then any draws against it.

    Attributes
    ----------
    groups : the names of the scalars of each quantity and variable, the user's own first
    truth : the reference's statistics, by scalar
    incomplete : the groups in which it is not finite for some scalar
    """

    def __init__(self, judge: Judge) -> None:
        self._judge, reference = judge, judge.reference
        scalars = dict(self._scalars(judge.target.variables, reference.p))
        known = {name: x for name, x in scalars.items() if np.isfinite(x.series).all()}
        self.incomplete = {x.group for name, x in scalars.items() if name not in known}
        scalars = known
        self._is_event = {
            name: x.is_event or _is_indicator(x.series) for name, x in scalars.items()
        }
        shared = 1 / reference.search.ess if reference.search else 0.0  # from the modes' weights
        dependence = replace(_dependence(Trace("", reference.p)), shared_error=shared)
        jobs = (
            partial(measure, x.series, dependence, is_event=self._is_event[name])
            for name, x in scalars.items()
        )
        self.truth = dict(zip(scalars, in_parallel(jobs), strict=True))
        self.groups: dict[str, list[str]] = {}
        for name, scalar in scalars.items():
            self.groups.setdefault(scalar.group, []).append(name)

    def reference_rows(self, name: str) -> list[Estimate]:
        """The rows of the reference, under this name."""
        return [
            Estimate(scalar, name, statistic, *_known(value, mcse))
            for scalar, true in self.truth.items()
            for statistic, value, mcse in zip(true.statistics, true.values, true.mcse, strict=True)
        ]

    def measure(
        self, name: str, trace: Trace, weights: Weights | None
    ) -> tuple[dict[str, Measured], list[Estimate]]:
        """The statistics of a sampler's draws by scalar, and its rows."""
        judge, dependence = self._judge, _dependence(trace)
        among, p = quantities.with_inputs(
            judge.target, judge.quantities, trace.variables, trace.draws
        )
        usable = {
            scalar: x.series
            for scalar, x in self._scalars(among, p)
            if scalar in self.truth and np.isfinite(x.series).all()
        }
        jobs = (partial(self._of_scalar, name, *x, dependence, weights) for x in usable.items())
        found = dict(zip(usable, in_parallel(jobs), strict=True))
        rows = [row for _, its_rows in found.values() for row in its_rows]
        return {scalar: measured for scalar, (measured, _) in found.items()}, rows

    def _of_scalar(
        self,
        name: str,
        scalar: str,
        series: Floats,
        dependence: Dependence,
        weights: Weights | None,
    ) -> tuple[Measured, list[Estimate]]:
        ours = measure(series, dependence, is_event=self._is_event[scalar])
        true, columns = self.truth[scalar], [ours.values, ours.mcse]
        if self._judge.reference.healthy:
            columns += [ours.values - true.values, np.hypot(ours.mcse, true.mcse)]
        else:
            columns += [np.full(len(ours.values), np.nan)] * 2
        if weights is not None:
            columns += self._corrected(scalar, series, dependence, weights)
        return ours, [
            Estimate(scalar, name, statistic, *_known(*values))
            for statistic, *values in zip(ours.statistics, *columns, strict=True)
        ]

    def _corrected(
        self, scalar: str, series: Floats, dependence: Dependence, weights: Weights
    ) -> list[Floats]:
        """The columns `corrected`, `corrected_mcse` and `pareto_k`."""
        true, is_event = self.truth[scalar], self._is_event[scalar]
        shapes = weights.shapes(series, is_event=is_event)
        if weights.smoothed is None:
            return [*[np.full(len(shapes), np.nan)] * 2, shapes]
        found = measure(series, dependence, is_event=is_event, weights=weights.smoothed)
        trusted = shapes <= weights.limit
        # Past k = 0.5 the weights have no variance, and that of the sample is too small.
        mcse = found.mcse * 0.5 / (1 - shapes.clip(0.5, 0.9))
        # No weights can restore a mode or a tail that the sampler never reaches, and k misses that.
        apart = np.abs(found.values - true.values) > _CONTRADICTED * np.hypot(mcse, true.mcse)
        if (apart & trusted).any() or not self._judge.reference.healthy:
            trusted[:] = False
        trusted &= np.isfinite(true.variances)
        return [np.where(trusted, found.values, np.nan), np.where(trusted, mcse, np.nan), shapes]

    def _scalars(self, among: Sequence[Variable], p: Floats) -> Iterator[tuple[str, Scalar]]:
        """Each scalar by name: of the user's quantities, the target's own, and the variables."""
        judge, target = self._judge, self._judge.target
        found = [
            (x.variable, values, x.is_event)
            for x, values in quantities.evaluated(judge.quantities, among, p)
        ]
        if isinstance(target, HasDecisions) and (free := target.free_draws(among, p)) is not None:
            actions = (tuple(target.about.actions),)
            wins = np.stack([action.values for action in target.best_actions(free)], axis=-1)
            found.append((Variable(LOSS, actions), target.expected_losses(free), False))
            found.append((Variable(BEST, actions), wins, True))
        for variable in judge.selection.judged(among):
            found.append((variable, p[..., variables.columns(among, [variable])], False))
        for variable, values, is_event in found:
            columns = np.ascontiguousarray(np.moveaxis(values, -1, 0), dtype=float)
            for name, series in zip(variable.names, columns, strict=True):
                yield name, Scalar(variable.name, series, is_event)


def in_order(rows: Sequence[Estimate], groups: Mapping[str, list[str]]) -> list[Estimate]:
    """The rows with each scalar's together."""
    position = {name: k for k, name in enumerate(x for names in groups.values() for x in names)}
    return sorted(rows, key=lambda row: position[row.quantity])


def _dependence(trace: Trace) -> Dependence:
    """Whole numbers repeat by nature, so only continuous draws are looked at for copies."""
    p, copies = trace.draws, None
    if not trace.independent and (p[:, :100] != np.rint(p[:, :100])).any():
        distinct, numbers = np.unique(draw_hashes(p), return_inverse=True)
        is_on_a_grid = len(distinct) < 100
        if len(distinct) < numbers.size and not is_on_a_grid:
            copies = numbers.reshape(p.shape[:2])
    return Dependence(trace.independent, bool(trace.approximation), copies)


def _is_indicator(series: Floats) -> bool:
    return series.min() == 0 and series.max() == 1 and bool((series == np.rint(series)).all())


def _known(*values: float) -> list[float | None]:
    return [float(value) if np.isfinite(value) else None for value in values]
