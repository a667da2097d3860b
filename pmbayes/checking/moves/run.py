"""Moves a fit's draws by exact HMC, within a budget of gradients, and says what drifted.

TADDAA (Wang, Kasprzak and Huggins 2023) does the like for variational fits. It was not at hand, so
this is checked by its own error rates, and not against that paper.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pmbayes.base import limits, variables
from pmbayes.base.arrays import Bools, Floats, Ints, evenly
from pmbayes.base.errors import listing
from pmbayes.base.progress import Progress, silent
from pmbayes.base.records import Hidden
from pmbayes.base.tasks import one_blas_thread
from pmbayes.checking.moves import hmc
from pmbayes.checking.moves.dependence import Worth, worth_of
from pmbayes.checking.moves.drift import Comparison, Drift, Paths
from pmbayes.checking.moves.space import LOG_DENSITY, Space
from pmbayes.checking.moves.survey import Survey, check_computed, survey
from pmbayes.checking.quantities import UserQuantity
from pmbayes.checking.selection import EVERYTHING, Selection
from pmbayes.checking.target import HasDensity
from pmbayes.io.draws.trace import Trace
from pmbayes.stats.chains import joined

LEAST_GRADIENTS = 2_000
LEAST_DRAWS = 64  # fewer pairs cannot reach the tests' level
_LEAST_ESS = 10  # nor can dependent draws that are worth fewer
# By default the budget is a few seconds' worth of gradients, within these bounds.
_MICROSECONDS, _DEFAULT_RANGE = 1.5e6, (15_000, 1_000_000)
_SURVEYED = 0.2  # the most of the budget that goes to evaluating the draws themselves
_HELD_OUT, _MOST_HELD_OUT = 8, 128  # the last eighth of each chain tunes the moves
_PILOTS, _PILOT_SHARE = (4, 64), 0.04  # how many of those tune the step, and from what share
_STARTS = (128, 2_000)  # the fewest can show an sd that is half of the truth
_STARTS_PER_ESS = 4  # more starts than this add nothing, so each is moved further instead
_USUAL_RUN, _LONGEST_RUN = 400, 4_000  # gradients for one start
_LEAPS, _LEAST_MOVES = 24, 4  # leapfrog steps in a usual move, and the fewest moves
# Only steps that are decades smaller enter the neck of a funnel, and it takes many of them. With
# few moves they would be wasted, and steps vary only enough to avoid a period.
_MANY_MOVES, _DECADES, _DECADES_OF_FEW = 12, 1.5, 0.4


class CannotMove(Exception):
    """The draws allow no test. The message is a clause that says why."""


@dataclass(frozen=True, eq=False, repr=False)
class Moves:
    """What exact moves did to some draws.

    Attributes
    ----------
    gradients : how many were evaluated
    starts : how many draws were moved
    variables : the name of each entry of `shift`, `sd_ratio` and `correlation`
        They are the model's scalars, those of any `quantities`, and the log density.
    shift, sd_ratio : the change of the mean in the fit's sd, and the sd after over the sd before
    correlation : of start and end. Near 1, a variable barely moved, and its errors stay hidden.
    drifting : all that changed beyond chance
    drifts : those changes, each with its `variables`, `aspect`, `at_least` and `text`
        Of a large variable, they cover the 20 clearest scalars.
    held_fixed : the variables that HMC cannot move, such as discrete ones
    has_mixed : whether every free variable that moves has forgotten its start
    ruled_out : sentences on what a result without drifts has ruled out, and what it has not
    """

    gradients: int
    starts: int
    variables: list[str]
    shift: Floats
    sd_ratio: Floats
    correlation: Floats
    drifting: list[str]
    drifts: list[Drift]
    held_fixed: list[str]
    has_mixed: bool
    ruled_out: list[str]
    before: Hidden[Floats]
    after: Hidden[Floats]


def checked_budget(gradients: int | None) -> int | None:
    """The user's budget, if there is one and it is enough."""
    if gradients is None:
        return None
    return limits.whole("gradients", gradients, LEAST_GRADIENTS, limits.GRADIENTS)


