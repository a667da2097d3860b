"""An equation that the reference's draws obey, such as a fixed sum or θ = μ + τη, is broken."""

from collections.abc import Callable, Iterator

import numpy as np

from pmbayes.base.arrays import Bools, Floats, Ints, evenly
from pmbayes.stats import polynomials
from pmbayes.stats.statistic import EVENT, Sample, Statistic

_EXACT, _BROKEN = 0.002, 0.03  # in posterior sd: residuals at which an equation holds, and fails


def learn(draws: Sample, reference: Sample, rng: np.random.Generator) -> Iterator[Statistic]:
    """Yield events: that a draw breaks a linear equation, or a quadratic one in a few variables."""
    searched, some = reference.columns.searched, evenly(reference.rows, 20_000)
    if len(searched) < 3:
        return
    z = polynomials.standardiser(some)(some)
    variances, axes = np.linalg.eigh(z[:, searched].T @ z[:, searched] / len(z))
    if len(z) > 2 * len(searched) and (fixed := axes[:, variances < _EXACT**2]).size:
        name = reference.columns.names[searched[np.abs(fixed).max(axis=1).argmax()]]
        yield _event(name, some, searched, lambda z: np.abs(z @ fixed).max(axis=1))
    z = evenly(z, polynomials.ROWS)
    for used in polynomials.groups(reference.columns):
        residual = polynomials.residual(z[:, used], degree=2)
        # A rare value may not be among these few draws.
        if z[:, used[0]].std() > 0.1 and np.abs(residual(z[:, used])).mean() < _EXACT:
            yield _event(reference.columns.names[used[0]], some, used, residual)


def _event(name: str, some: Floats, used: Ints, residual: Callable[[Floats], Floats]) -> Statistic:
    standard = polynomials.standardiser(some[:, used])

    def breaks(sample: Sample) -> Bools:
        z = standard(sample.rows[:, used])
        allowed = _BROKEN * (1 + np.abs(z).max(axis=1) ** 2 / 10)  # the fit is less sure far out
        return (np.abs(residual(z)) > allowed).reshape(sample.p.shape[:2])

    equation = f"the equation that gives {name} from other variables"
    return Statistic(equation, EVENT, breaks, [name], f"{equation} fails")
