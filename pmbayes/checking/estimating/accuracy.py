"""Whether a sampler's estimates are within a user's tolerance of the reference's."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from pmbayes.base import limits
from pmbayes.base.arrays import Floats
from pmbayes.base.errors import InputError, unknown
from pmbayes.base.names import real
from pmbayes.stats.estimates import Measured, with_error

Accuracy = Mapping[str, float] | Sequence[str] | str | None
_WRONGLY_TRUE = 0.005  # the chance of a yes, for an error that is just at the tolerance
_WRONGLY_FALSE = 0.002  # the chance of a no, for errors that are all just within it
_BAD_LUCK = 0.1  # the chance that the advised number of draws still leaves it undecided
_WORDS = {"q5": "5% quantile", "q50": "median", "q95": "95% quantile"}


def tolerances(spec: Accuracy, known: Sequence[str]) -> dict[str, float]:
    """The tolerance of each name, from a mapping or from strings "NAME=TOLERANCE"."""
    if isinstance(spec, Mapping):
        pairs = list(spec.items())
    elif isinstance(spec, str | list | tuple | None):
        texts = [spec] if isinstance(spec, str) else spec or ()
        pairs = [str(text).rpartition("=")[::2] for text in texts]  # type: ignore[misc]
    else:
        raise InputError('accuracy must give each name its tolerance, as in {"effect": 0.05}')
    found: dict[str, float] = {}
    for name, given in pairs:
        if not (name := str(name).strip()):
            raise InputError(f'--accuracy: "{given}" is not NAME=TOLERANCE, such as effect=0.05')
        if name not in known:
            raise unknown("quantity or variable in --accuracy", name, known)
        tolerance = 0 if isinstance(given, bool) else real(given) or 0
        if not 0 < tolerance < math.inf:
            raise InputError(f"the accuracy of {name} must be a positive number, not {given!r}")
        if found.setdefault(name, tolerance) != tolerance:
            raise InputError(f"the accuracy of {name} is given twice")
    return found


@dataclass(frozen=True)
class Answer:
    """Whether one quantity is good enough, or None if that is undecided, and why."""

    good_enough: bool | None
    reason: str
    draws_needed: int | None = None


class _Errors(NamedTuple):
    """Every statistic of every scalar of one quantity, side by side."""

    names: list[str]
    errors: Floats
    own: Floats  # the variance that more draws would shrink
    true: Floats  # the reference's
    spreads: Floats

    @property
    def mcse(self) -> Floats:
        return np.sqrt(self.own + self.true + self.spreads)

    def describe(self, k: int) -> str:
        return f"{self.names[k]} is off by {with_error(self.errors[k], self.mcse[k])}"


def answer(
    scalars: Mapping[str, tuple[Measured, Measured]], tolerance: float, shape: tuple[int, int]
) -> Answer:
    """Decide from each scalar's statistics in draws of this (chain, draw) shape and the reference.

    A yes needs every statistic to pass, so it takes no correction for their number. A no does.
    """
    ours, true = zip(*scalars.values(), strict=True)
    found = _Errors(
        [_phrase(x, name) for name, (own, _) in scalars.items() for x in own.statistics],
        np.concatenate([x.values - y.values for x, y in zip(ours, true, strict=True)]),
        np.concatenate([x.variances for x in ours]),
        np.concatenate([x.mcse**2 for x in true]),
        np.concatenate([x.spreads for x in ours]),
    )
    size, count = np.abs(found.errors), len(found.errors)
    to_pass, to_fail = -ndtri(_WRONGLY_TRUE), -ndtri(_WRONGLY_FALSE / 2 / count)
    if found.spreads.any():  # so few runs leave their own spread in doubt
        to_pass = max(to_pass, stdtrit(shape[0] - 1, 1 - _WRONGLY_TRUE) / math.sqrt(shape[0]))
    beyond = np.nan_to_num(size - to_fail * found.mcse, nan=-np.inf)
    if beyond.max() > tolerance:
        return Answer(False, f"{found.describe(int(beyond.argmax()))}, beyond {tolerance:g}")
    if reason := _one_run_off(ours, true, found, tolerance):
        return Answer(False, reason)
    if np.isnan(found.mcse).any():
        name = found.names[int(np.isnan(found.mcse).argmax())]
        return Answer(None, f"the tails are too heavy for {name} to have a Monte Carlo error")
    worst = int((size + to_pass * found.mcse).argmax())
    if size[worst] + to_pass * found.mcse[worst] <= tolerance:
        return Answer(True, f"all is within {tolerance:g}; at worst, {found.describe(worst)}")
    jumps = {_phrase(x, name) for name, both in scalars.items() for one in both for x in one.jumps}
    if found.names[worst] in jumps:
        return Answer(
            None,
            f"{found.names[worst]} lies where two values meet, so it may be a whole step off. Ask "
            "about the probability of an event instead",
        )
    needed, advice = _draws_needed(found, tolerance, (to_pass, to_fail), math.prod(shape))
    return Answer(None, f"{found.describe(worst)}, against {tolerance:g}. {advice}", needed)


def _one_run_off(
    ours: Sequence[Measured], true: Sequence[Measured], found: _Errors, tolerance: float
) -> str:
    """A clause on a run of a fit that is clearly outside the tolerance, where the runs disagree."""
    runs = [x.by_run for x in ours if x.by_run is not None]
    if not runs:
        return ""
    errors = np.hstack([x - y.values for x, y in zip(runs, true, strict=True)])
    noise = -ndtri(_WRONGLY_FALSE / 2 / errors.size) * np.sqrt(len(errors) * found.own + found.true)
    beyond = np.nan_to_num(np.abs(errors) - noise, nan=-np.inf)
    if beyond.max() <= tolerance:
        return ""
    run, k = np.unravel_index(beyond.argmax(), beyond.shape)
    return (
        f"{found.names[k]} is off by {errors[:, k].min():+.2g} to {errors[:, k].max():+.2g} in the "
        f"{len(errors)} runs, and run {run + 1} is beyond {tolerance:g}"
    )


def _draws_needed(
    found: _Errors, tolerance: float, limits_in_mcse: tuple[float, float], draws: int
) -> tuple[int | None, str]:
    """How many draws would decide it, and a clause on that.

    An error that noise could explain is taken to be 0, and the others to stay as they are.
    """
    size = np.abs(found.errors)
    margins = tolerance - np.where(size > limits_in_mcse[1] * found.mcse, size, 0)
    # A yes needs all that are inside to pass, and a no needs one that is outside to fail.
    is_inside = bool((margins > 0).all())
    multiple = limits_in_mcse[0 if is_inside else 1] - ndtri(_BAD_LUCK / 2 / len(size))
    room = (margins / multiple) ** 2 - found.true - found.spreads
    factors = np.where(room > 0, found.own / np.where(room > 0, room, 1), np.inf)
    factor = max(factors.max() if is_inside else factors[margins <= 0].min(), 2)
    if factor * draws <= limits.DRAWS:
        needed = int(float(f"{factor * draws:.2g}"))
        return needed, f"About {needed:,} draws in all, against these {draws:,}, would settle it"
    if (found.spreads > found.true + found.own).any():
        return None, "More draws would not settle it, as the chains or runs disagree"
    return None, (
        "More draws alone would not settle it: the reference's own error is too large for so "
        "near a call. Give a longer reference"
    )


def _phrase(statistic: str, name: str) -> str:
    return f"the {_WORDS.get(statistic, statistic)} of {name}"