@one_blas_thread()
def move(
    target: HasDensity,
    trace: Trace,
    rng: np.random.Generator,
    *,
    selection: Selection = EVERYTHING,
    quantities: Sequence[UserQuantity] = (),
    gradients: int | None = None,
    progress: Progress = silent,
) -> Moves:
    """Move the draws of `trace`, which holds every free variable, and test the selected ones.

    It raises `CannotMove`, or `Unsupported` for draws that the model cannot have given.
    """
    p = target.free_draws(trace.variables, trace.draws)
    assert p is not None
    if p[..., 0].size < LEAST_DRAWS or joined(p).shape[1] < 2 * _HELD_OUT:
        raise CannotMove(f"it takes {LEAST_DRAWS} draws, and {2 * _HELD_OUT} in each chain")
    progress("Compiling the gradient", 0, 0)
    space = Space(target, quantities)
    if space.is_fixed.all():
        raise CannotMove("HMC moves continuous variables, and the model has none")
    budget = gradients or int(np.clip(_MICROSECONDS / target.gradient_cost, *_DEFAULT_RANGE))
    rows = p.reshape(-1, p.shape[-1])
    surveyed = evenly(np.arange(len(rows)), int(_SURVEYED * budget))
    length = joined(p).shape[1]
    is_held_out = surveyed % length >= length - length // _HELD_OUT
    seen = survey(space, rows, surveyed, evenly(surveyed[is_held_out], _MOST_HELD_OUT), progress)
    if not selection.order:  # what was computed before sorting need not follow from sorted draws
        check_computed(space, trace, seen.fit)
    worth = worth_of(trace, p, seen.whole_log_density(p.shape[:2]))
    if worth.visits < _LEAST_ESS:
        raise CannotMove(f"the draws are worth only {worth.visits:.0f} independent ones")

    kernel = _tuned(space, seen, budget, rng)
    left = budget - space.gradients
    candidates = surveyed[~is_held_out & np.isfinite(seen.log_density)]
    starts = space.located(rows[evenly(candidates, _start_count(left, worth))])
    before, _, after = paths = _run(space, kernel, starts, left, rng, progress)
    if selection.order:  # the draws are sorted, so a move that ends out of order is rejected
        ranks = selection.order.ranks(target.variables, after)
        is_unsorted = (np.diff(ranks) < 0).any(axis=1)
        after[is_unsorted] = before[is_unsorted]

    progress("Testing what drifted", 0, 0)
    names = [*variables.names(space.watched), LOG_DENSITY]
    is_chosen = _chosen(space, selection)
    varies = _varies(space, before, after)
    shares = _shares(space, is_chosen & varies)
    comparison = Comparison(paths, seen.fit, worth, names, shares, space.dim)
    is_free = np.isin(range(len(names)), target.free_columns)
    slow = comparison.slow(np.flatnonzero((is_free | is_chosen)[:-1] & varies[:-1]))
    drifting, drifts = comparison.drifts()
    fixed, shown = [x.name for x in space.fixed_variables(starts[0])], np.flatnonzero(is_chosen)
    return Moves(
        gradients=space.gradients,
        starts=len(starts),
        variables=[names[k] for k in shown],
        shift=comparison.shift[shown],
        sd_ratio=comparison.sd_ratio[shown],
        correlation=comparison.correlation[shown],
        drifting=drifting,
        drifts=drifts,
        held_fixed=fixed,
        has_mixed=bool(varies[:-1].any()) and not len(slow),
        ruled_out=[] if drifts else _ruled_out(comparison, names, shares, slow),
        before=before if is_chosen.all() else before[:, shown],
        after=after if is_chosen.all() else after[:, shown],
    )


def _tuned(space: Space, seen: Survey, budget: int, rng: np.random.Generator) -> hmc.Hmc:
    """The kernel. It is tuned on draws that are not moved, as it must not depend on those."""
    if not len(seen.held_out):
        raise CannotMove("the last draws of the chains have no finite gradient")
    scale = hmc.diagonal_scale(seen.held_out, seen.held_out_gradients, space.is_fixed)
    count = int(np.clip(_PILOT_SHARE * budget / hmc.TUNING_GRADIENTS, *_PILOTS))
    return hmc.tuned(space.with_gradient, scale, evenly(seen.held_out, count), rng)


