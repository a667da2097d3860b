"""A constraint of one vector or matrix variable is broken, such as its length or its symmetry.

Each marginal may be right, and no equation in a few columns shows it. So a short list of usual
constraints is tried on half of the reference, and the judged draws must keep those that it keeps.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy.special import expit, logsumexp

from pmbayes.base.arrays import Bools, Floats, Ints, evenly
from pmbayes.stats.statistic import EVENT, Sample, Statistic

_DRAWS = 300  # a constraint must hold in this many of the reference's draws
_ARITHMETIC = 1e-4  # the relative error that single precision or an iterative solver may leave
_MARGIN = 3  # a draw breaks a constraint if it is off by this many times what rounding could do

Constraint = tuple[str, Callable[[Floats], Bools]]  # its text, and which draws (draw, ...) break it
Function = Callable[[Floats], Floats]  # from draws (draw, ...) to one or more values for each


def learn(draws: Sample, reference: Sample, rng: np.random.Generator) -> Iterator[Statistic]:
    """Yield an event for each constraint that a vector or matrix keeps: that a draw breaks it."""
    scales, some = reference.columns.scales, evenly(reference.rows, _DRAWS)
    for name, columns in reference.columns.arrays.items():
        if all(scales[k].constant for k in columns.flat):
            continue
        rounding = np.reshape([scales[k].resolution for k in columns.flat], columns.shape)
        values = some[:, columns]
        with np.errstate(all="ignore"):
            found = list(_equations(name, values, rounding, rng))
            if _is_square(columns.shape):
                found += _inequalities(name, values, rounding)
        yield from (_event(name, columns, *constraint) for constraint in found)


def _event(name: str, columns: Ints, text: str, breaks: Callable[[Floats], Bools]) -> Statistic:
    def broken(sample: Sample) -> Bools:
        with np.errstate(all="ignore"):
            return np.array([breaks(chain[:, columns]) for chain in sample.p])

    return Statistic(
        f"a constraint of {name}",
        EVENT,
        broken,
        describe=lambda share, _: f"in the reference {text}, which {share:.2%} of the draws break",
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
        if not fixed.any():
            continue
        first = centre[fixed][0]
        value = f"{first:.3g}" if abs(first) > noise[fixed][0] else "0"
        if np.ptp(centre[fixed]) > noise.max():
            value = "fixed"
        allowed = np.where(fixed, _MARGIN * noise, np.inf)
        yield text.replace("%s", value), partial(_is_off, function, centre, allowed)


def _flat(function: Function, x: Floats) -> Floats:
    return function(x).reshape(len(x), -1)


def _is_off(function: Function, centre: Floats, allowed: Floats, x: Floats) -> Bools:
    return (np.abs(_flat(function, x) - centre) > allowed).any(axis=1)


def _functions(name: str, shape: tuple[int, ...]) -> Iterator[tuple[str, Function]]:
    """The functions to try, each with a text in which %s stands for its value."""
    parts: dict[str, int | tuple[int, ...]] = {}
    if len(shape) > 1:
        parts |= {f"each row of {name}": -1, f"each column of {name}": -2}
    if len(shape) > 2:
        parts |= {f"each matrix in {name}": (-2, -1), f"{name} along its first axis": 1}
    parts[name] = tuple(range(-len(shape), 0))
    for part, axis in parts.items():
        for text, function in _REDUCTIONS.items():
            yield f"{text} of {part} is %s", partial(function, axis=axis)
    if len(shape) > 1:
        vectors = "rows" if shape[-2] < shape[-1] else "columns"
        yield f"the {vectors} of {name} are at fixed angles", _inner_products
    if _is_square(shape):
        yield f"{name} is symmetric", lambda x: _above_diagonal(x - x.swapaxes(-1, -2))
        yield f"the determinant of {name} has size %s", lambda x: np.abs(np.linalg.det(x))


_REDUCTIONS: dict[str, Callable[..., Floats]] = {
    "the length": lambda x, axis: np.sqrt((x**2).sum(axis=axis)),
    "the sum": lambda x, axis: x.sum(axis=axis),
    "the sum of the absolute values": lambda x, axis: np.abs(x).sum(axis=axis),
    "the sum of the exponentials": lambda x, axis: np.exp(logsumexp(x, axis=axis)),
    "the sum of the inverse logits": lambda x, axis: expit(x).sum(axis=axis),
    "the geometric mean": lambda x, axis: np.exp(np.log(x).mean(axis=axis)),
}


def _inner_products(x: Floats) -> Floats:
    """The inner products of each two rows, or of each two columns if those are no more."""
    vectors = x if x.shape[-2] < x.shape[-1] else x.swapaxes(-1, -2)
    return _above_diagonal(vectors @ vectors.swapaxes(-1, -2))


def _above_diagonal(x: Floats) -> Floats:
    rows, columns = np.triu_indices(x.shape[-1], 1)
    return x[..., rows, columns]


def _is_square(shape: tuple[int, ...]) -> bool:
    return len(shape) > 1 and shape[-1] == shape[-2]


def _inequalities(name: str, some: Floats, rounding: Floats) -> Iterator[Constraint]:
    """The inequalities that a square matrix keeps."""
    tests = {
        f"{name} has a positive determinant": partial(_has_determinant, -1, rounding),
        f"{name} has a negative determinant": partial(_has_determinant, 1, rounding),
    }
    if np.allclose(some, some.swapaxes(-1, -2), rtol=_ARITHMETIC, atol=2 * rounding.max()):
        tests[f"{name} has no negative eigenvalue"] = partial(_is_indefinite, rounding)
    if (some == 0).mean() > 0.5:
        tests[f"{name} is a graph without cycles"] = partial(_has_cycle, rounding)
    yield from ((text, breaks) for text, breaks in tests.items() if not breaks(some).any())


def _rounding_bound(x: Floats, rounding: Floats, scale: Floats) -> Floats:
    """How far rounding may move a singular value or an eigenvalue of `x / scale`, by Weyl."""
    return np.linalg.norm((rounding + _ARITHMETIC * np.abs(x)) / scale, axis=(-2, -1))


def _has_determinant(sign: int, rounding: Floats, x: Floats) -> Bools:
    """Whether the determinant has this sign, and is too far from 0 for rounding to explain it."""
    found = np.linalg.slogdet(x)[0] == sign
    chosen, rounding = x[found], np.broadcast_to(rounding, x.shape)[found]
    scale = np.abs(chosen).max(axis=-1, keepdims=True)
    least = np.linalg.svd(chosen / scale, compute_uv=False)[:, -1]
    found[found.copy()] = least > _rounding_bound(chosen, rounding, scale)
    return found.reshape(len(x), -1).any(axis=1)


def _is_indefinite(rounding: Floats, x: Floats) -> Bools:
    """Whether an eigenvalue is negative. Scaling to a unit diagonal makes small variances count."""
    sd = np.sqrt(np.abs(np.diagonal(x, axis1=-2, axis2=-1)))
    sd = np.where(sd > 1e-100, sd, 1.0)
    scale = sd[..., :, None] * sd[..., None, :]
    least = np.linalg.eigvalsh((x / scale).clip(-1e100, 1e100))[..., 0]
    return (least < -_rounding_bound(x, rounding, scale)).reshape(len(x), -1).any(axis=1)


def _has_cycle(rounding: Floats, x: Floats) -> Bools:
    """Entries that are not 0 are edges. Only a cycle allows a path with an edge for each node."""
    paths = (np.abs(x) > rounding + 1e-12).astype(np.float32)
    for _ in range((x.shape[-1] - 1).bit_length()):
        paths = np.minimum(paths @ paths, 1)
    return paths.reshape(len(x), -1).any(axis=1)
