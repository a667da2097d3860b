"""A constraint of one vector or matrix variable is broken, such as its length or its symmetry.

Each marginal may be right, and no equation in a few columns shows it. So a short list of usual
constraints is tried on half of the reference, and the judged draws must keep those that it keeps.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logsumexp

from pmbayes.base.arrays import Bools, Floats, Ints, evenly
from pmbayes.stats.statistic import EVENT, Sample, Statistic

_LOOKED_AT = 300  # draws of the reference, in which a constraint must hold
_ARITHMETIC = 1e-4  # relative: what single precision or an iterative solver may leave of an entry
_CLEAR = 3  # times the most that rounding does to a constraint, for a draw to break it


class Constraint(NamedTuple):
    """What the reference's draws of a variable do, and which draws (draw, ...) do not."""

    text: str
    breaks: Callable[[Floats], Bools]


def learn(draws: Sample, reference: Sample, rng: np.random.Generator) -> Iterator[Statistic]:
    """An event for each constraint that a vector or matrix keeps: that a draw breaks it."""
    scales, some = reference.columns.scales, evenly(reference.rows, _LOOKED_AT)
    for name, columns in reference.columns.arrays.items():
        if all(scales[k].constant for k in columns.flat):
            continue
        rounding = np.reshape([scales[k].resolution for k in columns.flat], columns.shape)
        values = some[:, columns]
        with np.errstate(all="ignore"):
            found = [*_equations(name, values, rounding, rng), *_signs(name, values, rounding)]
        yield from (_probe(name, columns, constraint) for constraint in found)


def _probe(name: str, columns: Ints, constraint: Constraint) -> Statistic:
    def broken(sample: Sample) -> Bools:
        with np.errstate(all="ignore"):
            return np.array([constraint.breaks(chain[:, columns]) for chain in sample.p])

    def words(ours: float, true: float) -> str:
        return f"in the reference {constraint.text}, which {ours:.2%} of the draws clearly break"

    return Statistic(
        f"a constraint of {name}",
        EVENT,
        broken,
        words=words,
        aspect="constraint",
        fault="a broken constraint",
    )


def _equations(
    name: str, some: Floats, rounding: Floats, rng: np.random.Generator
) -> Iterator[Constraint]:
    """The functions of a variable that vary no more than the rounding of its entries explains.

    A function may have many values, such as one for each row, of which only some are fixed.
    """
    error = rounding + _ARITHMETIC * np.abs(some)
    directions = (-np.sign(some), -1, rng.choice([-1, 1], some.shape))
    for text, function in _functions(name, some.shape[1:]):
        values = _flat(function, some)
        moved = [_flat(function, some + sign * error) for sign in directions]
        noise = np.nan_to_num(np.abs(moved - values)).max(axis=(0, 1))
        centre = np.median(values, axis=0)
        fixed = np.abs(values - centre).max(axis=0) <= noise
        if fixed.any():
            misses = partial(_misses, function, fixed, centre[fixed], _CLEAR * noise[fixed])
            value = "fixed" if np.ptp(centre[fixed]) > noise.max() else _shown(centre, noise, fixed)
            yield Constraint(text.replace("%s", value), misses)


def _flat(function: Callable[[Floats], Floats], x: Floats) -> Floats:
    return function(x).reshape(len(x), -1)


def _misses(
    function: Callable[[Floats], Floats], fixed: Bools, centre: Floats, allowed: Floats, x: Floats
) -> Bools:
    return (np.abs(_flat(function, x)[:, fixed] - centre) > allowed).any(axis=1)


def _shown(centre: Floats, noise: Floats, fixed: Bools) -> str:
    value = centre[fixed][0]
    return f"{value:.3g}" if abs(value) > noise[fixed][0] else "0"


def _functions(name: str, shape: tuple[int, ...]) -> Iterator[tuple[str, Callable[..., Floats]]]:
    """Each with words in which %s stands for its value. A matrix is the last two axes."""
    parts: dict[str, int | tuple[int, ...]] = {}
    if len(shape) > 1:
        parts |= {f"each row of {name}": -1, f"each column of {name}": -2}
    if len(shape) > 2:
        parts |= {f"each matrix in {name}": (-2, -1), f"{name} along its first axis": 1}
    parts[name] = tuple(range(-len(shape), 0))
    for part, axis in parts.items():
        for text, function in _OF_ENTRIES.items():
            yield f"{text} of {part} is %s", partial(function, axis=axis)
    if len(shape) > 1:
        yield f"the {_shorter_side(shape)} of {name} are at fixed angles", _inner_products
    if _is_square(shape):
        yield f"{name} is symmetric", lambda x: _above_diagonal(x - x.swapaxes(-1, -2))
        yield f"the determinant of {name} has size %s", lambda x: np.abs(np.linalg.det(x))