def _start_count(gradients: int, worth: Worth) -> int:
    wanted = np.clip(min(gradients / _USUAL_RUN, _STARTS_PER_ESS * worth.visits), *_STARTS)
    return int(wanted)


def _run(
    space: Space,
    kernel: hmc.Hmc,
    starts: Floats,
    gradients: int,
    rng: np.random.Generator,
    progress: Progress,
) -> Paths:
    """Move each of the `starts` equally often, with at most so many `gradients` in all."""
    each = min(gradients // len(starts), _LONGEST_RUN) - 1
    # After an even number of moves, no function of a point is anticorrelated with its start.
    count = max(2 * round(each / _LEAPS / 2), _LEAST_MOVES)
    decades = _DECADES if count >= _MANY_MOVES else _DECADES_OF_FEW
    kernel = replace(kernel, leaps=each // count, decades=decades)
    total = space.gradients + len(starts) * (1 + count * kernel.leaps)
    before, after = np.empty((2, len(starts), 1 + variables.width(space.watched)))
    halfway = np.empty((len(starts), len(space.leading)))
    for first in range(0, len(starts), space.batch):
        batch = slice(first, first + space.batch)
        state = kernel.start(starts[batch])
        before[batch] = space.table(state.points, state.log_density)
        for number in range(count):
            if 2 * number == count:
                halfway[batch] = space.table(state.points, state.log_density)[:, space.leading]
            progress("Moving the draws", space.gradients, total)
            state = kernel.move(state, rng)
        after[batch] = space.table(state.points, state.log_density)
    return Paths(before, halfway, after)


def _chosen(space: Space, selection: Selection) -> Bools:
    """The columns to report. The log density is about all variables, and so not among a few."""
    own = space.watched[len(space.target.variables) :]
    columns = variables.columns(space.watched, [*selection.judged(space.target.variables), *own])
    return np.append(np.isin(range(variables.width(space.watched)), columns), not selection.names)


def _varies(space: Space, before: Floats, after: Floats) -> Bools:
    """The columns that are finite, and that the moves changed by more than rounding does."""
    is_computed = np.ones(before.shape[1])
    is_computed[space.target.free_columns] = 0
    with np.errstate(invalid="ignore"):
        change = np.abs(after - before).max(axis=0)
    return np.isfinite(change) & (change > 1e-12 * np.maximum(np.abs(before[0]), is_computed))


def _shares(space: Space, is_tested: Bools) -> Floats:
    """Each variable gets an equal share of the false alarms, which its scalars divide.

    So the test of a scale is as keen beside 50,000 effects as beside 8.
    """
    sizes = [*(variable.size for variable in space.watched), 1]
    owner: Ints = np.repeat(np.arange(len(sizes)), sizes)
    counts = np.bincount(owner, is_tested)
    return is_tested / np.maximum(counts[owner] * np.count_nonzero(counts), 1)


def _ruled_out(
    comparison: Comparison, names: Sequence[str], shares: Floats, slow: Ints
) -> list[str]:
    """Sentences on how far a result without drifts can be trusted."""
    tested = np.flatnonzero(shares[:-1])
    if len(slow) or not len(tested):  # a slow variable may hold an error in any other
        which = listing((names[k] for k in slow), 3) or "every variable"
        return [
            f"That rules out no error, as the moves left {which} near where it started. More "
            "--gradients may take the draws further.",
            "So it is no match.",
        ]
    shift, ratio = comparison.ruled_out(tested)
    return [
        f"In each variable that moves, that rules out a shift of more than about {shift:.2g} sd, "
        f"and a spread that is off by a factor of more than about {ratio:.3g}.",
        "It does not rule out smaller errors, a mode that no draw is near, or wrong weights of "
        "separate modes. So it is no match.",
    ]
