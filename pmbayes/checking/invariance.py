"""Whether a transition kernel leaves a posterior as it is (after Gandy and Scott 2020).

Points start at draws of the posterior. A right kernel, reversible or not, keeps their distribution.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from pmbayes.base.arrays import Floats
from pmbayes.base.errors import InputError, listing
from pmbayes.checking.density import METER, FlatDensity, format_point
from pmbayes.checking.marginal import require_small
from pmbayes.checking.reference import exactness
from pmbayes.checking.reference.obtain import obtain
from pmbayes.checking.sampler import EXACT
from pmbayes.checking.sampling import run_sampler
from pmbayes.checking.target import HasDensity
from pmbayes.stats import changes

Kernel = Callable[[FlatDensity, Floats, np.random.Generator], ArrayLike]
_STEPS = 10  # so that a small error of each step adds up
_FALSE_ALARMS = 0.001
_PILOT, _LEAST = 200, 2_000  # points in the run that times the kernel, and the fewest in the test
_MOST_VALUES, _MICROSECONDS = 600_000, 1e6  # the budget: in values, and in the density's time
_MOVING = 0.01  # the share of the points that must move


def fault(kernel: Kernel, target: HasDensity, rng: np.random.Generator) -> str:
    """Say what the kernel does wrong; empty if nothing was found."""
    require_small(target)
    density, draw = target.density(), _source(target, rng)
    density.logp(pilot := density.unconstrain(draw(_PILOT)))
    spent = METER.microseconds
    _moved(kernel, density, pilot, rng)
    cost = _STEPS * (METER.microseconds - spent) / _PILOT + density.start_cost
    count = max(_LEAST, int(min(_MOST_VALUES / density.dim, _MICROSECONDS / cost)))
    x = start = density.unconstrain(draw(count))
    before, findings = np.column_stack([density.logp(start), start]), []
    names = ["the log density", *(f"x[{k}]" for k in range(density.dim))]
    for step in range(1, _STEPS + 1):
        x = _moved(kernel, density, x, rng)
        if not (fine := np.isfinite(x).all(axis=1)).all():
            return f"It gave NaN or infinity when started from {format_point(start[~fine][0])}."
        if step in (1, _STEPS):
            if np.isinf(after := density.logp(x)).any():
                return f"It left the support, for example at {format_point(x[np.isinf(after)][0])}."
            moved = np.column_stack([after, x])
            found = changes.beyond_chance(before, moved, names, _FALSE_ALARMS / 2)
            findings += [(abs(change.errors), f"{change} by step {step}") for change in found]
    if (share := (np.abs(x - start) > 1e-6 * start.std(axis=0)).any(axis=1).mean()) < _MOVING:
        return f"It stands still: {share:.1%} of the points moved in {_STEPS} steps."
    if not findings:
        return ""
    largest = listing((text for _, text in sorted(findings, reverse=True)), 3, "; ")
    return f"It does not keep the posterior: over {len(x):,} draws of it, {largest}."


def _source(target: HasDensity, rng: np.random.Generator) -> Callable[[int], Floats]:
    """A function that draws `count` rows of the free variables: exactly, or from a reference."""
    free = target.free_columns
    exact = target.builtin_sampler(EXACT)
    # Exact draws serve if they are the target's own reference, or if it is known to have one mode.
    if exact and (target.default_reference == EXACT or not target.may_have_modes):
        exactness.check_builtin(target, exact)
        return lambda count: run_sampler(exact, target, 1, count, rng).draws[0][:, free]
    reference = obtain(target, "pymc", rng)
    if not reference.healthy:
        problems = "; ".join(reference.problems)
        raise AssertionError(f"The kernel cannot be tested: the reference has {problems}.")
    rows = reference.p[..., free].reshape(-1, len(free))
    rows = rows[:: math.ceil(len(rows) / reference.monitored_statistics.ess)]
    return lambda count: rows[:: math.ceil(len(rows) / count)]


def _moved(kernel: Kernel, density: FlatDensity, x: Floats, rng: np.random.Generator) -> Floats:
    moved = kernel(density, x.copy(), rng)
    if not hasattr(moved, "shape") or moved.shape != x.shape:
        what = getattr(moved, "shape", f"a {type(moved).__name__}")
        raise InputError(f"the kernel must return the moved batch, of shape {x.shape}, not {what}")
    return np.array(moved, dtype=float)