_OF_ENTRIES: dict[str, Callable[..., Floats]] = {
    "the length": lambda x, axis: np.sqrt((x**2).sum(axis=axis)),
    "the sum": lambda x, axis: x.sum(axis=axis),
    "the sum of the absolute values": lambda x, axis: np.abs(x).sum(axis=axis),
    "the sum of the exponentials": lambda x, axis: np.exp(logsumexp(x, axis=axis)),
    "the sum of the inverse logits": lambda x, axis: expit(x).sum(axis=axis),
    "the geometric mean": lambda x, axis: np.exp(np.log(x).mean(axis=axis)),
}


def _shorter_side(shape: tuple[int, ...]) -> str:
    return "rows" if shape[-2] < shape[-1] else "columns"


def _inner_products(x: Floats) -> Floats:
    """Of each two rows, or of each two columns if those are no more in number."""
    vectors = x if _shorter_side(x.shape) == "rows" else x.swapaxes(-1, -2)
    return _above_diagonal(vectors @ vectors.swapaxes(-1, -2))


def _above_diagonal(x: Floats) -> Floats:
    rows, columns = np.triu_indices(x.shape[-1], 1)
    return x[..., rows, columns]


def _is_square(shape: tuple[int, ...]) -> bool:
    return len(shape) > 1 and shape[-1] == shape[-2]


def _signs(name: str, some: Floats, rounding: Floats) -> Iterator[Constraint]:
    """The inequalities that a square matrix keeps."""
    if not _is_square(rounding.shape):
        return
    tests = {
        f"{name} has a positive determinant": partial(_has_determinant, -1, rounding),
        f"{name} has a negative determinant": partial(_has_determinant, 1, rounding),
    }
    if np.allclose(some, some.swapaxes(-1, -2), rtol=_ARITHMETIC, atol=2 * rounding.max()):
        tests[f"{name} has no negative eigenvalue"] = partial(_is_indefinite, rounding)
    if (some == 0).mean() > 0.5:
        tests[f"{name} is a graph without cycles"] = partial(_has_cycle, rounding)
    for text, breaks in tests.items():
        if not breaks(some).any():
            yield Constraint(text, breaks)


def _reach(x: Floats, rounding: Floats, scale: Floats) -> Floats:
    """How far rounding may move a singular value or an eigenvalue of `x / scale`, by Weyl."""
    return np.linalg.norm((rounding + _ARITHMETIC * np.abs(x)) / scale, axis=(-2, -1))


def _has_determinant(sign: int, rounding: Floats, x: Floats) -> Bools:
    """Whether it has this sign, and is so far from singular that rounding did not give it that."""
    found = np.linalg.slogdet(x)[0] == sign
    chosen, rounding = x[found], np.broadcast_to(rounding, x.shape)[found]
    scale = np.abs(chosen).max(axis=-1, keepdims=True)
    least = np.linalg.svd(chosen / scale, compute_uv=False)[:, -1]
    found[found.copy()] = least > _reach(chosen, rounding, scale)
    return found.reshape(len(x), -1).any(axis=1)


def _is_indefinite(rounding: Floats, x: Floats) -> Bools:
    """The matrix is scaled to a unit diagonal, so that its small variances count too."""
    sd = np.sqrt(np.abs(np.diagonal(x, axis1=-2, axis2=-1)))
    sd = np.where(sd > 1e-100, sd, 1.0)
    scale = sd[..., :, None] * sd[..., None, :]
    least = np.linalg.eigvalsh((x / scale).clip(-1e100, 1e100))[..., 0]
    return (least < -_reach(x, rounding, scale)).reshape(len(x), -1).any(axis=1)


def _has_cycle(rounding: Floats, x: Floats) -> Bools:
    """Entries that are not 0 are edges. Only a cycle allows a path with an edge for each node."""
    paths = (np.abs(x) > rounding + 1e-12).astype(np.float32)
    for _ in range((x.shape[-1] - 1).bit_length()):
        paths = np.minimum(paths @ paths, 1)
    return paths.reshape(len(x), -1).any(axis=1)
