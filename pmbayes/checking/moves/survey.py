"""One pass over a fit's draws: whether the posterior allows them, and a summary of each column."""

from dataclasses import dataclass

import numpy as np

from pmbayes.base import variables
from pmbayes.base.arrays import Floats, Ints, evenly
from pmbayes.base.progress import Progress
from pmbayes.checking.moves.drift import Fit
from pmbayes.checking.moves.space import Space
from pmbayes.io.draws.trace import Trace
from pmbayes.stats.convergence import ChainStatistics
from pmbayes.stats.verdict import Tolerance

_MAY_BE_ON_A_BOUND = 0.002  # leaving out this share of the draws changes no test
_CLEAR, _ROUNDING = 6.0, 1e-5  # standard errors, and the error of numbers that have six digits
_EXAMINED = 200  # of the draws that have no density


class Unsupported(Exception):
    """The model cannot have given some of the draws. The message is a clause.

    Attributes
    ----------
    is_outside : False if they all lie on a bound, where rounding can put right draws too
    variables : a scalar that is at fault, if one was found
    """

    def __init__(self, text: str, at_fault: list[str], *, is_outside: bool) -> None:
        super().__init__(text)
        self.variables, self.is_outside = at_fault, is_outside


@dataclass(frozen=True, eq=False)
class Survey:
    """What a pass found.

    Attributes
    ----------
    log_density : at each draw that was surveyed; −inf for the few that may lie on a bound
    held_out, held_out_gradients : the points that were asked for, if their gradients are finite
    """

    fit: Fit
    log_density: Floats
    held_out: Floats
    held_out_gradients: Floats

    def whole_log_density(self, shape: tuple[int, ...]) -> Floats | None:
        """The log density in this (chain, draw) shape, unless only some draws were surveyed."""
        if self.log_density.size < np.prod(shape):
            return None
        lowest = self.log_density[np.isfinite(self.log_density)].min()
        return self.log_density.clip(lowest).reshape(shape)


class _Moments:
    """Running sums of the columns of tables."""

    def __init__(self, first: Floats, leading: Ints) -> None:
        self._leading, self._of_leading = leading, list[Floats]()
        self._origin, self._count = first, 0  # sums of differences from it keep their digits
        self._sum, self._squares = np.zeros((2, len(first)))
        self._least, self._most = first.copy(), first.copy()

    @np.errstate(all="ignore")  # a derived column may be infinite
    def add(self, table: Floats) -> None:
        differences = table - self._origin
        self._count += len(table)
        self._of_leading.append(table[:, self._leading])
        self._sum += differences.sum(axis=0)
        self._squares += np.einsum("ij,ij->j", differences, differences)
        np.minimum(self._least, table.min(axis=0), out=self._least)
        np.maximum(self._most, table.max(axis=0), out=self._most)

    @np.errstate(all="ignore")
    def fit(self, *, has_every_draw: bool) -> Fit:
        mean = self._sum / self._count
        sd = np.sqrt((self._squares / self._count - mean**2).clip(0))
        if not has_every_draw:  # those on a bound are the most extreme
            self._least[:], self._most[:] = -np.inf, np.inf
        leading = np.vstack(self._of_leading)
        return Fit(self._origin + mean, sd, self._least, self._most, self._leading, leading)


def survey(space: Space, rows: Floats, chosen: Ints, held_out: Ints, progress: Progress) -> Survey:
    """Evaluate the `chosen` rows, and keep those `held_out`. May raise `Unsupported`."""
    log_density, moments = np.full(len(chosen), -np.inf), None
    kept = np.full((2, len(held_out), space.dim), np.nan)
    for first in range(0, len(chosen), space.batch):
        progress("Evaluating the draws", first, len(chosen))
        at = np.arange(first, min(first + space.batch, len(chosen)))
        points = space.located(rows[chosen[at]])
        is_located = ~np.isnan(points[:, 0])
        if not is_located.any():
            continue
        at, points = at[is_located], points[is_located]
        log_density[at], gradients = space.with_gradient(points)
        if (is_allowed := np.isfinite(log_density[at])).any():
            table = space.table(points[is_allowed], log_density[at[is_allowed]])
            moments = moments or _Moments(table[0].copy(), space.leading)
            moments.add(table)
        is_kept = is_allowed & np.isin(chosen[at], held_out)
        kept[:, held_out.searchsorted(chosen[at[is_kept]])] = points[is_kept], gradients[is_kept]
    is_allowed = np.isfinite(log_density)
    if not is_allowed.all():
        _check_rejected(space, rows, chosen[~is_allowed], chosen[is_allowed])
    assert moments is not None
    kept = kept[:, np.isfinite(kept).all(axis=(0, 2))]
    return Survey(moments.fit(has_every_draw=bool(is_allowed.all())), log_density, *kept)


def check_computed(space: Space, trace: Trace, fit: Fit) -> None:
    """Raise `Unsupported` if a derived variable's draws are not what the free ones give.

    Only means are compared, as a generated quantity may be random.
    """
    if not (derived := [variable for variable in trace.variables if not variable.free]):
        return
    given = ChainStatistics.of_moments(
        variables.take(trace.draws, variables.columns(trace.variables, derived))
    )
    columns = variables.columns(space.target.variables, derived)
    mean, sd = fit.mean[columns], np.hypot(fit.sd[columns], given.sd)
    noise = _CLEAR * sd / len(fit.of_leading) ** 0.5 + _ROUNDING * (1 + np.abs(mean))
    if (is_wrong := np.abs(given.mean - mean) > Tolerance.shift * sd + noise).any():
        name = variables.names(derived)[k := int(is_wrong.argmax())]
        text = (
            f"the draws of {name} have a mean of {given.mean[k]:.4g}, but the model computes "
            f"{mean[k]:.4g} from their free variables"
        )
        raise Unsupported(text, [name], is_outside=True)


def _check_rejected(space: Space, rows: Floats, rejected: Ints, allowed: Ints) -> None:
    """Raise `Unsupported`, unless the `rejected` rows are very few and lie on a bound."""
    target, total = space.target, len(rejected) + len(allowed)
    inside = rows[allowed[0]] if len(allowed) else target.example_draws(1)[0, target.free_columns]
    examined = rows[evenly(rejected, _EXAMINED)]
    outside = examined[~space.on_a_bound(examined, inside)]
    if not len(outside) and len(rejected) <= _MAY_BE_ON_A_BOUND * total:
        return
    row = outside[0] if len(outside) else examined[0]
    where = "are outside the model's support" if len(outside) else "lie on a bound of the support"
    text, at_fault = f"{len(rejected):,} of {total:,} draws {where}", []
    if (column := space.blamed(row, inside)) is not None:
        at_fault = [variables.names(space.free)[column]]
        text += f", such as one in which {at_fault[0]} is {row[column]:.6g}"
    raise Unsupported(text, at_fault, is_outside=bool(len(outside)))
