"""Which of a PyMC model's observations have a probability mass, and which a density."""

from collections.abc import Sequence

import numpy as np
import pymc as pm
from pymc.logprob.basic import transformed_conditional_logp

from pmbayes.backends.pymc.program import compiled, plain
from pmbayes.base.arrays import Bools, Floats
from pmbayes.base.compat import quiet

_SHIFT = 500  # how far a value is moved, in units of its rounding error
_OFF_ZERO = 2e-8  # past the 1e-8 within which pm.DiracDelta takes a value for its own


def of_observations(
    model: pm.Model, free: Sequence[np.ndarray], data: Sequence[np.ndarray]
) -> Bools:
    """For each term of the log-likelihood, whether it is a mass. `free` is any allowed point.

    A discrete variable has masses only. A continuous one has a mass where its log-likelihood jumps
    on both sides of the observed value: at a bound of `pm.Censored`, or a hurdle's zero.
    """
    variables = [*model.free_RVs, *model.observed_RVs]
    inputs = [variable.type() for variable in variables]
    with quiet():
        terms = transformed_conditional_logp(
            variables, rvs_to_values=dict(zip(variables, inputs, strict=True)), rvs_to_transforms={}
        )
        function = compiled(inputs, [*map(plain, terms[len(free) :])], mode="FAST_COMPILE")
        data = [np.asarray(x, rv.dtype) for x, rv in zip(data, model.observed_RVs, strict=True)]
        below, at, above = (
            function(*free, *(_moved(x, sign) for x in data)) for sign in (-1, 0, 1)
        )
    flags = []
    for values, lower, middle, upper in zip(data, below, at, above, strict=True):
        if values.dtype.kind == "f" and values.shape == middle.shape:
            flags.append(_jumps(lower, middle, upper, float(np.finfo(values.dtype).eps)))
        else:
            flags.append(np.full(middle.shape, values.dtype.kind != "f"))
    return np.concatenate(flags, axis=None)


def _moved(values: np.ndarray, sign: int) -> np.ndarray:
    if values.dtype.kind != "f":
        return values
    step = np.where(values == 0, _OFF_ZERO, _SHIFT * np.finfo(values.dtype).eps * np.abs(values))
    return np.asarray(values + sign * step, values.dtype)


def _jumps(below: Floats, at: Floats, above: Floats, precision: float) -> Bools:
    """Where `at` is off both neighbours and the line between them, by more than rounding."""
    noise = precision ** (1 / 3) + 1e5 * precision * np.abs(at)
    with np.errstate(invalid="ignore"):
        near = [np.abs(at - other) <= noise for other in (below, above, (below + above) / 2)]
    return ~np.any(near, axis=0) & np.isfinite(at)
