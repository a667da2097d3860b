"""What moving a fit's draws comes to: a problem, a quiet result, or why it cannot be done."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pmbayes.base import variables
from pmbayes.base.errors import listing
from pmbayes.base.progress import Progress, silent
from pmbayes.checking.moves.drift import Drift
from pmbayes.checking.moves.run import CannotMove, Moves, move
from pmbayes.checking.moves.space import LOG_DENSITY
from pmbayes.checking.moves.survey import Unsupported
from pmbayes.checking.quantities import UserQuantity
from pmbayes.checking.reference.health import Problem
from pmbayes.checking.selection import EVERYTHING, Selection
from pmbayes.checking.target import HasDensity
from pmbayes.io.draws.trace import Trace

BIAS = "bias"
_TOLD = 6  # variables whose drift a problem puts into words
_OTHER_MODEL = "Check too that the model and the data are those of the fit"
_OF_NUTS = "Reparametrise the model: a hierarchy may need its non-centred form"
_OF_OTHERS = "Mend the sampler or use a richer approximation, or start NUTS from these draws"
_ON_A_BOUND = (
    "The posterior has no mass there, and moves cannot start there. If the sampler clips its "
    "draws, that is a bias. If they were rounded, save more digits"
)
_AMBIGUOUS = "the columns' indices could be labels or positions, and only one reading drifts"


@dataclass(frozen=True, eq=False)
class Examination:
    """The `moves` and any `problem`; or a clause on `why_not`, if none could be made."""

    moves: Moves | None = None
    problem: Problem | None = None
    why_not: str = ""

    @property
    def shows_bias(self) -> bool:
        return self.problem is not None and self.problem.kind == BIAS


def examine(
    target: HasDensity,
    trace: Trace,
    rng: np.random.Generator,
    *,
    selection: Selection = EVERYTHING,
    quantities: Sequence[UserQuantity] = (),
    gradients: int | None = None,
    progress: Progress = silent,
) -> Examination:
    """Move the draws. If their indices can be read in two ways, a bias must show under both."""
    if missing := [x.name for x in variables.free(target.variables) if x not in trace.variables]:
        return Examination(why_not=f"the draws lack {listing(missing)}")
    readings = 1 if trace.other_order is None else 2
    once = partial(
        move,
        selection=selection,
        quantities=quantities,
        gradients=gradients and gradients // readings,
        progress=progress,
    )

    def examined(draws: Trace) -> Examination:
        try:
            moves = once(target, draws, rng)
        except CannotMove as error:
            return Examination(why_not=str(error))
        except Unsupported as error:
            remedy, kind = (_OTHER_MODEL, BIAS) if error.is_outside else (_ON_A_BOUND, "bound")
            return Examination(None, Problem(str(error), remedy, kind, error.variables), str(error))
        return Examination(moves, _problem(moves, trace) if moves.drifts else None)

    found = examined(trace)
    if found.shows_bias and trace.other_order is not None:
        other = replace(trace, draws=trace.draws[..., trace.other_order])
        return found if examined(other).shows_bias else Examination(why_not=_AMBIGUOUS)
    return found


def in_words(drifts: Sequence[Drift]) -> str:
    """The clearest drift of each variable, as one clause."""
    clearest: dict[str, str] = {}
    for drift in drifts:
        clearest.setdefault(variables.root(drift.variables[0]), drift.text)
    if len(clearest) > 1:
        clearest.pop(LOG_DENSITY, None)
    return listing(clearest.values(), _TOLD, "; ")


def _problem(moves: Moves, trace: Trace) -> Problem:
    at_fault = [name for name in moves.drifting if name != LOG_DENSITY]
    where = f" in {listing(at_fault, 3)}" if at_fault else ""
    text = f"under exact moves the draws drift{where}: {in_words(moves.drifts)}"
    remedy = _OF_NUTS if "diverging" in trace.stats else _OF_OTHERS
    return Problem(text, f"{remedy}. {_OTHER_MODEL}", BIAS, at_fault)
